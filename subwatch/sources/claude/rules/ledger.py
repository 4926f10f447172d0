"""What the evidence has shown about one process and its subagents. It records, and judges nothing.

Each file is folded on its own, and files are joined only by the CLI's timestamps. So the order in which
files are flushed or read changes nothing here.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from subwatch.events import SubagentCompleted, SubagentStarted
from subwatch.sources.claude.lines.evidence import (
    FORKED_SKILL,
    Command,
    Evidence,
    Launch,
    Line,
    Meta,
    Moved,
    Named,
    Place,
    Prompt,
    Receipt,
    Reply,
    Resumed,
    Submitted,
    Totals,
)
from subwatch.sources.claude.rules.common import Spoilt, spoilt_by_run
from subwatch.sources.claude.rules.session_log import Heard, SessionLog
from subwatch.sources.claude.rules.turn import Turn

FLAG = "meta flag"
STAMP_SKEW = 0.1
"""Lines in two files can be stamped this far out of order."""
_STRAGGLE = 2.0

Reported = Callable[[str], Sequence[SubagentStarted | SubagentCompleted]]
"""What an earlier watcher said about a subagent, oldest first."""


@dataclass(slots=True)
class Verdict:
    """The little that must be kept of a subagent's last verdict."""

    covers_until: float
    confirmed: bool
    seen: float
    cut_off: bool
    """It ended because its process did."""
    spoilt: Spoilt | None
    """What it makes of its parent's interim answer."""

    @classmethod
    def of(cls, event: SubagentCompleted, covers_until: float, seen: float) -> "Verdict":
        cut_off = event.outcome == "lost" or event.cause == "exited"
        return cls(covers_until, event.confirmed and not cut_off, seen, cut_off, spoilt_by_run(event))


@dataclass(slots=True)
class Agent:
    id: str
    began: float
    meta: Meta | None = None
    transcript: str | None = None
    """None until a line of it has been read, and empty between its runs."""
    turns: list[Turn] = field(default_factory=list)
    """Those with no verdict yet. Each but the first may begin a run."""
    run: int = 1
    """The number of the run that is open, or comes next."""
    verdict: Verdict | None = None
    spent_marks: tuple[str, ...] = ()
    """Of the receipts for its finished runs."""
    rereading: bool = False
    """Lines that an earlier watcher judged are still coming."""
    started: bool = False
    announced_runs: tuple[int, ...] = ()
    """Those with no verdict whose start has been sent. Earlier runs, which were never sent, may still be to read."""
    stalled: bool = False
    taken_over_at: float = math.inf
    """When a process with another entrypoint resumed it. Receipts name no entrypoint, and later ones are for that."""

    @property
    def announced(self) -> bool:
        return self.run in self.announced_runs

    @property
    def names(self) -> tuple[str, ...]:
        """What a receipt may call it."""
        others = (self.meta.tool_use_id, self.meta.name) if self.meta else ()
        return (self.id, *filter(None, others))

    @property
    def serves_command(self) -> bool:
        """It may be a skill that was typed as a command."""
        return bool(self.meta and self.meta.is_skill and not self.meta.parent_agent_id)

    def drop_paths(self) -> None:
        """They are a third of what a finished subagent takes up, and its next line brings them back."""
        self.transcript = self.transcript and ""
        if self.meta:
            self.meta = replace(self.meta, place=Place("", None, self.meta.place.at), transcript=None)


