"""Apply the rules to the session's own work: each stretch of it settles once."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from subwatch.clock.findings import Finding, Stamp
from subwatch.clock.ledger import Ledger, Pause
from subwatch.clock.rules import Presence, Ruling, Stretch, outcome_of, rule_on_session
from subwatch.clock.turn import Turn
from subwatch.clock.windows import Windows
from subwatch.events import Outcome, SessionAnswered, SessionSettled, SubagentCompleted, Tally, event_id, moment
from subwatch.evidence import Launch


class _Done(NamedTuple):
    id: str
    outcome: Outcome
    started_at: float
    ended_at: float
    with_process: bool
    """It was lost with this process, so it ran to the very end, whenever it last wrote."""


class Stretches:
    def __init__(self, ledger: Ledger, windows: Windows) -> None:
        self._ledger, self._windows = ledger, windows
        self._done: list[_Done] = []
        self._lost_at = 0.0
        self._answered: str | None = None
        self._resumed = self.owed = False
        """The stretch was going on while we watched, so its settling is news however old its lines are."""

    def resume(self, settled_until: float, owed: bool) -> None:
        self._ledger.settled_until = settled_until
        self.owed, self._resumed = owed, True

    def count(self, event: SubagentCompleted) -> None:
        """After a restart, runs that an earlier settling covered come by again."""
        started_at, ended_at = event.started_at.timestamp(), event.ended_at.timestamp()
        if ended_at > self._ledger.settled_until:
            self._done.append(_Done(event.id, event.outcome, started_at, ended_at, event.rule == "process-gone"))

    @property
    def unsettled(self) -> bool:
        turn = self._last_turn
        return bool(self._ledger.open or (turn and self._done)) or turn is not self._ledger.settled_turn

    @property
    def is_answered(self) -> bool:
        """Is `session.answered` the last word, with no work since?"""
        turn = self._ledger.turn
        return turn is not None and turn.last.uid == self._answered and not self._ledger.open

    @property
    def _last_turn(self) -> Turn | None:
        return self._ledger.before or self._ledger.turn

    def assess(self, process: Presence) -> tuple[Stretch, Ruling] | None:
        """The stretch that has yet to settle, and the ruling on it."""
        ledger, turn = self._ledger, self._last_turn
        if turn is None or not self.unsettled:
            return None
        running = [task for task in ledger.launches.values() if not ledger.end_of(task.task)]
        if process.gone:
            # A shell may get no end notice, so only a recent one is taken to be running.
            running = [task for task in running if task.place.at >= ledger.asked_at]
        unheard = process.status != "idle" and turn.answer is not None
        cut_short = bool(process.gone) and any(
            done.with_process or (unheard and done.ended_at > turn.last.at) for done in self._done
        )
        unanswered = ledger.turn if ledger.before else None
        stretch = Stretch(
            turn, unanswered, len(ledger.open), running, cut_short, bool(ledger.launchers), process, self._windows
        )
        return stretch, rule_on_session(stretch)

    def judge(self, process: Presence, stamp: Stamp, looked: bool) -> Iterator[Finding | float]:
        ledger = self._ledger
        while ledger.remembered:
            if (event := ledger.remembered.pop()).ended_at.timestamp() > ledger.began and self._resumed:
                self.count(event)
        yield from self._settle_pauses(process, stamp)
        if self.owed and ledger.open:
            return
        if process.gone and self._lost_at > stamp.started_at:
            # The process that we know of died back then. What followed is a later one's, which left no record.
            process = replace(process, status=None, gone="vanished")
            stamp = replace(stamp, who=stamp.who | {"pid": None})
        if (assessed := self.assess(process)) is None:
            return
        stretch, ruling = assessed
        mid_turn = process.status == "working" or (process.status != "idle" and not stretch.turn.finished)
        self.owed |= stretch.turn.news or mid_turn or ruling.in_progress
        if ruling.in_progress and self._answered == stretch.turn.last.uid:
            return
        if ruling.due > stamp.now or not looked:
            yield ruling.due
        elif ruling.in_progress:
            self._answered = stretch.turn.last.uid
            event_fields, at = self._ending("answered", stretch.turn, ruling, self._done, stamp)
            yield Finding(SessionAnswered(**event_fields), at, at >= ledger.horizon)
        else:
            yield self._settle(stretch.turn, ruling, math.inf, stamp, self.owed)
            ledger.turn = ledger.settled_turn = stretch.turn
            ledger.before, self.owed = None, False
            ledger.launches.clear()
            ledger.pauses.clear()

    def _settle_pauses(self, process: Presence, stamp: Stamp) -> Iterator[Finding]:
        """Settle the stretches that began and ended while we were not looking."""
        ledger = self._ledger
        while ledger.pauses:
            pause = ledger.pauses[0]
            if any(agent.turns[0].first.at < pause.until for agent in ledger.open.values()):
                return
            del ledger.pauses[0]
            busy_after = pause.until - self._windows.idle
            earlier = [done for done in self._done if done.started_at < pause.until]
            if any(done.with_process or done.ended_at > busy_after for done in earlier):
                continue
            if any(self._ran_through(task, pause) for task in ledger.launches.values()):
                continue
            # A request after a call that never returned is a later process's.
            if not pause.turn.finished and not process.gone:
                continue
            lost = not pause.turn.finished or any(done.outcome == "lost" for done in earlier)
            self._lost_at = pause.until if lost else self._lost_at
            ruling = Ruling("process-gone", outcome="lost") if lost else outcome_of(pause.turn, "next-request")
            yield self._settle(pause.turn, ruling, pause.until, stamp, self.owed or pause.turn.news)

    def _ran_through(self, task: Launch, pause: Pause) -> bool:
        end = self._ledger.end_of(task.task)
        return task.place.at < pause.until and (end is None or end.at > pause.until - self._windows.idle)

    def _settle(self, turn: Turn, ruling: Ruling, until: float, stamp: Stamp, news: bool) -> Finding:
        covered = [done for done in self._done if done.started_at < until]
        self._done = [done for done in self._done if done.started_at >= until]
        event_fields, at = self._ending("settled", turn, ruling, covered, stamp, saw_end=until == math.inf)
        return Finding(SessionSettled(**event_fields), at, news or at >= self._ledger.horizon)

    def _ending(
        self, what: str, turn: Turn, ruling: Ruling, runs: list[_Done], stamp: Stamp, saw_end: bool = False
    ) -> tuple[dict[str, Any], float]:
        gone_at = stamp.gone_at if saw_end and ruling.outcome == "lost" else 0
        ended_at = max(turn.last.at, gone_at, *(done.ended_at for done in runs))
        # Subagents can work with no new turn of the session's.
        last_fact = runs[-1].id if turn is self._ledger.settled_turn and runs else turn.last.uid
        return stamp.fields(event_id(what, last_fact)) | {
            "outcome": ruling.outcome,
            "result": ruling.result,
            "error": ruling.error,
            "confirmed": ruling.confirmed,
            "rule": ruling.rule,
            "evidence": (turn.cite(), *stamp.cite_process(ruling.rule)),
            "ended_at": moment(ended_at),
            "subagents": Tally(**Counter(str(done.outcome) for done in runs)),
        }, ended_at
