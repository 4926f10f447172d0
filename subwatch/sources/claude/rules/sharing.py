"""Has more than one process been in this conversation at a time? Other modules note the signs, and this one reads them.

| Question                         | Its signs                                                                      |
| Did two processes write this?    | Those of a second process with the same entrypoint, at the time of the work    |
| Is the past plain?               | Those of any second process, and each earlier exit that was not clean          |
"""

from collections.abc import Iterator
from dataclasses import dataclass

from subwatch.sources.claude.rules.breaks import Span
from subwatch.sources.claude.rules.ledger import Ledger
from subwatch.sources.claude.rules.presence import Presence
from subwatch.sources.claude.rules.session_log import SessionLog


@dataclass(frozen=True, slots=True)
class Sharing:
    """The time of a stretch or a run, with the process that is taken to have done it."""

    span: Span
    process: Presence
    log: SessionLog
    ledger: Ledger

    # Any second process

    def has_plain_past(self) -> bool:
        """Until this work ended, did each process leave in good order before the next one came?"""
        return not any(sign.since <= self.span.until for sign in self._signs_of_company())

    def may_overlap_between(self, since: float, until: float) -> bool:
        return any(since < sign.until and sign.since < until for sign in self._signs_of_company())

    def is_known_to_overlap(self) -> bool:
        """Is a second process known to have been here during the work?"""
        return any(map(self.span.touches, self.process.overlaps))

    def _signs_of_company(self) -> Iterator[Span]:
        yield from self.process.overlaps
        yield from (other.span for other in self.process.others if other.span.touches(self.span))
        yield from (Span(each.since, each.place.at) for each in self.ledger.arrivals if not each.has_plain_past)
        if not self.process.gone:  # It lives on, so any totals since the work began are another's.
            yield from (self.span for stay in self.ledger.counted if stay.until >= self.span.since)
        for log in self.ledger.logs:
            yield from log.signs_of_company()

    # A second process of the same entrypoint. The lines tell any others apart.

    def had_two_writers(self) -> bool:
        gap = self.log.break_after(self.span.since)
        outlived_its_process = gap is not None and gap.onward is None and gap.until < self.span.until
        return outlived_its_process or any(map(self.span.touches, self._times_of_two_writers()))

    def had_two_writers_since(self, at: float) -> bool:
        """Has a second process written here since then, or at any time in this one's stay?"""
        stay_began = max(self.process.came_at, self.log.first_at)
        so_far = Span(min(at, self.span.since, stay_began), self.log.latest)
        return any(map(so_far.touches, self._times_of_two_writers()))

    def _times_of_two_writers(self) -> Iterator[Span]:
        yield from self.log.mixed
        another_has_left = self.log.has_line_after_totals and not self.process.gone
        came_after_prompt = self.span.since < self.process.came_at and not self.process.may_have_brought_work
        if another_has_left or came_after_prompt:  # One that we never saw may have written this.
            yield from self.process.overlaps
        yield from (other.span for other in self.process.others if self.log.may_be_by(other.entrypoint))
        yield from (Span(each.since, each.place.at) for each in self.ledger.arrivals if each.is_mixed)
