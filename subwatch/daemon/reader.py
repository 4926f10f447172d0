"""A journal, as a watcher reads it."""

from typing import Literal

from subwatch.daemon import notes
from subwatch.daemon.store import Store
from subwatch.events import AboutSession, Event, SessionEvent, SubagentCompleted, SubagentStarted
from subwatch.results.storage import SavedKey, SavedProcess, Storage


class JournalReader(Storage):
    def __init__(self, store: Store) -> None:
        self._store = store

    def read(self, since: int) -> list[Event]:
        """The next few events after that `seq`. Raises `CursorPruned` if some are no longer there."""
        return self._store.read(since)

    def saved_processes(self, folder: str) -> list[SavedProcess]:
        return notes.read_processes(self._store.notes(notes.process_name(folder)))

    def saved_horizon(self, folder: str) -> float | None:
        return next(iter(notes.read_horizons(self._store.notes(notes.folder_name(folder)))), None)

    def saved_keys(self) -> list[SavedKey]:
        return notes.read_keys(self._store.notes(notes.KEYS))

    def event(self, event_id: str) -> Event | None:
        return self._store.event(event_id)

    def runs(self, agent_id: str) -> list[SubagentStarted | SubagentCompleted]:
        return [e for e in self._store.of_agent(agent_id) if isinstance(e, SubagentStarted | SubagentCompleted)]

    def of_session(self, session_id: str) -> list[AboutSession]:
        return [event for event in self._store.of_session(session_id) if isinstance(event, AboutSession)]

    def last_session(self, field: Literal["name", "pid"], value: str | int) -> SessionEvent | None:
        return next(iter(self._store.last_sessions(field, value)), None)
