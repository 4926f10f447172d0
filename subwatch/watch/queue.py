"""The rescan queue: every trigger ends here, and says no more than "look at this session"."""

import math
from collections.abc import Callable
from typing import Generic, TypeVar

IDLE_EDGE_INTERVAL = 1.0

T = TypeVar("T")


class RescanQueue(Generic[T]):
    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._named: dict[T, None] = {}
        self._whole: dict[T, None] = {}
        self._deadlines: dict[T, float] = {}
        self._deferred: dict[T, float] = {}
        self._last_idle: dict[T, float] = {}

    def request(self, session: T, *, everything: bool = False) -> None:
        """`everything` asks for all of the session's files, and not only those that an event named."""
        (self._whole if everything else self._named)[session] = None
        self._wake()

    def went_idle(self, session: T, now: float) -> None:
        """`idle` flashes between turns, so these are throttled. One that comes too soon is deferred."""
        self._deferred.setdefault(session, max(now, self._last_idle.get(session, -math.inf) + IDLE_EDGE_INTERVAL))

    def request_by(self, session: T, deadline: float) -> None:
        self._deadlines[session] = min(deadline, self._deadlines.get(session, math.inf))

    def schedule(self, session: T, deadline: float) -> None:
        if deadline == math.inf:
            self._deadlines.pop(session, None)
        else:
            self._deadlines[session] = deadline

    def put_back(self, sessions: dict[T, bool]) -> None:
        """What was taken and not reached goes to the front, so that a long read cannot starve it."""
        self._named = dict.fromkeys(sessions) | self._named
        self._whole |= {session: None for session, everything in sessions.items() if everything}

    def forget(self, session: T) -> None:
        for table in (self._named, self._whole, self._deadlines, self._deferred, self._last_idle):
            table.pop(session, None)

    @property
    def waiting(self) -> bool:
        return bool(self._named or self._whole)

    @property
    def deadline(self) -> float:
        return min((*self._deadlines.values(), *self._deferred.values()), default=math.inf)

    def deadline_of(self, session: T) -> float:
        return self._deadlines.get(session, math.inf)

    def take(self, now: float) -> dict[T, bool]:
        """Each session that is due, and whether for everything. Those with news come before the tick's."""
        for session in [session for session, due in self._deferred.items() if due <= now]:
            del self._deferred[session]
            self._last_idle[session] = now
            self.request(session, everything=True)
        for session in [session for session, due in self._deadlines.items() if due <= now]:
            del self._deadlines[session]
            self.request(session)
        taken = dict.fromkeys(self._named, False) | dict.fromkeys(self._whole, True)
        self._named, self._whole = {}, {}
        return taken
