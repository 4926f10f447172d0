"""File events that come from the simulator, and not from the operating system."""

import asyncio
import os
from collections.abc import Callable

from subwatch.system.notify import FileEvents


class SimulatedFileEvents(FileEvents):
    """Tells of the same changes as inotify would, but only when it is asked to, and with no thread."""

    def __init__(
        self, changed: Callable[[set[str]], None], armed: Callable[[set[str]], None], failed: Callable[[str], None]
    ) -> None:
        super().__init__(changed, armed, failed)
        self._loop = asyncio.get_running_loop()
        self._folders: dict[str, int] = {}
        self._new_folders: set[str] = set()
        self._paths: set[str] = set()

    @property
    def waiting(self) -> bool:
        return bool(self._new_folders or self._paths)

    def watch(self, folders: dict[str, int]) -> None:
        self._new_folders |= {path for path, inode in folders.items() if self._folders.get(path) != inode}
        self._folders = dict(folders)

    def close(self) -> None:
        self._folders, self._new_folders, self._paths = {}, set(), set()

    def notice(self, path: str) -> None:
        if path in self._folders or os.path.dirname(path) in self._folders:
            self._paths.add(path)

    def deliver(self) -> None:
        """From any thread."""
        folders, self._new_folders = self._new_folders, set()
        paths, self._paths = self._paths, set()
        if folders:
            self._loop.call_soon_threadsafe(self._armed, folders)
        if paths:
            self._loop.call_soon_threadsafe(self._changed, paths)
