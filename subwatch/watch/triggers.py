"""File events and the settle tick: what makes the loop look. Neither is ever a verdict."""

import asyncio
import math
from collections.abc import Callable

from subwatch.system.mounts import silent_mount
from subwatch.system.time import Clock
from subwatch.watch.troubles import Troubles


class Triggers:
    def __init__(self, clock: Clock, troubles: Troubles, tick: float, wake: Callable[[], None]) -> None:
        self._troubles, self._tick, self._wake = troubles, tick, wake
        self._events = clock.file_events(self._changed, self._changed, self._failed)
        self._paths: set[str] = set()
        self._silent = False
        self._parts: list[dict[str, int]] = []
        self._folders: dict[str, int] = {}
        self.lively = False
        """Something happened since the last tick. Events can be lost, so one more tick is owed."""
        self.tick_at = math.inf

    @property
    def steady(self) -> asyncio.Event:
        return self._events.steady

    def check_mount(self, path: str) -> None:
        if kind := silent_mount(path):
            self._silent = True
            message = f"{path} is on a {kind} mount, which gives no file events. It is polled every {self._tick:g} s."
            self._troubles.say("no_file_events", message, "For prompt events, run subwatch where the CLI runs.")

    def take_paths(self) -> set[str]:
        paths, self._paths = self._paths, set()
        return paths

    def take_tick(self, now: float) -> bool:
        if now < self.tick_at:
            return False
        self.tick_at, self.lively = math.inf, False
        self._events.retry()
        return True

    def arm(self, parts: list[dict[str, int]], now: float, *, working: bool, unsettled: bool) -> None:
        """Watch these folders, and set the tick unless all is at rest."""
        if len(parts) != len(self._parts) or any(new is not old for new, old in zip(parts, self._parts, strict=True)):
            folders = {path: inode for part in parts for path, inode in part.items()}
            self._parts, self._folders = parts, self._folders if folders == self._folders else folders
        self._events.hurry(working or self.lively)
        self._events.watch(self._folders)
        if self.tick_at == math.inf and (working or unsettled or self.lively or self._silent or self._events.unwatched):
            self.tick_at = now + self._tick

    def close(self) -> None:
        self._events.close()

    def _changed(self, paths: set[str]) -> None:
        self._paths |= paths
        self._wake()

    def _failed(self, reason: str) -> None:
        message = f"File events are unavailable ({reason!a}). Files are polled every {self._tick:g} s."
        self._troubles.say("no_file_events", message, "Run `subwatch doctor`, which looks for the cause.")
        self._wake()
