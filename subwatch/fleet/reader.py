"""Read the stream in pages, forwards and backwards, and never pass over an entry without saying so."""

import asyncio
import math
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, NamedTuple, Self, TypeVar

from subwatch.errors import EntriesMissing, StreamError
from subwatch.events import Event, WatcherWarning, warning
from subwatch.fleet.layout import Position, StreamEntry
from subwatch.fleet.server import Server

T = TypeVar("T")

PAGE = 500
_RETRY = 0.25
_LAST_NUMBER = 2**64 - 1
_MARK = re.compile(r"stream-mark-([0-9]{1,16})-([0-9]{1,19})-([0-9]{1,19})-([0-9]{1,19})")


class Cursor(NamedTuple):
    """The last entry that a reader has had."""

    position: Position
    added: int | None
    """How many entries the stream had been given by then, if we know. It shows whether a trim went beyond it."""


class Mark(NamedTuple):
    """A moment on the server's clock, and where the stream ended at that moment."""

    at: float
    cursor: Cursor

    @classmethod
    def read(cls, text: str) -> Self:
        if not (parts := isinstance(text, str) and _MARK.fullmatch(text)):
            raise ValueError(f"{text!r} is not a stream's mark; take one with Fleet.mark() or `subwatch mark --from`")
        microseconds, milliseconds, number, added = map(int, parts.groups())
        return cls(microseconds / 1e6, Cursor(Position(milliseconds, number), added))

    def __str__(self) -> str:
        return f"stream-mark-{round(self.at * 1e6)}-{self.cursor.position}-{self.cursor.added}"


class Extent(NamedTuple):
    """What the stream holds."""

    now: float
    first: Position | None
    end: Cursor
    trimmed: int
    """Always 0 before Redis 7, which keeps no count."""

    def has_all_after(self, cursor: Cursor) -> bool:
        is_still_there = self.first is not None and self.first <= cursor.position <= self.end.position
        return is_still_there or self.trimmed == cursor.added


class Page(NamedTuple):
    """Some entries, and the cursor from which to read on."""

    entries: list[StreamEntry]
    cursor: Cursor
    is_last: bool


class StreamReader:
    """Puts a `Fleet`'s questions to the server, and warns once of an outage or of an entry that is not ours."""

    def __init__(self, server: Server, warn: Callable[[WatcherWarning], None]) -> None:
        self.server = server
        self.failed_at = -math.inf
        """When the server was last out of reach, on the monotonic clock."""
        self.is_closed = False
        self._warn = warn
        self._is_out_of_reach = False
        self._has_met_foreign = False

    async def ask(self, question: Callable[[], Awaitable[T]], *, patient: bool = True) -> T:
        """A `patient` question outlasts an outage. Any other gets one more try, since its connection may be stale."""
        is_last_try = False
        while not self.is_closed:
            try:
                answer = await question()
            except Exception as error:  # What answers may be no Redis.
                if self.is_closed:
                    break
                cause = self.server.cause_of(error)
                if not self.server.is_outage(error) or is_last_try:
                    raise StreamError(f"cannot read the stream: {cause}") from None
                is_last_try = not patient
                if patient:
                    self._note_outage(cause)
                    await asyncio.sleep(_RETRY)
            else:
                self._is_out_of_reach = False
                return answer
            finally:
                if self.is_closed:  # The question may have been still connecting as the client was closed.
                    await self.server.client.aclose()
        raise StreamError("the Fleet is closed")

    def _note_outage(self, cause: str) -> None:
        self.failed_at = time.monotonic()
        if not self._is_out_of_reach:
            self._is_out_of_reach = True
            self.say("stream_unreachable", f"Cannot read the stream: {cause}.", "It is tried until it answers.")

    def say(self, kind: str, message: str, remedy: str) -> None:
        self._warn(warning(kind, message, remedy, time.time()))

    async def extent(self, *, patient: bool = True) -> Extent:
        extent, _ = await self.ask(lambda: self._look(None), patient=patient)
        return extent

    async def after(self, cursor: Cursor) -> Page:
        """The next entries. Raises `EntriesMissing` if some have gone that this cursor has not had."""
        start = Position(cursor.position.milliseconds, cursor.position.number + 1)
        extent, found = await self.ask(lambda: self._look(start))
        if not extent.has_all_after(cursor):
            raise EntriesMissing(
                f"entries after {cursor.position} have been trimmed from the stream {self.server.stream!r}, or its "
                "server has lost them. An ending may have been among them"
            )
        if len(found) < PAGE:
            return Page(self._ours(found), extent.end, is_last=True)
        added = None if cursor.added is None else cursor.added + len(found)
        return Page(self._ours(found), Cursor(Position.read(found[-1][0]), added), is_last=False)

    async def back_from(self, position: Position, *, patient: bool = True) -> AsyncIterator[list[StreamEntry]]:
        """That entry and those before it, newest first."""
        while True:
            found = await self.ask(lambda last=position: self._before(last), patient=patient)  # type: ignore[misc]
            yield self._ours(found)
            if len(found) < PAGE:
                return
            milliseconds, number = Position.read(found[-1][0])
            position = Position(milliseconds, number - 1) if number else Position(milliseconds - 1, _LAST_NUMBER)

    async def recent(self, position: Position, *, patient: bool = True) -> list[StreamEntry]:
        """The first page of `back_from`."""
        return self._ours(await self.ask(lambda: self._before(position), patient=patient))

    async def until_more(self, cursor: Cursor, seconds: float) -> None:
        """Return when an entry follows the cursor, or after so long."""
        streams: Any = {self.server.stream: str(cursor.position)}
        await self.ask(lambda: self.server.client.xread(streams, count=1, block=max(1, round(seconds * 1000))))

    def event_of(self, entry: StreamEntry) -> Event | None:
        if entry.event is None:
            self.note_foreign(f"Entry {entry.position} of the stream")
        return entry.event

    def note_foreign(self, what: str) -> None:
        if not self._has_met_foreign:
            self._has_met_foreign = True
            message = f"{what} is not one that this subwatch can read. It is skipped, as any more will be."
            self.say(
                "foreign_entry", message, "Give subwatch a stream of its own. If a later release wrote it, upgrade."
            )

    async def _before(self, position: Position) -> Any:
        return await self.server.client.xrevrange(self.server.stream, max=str(position), count=PAGE)

    async def _look(self, start: Position | None) -> tuple[Extent, Any]:
        """In one transaction, so that no trim can come between the entries and the count."""
        stream = self.server.stream
        async with self.server.client.pipeline() as together:
            together.time()
            together.exists(stream)
            together.xinfo_stream(stream)
            if start:
                together.xrange(stream, min=str(start), count=PAGE)
            answers = await together.execute(raise_on_error=False)
        (seconds, microseconds), exists, info, *found = answers
        now = seconds + microseconds / 1e6
        if not exists:
            return Extent(now, None, Cursor(Position(), 0), 0), []
        if isinstance(info, Exception):
            raise info
        added = info.get("entries-added", info["length"])
        first = Position.read(info["first-entry"][0]) if info["length"] else None
        end = Cursor(Position.read(info["last-generated-id"]), added)
        return Extent(now, first, end, added - info["length"]), found[0] if found else []

    def _ours(self, found: Any) -> list[StreamEntry]:
        entries = []
        for entry_id, fields in found:
            position = Position.read(entry_id)
            try:
                entries.append(StreamEntry(position, fields))
            except (KeyError, ValueError):
                self.note_foreign(f"Entry {position} of the stream")
        return entries
