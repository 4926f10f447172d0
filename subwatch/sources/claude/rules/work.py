"""The subagents and background tasks of one stretch, summed up so that a long one costs no more than a short."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from subwatch.events import SubagentCompleted, Usage
from subwatch.sources.claude.rules.common import Ended, spoilt_by_run
from subwatch.sources.claude.rules.runs import Done
from subwatch.sources.claude.rules.session_log import Task

_LONGEST_LIMIT = 86400.0
"""The CLI does not wait longer than this for a usage limit to lift."""


@dataclass(slots=True)
class Work:
    outcomes: Counter[str] = field(default_factory=Counter)
    usage: Usage = field(default_factory=Usage)
    denials: int = 0
    open_until: float = -math.inf
    ended_at: float = -math.inf
    last_id: str | None = None
    """Of the verdict on the last run."""
    published: bool = False
    cut_short: bool = False
    skill: SubagentCompleted | None = None
    last_own: Done | None = None
    """Of the runs that the session itself launched, the last to end."""
    last_spoilt: Done | None = None
    """The same, of those that were no success."""
    tasks: list[Task] = field(default_factory=list)
    """Those that are open, or have ended since the model's last word."""
    had_any: bool = False

    def add_run(self, done: Done) -> None:
        event = done.event
        self.had_any = True
        self.outcomes[event.outcome] += 1
        self.usage += event.usage
        self.denials += event.denials
        self.open_until = max(self.open_until, done.open_until)
        self.published |= done.published
        self.cut_short |= done.cut_off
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
                yield Ended(done.ended_at, done.seen, spoilt_by_run(done.event))
        for task in self.tasks:
            if task.end and task.end.at > spoke_at:
                yield Ended.by_receipt(task.end)


def due_at(task: Task, spoke_at: float) -> float:
    """By when a wake-up should have come. None comes in mid-turn. Other work is never due."""
    launch = task.launch
    if launch.kind != "wakeup":
        return math.inf
    return max(spoke_at, launch.due_at or launch.until or launch.place.at + _LONGEST_LIMIT)


def _later(one: Done | None, other: Done) -> Done:
    return other if one is None or other.ended_at >= one.ended_at else one
