"""Learn that a process has exited, without polling where the system can tell us."""

import asyncio
import os
from collections.abc import Callable

from subwatch.system.process import exit_descriptor, is_running


def _most_descriptors() -> int:
    """The descriptors are the host's, so take only a share of them."""
    return os.sysconf("SC_OPEN_MAX") // 4 if hasattr(os, "sysconf") else 0


class Exits:
    """Calls back on the event loop, once, when a process that it follows is gone."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._followed: dict[object, tuple[int, str, Callable[[], None]]] = {}
        self._descriptors: dict[object, int] = {}

    @property
    def needs_probing(self) -> bool:
        return len(self._followed) > len(self._descriptors)

    def follow(self, key: object, pid: int, start: str, gone: Callable[[], None]) -> None:
        self.forget(key)
        self._followed[key] = pid, start, gone
        if len(self._descriptors) < _most_descriptors() and (descriptor := exit_descriptor(pid)) is not None:
            self._descriptors[key] = descriptor
            self._loop.add_reader(descriptor, self._exited, key)
        # Only now: the pid may have changed hands before the descriptor was opened.
        if not is_running(pid, start):
            self._exited(key)

    def forget(self, key: object) -> None:
        self._followed.pop(key, None)
        if (descriptor := self._descriptors.pop(key, None)) is not None:
            self._loop.remove_reader(descriptor)
            os.close(descriptor)

    def probe(self) -> None:
        """Check them all now. It is the only check for those that have no descriptor."""
        for key, (pid, start, _) in list(self._followed.items()):
            if not is_running(pid, start):
                self._exited(key)

    def close(self) -> None:
        for key in list(self._followed):
            self.forget(key)

    def _exited(self, key: object) -> None:
        if followed := self._followed.get(key):
            self.forget(key)
            followed[2]()
