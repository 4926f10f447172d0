"""What a session's own transcript has shown: its turns, its background tasks, and where its processes ended.

It records, and judges nothing. Which turns make one stretch of work is decided in `stretches`.
"""

import bisect
import math
from collections import deque
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from subwatch.events import SubagentCompleted
from subwatch.sources.claude.lines.evidence import (
    ApiError,
    Interrupt,
    Launch,
    Line,
    Moved,
    Place,
    Prompt,
    PromptKind,
    Receipt,
    Reply,
    Shortfall,
    Submitted,
    Totals,
)
from subwatch.sources.claude.rules.turn import Turn
from subwatch.spending import Spending

Exit = Literal["orderly", "killed", "died", "unknown"]
"""How a process went. `killed` is shown by the record that it left, and `died` by what a later process wrote."""

_ASKING = ("request", "queued", "skill")
_OVERTAKEN = 10.0


@dataclass(slots=True)
class Heard:
    receipt: Receipt
    at: float
    seen: float


@dataclass(slots=True)
class Task:
    """Background work of the session's own, other than a subagent."""

    launch: Launch
    end: Heard | None = None
    is_old: bool = False
    """It was launched in a conversation from which the process has switched."""


class Done(NamedTuple):
    """A run that has its verdict, as its session's stretch needs it."""

    event: SubagentCompleted
    started_at: float
    ended_at: float
    open_until: float
    """Its own background work can outlast it, and one that ended with its process ran to the very end."""
    cut_off: bool
    serves_command: bool
    seen: float

    @property
    def spending(self) -> Spending:
        return Spending(self.event.usage, self.event.estimated_cost_usd)


class Onward(NamedTuple):
    """Where a process went, or its work went on, as it left this conversation."""

    session_id: str
    at: float
    agent_ids: tuple[str, ...]
    """The subagents that were at work."""
    agents_since: float
    """When the first of them began."""
    is_mid_turn: bool


@dataclass(slots=True, kw_only=True, eq=False)
class Break:
    """One process left, after its line at `since`, and the next took the session up at `until`."""

    since: float
    until: float
    how: Exit
    last_line: Place | None
    exited_at: float = 0.0
    """Zero if nothing shows when."""
    unanswered: Prompt | None = None
    """A notice that the model had been given, and had not replied to."""
    moved_to: Moved | None = None
    certain: bool = False
    """Or else the signs may be those of a second CLI on the same session."""
    is_typed_exit: bool = False
    onward: Onward | None = None
    """Set if the process did not end, but switched."""


@dataclass(slots=True, kw_only=True)
class SessionTurn(Turn):
    opener: PromptKind
    position: float = 0.0
    """Of its last line, among all the conversation's."""
    ended_by: Break | None = None
    cost_usd: float | None = None
    has_overlap: bool = False
    """A switch brought it, and it began before the turn that stands ahead of it had ended."""
    stands_in: bool = False
    """Subagents worked with no turn of the session's, and this takes the place of one."""

    @property
    def is_prompted(self) -> bool:
        return self.opener in _ASKING


