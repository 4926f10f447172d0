"""The part of a wait that is the same for local folders and for a stream: who has finished, and is that enough?"""

import math
from collections.abc import Callable, Sequence

from subwatch.events import Event, SessionBlocked

Progress = Callable[[dict[str | int, Event], dict[str | int, str]], None]
"""Gets the finished targets with their events, and the pending ones with how they stand."""

NEVER_SEEN = "never seen"
SEARCHING = "pending, looking among old sessions"
SHORT_SEARCH = 0.5
"""A search of old sessions may run this long past the timeout, so that a timeout of zero serves as a poll."""


class Scoreboard:
    """The targets of one wait, and the event that has ended each so far."""

    def __init__(self, given: Sequence[str | int], *, first: bool, timeout: float | None) -> None:
        if not given:
            raise ValueError("name at least one target")
        if not isinstance(timeout, int | float | None):
            raise ValueError(f"`timeout` is a number of seconds, not {timeout!r}")
        self._given = given
        self._first = first
        self.targets = list(dict.fromkeys(given))
        self.timeout = math.inf if timeout is None else timeout
        self.finished: dict[str | int, Event] = {}

    @property
    def is_over(self) -> bool:
        is_blocked = any(isinstance(event, SessionBlocked) for event in self.finished.values())
        has_enough = bool(self.finished) if self._first else len(self.finished) == len(self.targets)
        return has_enough or is_blocked

    @property
    def in_order(self) -> list[Event]:
        return [self.finished[name] for name in self._given if name in self.finished]
