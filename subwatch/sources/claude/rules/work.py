"""The subagents and background tasks of one stretch, summed up so that a long one costs no more than a short."""

import math
from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator
from dataclasses import dataclass, field

from subwatch.events import SubagentCompleted
from subwatch.sources.claude.lines.evidence import Launch
from subwatch.sources.claude.rules.common import Ended, spoilt_by_run
from subwatch.sources.claude.rules.session_log import Done, Task
from subwatch.spending import Spending

_LONGEST_LIMIT = 86400.0
"""The CLI does not wait longer than this for a usage limit to lift."""


@dataclass(slots=True)
class Gathered:
    outcomes: Counter[str] = field(default_factory=Counter)
    spending: Spending = field(default_factory=Spending)
    denials: int = 0
    began_at: float = math.inf
    """When the first of its runs did."""
    open_until: float = -math.inf
    ended_at: float = -math.inf
    last_id: str | None = None
    """Of the verdict on the last run."""
    cut_short: bool = False
    is_cut_presumed: bool = False
    """The verdict on a run that was cut off is unconfirmed."""
    skill: SubagentCompleted | None = None
    last_own: Done | None = None
    """Of the runs that the session itself launched, the last to end."""
    last_spoilt: Done | None = None
    """The same, of those that were no success."""
    tasks: list[Task] = field(default_factory=list)
    """Those that are open, or have ended since the model's last word."""
    agent_ids: set[str] = field(default_factory=set)
    had_any: bool = False

    def add_run(self, done: Done) -> None:
        event = done.event
        self.had_any = True
        self.agent_ids.add(event.agent_id)
        self.outcomes[event.outcome] += 1
        self.spending = self.spending.plus(done.spending)
        self.denials += event.denials
        self.began_at = min(self.began_at, done.started_at)
        self.open_until = max(self.open_until, done.open_until)
        self.cut_short |= done.cut_off
        self.is_cut_presumed |= done.cut_off and not event.confirmed
        if done.ended_at >= self.ended_at:
            self.ended_at, self.last_id = done.ended_at, event.id
        if done.serves_command:
            self.skill = event
        elif not event.parent_agent_id:
            self.last_own = _later(self.last_own, done)
            if event.outcome != "success":
                self.last_spoilt = _later(self.last_spoilt, done)

    def add_task(self, task: Task) -> None:
        self.had_any = True
        self.tasks.append(task)

    def drop_heard(self, spoke_at: float) -> None:
        self.tasks = [task for task in self.tasks if task.end is None or task.end.at > spoke_at]

    def ends_since(self, spoke_at: float) -> Iterator[Ended]:
        """What ended after the model's last word."""
        for done in (self.last_own, self.last_spoilt):
            if done and done.ended_at > spoke_at:
                yield Ended(done.ended_at, done.seen, spoilt_by_run(done.event), done.event.confirmed)
        for task in self.tasks:
            if task.end and task.end.at > spoke_at:
                yield Ended.by_receipt(task.end)


class Standing:
    """Shells, monitors and recurring schedules that have outlived the stretch that launched them.

    They hold no later stretch, and a turn that one of them causes is a stretch of its own.
    """

    def __init__(self, launched_here: Container[str]) -> None:
        """`launched_here` has the ids of the conversation's own background work."""
        self._launched_here = launched_here
        self._open: dict[str, Task] = {}
        self._ids: set[str] = set()
        """Of those that have ended too, since the news of an end can be delivered much later."""
        self.unseen_shell = False
        """The status told of a shell whose launch is in no line that we have read."""

    def __contains__(self, task: Task) -> bool:
        """A schedule is launched anew, under the same id, each time that it fires."""
        return task.is_old or (task.launch.task in self._ids and task.launch.is_standing)

    def add(self, task: Task) -> None:
        self._open[task.launch.task] = task
        self._ids.add(task.launch.task)

    def remember(self, tasks: Iterable[Task]) -> None:
        """We no longer follow these. If one runs after all, news of it still begins a stretch of its own."""
        self._ids.update(task.launch.task for task in tasks if task.launch.runs_a_shell)

    def leave_behind(self, tasks: Iterable[Task]) -> None:
        """Their process has gone."""
        self.remember(tasks)
        self._open = {}
        self.unseen_shell = False

    def caused(self, task_ids: Collection[str]) -> bool:
        """Is news of these tasks all about standing work?"""
        return bool(task_ids) and all(each in self._ids or self._is_from_elsewhere(each) for each in task_ids)

    def _is_from_elsewhere(self, task_id: str) -> bool:
        """The id of a shell or a monitor starts with "b"."""
        return task_id.startswith("b") and task_id not in self._launched_here

    def running_at(self, at: float) -> list[Launch]:
        return [task.launch for task in self._open.values() if runs_past(task, at)]

    def drop_ended(self, at: float) -> None:
        self._open = {
            name: task
            for name, task in self._open.items()
            if runs_past(task, at) and at < (task.launch.until or math.inf)
        }

    @property
    def tasks(self) -> list[Task]:
        return list(self._open.values())

    def drop_shells(self) -> list[Task]:
        """The status says that none runs. A shell may get no notice of its end."""
        shells = [task for task in self._open.values() if task.launch.runs_a_shell]
        self._open = {name: task for name, task in self._open.items() if not task.launch.runs_a_shell}
        return shells


def runs_past(task: Task, at: float) -> bool:
    return task.end is None or task.end.at > at


def due_at(task: Task, spoke_at: float) -> float:
    """By when a wake-up should have come. None comes in mid-turn. Other work is never due."""
    launch = task.launch
    if launch.kind != "wakeup":
        return math.inf
    return max(spoke_at, launch.due_at or launch.until or launch.place.at + _LONGEST_LIMIT)


def _later(one: Done | None, other: Done) -> Done:
    return other if one is None or other.ended_at >= one.ended_at else one
