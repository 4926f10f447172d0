"""The rescan queue: every trigger ends here, and says no more than "look at this conversation"."""

import heapq
import itertools
import math
from collections.abc import Callable
from typing import Generic, TypeVar

IDLE_EDGE_INTERVAL = 1.0

T = TypeVar("T")


class Deadlines(Generic[T]):
    """At most one time for each item."""

    def __init__(self) -> None:
        self._times: dict[T, float] = {}
        self._heap: list[tuple[float, int, T]] = []
        """It may hold times that have since been changed."""
        self._order = itertools.count()

    def get(self, item: T) -> float:
        return self._times.get(item, math.inf)

    def set(self, item: T, at: float) -> None:
        if at == math.inf:
            self._times.pop(item, None)
        elif at != self._times.get(item):
            self._times[item] = at
            heapq.heappush(self._heap, (at, next(self._order), item))
        if len(self._heap) > 4 * len(self._times) + 16:
            self._heap = sorted((at, next(self._order), item) for item, at in self._times.items())

    @property
    def first(self) -> float:
        while self._heap and self._times.get(self._heap[0][2]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else math.inf

    def take(self, now: float) -> list[T]:
        due = []
        while self.first <= now:
            due.append(item := heapq.heappop(self._heap)[2])
            del self._times[item]
        return due


class RescanQueue(Generic[T]):
    """Those with news come before those that are only looked at to be safe."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._urgent: dict[T, None] = {}
        self._routine: dict[T, None] = {}
        self._put_back: dict[T, bool] = {}
        self._everything: set[T] = set()
        self._deadlines = Deadlines[T]()
        self._routine_deadlines = Deadlines[T]()
        self._idle_edges = Deadlines[T]()
        self._last_idle: dict[T, float] = {}

    def request(self, item: T) -> None:
        """Read what file events have named, and judge."""
        self._routine.pop(item, None)
        self._urgent[item] = None
        self._wake()

    def request_everything(self, item: T) -> None:
        """Read all of its files."""
        self._everything.add(item)
        self._request_routine(item)

    def request_by(self, item: T, deadline: float) -> None:
        self._routine_deadlines.set(item, min(deadline, self._routine_deadlines.get(item)))

    def went_idle(self, item: T, now: float) -> None:
        """`idle` flashes between turns, so these are throttled. One that comes too soon is deferred."""
        if self._idle_edges.get(item) == math.inf:
            self._idle_edges.set(item, max(now, self._last_idle.get(item, -math.inf) + IDLE_EDGE_INTERVAL))

    def schedule(self, item: T, deadline: float) -> None:
        self._deadlines.set(item, deadline)

    def deadline_of(self, item: T) -> float:
        return self._deadlines.get(item)

    def forget(self, item: T) -> None:
        for table in (self._urgent, self._routine, self._put_back, self._last_idle):
            table.pop(item, None)
        for deadlines in (self._deadlines, self._routine_deadlines, self._idle_edges):
            deadlines.set(item, math.inf)
        self._everything.discard(item)

    def __contains__(self, item: T) -> bool:
        return item in self._urgent or item in self._routine or item in self._put_back

    def __len__(self) -> int:
        return len(self._urgent) + len(self._routine) + len(self._put_back)

    @property
    def deadline(self) -> float:
        return min(self._deadlines.first, self._routine_deadlines.first, self._idle_edges.first)

    def advance(self, now: float) -> None:
        """Queue those whose time has come."""
        put_back, self._put_back = self._put_back, {}
        for item, urgent in put_back.items():
            (self.request if urgent else self._request_routine)(item)
        for item in self._idle_edges.take(now):
            self._last_idle[item] = now
            self._everything.add(item)
            self.request(item)
        for item in self._deadlines.take(now):
            self.request(item)
        for item in self._routine_deadlines.take(now):
            self._request_routine(item)

    def take(self) -> tuple[T, bool]:
        """The next one, and whether all of its files are to be read."""
        lane = self._urgent or self._routine
        del lane[item := next(iter(lane))]
        self._routine_deadlines.set(item, math.inf)
        everything = item in self._everything
        self._everything.discard(item)
        return item, everything

    def put_back(self, item: T, *, urgent: bool) -> None:
        """It has more to read. It goes last, and not before `advance`, so that a long read starves nobody."""
        self._put_back[item] = urgent
        self._wake()

    def _request_routine(self, item: T) -> None:
        if item not in self._urgent:
            self._routine[item] = None
        self._wake()
