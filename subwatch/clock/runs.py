"""Apply the rules to each subagent's open run."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from subwatch.clock.findings import Finding, Stamp
from subwatch.clock.ledger import FLAG, Agent, Heard, Ledger, Verdict
from subwatch.clock.rules import NEVER, Presence, Ruling, Run, rule_on_run, rule_on_superseded
from subwatch.clock.turn import Turn
from subwatch.clock.windows import Windows
from subwatch.events import Citation, SubagentCompleted, SubagentStalled, SubagentStarted, event_id, moment

_LATELY = 60.0
_DECISIVE = ("stopped", "failed", "limit")


class Runs:
    def __init__(self, ledger: Ledger, windows: Windows) -> None:
        self._ledger, self._windows = ledger, windows
        self._unblocked = -math.inf

    def assess(self, agent: Agent, process: Presence) -> tuple[Run, Ruling]:
        """The agent's first open run, and the ruling on it. This is where a run's bounds are set."""
        turn = agent.turns[0]
        for index, following in enumerate(agent.turns[1:]):
            run = self._weigh(agent, turn, index, process)
            if turn.inherited and not following.inherited:
                return run, rule_on_run(run)
            if ruling := rule_on_superseded(run):
                return run, ruling
            turn = following.joined_to(turn)
        run = self._weigh(agent, turn, len(agent.turns) - 1, process)
        return run, rule_on_run(run)

    def _weigh(self, agent: Agent, turn: Turn, index: int, process: Presence) -> Run:
        moves = self._ledger.handovers if turn.interrupted else ()
        at_handover = any(0 <= moved_at - turn.last.at < self._windows.handover for moved_at in moves)
        if at_handover and agent.id in self._ledger.linked:
            turn = replace(turn, interrupted=False)  # It came along, and goes on.
        receipts = [heard for heard in self._ledger.receipts_for(agent, index) if _counts(heard, turn)]
        heard = max(receipts, key=_weight) if receipts else None
        ends = {task: self._end_of(task) for task in turn.launches}
        running = [turn.launches[task] for task, end in ends.items() if end is None]
        released = max((end for end in ends.values() if end is not None), default=None)
        flushed = heard is not None and heard.at + 2 * self._windows.flush < self._ledger.latest
        return Run(turn, index + 1, heard, running, released, flushed, at_handover, process, self._windows)

    def _end_of(self, task: str) -> float | None:
        if child := self._ledger.agents.get(task):
            return None if child.turns or child.verdict is None or child.verdict.lost else child.verdict.seen
        return heard.seen if (heard := self._ledger.end_of(task)) else None

    def judge(self, process: Presence, stamp: Stamp, looked: bool) -> Iterator[Finding | float]:
        """Yield what is found, and each time at which to look again. No verdict is given unless `looked`."""
        if process.status == "blocked":
            self._unblocked = NEVER
        elif self._unblocked == NEVER:
            self._unblocked = stamp.now
        working: list[Agent] = []
        others: list[Agent] = []
        for agent in self._ledger.open.values():
            (working if self._is_plainly_working(agent, process, stamp.now) else others).append(agent)
        if working:
            yield min(self._stalls_at(agent) for agent in working)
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
            at_work = turn.tool or (not turn.finished and turn.last.at > self._ledger.horizon - _LATELY)
            if at_work and len(agent.turns) == 1 and not (agent.started or process.gone):
                run, ruling = self.assess(agent, process)
                if ruling.outcome is None:
                    yield from self._announce(agent, run, ruling, stamp)

    def _is_plainly_working(self, agent: Agent, process: Presence, now: float) -> bool:
        """A short cut to the table's last row, for the many runs that a rescan has no news of."""
        turn = agent.turns[0]
        ending = (
            turn.finished or turn.inherited or process.gone or len(agent.turns) > 1 or self._ledger.has_receipts(agent)
        )
        return agent.started and agent.announced and not ending and now < self._stalls_at(agent)

    def _stalls_at(self, agent: Agent) -> float:
        return NEVER if agent.stalled else max(agent.turns[-1].seen, self._unblocked) + self._windows.stall

    def _announce(self, agent: Agent, run: Run, ruling: Ruling, stamp: Stamp) -> Iterator[Finding]:
        if agent.announced and agent.started:
            return
        going_on = ruling.outcome is None or ruling.in_progress
        ended_since = run.heard is not None and self._ledger.horizon <= _stamped_at(run.heard)
        news = not agent.announced and not run.turn.inherited and (run.turn.news or going_on or ended_since)
        if news or not agent.started:
            agent.started, agent.announced = True, agent.announced or news
            event = SubagentStarted(**self._about(agent, run.turn, stamp, "started"))
            yield Finding(event, run.turn.first.at, news)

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
        turn, lost = run.turn, ruling.outcome == "lost"
        ended_at = max(turn.last.at, _stamped_at(run.heard) if run.heard and not lost else 0)
        if lost and not turn.inherited:
            ended_at = max(ended_at, stamp.gone_at)
        event = SubagentCompleted(
            **self._about(agent, turn, stamp, "completed"),
            outcome=ruling.outcome,
            result=ruling.result,
            error=ruling.error,
            confirmed=ruling.confirmed,
            rule=ruling.rule,
            evidence=cite(run) + stamp.cite_process(ruling.rule),
            ended_at=moment(ended_at),
            duration=round(max(0.0, ended_at - turn.first.at), 3),
            usage=turn.usage,
        )
        finding = Finding(event, ended_at, agent.announced and not turn.inherited, turn.inherited)
        covers_until = max(ended_at, run.heard.at) if run.heard and agent.transcript is None else ended_at
        self._ledger.close_run(agent, run.turns, Verdict(covers_until, ruling.confirmed and not lost, lost, stamp.now))
        return finding

    def _about(self, agent: Agent, turn: Turn, stamp: Stamp, what: str) -> dict[str, Any]:
        meta = agent.meta
        # A first run can be known before its first line. Later ones are named by theirs, not by a count.
        run_id = turn.first.uid if agent.run > 1 else ""
        return stamp.fields(event_id(what, agent.id, run_id)) | {
            "agent_id": agent.id,
            "run": agent.run,
            "agent_type": meta and meta.agent_type,
            "description": meta and meta.description,
            "parent_agent_id": meta and meta.parent_agent_id,
            "tool_use_id": meta and (meta.tool_use_id or self._ledger.launchers.get(meta.name or "")),
            "transcript": agent.transcript or (meta and meta.transcript),
            "started_at": moment(turn.first.at),
        }


def _counts(heard: Heard, turn: Turn) -> bool:
    receipt = heard.receipt
    return receipt.status != "returned" or bool(turn.answer and turn.answer.split() == (receipt.text or "").split())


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
        *(receipt.place.cite(f"receipt: {receipt.kind}, {receipt.status}") for receipt in receipts),
        *(task.place.cite(f"launch of {task.kind} {task.task}") for task in run.running),
    )
