"""Every machine's events, in the order in which they were stored, and each of them once."""

from collections import OrderedDict
from collections.abc import AsyncIterator
from datetime import datetime

from subwatch.events import Event
from subwatch.fleet.layout import Position
from subwatch.fleet.reader import Cursor, StreamReader

_REMEMBERED = 100_000
"""So many ids. A daemon repeats only the event that it was sending when it, or the server, went down."""
_LONGEST_BLOCK = 5.0
"""A connection that has died in silence shows only when an answer is overdue."""


async def cursor_at(reader: StreamReader, since: datetime) -> Cursor:
    """The one after which come the entries that were stored since then."""
    extent = await reader.extent()
    start = Position(max(0, round(since.timestamp() * 1000)))
    if extent.first is not None and extent.first < start:
        return min(Cursor(Position(start.milliseconds - 1, 2**63), None), extent.end, key=lambda each: each.position)
    if extent.trimmed and start.milliseconds:
        message = f"The oldest {extent.trimmed:,} entries have been trimmed, and some may be from after that time."
        reader.say("stream_trimmed", message, "Each daemon's journal still has its own.")
    return Cursor(Position(), extent.trimmed)


async def events_after(reader: StreamReader, cursor: Cursor, *, follow: bool) -> AsyncIterator[Event]:
    seen = OrderedDict.fromkeys(entry.id for entry in await reader.recent(cursor.position))
    while True:
        page = await reader.after(cursor)
        for entry in page.entries:
            if entry.id not in seen and (event := reader.event_of(entry)):
                seen[entry.id] = None
                if len(seen) > _REMEMBERED:
                    seen.popitem(last=False)
                yield event
        cursor = page.cursor
        if page.is_last and not follow:
            return
        if page.is_last:
            await reader.until_more(cursor, _LONGEST_BLOCK)
