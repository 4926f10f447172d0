"""What is news. Every conversation is read from its start, so most of what is found in it is history."""

import math
from collections.abc import Callable

from subwatch.clock.findings import Finding
from subwatch.clock.rulings import Stretch
from subwatch.events import Ending, SessionSettled, SubagentCompleted, SubagentStarted


class News:
    """A finding is news if its work ended after the `horizon`, or if we have seen that work going on.

    The second is for a process that is killed while no watcher runs: its work is dated by its last line, which may
    be long before the horizon.
    """

    def __init__(self, horizon: float, was_started: Callable[[SubagentCompleted], bool]) -> None:
        self.horizon = horizon
        """When watching began, or when the watcher before this one had last seen everything."""
        self.owes_settling = False
        """We have seen the current stretch going on."""
        self.owed_from = 0.0
        """When that stretch began, if we know. It tells it from the one before, which may be history."""
        self._was_started = was_started
        """Did an earlier watcher tell of this run's start?"""
        self._started: set[tuple[str, int]] = set()

    def admit(self, found: Finding, *, was_missed: bool = False) -> bool:
        """Take note of a finding, and return whether it is news. Show it each of one conversation's, in order.

        If its process `was_missed`, it is not the work that we have seen going on.
        """
        event = found.event
        ended_with_process = isinstance(event, Ending) and event.cause in ("died", "exited")
        is_news = found.lasts_until >= self.horizon or (ended_with_process and not was_missed)
        if isinstance(event, SubagentStarted) and is_news:
            self._started.add((event.agent_id, event.run))
            # A newer run may be that of a prompt which has yet to be written, and so be of the next stretch.
            if found.at < self.horizon and found.lasts_until == math.inf:
                self.owes_settling = True
        elif isinstance(event, SubagentCompleted):
            is_news = is_news or (event.agent_id, event.run) in self._started or self._was_started(event)
            self._started.discard((event.agent_id, event.run))
        elif isinstance(event, SessionSettled) and isinstance(found.work, Stretch):
            was_current = found.work.followed_at >= self.horizon and found.work.followed_at > self.owed_from
            if self.owes_settling and was_current and not was_missed:
                self.owes_settling = False
                return True
        return is_news

    def precedes_all_news(self, found: Finding) -> bool:
        """Then it can be sent while the conversation is still being read, and overtake nothing."""
        return found.at < self.horizon

    def note_open(self, stretch: Stretch, *, has_looked: bool) -> None:
        """Without a last look, the status that says it goes on may be that of a prompt which we have yet to read."""
        if not self.owes_settling and ((stretch.goes_on and has_looked) or stretch.ended_at >= self.horizon):
            self.owes_settling = True
            self.owed_from = stretch.started_at
