"""A clock that moves only when it is told to."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator

from subwatch.system.files import with_slashes
from subwatch.system.notify import FileEvents
from subwatch.system.time import Clock, Steppable
from subwatch.testing.file_events import SimulatedFileEvents

_CONSUMER_TURNS = 10


class ManualClock(Clock):
    """Give the same one to a `Watcher` and to a `SimulatedClaude`.

    With `look=False`, a watcher reads only what its own triggers lead it to: the simulator's writes in the folders
    that it watches, the exits of processes, and its timers.
    """

    def __init__(self, *, look: bool = True) -> None:
        self._look = look
        self._now = 0.0
        self._stopwatch = 0.0
        self._epoch = float(int(time.time()))
        self._loops: list[Steppable] = []
        self._file_events: list[SimulatedFileEvents] = []
        self.before_each_step: list[Callable[[], None]] = []
        """With these the simulator's processes act on their signals."""

    async def advance(self, seconds: float = 0) -> None:
        """Let each watcher see what has been written, let time pass, and return once its events are delivered."""
        if seconds < 0:
            raise ValueError("time does not go back; jump() moves the wall clock")
        end = self._now + seconds
        await self._catch_up(look=self._look)
        while (due := min((loop.deadline for loop in self._loops), default=float("inf"))) <= end + 1e-9:
            self._now = max(self._now, due)
            await self._catch_up(look=False)
        self._now = max(self._now, end)

    def stall(self, seconds: float) -> None:
        """Let time pass with no watcher running, as when a host blocks its event loop."""
        self._now += seconds

    def jump(self, seconds: float) -> None:
        """Set the wall clock forward or back. No awake time passes, as in a suspend."""
        self._epoch += seconds

    async def _catch_up(self, *, look: bool) -> None:
        for act in list(self.before_each_step):
            act()
        while True:
            for events in self._file_events:
                events.deliver()
            for loop in list(self._loops):
                try:
                    await loop.catch_up(look=look)
                except Exception:
                    if loop in self._loops:  # Otherwise its watcher has been closed meanwhile.
                        raise
            if not any(events.waiting for events in self._file_events):  # A watcher may have begun new watches.
                break
        for _ in range(_CONSUMER_TURNS):
            await asyncio.sleep(0)

    def now(self) -> float:
        return self._now

    def wall(self) -> float:
        return self._epoch + self._now

    def stopwatch(self) -> float:
        """It counts its readings, so that the load on the machine does not decide where work is cut into slices."""
        self._stopwatch += 1e-5
        return self._stopwatch

    def wake_at(self, deadline: float, alarm: asyncio.Event) -> None:
        return None

    async def breathe(self, seconds: float) -> None:
        return None

    def file_events(
        self, changed: Callable[[set[str]], None], armed: Callable[[set[str]], None], failed: Callable[[str], None]
    ) -> FileEvents:
        if self._look:
            return super().file_events(changed, armed, failed)
        self._file_events.append(events := SimulatedFileEvents(changed, armed, failed))
        return events

    def file_changed(self, path: str) -> None:
        """The simulator says this of all that it writes, makes, moves or removes."""
        for events in self._file_events:
            events.notice(with_slashes(path))

    @contextlib.contextmanager
    def driving(self, loop: Steppable) -> Iterator[None]:
        self._loops.append(loop)
        try:
            yield
        finally:
            self._loops.remove(loop)
