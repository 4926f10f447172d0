"""Deliver the journal's events somewhere: at least once, from a cursor that survives a crash."""

import asyncio
import contextlib
import itertools
from typing import Protocol

from subwatch.daemon.journal import Journal
from subwatch.daemon.set_aside import SetAside
from subwatch.errors import CursorPruned
from subwatch.events import Event, WatcherWarning
from subwatch.watcher import Watcher

FIRST_DELAY = 1.0
_LONGEST_IN_LINE, _LONGEST_ASIDE = 10.0, 3600.0
_WARN_AT = 3
_UNWANTED_AT_ONCE = 100


class DeliveryFailed(Exception):
    """Its message is logged and sent, so it must hold no secret."""


class Sink(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def quick_tries(self) -> int | None:
        """How often to try an event before it is set aside, so that others go on. None: they wait for it."""

    async def open(self, watcher: Watcher, journal: Journal) -> None:
        """Called before the first event."""

    def wants(self, event: Event) -> bool: ...

    async def send(self, event: Event) -> None:
        """Raises `DeliveryFailed`."""

    async def close(self) -> None: ...


def delay_after(failures: int, longest: float) -> float:
    return min(FIRST_DELAY * 2.0 ** min(failures - 1, 64), longest)


class Delivery:
    def __init__(self, sink: Sink, journal: Journal) -> None:
        """Make this before the watcher opens, so that a new cursor starts before its first event."""
        self._sink, self._journal = sink, journal
        self._since = journal.cursor(sink.name)
        self._aside = SetAside(journal, sink.name)
        self._one_at_a_time = asyncio.Lock()
        self._warning = f"{sink.name}_failed"
        self._stopping = asyncio.Event()
        self._between_retries = asyncio.Event()
        self._last_failure: DeliveryFailed | None = None

    async def run(self, watcher: Watcher) -> None:
        """Return once the watcher has closed and its last event is dealt with."""
        await self._sink.open(watcher, self._journal)
        tasks = [asyncio.create_task(work(watcher)) for work in (self._deliver, self._retry)]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
            await self._between_retries.wait()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self._sink.close()

    def hurry(self) -> None:
        """The watcher is about to close. Cut each pause short, and ask nothing more of it."""
        self._stopping.set()

    def left_over(self) -> str | None:
        """What has not been delivered, in words."""
        first = self._journal.cursor(self._sink.name) + 1
        last = self._journal.last_seq
        parts = []
        if first <= last:
            parts.append(f"event {first}" if first == last else f"events {first} to {last}")
        if aside := len(self._journal.set_aside(self._sink.name)):
            parts.append(f"{aside} that kept failing")
        if not parts:
            return None
        why = f" Its last failure: {self._last_failure}." if self._last_failure else ""
        return f"--{self._sink.name} has not dealt with {' and '.join(parts)}.{why}"

    async def _deliver(self, watcher: Watcher) -> None:
        try:
            await self._deliver_from(self._since, watcher)
        except CursorPruned as pruned:
            message = f"--{self._sink.name} was off for longer than events are kept: {pruned}."
            await watcher.warn("cursor_pruned", message, "Those events cannot be delivered. The rest follow.")
            await self._deliver_from(pruned.oldest, watcher)

    async def _deliver_from(self, since: int, watcher: Watcher) -> None:
        async for event in watcher.events(since=since):
            assert event.seq
            if wanted := self._sink.wants(event):
                await self._send(event, watcher)
            if wanted or event.seq % _UNWANTED_AT_ONCE == 0 or event.seq == self._journal.last_seq:
                await self._journal.advance(self._sink.name, event.seq)

    async def _send(self, event: Event, watcher: Watcher) -> None:
        assert event.seq
        if event.seq in self._aside:  # The last daemon died before it had moved the cursor on.
            return
        for failures in itertools.count(1):
            if (error := await self._try(event)) is None:
                return
            if failures == self._sink.quick_tries:
                await self._aside.put(event.seq, failures, delay_after(failures, _LONGEST_ASIDE))
                remedy = "Nothing is lost: later events go on, and this one is tried again, less and less often."
                await self._warn(watcher, event, failures, error, remedy)
                return
            if self._sink.quick_tries is None and failures == _WARN_AT:
                await self._warn(watcher, event, failures, error, "Nothing is lost: it is tried until it works.")
            await self._pause(delay_after(failures, _LONGEST_IN_LINE))

    async def _pause(self, seconds: float) -> None:
        if self._stopping.is_set():
            await asyncio.sleep(min(seconds, FIRST_DELAY))
            return
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._stopping.wait(), seconds)

    async def _retry(self, watcher: Watcher) -> None:
        while True:
            self._between_retries.set()
            seq, failures = await self._aside.next_due()
            if self._stopping.is_set():  # It stays in the journal's notes, for the next start.
                continue
            self._between_retries.clear()
            if (event := await _stored(seq, watcher)) is None:
                message = f"--{self._sink.name} failed {failures} times on event {seq}, which is now too old to keep."
                await watcher.warn("delivery_expired", message, "It will not be tried again.")
            if event and self._sink.wants(event) and await self._try(event):
                await self._aside.put(seq, failures + 1, delay_after(failures + 1, _LONGEST_ASIDE))
            else:
                await self._aside.remove(seq)

    async def _try(self, event: Event) -> DeliveryFailed | None:
        async with self._one_at_a_time:  # It is fair, so new events and old ones take turns.
            try:
                await self._sink.send(event)
            except DeliveryFailed as error:
                self._last_failure = error
                return error
        return None

    async def _warn(self, watcher: Watcher, event: Event, failures: int, error: DeliveryFailed, remedy: str) -> None:
        # A warning about a failure to deliver our own warning would be the next to fail, without end.
        is_our_own = isinstance(event, WatcherWarning) and event.kind in (self._warning, "delivery_expired")
        if not is_our_own and not self._stopping.is_set():
            message = f"--{self._sink.name} failed {failures} times on event {event.seq} ({event.type}): {error}."
            await watcher.warn(self._warning, message, remedy)


async def _stored(seq: int, watcher: Watcher) -> Event | None:
    """Through the watcher, which keeps conversation text out if it was told to."""
    with contextlib.suppress(CursorPruned):
        return await anext(watcher.events(since=seq - 1))
    return None
