"""Hear of appends to files that their writer holds open.

On macOS, FSEvents tells of those only when the file is closed. kqueue tells at once, but needs a descriptor for each
file. Elsewhere the folder's events are enough, and this does nothing.
"""

import asyncio
import contextlib
import os
import select
import sys
from collections.abc import Callable, Collection
from typing import Any

IS_NEEDED = sys.platform == "darwin"

_select: Any = select
"""Type checkers know of kqueue only where it exists."""


class Appends:
    """Calls `changed` on the event loop, with the files that have grown."""

    def __init__(self, changed: Callable[[list[str]], None]) -> None:
        self._changed = changed
        self._descriptors: dict[str, int] = {}
        self._queue: Any = None

    def watch(self, paths: Collection[str]) -> None:
        """Watch these and no others. With none, it holds nothing open."""
        if not IS_NEEDED:
            return
        for path in self._descriptors.keys() - paths:
            os.close(self._descriptors.pop(path))  # That takes it out of the queue.
        for path in set(paths) - self._descriptors.keys():
            with contextlib.suppress(OSError):  # It has moved, or descriptors have run out. The settle tick remains.
                self._add(path)
        if self._queue and not self._descriptors:
            self._loop.remove_reader(self._queue.fileno())
            self._queue.close()
            self._queue = None

    def _add(self, path: str) -> None:
        if self._queue is None:
            self._queue = _select.kqueue()
            self._loop = asyncio.get_running_loop()
            self._loop.add_reader(self._queue.fileno(), self._read)
        descriptor = self._descriptors[path] = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        flags = _select.KQ_EV_ADD | _select.KQ_EV_CLEAR
        self._queue.control([_select.kevent(descriptor, _select.KQ_FILTER_VNODE, flags, _select.KQ_NOTE_WRITE)], 0)
        self._loop.call_soon(self._changed, [path])  # It may have grown before the watch began.

    def _read(self) -> None:
        grown = {event.ident for event in self._queue.control(None, len(self._descriptors), 0)}
        self._changed([path for path, descriptor in self._descriptors.items() if descriptor in grown])
