"""Every stretch of work that has ended since a given time, read from the files."""

import itertools
from collections.abc import Callable
from datetime import datetime

from subwatch.events import SessionSettled
from subwatch.loop.folder import Folder
from subwatch.loop.follower import Follower
from subwatch.loop.loop import Loop
from subwatch.queries.grace import has_stopped, until_judged
from subwatch.queries.holds import Holds
from subwatch.queries.slices import in_slices

HistoryProgress = Callable[[int, int], None]
"""Gets how many sessions have been read, and how many there are."""

_BATCH = 20
"""So many conversations are open at once."""


async def history(loop: Loop, since: datetime, progress: HistoryProgress | None) -> list[SessionSettled]:
    await loop.survey()
    sessions = await _sessions_since(loop, since)
    endings: dict[str, SessionSettled] = {}
    holds = Holds(loop)

    def collect(followers: list[Follower]) -> None:
        for follower in followers:
            for ending in _settlings(loop, follower.session_id, since):
                if ending.session_id == follower.session_id:
                    endings.pop(ending.id, None)  # The session that it began in may have listed it, out of order.
                endings.setdefault(ending.id, ending)
            holds.release(follower)

    try:
        for done in range(0, len(sessions), _BATCH):
            if progress:
                progress(done, len(sessions))
            batch = [holds.add(folder, session_id) for folder, session_id in sessions[done : done + _BATCH]]
            await loop.read(batch)
            collect([follower for follower in batch if not follower.is_busy])
        await until_judged(loop, lambda: [follower for follower in holds if has_stopped(loop, follower)])
        collect(list(holds))
    finally:
        holds.release_all()
    if progress:
        progress(len(sessions), len(sessions))
    return _oldest_first(list(endings.values()))


async def _sessions_since(loop: Loop, since: datetime) -> list[tuple[Folder, str]]:
    """Those that may have an ending since then. A kill writes nothing, so those that we saw end are among them."""
    seen_to_end = [
        (folder, session_id)
        for folder in loop.folders
        for session_id in folder.followers
        if _settlings(loop, session_id, since)
    ]
    written = [
        (folder, session_id)
        for folder in loop.folders
        async for session_id in in_slices(loop.clock, folder.source.written_since(since.timestamp()))
    ]
    return list(dict.fromkeys((*seen_to_end, *written)))


def _settlings(loop: Loop, session_id: str, since: datetime) -> list[SessionSettled]:
    results = loop.publisher.index.results(session_id).events
    return [each for each in results if isinstance(each, SessionSettled) and each.ended_at >= since]


def _oldest_first(endings: list[SessionSettled]) -> list[SessionSettled]:
    """One session's endings keep the order of its file, even if the wall clock was set back between them."""
    sorts_at: dict[str, datetime] = {}
    for _, of_session in itertools.groupby(endings, key=lambda ending: ending.session_id):
        latest = None
        for ending in of_session:
            latest = max(latest or ending.ended_at, ending.ended_at)
            sorts_at[ending.id] = latest
    return sorted(endings, key=lambda ending: sorts_at[ending.id])
