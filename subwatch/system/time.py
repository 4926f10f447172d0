"""Time, as something that can be handed in. `subwatch.testing.ManualClock` is the other kind."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from typing import Protocol


class Steppable(Protocol):
    """A watcher's loop, as a clock that is stepped by hand sees it."""

    @property
    def deadline(self) -> float: ...

    async def catch_up(self, *, look: bool) -> None:
        """Return once all that is due has been sent. With `look`, read everything first."""


class Clock:
    def now(self) -> float:
        """Awake time: it stands still while the machine is suspended, as a quiet window must."""
        return time.monotonic()

    def wall(self) -> float:
        return time.time()

    def wake_at(self, deadline: float, alarm: asyncio.Event) -> asyncio.TimerHandle | None:
        return asyncio.get_running_loop().call_later(deadline - self.now(), alarm.set)

    @contextlib.contextmanager
    def driving(self, loop: Steppable) -> Iterator[None]:
        """Entered for as long as a watcher runs on this clock."""
        yield
