"""Learn that a process has exited, without polling where the system can tell us."""

import asyncio
import contextlib
import os
import selectors
import sys
from collections.abc import Callable
from typing import NamedTuple

from subwatch.system.process import exit_descriptor, is_running

PROBE_EVERY = 0.5
"""Seconds between two looks at a process that has no exit descriptor."""


class _Followed(NamedTuple):
    pid: int
    start: str
    gone: Callable[[], None]


def _most_descriptors() -> int:
    """The descriptors are the host's, so take only a share of them. Windows has none for exits."""
    return 0 if sys.platform == "win32" else os.sysconf("SC_OPEN_MAX") // 4


class Exits:
    """Calls back on the event loop, once, when a process that it follows is gone."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._followed: dict[object, _Followed] = {}
        self._descriptors: dict[object, int] = {}
        self._selector: selectors.DefaultSelector | None = None
        self._timer: asyncio.TimerHandle | None = None

    def follow(self, key: object, pid: int, start: str, gone: Callable[[], None]) -> None:
        self.forget(key)
        self._followed[key] = _Followed(pid, start, gone)
        if len(self._descriptors) < _most_descriptors():
            with contextlib.suppress(OSError):  # The host has used its descriptors up.
                self._open_descriptor(key, pid)
        # Only now: the pid may have changed hands before the descriptor was opened.
        self._probe(key)
        self._keep_probing()

    def forget(self, key: object) -> None:
        self._followed.pop(key, None)
        if (descriptor := self._descriptors.pop(key, None)) is not None:
            assert self._selector
            self._selector.unregister(descriptor)
            os.close(descriptor)

    def probe(self) -> None:
        """Report now all that have gone. An open descriptor cannot be mistaken, so it alone speaks for its process."""
        self.read_descriptors()
        if len(self._followed) > len(self._descriptors):
            for key in [key for key in self._followed if key not in self._descriptors]:
                self._probe(key)

    def probe_one(self, key: object) -> None:
        if key in self._descriptors:
            self.read_descriptors()
        else:
            self._probe(key)

    def close(self) -> None:
        for key in list(self._followed):
            self.forget(key)
        if self._timer:
            self._timer.cancel()
        if self._selector:
            self._loop.remove_reader(self._selector.fileno())
            self._selector.close()
        self._timer = self._selector = None

    def _open_descriptor(self, key: object, pid: int) -> None:
        if self._selector is None:
            self._selector = selectors.DefaultSelector()
            self._loop.add_reader(self._selector.fileno(), self.read_descriptors)
        if (descriptor := exit_descriptor(pid)) is not None:
            self._selector.register(descriptor, selectors.EVENT_READ, (key, self._followed[key]))
            self._descriptors[key] = descriptor

    def read_descriptors(self) -> None:
        for ready, _ in self._selector.select(0) if self._selector else ():
            key, followed = ready.data
            if self._followed.get(key) is followed:  # An earlier callback may have given the key another process.
                self._exited(key)

    def _probe(self, key: object) -> None:
        if (followed := self._followed.get(key)) and not is_running(followed.pid, followed.start):
            self._exited(key)

    def _keep_probing(self) -> None:
        if self._timer is None and len(self._followed) > len(self._descriptors):
            self._timer = self._loop.call_later(PROBE_EVERY, self._on_timer)

    def _on_timer(self) -> None:
        self._timer = None
        self._keep_probing()
        self.probe()

    def _exited(self, key: object) -> None:
        gone = self._followed[key].gone
        self.forget(key)
        gone()
