"""The index of results: every event that is known, sent or not, once each and by what it is about."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from subwatch.clock.findings import HandedOn
from subwatch.clock.rulings import Stretch, Work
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
)

SessionResult = SessionSettled | SessionAnswered | SessionCommand
RunEvent = SubagentStarted | SubagentCompleted

_LONGEST_STRETCH = 2_000


class Activity(NamedTuple):
    """How a process stands. It is published with its events, so that the two never disagree."""

    session_id: str
    """The conversation that it is in."""
    began: float
    busy: bool = True
    """It has work with no verdict yet, or may have."""
    answered: bool = False
    """`session.answered` is the last word."""
    left_at: float = math.inf
    """Once it has gone, the last time at which it is known to have been there."""
    is_onlooker: bool = False
    """That it has opened the conversation is no longer a sign of work to come."""


@dataclass(slots=True, eq=False)
class ProcessResults:
    """Two processes can have the same results, so each is equal only to itself."""

    activity: Activity
    started: SessionStarted | None = None
    status: SessionStarted | SessionStatus | None = None
    ended: SessionEnded | None = None

    @property
    def blocked(self) -> SessionBlocked | None:
        return self.status if isinstance(self.status, SessionBlocked) and not self.ended else None


class Placed(NamedTuple):
    position: float
    """In the transcript. Infinity for a result that is known only from the journal, or that has no place there."""
    result: SessionResult | HandedOn


@dataclass(slots=True, eq=False)
class SessionResults:
    session_id: str
    is_current: bool = False
    """Its files have been read, and no process that has gone still owes a verdict."""
    processes: dict[str, ProcessResults] = field(default_factory=dict)
    """Those that are or were in it, by their ids."""
    results: dict[str, Placed] = field(default_factory=dict)
    by_first_line: dict[str, list[SessionResult | HandedOn]] = field(default_factory=dict)
    """What has become of each stretch. A conversation that handed one on looks here."""
    last_settled: SessionSettled | None = None
    running: dict[str, SubagentStarted] = field(default_factory=dict)
    agent_ids: list[str] = field(default_factory=list)
    runs_handed_on: dict[str, int] = field(default_factory=dict)
    """By agent id, the number of the run that has gone on in another conversation."""
    recent: list[AboutSession] = field(default_factory=list)
    """The events of the stretch that is going on, or else of the last one."""
    recent_work: dict[str, Work] = field(default_factory=dict)
    """What each verdict among them was on, by the event's id."""
    stretch_is_over: bool = False

    def outcomes_of(self, stretch: HandedOn) -> list[SessionResult | HandedOn]:
        """What has become here of a stretch that another conversation has handed on.

        Among the lines of two processes, each side may see it begin at a different one. Then take the first
        ending here that may be its own.
        """
        if outcomes := self.by_first_line.get(stretch.first_line):
            return outcomes
        endings = (result for _, result in self.results.values() if isinstance(result, SessionSettled | HandedOn))
        first = min((each for each in endings if _may_end(each, stretch)), key=_left_at, default=None)
        return [first] if first else []

    def add_recent(self, event: AboutSession, work: Work | None) -> None:
        is_work = isinstance(event, SubagentEvent | SessionSettled | SessionAnswered)
        if self.stretch_is_over and (is_work or (isinstance(event, SessionStatus) and event.status == "working")):
            self.recent = []
            self.recent_work = {}
            self.stretch_is_over = False
        self.stretch_is_over |= isinstance(event, SessionSettled)
        self.recent.append(event)
        if work:
            self.recent_work[event.id] = work
        if len(self.recent) > _LONGEST_STRETCH:
            for dropped in self.recent[: _LONGEST_STRETCH // 2]:
                self.recent_work.pop(dropped.id, None)
            del self.recent[: _LONGEST_STRETCH // 2]


def _may_end(result: SessionSettled | HandedOn, stretch: HandedOn) -> bool:
    """Work that was brought here can have written its last line before the switch."""
    was_brought = isinstance(result, SessionSettled) and bool(result.began_in)
    return _left_at(result) >= (stretch.started_at if was_brought else stretch.at)


def _left_at(result: SessionResult | HandedOn) -> float:
    return result.at if isinstance(result, HandedOn) else result.ended_at.timestamp()


class Results(NamedTuple):
    """A session's results, in the order of its transcript."""

    events: list[SessionResult]
    successors: list[str]
    """The other conversations in which its stretches went on."""
    awaited: list[str]
    """Those of them in which such a stretch has yet to settle."""


class ResultIndex:
    def __init__(self) -> None:
        self._sessions: dict[str, SessionResults] = {}
        self._processes: dict[str, ProcessResults] = {}
        self._runs: dict[str, list[RunEvent]] = {}
        """Each subagent's runs, oldest first. A run's completion takes the place of its start."""
        self._homes: dict[str, SessionResults] = {}
        """The conversation that has each subagent's latest run."""
        self._launched: dict[str, str] = {}
        """Agent ids by tool-use id."""
        self._guesses: set[str] = set()
        """The ids of runs' endings that are unconfirmed and were never sent. A later reading may take one back."""

    # Asking

    def session(self, session_id: str) -> SessionResults | None:
        return self._sessions.get(session_id)

    def process(self, process_id: str) -> ProcessResults | None:
        return self._processes.get(process_id)

    def results(self, session_id: str) -> Results:
        """A stretch that went on in another conversation has the results that it got there."""
        found = Results([], [], [])
        if session := self._sessions.get(session_id):
            for _, result in sorted(session.results.values(), key=lambda placed: placed.position):
                if isinstance(result, HandedOn):
                    found.events.extend(self._follow(result, found))
                else:
                    found.events.append(result)
        return found

    def _follow(self, handed_on: HandedOn, found: Results) -> list[SessionResult]:
        """A stretch can be handed on many times, and can come back to a conversation that it had left."""
        reached = [handed_on.session_id]
        last_reached = []
        last_switch = handed_on
        results: list[SessionResult] = []
        for session_id in reached:
            there = self._sessions.get(session_id)
            outcomes = there.outcomes_of(handed_on) if there else []
            results += [each for each in outcomes if not isinstance(each, HandedOn)]
            further = [each for each in outcomes if isinstance(each, HandedOn)]
            last_switch = max([last_switch, *further], key=_left_at)
            reached += [each.session_id for each in further if each.session_id not in reached]
            last_reached += [] if further else [session_id]
        found.successors.extend(reached)
        if not (results or last_reached):  # It has gone round in a circle, and is known by another line where it began.
            placed = self._sessions[last_switch.session_id].results.values()
            settled = (each for _, each in placed if isinstance(each, SessionSettled))
            results += [each for each in settled if _left_at(each) >= handed_on.started_at][-1:]
        if not any(isinstance(result, SessionSettled) for result in results):
            found.awaited.extend(last_reached or reached)
        return results

    def runs(self, target: str) -> list[RunEvent]:
        """Those of the subagent with this id, or that this tool call launched."""
        return self._runs.get(self._launched.get(target, target), [])

    def is_guess(self, event: AboutSession) -> bool:
        return event.id in self._guesses

    def home(self, agent_id: str) -> SessionResults:
        return self._homes[agent_id]

    def first_version(self, session_id: str, event: AboutSession) -> AboutSession | HandedOn | None:
        """The version of this verdict that came first."""
        if isinstance(event, SubagentCompleted):
            return next((run for run in self.runs(event.agent_id) if run.id == event.id), None)
        session = self._sessions.get(session_id)
        return session.results[event.id].result if session and event.id in session.results else None

    def was_given_by(self, session: SessionResults, event: AboutSession) -> bool:
        """Has this conversation given this verdict before? It does when it is read again."""
        if isinstance(event, SubagentCompleted):
            return (
                self._homes.get(event.agent_id) is session and self.first_version(session.session_id, event) is not None
            )
        return event.id in session.results and session.results[event.id].position < math.inf

    # Adding

    def open(self, session_id: str) -> SessionResults:
        if session_id not in self._sessions:
            self._sessions[session_id] = SessionResults(session_id)
        return self._sessions[session_id]

    def attend(self, session: SessionResults, process_id: str, activity: Activity) -> None:
        process = self._processes.setdefault(process_id, ProcessResults(activity))
        process.activity = activity
        session.processes[process_id] = process

    def add(self, session: SessionResults, event: AboutSession, process_id: str = "", work: Work | None = None) -> None:
        """`session` is the conversation whose reader found it. The event of a process comes after `attend`."""
        match event:
            case SessionStarted():
                self._processes[process_id].started = self._processes[process_id].status = event
                return
            case SessionStatus():
                self._processes[process_id].status = event
            case SessionEnded():
                self._processes[process_id].ended = event
            case SubagentStarted() | SubagentCompleted():
                self._add_run(session, event)
            case SessionSettled() | SessionAnswered() if isinstance(work, Stretch):
                self._add_result(session, event.id, event, work.position, work.first_line)
                session.last_settled = event if isinstance(event, SessionSettled) else session.last_settled
            case SessionSettled() | SessionAnswered() | SessionCommand():
                session.results.setdefault(event.id, Placed(math.inf, event))
        session.add_recent(event, work)

    def note_guess(self, ending: SubagentCompleted) -> None:
        self._guesses.add(ending.id)

    def take_back_guess(self, event: RunEvent) -> None:
        """Forget any guess at the ending of this event's run."""
        for run in self._runs.get(event.agent_id, ()):
            if run.run == event.run and self.is_guess(run):
                self._guesses.remove(run.id)
                self._runs[event.agent_id].remove(run)
                return

    def note_found_again(self, session: SessionResults, event: AboutSession, work: Work | None) -> None:
        """Its stretch may have turned out to begin earlier, in a conversation that now looks for it here."""
        if isinstance(work, Stretch):
            results = session.by_first_line.setdefault(work.first_line, [])
            if (first := session.results[event.id].result) not in results:
                results.append(first)

    def hand_on(self, session: SessionResults, stretch: HandedOn) -> None:
        self._add_result(
            session, stretch.first_line + stretch.session_id, stretch, stretch.position, stretch.first_line
        )
        session.runs_handed_on.update(stretch.runs)
        successor = self.open(stretch.session_id)
        if not successor.recent:
            successor.recent = session.recent.copy()
            successor.recent_work = session.recent_work.copy()

    def _add_result(
        self, session: SessionResults, name: str, result: SessionResult | HandedOn, position: float, first_line: str
    ) -> None:
        session.results[name] = Placed(position, result)
        session.by_first_line.setdefault(first_line, []).append(result)

    def _add_run(self, session: SessionResults, event: RunEvent) -> None:
        agent_id = event.agent_id
        runs = self._runs.get(agent_id, [])
        is_over = any(run.run == event.run and isinstance(run, SubagentCompleted) for run in runs)
        if is_over and isinstance(event, SubagentStarted):
            return
        if event.tool_use_id:
            self._launched[event.tool_use_id] = agent_id
        runs = sorted((*(run for run in runs if run.run != event.run), event), key=lambda run: run.run)
        self._runs[agent_id] = runs
        if runs[-1] is not event:
            return
        if home := self._homes.get(agent_id):
            home.running.pop(agent_id, None)
        if home is not session:
            self._homes[agent_id] = session
            session.agent_ids.append(agent_id)
        if isinstance(event, SubagentStarted):
            session.running[agent_id] = event

    def forget(self, session_id: str) -> None:
        if (session := self._sessions.pop(session_id, None)) is None:
            return
        for process_id, process in session.processes.items():
            if process.activity.session_id == session_id:
                self._processes.pop(process_id, None)
        for agent_id in session.agent_ids:
            if self._homes.get(agent_id) is session:
                del self._homes[agent_id]
                for run in self._runs.pop(agent_id):
                    self._launched.pop(run.tool_use_id or "", None)
                    self._guesses.discard(run.id)
