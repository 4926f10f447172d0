"""What the evidence has shown about one process. It records, and judges nothing.

Each file is folded on its own, and files are joined only by the CLI's timestamps. So the order in which
files are flushed or read changes nothing here.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from subwatch.clock.turn import Turn
from subwatch.events import SubagentCompleted, SubagentStarted
from subwatch.evidence import ApiError, Evidence, Launch, Line, Meta, Moved, Place, Prompt, Receipt, Reply

FLAG = "meta flag"
_ASKING = ("request", "queued")
_STAMP_SKEW = 0.1
_STRAGGLE = 2.0
_PAST_PAUSES = 20

Told = Callable[[str], Sequence[SubagentStarted | SubagentCompleted]]
"""What an earlier watcher said about a subagent, oldest first."""


@dataclass(slots=True)
class Heard:
    receipt: Receipt
    at: float
    seen: float


@dataclass(slots=True)
class Verdict:
    """The little that must be kept of a subagent's last verdict."""

    covers_until: float
    confirmed: bool
    lost: bool
    seen: float


@dataclass(slots=True)
class Agent:
    id: str
    began: float
    meta: Meta | None = None
    transcript: str | None = None
    turns: list[Turn] = field(default_factory=list)
    """Those with no verdict yet. Each but the first may begin a run."""
    run: int = 1
    """The number of the run that is open, or comes next."""
    verdict: Verdict | None = None
    rereading: bool = False
    """Lines that an earlier watcher judged are still coming."""
    started: bool = False
    announced: bool = False
    stalled: bool = False


@dataclass(slots=True)
class Pause:
    """A turn and the next request, with a gap between them that we were not there to see."""

    turn: Turn
    until: float


