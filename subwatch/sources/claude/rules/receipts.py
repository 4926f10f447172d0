"""The receipts that have been heard, and that no verdict has used up yet."""

import math
from collections.abc import Iterable
from dataclasses import replace

from subwatch.sources.claude.lines.evidence import Receipt
from subwatch.sources.claude.rules.session_log import Heard

FLAG = "meta flag"
STAMP_SKEW = 0.1
"""Lines in two files can be stamped this far out of order."""

_NO_END = ("waiting", "exited", "lost")


class Receipts:
    def __init__(self) -> None:
        self._by_task: dict[str, dict[str, Heard]] = {}
        """Copies of one receipt share a mark, and are kept under that."""
        self._spent_marks: dict[str, tuple[str, ...]] = {}
        """By agent id."""

    def add(self, receipt: Receipt, now: float) -> None:
        # A delivery can come long after the receipt that it repeats, and must not end a later run.
        if receipt.delivery and receipt.mark in self._spent_marks.get(receipt.task, ()):
            return
        by_mark = self._by_task.setdefault(receipt.task, {})
        if not (receipt.delivery and receipt.mark in by_mark):
            by_mark[receipt.mark] = Heard(receipt, receipt.place.at, now)

    def drop_flag(self, agent_id: str) -> None:
        self._by_task.get(agent_id, {}).pop(FLAG, None)

    def spend(self, agent_id: str, names: Iterable[str], until: float) -> None:
        """Keep only the marks of those that a subagent's verdicts cover."""
        for name in names:
            by_mark = self._by_task.get(name, {})
            for mark, heard in list(by_mark.items()):
                if heard.at <= until or heard.at == math.inf or mark == FLAG:
                    del by_mark[mark]
                    if mark not in (FLAG, *(spent := self._spent_marks.get(agent_id, ()))):
                        self._spent_marks[agent_id] = (*spent, mark)
            if not by_mark:
                self._by_task.pop(name, None)

    def take_back_exit(self, stop: Receipt) -> bool:
        """No exit caused this stop. Returns whether we had thought so."""
        heard = self._by_task.get(stop.task, {}).get(stop.mark)
        if heard is None or heard.receipt.status != "exited":
            return False
        heard.receipt = replace(heard.receipt, status="stopped")
        return True

    def about(self, names: Iterable[str]) -> list[Heard]:
        return [heard for name in names if name in self._by_task for heard in self._by_task[name].values()]

    def notified_tasks(self) -> list[str]:
        """The tasks whose end was notified here. A notice that is only delivered here was queued before a switch."""
        receipts = (each.receipt for by_mark in self._by_task.values() for each in by_mark.values())
        return [each.task for each in receipts if each.kind == "task notification" and not each.delivery]

    def end_of(self, task: str) -> Heard | None:
        """The receipt that ended a subagent's background task."""
        ends = [heard for heard in self._by_task.get(task, {}).values() if heard.receipt.status not in _NO_END]
        return ends[-1] if ends else None
