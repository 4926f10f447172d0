"""A clock that moves only when it is told to."""

import asyncio
import contextlib
import time
from collections.abc import Iterator

from subwatch.system.time import Clock, Steppable

_CONSUMER_TURNS = 10


class ManualClock(Clock):
    """Give the same one to a `Watcher` and to a `SimulatedClaude`."""

    def __init__(self) -> None:
        self._now = 0.0
        self._epoch = float(int(time.time()))
        self._loops: list[Steppable] = []

    async def advance(self, seconds: float = 0) -> None:
        """Let each watcher see what has been written, let time pass, and return once its events are delivered."""
        if seconds < 0:
            raise ValueError("time does not go back; jump() moves the wall clock")
        end = self._now + seconds
        await self._catch_up(look=True)
        while (due := min((loop.deadline for loop in self._loops), default=float("inf"))) <= end + 1e-9:
            self._now = max(self._now, due)
            await self._catch_up(look=False)
        self._now = max(self._now, end)

    def jump(self, seconds: float) -> None:
        """Set the wall clock forward or back. No awake time passes, as in a suspend."""
        self._epoch += seconds

    async def _catch_up(self, *, look: bool) -> None:
        for loop in list(self._loops):
            await loop.catch_up(look=look)
        for _ in range(_CONSUMER_TURNS):
            await asyncio.sleep(0)

    def now(self) -> float:
        return self._now

    def wall(self) -> float:
        return self._epoch + self._now

    def wake_at(self, deadline: float, alarm: asyncio.Event) -> None:
        return None

    @contextlib.contextmanager
    def driving(self, loop: Steppable) -> Iterator[None]:
        self._loops.append(loop)
        try:
            yield
        finally:
            self._loops.remove(loop)
