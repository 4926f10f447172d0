"""What the evidence has shown about one conversation and its subagents. It records, and judges nothing.

Each file is folded on its own, and files are joined only by the CLI's timestamps. So the order in which
files are flushed or read changes nothing here.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from subwatch.events import SubagentCompleted
from subwatch.sources.claude.lines.evidence import (
    FORKED_SKILL,
    Arrival,
    Command,
    Evidence,
    Launch,
    Line,
    Meta,
    Moved,
    Named,
    Place,
    Prompt,
    Queued,
    Receipt,
    Reply,
    Resumed,
    Returned,
    Routine,
    Submitted,
    Totals,
)
from subwatch.sources.claude.rules.breaks import INSTANT, Onward, Span
from subwatch.sources.claude.rules.common import Spoilt, spoilt_by_run
from subwatch.sources.claude.rules.inbox import Inbox
from subwatch.sources.claude.rules.inheritance import Inheritance
from subwatch.sources.claude.rules.receipts import FLAG, STAMP_SKEW, Receipts
from subwatch.sources.claude.rules.session_log import Heard, SessionLog
from subwatch.sources.claude.rules.set_backs import SetBacks
from subwatch.sources.claude.rules.turn import Turn

_STRAGGLE = 2.0
_ROUNDING = 1e-5
"""An event keeps a time less exactly than a float does."""
_BREAKING_OFF = ("stopped", "exited", "failed", "errored")


@dataclass(slots=True)
class LastRun:
    """The little that must be kept of a subagent's last verdict."""

    started_at: float
    covers_until: float
    confirmed: bool
    seen: float
    cut_off: bool
    """It ended because its process did."""
    spoilt: Spoilt | None
    """What it makes of its parent's interim answer."""

    @classmethod
    def of(cls, event: SubagentCompleted, covers_until: float, seen: float) -> "LastRun":
        cut_off = event.outcome == "lost" or event.cause == "exited"
        confirmed = event.confirmed and not cut_off
        return cls(event.started_at.timestamp(), covers_until, confirmed, seen, cut_off, spoilt_by_run(event))

    def was_cut_off_during(self, turn: Turn) -> bool:
        return self.cut_off and self.started_at <= turn.last.at + STAMP_SKEW and self.covers_until >= turn.first.at


@dataclass(slots=True)
class Agent:
    id: str
    own_since: float
    """A run that ended before this was another conversation's. It only counts towards the runs' numbers."""
    declared: Sequence[SubagentCompleted]
    """Unconfirmed verdicts that have been told. Work that follows one is the next run."""
    meta: Meta | None = None
    transcript: str | None = None
    """None until a line of it has been read."""
    first_at: float = math.inf
    turns: list[Turn] = field(default_factory=list)
    """Those with no verdict yet. Each but the first may begin a run."""
    run: int = 1
    """The number of the run that is open, or comes next."""
    last_run: LastRun | None = None
    elsewhere: Turn | None = None
    """Its latest run, while that lies before `own_since`."""
    left_from: float = math.inf
    """When the run began that has gone on in another conversation."""
    is_back_home: bool = False
    """That is the one that it came from, which has been resumed and has given it more work."""

    @property
    def has_left(self) -> bool:
        return self.left_from < math.inf

    @property
    def names(self) -> tuple[str, ...]:
        """What a receipt may call it."""
        others = (self.meta.tool_use_id, self.meta.name) if self.meta else ()
        return (self.id, *filter(None, others))

    @property
    def serves_command(self) -> bool:
        """It may be a skill that was typed as a command."""
        return bool(self.meta and self.meta.is_skill and not self.meta.parent_agent_id)

    def next_turn_at(self, index: int) -> float:
        """When the turn after this one began. Infinity if none has."""
        return self.turns[index + 1].first.at if index + 1 < len(self.turns) else math.inf

    def told_verdict_on(self, turn: Turn) -> SubagentCompleted | None:
        """The verdict that has been told on the run whose last turn this is, if any."""
        for event in self.declared:
            ended_at = event.ended_at.timestamp()
            began_within = event.started_at.timestamp() - _ROUNDING <= turn.first.at <= ended_at + _ROUNDING
            if began_within and turn.last.at <= ended_at + STAMP_SKEW:
                return event
        return None


