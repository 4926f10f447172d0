"""File events for a changing set of folders. An event only ever says "look here".

A watch cannot be changed, only replaced, at a cost that grows with its folders. So on Linux a large set is split
between a watch that stays and a small one for the newcomers. On macOS, where each folder would restart the stream
of events, one recursive watch covers the outermost folders, and what it reports about unwanted ones is dropped.
So too on Windows, where a watch on a folder would keep the CLI from moving any folder above it.
"""

import asyncio
import os
import sys
from collections.abc import Callable
from typing import NamedTuple

from subwatch.system.files import real_path
from subwatch.system.watch_thread import BUSY_STEP, REST_STEP, WatchThread, is_inside

if sys.platform == "win32":
    from subwatch.system.windows import IS_WINE

    RECURSIVE = not IS_WINE  # Under wine a recursive watch hears nothing from folders that are already there.
else:
    RECURSIVE = sys.platform == "darwin"

FEW = 64
"""A watch on this many folders is replaced in under a millisecond."""
_OVERLAP = 0.05
_TRIES = 5


class FileEvents:
    """Watches folders, but not the folders in them, and calls back on the event loop.

    `changed` gets paths that changed. `armed` gets folders in which something may have happened with no event:
    their watch has just begun, or they have gone. `failed` gets the reason why a folder is in `unwatched`.
    """

    def __init__(
        self, changed: Callable[[set[str]], None], armed: Callable[[set[str]], None], failed: Callable[[str], None]
    ) -> None:
        self._changed, self._armed, self._failed = changed, armed, failed
        self._wanted: dict[str, int] = {}
        self._names = _Names()
        self._missing: set[str] = set()
        self._fresh: set[str] = set()
        self._outdated = False
        self._live: list[WatchThread] = []
        """The larger comes first."""
        self._arming: _Arming | None = None
        self._threads: list[WatchThread] = []
        self._failures = 0
        self._step = REST_STEP
        self.unwatched: dict[str, str] = {}
        """The folders that give no events until a `retry` succeeds, each with the reason."""
        self.steady = asyncio.Event()
        """Set while no watch is being armed."""
        self.steady.set()

    def watch(self, folders: dict[str, int]) -> None:
        """`folders` maps each path to its inode, since a folder that is made again needs a new watch."""
        if folders != self._wanted:
            for folder in {folder for folder, _ in folders.items() ^ self._wanted.items()}:
                (self._admit if folder in folders else self._drop)(folder)
            self._wanted = dict(folders)
        for folder in [folder for folder in self._missing if os.path.isdir(folder)]:
            self._admit(folder)
        self._arm()

    def retry(self) -> None:
        self._failures = 0
        for folder in list(self.unwatched):
            self._admit(folder)
        self._arm()

    def hurry(self, busy: bool) -> None:
        if (step := BUSY_STEP if busy else REST_STEP) != self._step:
            self._step = step
            for thread in self._threads:
                thread.set_step(step)

    def close(self) -> None:
        self._live, self._arming, self._names, self._outdated = [], None, _Names(), False
        for thread in self._threads:
            thread.stop(after=0)
        for thread in self._threads:
            thread.join()

    # Which folders can be watched

    def _admit(self, folder: str) -> None:
        """Have a folder watched anew. No earlier watch counts: it may be on one that was deleted since."""
        self._drop(folder)
        if spelling := self._check(folder):
            self._names.add(folder, spelling)
            self._fresh.add(folder)
            for thread in self._threads:
                thread.folders.discard(spelling)

    def _drop(self, folder: str) -> None:
        self._names.remove(folder)
        self._missing.discard(folder)
        self._fresh.discard(folder)
        self.unwatched.pop(folder, None)
        self._outdated = True

    def _check(self, folder: str) -> str | None:
        """How events spell a folder. One that would fail a whole watch is set aside."""
        try:
            os.scandir(folder).close()
            return os.fsencode(real_path(folder)).decode()
        except (FileNotFoundError, NotADirectoryError):
            self._drop(folder)
            self._missing.add(folder)
            self._fresh.add(folder)
        except OSError as error:
            self._give_up(folder, f"{folder}: {error.strerror}")
        except UnicodeError:
            self._give_up(folder, f"{folder}: the name is not UTF-8")
        return None

    def _give_up(self, folder: str, reason: str) -> None:
        self._drop(folder)
        self.unwatched[folder] = reason
        self._failed(reason)

    # Replacing watches

    def _arm(self) -> None:
        if self._arming or not self._outdated:
            return
        self._outdated = False
        kept, rest = self._plan()
        fresh, self._fresh = self._fresh, set()
        if rest:
            self.steady.clear()
            thread = WatchThread(rest, self, recursive=RECURSIVE, step=self._step)
            self._arming = _Arming(thread, kept, fresh)
            self._threads = [*(other for other in self._threads if other.is_alive()), thread]
            thread.start()
        else:
            self._go_on_with(kept, fresh)

    def _plan(self) -> tuple[list[WatchThread], set[str]]:
        """The watches that stay, and the folders that need a new one."""
        needed = _outermost(self._names.spellings) if RECURSIVE else self._names.spellings
        kept: list[WatchThread] = []
        for watch in self._live:
            rest = needed - watch.folders
            mostly_needed = 2 * (len(needed) - len(rest)) > len(watch.folders) > FEW
            if watch.folders == needed or (mostly_needed and len(rest) <= FEW and not kept):
                kept.append(watch)
                needed = rest
        return kept, needed

    def _go_on_with(self, watches: list[WatchThread], fresh: set[str]) -> None:
        for old in self._live:
            if old not in watches:
                old.stop(after=_OVERLAP)  # Stopping discards events that it has not yet handed over.
        self._live = watches
        self.steady.set()
        if fresh:
            self._armed(fresh)

    # What the threads report

    def on_armed(self, watch: WatchThread) -> None:
        if (arming := self._arming) and watch is arming.thread:
            self._arming = None
            self._go_on_with([*(kept for kept in arming.kept if kept in self._live), watch], arming.fresh)
            self._arm()

    def on_changes(self, paths: set[str], deleted: set[str]) -> None:
        named = self._names.as_asked(paths)
        for folder in self._names.folders_at(deleted):
            self._admit(folder)  # Made again, it may get the same inode.
        if named:
            self._changed(named)
        self._arm()

    def on_failed(self, watch: WatchThread, reason: str) -> None:
        if self._arming and watch is self._arming.thread:
            self._fresh |= self._arming.fresh & self._wanted.keys()
            self._arming = None
        elif watch in self._live:
            self._live.remove(watch)
            self._fresh |= self._uncovered()
        else:
            return
        self._outdated = True
        to_blame = [folder for folder in self._names.folders_at(watch.folders) if not self._check(folder)]
        if not to_blame and all(os.path.isdir(spelling.encode()) for spelling in watch.folders):
            self._failures += 1
        if self._failures < _TRIES:
            self._arm()
        elif not self._arming:
            self._go_without(reason)

    def _go_without(self, reason: str) -> None:
        """No new watch can be had. Those that there are go on."""
        fresh, self._fresh = self._fresh, set()
        for folder in self._uncovered():
            self._give_up(folder, reason)
        self._outdated = False
        self._go_on_with(self._live, fresh)

    def _uncovered(self) -> set[str]:
        spellings = self._names.spellings
        return self._names.folders_at({s for s in spellings if not any(watch.covers(s) for watch in self._live)})


