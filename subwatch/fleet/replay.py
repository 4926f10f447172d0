"""Rebuild processes and their results from entries and reports, in the forms that a wait's condition reads.

A process's events say that it began, changed and ended. Only its daemon's report can say that it is at rest, since
an ending may still be due long after its status is `idle`. So it is busy from any event until the next report.
"""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from subwatch.events import (
    SWITCHING,
    AboutSession,
    Event,
    SessionAnswered,
    SessionCommand,
    SessionEnded,
    SessionEvent,
    SessionSettled,
    SessionStarted,
    SessionStatus,
    SubagentCompleted,
    SubagentStarted,
    moment,
)
from subwatch.fleet.daemons import Daemon, Daemons
from subwatch.fleet.layout import DaemonReport, Position, StreamEntry
from subwatch.fleet.reader import Mark
from subwatch.queries.matching import Leaver, Match, join_results
from subwatch.queries.naming import Label
from subwatch.results.index import Activity, ProcessResults, ResultIndex, Results, SessionResult
from subwatch.results.live import LiveSession
from subwatch.views import SessionView

EventOrView = SessionEvent | SessionView
"""Either says which session and process it is about."""

_FAR_FUTURE = 1e11
_WHO = ("session_id", "key", "name", "cwd", "entrypoint", "cli", "claude_dir", "pid", "tmux", "machine")


def fields_of(who: EventOrView) -> dict[str, object]:
    """Those that every session event and view has."""
    return {name: getattr(who, name) for name in _WHO}


def label_of(who: EventOrView) -> Label:
    return Label(who.session_id, who.key, who.name, who.pid)


def sessions_of(event: AboutSession) -> tuple[str, ...]:
    """Its own session, and those in which its stretch began."""
    began_in = event.began_in if isinstance(event, SessionSettled | SessionAnswered) else ()
    return (event.session_id, *began_in)


class ReportedSession(NamedTuple):
    """One session of a daemon's report."""

    daemon: str
    report: DaemonReport
    session: LiveSession

    @property
    def position(self) -> Position:
        return self.report.position


@dataclass(eq=False)
class RemoteProcess:
    """A process on some machine, as its events and its daemon's report show it."""

    daemon: str
    who: EventOrView
    results: ProcessResults
    first_seen: Position
    labels: set[Label] = field(default_factory=set)
    """All that it has been called."""
    visited: dict[str, None] = field(default_factory=dict)
    """The conversations that it has been in, oldest first."""
    holds: set[str] = field(default_factory=set)
    """Those for which it may yet give an ending."""
    is_reported: bool = False
    owes_ending: bool = False
    """As far as its events show."""

    @property
    def is_live(self) -> bool:
        return self.results.ended is None

    def update(self, **changes: object) -> None:
        self.results.activity = self.results.activity._replace(**changes)  # type: ignore[arg-type]