class Ledger:
    def __init__(self, began: float, horizon: float, idle_window: float, told: Told) -> None:
        self.began = began
        self.horizon = horizon
        """What was written before this is history."""
        self.latest = began
        self.agents: dict[str, Agent] = {}
        self.open: dict[str, Agent] = {}
        self.launches: dict[str, Launch] = {}
        """The session's own background shells and workflows."""
        self.launchers: dict[str, str | None] = {}
        """The tool call that spawned each teammate."""
        self.unmet: dict[str, tuple[Place, float]] = {}
        """Subagents that were launched, and of which no file has been seen."""
        self.turn: Turn | None = None
        self.before: Turn | None = None
        """The turn before, while `turn` is only a notice that the model may never be given."""
        self.asked_at = began
        self.moved_to: str | None = None
        self.handovers: list[float] = []
        """When the session came to the background from an earlier process."""
        self.linked: set[str] = set()
        """The subagents that came with it."""
        self.pauses: list[Pause] = []
        self.settled_turn: Turn | None = None
        self.settled_until = -math.inf
        """Set on a restart: an earlier watcher settled the turns up to here."""
        self.remembered: list[SubagentCompleted] = []
        self._receipts: dict[str, dict[str, Heard]] = {}
        self._idle_window, self._told = idle_window, told

    def add(self, evidence: Evidence, agent_id: str | None, began: float, now: float) -> None:
        """Take evidence from the session's files, or from a subagent's, whose work before `began` was another's."""
        agent = None if agent_id is None else self.agents.get(agent_id) or self._meet(agent_id, began, now)
        match evidence:
            case Receipt():
                self._hear(evidence, agent, now)
            case Launch():
                self._launch(evidence, agent, now)
            case Moved():
                self.moved_to = evidence.session_id if evidence.place.at > max(self.handovers, default=0) else None
            case Meta():
                assert agent
                self._describe(agent, evidence, now)
            case _:
                self.latest = max(self.latest, evidence.place.at)
                self._agent_line(agent, evidence, now) if agent else self._session_line(evidence, now)

    def set_back(self, seconds: float) -> None:
        """The wall clock was set back, and the CLI's timestamps with it. Keep ours comparable."""
        for name in ("began", "horizon", "latest", "asked_at", "settled_until"):
            setattr(self, name, getattr(self, name) - seconds)
        for heard in (heard for by_mark in self._receipts.values() for heard in by_mark.values()):
            heard.at -= seconds
        for agent in self.agents.values():
            agent.began -= seconds
            if agent.verdict:
                agent.verdict.covers_until -= seconds
            for turn in agent.turns:
                turn.prompted_at -= seconds
                turn.replied_at = turn.replied_at and turn.replied_at - seconds

    # The session's own conversation

    def _session_line(self, line: Line, now: float) -> None:
        at, turn = line.place.at, self.turn
        opens = isinstance(line, Prompt) and (turn is None or turn.finished or line.kind in _ASKING)
        if turn is None or turn is self.settled_turn or opens:
            if not isinstance(line, Prompt | Reply | ApiError):
                return  # A straggler from a turn that has settled.
            turn = self._next_session_turn(line, now)
        turn.add(line, now)
        turn.news |= at >= self.horizon
        if not turn.owed or turn.finished:
            self.before = None
        if at <= self.settled_until:
            self.settled_turn, self.before = turn, None

    def _next_session_turn(self, line: Line, now: float) -> Turn:
        last, at = self.before or self.turn, line.place.at
        tentative = isinstance(line, Prompt) and line.kind not in _ASKING
        if isinstance(line, Prompt) and line.kind == "request":
            if (
                last
                and (last.finished or last.tool)
                and last is not self.settled_turn
                and self._missed_gap(last, at, now)
            ):
                if not last.news:
                    del self.pauses[:-_PAST_PAUSES]
                self.pauses.append(Pause(last, at))
            self.asked_at = at
        self.turn = Turn(first=line.place, last=line.place, seen=now, inherited=False)
        if tentative and last is None:
            last = self.settled_turn = replace(self.turn)  # Nothing was asked, so there is nothing to settle.
        self.before = last if tentative else None
        return self.turn

    def _divide_at(self, at: float) -> None:
        """Only a later process notes a loss, so the work before the note ended with an earlier one."""
        turn = self.before or self.turn
        if turn and turn is not self.settled_turn and turn.last.at < at:
            self.pauses.append(Pause(turn, at))
            self.turn, self.settled_turn, self.before = turn, turn, None

    def _missed_gap(self, last: Turn, at: float, now: float) -> bool:
        return (at - last.last.at) - (now - last.seen) >= self._idle_window

    # Subagents

    def _meet(self, agent_id: str, began: float, now: float) -> Agent:
        agent = self.agents[agent_id] = Agent(agent_id, began)
        self.unmet.pop(agent_id, None)
        for event in self._told(agent_id):
            agent.run, agent.started, agent.announced = event.run, False, True
            if isinstance(event, SubagentCompleted):
                agent.run, agent.announced, agent.rereading = event.run + 1, False, True
                # A datetime keeps microseconds, so allow for its rounding.
                agent.verdict = Verdict(
                    event.ended_at.timestamp() + 1e-5, event.confirmed, event.outcome == "lost", now
                )
                self.remembered.append(event)
        return agent

    def _describe(self, agent: Agent, meta: Meta, now: float) -> None:
        if agent.meta and meta.place.file != agent.meta.place.file and meta.place.at < agent.meta.place.at:
            return  # The copy that a /clear left behind.
        agent.meta = meta
        receipts = self._receipts.setdefault(agent.id, {})
        if meta.flag is None:
            receipts.pop(FLAG, None)
        else:
            flag = Receipt(place=meta.place, task=agent.id, kind=FLAG, status=meta.flag)
            receipts[FLAG] = Heard(flag, meta.place.at, now)
        # A CLI that keeps no transcripts still writes meta files, and those alone cannot say how a run ended.
        if not agent.turns and not agent.verdict and self.turn:
            self._next_agent_turn(agent, meta.place, now)

    def _agent_line(self, agent: Agent, line: Line, now: float) -> None:
        place, is_first = line.place, agent.transcript is None
        agent.transcript = place.file
        if not agent.turns and agent.verdict and not _is_new_work(agent, agent.verdict, line, is_first):
            return
        agent.rereading = False
        if is_first:
            agent.turns.clear()  # Only the meta file spoke of it so far.
        turn = agent.turns[-1] if agent.turns else None
        is_message = isinstance(line, Prompt) and line.kind == "message"
        if turn and is_message:
            turn.left_waiting = any(task.kind == "agent" for t in agent.turns for task in t.launches.values())
        if turn is None or is_message or (turn.inherited and place.at >= agent.began):
            turn = self._next_agent_turn(agent, place, now)
        turn.add(line, now)
        turn.news |= place.at >= self.horizon and not turn.inherited

    def _next_agent_turn(self, agent: Agent, place: Place, now: float) -> Turn:
        inherited = place.at < agent.began and all(turn.inherited for turn in agent.turns)
        news = place.at >= self.horizon and not inherited
        agent.turns.append(Turn(first=place, last=place, seen=now, inherited=inherited, news=news))
        self.open[agent.id] = agent
        return agent.turns[-1]

    def close_run(self, agent: Agent, turns: int, verdict: Verdict) -> None:
        del agent.turns[:turns]
        agent.run, agent.verdict = agent.run + 1, verdict
        agent.started = agent.announced = agent.stalled = False
        if not agent.turns:
            del self.open[agent.id]
            for heard in self._about(agent):
                heard.receipt = replace(heard.receipt, text=None)

    def disown(self, agent_id: str) -> None:
        """Leave an open run to another process's clock."""
        del self.open[agent_id], self.agents[agent_id]

    # Launches and receipts

    def _launch(self, launch: Launch, agent: Agent | None, now: float) -> None:
        if launch.kind == "agent" and launch.task not in self.agents and launch.place.at >= self.began:
            self.unmet[launch.task] = launch.place, now
        if launch.kind == "teammate":
            self.launchers[launch.task] = launch.call_id
        elif agent and agent.turns:
            agent.turns[-1].launches[launch.task] = launch
        elif not agent and launch.kind != "agent" and launch.place.at > self.settled_until:
            self.launches[launch.task] = launch

    def _hear(self, receipt: Receipt, recipient: Agent | None, now: float) -> None:
        if recipient and receipt.delivery and receipt.status != "waiting":
            for turn in recipient.turns:
                turn.launches.pop(receipt.task, None)
        if receipt.status == "lost" and not recipient:
            self._divide_at(receipt.place.at)
        if receipt.task in self.agents and receipt.task not in self.open:
            receipt = replace(receipt, text=None)
        by_mark = self._receipts.setdefault(receipt.task, {})
        # A delivery can come long after the receipt that it repeats, and must not end a later run.
        if not (receipt.delivery and receipt.mark in by_mark):
            by_mark[receipt.mark] = Heard(receipt, receipt.place.at, now)

    def _about(self, agent: Agent) -> list[Heard]:
        names = (agent.id, agent.meta.tool_use_id, agent.meta.name) if agent.meta else (agent.id,)
        return [heard for name in names if name in self._receipts for heard in self._receipts[name].values()]

    def has_receipts(self, agent: Agent) -> bool:
        meta, receipts = agent.meta, self._receipts
        return bool(receipts.get(agent.id) or (meta and (meta.tool_use_id in receipts or meta.name in receipts)))

    def receipts_for(self, agent: Agent, index: int) -> list[Heard]:
        """Those that speak of one of the agent's open turns, as it now stands."""
        if not (about := self._about(agent)):
            return about
        turn, *later = agent.turns[index : index + 2]
        until = later[0].first.at if later else math.inf
        if turn.inherited:
            until = min(until, agent.began)
        # To have finished, it must have replied; and if it replied again afterwards, it had not finished.
        done_from = (
            turn.prompted_at if turn.replied_at is None else max(turn.prompted_at, turn.replied_at - _STAMP_SKEW)
        )
        if turn.owed and (agent.verdict or index or turn.replied_at):
            done_from += _STAMP_SKEW
        return [
            heard
            for heard in about
            if (heard.at <= until or heard.at == math.inf)
            and heard.at >= (turn.prompted_at if heard.receipt.status in ("stopped", "failed") else done_from)
        ]

    def end_of(self, task: str) -> Heard | None:
        """The receipt that ended a background task."""
        ends = [heard for heard in self._receipts.get(task, {}).values() if heard.receipt.status != "waiting"]
        return ends[-1] if ends else None


def _is_new_work(agent: Agent, verdict: Verdict, line: Line, is_first: bool) -> bool:
    """After a verdict the run's last lines can still straggle in. Anything more is the next run."""
    ahead = line.place.at - verdict.covers_until
    if ahead <= 0 and (agent.rereading or is_first or ahead > -_STRAGGLE):
        return False
    if isinstance(line, Reply):
        return line.tool is not None or not verdict.confirmed
    return isinstance(line, Prompt)
