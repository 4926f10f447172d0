"""The lines show where one process seems to end and the next to begin. The witnesses outrank those signs."""

import itertools

from subwatch.sources.claude.rules.ledger import Ledger
from subwatch.sources.claude.rules.presence import Presence, PresenceOf
from subwatch.sources.claude.rules.session_log import SessionLog, SessionTurn


def heed_witnesses(ledger: Ledger, witnessed: PresenceOf) -> None:
    for log in ledger.logs:
        if len(log.turns) > 1 or (log.turns and log.breaks):
            _heed_in(log, witnessed)


def _heed_in(log: SessionLog, witnessed: PresenceOf) -> None:
    speakers = [(turn, witnessed(turn, log)) for turn in log.turns]
    for _, process in speakers:
        if not process.gone and process.came_at:
            log.lived_since(process.came_at, is_certain=process.is_visible)
    for (turn, process), (following, later) in itertools.pairwise(speakers):
        only_brought_it_back = later.came_by_switch and following.first.at < later.came_at
        if process.gone and not (_is_same_stay(process, later) or only_brought_it_back or turn.ended_by):
            log.insert_break(turn, following.first.at)


def _is_same_stay(one: Presence, other: Presence) -> bool:
    return (one.who.witness_id, one.came_at) == (other.who.witness_id, other.came_at)


def question_exits(ledger: Ledger, witnessed: PresenceOf) -> None:
    """Call it once the switches are known. Totals that are no switch, and that did not end the work, are another's."""
    for log in ledger.logs:
        if not log.breaks:
            continue
        _note_exits_within_a_stay(log, witnessed)
        for turn in log.turns:
            gap = turn.ended_by
            if gap is None or gap.onward or gap.certain:
                continue
            if gap.is_outlived:
                log.take_back(gap)
            elif _leaves_agents_unnoted(turn, log, ledger) and not witnessed(turn, log).was_seen_going:
                log.note_mixed(turn.last.at, gap.until)


def _note_exits_within_a_stay(log: SessionLog, witnessed: PresenceOf) -> None:
    """One witness had the turns on both sides of an exit, so a second process was here."""
    for turn, following in itertools.pairwise(log.turns):
        if turn.ended_by and not turn.ended_by.onward:
            process = witnessed(turn, log)
            if process.who.witness_id and _is_same_stay(process, witnessed(following, log)):
                log.note_mixed(turn.last.at, following.first.at)


def _leaves_agents_unnoted(turn: SessionTurn, log: SessionLog, ledger: Ledger) -> bool:
    """A resume writes a note for each unfinished subagent. With no such note, the process may never have exited."""
    if not turn.finished:
        return False  # They may have run in the foreground, and those get no note.
    last_turns = (agent.turns[-1] for agent in ledger.open_in(log))
    return any(turn.first.at <= its.first.at <= turn.last.at and not its.finished for its in last_turns)
