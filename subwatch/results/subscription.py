"""Hand every event to every subscriber. A slow one holds nobody up."""

import asyncio
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Self

from subwatch.errors import FellBehind
from subwatch.events import Event

BACKLOG = 10_000


class Subscription:
    def __init__(self, opening: Sequence[Event] = ()) -> None:
        self._events = deque(opening)
        self._arrived = asyncio.Event()
        self._end: BaseException | None = None

    def put(self, events: Sequence[Event]) -> None:
        if self._end is None and len(self._events) >= BACKLOG:
            self._end = FellBehind(
                f"this subscriber fell {BACKLOG} events behind, and later ones were not kept for it; "
                "read faster, or use a journal and events(since=...)"
            )
        elif self._end is None:
            self._events += events
        self._arrived.set()

    def finish(self, error: BaseException | None) -> None:
        self._end = self._end or error or StopAsyncIteration()
        self._arrived.set()

    def drain(self) -> Iterator[Event]:
        """What is left once the watcher has closed."""
        while self._events:
            yield self._events.popleft()
        if self._end and not isinstance(self._end, StopAsyncIteration):
            raise self._end

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while not self._events:
            if self._end:
                raise self._end
            self._arrived.clear()
            await self._arrived.wait()
        return self._events.popleft()


class Subscribers:
    def __init__(self) -> None:
        self._first: Subscription | None = Subscription()
        # One that its reader has walked away from goes with the last reference to it.
        self._all = weakref.WeakSet([self._first])

    def subscribe(self, opening: Callable[[], Sequence[Event]]) -> Subscription:
        """The first subscriber gets all that was sent before it came. A later one begins as an attach does."""
        subscription, self._first = self._first or Subscription(opening()), None
        self._all.add(subscription)
        return subscription

    def forget_first(self) -> None:
        self._first = None

    def put(self, events: Sequence[Event]) -> None:
        for subscription in self._all:
            subscription.put(events)

    def finish(self, error: BaseException | None) -> None:
        for subscription in self._all:
            subscription.finish(error)