class _Arming(NamedTuple):
    """A watch that has been started, those that stay beside it, and the folders to report once it is armed."""

    thread: WatchThread
    kept: list[WatchThread]
    fresh: set[str]


class _Names:
    """Between the paths that we were given and the real ones, which events name. Several can lead to one folder."""

    def __init__(self) -> None:
        self._spelling: dict[str, str] = {}
        self._folders: dict[str, set[str]] = {}

    @property
    def spellings(self) -> set[str]:
        return set(self._folders)

    def add(self, folder: str, spelling: str) -> None:
        self._spelling[folder] = spelling
        self._folders.setdefault(spelling, set()).add(folder)

    def remove(self, folder: str) -> None:
        if spelling := self._spelling.pop(folder, None):
            self._folders[spelling].remove(folder)
            if not self._folders[spelling]:
                del self._folders[spelling]

    def folders_at(self, spellings: set[str]) -> set[str]:
        return {folder for spelling in spellings for folder in self._folders.get(spelling, ())}

    def as_asked(self, paths: set[str]) -> set[str]:
        """Those of an event's paths that are one of our folders or lie directly in one."""
        named = self.folders_at(paths)
        for path in paths:
            parent, _, name = path.rpartition("/")
            # A root, such as `/` or `C:/`, keeps its slash.
            for folder in self._folders.get(parent) or self._folders.get(parent + "/") or ():
                named.add(f"{folder.rstrip('/')}/{os.fsdecode(name.encode())}")
        return named


def _outermost(folders: set[str]) -> set[str]:
    outermost: set[str] = set()
    for folder in sorted(folders, key=len):
        if not is_inside(folder, outermost):
            outermost.add(folder)
    return outermost