class SessionLog:
    """Lines name their entrypoint, so a terminal and a `claude -p` on one session each have a log of their own."""

    def __init__(self, entrypoint: str | None, gap: float) -> None:
        self.entrypoint = entrypoint
        self._gap = gap
        """A turn that follows a mere aside is a new one only after so long a pause."""
        self.turns: deque[SessionTurn] = deque()
        """Those that have not settled."""
        self.last_settled: SessionTurn | None = None
        self.notice: Prompt | None = None
        """What the CLI told the model after its turn. It begins a turn only if the model is in fact called."""
        self.notice_seen = 0.0
        self.tasks: deque[Task] = deque()
        """By their launch, until a stretch takes them."""
        self.open_tasks: dict[str, Task] = {}
        self.runs: list[Done] = []
        """Until a stretch takes them."""
        self.submitted: Submitted | None = None
        """The last `/name` that a host sent."""
        self.breaks: list[Break] = []
        self.totals: Totals | None = None
        """Set while the totals are the last word, as they are after an orderly exit."""
        self.outlived_totals: Totals | None = None
        """Work came to its own end after these, so they may be a second CLI's."""
        self.moved_to: Moved | None = None
        self.was_relieved = False
        """A process with another entrypoint has written since this one last did."""
        self.overlaps: list[tuple[float, float]] = []
        """Spans of time with both work of its own and work that a switch brought. Whose a subagent is, is unclear."""
        self.last_line: Place | None = None
        self.worked_at = -math.inf
        """The time of the last line of a turn."""
        self.latest = -math.inf
        """The same, counting its subagents' lines too."""

    @property
    def current(self) -> SessionTurn | None:
        """The turn that further lines would belong to."""
        turn = self.turns[-1] if self.turns else None
        return None if turn is None or turn.stands_in or turn.ended_by else turn

    @property
    def unanswered(self) -> bool:
        return self.notice is not None and self.notice.kind in ("report", "message")

    @property
    def prompted_at(self) -> float:
        """When the model was last given something to reply to, in work that has not settled."""
        if self.notice and self.unanswered:
            return self.notice.place.at
        return self.turns[-1].prompted_at if self.turns else -math.inf

    @property
    def exited_at(self) -> float:
        """When the totals show that the process exited, or else zero."""
        return self.totals.written_after if self.totals and not self.totals.by_later_process else 0.0

    @property
    def ends_on_typed_exit(self) -> bool:
        return self.totals is not None and self.totals.cost_usd is None

    # Lines

    def add_line(self, line: Line, position: int, now: float) -> None:
        if isinstance(line, Prompt):
            turn = self._turn_for_prompt(line, now)
        elif isinstance(line, Reply | ApiError | Interrupt) or (self.notice and _is_empty_reply(line)):
            turn = self._turn_for_reply(line, now)
        else:
            turn = self.current
        self.last_line = line.place
        if turn:
            self.worked_at = line.place.at
            self.was_relieved = False
            turn.add(line, now)
            turn.position = position

    def _turn_for_prompt(self, prompt: Prompt, now: float) -> SessionTurn | None:
        turn = self.current
        if (
            turn
            and prompt.kind == "request"
            and turn.prompt is None
            and 0 < turn.first.at - prompt.place.at < _OVERTAKEN
        ):
            # While an older CLI is still creating the file, a quick reply can be written before its prompt.
            turn.first, turn.prompt, turn.opener = prompt.place, prompt.text, prompt.kind
            return None
        over_open_call = prompt.kind in _ASKING and turn is not None and bool(turn.calls) and not turn.finished
        is_own = prompt.kind == "aside" or (prompt.kind == "report" and self.totals is self.outlived_totals)
        if (self.totals and not is_own) or over_open_call or (self.was_relieved and prompt.kind in _ASKING):
            self.add_break(prompt.place.at, "unknown")
        turn = self.current
        if prompt.kind in _ASKING:
            self.notice = None
            return self._begin(prompt.place, prompt.kind, now)
        if prompt.kind == "objection":
            return turn or self._begin(prompt.place, prompt.kind, now)
        if turn and not turn.finished:
            return turn
        if self.notice is None or prompt.kind != "aside" or self.notice.kind == "aside":
            self.notice, self.notice_seen = prompt, now
        return None

    def _turn_for_reply(self, line: Line, now: float) -> SessionTurn | None:
        turn, notice, self.notice = self.current, self.notice, None
        if not isinstance(line, Interrupt):
            self.totals = self.moved_to = None  # They were a second CLI's, since the work goes on.
        is_mere_aside = notice is not None and notice.kind == "aside" and not notice.tasks
        if notice and not (turn and is_mere_aside and notice.place.at - turn.last.at <= self._gap):
            turn = self._begin(notice.place, notice.kind, now)
        elif turn is None and not isinstance(line, Interrupt):
            turn = self._begin(line.place, "aside", now)
        if turn and notice:
            turn.add(notice, now)
            if notice.kind == "aside" and (sent := self.submitted) and 0 <= notice.place.at - sent.place.at < self._gap:
                turn.prompt = turn.prompt or sent.text  # A command such as `/goal` has set the model to work.
        if turn and not self.totals:
            turn.cost_usd = None
        return turn

    def _begin(self, place: Place, opener: PromptKind, now: float) -> SessionTurn:
        has_overlap = any(since == place.at for since, _ in self.overlaps)
        self.turns.append(
            SessionTurn(
                first=place, last=place, seen=now, opener=opener, has_overlap=has_overlap, is_shared=has_overlap
            )
        )
        return self.turns[-1]

    # The ends of processes

    def add_totals(self, totals: Totals) -> None:
        if (turn := self.current) and not totals.by_later_process:
            turn.cost_usd = totals.cost_usd
        if self.totals is None or self.totals.by_later_process:  # A second CLI may have closed first.
            self.totals = totals

    def add_break(self, until: float, how: Exit) -> Break:
        """A later process has written a line. `how` the one before went is for when it left no totals."""
        if self.breaks and self.breaks[-1].until >= self.worked_at and not self.current:
            self.breaks[-1].certain |= how == "died"
            self.totals = None
            return self.breaks[-1]
        by_totals: Exit = "died" if self.totals and self.totals.by_later_process else "orderly"
        between = Break(
            since=self.worked_at,
            until=until,
            how=by_totals if self.totals else how,
            last_line=self.last_line,
            exited_at=self.exited_at if self.exited_at < until else 0.0,
            unanswered=self.notice if self.unanswered else None,
            moved_to=self.moved_to,
            certain=how == "died",
            is_typed_exit=self.ends_on_typed_exit,
        )
        self.breaks.append(between)
        if turn := self.current:
            turn.ended_by = between
        self.totals = self.notice = self.moved_to = None
        return between

    def insert_break(self, turn: SessionTurn, until: float) -> None:
        """No line shows it, but the witnesses say that another process wrote the turn after this one."""
        turn.ended_by = Break(since=turn.last.at, until=until, how="unknown", last_line=turn.last, certain=True)
        bisect.insort(self.breaks, turn.ended_by, key=lambda between: between.until)

    def break_after(self, at: float) -> Break | None:
        found = None
        for later in reversed(self.breaks):
            if later.until <= at:
                break
            found = later
        return found

    def first_break_since(self, started_at: float) -> Break | None:
        """Where the process that started then ended, if a later one has followed it. Zero is an unknown start."""
        return next((between for between in self.breaks if between.since >= started_at > 0), None)

    def lived_since(self, came_at: float, *, is_certain: bool) -> None:
        """A process has been here since then, so what looked like its exit was another's."""
        while self.breaks and self.breaks[-1].since >= came_at and (is_certain or not self.breaks[-1].certain):
            if self.breaks[-1].onward:
                return
            mistaken = self.breaks.pop()
            for turn in self.turns:
                if turn.ended_by is mistaken:
                    turn.ended_by = None
                    turn.is_shared = True
                elif turn.first.at > mistaken.since and mistaken.how != "orderly":  # That other had yet to leave.
                    turn.is_shared = True

    # Background tasks

    def add_launch(self, launch: Launch, now: float, *, is_old: bool = False) -> None:
        replaced = Receipt(place=launch.place, task=launch.task, kind="launch", status="completed")
        self.end_task(replaced, now)
        self.tasks.append(task := Task(launch, is_old=is_old))
        self.open_tasks[launch.task] = task

    def end_task(self, receipt: Receipt, now: float) -> bool:
        """False if the receipt is for none of the session's open tasks. One that an exit stopped stays open."""
        task = self.open_tasks.get(receipt.task)
        if task and receipt.status not in ("waiting", "exited", "lost"):
            text = receipt.text if receipt.status == "failed" else None
            task.end = Heard(replace(receipt, text=text), receipt.place.at, now)
            del self.open_tasks[receipt.task]
        return task is not None

    def forget(self, tasks: list[Task]) -> None:
        for task in tasks:
            if self.open_tasks.get(task.launch.task) is task:
                del self.open_tasks[task.launch.task]


def _is_empty_reply(line: Line) -> bool:
    return isinstance(line, Shortfall) and line.kind == "empty"
