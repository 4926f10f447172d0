"""A host's watcher, with a journal, that can be stopped and started again."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from canary.sandbox import Sandbox
from canary.waiting import comes_true
from subwatch import (
    Event,
    Journal,
    SessionSettled,
    SubagentCompleted,
    SubwatchError,
    WatcherWarning,
    Windows,
)

_E = TypeVar("_E")
_LAST_WORD = "canary"


class Observer:
    def __init__(self, box: Sandbox, state_dir: Path, windows: Windows) -> None:
        self._box = box
        self._state_dir = state_dir
        self._windows = windows
        self._running = contextlib.ExitStack()
        self.events: list[Event] = []
        """Its journal, as far as that has been read."""

    def start(self) -> None:
        journal = self._running.enter_context(Journal(self._state_dir))
        reading = self._running.enter_context(contextlib.ExitStack())  # The reader ends after the watcher.
        self.watcher = self._box.watcher(journal=journal, windows=self._windows)
        self._running.enter_context(self.watcher)
        reader = threading.Thread(target=self._keep, args=[self.watcher.events(since=len(self.events))], daemon=True)
        reader.start()
        reading.callback(reader.join)

    def stop(self) -> None:
        self._running.close()

    def _keep(self, events: Iterator[Event]) -> None:
        with contextlib.suppress(SubwatchError):  # The watcher has closed.
            for event in events:
                self.events.append(event)

    def read_to_the_end(self) -> None:
        """Have all that it has said so far in `events`."""
        self.watcher.warn(_LAST_WORD, "The scenario is over.", "")
        assert comes_true(lambda: any(event.kind == _LAST_WORD for event in self.seen(WatcherWarning)))

    def seen(self, kind: type[_E]) -> list[_E]:
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def ending_ids(self) -> set[str]:
        return {event.id for event in self.events if isinstance(event, SessionSettled | SubagentCompleted)}

    @property
    def warnings(self) -> list[WatcherWarning]:
        return [event for event in self.seen(WatcherWarning) if event.kind != _LAST_WORD]
