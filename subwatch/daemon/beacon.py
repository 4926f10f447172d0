"""Tell the stream's readers that this daemon is there, and how its sessions stand. Neither goes in the stream."""

import asyncio
import contextlib
import math
import time

import redis

from subwatch.daemon.journal import Journal
from subwatch.daemon.server_clock import ServerClock
from subwatch.errors import SubwatchError
from subwatch.events import event_id, to_json
from subwatch.fleet.layout import BEAT_EVERY, Beat, DaemonReport, Position, beats_key, decode, reports_key
from subwatch.fleet.server import Server
from subwatch.logs import log
from subwatch.queries.roster import Roster
from subwatch.watcher import Watcher

_GATHER = 0.05
"""After a change, let its events be delivered first."""
_REST = 0.2
"""The least time between two reports."""
_FORGET_EVERY = 600.0


class Beacon:
    def __init__(self, daemon: str, server: Server, clock: ServerClock, roster: Roster, journal: Journal) -> None:
        self.daemon = daemon
        self.machine = roster.machine
        self._server = server
        self._clock = clock
        self._roster = roster
        self._journal = journal
        self._changed = asyncio.Event()
        self._delivered: tuple[int, Position] | None = None
        self._report = DaemonReport(position=Position(), at=0, offset=0, sessions=())
        self._is_stale = True
        self._is_stored = False

    def note_delivered(self, seq: int, position: Position) -> None:
        self._delivered = seq, position
        self._note_change()

    def _note_change(self) -> None:
        self._is_stale = True
        self._changed.set()

    async def run(self, watcher: Watcher) -> None:
        has_warned = False
        forgot_at = -math.inf
        with self._roster.listening(self._note_change):
            while True:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(BEAT_EVERY):
                        await self._changed.wait()
                    await asyncio.sleep(_GATHER)
                self._changed.clear()
                try:
                    await self.beat()
                    if time.monotonic() - forgot_at > _FORGET_EVERY:
                        forgot_at = time.monotonic()
                        await self._forget_expired()
                except redis.ResponseError as error:
                    # A server that takes no events either has had its warning from the delivery.
                    if self._delivered and not has_warned:
                        has_warned = True
                        await self._warn(watcher, error)
                except Exception as error:  # The next beat tries again. The delivery tells of an outage.
                    self._is_stored = False
                    self._is_stale = True
                    if self._delivered and not has_warned and not self._server.is_outage(error):
                        has_warned = True
                        log.exception("heartbeat failed")
                await asyncio.sleep(_REST)

    async def beat(self, *, has_stopped: bool = False) -> None:
        now = await self._server.time()
        offset = await self._clock.offset() or 0.0
        # A report must not be ahead of the stream: a session would seem at rest before its ending had arrived.
        is_behind = self._delivered is None or self._delivered[0] < self._journal.last_seq
        if self._delivered and self._is_stale and not is_behind:
            self._is_stale = False
            sessions = tuple(self._roster.read())
            if (self._delivered[1], sessions) != (self._report.position, self._report.sessions):
                self._report = DaemonReport(position=self._delivered[1], at=now, offset=offset, sessions=sessions)
                self._is_stored = False
        beat = Beat(
            machine=self.machine,
            at=now,
            has_stopped=has_stopped,
            is_behind=is_behind,
            sessions=len(self._report.sessions) if self._report.at else 1,  # The last run may have left some.
            report=event_id(self._report.at),
        )
        await self._store(beat)

    async def _store(self, beat: Beat) -> None:
        """Until this run has a report, that of the last run stays."""
        stream = self._server.stream
        sends_report = bool(self._report.at) and not self._is_stored
        async with self._server.client.pipeline() as both:
            both.hset(beats_key(stream), self.daemon, to_json(beat))
            if sends_report:
                both.hset(reports_key(stream), self.daemon, to_json(self._report))
            was_unknown, *_ = await both.execute()
        self._is_stored = sends_report or not was_unknown  # The server may have lost both.

    async def _forget_expired(self) -> None:
        client = self._server.client
        stream = self._server.stream
        now = await self._server.time()
        beats = await client.hgetall(beats_key(stream))
        expired = [
            daemon
            for daemon, stored in beats.items()
            if isinstance(stored, bytes) and (beat := decode(stored, Beat)) and beat.has_expired(now)
        ]
        if expired:
            await client.hdel(reports_key(stream), *expired)
            await client.hdel(beats_key(stream), *expired)

    async def _warn(self, watcher: Watcher, error: Exception) -> None:
        stream = self._server.stream
        message = f"--publish cannot tell readers that this daemon is there: {self._server.cause_of(error)}."
        remedy = f"Events are delivered. For --from, allow TIME, MULTI, EXEC and the hash commands on {stream}:*."
        with contextlib.suppress(SubwatchError):  # The watcher has closed.
            await watcher.warn("heartbeat_refused", message, remedy)
