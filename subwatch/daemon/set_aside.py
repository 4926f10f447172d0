"""The events that a delivery has passed over for now. The journal's notes keep them across restarts."""

import asyncio
import contextlib
import heapq

from subwatch.daemon.journal import Journal
from subwatch.daemon.store import retry_prefix


class SetAside:
    def __init__(self, journal: Journal, delivery: str) -> None:
        self._journal, self._delivery = journal, delivery
        self._failures = journal.set_aside(delivery)
        # A restart is often what mends the command, so each is due at once.
        self._due = [(0.0, seq) for seq in sorted(self._failures)]
        self._changed = asyncio.Event()

    def __contains__(self, seq: int) -> bool:
        return seq in self._failures

    async def put(self, seq: int, failures: int, delay: float) -> None:
        await self._keep(seq, {"seq": seq, "failures": failures})
        self._failures[seq] = failures
        heapq.heappush(self._due, (asyncio.get_running_loop().time() + delay, seq))
        self._changed.set()

    async def remove(self, seq: int) -> None:
        await self._keep(seq, None)
        del self._failures[seq]

    async def next_due(self) -> tuple[int, int]:
        """Wait for one, and return its `seq` and its failures. Then `put` it back, or `remove` it."""
        while not self._due or self._due[0][0] > asyncio.get_running_loop().time():
            self._changed.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(self._due[0][0] if self._due else None):
                    await self._changed.wait()
        _, seq = heapq.heappop(self._due)
        return seq, self._failures[seq]

    async def _keep(self, seq: int, note: object) -> None:
        await self._journal.keep_note(f"{retry_prefix(self._delivery)}{seq}", note)
