"""What a session's own transcript has shown: its turns, its background tasks, and where its processes ended.

It records, and judges nothing. Which turns make one stretch of work is decided in `stretches`.
"""

import math
from collections import deque
from dataclasses import dataclass, replace
from typing import Literal

from subwatch.sources.claude.lines.evidence import (
    ApiError,
    Command,
    Interrupt,
    Launch,
    Line,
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
    """The stretch that launched it settled before a restart."""


@dataclass(slots=True)
class Break:
    """One process ended, after its line at `since`, and the next took the session up at `until`."""

    since: float
    until: float
    how: Exit
    unanswered: Prompt | None
    """A notice that the model had been given, and had not replied to."""
    certain: bool
    """Or else the signs may be those of a second CLI on the same session."""
    exited_at: float
    """Zero if nothing shows when."""


@dataclass(slots=True, kw_only=True)
class SessionTurn(Turn):
    opener: PromptKind
    ended_by: Break | None = None
    cost_usd: float | None = None
    stands_in: bool = False
    """Subagents worked with no turn of the session's, and this takes the place of one."""


class SessionLog:
    def __init__(self, began: float, report_from: float, settled_until: float, gap: float) -> None:
        self.began, self.report_from, self.settled_until = began, report_from, settled_until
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
        self.commands: list[Command] = []
        self.submitted: Submitted | None = None
        """The last `/name` that a host sent."""
        self.breaks: list[Break] = []
        self.earlier_totals: list[Totals] = []
        """From before this process began."""
        self.totals: Totals | None = None
        """Set while the totals are the last word, as they are after an orderly exit."""
        self.outlived_totals: Totals | None = None
        """Work came to its own end after these, so they may be a second CLI's."""
        self.cost_usd: float | None = None
        self._open_tasks: dict[str, Task] = {}
        self._files: set[str] = set()
        self._file: str | None = None
        """The one that is being written. Those of earlier ids are in `_files` too."""
        self._worked_at = -math.inf
        """The time of the last line of a turn."""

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

    # Lines

    def add_line(self, line: Line, now: float) -> None:
        place = line.place
        is_empty_reply = isinstance(line, Shortfall) and line.kind == "empty"
        if isinstance(line, Prompt):
            turn = self._turn_for_prompt(line, now)
        elif isinstance(line, Reply | ApiError | Interrupt) or (is_empty_reply and self.notice):
            turn = self._turn_for_reply(line, now)
        else:
            turn = self.current
        self._wrote(place)
        if turn is None:
            return
        self._worked_at = place.at
        turn.add(line, now)
        turn.is_recent |= place.at >= self.report_from
        if place.at <= self.settled_until:
            self.last_settled = turn
            self.turns.clear()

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
        after_totals = self.totals is not None and self.totals.place.file == prompt.place.file
        over_open_call = prompt.kind in _ASKING and turn is not None and bool(turn.calls) and not turn.finished
        is_own = prompt.kind == "aside" or (prompt.kind == "report" and self.totals is self.outlived_totals)
        if (after_totals and not is_own) or over_open_call:
            self.add_break(prompt.place, "unknown")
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
            self.totals = None  # They were a second CLI's, since the work goes on.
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
        self.turns.append(SessionTurn(first=place, last=place, seen=now, opener=opener))
        return self.turns[-1]

    def _wrote(self, place: Place) -> None:
        if place.file != self._file:
            self._file, self.totals = place.file, None
            self._files.add(place.file)

    def add_command(self, command: Command) -> None:
        self._wrote(command.place)
        if command.place.at > self.settled_until:
            self.commands.append(command)

    # The ends of processes

    def add_totals(self, totals: Totals) -> None:
        place = totals.place
        if max(place.at, totals.written_after) < self.began and self._file is None:
            self.earlier_totals.append(totals)
            return
        turn = self.current
        if turn and turn.last.file == place.file and not totals.by_later_process:
            turn.cost_usd = totals.cost_usd
        if place.file == self._file:
            if self.totals is None or self.totals.by_later_process:  # A second CLI may have closed first.
                self.totals = totals
        elif place.file not in self._files:
            self.totals = replace(totals, by_later_process=False)
        else:
            return  # A /clear or a move to the background has left that file behind.
        self.cost_usd = totals.cost_usd

    def leave_file(self) -> None:
        """The session goes on in the background, so the totals that follow are no exit."""
        self._file, self.totals = "", None

    def add_break(self, place: Place, how: Exit) -> None:
        """A later process wrote this line. `how` the one before went is for when it left no totals."""
        if self.breaks and self.breaks[-1].until >= self._worked_at and not self.current:
            self.breaks[-1].certain |= how == "died"
            self.totals = None
            return
        certain = how == "died"
        exited_at = self.exited_at if self.exited_at < place.at else 0.0
        if self.totals:
            how = "died" if self.totals.by_later_process else "orderly"
        unanswered = self.notice if self.unanswered else None
        self.breaks.append(Break(self._worked_at, place.at, how, unanswered, certain, exited_at))
        if turn := self.current:
            turn.ended_by = self.breaks[-1]
        elif not self.turns:  # Their turns were not read.
            self.forget(list(self.tasks))
            self.tasks.clear()
        self.totals = self.notice = None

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

    def lived_since(self, started_at: float) -> None:
        """The process is alive, so what looked like its exit was another's."""
        while self.breaks and not self.breaks[-1].certain and self.breaks[-1].since >= started_at:
            mistaken = self.breaks.pop()
            for turn in self.turns:
                if turn.ended_by is mistaken:
                    turn.ended_by = None

    # Background tasks

    def add_launch(self, launch: Launch, now: float) -> None:
        is_old = launch.place.at <= self.settled_until
        if is_old and not launch.is_standing:
            return
        replaced = Receipt(place=launch.place, task=launch.task, kind="launch", status="completed")
        self.end_task(replaced, now)
        self.tasks.append(task := Task(launch, is_old=is_old))
        self._open_tasks[launch.task] = task

    def end_task(self, receipt: Receipt, now: float) -> bool:
        """False if the receipt is for none of the session's open tasks. One that an exit stopped stays open."""
        task = self._open_tasks.get(receipt.task)
        if task and receipt.status not in ("waiting", "exited", "lost"):
            text = receipt.text if receipt.status == "failed" else None
            task.end = Heard(replace(receipt, text=text), receipt.place.at, now)
            del self._open_tasks[receipt.task]
        return task is not None

    def forget(self, tasks: list[Task]) -> None:
        for task in tasks:
            if self._open_tasks.get(task.launch.task) is task:
                del self._open_tasks[task.launch.task]
