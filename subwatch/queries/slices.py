"""Run a source's long search without holding up the host's event loop."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import TypeVar

from subwatch.loop.reading import SLICE
from subwatch.system.time import Clock

T = TypeVar("T")


async def in_slices(clock: Clock, items: Iterator[T | None]) -> AsyncIterator[T]:
    """Yield a search's items, and let others run between them. An item of None is only a chance to pause.

    If the disk fails, the search ends with what it has found.
    """
    pause_at = clock.stopwatch() + SLICE
    with contextlib.suppress(OSError):
        for item in items:
            if item is not None:
                yield item
            if clock.stopwatch() > pause_at:
                await asyncio.sleep(0)
                pause_at = clock.stopwatch() + SLICE
