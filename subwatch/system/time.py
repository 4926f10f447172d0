"""Time, as something that can be handed in. `subwatch.testing.ManualClock` is the other kind."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from subwatch.system.notify import FileEvents

if sys.platform == "win32":
    from subwatch.system.windows import awake_time
else:
    from time import monotonic as awake_time


class Steppable(Protocol):
    """A watcher's loop, as a clock that is stepped by hand sees it."""

    @property
    def deadline(self) -> float: ...

    async def catch_up(self, *, look: bool) -> None:
        """Return once all that is due has been sent. With `look`, read everything first."""


class Clock:
    def now(self) -> float:
        """Awake time: it stands still while the machine is suspended, as a quiet window must."""
        return awake_time()

    def wall(self) -> float:
        return time.time()

    def wake_at(self, deadline: float, alarm: asyncio.Event) -> asyncio.TimerHandle | None:
        return asyncio.get_running_loop().call_later(deadline - self.now(), alarm.set)

    def stopwatch(self) -> float:
        """Real time, which only cuts long work into slices. Where the cuts fall must change no result."""
        return time.monotonic()

    async def breathe(self, seconds: float) -> None:
        """Pause, only to save work. A clock that is stepped by hand need not."""
        await asyncio.sleep(seconds)

    def file_events(
        self, changed: Callable[[set[str]], None], armed: Callable[[set[str]], None], failed: Callable[[str], None]
    ) -> "FileEvents":
        """They come in real time, so a clock that is stepped by hand may bring its own."""
        from subwatch.system.notify import FileEvents  # `subwatch wrap` has a clock too, and need not load watchfiles.

        return FileEvents(changed, armed, failed)

    @contextlib.contextmanager
    def driving(self, loop: Steppable) -> Iterator[None]:
        """Entered for as long as a watcher runs on this clock."""
        yield
