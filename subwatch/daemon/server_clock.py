"""How far this machine's clock is from that of the stream's server."""

import math
import time

import redis

from subwatch.fleet.server import Server

_GOOD_FOR = 10.0
_CLOCK_STEP = 0.005
_SAMPLES = 3


class ServerClock:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._offset: float | None = None
        self._measured_at = -math.inf
        self._wall_lead = 0.0

    async def offset(self) -> float | None:
        """What to add to our time to get the server's. None if the server refuses to tell the time."""
        has_stepped = abs(time.time() - time.monotonic() - self._wall_lead) > _CLOCK_STEP
        if has_stepped or time.monotonic() - self._measured_at > _GOOD_FOR:
            wall_lead = time.time() - time.monotonic()
            try:
                self._offset = max([await self._least_offset() for _ in range(_SAMPLES)])
            except redis.ResponseError:
                self._offset = None
            self._wall_lead = wall_lead
            self._measured_at = time.monotonic()
        return self._offset

    async def _least_offset(self) -> float:
        """We read our clock after the server has read its own, so the result errs low.

        That is the safe side: an ending from before a mark can never seem to have come after it.
        """
        theirs = await self._server.time()
        return theirs - time.time()
