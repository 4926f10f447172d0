"""Lines do not name their process, and a switch can go unseen. So other modules make their best guess at whose work is
whose, and note what they see. This one alone says whether a verdict that rests on such a guess is confirmed.

| A verdict                     | Is confirmed                                                          |
| On a run, by the CLI's notice | Whichever process ran it                                              |
| Any other                     | If one process wrote the work, and we have followed it from its start |
| That rests on an exit         | If also that exit was surely its own process's                        |
| On a stretch                  | If also its process had no work in hand that we have lost track of    |
"""

import itertools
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
        rests_on_exit = ruling.cause in _CUT_OFF or (stretch.exit and stretch.outlasts_turn)
        if rests_on_exit and not self._is_exit_its_own(stretch.turn):
            return True
        if stretch.outlasts_turn and self._has_anothers_totals():
            return True
        if stretch.cut_short and not stretch.exit:
            return True  # One of its subagents was taken for another process's.
        may_have_shell = stretch.ignores_shell or (ruling.rule == "next-request" and self.ledger.launched)
        if may_have_shell and self._has_lost_track():
            return True
        return self.had_two_writers() or self._is_fragment(stretch) or self._may_have_subagent(stretch, ruling)

    # Who wrote it

    def had_two_writers(self) -> bool:
        """Of one entrypoint, since the lines tell any others apart."""
        others = (other.span for other in self.process.others if self.log.may_be_by(other.entrypoint))
        brought = (Span(each.since, each.place.at) for each in self.ledger.arrivals if each.is_mixed)
        gap = self.log.break_after(self.span.since)
        outlived_its_process = gap is not None and gap.onward is None and gap.until < self.span.until
        return outlived_its_process or any(map(self.span.touches, (*self.log.mixed, *others, *brought)))

    def was_shared(self) -> bool:
        return any(map(self.span.touches, self.process.overlaps))

    def shows_another_process(self) -> bool:
        """Of any entrypoint, at any time since this one came."""
        return self.had_two_writers() or self._has_anothers_totals() or self._has_lost_track()

    def may_not_own(self, task: Launch) -> bool:
        """Another process may have launched it, or have been given the prompt that ends its hold."""
        others = [] if self.process.gone else self.ledger.counted
        if (totals := self.log.totals) and totals.began <= self.process.came_at:
            others = [stay for stay in others if stay.since != totals.began]  # Its own, if it is about to exit.
        was_another_here = any(stay.since < task.place.at <= stay.until for stay in others)
        return was_another_here or self.log.two_writers_at >= self.span.since

    def _has_anothers_totals(self) -> bool:
        """They have been written since the work began, though this process lives on."""
        return not self.process.gone and any(stay.until >= self.span.since for stay in self.ledger.counted)

    def _had_company(self) -> bool:
        """Of any entrypoint, during the work. The totals name none."""
        takes_turns = self.log.relieved_after(self.span.since) < self.log.worked_at
        return takes_turns or self.was_shared() or any(self.span.touches(other.span) for other in self.process.others)

    # How its process went

    def _is_exit_its_own(self, last_turn: Turn) -> bool:
        """A kill leaves a record behind, and any other exit leaves the totals. Neither names a turn."""
        process = self.process
        log = self.log
        if self._may_have_switched(last_turn) or self._had_left_before():
            return False
        if self._had_company():
            return False
        if process.gone == "killed":
            return self._is_kill_its_own()
        if process.was_seen_going:
            # The totals of a switch go to whichever entrypoint wrote last, and there we would not find them.
            may_hide_a_switch = process.is_terminal and log.was_relieved and not process.has_totals
            return not may_hide_a_switch
        may_be_a_switch = process.is_terminal and process.gone == "vanished" and not process.has_typed_exit
        # A process that wrote no totals before a later one came may have been there all along.
        may_have_stayed = any(gap.how != "orderly" for gap in log.breaks)
        return not (may_be_a_switch or may_have_stayed)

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

    def _is_kill_its_own(self) -> bool:
        process = self.process
        may_be_later_process = process.came_at > self.span.since and bool(self.log.breaks)
        last_sign = process.status_at or 0
        has_outlived_a_break = any(process.came_at <= each.since < last_sign for each in self.log.breaks)
        may_be_later_writer = not process.was_seen_going and has_outlived_a_break
        return not (process.has_totals or may_be_later_process or may_be_later_writer)

    # What else its process had in hand

    def _has_lost_track(self) -> bool:
        """Of any subagent, or of whose the lines were, by the time that this work ended."""
        shared_since = (span.since for span in self.log.mixed if span.since < span.until)
        times = itertools.chain(self.ledger.loose_ends.values(), shared_since)
        return any(since <= self.span.until for since in times)

    def _is_fragment(self, stretch: StretchFacts) -> bool:
        """May it be only the rest of an earlier stretch?"""
        if stretch.first_run_at + STAMP_SKEW < self.span.since:
            return True  # A subagent was at work before its first line.
        if stretch.has_known_cause:
            return False
        is_unwitnessed = stretch.turn.stands_in and self.process.gone == "vanished"
        return is_unwitnessed or self.process.may_have_brought_work or self._has_lost_track()

    def _may_have_subagent(self, stretch: StretchFacts, ruling: Ruling) -> bool:
        """Then the prompt would have joined that subagent's stretch, which would not be over."""
        process = self.process
        if self._hears_of_loose_end():
            return True
        cli_says_none_runs = stretch.turn.all_clear_at is not None or process.is_between_turns
        if cli_says_none_runs and ruling.cause not in _CUT_OFF:
            return False
        # Only a reply says which process had a prompt, or which of two transcripts is the fork.
        has_reply = stretch.turn.replied_at is not None or stretch.turn.error is not None
        if ruling.cause == "hook" and not has_reply and self.log.breaks and self.ledger.agents:
            return True
        is_only_writer = self.log.two_writers_at < process.came_at
        if process.came_at and is_only_writer and not process.may_have_brought_work:  # It started here, with nothing.
            return any(process.came_at <= since <= self.span.until for since in self.ledger.loose_ends.values())
        may_be_a_copy = process.may_have_brought_work and not process.came_at and not has_reply
        may_have_anothers = self.was_shared() and bool(self.ledger.agents or self.ledger.launched)
        return may_be_a_copy or may_have_anothers or self._has_lost_track() or self._may_have_come_by_resume()

    def _hears_of_loose_end(self) -> bool:
        """Then that subagent was at work here after all."""
        ledger = self.ledger
        receipts = (heard for agent_id in ledger.loose_ends for heard in ledger.receipts.about([agent_id]))
        return any(self.span.since <= heard.at <= self.span.until for heard in receipts)

    def _may_have_come_by_resume(self) -> bool:
        """A terminal brings its subagents along by /resume, and they leave no trace here until they write."""
        process = self.process
        may_have_switched = process.is_terminal and (process.came_by_switch or not process.came_at)
        came_by = process.came_at or self.span.since
        has_past = any(0 < gap.since < came_by for gap in self.log.breaks) or self.log is not self.ledger.first_log
        is_explained = any(each.since <= self.span.since <= each.place.at for each in self.ledger.arrivals)
        return may_have_switched and has_past and not is_explained