class Replay:
    """The `Knowledge` that some of a stream's entries and reports give, when they are taken in order.

    The times that a condition compares are put on the server's clock. `originals` has the events as they were sent.
    """

    def __init__(
        self, entries: Iterable[StreamEntry], reported: Iterable[ReportedSession], daemons: Daemons, mark: Mark | None
    ) -> None:
        self.processes: list[RemoteProcess] = []
        self.results: dict[str, SessionResult] = {}
        self.index = ResultIndex()
        """It has the subagents' runs."""
        self.originals: dict[str, Event] = {}
        self._daemons = daemons
        self._mark = mark
        # The sort is stable, so a report follows the entry whose position it shares.
        steps: list[StreamEntry | ReportedSession] = [*entries, *reported]
        for step in sorted(steps, key=lambda step: step.position):
            if isinstance(step, ReportedSession):
                self._take_report(step)
            elif isinstance(step.event, AboutSession):
                self._take_event(step.event, step)
        for process in self.processes:
            if process.is_live and not daemons.is_up_to_date(self.daemon_of(process)):
                process.update(busy=True, answered=False)

    # Processes

    def daemon_of(self, process: RemoteProcess) -> Daemon:
        return self._daemons.by_id[process.daemon]

    def is_unheard(self, process: RemoteProcess) -> bool:
        """It has not ended, and its daemon is not there to tell us when it does."""
        return process.is_live and self._daemons.is_given_up(self.daemon_of(process))

    def live_in(self, match: Match) -> list[RemoteProcess]:
        """The processes behind `match.live`."""
        live = set(match.live)
        return [process for process in self.processes if process.results in live]

    # Conversations

    @property
    def session_ids(self) -> list[str]:
        """All that it has heard of."""
        of_processes = (each for process in self.processes for each in (*process.visited, *process.holds))
        of_results = (each for result in self.results.values() for each in sessions_of(result))
        return list(dict.fromkeys((*of_processes, *of_results)))

    def results_of(self, session_id: str) -> Results:
        by_session: dict[str, list[SessionResult]] = {}
        for result in self.results.values():
            if session_id in sessions_of(result):
                by_session.setdefault(result.session_id, []).append(result)
        events = join_results(by_session.values())
        awaited = self._awaited(session_id, events)
        successors = [each for each in dict.fromkeys((*by_session, *awaited)) if each != session_id]
        return Results(events, successors, awaited)

    def _awaited(self, session_id: str, results: list[SessionResult]) -> list[str]:
        """The conversations to which exited processes have left this one's work, while that has no ending."""
        settled = {each for result in results if isinstance(result, SessionSettled) for each in result.began_in}
        awaited: list[str] = []
        for ended in filter(None, (process.results.ended for process in self.processes)):
            had_the_work = ended.session_id == session_id or ended.session_id in awaited
            if ended.goes_on_in and had_the_work and ended.session_id not in settled:
                awaited.append(ended.goes_on_in)
        return awaited

    def processes_in(self, session_ids: Collection[str]) -> list[ProcessResults]:
        holding = [process for process in self.processes if not process.holds.isdisjoint(session_ids)]
        return [process.results for process in holding if not self._is_replaced(process, holding)]

    def _is_replaced(self, process: RemoteProcess, others: list[RemoteProcess]) -> bool:
        """Nobody will ever tell of its end, and the session has been taken up since, as by a retry elsewhere."""
        later = (other for other in others if other.first_seen > process.first_seen and other.holds & process.holds)
        return self.is_unheard(process) and any(later)

    def leavers_of(self, session_id: str) -> Iterator[Leaver]:
        """A stream does not say when a process switched, so with a mark this gives every departure."""
        if self._mark is None:
            return
        for process in self.processes:
            for left, entered in itertools.pairwise(process.visited):
                if left == session_id:
                    yield Leaver(entered, process.who.session_id, process.results)

    # Taking entries and reports

    def _take_event(self, event: AboutSession, entry: StreamEntry) -> None:
        process = self._process(event, entry.daemon, entry.position, is_start=isinstance(event, SessionStarted))
        results = process.results
        self._keep(event, entry.offset, entry.position)
        match event:
            case SessionStarted():
                results.started = event
                results.status = event
                process.owes_ending = event.status != "idle"
                process.update(began=event.time.timestamp() + entry.offset)
            case SessionStatus():
                results.status = event
                process.owes_ending |= event.status == "working"
            case SessionSettled() | SessionCommand():
                process.owes_ending = False
            case SessionEnded():
                results.ended = event
                left_at = self._on_servers_clock(event.left_at or event.time, entry.offset, entry.position)
                process.holds = {event.session_id}
                process.update(busy=False, left_at=left_at.timestamp())
                return
        is_working = results.status is not None and results.status.status == "working"
        is_waiting = isinstance(event, SessionStatus) and event.status == "background" and results.activity.answered
        process.update(
            busy=entry.has_reporting_daemon or process.owes_ending or is_working,
            answered=isinstance(event, SessionAnswered) or is_waiting,
        )

    def _take_report(self, reported: ReportedSession) -> None:
        daemon, report, session = reported
        view = session.view
        process = self._process(view, daemon, report.position, is_start=False)
        process.who = view
        process.is_reported = True
        process.holds = {view.session_id, *session.owes}
        process.results.status = session.blocked
        process.results.started = process.results.started or _start_of(view, session.began)
        process.update(began=session.began + report.offset, busy=session.busy, answered=session.answered is not None)
        for event in filter(None, (view.last, session.answered, *session.running)):
            self._keep(event, report.offset, Position())  # If it had come after the mark, we would have its entry.

    def _process(self, who: EventOrView, daemon: str, position: Position, *, is_start: bool) -> RemoteProcess:
        """Find the process that this is about, or add it, and note what this shows of it."""
        process = self._find(who, daemon, is_start)
        if process is None:
            process = RemoteProcess(daemon, who, ProcessResults(Activity(who.session_id, -math.inf)), position)
            self.processes.append(process)
        # Where two daemons see one process, as after an upgrade, it is the one that was heard last that matters.
        process.daemon = max(process.daemon, daemon, key=lambda each: self._daemons.by_id[each].heard_at)
        if who.pid or not process.who.pid:
            process.who = who
        process.labels.add(label_of(who))
        process.visited[who.session_id] = None
        process.holds.add(who.session_id)
        return process

    def _find(self, who: EventOrView, daemon: str, is_start: bool) -> RemoteProcess | None:
        """Events do not name their process, so go by the pid. That is null where the daemon never saw the process."""
        live = [process for process in reversed(self.processes) if process.is_live]
        in_session = [process for process in live if who.session_id in process.holds]
        same_pid = [each for each in in_session if each.who.pid == who.pid]
        same_machine = [each for each in same_pid if each.who.machine == who.machine]
        if is_start:
            return next(iter(same_machine), None)
        seen_by_another_daemon = same_pid if who.pid else []  # Two daemons share a folder.
        pid_unknown = [each for each in in_session if each.daemon == daemon and None in (each.who.pid, who.pid)]
        can_switch = bool(who.pid) and who.cli in SWITCHING
        switched = [each for each in live if can_switch and each.daemon == daemon and each.who.pid == who.pid]
        return next(itertools.chain(same_machine, seen_by_another_daemon, pid_unknown, switched), None)

    def _keep(self, event: AboutSession, offset: float, position: Position) -> None:
        """Keep the first copy of an event, with the time of its ending put on the server's clock."""
        if event.id in self.originals:
            return
        self.originals[event.id] = event
        if isinstance(event, SessionResult | SubagentCompleted):
            event = replace(event, ended_at=self._on_servers_clock(event.ended_at, offset, position))
        if isinstance(event, SessionResult):
            self.results[event.id] = event
        elif isinstance(event, SubagentStarted | SubagentCompleted):
            self.index.add(self.index.open(event.session_id), event)

    def _on_servers_clock(self, time: datetime, offset: float, position: Position) -> datetime:
        """What was in the stream before the mark happened before it, whatever any clock says."""
        shifted = moment(max(0.0, min(time.timestamp() + offset, _FAR_FUTURE)))
        if self._mark and position <= self._mark.cursor.position:
            return min(shifted, moment(self._mark.at))
        return shifted


def _start_of(view: SessionView, began: float) -> SessionStarted:
    """It stands for the event, which may lie far back in the stream."""
    return SessionStarted(id="", time=moment(began), status=view.status, reason=view.reason, **fields_of(view))  # type: ignore[arg-type]
