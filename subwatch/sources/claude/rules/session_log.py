"""What a session's own transcript has shown: its turns, its background tasks, and where its processes ended.

It records, and judges nothing. Which turns make one stretch of work is decided in `stretches`.
"""

import bisect
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from subwatch.events import SubagentCompleted
from subwatch.sources.claude.lines.evidence import (
    ApiError,
    Crossing,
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
from subwatch.sources.claude.rules.breaks import INSTANT, Break, Exit, Span
from subwatch.sources.claude.rules.turn import Turn
from subwatch.spending import Spending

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
    here_since: float
    """When it was launched, or brought here."""
    position: float | None
    """Of its launch or its arrival, among the conversation's lines. None if it was launched outside any turn."""
    end: Heard | None = None
    is_old: bool = False
    """It was launched in a conversation from which the process has switched."""

    def came_by(self, turn: "SessionTurn", until: float) -> bool:
        """Was it here by the end of this turn, which nothing followed before `until`?"""
        if self.position is not None and self.position <= turn.position:
            return True
        return (self.is_old or self.position is None) and self.here_since <= until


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


@dataclass(slots=True, kw_only=True)
class SessionTurn(Turn):
    opener: PromptKind
    position: float = 0.0
    """Of its last line, among all the conversation's."""
    ended_by: Break | None = None
    cost_usd: float | None = None
    has_overlap: bool = False
    """A switch brought it, and it began before the turn that stands ahead of it had ended."""
    overtakes: bool = False
    """Its prompt came over an unfinished turn. Either Esc left no marker, or it is another process's."""
    stands_in: bool = False
    """Subagents worked with no turn of the session's, and this takes the place of one."""

    @property
    def is_prompted(self) -> bool:
        return self.opener in _ASKING

    @property
    def left_at(self) -> float | None:
        """If its process has left since, then work that began after this time is not that process's."""
        if (gap := self.ended_by) is None:
            return None
        switched_at = gap.onward.at if gap.onward else math.inf
        return switched_at if self.last.at < switched_at < gap.until else gap.until


class SessionLog:
    """Lines name their entrypoint, so a terminal and a `claude -p` on one session each have a log of their own."""

    def __init__(self, entrypoint: str | None, pause: float) -> None:
        self.entrypoint = entrypoint
        self._pause = pause
        """A turn that follows a mere aside is a new one only after so long a pause."""
        self.turns: deque[SessionTurn] = deque()
        """Those that have not settled."""
        self.last_settled: SessionTurn | None = None
        self.notice: Prompt | None = None
        """What the CLI told the model after its turn. It begins a turn only if the model is in fact called."""
        self.notice_seen = 0.0
        self._notice_position = 0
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
        self._later_totals: list[Totals] = []
        """Those that have followed them with no turn between. Each time, a process had come and has left."""
        self._may_be_repeated: Totals | None = None
        self._totals_set_aside: list[Totals] = []
        self.totals_seen = 0.0
        self.totals_file_time = 0.0
        """When the transcript had last been written, as its latest totals were read."""
        self.are_totals_repeated = False
        """An exit can write them twice, but a switch does not. So a switch that follows is a later process's."""
        self.are_totals_outlived = False
        """Work came to its own end after them. So they are those of a switch, or of a second CLI."""
        self.moved_to: Moved | None = None
        self.relieved_at: list[float] = []
        """Each time that a process with another entrypoint wrote next."""
        self.mixed: list[Span] = []
        """When its lines may be those of two processes. See `sharing`."""
        self._unsure_exits: list[Span] = []
        """When the totals did not plainly show one exit: they were too many, or missing, or perhaps a switch's."""
        self.first_at = math.inf
        """The time of its first line."""
        self.overlapping_start: float | None = None
        """When work began that a switch has brought, if that was before the work here had ended."""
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
    def next_break(self) -> Break | None:
        """The one that ends the first turn that has not settled, or else comes before it."""
        last = self.last_settled
        gap = self.break_after((last.ended_by.until if last.ended_by else last.last.at) if last else -math.inf)
        first = self.turns[0] if self.turns else None
        return gap if gap and (first is None or first.ended_by is gap or gap.until <= first.first.at) else None

    @property
    def has_no_work_since_break(self) -> bool:
        return bool(self.breaks) and self.breaks[-1].until >= self.worked_at and not self.current

    @property
    def has_line_after_totals(self) -> bool:
        return self.totals is not None and self.latest > self._last_heard_at()

    @property
    def had_second_process(self) -> bool:
        return any(span.since < span.until for span in self.mixed)

    @property
    def has_own_totals(self) -> bool:
        """Do they stand, and may they be those of the process that wrote its last line?"""
        return self.totals is not None and not self.totals.by_later_process

    @property
    def exited_at(self) -> float:
        """When the totals show that the process exited, or else zero."""
        return self.totals.written_after if self.totals and self.has_own_totals else 0.0

    @property
    def ends_on_typed_exit(self) -> bool:
        return self.totals is not None and self.totals.cost_usd is None

    @property
    def was_relieved(self) -> bool:
        """Has a process with another entrypoint written since this one's last turn?"""
        return bool(self.relieved_at) and self.relieved_at[-1] > self.worked_at

    def relieved_after(self, at: float) -> float:
        return next((later for later in self.relieved_at if later > at), math.inf)

    def signs_of_company(self) -> Iterator[Span]:
        """Each time that its lines do not plainly show one process leaving before the next one came."""
        yield from (span for span in self.mixed if span.until > self.first_at)
        yield from (Span(gap.since, gap.since) for gap in self.breaks if not gap.is_clean)
        yield from self._unsure_exits

    def note_relief(self, at: float) -> None:
        """A process with another entrypoint has written next."""
        self.relieved_at.append(at)
        if not self.totals and self.worked_at > (self.breaks[-1].until if self.breaks else -math.inf) - INSTANT:
            self._unsure_exits.append(Span(at, at))

    def doubt_totals(self) -> None:
        """We cannot say which totals its last process wrote, if it wrote any."""
        self._unsure_exits.append(Span(self.latest + INSTANT, self.latest + INSTANT))

    def note_unsure_exit(self, gap: Break) -> None:
        """Its totals may be those of a switch that we cannot trace."""
        if (sign := Span(gap.since, gap.until)) not in self._unsure_exits:
            self._unsure_exits.append(sign)

    def may_be_by(self, entrypoint: str | None) -> bool:
        return None in (entrypoint, self.entrypoint) or entrypoint == self.entrypoint

    # Lines

    def add_line(self, line: Line, position: int, now: float) -> None:
        if self.last_line is None:
            self.first_at = line.place.at
        if type(line) is Crossing:
            self.note_mixed(line.since, line.place.at)
            return
        if isinstance(line, Prompt):
            turn = self._turn_for_prompt(line, now)
        elif isinstance(line, Reply | ApiError | Interrupt) or (self.notice and _is_empty_reply(line)):
            turn = self._turn_for_reply(line, now)
        else:
            turn = self.current
        self.last_line = line.place
        if line is self.notice:
            self._notice_position = position
        if turn:
            self.worked_at = line.place.at
            turn.add(line, now)
            turn.position = position

    def _turn_for_prompt(self, prompt: Prompt, now: float) -> SessionTurn | None:
        turn = self.current
        if turn and _was_overtaken_by(turn, prompt):
            turn.first, turn.prompt, turn.opener = prompt.place, prompt.text, prompt.kind
            return None
        over_open_call = prompt.kind in _ASKING and turn is not None and bool(turn.calls) and not turn.finished
        self.are_totals_outlived |= prompt.kind == "report" and any(task in self.open_tasks for task in prompt.tasks)
        follows_totals = self.totals is not None and prompt.kind != "aside"
        if follows_totals or over_open_call or (self.was_relieved and prompt.kind in _ASKING):
            self.add_break(prompt.place.at, "unknown")
        turn = self.current
        if prompt.kind in _ASKING:
            self.notice = None
            following = self._begin(prompt.place, prompt.kind, now)
            if turn and not turn.finished and prompt.kind != "queued":
                following.overtakes = turn.last.at < prompt.place.at
            return following
        if prompt.kind == "plan" and turn is None:  # We have not found the turn that proposed it.
            self.note_mixed(prompt.place.at, prompt.place.at)
        if prompt.kind in ("objection", "plan"):
            return turn or self._begin(prompt.place, prompt.kind, now)
        if turn and not turn.finished:
            return turn
        if self.notice is None or prompt.kind != "aside" or self.notice.kind == "aside":
            self.notice, self.notice_seen = prompt, now
        return None

    def _turn_for_reply(self, line: Line, now: float) -> SessionTurn | None:
        turn, notice, self.notice = self.current, self.notice, None
        is_whole_reply = isinstance(line, Reply) and line.stop != "unknown"  # One that a signal cut off is not.
        if self.totals and is_whole_reply and turn and not turn.finished:
            self.note_mixed(self.worked_at, line.place.at)
        if not isinstance(line, Interrupt):
            self.totals = self.moved_to = None  # They were a second CLI's, since the work goes on.
        is_mere_aside = notice is not None and notice.kind == "aside" and not notice.tasks
        if notice and not (turn and is_mere_aside and notice.place.at - turn.last.at <= self._pause):
            turn = self._begin(notice.place, notice.kind, now)
        elif turn is None and (self.last_line is None or not isinstance(line, Interrupt)):
            turn = self._begin(line.place, "aside", now)
        if turn and notice:
            turn.add(notice, now)
            if (
                notice.kind == "aside"
                and (sent := self.submitted)
                and 0 <= notice.place.at - sent.place.at < self._pause
            ):
                turn.prompt = turn.prompt or sent.text  # A command such as `/goal` has set the model to work.
        if turn and not self.totals:
            turn.cost_usd = None
        return turn

    def begin_turn_for_notice(self) -> None:
        """Do not wait for the model's reply to it."""
        assert self.notice
        self.turns.append(self._turn_of(self.notice, self._notice_position))
        self.notice = None

    def begin_turn_for_notice_before(self, gap: Break) -> None:
        """The same, for the notice at `next_break`. That turn is then the one that the break ends."""
        assert gap.unanswered
        turn = self._turn_of(gap.unanswered, gap.unanswered_position)
        turn.ended_by = gap
        gap.unanswered = None
        if self.turns and self.turns[0].ended_by is gap:
            self.turns[0].ended_by = None
            self.turns.insert(1, turn)
        else:
            self.turns.appendleft(turn)

    def _turn_of(self, notice: Prompt, position: int) -> SessionTurn:
        turn = self._new_turn(notice.place, notice.kind, self.notice_seen)
        turn.add(notice, self.notice_seen)
        turn.position = position
        return turn

    def _begin(self, place: Place, opener: PromptKind, now: float) -> SessionTurn:
        self.turns.append(self._new_turn(place, opener, now))
        return self.turns[-1]

    def _new_turn(self, place: Place, opener: PromptKind, now: float) -> SessionTurn:
        has_overlap = place.at == self.overlapping_start
        return SessionTurn(first=place, last=place, seen=now, opener=opener, has_overlap=has_overlap)

    def note_mixed(self, since: float, until: float) -> None:
        span = Span(since, until)
        if self.mixed and self.mixed[-1].touches(span):
            last = self.mixed.pop()
            span = Span(min(since, last.since), max(until, last.until))
        self.mixed.append(span)

    # The ends of processes

    def add_totals(self, totals: Totals, now: float) -> None:
        if (turn := self.current) and not totals.by_later_process:
            turn.cost_usd = totals.cost_usd
        if self.totals and totals.overlap(self.totals):
            self.note_mixed(self.worked_at, totals.written_after)  # Both were there, and have left one after the other.
        if self.totals and not totals.repeats(self.totals) and not self.moved_to:
            self.doubt_totals()
        if totals.are_dated_before(self.worked_at):  # The wall clock was set back, so they may be a later process's.
            self.doubt_totals()
        self.are_totals_repeated = self.totals is not None and self.moved_to is None
        self.totals_file_time = totals.file_time
        self._keep_if_later(totals)
        if self.totals is None or self.totals.by_later_process:
            self.totals = totals
            self.totals_seen = now
            self.are_totals_outlived = False

    def _keep_if_later(self, totals: Totals) -> None:
        """An exit writes its totals at most twice, so a third copy is another process's, however soon it comes."""
        first_copy = self._may_be_repeated
        self._may_be_repeated = totals
        if self.totals is None:
            self._later_totals = []
        elif not (first_copy and totals.repeats(first_copy)):
            self._later_totals.append(totals)
        elif first_copy.cost_usd is not None:  # A typed /exit is no copy, so two more can follow it.
            self._may_be_repeated = None

    def note_return(self) -> None:
        """Work has come back, so the totals with which it left are no exit."""
        self._totals_set_aside = self._later_totals if self.totals else []
        self.totals = self.moved_to = None

    def restore_later_totals(self) -> None:
        """Any later ones still may be. They have no time, so they were read ahead of the lines that came back."""
        if self._totals_set_aside:
            self.totals, *self._later_totals = self._totals_set_aside
            self.are_totals_repeated = bool(self._later_totals)
            self._totals_set_aside = []

    def note_resume(self, at: float, how: Exit, entered_at: float) -> None:
        """A line says that an earlier process left work open.

        One that has just come by /resume writes that after the work that it has brought, but means the work before.
        """
        has_just_come = self.worked_at < entered_at and self.totals is None
        if not has_just_come:
            self.add_break(at, how)

    def add_move(self, moved: Moved) -> None:
        had_moved = self.moved_to is not None and self.moved_to.session_id != moved.session_id
        if had_moved or (self.totals and (self.are_totals_repeated or self.totals.by_later_process)):
            self.add_break(moved.place.at - INSTANT, "unknown")
        self.moved_to = moved

    def add_break(self, until: float, how: Exit) -> Break:
        """A later process has written a line. `how` the one before went is for when it left no totals."""
        if self.has_no_work_since_break:
            self.breaks[-1].certain |= how == "died"
            self.totals = self.moved_to = None
            return self.breaks[-1]
        gap = self.as_break(until, how)
        gap.certain = how == "died"
        self.breaks.append(gap)
        if turn := self.current:
            turn.ended_by = gap
        self.totals = self.notice = self.moved_to = None
        return gap

    def as_break(self, until: float, how: Exit) -> Break:
        """How things stand, if its last process has left."""
        if self.totals:
            how = "orderly" if self.has_own_totals else "died"
        return Break(
            since=self.worked_at,
            until=until,
            how=how,
            last_line=self._last_line_of_its_process(),
            exited_at=self.exited_at if self.exited_at < until else 0.0,
            heard_by=self._last_heard_at(),
            unanswered=self.notice if self.unanswered else None,
            unanswered_position=self._notice_position,
            open_tasks=self._tasks_of_process_before(until),
            moved_to=self.moved_to,
            is_typed_exit=self.ends_on_typed_exit,
            is_outlived=self.totals is not None and self.are_totals_outlived,
        )

    def _tasks_of_process_before(self, until: float) -> tuple[Launch, ...]:
        came_at = next((gap.until for gap in reversed(self.breaks) if gap.until < until), -math.inf)
        tasks = (task for task in self.open_tasks.values() if task.launch.place.at < until)
        return tuple(task.launch for task in tasks if task.is_old or task.launch.place.at >= came_at)

    def _last_heard_at(self) -> float:
        if self.moved_to:
            return self.moved_to.place.at
        return max(self.totals.place.at, self.exited_at) if self.totals else math.inf

    def _last_line_of_its_process(self) -> Place | None:
        """Notices can be queued between its last turn and its totals."""
        last_line = self.last_line
        if self.totals and last_line and self.totals.place.file == last_line.file:
            return last_line._replace(line=max(last_line.line or 0, self.totals.place.line or 0))
        return last_line

    def insert_break(self, turn: SessionTurn, until: float) -> None:
        """No line shows it, but the witnesses say that another process wrote the turn after this one."""
        turn.ended_by = Break(
            since=turn.last.at,
            until=until,
            how="unknown",
            last_line=turn.last,
            open_tasks=self._tasks_of_process_before(until),
            certain=True,
        )
        bisect.insort(self.breaks, turn.ended_by, key=lambda gap: gap.until)

    def break_after(self, at: float) -> Break | None:
        found = None
        for later in reversed(self.breaks):
            if later.until <= at:
                break
            found = later
        return found

    def was_left_between(self, since: float, at: float) -> bool:
        """Did its process take work away between these times, with no line of any other written since?"""
        last = next((gap for gap in reversed(self.breaks) if gap.since < at), None)
        if last is None or last.onward is None or not since < last.onward.at <= at:
            return False
        if last.onward.at < last.since and not last.moved_to:
            return False  # Some process wrote on here.
        took_work = bool(last.onward.agent_ids) or last.onward.is_mid_turn
        return took_work and (at < last.until or self.worked_at <= last.since)

    def first_break_since(self, started_at: float) -> Break | None:
        """Where the process that started then ended, if a later one has followed it. Zero is an unknown start."""
        return next((gap for gap in self.breaks if gap.since >= started_at > 0), None)

    def lived_since(self, came_at: float, *, is_certain: bool) -> None:
        """A process has been here since then, so what looked like its exit was another's."""
        while self.breaks and self.breaks[-1].since >= came_at and (is_certain or not self.breaks[-1].certain):
            if self.breaks[-1].onward:
                return
            self.take_back(self.breaks[-1])

    def take_back(self, mistaken: Break) -> None:
        """The signs were those of a second CLI."""
        self.breaks.remove(mistaken)
        other_has_left = mistaken.how == "orderly"
        self.note_mixed(mistaken.since, mistaken.since if other_has_left else self.latest)
        for turn in self.turns:
            if turn.ended_by is mistaken:
                turn.ended_by = None

    # Background tasks

    def add_launch(self, launch: Launch, now: float) -> None:
        turn = self.current
        self._add_task(Task(launch, launch.place.at, turn.position if turn else None), launch.place, now)

    def add_brought(self, launch: Launch, arrival: Place, position: float, now: float) -> None:
        """It was launched before a switch."""
        self._add_task(Task(launch, arrival.at, position, is_old=True), arrival, now)

    def _add_task(self, task: Task, place: Place, now: float) -> None:
        replaced = Receipt(place=place, task=task.launch.task, kind="launch", status="completed")
        self.end_task(replaced, now)
        self.tasks.append(task)
        self.open_tasks[task.launch.task] = task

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


def _was_overtaken_by(turn: SessionTurn, prompt: Prompt) -> bool:
    """While an older CLI is still creating the file, a quick reply can be written before its prompt."""
    began_with_reply = turn.opener == "aside" and turn.prompt is None and not turn.caused_by
    return began_with_reply and prompt.kind == "request" and 0 < turn.first.at - prompt.place.at < _OVERTAKEN


def _is_empty_reply(line: Line) -> bool:
    return isinstance(line, Shortfall) and line.kind == "empty"
