"""File events and the settle tick: what makes the loop look. Neither is ever a verdict."""

import asyncio
import math
from collections.abc import Callable, Hashable

from subwatch.system.mounts import silent_mount
from subwatch.system.time import Clock
from subwatch.warnings import Warnings


class Triggers:
    def __init__(self, clock: Clock, warnings: Warnings, tick: float, wake: Callable[[], None]) -> None:
        self._warnings, self._tick, self._wake = warnings, tick, wake
        self._events = clock.file_events(self._changed, self._changed, self._failed)
        self._paths: set[str] = set()
        self._is_polling = False
        self._wanted: dict[Hashable, dict[str, int]] = {}
        self._wanted_by: dict[str, dict[Hashable, None]] = {}
        self._inodes: dict[str, int] = {}
        self._watched: dict[str, int] = {}
        self._is_outdated = False
        self.had_news = False
        """Something happened since the last tick. Events can be lost, so one more tick is owed."""
        self.tick_at = math.inf

    @property
    def steady(self) -> asyncio.Event:
        return self._events.steady

    def check_mount(self, path: str) -> None:
        if kind := silent_mount(path):
            self._is_polling = True
            message = f"{path} is on a {kind} mount, which gives no file events. It is polled every {self._tick:g} s."
            self._warnings.say("no_file_events", message, "For prompt events, run subwatch where the CLI runs.")

    def want(self, owner: Hashable, folders: dict[str, int]) -> None:
        """These are now the folders, with their inodes, whose events matter to this owner."""
        old = self._wanted.pop(owner, {})
        if folders:
            self._wanted[owner] = folders
        if old is folders or old == folders:
            return
        for folder in old.keys() - folders.keys():
            del self._wanted_by[folder][owner]
            if not self._wanted_by[folder]:
                del self._wanted_by[folder], self._inodes[folder]
        for folder in folders:
            self._wanted_by.setdefault(folder, {})[owner] = None
        self._inodes |= folders
        self._is_outdated = True

    def take_paths(self) -> set[str]:
        paths, self._paths = self._paths, set()
        return paths

    def take_tick(self, now: float) -> bool:
        if now < self.tick_at:
            return False
        self.tick_at, self.had_news = math.inf, False
        self._events.retry()
        return True

    def arm(self, now: float, *, working: bool, unsettled: bool, attaching: bool) -> None:
        """Watch the folders that are wanted, and set the tick unless all is at rest.

        A watch can only be replaced whole. So while we are `attaching` to a crowd, the newcomers wait until they
        outnumber the rest. Each folder is looked at once its watch has begun, so nothing is missed.
        """
        self._events.hurry(working or self.had_news)
        may_wait = attaching and len(self._inodes) < 2 * len(self._watched)
        if self._is_outdated and not may_wait:
            self._watched = self._inodes.copy()
            self._is_outdated = False
        self._events.watch(self._watched)
        is_needed = working or unsettled or self.had_news or self._is_polling or self._events.unwatched
        if self.tick_at == math.inf and is_needed:
            self.tick_at = now + self._tick

    def close(self) -> None:
        self._events.close()

    def _changed(self, paths: set[str]) -> None:
        self._paths |= paths
        self._wake()

    def _failed(self, reason: str) -> None:
        message = f"A folder gives no file events ({reason!a}). It is looked at every {self._tick:g} s."
        self._warnings.say("no_file_events", message, "Run `subwatch doctor`, which looks for the cause.")
        self._wake()
