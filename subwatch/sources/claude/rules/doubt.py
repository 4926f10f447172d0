"""Lines do not name their process, and a switch can go unseen. So other modules make their best guess at whose work is
whose, and note what they see. This one says whether a verdict that rests on such a guess is confirmed.

Most conversations have a plain past: each process left in good order before the next one came, and we have followed
all their work. There is then nothing to guess. After any sign to the contrary, a verdict must prove itself.

| A verdict                     | Is confirmed                                                             |
| On a run, by the CLI's notice | Whichever process ran it                                                 |
| On any other run              | If one process wrote it, and we have followed it from its start          |
| On a stretch                  | If one process wrote it, and the past is plain or its own lines prove it |
| That rests on an exit         | If also that exit was surely its own process's                           |
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from subwatch.clock.rulings import Ruling
from subwatch.sources.claude.lines.evidence import Launch
from subwatch.sources.claude.rules.breaks import Span
from subwatch.sources.claude.rules.ledger import Ledger
from subwatch.sources.claude.rules.presence import Presence
from subwatch.sources.claude.rules.receipts import STAMP_SKEW
from subwatch.sources.claude.rules.run_rules import RunFacts
from subwatch.sources.claude.rules.session_log import SessionLog
from subwatch.sources.claude.rules.session_rules import StretchFacts
from subwatch.sources.claude.rules.turn import Turn

_CUT_OFF = ("exited", "died")


@dataclass(frozen=True, slots=True)
class Doubt:
    """A stretch or a run, with the process that is taken to have done it."""

    span: Span
    process: Presence
    log: SessionLog
    ledger: Ledger

    def applies_to_run(self, run: RunFacts, ruling: Ruling) -> bool:
        if ruling.cause is None:
            return False
        # What came before it has had a verdict too soon, or lies in another conversation.
        is_fragment = bool(run.turn.caused_by) or (run.number > 1 and not run.turn.began_with_prompt)
        if ruling.cause in _CUT_OFF:
            return is_fragment or run.may_be_elsewhere or self.had_two_writers() or not self._is_exit_its_own(run.turn)
        if run.is_proved_by_notice(ruling):
            return False
        has_doubtful_child = not all(child.confirmed for child in run.untold)
        # A move to the background interrupts each subagent, and a branch copies an old flag so that it looks new.
        may_have_moved = ruling.cause in ("interrupted", "no_answer") and self.ledger.has_changed_hands
        return is_fragment or has_doubtful_child or may_have_moved or self.had_two_writers()

    def applies_to_stretch(self, stretch: StretchFacts, ruling: Ruling) -> bool:
        if ruling.cause is None:
            return False
        if self.had_two_writers() or self._is_fragment(stretch) or stretch.ignores_task:
            return True
        if stretch.is_cut_presumed or (stretch.cut_short and not stretch.exit):
            return True  # One of its subagents may be another process's, or may have gone on.
        rests_on_exit = ruling.cause in _CUT_OFF or (stretch.exit and stretch.outlasts_turn)
        if rests_on_exit:
            return not self._is_exit_its_own(stretch.turn) or self._may_have_other_work(stretch)
        return not (self._is_plain(stretch) or self._proves_itself(stretch))

    # Whether the past is plain

    def has_plain_past(self) -> bool:
        return not any(sign.since <= self.span.until for sign in self._signs_of_company())

    def _is_plain(self, stretch: StretchFacts) -> bool:
        return self.has_plain_past() and not self._may_have_other_work(stretch)

    def _signs_of_company(self) -> Iterator[Span]:
        """Each time that a second process may have been here, of any entrypoint."""
        yield from self.process.overlaps
        yield from (other.span for other in self.process.others if other.span.touches(self.span))
        yield from (Span(each.since, each.place.at) for each in self.ledger.arrivals if not each.has_plain_past)
        if not self.process.gone:  # It lives on, so any totals since the work began are another's.
            yield from (self.span for stay in self.ledger.counted if stay.until >= self.span.since)
        for log in self.ledger.logs:
            yield from log.signs_of_company()

    def _loose_ends(self) -> list[float]:
        return [since for since in self.ledger.loose_ends.values() if since <= self.span.until]

    def _may_have_brought_work(self, stretch: StretchFacts) -> bool:
        """A terminal brings its subagents along by /resume, and they leave no trace here until they write."""
        process = self.process
        if process.may_have_brought_work and not process.came_at and not stretch.turn.has_reply:
            return True  # Only a reply says which of two transcripts is the fork.
        may_have_switched = process.is_terminal and (process.came_by_switch or not process.came_at)
        came_by = process.came_at or self.span.since
        has_past = any(gap.since < came_by for gap in self.log.breaks) or self.log is not self.ledger.first_log
        return may_have_switched and has_past and not self._was_handed_on()

    def _was_handed_on(self) -> bool:
        return any(each.since <= self.span.since <= each.place.at for each in self.ledger.arrivals)

    # What a stretch's own lines prove

    def _is_fragment(self, stretch: StretchFacts) -> bool:
        """May it be only the rest of an earlier stretch?"""
        if stretch.first_run_at + STAMP_SKEW < self.span.since:
            return True  # A subagent was at work before its first line.
        if stretch.turn.prompt is not None or stretch.skill:
            return False
        is_unwitnessed = stretch.turn.stands_in and self.process.gone == "vanished"
        return is_unwitnessed or self.process.may_have_brought_work or not self._is_plain(stretch)

    def _proves_itself(self, stretch: StretchFacts) -> bool:
        """Whichever process had it, it began and ended here, and that process had no other work in hand."""
        if self._was_handed_on() or stretch.outlasts_turn or self._hears_of_loose_end():
            return False
        may_have_shell = bool(self.ledger.launched) and (stretch.ignores_shell or not self.process.at_rest)
        if may_have_shell and (self._loose_ends() or self.log.had_second_process):
            return False  # It may be this stretch's, though we took it for an earlier one's.
        cli_says_none_runs = stretch.turn.all_clear_at is not None or self.process.is_between_turns
        return cli_says_none_runs or not self._may_have_other_work(stretch)

    def _may_have_other_work(self, stretch: StretchFacts) -> bool:
        """Then the prompt would have joined the stretch of that work."""
        # Only a reply says which process had a prompt.
        may_be_anothers = not stretch.turn.has_reply and bool(self.ledger.agents) and not self.has_plain_past()
        return may_be_anothers or bool(self._loose_ends()) or self._may_have_brought_work(stretch)

    def _hears_of_loose_end(self) -> bool:
        """Then that subagent was at work here after all."""
        ledger = self.ledger
        receipts = (heard for agent_id in ledger.loose_ends for heard in ledger.receipts.about([agent_id]))
        return any(self.span.since <= heard.at <= self.span.until for heard in receipts)

    # Who wrote it

    def had_two_writers(self) -> bool:
        gap = self.log.break_after(self.span.since)
        outlived_its_process = gap is not None and gap.onward is None and gap.until < self.span.until
        return outlived_its_process or any(map(self.span.touches, self._times_of_two_writers()))

    def _times_of_two_writers(self) -> Iterator[Span]:
        """Of one entrypoint, since the lines tell any others apart."""
        yield from self.log.mixed
        yield from (other.span for other in self.process.others if self.log.may_be_by(other.entrypoint))
        yield from (Span(each.since, each.place.at) for each in self.ledger.arrivals if each.is_mixed)

    def was_shared(self) -> bool:
        return any(map(self.span.touches, self.process.overlaps))

    def has_shared_since(self, at: float) -> bool:
        """Has a second process written here since then, or at any time in this one's stay?"""
        stay_began = max(self.process.came_at, self.log.first_at)
        so_far = Span(min(at, self.span.since, stay_began), self.log.latest)
        return any(map(so_far.touches, self._times_of_two_writers()))

    def may_not_own(self, task: Launch) -> bool:
        """Another process may have launched it, or have been given the prompt that ends its hold."""
        came_back_at = max((each.place.at for each in self.ledger.arrivals if each.is_return), default=-math.inf)
        others = [] if self.process.gone else [stay for stay in self.ledger.counted if stay.until > came_back_at]
        if (totals := self.log.totals) and totals.began <= self.process.came_at:
            others = [stay for stay in others if stay.since != totals.began]  # Its own, if it is about to exit.
        was_another_here = any(stay.since < task.place.at <= stay.until for stay in others)
        return was_another_here or self.has_shared_since(task.place.at)

    # How its process went

    def _is_exit_its_own(self, last_turn: Turn) -> bool:
        """A kill leaves a record behind, and any other exit leaves the totals. Neither names a turn."""
        process = self.process
        if self._may_have_switched(last_turn) or self._had_left_before() or self._had_company(last_turn):
            return False
        if process.gone == "killed":
            return (not process.has_totals and process.came_at <= self.span.since) or (
                self._was_handed_on() and not process.has_totals
            )
        if process.was_seen_going:
            return True
        may_be_a_switch = process.is_terminal and process.gone == "vanished" and not process.has_typed_exit
        return not may_be_a_switch

    def _had_company(self, last_turn: Turn) -> bool:
        """While it was here. Unless we saw it go, that may have been at any time before the next process came."""
        process = self.process
        gap = self.log.break_after(last_turn.last.at)
        since = process.came_at if process.was_seen_going else -math.inf
        until = gap.until if gap else math.inf
        return any(since < sign.until and sign.since < until for sign in self._signs_of_company())

    def _may_have_switched(self, last_turn: Turn) -> bool:
        """A switch is no exit. The work may have gone on where we cannot find it, or may never have come here."""
        gap = self.log.break_after(last_turn.last.at)
        onward = (gap.onward or gap.moved_to) if gap else self.log.moved_to
        has_left = self.process.gone == "switched" or onward is not None
        return has_left or any(each.is_return for each in self.ledger.arrivals)

    def _had_left_before(self) -> bool:
        """The lines show that a process left after this one came, and before the work began."""
        earlier = (gap for gap in self.log.breaks if gap.until <= self.span.since)
        return any(0 < self.process.came_at <= max(gap.since, gap.exited_at) for gap in earlier)
