"""File events for a changing set of folders. An event only ever says "look here"."""

import asyncio
import os
import threading
import time
from collections.abc import Callable

import watchfiles

BUSY_STEP = 0.01
REST_STEP = 0.4
_OVERLAP = 0.05


class FileEvents:
    """Watches folders, not recursively, and calls back on the event loop.

    `changed` gets paths that changed. `armed` gets folders whose watch has just begun: what happened there
    before raised no event. `failed` gets the reason why there are no events until the next `watch`.
    """

    def __init__(
        self, changed: Callable[[set[str]], None], armed: Callable[[set[str]], None], failed: Callable[[str], None]
    ) -> None:
        self._changed, self._armed, self._failed = changed, armed, failed
        self._loop = asyncio.get_running_loop()
        self._wanted: dict[str, int] = {}
        self._deleted: set[str] = set()
        self._current: _Watch | None = None
        self._arming: _Watch | None = None
        self._watches: list[_Watch] = []
        self._step = REST_STEP
        self.steady = asyncio.Event()
        """Set while no watch is being armed."""
        self.steady.set()

    def watch(self, folders: dict[str, int]) -> None:
        """`folders` maps each path to its inode, since a folder that is made again needs a new watch."""
        self._wanted = folders
        if self._arming is None and (self._current is None or self._current.folders != folders or self._deleted):
            self.steady.clear()
            self._arming = _Watch(folders, self._step, self)
            self._arming.fresh = self._deleted | _new_in(folders, self._current)
            self._deleted = set()
            self._watches = [*(watch for watch in self._watches if watch.is_alive()), self._arming]
            self._arming.start()

    def hurry(self, busy: bool) -> None:
        if (step := BUSY_STEP if busy else REST_STEP) != self._step:
            self._step = step
            for watch in self._watches:
                watch.set_step(step)

    def close(self) -> None:
        self._current = self._arming = None
        for watch in self._watches:
            watch.stop(after=0)
        for watch in self._watches:
            watch.join()

    def _on_armed(self, watch: "_Watch") -> None:
        if watch is not self._arming:
            return
        old, self._current, self._arming = self._current, watch, None
        if old:
            old.stop(after=_OVERLAP)  # Stopping discards events that it has not yet handed over.
        self.steady.set()
        self._armed(watch.fresh)
        if self._wanted != watch.folders or self._deleted:
            self.watch(self._wanted)

    def _on_changes(self, paths: set[str], deleted: set[str]) -> None:
        self._deleted |= deleted & self._wanted.keys()  # Made again, it may get the same inode.
        self._changed(paths)

    def _on_failed(self, watch: "_Watch", reason: str) -> None:
        if watch not in (self._current, self._arming):
            return
        for broken in self._watches:
            broken.stop(after=0)
        self._current = self._arming = None
        self.steady.set()
        self._failed(reason)


def _new_in(folders: dict[str, int], old: "_Watch | None") -> set[str]:
    return {path for path, inode in folders.items() if old is None or old.folders.get(path) != inode}


class _Watch(threading.Thread):
    """One run of watchfiles, whose paths are fixed.

    watchfiles sleeps for a fixed step that nothing can cut short, then asks its stop event `is_set()`, and
    hands changes over the second time that it sees them. We give it a step of zero and sleep in `is_set()`,
    on every other call. So the step can change, stopping is prompt, and the first call says that it is armed.
    """

    def __init__(self, folders: dict[str, int], step: float, owner: FileEvents) -> None:
        super().__init__(name="subwatch-file-events", daemon=True)
        self.folders, self._step, self._owner = folders, step, owner
        self.fresh: set[str] = set()
        self._nudge = threading.Event()
        self._stop_at = float("inf")
        self._calls = 0

    def set_step(self, step: float) -> None:
        self._step = step
        self._nudge.set()

    def stop(self, after: float) -> None:
        self._stop_at = min(self._stop_at, time.monotonic() + after)
        self.set_step(BUSY_STEP)

    def is_set(self) -> bool:
        if self._calls == 0:
            self._tell(self._owner._on_armed, self)
        self._calls += 1
        if self._calls % 2 and self._nudge.wait(self._step):
            self._nudge.clear()
        return time.monotonic() >= self._stop_at

    def run(self) -> None:
        aliases: dict[str, list[str]] = {}  # Events name real paths.
        for folder in self.folders:
            aliases.setdefault(os.path.realpath(folder), []).append(folder)
        try:
            for changes in watchfiles.watch(
                *aliases,
                watch_filter=None,
                debounce=0,
                step=0,
                stop_event=self,
                rust_timeout=0,
                force_polling=False,
                recursive=False,
                debug=False,
                ignore_permission_denied=False,
            ):
                self._calls = 2
                deleted = {path for change, path in changes if change is watchfiles.Change.deleted}
                changed = {path for _, path in changes}
                self._tell(self._owner._on_changes, _as_watched(changed, aliases), _as_watched(deleted, aliases))
        except Exception as error:  # A missing folder, a name that is not UTF-8, inotify's limits.
            self._tell(self._owner._on_failed, self, str(error))

    def _tell(self, callback: Callable[..., None], *arguments: object) -> None:
        try:
            self._owner._loop.call_soon_threadsafe(callback, *arguments)
        except RuntimeError:  # The host closed its loop without closing us.
            self._stop_at = 0


def _as_watched(paths: set[str], aliases: dict[str, list[str]]) -> set[str]:
    named = {alias for path in paths for alias in aliases.get(path, ())}
    for folder, _, name in (path.rpartition("/") for path in paths):
        named.update(f"{alias.rstrip('/')}/{name}" for alias in aliases.get(folder or "/", ()))
    return named
