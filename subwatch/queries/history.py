"""Every stretch of work that has ended since a given time, read from the files."""

from collections.abc import Callable
from datetime import datetime

from subwatch.claude.links import Links
from subwatch.events import SessionSettled
from subwatch.loop.loop import Loop
from subwatch.queries.lookup import in_slices, until_judged
from subwatch.sessions.process import CliProcess
from subwatch.sessions.unseen import oldest_first
from subwatch.system.files import modified_at

HistoryProgress = Callable[[int, int], None]
"""Gets how many sessions have been read, and how many there are."""

_BATCH = 20


class History:
    """A question about everything. It needs a loop of its own, on which no history has been skimmed or skipped."""

    since = 0.0

    def __init__(self, loop: Loop, since: datetime) -> None:
        self._loop, self._since = loop, since
        loop.questions[self] = None

    def means(self, process: CliProcess) -> bool:
        return True  # Lines that no process we know of has read would be read again.

    may_mean = means

    async def read(self, progress: HistoryProgress | None) -> list[SessionSettled]:
        loop, since = self._loop, self._since.timestamp()
        await loop.catch_up(look=False)
        recent = []
        for registry in loop.registries.values():
            search = Links(registry.catalog)
            found = [
                f
                async for f in in_slices(loop.clock, registry.catalog.sessions())
                if modified_at(f.transcript) >= since
            ]
            recent += [(registry, search, files) for files in oldest_first(found, search)]
        for done, (registry, search, files) in enumerate(recent):
            if done % _BATCH == 0:
                await loop.catch_up(look=False)
                if progress:
                    progress(done, len(recent))
            registry.recall(files, search)
        await loop.catch_up(look=False)
        await until_judged(loop, lambda: list(loop.followers))
        if progress:
            progress(len(recent), len(recent))
        endings = {each.id: each for each in loop.publisher.index.settlings() if each.ended_at >= self._since}
        return sorted(endings.values(), key=lambda event: event.ended_at)
