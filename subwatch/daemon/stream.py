"""`--publish`: append each event to a Redis or Valkey stream."""

import asyncio
import contextlib

from subwatch.daemon.beacon import Beacon
from subwatch.daemon.delivery import DeliveryFailed
from subwatch.daemon.journal import Journal
from subwatch.daemon.server_clock import ServerClock
from subwatch.events import Event, event_id
from subwatch.fleet.layout import Position
from subwatch.fleet.server import Server
from subwatch.watcher import Watcher, roster_of

_LAST_WORD = 1.0
"""How long a daemon that stops may take to say so."""


class Stream:
    name = "publish"
    quick_tries = None

    def __init__(self, url: str, stream: str) -> None:
        """Raises `ValueError`, without quoting the URL: it may hold a password."""
        self._server = Server(url, stream)
        self._clock = ServerClock(self._server)
        self._beacon: Beacon | None = None

    async def open(self, watcher: Watcher, journal: Journal) -> None:
        roster = roster_of(watcher)
        # Two daemons can share a machine's name, and two machines can be cloned from one disk.
        daemon = event_id(await journal.identity(), roster.machine)
        self._beacon = Beacon(daemon, self._server, self._clock, roster, journal)
        self._beating = asyncio.create_task(self._beacon.run(watcher))

    def wants(self, event: Event) -> bool:
        return True

    async def send(self, event: Event) -> None:
        beacon = self._beacon
        machine = event.machine or (beacon.machine if beacon else "")
        fields = {"id": event.id, "type": event.type, "machine": machine, "event": event.to_json()}
        try:
            if beacon and (offset := await self._clock.offset()) is not None:
                fields |= {"daemon": beacon.daemon, "offset": f"{offset:.6f}"}
            entry_id = await self._server.client.xadd(self._server.stream, fields)  # type: ignore[arg-type]
            position = Position.read(entry_id)  # type: ignore[arg-type]
        except Exception as error:  # What answers may be no Redis, and its words can trip the client up in any way.
            raise DeliveryFailed(self._server.cause_of(error)) from None
        if beacon and event.seq:
            beacon.note_delivered(event.seq, position)

    async def close(self) -> None:
        if self._beacon:
            self._beating.cancel()
            await asyncio.wait([self._beating])
            with contextlib.suppress(Exception):  # Readers will find it silent instead.
                await asyncio.wait_for(self._beacon.beat(has_stopped=True), _LAST_WORD)
        await self._server.client.aclose()
