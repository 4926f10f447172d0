"""The stability clock: the only maker of endings, for every CLI.

A source says what the verdict on a piece of work will be if nothing more is written. The clock declares it when

1. the ruling is due, and
2. every file that could overturn it has been read since then. That is the *last look*.

Until then it keeps the ruling, for those who ask how the work stands, and says when to look again. It does no I/O.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, Generic, NamedTuple, TypeVar

from subwatch.clock.findings import Finding, HandedOn, Judgement, in_order
from subwatch.clock.rulings import NEVER, Ruling, Run, Stretch, Who, Work
from subwatch.clock.windows import Windows
from subwatch.events import (
    SessionAnswered,
    SessionCommand,
    SessionSettled,
    SubagentCompleted,
    SubagentStalled,
    SubagentStarted,
    event_id,
    moment,
)
from subwatch.text import start_of

W = TypeVar("W", bound=Work)


class Open(NamedTuple, Generic[W]):
    """Work that has no verdict yet, and the last ruling on it."""

    work: W
    ruling: Ruling


class StabilityClock:
    """One for each conversation. A judgement is `begin`, then the source's rulings, then `finish`."""

    def __init__(self, windows: Windows) -> None:
        self._windows = windows
        self.now = 0.0
        """The awake time up to which windows count in this judgement."""
        self.wall = 0.0
        self.has_looked = False
        """This judgement follows a last look."""
        self.runs: dict[str, Open[Run]] = {}
        """By agent id."""
        self.stretches: list[Open[Stretch]] = []
        self.stalled: set[str] = set()
        self._announced: dict[str, float] = {}
        """For each open run, the `lasts_until` with which its start was last found."""
        self._answered: set[str] = set()
        """The last lines of the open stretches that have had `session.answered`."""
        self._unblocked_at = -math.inf
        self._findings: list[Finding] = []
        self._handed_on: list[HandedOn] = []
        self._deadline = NEVER

    @property
    def is_answered(self) -> bool:
        """Is `session.answered` the last word, with no work since?"""
        return bool(self.stretches) and all(
            ruling.in_progress and stretch.last_line in self._answered for stretch, ruling in self.stretches
        )

    @property
    def open_work(self) -> list[Work]:
        return [*(stretch for stretch, _ in self.stretches), *(run for run, _ in self.runs.values())]

    def begin(self, now: float, wall: float, *, has_looked: bool) -> None:
        self.now = now
        self.wall = wall
        self.has_looked = has_looked
        self.stretches = []
        self._deadline = NEVER

    def interim(
        self, wall: float, put_runs: Callable[["StabilityClock"], None], may_go_first: Callable[[Finding], bool]
    ) -> list[Finding]:
        """A judgement of some runs alone, whose files have just been read. All other rulings stand.

        Unless it `may_go_first`, a start is kept until there is an ending, lest it overtake one that is still unread.
        """
        self.wall = wall
        self.has_looked = True
        put_runs(self)
        has_ending = any(isinstance(found.event, SubagentCompleted) for found in self._findings)
        due = [found for found in self._findings if has_ending or may_go_first(found)]
        self._findings = [found for found in self._findings if not (has_ending or may_go_first(found))]
        return in_order(due)

    # What a source says

    def rule_on_run(self, run: Run, ruling: Ruling) -> SubagentCompleted | None:
        """Returns the ending, if it is declared. A run that has not changed and is never due need not be put again."""
        if not run.is_told_elsewhere:
            self._announce(run)
        if not self._has_held(ruling.due):
            self.runs[run.agent_id] = Open(run, ruling)
            return None
        self._forget_run(run.agent_id)
        ending = SubagentCompleted(**self._about(run, "completed") | _verdict(run, ruling))
        if not run.is_told_elsewhere:
            self._findings.append(Finding(ending, run.who, run.ended_at, run.ended_at, run))
        return ending

    def rule_on_stretch(self, stretch: Stretch, ruling: Ruling) -> SessionSettled | None:
        """Returns the ending, if it is declared. Put each open stretch in every judgement, after its runs."""
        if ruling.in_progress:
            if stretch.last_line not in self._answered and self._has_held(ruling.due):
                self._answered.add(stretch.last_line)
                self._add_result(SessionAnswered(**self._result(stretch, ruling, "answered")), stretch)
        elif self._has_held(ruling.due):
            ending = SessionSettled(**self._result(stretch, ruling, "settled"), cost_usd=stretch.cost_usd)
            self._add_result(ending, stretch)
            return ending
        self.stretches.append(Open(stretch, ruling))
        return None

    def note_command(self, who: Who, line: str, name: str, at: float) -> None:
        """The CLI dealt with a command itself. `line` is the id of the line that says so."""
        event = SessionCommand(**self._stamp(who, "command", line), command=name, ended_at=moment(at))
        self._findings.append(Finding(event, who, at, at))

    def hand_on(self, stretch: HandedOn) -> None:
        """A stretch goes on in another conversation, and has its ending there."""
        self._handed_on.append(stretch)

    def drop_runs(self, agent_ids: Iterable[str]) -> None:
        """These go on in another conversation too."""
        for agent_id in agent_ids:
            self._forget_run(agent_id)

    def look_again(self, due: float) -> None:
        """Ask for another judgement at this time. If that is not in the future, it comes after a last look."""
        self._deadline = min(self._deadline, due)

    # What the clock says

    def finish(self, *, is_blocked: bool) -> Judgement:
        """`is_blocked` says that a person is being asked, so that silence is no stall."""
        self._find_stalls(is_blocked)
        if self._answered:
            self._answered &= {stretch.last_line for stretch, _ in self.stretches}
        if self._deadline <= self.now and not self.has_looked:
            # Keep the findings until the look, or a start could be told before an ending that preceded it.
            return Judgement([], [], self._deadline)
        judgement = Judgement(in_order(self._findings), self._handed_on, self._deadline)
        self._findings = []
        self._handed_on = []
        return judgement

    def _has_held(self, due: float) -> bool:
        if due <= self.now and self.has_looked:
            return True
        self.look_again(due)
        return False

    def _announce(self, run: Run) -> None:
        """The start of a run that seemed long over is found again if it goes on after all."""
        lasts_until = NEVER if run.goes_on else run.ended_at
        if lasts_until > self._announced.get(run.agent_id, -math.inf):
            self._announced[run.agent_id] = lasts_until
            started = SubagentStarted(**self._about(run, "started"))
            self._findings.append(Finding(started, run.who, run.started_at, lasts_until))

    def _forget_run(self, agent_id: str) -> None:
        self.runs.pop(agent_id, None)
        self._announced.pop(agent_id, None)
        self.stalled.discard(agent_id)

    def _find_stalls(self, is_blocked: bool) -> None:
        if is_blocked:
            self._unblocked_at = NEVER
        elif self._unblocked_at == NEVER:
            self._unblocked_at = self.now
        for run, ruling in self.runs.values():
            due = max(run.seen, self._unblocked_at) + self._windows.stall
            if run.agent_id not in self.stalled and self._has_held(due):
                self.stalled.add(run.agent_id)
                about = self._about(run, "stalled")
                event = SubagentStalled(**about, waiting_on=ruling.waiting_for, since=moment(run.ended_at))
                self._findings.append(Finding(event, run.who, self.wall, NEVER))

    # The events

    def _add_result(self, event: SessionSettled | SessionAnswered, stretch: Stretch) -> None:
        self._findings.append(Finding(event, stretch.who, stretch.ended_at, stretch.ended_at, stretch))

    def _stamp(self, who: Who, *fact: object) -> dict[str, Any]:
        return who.fields() | {"id": event_id(*fact), "time": moment(self.wall)}

    def _about(self, run: Run, what: str) -> dict[str, Any]:
        return self._stamp(run.who, what, run.agent_id, run.name_in_ids) | {
            "agent_id": run.agent_id,
            "run": run.number,
            "agent_type": run.agent_type,
            "description": run.description,
            "parent_agent_id": run.parent_agent_id,
            "tool_use_id": run.tool_use_id,
            "transcript": run.transcript,
            "started_at": moment(run.started_at),
        }

    def _result(self, stretch: Stretch, ruling: Ruling, what: str) -> dict[str, Any]:
        own = {
            "prompt": stretch.prompt,
            "subagents": stretch.subagents,
            "pending": stretch.pending,
            "began_in": stretch.began_in,
        }
        return self._stamp(stretch.who, what, stretch.last_line) | _verdict(stretch, ruling) | own


def _verdict(work: Work, ruling: Ruling) -> dict[str, Any]:
    assert ruling.outcome
    return {
        "outcome": ruling.outcome,
        "cause": ruling.cause,
        "result": ruling.result,
        "structured": work.structured,
        "error": ruling.error,
        "confirmed": ruling.confirmed,
        "rule": ruling.rule,
        "evidence": work.evidence,
        "started_at": moment(work.started_at),
        "ended_at": moment(work.ended_at),
        "duration": round(max(0.0, work.ended_at - work.started_at), 3),
        "model": work.model,
        "usage": work.spending.usage,
        "estimated_cost_usd": work.spending.cost_usd,
        "denials": work.denials,
        "last_text": start_of(work.last_text),
    }
