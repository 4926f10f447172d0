"""Lines do not name their process. Where a second one may have had a part in a verdict, it is not confirmed.

Other modules make their best guess, and note what they see. This one alone says whether the guess is sure.

| A verdict that rests on                  | Is in doubt if                                                       |
| A subagent's own lines and their receipt | Never                                                                |
| The session's lines or its status        | Two processes of one entrypoint may have written during the work     |
| How the process went                     | The same, or the sign of that may have been left by any other process |
"""

from dataclasses import dataclass

from subwatch.clock.rulings import Ruling
from subwatch.sources.claude.rules.breaks import Span
from subwatch.sources.claude.rules.presence import Presence
from subwatch.sources.claude.rules.session_log import SessionLog


@dataclass(frozen=True, slots=True)
class Doubt:
    """A stretch or a run, with the process that is taken to have done it."""

    span: Span
    process: Presence
    log: SessionLog

    def applies_to(self, ruling: Ruling, *, is_by_receipt: bool = False) -> bool:
        if ruling.rule == "stopped" and ruling.cause == "exited" and self._had_company():
            return True  # Only the totals before its notice say that an exit stopped it.
        if ruling.cause in ("exited", "died"):
            return self.had_two_writers() or not self._is_exit_its_own()
        return ruling.cause is not None and not is_by_receipt and self.had_two_writers()

    def shows_another_process(self) -> bool:
        """Totals that stand while the process lives on are another's too."""
        return self.had_two_writers() or (self.log.totals is not None and not self.process.gone)

    def had_two_writers(self) -> bool:
        others = (other.span for other in self.process.others if self.log.may_be_by(other.entrypoint))
        return any(map(self.span.touches, (*self.log.mixed, *others)))

    def _had_company(self) -> bool:
        """Of any entrypoint. The totals name none."""
        takes_turns = self.log.relieved_after(self.span.since) < min(self.span.until, self.log.worked_at)
        return takes_turns or any(self.span.touches(other.span) for other in self.process.others)

    def _is_exit_its_own(self) -> bool:
        """A kill leaves a record behind, and any other exit leaves the totals. Neither names a turn."""
        process = self.process
        if process.gone == "switched":
            return False  # That is no exit, and its work has most likely gone on where we cannot find it.
        if process.gone == "killed":
            return self._is_kill_its_own()
        if process.was_seen_going:
            # The totals of a switch go to whichever entrypoint wrote last, and there we would not find them.
            may_hide_a_switch = process.is_terminal and self.log.was_relieved and not process.has_totals
            return not may_hide_a_switch
        may_have_switched = process.is_terminal and process.gone == "vanished" and not process.has_typed_exit
        # A process that wrote no totals before a later one came may have been there all along.
        may_have_stayed = any(gap.how != "orderly" for gap in self.log.breaks)
        return not (may_have_switched or may_have_stayed or self._had_company())

    def _is_kill_its_own(self) -> bool:
        process = self.process
        may_be_later_process = process.came_at > self.span.since and bool(self.log.breaks)
        last_sign = max(self.span.since, 0 if process.was_seen_going else process.status_at or 0)
        has_outlived_a_break = any(process.came_at <= each.since < last_sign for each in self.log.breaks)
        may_be_later_writer = not process.was_seen_going and self.log.had_second_process
        return not (process.has_totals or may_be_later_process or has_outlived_a_break or may_be_later_writer)
