"""The stability clock of one process: the only judge of whether work has finished."""

from dataclasses import dataclass, replace

from subwatch.clock.findings import Finding, Stamp
from subwatch.clock.ledger import Ledger, Told
from subwatch.clock.rules import NEVER, Presence
from subwatch.clock.runs import Runs
from subwatch.clock.stretches import Stretches
from subwatch.clock.windows import Windows
from subwatch.events import SubagentCompleted, SubagentStarted


@dataclass(frozen=True, slots=True)
class Judgement:
    findings: list[Finding]
    deadline: float
    """When to look at the files again. If that is not after `now`, a verdict is waiting on the look."""
    over: bool
    """The process is gone, and all its work has a verdict."""


class StabilityClock:
    def __init__(self, began: float, horizon: float, windows: Windows, told: Told) -> None:
        self.ledger = Ledger(began, horizon, windows.idle, told)
        self.runs = Runs(self.ledger, windows)
        self.stretches = Stretches(self.ledger, windows)
        self._windows = windows

    def judge(self, process: Presence, stamp: Stamp, *, looked: bool) -> Judgement:
        """`looked` says that every file that could overturn a verdict has just been read."""
        findings: list[Finding] = []
        deadlines = [NEVER]
        parts: tuple[Runs | Stretches, ...] = self.runs, self.stretches
        if process.gone == "vanished" and self._is_mid_work() and stamp.now < process.since + self._windows.flush:
            # A record can be removed before the last lines are flushed.
            deadlines.append(process.since + self._windows.flush)
            process, parts = replace(process, gone=None, status="working"), (self.runs,)
        for part in parts:
            for found in part.judge(process, stamp, looked):
                if not isinstance(found, Finding):
                    deadlines.append(found)
                    continue
                findings.append(found)
                if isinstance(found.event, SubagentCompleted) and not found.inherited:
                    self.stretches.count(found.event)
                self.stretches.owed |= found.news and isinstance(found.event, SubagentStarted)
        return Judgement(findings, min(deadlines), over=bool(process.gone and looked))

    def heir_due(self, process: Presence) -> float | None:
        """The process is gone. If it may have gone to the background with work open, by when must its heir show?"""
        turns = [agent.turns[-1] for agent in self.ledger.open.values()]
        cut_off = any(turn.interrupted or turn.picked_up for turn in turns)
        if (cut_off and process.status == "blocked") or (self.ledger.moved_to and self.stretches.unsettled):
            return process.since + self._windows.handover
        # We missed the dialog, so we were away: an heir would be there by now.
        return process.since + self._windows.flush if cut_off and process.gone != "killed" else None

    def _is_mid_work(self) -> bool:
        turn = self.ledger.turn
        return self.stretches.unsettled and (bool(self.ledger.open) or turn is None or not turn.finished)
