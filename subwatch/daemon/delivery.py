"""Deliver the journal's events somewhere: in order, at least once, from a cursor that survives a crash."""

import asyncio
import itertools
from typing import Protocol

from subwatch.daemon.journal import Journal
from subwatch.errors import CursorPruned
from subwatch.events import Event, WatcherWarning
from subwatch.watcher import Watcher

FIRST_DELAY, LONGEST_DELAY = 1.0, 10.0
_WARN_AT = 3


class DeliveryFailed(Exception):
    """Its message is logged and sent, so it must hold no secret."""


class Sink(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def attempts(self) -> int | None:
        """How often to try an event before passing it over. None: for ever."""

    def wants(self, event: Event) -> bool: ...

    async def send(self, event: Event) -> None:
        """Raises `DeliveryFailed`."""

    async def close(self) -> None: ...


class Delivery:
    def __init__(self, sink: Sink, journal: Journal) -> None:
        """Make this before the watcher opens, so that a new cursor starts before its first event."""
        self._sink, self._journal = sink, journal
        self._since = journal.cursor(sink.name)
        self._warning = f"{sink.name}_failed"

    async def run(self, watcher: Watcher) -> None:
        try:
            try:
                await self._deliver(watcher)
            except CursorPruned as pruned:
                message = f"--{self._sink.name} was off for longer than events are kept: {pruned}."
                await watcher.warn("cursor_pruned", message, "Those events cannot be delivered. The rest follow.")
                self._since = pruned.oldest
                await self._deliver(watcher)
        finally:
            await self._sink.close()

    async def _deliver(self, watcher: Watcher) -> None:
        async for event in watcher.events(since=self._since):
            if self._sink.wants(event):
                await self._send(event, watcher)
            assert event.seq
            await self._journal.advance(self._sink.name, event.seq)

    async def _send(self, event: Event, watcher: Watcher) -> None:
        sink, delay = self._sink, FIRST_DELAY
        # A warning about a failure to deliver our own warning would be the next to fail, without end.
        own = isinstance(event, WatcherWarning) and event.kind == self._warning
        for attempt in itertools.count(1):
            try:
                await sink.send(event)
                return
            except DeliveryFailed as error:
                what = f"--{sink.name} failed {attempt} times on event {event.seq} ({event.type}): {error}."
                if attempt == sink.attempts:
                    if not own:
                        await watcher.warn(
                            self._warning,
                            what,
                            f"It is passed over. `subwatch events --since {(event.seq or 1) - 1}` has it.",
                        )
                    return
                if sink.attempts is None and attempt == _WARN_AT and not own:
                    await watcher.warn(self._warning, what, "Nothing is lost: it is tried until it works.")
            await asyncio.sleep(delay)
            delay = min(2 * delay, LONGEST_DELAY)
