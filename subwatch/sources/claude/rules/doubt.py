"""Lines do not name their process, and a switch can go unseen. So other modules make their best guess at whose work is
whose. This one says whether a verdict that rests on such a guess is confirmed.

Most conversations have a plain past: each process left in good order before the next one came, and we have followed
all their work. There is then nothing to guess. After any sign to the contrary, a verdict must prove itself.

| A verdict                     | Is confirmed                                                             |
| On a run, by the CLI's notice | Whichever process ran it, unless a switch may hide its lines or number   |
| On any other run              | If one process wrote it, and we have followed it from its start          |
| On a stretch                  | If one process wrote it, and the past is plain or its own lines prove it |
| Based on an exit              | Only with proof that the process which exited had this work              |
| After the clock was set back  | If it needs no order between two files                                   |
"""

import math

from subwatch.clock.rulings import Ruling
from subwatch.sources.claude.rules.breaks import Onward
from subwatch.sources.claude.rules.receipts import STAMP_SKEW
from subwatch.sources.claude.rules.run_rules import RunFacts
from subwatch.sources.claude.rules.session_rules import StretchFacts
from subwatch.sources.claude.rules.sharing import Sharing
from subwatch.sources.claude.rules.turn import Turn

_CUT_OFF = ("exited", "died")


def doubts_run(sharing: Sharing, run: RunFacts, ruling: Ruling) -> bool:
    # It may be the rest of a run that we ended too early, or that began in another conversation.
    is_fragment = bool(run.turn.caused_by) or (run.number > 1 and not run.turn.began_with_prompt)
    if ruling.cause in _CUT_OFF:
        if is_fragment or run.may_be_elsewhere or sharing.had_two_writers() or _is_out_of_order(sharing, run.turn):
            return True
        is_another_exit = ruling.cause == "exited" and sharing.process.gone == "killed"
        return is_another_exit or not _is_exit_its_own(sharing, run.turn)
    if run.may_be_miscounted or _needs_lines_from_elsewhere(sharing, run, ruling):
        return True
    # A notice may then be an earlier run's, unless it quotes this one. And a child may be taken for another run's.
    if _is_out_of_order(sharing, run.turn) and (not run.is_quoted or sharing.ledger.has_nested_agents):
        return True
    if run.is_proved_by_notice(ruling):
        return False
    has_doubtful_child = not all(child.confirmed for child in run.untold)
    # A move to the background interrupts each subagent. /branch copies the meta file, so an old end flag looks fresh.
    may_have_moved = ruling.cause in ("interrupted", "no_answer") and sharing.ledger.has_changed_hands
    return is_fragment or has_doubtful_child or may_have_moved or sharing.had_two_writers()


def doubts_stretch(sharing: Sharing, stretch: StretchFacts, ruling: Ruling) -> bool:
    if sharing.had_two_writers() or stretch.ignores_task or _is_fragment(sharing, stretch):
        return True
    if _is_out_of_order(sharing, stretch.turn):
        return True
    if stretch.is_cut_presumed or (stretch.cut_short and not stretch.exit):
        return True  # One of its subagents may be another process's, or may have gone on.
    rests_on_exit = ruling.cause in _CUT_OFF or (stretch.exit and stretch.outlasts_turn)
    if rests_on_exit:
        return not _is_exit_its_own(sharing, stretch.turn) or _may_have_other_work(sharing, stretch)
    return not (_needs_no_guess(sharing, stretch) or _proves_itself(sharing, stretch))


def doubts_handover(sharing: Sharing, onward: Onward) -> bool:
    """May a switch have taken other work than we think? The conversation that it enters then has no plain past."""
    ledger = sharing.ledger
    has_untraced_run = min([onward.agents_since, *ledger.unfinished_copies()]) < sharing.span.since
    may_have_left_again = sharing.process.gone == "vanished" and any(each.is_return for each in ledger.arrivals)
    return has_untraced_run or may_have_left_again or not sharing.has_plain_past()


# Whether the work is whole


