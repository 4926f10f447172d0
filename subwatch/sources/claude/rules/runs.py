"""Apply the rules to each subagent's open run."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from subwatch.clock.windows import Windows
from subwatch.events import Citation, SubagentCompleted, SubagentStalled, SubagentStarted, event_id, moment
from subwatch.sources.claude.lines.evidence import Launch
from subwatch.sources.claude.rules.common import NEVER, Ended, Ruling
from subwatch.sources.claude.rules.findings import Finding, Presence, Stamp
from subwatch.sources.claude.rules.ledger import FLAG, STAMP_SKEW, Agent, Ledger, Verdict
from subwatch.sources.claude.rules.run_rules import Run, is_same, rule_on_run, rule_on_superseded
from subwatch.sources.claude.rules.session_log import Exit, Heard
from subwatch.sources.claude.rules.turn import Turn

_LATELY = 60.0
_DECISIVE = ("stopped", "exited", "failed", "errored", "limit")


class Done(NamedTuple):
    """A run that has its verdict, as its session's stretch needs it."""

    event: SubagentCompleted
    started_at: float
    ended_at: float
    open_until: float
    """Its own background work can outlast it, and one that ended with its process ran to the very end."""
    cut_off: bool
    serves_command: bool
    published: bool
    seen: float


class Runs:
    def __init__(self, ledger: Ledger, windows: Windows) -> None:
        self._ledger, self._windows = ledger, windows
        self._unblocked = -math.inf
        self._children: dict[str, list[Agent]] = {}
        self.exit: Exit | None = None
        """How the process went, if it has."""
        self.done: list[Done] = []
        """Until a stretch takes them."""

    def assess(self, agent: Agent, process: Presence) -> tuple[Run, Ruling]:
        """The agent's first open run, and the ruling on it. This is where a run's bounds are set."""
        turn = agent.turns[0]
        for index, following in enumerate(agent.turns[1:]):
            run = self._weigh(agent, turn, index, process)
            between = self._ledger.session.break_after(turn.last.at)
            if not following.inherited and (turn.inherited or (between and between.until <= following.first.at)):
                return run, rule_on_run(run)
            if ruling := rule_on_superseded(run):
                return run, ruling
            turn = following.joined_to(turn)
        run = self._weigh(agent, turn, len(agent.turns) - 1, process)
        return run, rule_on_run(run)

    def _weigh(self, agent: Agent, turn: Turn, index: int, process: Presence) -> Run:
        moves = self._ledger.handovers if turn.interrupted else ()
        next_turn_at = agent.turns[index + 1].first.at if index + 1 < len(agent.turns) else NEVER
        at_handover = any(turn.last.at <= at < min(turn.last.at + self._windows.handover, next_turn_at) for at in moves)
        if at_handover and agent.id in self._ledger.linked:
            turn = replace(turn, interrupted=False)  # It came along, and goes on.
        receipts = [heard for heard in self._ledger.receipts_for(agent, index) if _counts(heard, turn)]
        heard = max(receipts, key=_weight) if receipts else None
        launches = self._own_work(agent, turn, receipts)
        ends = [(launch, self._end_of(launch.task)) for launch in launches]
        between = None if turn.inherited else self._ledger.session.break_after(turn.last.at)
        return Run(
            turn=turn,
            turns=index + 1,
            heard=heard,
            running=[launch for launch, end in ends if end is None],
            untold=[end for _, end in ends if end],
            flushed=heard is not None and heard.at + 2 * self._windows.flush < self._ledger.latest,
            at_handover=at_handover,
            exit=between.how if between else self._exit_of(turn, heard),
            process=replace(process, status=None) if between else process,
            windows=self._windows,
        )

    def _own_work(self, agent: Agent, turn: Turn, receipts: list[Heard]) -> list[Launch]:
        launches = list(turn.launches.values())
        if launches and any(heard.receipt.kind in ("tool result", "command output") for heard in receipts):
            # A foreground subagent's shells are killed, with no notice, when it returns.
            launches = [launch for launch in launches if launch.kind not in ("shell", "monitor")]
        for child in self._children.get(agent.id, ()):
            if child.turns and child.meta and child.id not in turn.launches:
                first, has_returned = child.turns[0].first, child.meta.foreground and child.turns[-1].finished
                if turn.first.at <= first.at <= turn.last.at + STAMP_SKEW and not has_returned:
                    launches.append(Launch(first, child.id, "agent"))
            elif child.verdict and child.verdict.cut_off and not child.turns and child.id not in turn.launches:
                launches.append(Launch(turn.last, child.id, "agent"))  # It was resumed, and has just been judged.
        return launches

    def _end_of(self, task: str) -> Ended | None:
        if child := self._ledger.agents.get(task):
            verdict = child.verdict
            if child.turns or verdict is None or verdict.cut_off:
                return None
            return Ended(verdict.covers_until, verdict.seen, verdict.spoilt)
        heard = self._ledger.end_of(task)
        return Ended.by_receipt(heard) if heard else None

    def _exit_of(self, turn: Turn, heard: Heard | None) -> Exit | None:
        noted_at = heard.at if heard and heard.receipt.status == "lost" else math.inf
        if not turn.inherited:
            return "died" if noted_at < math.inf else self.exit
        for totals in self._ledger.session.earlier_totals:
            if totals.place.at >= turn.first.at - STAMP_SKEW:
                return "died" if totals.by_later_process or noted_at <= totals.place.at else "orderly"
        return "died"

    def judge(self, process: Presence, stamp: Stamp, looked: bool) -> Iterator[Finding | float]:
        """Yield what is found, and each time at which to look again. No verdict is given unless `looked`."""
        self._count_remembered(stamp.now)
        if process.status == "blocked":
            self._unblocked = NEVER
        elif self._unblocked == NEVER:
            self._unblocked = stamp.now
        others: list[Agent] = []
        self._children, stalls_at = {}, NEVER
        for agent in self._ledger.open.values():
            if agent.meta and agent.meta.parent_agent_id:
                self._children.setdefault(agent.meta.parent_agent_id, []).append(agent)
            if self._is_plainly_working(agent, stamp.now):
                stalls_at = min(stalls_at, self._stalls_at(agent))
            else:
                others.append(agent)
        yield stalls_at
        # Newest first, so that a child is judged before the parent that waits for it.
        for agent in sorted(others, key=lambda agent: -agent.turns[0].first.at):
            while agent.turns:
                run, ruling = self.assess(agent, process)
                yield from self._announce(agent, run, ruling, stamp)
                if ruling.due > stamp.now or not looked:
                    yield ruling.due
                    yield from self._stall(agent, run, ruling, stamp, looked)
                    break
                yield self._complete(agent, run, ruling, stamp)

    def announce_early(self, process: Presence, stamp: Stamp) -> Iterator[Finding]:
        """Announce what is running by its own files alone, while the session's receipts are still being read."""
        for agent in self._ledger.open.values():
            turn = agent.turns[0]
            # A run can end on a tool's result, at a turn limit. Only a receipt would say so.
            at_work = turn.calls or (not turn.finished and turn.last.at > self._ledger.session.report_from - _LATELY)
            if at_work and len(agent.turns) == 1 and not (agent.started or process.gone):
                run, ruling = self.assess(agent, process)
                if ruling.outcome is None:
                    yield from self._announce(agent, run, ruling, stamp)

    def _is_plainly_working(self, agent: Agent, now: float) -> bool:
        """A short cut to the table's last row, for the many runs that a rescan has no news of."""
        turn, ledger = agent.turns[0], self._ledger
        if not (agent.started and agent.announced) or turn.finished or turn.inherited or len(agent.turns) > 1:
            return False
        ending = self.exit or ledger.has_receipts(agent) or ledger.session.break_after(turn.last.at)
        return not ending and now < self._stalls_at(agent)

    def _stalls_at(self, agent: Agent) -> float:
        return NEVER if agent.stalled else max(agent.turns[-1].seen, self._unblocked) + self._windows.stall

    def _announce(self, agent: Agent, run: Run, ruling: Ruling, stamp: Stamp) -> Iterator[Finding]:
        if agent.announced and agent.started:
            return
        going_on = (ruling.outcome is None or ruling.in_progress) and not self._is_held_by_history(run, ruling)
        ended_at = max(_stamped_at(run.heard) if run.heard else 0, self._ended_at(run, ruling, stamp))
        ended_since = ended_at >= self._ledger.session.report_from
        publish = not agent.announced and not run.turn.inherited and (run.turn.is_recent or going_on or ended_since)
        if publish or not agent.started:
            agent.started = True
            agent.announced_runs += (agent.run,) if publish else ()
            event = SubagentStarted(**self._about(agent, run.turn, stamp, "started"))
            yield Finding(event, run.turn.first.at, publish, run.turn.inherited)

    def _is_held_by_history(self, run: Run, ruling: Ruling) -> bool:
        """Its children ended before we came, and only their verdicts are still due."""
        children = [self._ledger.agents.get(task.task) for task in run.running]
        return ruling.rule == "held" and bool(children) and all(child and not child.announced for child in children)

    def _stall(self, agent: Agent, run: Run, ruling: Ruling, stamp: Stamp, looked: bool) -> Iterator[Finding | float]:
        due = self._stalls_at(agent)
        if due > stamp.now or not looked:
            yield due
            return
        agent.stalled = True
        about = self._about(agent, run.turn, stamp, "stalled")
        yield Finding(
            SubagentStalled(**about, waiting_on=ruling.waiting_for, since=moment(run.turn.last.at)), stamp.wall
        )

    def _complete(self, agent: Agent, run: Run, ruling: Ruling, stamp: Stamp) -> Finding:
        assert ruling.outcome
        turn, ended_at = run.turn, self._ended_at(run, ruling, stamp)
        event = SubagentCompleted(
            **self._about(agent, turn, stamp, "completed"),
            outcome=ruling.outcome,
            cause=ruling.cause,
            result=ruling.result,
            structured=turn.structured and turn.structured.value,
            error=ruling.error,
            confirmed=ruling.confirmed,
            rule=ruling.rule,
            evidence=cite(run) + stamp.cite_process(ruling.rule),
            ended_at=moment(ended_at),
            duration=round(max(0.0, ended_at - turn.first.at), 3),
            model=turn.model,
            usage=turn.usage,
            denials=turn.denials,
        )
        finding = Finding(event, ended_at, agent.announced and not turn.inherited, turn.inherited)
        if not turn.inherited:
            self._count(event, max([ended_at, *(ended.at for ended in run.untold)]), finding.publish, stamp.now)
        covers_until = max(ended_at, run.heard.at if run.heard and agent.transcript is None else turn.last.at)
        self._ledger.close_run(agent, run.turns, Verdict.of(event, covers_until, stamp.now))
        return finding

    def _ended_at(self, run: Run, ruling: Ruling, stamp: Stamp) -> float:
        last_at = run.turn.last.at
        if ruling.rule not in ("process-gone", "lost-notice"):
            spoilers = (ended.at for ended in run.untold if ruling.outcome != "success" and run.turn.answer is not None)
            noticed_at = _stamped_at(run.heard) if run.heard else 0
            if noticed_at and run.turn.interrupted:  # The marker can be written after the session has replied.
                last_at = max(run.turn.prompted_at, run.turn.replied_at or 0)
            return max([last_at, noticed_at, *spoilers])
        if run.turn.inherited:
            return last_at
        between = self._ledger.session.break_after(last_at)
        return max(last_at, between.exited_at if between else stamp.gone_at)

    def _count_remembered(self, now: float) -> None:
        while self._ledger.remembered:
            event = self._ledger.remembered.pop()
            if event.started_at.timestamp() >= self._ledger.session.began:
                self._count(event, event.ended_at.timestamp(), False, now)

    def _count(self, event: SubagentCompleted, open_until: float, published: bool, now: float) -> None:
        session, agent = self._ledger.session, self._ledger.agents.get(event.agent_id)
        ended_at = event.ended_at.timestamp()
        started_at = min(event.started_at.timestamp(), ended_at)  # The wall clock may have been set back.
        if ended_at <= session.settled_until:
            return  # After a restart, runs that an earlier settling covered come by again.
        if cut_off := event.outcome == "lost" or event.cause == "exited":
            between = session.break_after(ended_at)
            open_until = between.until if between else math.inf
        serves_command = agent is not None and agent.serves_command
        self.done.append(Done(event, started_at, ended_at, open_until, cut_off, serves_command, published, now))

    def _about(self, agent: Agent, turn: Turn, stamp: Stamp, what: str) -> dict[str, Any]:
        meta = agent.meta
        launch = self._ledger.teammates.get(meta.name or "") if meta else None
        # A first run can be known before its first line. Later ones are named by theirs, not by a count.
        run_id = turn.first.uid if agent.run > 1 else ""
        return stamp.fields(event_id(what, agent.id, run_id)) | {
            "agent_id": agent.id,
            "run": agent.run,
            "agent_type": meta and meta.agent_type,
            "description": meta and meta.description,
            "parent_agent_id": meta and meta.parent_agent_id,
            "tool_use_id": meta and (meta.tool_use_id or (launch and launch.call_id)),
            "transcript": agent.transcript or (meta and meta.transcript),
            "started_at": moment(turn.first.at),
        }


def _counts(heard: Heard, turn: Turn) -> bool:
    return heard.receipt.status != "returned" or is_same(heard.receipt.text, turn.answer)


def _weight(heard: Heard) -> tuple[bool, bool, float]:
    """A receipt that names a cause beats one that does not, and any beats a bare flag."""
    return heard.receipt.status in _DECISIVE, heard.receipt.kind != FLAG, heard.at


def _stamped_at(heard: Heard) -> float:
    """The receipt's own timestamp, if it has one. A flag has only its file's mtime, which a copy changes."""
    return 0.0 if heard.receipt.kind == FLAG or heard.at == math.inf else heard.receipt.place.at


def cite(run: Run) -> tuple[Citation, ...]:
    receipts = [run.heard.receipt] if run.heard else []
    return (
        run.turn.cite(),
        *(receipt.place.cite(f"the CLI's {receipt.kind}: {receipt.status}") for receipt in receipts),
        *(task.place.cite(f"launch of {task.kind} {task.task}") for task in run.running),
    )
