"""Rebuild processes and their results from entries and reports, in the forms that a wait's condition reads.

A process's events say that it began, changed and ended. Only its daemon's report can say that it is at rest, since
an ending may still be due long after its status is `idle`. So it is busy from any event until the next report.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple, TypeVar

from subwatch.events import (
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
from subwatch.fleet.layout import Entry, Position, Report
from subwatch.fleet.reader import Mark
from subwatch.queries.naming import Label
from subwatch.results.index import Activity, ProcessResults, ResultIndex, SessionResult
from subwatch.results.live import LiveSession
from subwatch.views import SessionView

Who = SessionEvent | SessionView
_Event = TypeVar("_Event", bound=Event)

_FAR_FUTURE = 1e11
_WHO = ("session_id", "key", "name", "cwd", "entrypoint", "cli", "claude_dir", "pid", "tmux", "machine")


def fields_of(who: Who) -> dict[str, object]:
    """Those that every session event and view has."""
    return {name: getattr(who, name) for name in _WHO}


def label_of(who: Who) -> Label:
    return Label(who.session_id, who.key, who.name, who.pid)


class Reported(NamedTuple):
    """One session of a daemon's report."""

    daemon: str
    report: Report
    session: LiveSession


@dataclass(eq=False)
class Process:
    daemon: str
    who: Who
    results: ProcessResults
    first_seen: Position
    labels: set[Label] = field(default_factory=set)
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
    """The times that a condition compares are put on the server's clock. `originals` has the events as sent."""

    def __init__(
        self, entries: Iterable[Entry], reported: Iterable[Reported], daemons: Daemons, mark: Mark | None
    ) -> None:
        self.processes: list[Process] = []
        self.results: dict[str, SessionResult] = {}
        self.index = ResultIndex()
        """It has the subagents' runs."""
        self.originals: dict[str, Event] = {}
        self._daemons = daemons
        self._mark = mark
        reported = list(reported)
        steps: list[tuple[Position, int, Entry | Reported]] = [(entry.position, 0, entry) for entry in entries]
        steps += [(each.report.position, 1, each) for each in reported]
        for _, _, step in sorted(steps, key=lambda step: step[:2]):
            if isinstance(step, Reported):
                self._take_report(step)
            elif isinstance(step.event, AboutSession):
                self._take_event(step.event, step)
        for process in self.processes:
            if process.is_live and not daemons.is_up_to_date(self.daemon_of(process)):
                process.update(busy=True, answered=False)

    def daemon_of(self, process: Process) -> Daemon:
        return self._daemons.by_id[process.daemon]

    def _take_event(self, event: AboutSession, entry: Entry) -> None:
        process = self._process(event, entry.daemon, entry.position, is_start=isinstance(event, SessionStarted))
        results = process.results
        self._keep(event, entry.offset, entry.position)
        match event:
            case SessionStarted():
                results.started = results.status = event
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

    def _take_report(self, reported: Reported) -> None:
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

    def _process(self, who: Who, daemon: str, position: Position, *, is_start: bool) -> Process:
        process = self._find(who, daemon, is_start)
        if process is None:
            process = Process(daemon, who, ProcessResults(Activity(who.session_id, -math.inf)), position)
            self.processes.append(process)
        # Where two daemons see one process, as after an upgrade, it is the one that was heard last that matters.
        process.daemon = max(process.daemon, daemon, key=lambda each: self._daemons.by_id[each].heard_at)
        if who.pid or not process.who.pid:
            process.who = who
        process.labels.add(label_of(who))
        process.visited[who.session_id] = None
        process.holds.add(who.session_id)
        return process

    def _find(self, who: Who, daemon: str, is_start: bool) -> Process | None:
        """Events do not name their process. Its pid does, which is null where the daemon never saw it."""
        live = [process for process in reversed(self.processes) if process.is_live]
        here = [process for process in live if who.session_id in process.holds]
        fitting = [each for each in here if (each.who.pid, each.who.machine) == (who.pid, who.machine)]
        if not is_start:
            fitting += [each for each in here if who.pid and each.who.pid == who.pid]  # Two daemons share a folder.
            its_own = [process for process in live if process.daemon == daemon]
            fitting += [each for each in here if each in its_own and None in (each.who.pid, who.pid)]
            if who.pid and who.cli == "claude":  # It has switched. A Codex process is a witness for each thread.
                fitting += [each for each in its_own if each.who.pid == who.pid]
        return next(iter(fitting), None)

    def _keep(self, event: AboutSession, offset: float, position: Position) -> None:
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