def _needs_lines_from_elsewhere(sharing: Sharing, run: RunFacts, ruling: Ruling) -> bool:
    """A notice does not number its run, and it quotes a remark as it does an answer. Only the lines settle those.

    A subagent writes in the folder of whichever session its process is in, and only a terminal can switch.
    """
    rests_on_receipt = ruling.rule == "receipt-alone" or not run.turn.finished
    if not (run.heard and rests_on_receipt and sharing.process.is_terminal):
        return False
    ledger = sharing.ledger
    left_meanwhile = any(run.turn.first.at <= stay.until < run.heard.at for stay in ledger.counted)
    return left_meanwhile or ledger.has_changed_hands or sharing.process.may_have_brought_work


def _is_out_of_order(sharing: Sharing, turn: Turn) -> bool:
    """Only times say which process had it, which other work began within it, and what ended before its last word."""
    ledger = sharing.ledger
    if not ledger.set_backs.has_repeated(turn.first.at, turn.last.at, sharing.span.until):
        return False
    return bool(ledger.agents or ledger.launched or sharing.process.others or sharing.log.breaks)


def _needs_no_guess(sharing: Sharing, stretch: StretchFacts) -> bool:
    return sharing.has_plain_past() and not _may_have_other_work(sharing, stretch)


def _is_fragment(sharing: Sharing, stretch: StretchFacts) -> bool:
    """May it be only the rest of an earlier stretch?"""
    if stretch.first_run_at + STAMP_SKEW < sharing.span.since:
        return True  # A subagent was at work before its first line.
    process = sharing.process
    if stretch.first_run_at < process.came_at <= sharing.span.since:
        return True  # Or before its process came here.
    if stretch.turn.prompt is not None or stretch.skill:
        return False
    is_unwitnessed = stretch.turn.stands_in and process.gone == "vanished"
    return is_unwitnessed or process.may_have_brought_work or not _needs_no_guess(sharing, stretch)


def _proves_itself(sharing: Sharing, stretch: StretchFacts) -> bool:
    """Whichever process had it, it began and ended here, and that process had no other work in hand."""
    if _was_handed_on(sharing) or stretch.outlasts_turn or _hears_of_loose_end(sharing):
        return False
    if stretch.turn.leaves_agents:
        return False  # The CLI counted a subagent that we have given to other work.
    process = sharing.process
    may_have_shell = bool(sharing.ledger.launched) and (stretch.ignores_shell or not process.at_rest)
    if may_have_shell and (_has_loose_end(sharing) or sharing.log.had_second_process):
        return False  # It may be this stretch's, though we took it for an earlier one's.
    return _cli_says_none_runs(stretch) or not _may_have_other_work(sharing, stretch)


def _cli_says_none_runs(stretch: StretchFacts) -> bool:
    return stretch.turn.all_clear_at is not None or stretch.process.is_between_turns


def _may_have_other_work(sharing: Sharing, stretch: StretchFacts) -> bool:
    """May its process have had earlier work open? If so, this prompt belongs to the stretch of that work."""
    # Only a reply says which process had a prompt.
    may_be_anothers = not stretch.turn.has_reply and bool(sharing.ledger.agents) and not sharing.has_plain_past()
    return may_be_anothers or _has_loose_end(sharing) or _may_have_brought_work(sharing, stretch)


def _may_have_brought_work(sharing: Sharing, stretch: StretchFacts) -> bool:
    """A terminal brings its subagents along by /resume, and they leave no trace here until they write."""
    process = sharing.process
    if process.may_have_brought_work and not process.came_at and not stretch.turn.has_reply:
        return True  # Only a reply says which of two transcripts is the fork.
    may_have_switched = process.is_terminal and (process.came_by_switch or not process.came_at)
    came_by = process.came_at or sharing.span.since
    log = sharing.log
    has_past = any(gap.since < came_by for gap in log.breaks) or log is not sharing.ledger.first_log
    # A new session has no past, but the /clear or /branch that began it may have followed such a /resume.
    is_cut_off = bool(stretch.exit) and (stretch.cut_short or not stretch.turn.finished)
    is_vouched_for = bool(process.came_at) and (is_cut_off or _cli_says_none_runs(stretch))
    began_in_doubt = process.may_have_brought_work and not is_vouched_for
    return may_have_switched and (has_past or began_in_doubt) and not _was_handed_on(sharing)


