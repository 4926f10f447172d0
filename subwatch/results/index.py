"""The index of results: every verdict that is known, sent or not, once each and by what it is about."""

import math
import pickle
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from subwatch.events import (
    AboutSession,
    SessionAnswered,
    SessionBlocked,
    SessionCommand,
    SessionEnded,
    SessionSettled,
    SessionStarted,
    SessionStatus,
    SubagentCompleted,
    SubagentEvent,
    SubagentStarted,
    moment,
)
from subwatch.sessions.process import CliProcess

SessionResult = SessionSettled | SessionAnswered | SessionCommand
Run = SubagentStarted | SubagentCompleted

_LONGEST_STRETCH = 2_000
_UNPACKED = 1_000


class Activity(NamedTuple):
    """How a process's work stands. It is published with its events, so that the two never disagree."""

    busy: bool = True
    """There is work with no verdict yet, or there may be."""
    answered: bool = False
    """`session.answered` is the last word."""


@dataclass(slots=True)
class ProcessResults:
    activity: Activity = Activity()  # noqa: RUF009
    started: SessionStarted | None = None
    status: SessionStarted | SessionStatus | None = None
    ended: SessionEnded | None = None
    running: dict[str, SubagentStarted] = field(default_factory=dict)
    stretch: list[AboutSession] = field(default_factory=list)
    """The events of the stretch of work that is going on, or else of the last one."""
    stretch_is_over: bool = False

    @property
    def blocked(self) -> SessionBlocked | None:
        return self.status if isinstance(self.status, SessionBlocked) and not self.ended else None

    def add(self, event: AboutSession) -> None:
        match event:
            case SessionStarted():
                self.started = self.status = event
                return
            case SessionStatus():
                self.status = event
            case SessionEnded():
                self.ended = event
        is_work = isinstance(event, SubagentEvent | SessionSettled | SessionAnswered)
        if self.stretch_is_over and (is_work or (isinstance(event, SessionStatus) and event.status == "working")):
            self.stretch, self.stretch_is_over = [], False
        self.stretch_is_over |= isinstance(event, SessionSettled)
        self.stretch.append(event)
        if len(self.stretch) > _LONGEST_STRETCH:
            del self.stretch[: _LONGEST_STRETCH // 2]


class _Runs:
    """Each subagent's runs, oldest first. A run's completion takes the place of its start.

    All but the latest subagents' are packed, to a tenth of the memory.
    """

    def __init__(self) -> None:
        self._latest: dict[str, list[Run]] = {}
        self._packed: dict[str, bytes] = {}
        self._sample = b""
        """The first that was packed. The others are much like it."""

    def get(self, agent_id: str) -> list[Run]:
        if packed := self._packed.get(agent_id):
            runs: list[Run] = pickle.loads(zlib.decompressobj(zdict=self._sample).decompress(packed))
            return runs
        return self._latest.get(agent_id, [])

    def set(self, agent_id: str, runs: list[Run]) -> None:
        self.pop(agent_id)
        self._latest[agent_id] = runs
        if len(self._latest) > _UNPACKED:
            oldest = next(iter(self._latest))
            data = pickle.dumps(self._latest.pop(oldest))
            self._sample = self._sample or data[-4096:]
            packer = zlib.compressobj(1, memLevel=4, zdict=self._sample)
            self._packed[oldest] = packer.compress(data) + packer.flush()

    def pop(self, agent_id: str) -> list[Run]:
        runs = self.get(agent_id)
        self._latest.pop(agent_id, None)
        self._packed.pop(agent_id, None)
        return runs


class ResultIndex:
    def __init__(self) -> None:
        self._processes: dict[CliProcess, ProcessResults] = defaultdict(ProcessResults)
        self._sessions: dict[str, dict[str, SessionResult]] = {}
        self._runs = _Runs()
        self._agents: dict[str, list[str]] = {}
        """By session id."""
        self._launched: dict[str, str] = {}
        """Agent ids by tool-use id."""
        self._runners: dict[str, CliProcess] = {}
        """The process that runs each subagent that has no verdict."""

    # Asking

    def of(self, process: CliProcess) -> ProcessResults:
        return self._processes[process]

    def in_session(self, session_id: str) -> list[SessionResult]:
        return list(self._sessions.get(session_id, {}).values())

    def in_process(self, process: CliProcess) -> Iterator[SessionResult]:
        """The results for the lines that it has, whichever process judged them."""
        for span in process.spans or process.claims:
            since, until = moment(span.since), moment(min(span.until, 1e11))
            ours = (each for each in self.in_session(span.session_id) if each.entrypoint == span.entrypoint)
            for each in ours:
                # A prompt that a hook turns away begins and ends at one time, which may be where two spans meet.
                is_instant = isinstance(each, SessionSettled) and each.started_at == each.ended_at
                if since <= each.ended_at < until if is_instant else since < each.ended_at <= until:
                    yield each

    def last_settled(self, process: CliProcess, *, before: float = math.inf) -> SessionSettled | None:
        settled = (each for each in self.in_process(process) if isinstance(each, SessionSettled))
        return max(
            (each for each in settled if each.ended_at.timestamp() < before),
            key=lambda each: each.ended_at,
            default=None,
        )

    def settlings(self) -> Iterator[SessionSettled]:
        return (
            each for found in self._sessions.values() for each in found.values() if isinstance(each, SessionSettled)
        )

    def runs(self, target: str) -> list[Run]:
        """Those of the subagent with this id, or that this tool call launched."""
        return self._runs.get(self._launched.get(target, target))

    def runner(self, agent_id: str) -> CliProcess | None:
        return self._runners.get(agent_id)

    def known(self, event: AboutSession) -> AboutSession | None:
        """The version of this verdict that came first."""
        if isinstance(event, SubagentCompleted):
            return next((run for run in self._runs.get(event.agent_id) if run.id == event.id), None)
        return self._sessions.get(event.session_id, {}).get(event.id)

    # Adding

    def add(self, event: AboutSession, process: CliProcess | None = None) -> None:
        """`process` is the one that has just found it."""
        if isinstance(event, SessionResult):
            self._sessions.setdefault(event.session_id, {})[event.id] = event
        elif isinstance(event, Run):
            self._add_run(event, process)
        if process:
            self._processes[process].add(event)

    def _add_run(self, event: Run, process: CliProcess | None) -> None:
        if not (runs := self._runs.get(event.agent_id)):
            self._agents.setdefault(event.session_id, []).append(event.agent_id)
        if event.tool_use_id:
            self._launched[event.tool_use_id] = event.agent_id
        is_over = any(run.run == event.run and isinstance(run, SubagentCompleted) for run in runs)
        if is_over and isinstance(event, SubagentStarted):
            return
        runs = sorted((*(run for run in runs if run.run != event.run), event), key=lambda run: run.run)
        self._runs.set(event.agent_id, runs)
        if runs[-1] is event:
            if runner := self._runners.pop(event.agent_id, None):
                del self._processes[runner].running[event.agent_id]
            if process and isinstance(event, SubagentStarted):
                self._runners[event.agent_id] = process
                self._processes[process].running[event.agent_id] = event

    def forget(self, process: CliProcess, session_ids: Iterable[str]) -> None:
        """Let go of an ended process, and of these sessions, which no other holds."""
        for agent_id in self._processes.pop(process, ProcessResults()).running:
            del self._runners[agent_id]
        for session_id in session_ids:
            self._sessions.pop(session_id, None)
            for agent_id in self._agents.pop(session_id, ()):
                for run in self._runs.pop(agent_id):
                    self._launched.pop(run.tool_use_id or "", None)