class Ledger:
    def __init__(self, session: SessionLog, reported: Reported, handovers: Sequence[float]) -> None:
        self.session = session
        self.latest = session.began
        self.title: str | None = None
        self.agents: dict[str, Agent] = {}
        self.open: dict[str, Agent] = {}
        self.teammates: dict[str, Launch] = {}
        """The launch of each, by its name."""
        self.pane_teammates: set[str] = set()
        self.missing: dict[str, tuple[Place, float]] = {}
        """Subagents that were launched, and of which no file has been seen."""
        self.has_moved = False
        """The session has left this process for the background."""
        self.handovers = handovers
        """When the session came to the background from an earlier process."""
        self.linked: set[str] = set()
        """The subagents that came with it."""
        self.remembered: list[SubagentCompleted] = []
        """Verdicts that an earlier watcher gave, until they are counted."""
        self._receipts: dict[str, dict[str, Heard]] = {}
        self._reported = reported

    def add(self, evidence: Evidence, agent_id: str | None, began: float, now: float) -> None:
        """Take evidence from the session's files, or from a subagent's, whose work before `began` was another's."""
        agent = None if agent_id is None else self.agents.get(agent_id) or self._meet(agent_id, began, now)
        if isinstance(evidence, Line):
            self.latest = max(self.latest, evidence.place.at)
            self._agent_line(agent, evidence, now) if agent else self.session.add_line(evidence, now)
            return
        match evidence:
            case Receipt():
                self._hear(evidence, agent, now)
            case Launch():
                self._launch(evidence, agent, began, now)
            case Meta():
                assert agent
                self._describe(agent, evidence, now)
            case Moved():
                self.has_moved = evidence.place.at > max(self.handovers, default=0)
                self.session.leave_file()
            case Command():
                self.latest = max(self.latest, evidence.place.at)
                self.session.add_command(evidence)
            case Submitted():
                self.session.submitted = evidence
            case Totals():
                self.session.add_totals(evidence)
            case Resumed():
                self.session.add_break(evidence.place, "unknown")
            case Named():
                self.title = evidence.title

    def set_back(self, seconds: float) -> None:
        """The wall clock was set back, and the CLI's timestamps with it. Keep ours comparable."""
        self.latest -= seconds
        for name in ("began", "report_from", "settled_until"):
            setattr(self.session, name, getattr(self.session, name) - seconds)
        for between in self.session.breaks:
            between.until -= seconds
        for heard in (heard for by_mark in self._receipts.values() for heard in by_mark.values()):
            heard.at -= seconds
        for agent in self.agents.values():
            agent.began -= seconds
            if agent.verdict:
                agent.verdict.covers_until -= seconds
            for turn in agent.turns:
                turn.prompted_at -= seconds
                turn.replied_at = turn.replied_at and turn.replied_at - seconds

    # Subagents

    def _meet(self, agent_id: str, began: float, now: float) -> Agent:
        agent = self.agents[agent_id] = Agent(agent_id, began)
        self.missing.pop(agent_id, None)
        reported = self._reported(agent_id)
        agent.announced_runs = tuple(event.run for event in reported if isinstance(event, SubagentStarted))
        completed = [event for event in reported if isinstance(event, SubagentCompleted)]
        if completed and completed[0].run > 1 and all(event.confirmed for event in completed):
            completed = []  # Its first runs were never sent, and count towards the totals. Judge them all again.
        for event in completed:
            agent.run, agent.rereading = event.run + 1, True
            # A datetime keeps microseconds, so allow for its rounding.
            agent.verdict = Verdict.of(event, event.ended_at.timestamp() + 1e-5, now)
            if event.ended_at.timestamp() > began:
                self.remembered.append(event)
        self._spend_receipts(agent)
        return agent

    def _describe(self, agent: Agent, meta: Meta, now: float) -> None:
        if agent.meta and agent.meta.place.file not in ("", meta.place.file) and meta.place.at < agent.meta.place.at:
            return  # The copy that a /clear left behind.
        agent.meta = meta
        if meta.flag and (agent.turns or not agent.verdict or meta.place.at > agent.verdict.covers_until + _STRAGGLE):
            flag = Receipt(place=meta.place, task=agent.id, kind=FLAG, status=meta.flag)
            self._receipts.setdefault(agent.id, {})[FLAG] = Heard(flag, meta.place.at, now)
        else:
            self._receipts.get(agent.id, {}).pop(FLAG, None)
        # A CLI that keeps no transcripts still writes meta files, and those alone cannot say how a run ended.
        if not agent.turns and not agent.verdict and (self.session.turns or self.session.last_settled):
            self._next_agent_turn(agent, meta.place, now)
        elif not agent.turns and agent.verdict:
            agent.drop_paths()

    def _agent_line(self, agent: Agent, line: Line, now: float) -> None:
        place, is_first = line.place, agent.transcript is None
        if not agent.turns and agent.verdict and not _is_new_work(agent, agent.verdict, line, is_first):
            agent.transcript = ""
            return
        agent.transcript, agent.rereading = place.file, False
        if is_first:
            agent.turns.clear()  # Only the meta file spoke of it so far.
        turn = agent.turns[-1] if agent.turns else None
        is_message = isinstance(line, Prompt) and line.kind == "message"
        if turn and is_message:
            own = (each for each in agent.turns if each.inherited == turn.inherited)
            turn.left_waiting = any(task.kind == "agent" for each in own for task in each.launches.values())
        if turn is None or is_message or (turn.inherited and place.at >= agent.began):
            turn = self._next_agent_turn(agent, place, now)
        turn.add(line, now)
        turn.is_recent |= place.at >= self.session.report_from and not turn.inherited

    def _next_agent_turn(self, agent: Agent, place: Place, now: float) -> Turn:
        inherited = place.at < agent.began and all(turn.inherited for turn in agent.turns)
        is_recent = place.at >= self.session.report_from and not inherited
        agent.turns.append(Turn(first=place, last=place, seen=now, inherited=inherited, is_recent=is_recent))
        self.open[agent.id] = agent
        return agent.turns[-1]

    def close_run(self, agent: Agent, turns: int, verdict: Verdict) -> None:
        del agent.turns[:turns]
        agent.run, agent.verdict = agent.run + 1, verdict
        agent.started = agent.stalled = False
        agent.announced_runs = tuple(run for run in agent.announced_runs if run >= agent.run)
        if not agent.turns:
            del self.open[agent.id]
            self._spend_receipts(agent)
            agent.drop_paths()

    def disown(self, agent_id: str, since: float) -> None:
        if (agent := self.open.get(agent_id)) and since > -math.inf:
            agent.taken_over_at = since
        elif self.open.pop(agent_id, None):
            del self.agents[agent_id]

    # Launches and receipts

    def _launch(self, launch: Launch, agent: Agent | None, began: float, now: float) -> None:
        if launch.kind == "agent" and launch.task not in self.agents and launch.place.at >= self.session.began:
            self.missing[launch.task] = launch.place, now
        if launch.kind == "teammate":
            self.teammates[launch.task] = launch
            if launch.pane_agent_id:
                self._meet_pane_teammate(launch, launch.pane_agent_id, began, now)
        elif agent and agent.turns and launch.kind != "wakeup":
            agent.turns[-1].launches[launch.task] = launch
        elif not agent and launch.kind != "agent":
            self.session.add_launch(launch, now)

    def _meet_pane_teammate(self, launch: Launch, agent_id: str, began: float, now: float) -> None:
        self.pane_teammates.add(agent_id)
        meta = Meta(
            place=launch.place,
            transcript=None,
            agent_type=launch.agent_type,
            description=launch.description,
            name=launch.task,
        )
        self._describe(self.agents.get(agent_id) or self._meet(agent_id, began, now), meta, now)

    def _hear(self, receipt: Receipt, recipient: Agent | None, now: float) -> None:
        if recipient is None:
            receipt = self._in_session(receipt)
            if self.session.end_task(receipt, now):
                return
        elif receipt.task == FORKED_SKILL:
            receipt = replace(receipt, task=_skill_of(recipient.id))
        elif receipt.delivery and receipt.status != "waiting":
            for turn in recipient.turns:
                turn.launches.pop(receipt.task, None)
        about = self.agents.get(receipt.task)
        # A delivery can come long after the receipt that it repeats, and must not end a later run.
        if about and receipt.delivery and receipt.mark in about.spent_marks:
            return
        by_mark = self._receipts.setdefault(receipt.task, {})
        if not (receipt.delivery and receipt.mark in by_mark):
            by_mark[receipt.mark] = Heard(receipt, receipt.place.at, now)
        if about and not about.turns:
            self._spend_receipts(about)

    def _in_session(self, receipt: Receipt) -> Receipt:
        """What a receipt in the session's transcript shows about its process."""
        session = self.session
        # It is queued as the later process starts, and can be delivered long after that.
        if receipt.status == "lost" and not receipt.delivery and receipt.place.at >= session.began:
            session.add_break(receipt.place, "died")
        elif session.totals and receipt.status == "stopped":
            return replace(receipt, status="exited")
        elif session.totals and receipt.status in ("completed", "failed") and not receipt.delivery:
            session.outlived_totals = session.totals
        return receipt

    def _spend_receipts(self, agent: Agent) -> None:
        """Keep only the marks of those that its verdicts cover. One that follows its verdict closely is as good."""
        if agent.verdict is None:
            return
        for name in agent.names:
            by_mark = self._receipts.get(name, {})
            for mark, heard in list(by_mark.items()):
                if heard.at <= agent.verdict.covers_until or heard.at == math.inf or mark == FLAG:
                    agent.spent_marks += (mark,) * (mark not in (FLAG, *agent.spent_marks))
                    del by_mark[mark]
            if not by_mark:
                self._receipts.pop(name, None)

    def _about(self, agent: Agent) -> list[Heard]:
        about = [heard for name in agent.names if name in self._receipts for heard in self._receipts[name].values()]
        if agent.meta and agent.meta.is_skill and agent.turns and all(heard.receipt.kind == FLAG for heard in about):
            about += self._skill_outputs(agent.meta.parent_agent_id, since=agent.turns[0].first.at)
        return about

    def _skill_outputs(self, caller: str | None, since: float) -> list[Heard]:
        """They name no subagent. Commands run one at a time; a subagent's skills are told apart by their answers."""
        outputs = self._receipts.get(_skill_of(caller) if caller else FORKED_SKILL, {}).values()
        later = [heard for heard in outputs if heard.at >= since]
        return later if caller else later[:1]

    def has_receipts(self, agent: Agent) -> bool:
        return bool(self._about(agent))

    def receipts_for(self, agent: Agent, index: int) -> list[Heard]:
        """Those that speak of one of the agent's open turns, as it now stands."""
        if not (about := self._about(agent)):
            return []
        turn, *later = agent.turns[index : index + 2]
        until = later[0].first.at if later else math.inf
        if turn.inherited:
            until = min(until, agent.began)
        if turn.last.at < agent.taken_over_at:
            until = min(until, agent.taken_over_at)
        # To have finished, it must have replied; and if it replied again afterwards, it had not finished.
        done_from = turn.prompted_at if turn.replied_at is None else max(turn.prompted_at, turn.replied_at - STAMP_SKEW)
        owes_reply = turn.awaits_reply and not turn.shortfall and not turn.is_overridden
        if owes_reply and (agent.verdict or index or turn.replied_at):
            done_from += STAMP_SKEW
        return [
            heard
            for heard in about
            if (heard.at <= until or heard.at == math.inf)
            and heard.at >= (turn.prompted_at if heard.receipt.status in _BREAKING_OFF else done_from)
        ]

    def end_of(self, task: str) -> Heard | None:
        """The receipt that ended a subagent's background task."""
        ends = [heard for heard in self._receipts.get(task, {}).values() if heard.receipt.status not in _NO_END]
        return ends[-1] if ends else None


_BREAKING_OFF = ("stopped", "exited", "failed", "errored")
_NO_END = ("waiting", "exited", "lost")


def _skill_of(agent_id: str) -> str:
    return f"{FORKED_SKILL} of {agent_id}"


def _is_new_work(agent: Agent, verdict: Verdict, line: Line, is_first: bool) -> bool:
    """After a verdict the run's last lines can still straggle in. Anything more is the next run."""
    ahead = line.place.at - verdict.covers_until
    if ahead <= 0 and (agent.rereading or is_first or ahead > -_STRAGGLE):
        return False
    if isinstance(line, Reply):
        return bool(line.calls) or not verdict.confirmed
    return isinstance(line, Prompt)
