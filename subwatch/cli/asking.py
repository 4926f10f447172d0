"""A watcher for a command that asks about a few targets. It needs no daemon, but makes use of one's journal."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Literal

from subwatch.cli.options import Dirs
from subwatch.daemon import notes
from subwatch.daemon.reader import JournalReader
from subwatch.daemon.store import FILE, Store
from subwatch.errors import JournalError
from subwatch.events import AboutSession, Ending, Event, SessionEvent
from subwatch.results.storage import SavedKey, Storage
from subwatch.watcher import Watcher


@contextlib.asynccontextmanager
async def watcher_for(targets: Sequence[str], dirs: Dirs, state_dir: Path) -> AsyncIterator[Watcher]:
    async with contextlib.AsyncExitStack() as stack:
        journal = None
        with contextlib.suppress(JournalError):  # The files alone answer for most targets.
            if (state_dir / FILE).exists() and not (store := stack.enter_context(Store(state_dir))).is_blank:
                journal = _AnothersJournal(store, targets)
        yield await stack.enter_async_context(dirs.watcher(journal=journal, only_tracked=True))


class _AnothersJournal(Storage):
    """It lends the keys that are asked about, the names and pids of past sessions, and the endings that it was sent."""

    def __init__(self, store: Store, targets: Sequence[str]) -> None:
        self._reader = JournalReader(store)
        self._keys = notes.read_keys([note for target in targets for note in store.notes(notes.key_name(target))])

    def saved_keys(self) -> list[SavedKey]:
        return self._keys

    def last_session(self, field: Literal["name", "pid"], value: str | int) -> SessionEvent | None:
        return self._reader.last_session(field, value)

    def event(self, event_id: str) -> Event | None:
        return event if (event := self._reader.event(event_id)) and _is_whole(event) else None

    def of_session(self, session_id: str) -> list[AboutSession]:
        return list(filter(_is_whole, self._reader.of_session(session_id)))


def _is_whole(event: Event) -> bool:
    """An ending that was stored with --no-results is read from the files instead."""
    return not isinstance(event, Ending) or event != event.without_conversation()
