"""Wait for targets on a stream.

Each wait reads for itself: forwards from its mark or from now, and backwards only for as long as a target's last
ending may lie there. So it keeps only what bears on its targets, and nothing runs between waits.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Sequence

from subwatch.errors import WaitTimeout
from subwatch.events import Event, SessionSettled, SessionUnheard, event_id, moment
from subwatch.fleet.daemons import Daemons
from subwatch.fleet.layout import StreamEntry
from subwatch.fleet.reader import Cursor, Extent, Mark, StreamReader
from subwatch.fleet.replay import RemoteProcess, Replay, fields_of
from subwatch.fleet.targets import StreamTarget
from subwatch.queries.conditions import WaitCondition
from subwatch.queries.matching import Match
from subwatch.queries.scoreboard import NEVER_SEEN, SEARCHING, SHORT_SEARCH, Progress, Scoreboard

POLL = 0.5
"""How often to ask which daemons are there. An entry wakes a wait at once."""
_OVERRUN = 4.0
"""How long past the timeout a wait may go on reading, or trying to reach the server."""


class StreamWait:
    """One call of `Fleet.wait`. It reads the stream until the scoreboard is complete, or the time is up."""

    def __init__(
        self,
        reader: StreamReader,
        board: Scoreboard,
        condition: WaitCondition,
        mark: Mark | None,
        progress: Progress | None,
    ) -> None:
        self._reader = reader
        self._board = board
        self._condition = condition
        self._mark = mark
        self._progress = progress
        self._daemons = Daemons(reader)
        self._pending = [StreamTarget(given, reader, self._daemons, mark) for given in board.targets]
        self._standings = dict.fromkeys(board.targets, "pending, reading the stream")
        self._shown: object = None
        """What `progress` was last given."""
        self._is_searching = mark is None
        """After a mark, the reports say all that is needed of the past."""
        self._in_search: set[StreamTarget] = set()
        """Those whose last ending may lie further back than we have read."""
        self._touched = set(self._pending)
        """Those that must be judged again."""

    async def run(self) -> list[Event]:
        deadline = time.monotonic() + self._board.timeout
        limit = None if math.isinf(deadline) else max(self._board.timeout, 0) + _OVERRUN
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._read(deadline), limit)
        if not self._board.is_over:
            never_seen = frozenset(given for given, why in self._standings.items() if why.startswith(NEVER_SEEN))
            raise WaitTimeout(self._board.finished, self._standings, never_seen)
        return self._board.in_order

    async def _read(self, deadline: float) -> None:
        """Each round reads to the stream's end and judges. Then it reads an older page, or waits for a new entry."""
        reader = self._reader
        start = await reader.extent()
        cursor = self._mark.cursor if self._mark else start.end
        await self._daemons.refresh()
        polled_at = time.monotonic()
        for target in self._pending:
            target.trail.take_reports(self._daemons)  # They lead to the entries that matter.
        past = reader.back_from(cursor.position)
        self._take(await anext(past))
        deadline = max(deadline, time.monotonic())
        while True:
            cursor = await self._catch_up(cursor)
            self._judge(start)
            now = time.monotonic()
            is_out_of_time = now >= deadline + (SHORT_SEARCH if self._in_search else 0)
            if self._board.is_over or is_out_of_time:
                return
            if not self._in_search:
                await reader.until_more(cursor, min(polled_at + POLL, deadline) - now)
            elif (older := await anext(past, None)) is None:
                self._is_searching = False
                self._touched.update(self._in_search)
            else:
                await self._take_older(older, cursor)
            if time.monotonic() >= polled_at + POLL:
                await self._daemons.refresh()
                polled_at = time.monotonic()
                self._touched.update(self._pending)

    async def _catch_up(self, cursor: Cursor) -> Cursor:
        while True:
            page = await self._reader.after(cursor)
            self._take(page.entries)
            cursor = page.cursor
            if page.is_last:
                return cursor

    def _take(self, entries: Sequence[StreamEntry]) -> None:
        self._daemons.note(entries)
        self._touched.update(target for target in self._pending if target.trail.take(entries))

    async def _take_older(self, older: Sequence[StreamEntry], cursor: Cursor) -> None:
        """They may lead to a process whose later entries, under another id or name, we have already passed over."""
        leads = {target: target.trail.leads for target in self._pending}
        self._take(older)
        if any(target.trail.leads > before and _has_loose_end(target) for target, before in leads.items()):
            async for page in self._reader.back_from(cursor.position):
                self._take(page)
                if page and page[-1].position <= older[0].position:
                    break

    def _judge(self, start: Extent) -> None:
        touched = [target for target in self._pending if target in self._touched]
        self._touched.clear()
        for target in touched:
            self._judge_target(target, start)
        shown = (dict(self._board.finished), dict(self._standings))
        if self._progress and shown != self._shown:
            self._shown = shown
            self._progress(dict(self._board.finished), dict(self._standings))

    def _judge_target(self, target: StreamTarget, start: Extent) -> None:
        self._in_search.discard(target)
        replay = target.replay()
        match = target.match(replay)
        live = replay.live_in(match)
        match.is_current = not self._is_searching or _has_last_ending(match, live)
        fresh = {entry.id for entry in target.trail.entries.values() if _is_fresh(entry, start)}
        if met := self._condition.met_by(match, fresh):
            self._finish(target, replay.originals.get(met.id, met))
        elif unheard := next(filter(replay.is_unheard, live), None):
            self._finish(target, self._unheard(replay, unheard))
        else:
            if not match.is_current:
                self._in_search.add(target)
            self._standings[target.name.given] = self._standing(match, live, start)

    def _finish(self, target: StreamTarget, event: Event) -> None:
        self._board.finished[target.name.given] = event
        self._pending.remove(target)
        del self._standings[target.name.given]

    def _unheard(self, replay: Replay, process: RemoteProcess) -> SessionUnheard:
        daemon = replay.daemon_of(process)
        return SessionUnheard(
            id=event_id("unheard", process.who.session_id, process.daemon, daemon.heard_at),
            time=moment(self._daemons.now),
            daemon="stopped" if self._daemons.state(daemon) == "stopped" else "silent",
            heard_at=moment(daemon.heard_at),
            **fields_of(process.who),  # type: ignore[arg-type]
        )

    def _standing(self, match: Match, live: list[RemoteProcess], start: Extent) -> str:
        if not match.is_current:
            return SEARCHING
        if not match:
            since = " since the mark" if self._mark else ""
            trimmed = f". {start.trimmed:,} older entries have been trimmed" if start.trimmed and not since else ""
            return f"{NEVER_SEEN} on the stream {self._reader.server.stream!r}{since}{trimmed}"
        if not live:
            return "pending, waiting for a later ending"
        if self._condition.until == "ended" and not match.runs:
            awaited = "its process to exit"
        elif any(process.results.blocked for process in live):
            awaited = "a person"
        else:
            awaited = "its work to end" if any(each.results.activity.busy for each in live) else "a later ending"
        return f"pending, waiting for {awaited}, on {live[-1].who.machine}"


def _has_last_ending(match: Match, live: list[RemoteProcess]) -> bool:
    """Then nothing further back in the stream can change the answer."""
    is_reported = any(process.is_reported for process in live)
    has_settled = any(isinstance(result, SessionSettled) for result in match.results)
    return bool(match.runs) or has_settled or is_reported


def _has_loose_end(target: StreamTarget) -> bool:
    """Has it a process with no end that no daemon reports? Then we may have passed over that one's later entries."""
    replay = target.replay()
    return any(not process.is_reported for process in replay.live_in(target.match(replay)))


def _is_fresh(entry: StreamEntry, start: Extent) -> bool:
    """Did its daemon reach it during this wait? One that was only delivered during it may be long out of date."""
    event = entry.event
    if event is None or event.caught_up or entry.position <= start.end.position:
        return False
    return event.time.timestamp() + entry.offset >= start.now
