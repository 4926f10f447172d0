"""Which daemons are there, and what each has last reported. Every time here is on the server's clock."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from subwatch.fleet.layout import Beat, DaemonReport, StreamEntry, beats_key, decode, reports_key
from subwatch.fleet.reader import StreamReader
from subwatch.views import DaemonState

SILENT_AFTER = 15.0
"""Five beats. It is also more than a beat and a command's timeout, so a server that stalls silences nobody."""


@dataclass
class Daemon:
    """What we have heard from one daemon."""

    machine: str
    heard_at: float = 0.0
    beat: Beat | None = None
    """None for one that is known only by its entries, as a release before 0.3.0 is."""
    report: DaemonReport | None = None


class Daemons:
    """The daemons that publish to a stream, as their beats and entries show them."""

    def __init__(self, reader: StreamReader) -> None:
        self._reader = reader
        self.by_id: dict[str, Daemon] = {}
        self.now = 0.0
        """When they were last asked about."""
        self._reachable_for = math.inf
        """For how many seconds the server has been up, and within our reach."""

    def state(self, daemon: Daemon) -> DaemonState:
        last_word_was_stop = daemon.beat and daemon.beat.has_stopped and daemon.heard_at <= daemon.beat.at
        if last_word_was_stop:
            return "stopped"
        return "silent" if self.now - daemon.heard_at > SILENT_AFTER else "running"

    def is_given_up(self, daemon: Daemon) -> bool:
        """Has it stopped, or fallen silent? Time in which the server was away does not count as silence."""
        state = self.state(daemon)
        return state == "stopped" or (state == "silent" and self._reachable_for > SILENT_AFTER)

    def is_up_to_date(self, daemon: Daemon) -> bool:
        return self.state(daemon) == "running" and not (daemon.beat and daemon.beat.is_behind)

    def note(self, entries: Iterable[StreamEntry]) -> None:
        """An entry is a sign of life too."""
        for entry in entries:
            self._hear(entry.daemon, entry.machine, entry.stored_at)

    async def refresh(self, *, patient: bool = True) -> None:
        """Read the stream to its end after this, so that no report is ahead of the entries."""
        reader = self._reader
        now, uptime, stored = await reader.ask(self._read_beats, patient=patient)
        beats = {name.decode(errors="replace"): decode(value, Beat) for name, value in stored.items()}
        if None in beats.values():
            reader.note_foreign(f"A field of {beats_key(reader.server.stream)}")
        current = {name: beat for name, beat in beats.items() if beat and not beat.has_expired(now)}
        changed = [name for name, beat in current.items() if self._report_of(name) != beat.report]
        reports: Any = changed and await reader.ask(
            lambda: reader.server.client.hmget(reports_key(reader.server.stream), changed), patient=patient
        )
        for name, beat in current.items():
            self._hear(name, beat.machine, beat.at).beat = beat
        for name, report in zip(changed, reports, strict=True):
            self.by_id[name].report = decode(report, DaemonReport) if report else None
        self.now = now
        self._reachable_for = min(uptime, time.monotonic() - reader.failed_at)

    def _report_of(self, name: str) -> str | None:
        daemon = self.by_id.get(name)
        return daemon.beat.report if daemon and daemon.beat and daemon.report else None

    def _hear(self, name: str, machine: str, at: float) -> Daemon:
        if name not in self.by_id:
            self.by_id[name] = Daemon(machine)
        daemon = self.by_id[name]
        daemon.heard_at = max(daemon.heard_at, at)
        return daemon

    async def _read_beats(self) -> tuple[float, float, dict[bytes, bytes]]:
        server = self._reader.server
        async with server.client.pipeline(transaction=False) as asked:
            asked.time()
            asked.info("server")
            asked.hgetall(beats_key(server.stream))
            clock, info, beats = await asked.execute(raise_on_error=False)
        for answer in (clock, beats):
            if isinstance(answer, Exception):
                raise answer
        uptime = math.inf if isinstance(info, Exception) else info["uptime_in_seconds"]  # INFO is often not allowed.
        return clock[0] + clock[1] / 1e6, uptime, beats
