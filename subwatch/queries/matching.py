"""The rules that turn what is known of conversations into a `Match`. They hold for local folders and for a stream.

An id means one conversation, with the stretches that it handed on. A key, a name and a pid follow the process.
"""

import heapq
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from subwatch.events import ProcessEnded, SessionAnswered, SessionCommand, SessionSettled
from subwatch.results.index import ProcessResults, Results, RunEvent, SessionResult


@dataclass(slots=True, kw_only=True)
class Match:
    """All that is known of what a target means. It is false if the target means nothing yet."""

    session_ids: list[str] = field(default_factory=list)
    """The conversations in question. The last is the current one."""
    processes: list[ProcessResults] = field(default_factory=list)
    results: list[SessionResult] = field(default_factory=list)
    """In the order of their transcripts."""
    runs: list[RunEvent] = field(default_factory=list)
    """Set if the target is a subagent."""
    has_later_run: bool = False
    """A run after those has gone on in another conversation."""
    is_current: bool = True
    """False while an ending that has already happened may still be missing."""
    goes_on_elsewhere: bool = False
    """Its last stretch has gone on in another conversation, and has yet to settle there."""
    awaits_process: bool = False
    """It is a pid, or a key with one, and that process has yet to end."""
    process_ended: ProcessEnded | None = None

    def __bool__(self) -> bool:
        return bool(self.session_ids)

    @property
    def live(self) -> list[ProcessResults]:
        """The processes that may have more to tell."""
        return [process for process in self.processes if process.ended is None]

    def has_moved_on(self, ending: SessionSettled | SessionAnswered) -> bool:
        """Is there work, or is there about to be, that this ending does not cover?"""
        is_answer = isinstance(ending, SessionAnswered)
        if self.goes_on_elsewhere and not is_answer:
            return True
        for process in self.live:
            activity = process.activity
            gave_this_ending = process.started is not None and process.started.pid == ending.pid
            has_resumed_since = activity.began > ending.ended_at.timestamp() and not gave_this_ending
            is_about_to_prompt = has_resumed_since and not activity.is_onlooker
            is_held_by_this_answer = is_answer and activity.answered
            if is_about_to_prompt or (activity.busy and not is_held_by_this_answer):
                return True
        return False


class Leaver(NamedTuple):
    """A process that has left one conversation for another."""

    entered: str
    """The conversation that it went to."""
    now_in: str
    """The one that it is in, or was in last."""
    process: ProcessResults | None


class Knowledge(Protocol):
    """What the rules ask about conversations. The local index answers, or else a replay of a stream."""

    def results_of(self, session_id: str) -> Results:
        """They include those of the stretches that it handed on."""

    def processes_in(self, session_ids: Collection[str]) -> list[ProcessResults]:
        """Those that are in these conversations, or that ended in one."""

    def leavers_of(self, session_id: str) -> Iterable[Leaver]:
        """Those since the wait's mark. With no mark there are none."""


def match_conversations(known: Knowledge, session_ids: Sequence[str]) -> Match:
    """These conversations, and what became of the stretches that they handed on. The current one is given last."""
    asked = _without_earlier_repeats(session_ids)
    found = {session_id: known.results_of(session_id) for session_id in asked}
    awaited = [successor for results in found.values() for successor in results.awaited]
    return Match(
        session_ids=[each for session_id, results in found.items() for each in (session_id, *results.successors)],
        processes=known.processes_in(dict.fromkeys((*asked, *awaited))),
        results=join_results(results.events for results in found.values()),
        goes_on_elsewhere=bool(awaited),
    )


def match_id(known: Knowledge, session_ids: Sequence[str]) -> Match:
    """A session that was asked for by its id. It does not follow a process that leaves.

    But a host that takes a mark, sends `/clear` and waits on the old id must not wait for ever. So if no process is
    left there, a command in the conversation that it entered ends the wait, and so does its exit.
    """
    match = match_conversations(known, session_ids)
    if match.live:
        return match
    for session_id in session_ids:
        for entered, now_in, process in known.leavers_of(session_id):
            match.results += [each for each in known.results_of(entered).events if isinstance(each, SessionCommand)]
            match.session_ids = [now_in, entered, *match.session_ids]
            if process and process.ended:
                match.processes.append(process)
    return match


def match_pid(
    known: Knowledge,
    visited: Sequence[str],
    own_processes: Sequence[ProcessResults],
    is_own: Callable[[SessionResult], bool],
) -> Match:
    """The conversations that a process has visited, without what other processes did there before and since.

    A stretch that it handed on still counts, whichever process finishes it.
    """
    match = match_conversations(known, visited)
    match.results = [each for each in match.results if is_own(each) or each.session_id not in visited]
    others = set(known.processes_in(visited)) - set(own_processes)
    match.processes = [process for process in match.processes if process not in others]
    return match


def join_results(files: Iterable[Sequence[SessionResult]]) -> list[SessionResult]:
    """Join the results of several transcripts, each result once.

    Only timestamps can join one file to another. But each file keeps its own order, since the wall clock may have
    been set back between two of its results. So this is a merge, and never a sort.
    """
    merged = heapq.merge(*files, key=lambda result: result.ended_at)
    return list({result.id: result for result in merged}.values())


def _without_earlier_repeats(session_ids: Sequence[str]) -> list[str]:
    """A process that went from A to B and back gives `[B, A]`."""
    latest_first = dict.fromkeys(reversed(session_ids))
    return list(reversed(latest_first))
