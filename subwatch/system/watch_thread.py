"""One run of watchfiles, on a thread of its own. Its folders are fixed, since watchfiles cannot add one."""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from typing import Protocol

import watchfiles

from subwatch.system.files import with_slashes

BUSY_STEP = 0.01
REST_STEP = 0.4


class Listener(Protocol):
    """Called on the event loop."""

    def on_armed(self, watch: "WatchThread") -> None: ...

    def on_changes(self, paths: set[str], deleted: set[str]) -> None: ...

    def on_failed(self, watch: "WatchThread", reason: str) -> None: ...


class WatchThread(threading.Thread):
    """watchfiles sleeps for a fixed step that nothing can cut short, then asks its stop event `is_set()`, and
    hands changes over the second time that it sees them. We give it a step of zero and sleep in `is_set()`,
    on every other call. So the step can change, stopping is prompt, and the first call says that it is armed.
    """

    def __init__(self, folders: set[str], listener: Listener, *, recursive: bool, step: float) -> None:
        super().__init__(name="subwatch-file-events", daemon=True)
        self.folders = set(folders)
        """Those that it can still be trusted with. Its owner takes out one that has been made again."""
        self._paths = tuple(folders)
        self._listener, self._recursive, self._step = listener, recursive, step
        self._loop = asyncio.get_running_loop()
        self._nudge = threading.Event()
        self._stop_at = math.inf
        self._calls = 0

    def covers(self, folder: str) -> bool:
        return folder in self.folders or (self._recursive and is_inside(folder, self.folders))

    def set_step(self, step: float) -> None:
        self._step = step
        self._nudge.set()

    def stop(self, after: float) -> None:
        self._stop_at = min(self._stop_at, time.monotonic() + after)
        self.set_step(BUSY_STEP)

    def is_set(self) -> bool:
        if self._calls == 0:
            self._tell(self._listener.on_armed, self)
        self._calls += 1
        if self._calls % 2 and self._nudge.wait(self._step):
            self._nudge.clear()
        return time.monotonic() >= self._stop_at

    def run(self) -> None:
        try:
            for changes in watchfiles.watch(
                *self._paths,
                watch_filter=None,
                debounce=0,
                step=0,
                stop_event=self,
                rust_timeout=0,
                force_polling=False,
                recursive=self._recursive,
                debug=False,
                ignore_permission_denied=False,  # It would also hide that inotify's limit is reached.
            ):
                self._calls = 2
                deleted = {with_slashes(path) for change, path in changes if change is watchfiles.Change.deleted}
                self._tell(self._listener.on_changes, {with_slashes(path) for _, path in changes}, deleted)
        except Exception as error:  # A missing folder, a name that is not UTF-8, inotify's limits.
            self._tell(self._listener.on_failed, self, str(error))

    def _tell(self, callback: Callable[..., None], *arguments: object) -> None:
        try:
            self._loop.call_soon_threadsafe(callback, *arguments)
        except RuntimeError:  # The host closed its loop without closing us.
            self._stop_at = 0


def is_inside(path: str, folders: set[str]) -> bool:
    return any(path.startswith(folder.rstrip("/") + "/") for folder in folders)
