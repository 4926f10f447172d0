"""`Fleet`: a `Watcher`'s questions, asked of the stream that many machines publish to."""

import asyncio
from collections.abc import AsyncIterator, Callable
from datetime import datetime
from typing import NamedTuple, Self

from subwatch.errors import StreamError, SubwatchError
from subwatch.events import Event, WatcherWarning, moment
from subwatch.fleet.events import cursor_at, events_after
from subwatch.fleet.layout import STREAM
from subwatch.fleet.reader import Cursor, Mark, StreamReader
from subwatch.fleet.server import Server
from subwatch.fleet.snapshot import snapshot
from subwatch.fleet.waits import POLL, StreamWait
from subwatch.queries.conditions import Until, WaitCondition
from subwatch.queries.scoreboard import Progress, Scoreboard
from subwatch.views import Snapshot


def log_warning(warning: WatcherWarning) -> None:
    from subwatch.logs import log

    log.warning(warning.message, kind=warning.kind, remedy=warning.remedy)


class _Connection(NamedTuple):
    """What a `Fleet` has while it is open."""

    reader: StreamReader
    opened_at: Cursor


class Fleet:
    """Reads a stream for as long as its `async with` block lasts. docs/machines.md says what it can tell."""

    def __init__(
        self, url: str, *, stream: str = STREAM, on_warning: Callable[[WatcherWarning], None] = log_warning
    ) -> None:
        self._server = Server(url, stream)
        self._on_warning = on_warning
        self._open: _Connection | None = None

    async def __aenter__(self) -> Self:
        if self._open:
            raise SubwatchError("this Fleet is already open")
        reader = StreamReader(self._server, self._on_warning)
        try:
            self._open = _Connection(reader, (await reader.extent(patient=False)).end)
        except BaseException:
            await self._server.client.aclose()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._reader.is_closed = True
        self._open = None
        await self._server.client.aclose()

    @property
    def _connection(self) -> _Connection:
        if self._open is None:
            raise SubwatchError("this Fleet is not open; use it in `async with`")
        return self._open

    @property
    def _reader(self) -> StreamReader:
        return self._connection.reader

    async def mark(self) -> str:
        """Take this before you send a prompt, and wait `after` it. It is good on any machine."""
        extent = await self._reader.extent(patient=False)
        return str(Mark(extent.now, extent.end))

    async def wait(
        self,
        *targets: str | int,
        until: Until = "settled",
        after: str | None = None,
        first: bool = False,
        blocked: bool = False,
        timeout: float | None = None,
        progress: Progress | None = None,
    ) -> list[Event]:
        """As `Watcher.wait`. A target whose daemon has stopped or is silent gets a `SessionUnheard`."""
        mark = None if after is None else Mark.read(after)
        condition = WaitCondition(until, moment(mark.at) if mark else None, blocked)
        board = Scoreboard(targets, first=first, timeout=timeout)
        return await StreamWait(self._reader, board, condition, mark, progress).run()

    def events(self, *, since: str | datetime | None = None, follow: bool = True) -> AsyncIterator[Event]:
        """Those stored since a mark or a time, or else since the fleet opened. With `follow`, until it closes."""
        reader = self._reader
        if isinstance(since, datetime):
            return _events(reader, since, follow)
        return _events(reader, self._connection.opened_at if since is None else Mark.read(since).cursor, follow)

    async def snapshot(self) -> Snapshot:
        """Each machine, and its live sessions."""
        return await snapshot(self._reader, patient=False)

    def snapshots(self) -> AsyncIterator[Snapshot]:
        """A snapshot now, and another after each change, until the fleet closes."""
        return _snapshots(self._reader)


async def _events(reader: StreamReader, start: Cursor | datetime, follow: bool) -> AsyncIterator[Event]:
    try:
        cursor = await cursor_at(reader, start) if isinstance(start, datetime) else start
        async for event in events_after(reader, cursor, follow=follow):
            yield event
    except StreamError:
        if not reader.is_closed:
            raise


async def _snapshots(reader: StreamReader) -> AsyncIterator[Snapshot]:
    shown = None
    try:
        while True:
            latest = await snapshot(reader, patient=True)
            if shown != (latest.sessions, latest.machines):
                shown = (latest.sessions, latest.machines)
                yield latest
            await asyncio.sleep(POLL)
    except StreamError:
        if not reader.is_closed:
            raise