def _was_handed_on(sharing: Sharing) -> bool:
    return any(each.since <= sharing.span.since <= each.place.at for each in sharing.ledger.arrivals)


def _has_loose_end(sharing: Sharing) -> bool:
    return any(since <= sharing.span.until for since in sharing.ledger.loose_ends.values())


def _hears_of_loose_end(sharing: Sharing) -> bool:
    """Then that subagent was at work here after all."""
    receipts = sharing.ledger.receipts.about(sharing.ledger.loose_ends)
    return any(sharing.span.since <= heard.at <= sharing.span.until for heard in receipts)


# How its process went


def _is_exit_its_own(sharing: Sharing, last_turn: Turn) -> bool:
    """A kill leaves a record behind, and any other exit leaves the totals. Neither names a turn."""
    if _may_have_switched(sharing, last_turn) or _had_left_before(sharing) or _had_company(sharing, last_turn):
        return False
    process = sharing.process
    if process.gone != "killed" and sharing.ledger.set_backs.has_repeated(last_turn.first.at, last_turn.last.at):
        return False  # The other side of a switch may be stamped before the work, where we do not look for it.
    if process.gone == "killed":
        had_it_throughout = process.came_at <= sharing.span.since or _was_handed_on(sharing)
        return had_it_throughout and not process.has_totals
    if process.exit == "orderly" and sharing.ledger.counted and not process.has_totals:
        return False  # This CLI writes its totals as it exits, so the lines after them are a later process's.
    may_be_a_switch = process.is_terminal and process.gone == "vanished" and not process.has_typed_exit
    return process.was_seen_going or not may_be_a_switch


def _may_have_switched(sharing: Sharing, last_turn: Turn) -> bool:
    """A switch is no exit. The work may have gone on where we cannot find it, or may never have come here."""
    log = sharing.log
    gap = log.break_after(last_turn.last.at)
    # An earlier switch is another process's affair only if this one came later, and has had a turn here.
    its_own = (each for each in log.breaks if 0 < sharing.process.came_at < each.since or log.worked_at <= each.since)
    onward = (gap.onward or gap.moved_to) if gap else (log.moved_to or any(each.onward for each in its_own))
    has_moved = any(0 < sharing.process.came_at < at for at in sharing.ledger.moves)
    # A plan that is accepted with a cleared context leaves its call open, just as an exit would.
    has_open_plan = any(call.tool == "ExitPlanMode" for call in last_turn.calls.values())
    has_left = sharing.process.gone == "switched" or bool(onward) or has_moved
    has_left |= has_open_plan and sharing.process.is_terminal and sharing.process.has_totals
    return has_left or any(each.is_return for each in sharing.ledger.arrivals)


def _had_left_before(sharing: Sharing) -> bool:
    """The lines show that a process left after this one came, and before the work began."""
    earlier = (gap for gap in sharing.log.breaks if gap.until <= sharing.span.since)
    return any(0 < sharing.process.came_at <= max(gap.since, gap.exited_at) for gap in earlier)


def _had_company(sharing: Sharing, last_turn: Turn) -> bool:
    """Did a second process overlap this one? If we missed its exit, all the time before the next process counts."""
    process = sharing.process
    of_its_kind = (other for other in process.others if sharing.log.may_be_by(other.entrypoint))
    if any(other.span.since <= last_turn.first.at < other.dead_before for other in of_its_kind):
        return True
    gap = sharing.log.break_after(last_turn.last.at)
    since = process.came_at if process.was_seen_going else -math.inf
    return sharing.may_overlap_between(since, gap.until if gap else math.inf)
