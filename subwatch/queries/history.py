"""Every stretch of work that has ended since a given time, read from the files."""

from collections.abc import Callable
from datetime import datetime

from subwatch.events import SessionSettled
from subwatch.loop.loop import Loop
from subwatch.queries.lookup import in_slices, until_judged
from subwatch.sessions.process import CliProcess
from subwatch.sessions.unseen import oldest_first
from subwatch.sources.claude.files.catalog import agent_files_of
from subwatch.sources.claude.files.links import Links
from subwatch.sources.claude.files.paths import SessionFiles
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
        return True  # Keep every process, or its lines would be recalled twice.

    may_mean = means

    async def read(self, progress: HistoryProgress | None) -> list[SessionSettled]:
        """All that ended in the sessions that have been written to since then."""
        loop, since = self._loop, self._since.timestamp()
        await loop.catch_up(look=False)
        recent = []
        for registry in loop.registries.values():
            search = Links(registry.catalog)
            sessions = in_slices(loop.clock, registry.catalog.sessions())
            # Subagents can write after their session has, and then be killed with it. That leaves a record.
            killed = {record.session_id for record in registry.records.all()}
            found = [files async for files in sessions if _written_at(files, files.session_id in killed) >= since]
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
        return list(loop.publisher.index.settlings())


def _written_at(files: SessionFiles, with_subagents: bool) -> float:
    own = modified_at(files.transcript)
    return max([own, *map(modified_at, agent_files_of(files))]) if with_subagents else own