class Ledger:
    def __init__(
        self,
        pause: float,
        inheritance: Inheritance,
        declared: Callable[[str], Sequence[SubagentCompleted]],
    ) -> None:
        self.inheritance = inheritance
        self.logs: list[SessionLog] = []
        """One for each entrypoint. The one that wrote last comes last."""
        self.latest = -math.inf
        self.title: str | None = None
        self.cost_usd: float | None = None
        self._commands: list[Command] = []
        self.agents: dict[str, Agent] = {}
        self.open: dict[str, Agent] = {}
        self.changed: set[str] = set()
        """The subagents of which there is news since the last judgement."""
        self.receipts = Receipts()
        self.inbox = Inbox()
        self.set_backs = SetBacks()
        self.teammates: dict[str, Launch] = {}
        """The launch of each, by its name."""
        self.pane_teammates: set[str] = set()
        self.launched: set[str] = set()
        """The ids of all background work that it or its subagents have launched, other than subagents."""
        self.missing: dict[str, tuple[Place, float]] = {}
        """Subagents that were launched, and of which no file has been seen."""
        self._strangers: set[str] = set()
        """Subagents whose beginning is not here, so that they may have come from another conversation."""
        self.arrivals: list[Arrival] = []
        """Each time that work came here from another conversation."""
        self.moves: list[float] = []
        """Each time that work which is or was here has moved to the background."""
        self.loose_ends: dict[str, float] = {}
        """The subagents that may be at work though we no longer follow them, each with the time when its run began.

        Such a run has gone on in another conversation, was copied unfinished, or is only presumed to have broken off.
        """
        self.first_log: SessionLog | None = None
        self.counted: list[Span] = []
        """The time that each of the totals covers. That of a resume starts where the totals before it did."""
        self._entered_at = -math.inf
        """When a process last brought work here by /resume."""
        self._pause = pause
        self._declared = declared
        self._position = 0
        self.submitted: Submitted | None = None
        """The last `/name` that a host sent."""

    def log_of(self, place: Place) -> SessionLog:
        if self.logs and place.entrypoint in (None, self.logs[-1].entrypoint):
            return self.logs[-1]
        for log in self.logs:
            if log.entrypoint in (None, place.entrypoint):
                log.entrypoint = place.entrypoint
                return log
        self.logs.insert(0, SessionLog(place.entrypoint, self._pause))
        self.first_log = self.first_log or self.logs[0]
        return self.logs[0]

    def open_in(self, log: SessionLog) -> Collection[Agent]:
        """The subagents that have an open run of this entrypoint's."""
        if len(self.logs) == 1:
            return self.open.values()
        return [agent for agent in self.open.values() if any(self.log_of(turn.first) is log for turn in agent.turns)]

    @property
    def has_open_work(self) -> bool:
        return bool(self.open) or any(log.turns for log in self.logs)

    @property
    def has_nested_agents(self) -> bool:
        return any(agent.meta and agent.meta.parent_agent_id for agent in self.agents.values())

    @property
    def has_changed_hands(self) -> bool:
        """Has work come here by a switch, or gone from here by one?"""
        return bool(self.arrivals or self.moves or self.switches_away())

    def switches_away(self) -> list[Onward]:
        return [gap.onward for log in self.logs for gap in log.breaks if gap.onward]

    def has_work_after(self, at: float) -> bool:
        """Has the session been given a line since then, or a subagent a task?"""
        lines = (log.last_line for log in self.logs if log.last_line)
        tasks = (agent.turns[-1].first for agent in self.open.values())
        return any(place.at > at for place in (*lines, *tasks))

    def was_brought(self, turn: Turn) -> bool:
        """Had it begun when a switch brought work here?"""
        return any(turn.first.at < arrival.place.at for arrival in self.arrivals)

    def stayed_behind(self, agent_id: str, began_at: float) -> bool:
        """A move to the background links the file of each subagent that it takes. So this run is another process's."""
        has_moved_since = any(arrival.is_move and began_at < arrival.place.at for arrival in self.arrivals)
        return has_moved_since and not self.inheritance.is_linked(agent_id)

    def unfinished_copies(self) -> list[float]:
        """When each run began that a /branch has copied in mid-work, and that no known switch has brought."""
        return [since for agent_id, since in self.loose_ends.items() if self.agents[agent_id].elsewhere]

    def take_commands(self) -> list[Command]:
        commands = self._commands
        self._commands = []
        return commands

    def take_strangers(self) -> set[str]:
        strangers = self._strangers
        self._strangers = set()
        return strangers

    def note_silent_strangers(self) -> None:
        """All has been read once. A subagent that has only a meta file here, or only a notice, began elsewhere."""
        self._strangers.update(agent.id for agent in self.agents.values() if agent.transcript is None)
        notified = self.receipts.notified_tasks()
        self._strangers.update(task for task in notified if task.startswith("a") and task not in self.agents)

    def ends_in_totals(self, entrypoint: str | None) -> bool:
        return any(log.totals for log in self.logs if log.entrypoint in (None, entrypoint))

    # The session's own transcript

    def add(self, evidence: Evidence, now: float) -> None:
        place = evidence.place
        if isinstance(evidence, Line):
            log = self._writing(place)
            self._position += evidence.line_count if type(evidence) is Routine else 1
            log.submitted = self.submitted
            log.add_line(evidence, self._position, now)
            self._note_time(log, place.at)
            self.set_backs.note(place.entrypoint, evidence)
            if type(evidence) is Prompt:
                self.inbox.note_prompt()
            return
        match evidence:
            case Queued():
                self.inbox.note_queue(evidence)
                self.set_backs.note(place.entrypoint, evidence)
            case Receipt():
                self._hear_in_session(evidence, now)
            case Launch():
                self._launch(evidence, None, now)
            case Arrival():
                self._arrive(evidence, now)
            case Returned():
                for log in self.logs:
                    log.restore_later_totals()
            case Moved():
                self.log_of(place).add_move(evidence)
                self.moves.append(place.at)
            case Command():
                self._command(evidence)
            case Submitted():
                self.submitted = evidence  # It names no entrypoint, and can be its process's first line.
            case Totals():
                self._add_totals(evidence, now)
            case Resumed():
                self.log_of(place).note_resume(place.at, "unknown", self._entered_at)
            case Named():
                self.title = evidence.title

    def _add_totals(self, totals: Totals, now: float) -> None:
        log = self.log_of(totals.place)
        if any(totals.began <= arrival.place.at for arrival in self.arrivals):
            totals = replace(totals, by_later_process=False)  # A switch starts the count again, in the same process.
        elif log.current and totals.began > log.latest:
            totals = replace(totals, by_later_process=True)  # Lines that are no work can stand before them.
        log.add_totals(totals, now)
        self.set_backs.note_totals(totals, log.latest)
        for other in self.logs:
            if other is not log and other.has_line_after_totals:  # Totals name no entrypoint, so these may be its own.
                other.doubt_totals()
        self.cost_usd = totals.cost_usd
        if totals.began:
            self.counted.append(Span(totals.began, max(totals.written_after, totals.place.at)))
        came_with_work = any(arrival.since <= totals.began <= arrival.place.at + 1 for arrival in self.arrivals)
        if totals.began and not came_with_work:
            log.note_mixed(totals.began, totals.began)  # Work that was open as this process came is another's.

    def _arrive(self, arrival: Arrival, now: float) -> None:
        self.arrivals.append(arrival)
        self.moves += arrival.moves
        if arrival.is_return:
            for log in self.logs:
                if log.may_be_by("cli"):  # Only a terminal switches.
                    log.note_return()
            return
        for log in self.logs:
            if log.last_line:
                if arrival.since < log.latest:
                    log.overlapping_start = arrival.since
                    log.note_mixed(arrival.since, log.latest)  # Only their times say whose the subagents are.
                log.are_totals_outlived |= any(launch.task in log.open_tasks for launch in arrival.standing)
                log.add_break(max(arrival.since, log.latest + INSTANT), "unknown")
                self._entered_at = arrival.place.at
        for launch in arrival.standing:
            self.log_of(launch.place).add_brought(launch, arrival.place, self._position + 1, now)

    def _writing(self, place: Place) -> SessionLog:
        log = self.log_of(place)
        if log is not self.logs[-1]:
            if self.logs[-1].last_line:
                self.logs[-1].note_relief(place.at)
            self.logs.remove(log)
            self.logs.append(log)
        return log

    def _note_time(self, log: SessionLog, at: float) -> None:
        if at > log.latest:
            log.latest = at
            self.latest = max(self.latest, at)

    def _command(self, command: Command) -> None:
        log = self.log_of(command.place)
        self._commands.append(command)
        self._note_time(log, command.place.at)
        if command.place.at <= log.totals_file_time:
            log.totals_file_time = 0.0  # It was read along with them, so that is the command's time.
        if command.name == "/fork":  # It writes the totals too, though the session goes on.
            if log.totals:
                del self.counted[-1:]
            log.totals = None

    # Subagents' files

    def add_to_agent(self, agent_id: str, evidence: Evidence, now: float) -> None:
        agent = self.agents.get(agent_id) or self._meet(agent_id)
        self.changed.add(agent_id)
        if agent.has_left:
            return
        if isinstance(evidence, Line):
            self._agent_line(agent, evidence, now)
        elif isinstance(evidence, Receipt):
            self._hear_in_agent(agent, evidence, now)
        elif isinstance(evidence, Launch):
            self._launch(evidence, agent, now)
        elif isinstance(evidence, Meta):
            self._describe(agent, evidence, now)

    def _meet(self, agent_id: str) -> Agent:
        agent = self.agents[agent_id] = Agent(
            agent_id, self.inheritance.own_since(agent_id), unconfirmed(self._declared(agent_id))
        )
        self.missing.pop(agent_id, None)
        return agent

    def _describe(self, agent: Agent, meta: Meta, now: float) -> None:
        if agent.meta and agent.meta.place.file != meta.place.file and meta.place.at < agent.meta.place.at:
            return  # The copy that a /clear left behind.
        agent.meta = meta
        last_run = agent.last_run
        if meta.flag and (agent.turns or not last_run or meta.place.at > last_run.covers_until + _STRAGGLE):
            self.receipts.add(Receipt(place=meta.place, task=agent.id, kind=FLAG, status=meta.flag, mark=FLAG), now)
        else:
            self.receipts.drop_flag(agent.id)
        # A CLI that keeps no transcripts still writes meta files, and those alone cannot say how a run ended.
        has_transcript = any(log.last_line for log in self.logs)
        if not (agent.turns or last_run or agent.elsewhere) and has_transcript:
            self._next_agent_turn(agent, meta.place, now)

    def _agent_line(self, agent: Agent, line: Line, now: float) -> None:
        place = line.place
        is_first = agent.transcript is None
        is_message = isinstance(line, Prompt) and line.kind == "message"
        agent.transcript = place.file
        self.set_backs.note(agent.id, line)
        if is_first:
            agent.first_at = place.at
            agent.turns.clear()  # Only the meta file spoke of it so far.
            self.open.pop(agent.id, None)
            if is_message or not isinstance(line, Prompt):
                self._strangers.add(agent.id)
        if place.at < agent.own_since and isinstance(line, Prompt) and self.inheritance.was_given_here(line):
            agent.own_since = place.at  # The wall clock has been set back since this session was copied.
        if (agent.elsewhere or (is_first and place.at < agent.own_since)) and self._stays_elsewhere(agent, line, now):
            return
        if not agent.turns and agent.last_run and not _is_new_work(agent.last_run, line, is_first):
            return
        turn = agent.turns[-1] if agent.turns else None
        if is_message and (turn is None or turn.finished) and self.inheritance.is_left_behind(agent.id, place):
            agent.left_from = place.at
            agent.is_back_home = True
            return
        if turn and is_message:
            children = (task for each in agent.turns for task in each.launches.values() if task.kind == "agent")
            turn.awaited_child_at = max((child.place.at for child in children), default=-math.inf)
        if turn is None or is_message or (agent.declared and _follows_told_verdict(agent, turn, line)):
            turn = self._next_agent_turn(agent, place, now)
        turn.add(line, now)
        self._note_time(self.log_of(place), place.at)

    def _stays_elsewhere(self, agent: Agent, line: Line, now: float) -> bool:
        """Count the runs that another conversation has had. One that goes on here is this one's, from its start."""
        turn = agent.elsewhere
        is_own = line.place.at >= agent.own_since
        if turn and isinstance(line, Prompt) and line.kind == "message" and (turn.finished or is_own):
            agent.run += 1
            turn = None
        self.loose_ends.pop(agent.id, None)
        if is_own:
            agent.elsewhere = None
            if turn:
                agent.turns.append(turn)
                self.open[agent.id] = agent
            return False
        agent.elsewhere = turn or Turn(first=line.place, last=line.place, seen=now)
        agent.elsewhere.add(line, now)
        if agent.elsewhere.interrupted or not agent.elsewhere.finished:  # A move to the background interrupts it too.
            self.loose_ends[agent.id] = agent.elsewhere.first.at
        return True

    def _next_agent_turn(self, agent: Agent, place: Place, now: float) -> Turn:
        agent.turns.append(Turn(first=place, last=place, seen=now))
        self.open[agent.id] = agent
        self.log_of(place)
        return agent.turns[-1]

    def close_run(self, agent: Agent, turns: int, last_run: LastRun, *, is_presumed: bool) -> None:
        if is_presumed:
            self.loose_ends[agent.id] = agent.turns[0].first.at
        elif not agent.has_left:
            self.loose_ends.pop(agent.id, None)
        del agent.turns[:turns]
        agent.run += 1
        agent.last_run = last_run
        if not agent.turns:
            del self.open[agent.id]
            self.receipts.spend(agent.id, agent.names, last_run.covers_until)

    def let_go(self, agent: Agent, first_turn: int) -> None:
        """Its run that begins with this turn goes on in another conversation."""
        agent.left_from = self.loose_ends[agent.id] = agent.turns[first_turn].first.at
        del agent.turns[first_turn:]
        if not agent.turns:
            del self.open[agent.id]

    # Launches and receipts

    def _launch(self, launch: Launch, agent: Agent | None, now: float) -> None:
        may_lie_elsewhere = agent is not None and self.inheritance.is_borrowed(agent.id)
        if launch.kind == "agent" and launch.task not in self.agents and not may_lie_elsewhere:
            self.missing[launch.task] = launch.place, now
        if launch.kind != "agent":
            self.launched.add(launch.task)
        if launch.kind == "teammate":
            self.teammates[launch.task] = launch
            if launch.pane_agent_id:
                self._meet_pane_teammate(launch, launch.pane_agent_id, now)
        elif agent and launch.kind != "wakeup":
            if turn := agent.turns[-1] if agent.turns else agent.elsewhere:
                turn.launches[launch.task] = launch
        elif not agent and launch.kind != "agent":
            self.log_of(launch.place).add_launch(launch, now)

    def _meet_pane_teammate(self, launch: Launch, agent_id: str, now: float) -> None:
        self.pane_teammates.add(agent_id)
        meta = Meta(
            place=launch.place,
            transcript=None,
            agent_type=launch.agent_type,
            description=launch.description,
            name=launch.task,
        )
        self.add_to_agent(agent_id, meta, now)

    def _hear_in_session(self, receipt: Receipt, now: float) -> None:
        log = self.log_of(receipt.place)
        if receipt.status == "lost":
            self.loose_ends.pop(receipt.task, None)
        # It is queued as the later process starts, and can be delivered long after that.
        if receipt.status == "lost" and not receipt.delivery:
            log.note_resume(receipt.place.at, "died", self._entered_at)
        elif log.totals and receipt.status == "stopped" and receipt.delivery and log.entrypoint == "cli":
            # A terminal that exits gives the model no more notices. So it had only switched, and has come back.
            log.are_totals_outlived |= self.receipts.take_back_exit(receipt)
        elif log.totals and receipt.status == "stopped":
            receipt = replace(receipt, status="exited")
        elif log.totals and receipt.status in ("completed", "failed") and not receipt.delivery:
            log.are_totals_outlived = True
        if not any(each.end_task(receipt, now) for each in self.logs):
            self._keep(receipt, now)

    def _hear_in_agent(self, recipient: Agent, receipt: Receipt, now: float) -> None:
        if receipt.task == FORKED_SKILL:
            receipt = replace(receipt, task=_skill_of(recipient.id))
        elif receipt.delivery and receipt.status != "waiting":
            for turn in filter(None, (*recipient.turns, recipient.elsewhere)):
                turn.launches.pop(receipt.task, None)
        self._keep(receipt, now)

    def _keep(self, receipt: Receipt, now: float) -> None:
        self.receipts.add(receipt, now)
        self.inbox.note_notice(receipt.task)
        about = self.agents.get(receipt.task)
        if about and about.last_run and not about.turns:
            self.receipts.spend(about.id, about.names, about.last_run.covers_until)

    def receipts_about(self, agent: Agent) -> list[Heard]:
        about = self.receipts.about(agent.names)
        meta = agent.meta
        if meta and meta.is_skill and agent.turns and all(heard.receipt.kind == FLAG for heard in about):
            # Its output names no subagent. Commands run one at a time; a subagent's skills differ in their answers.
            caller = meta.parent_agent_id
            outputs = self.receipts.about([_skill_of(caller) if caller else FORKED_SKILL])
            later = [heard for heard in outputs if heard.at >= agent.turns[0].first.at]
            about += later if caller else later[:1]
        return about

    def receipts_for(self, agent: Agent, index: int) -> list[Heard]:
        """Those that speak of one of the agent's open turns, as it now stands."""
        if not (about := self.receipts_about(agent)):
            return []
        turn, *later = agent.turns[index : index + 2]
        until = later[0].first.at if later and later[0].first.at >= turn.last.at - _STRAGGLE else agent.left_from
        if index and turn.first.at < (before := agent.turns[index - 1]).last.at - _STRAGGLE:
            until = min(until, before.prompted_at)  # The wall clock was set back, so later times are the earlier run's.
        # To have finished, it must have replied; and if it replied again afterwards, it had not finished.
        asked_at = turn.asked_at if agent.last_run or index else turn.prompted_at
        done_from = asked_at if turn.replied_at is None else max(asked_at, turn.replied_at - STAMP_SKEW)
        owes_reply = turn.awaits_reply and not turn.shortfall and not turn.is_overridden
        if owes_reply and (agent.last_run or index or turn.replied_at):
            done_from += STAMP_SKEW
        return [
            heard
            for heard in about
            if (heard.at <= until or heard.at == math.inf)
            and heard.at >= (asked_at if heard.receipt.status in _BREAKING_OFF else done_from)
        ]


def unconfirmed(verdicts: Sequence[SubagentCompleted]) -> list[SubagentCompleted]:
    return [event for event in verdicts if event.cause and not event.confirmed]


def _skill_of(agent_id: str) -> str:
    return f"{FORKED_SKILL} of {agent_id}"


def _follows_told_verdict(agent: Agent, turn: Turn, line: Line) -> bool:
    told = agent.told_verdict_on(turn)
    return (
        told is not None and isinstance(line, Prompt | Reply) and line.place.at > told.ended_at.timestamp() + _ROUNDING
    )


def _is_new_work(last_run: LastRun, line: Line, is_first: bool) -> bool:
    """After a verdict the run's last lines can still straggle in. Anything more is the next run."""
    ahead = line.place.at - last_run.covers_until
    if ahead <= _ROUNDING and (is_first or ahead > -_STRAGGLE):
        return False
    if isinstance(line, Reply):
        return bool(line.calls) or not last_run.confirmed
    return isinstance(line, Prompt)
