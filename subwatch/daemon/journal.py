"""The journal: every event, numbered and on disk before anyone is told."""

import asyncio
import contextlib
import json
import os
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Self, TypeVar

from subwatch.daemon import lock, store
from subwatch.errors import JournalError
from subwatch.events import Event, SubagentCompleted, SubagentStarted, parse_event, to_json

RETENTION = 30 * 86400.0
_PRUNE_EVERY = 3600.0

_T = TypeVar("_T")


class Journal:
    """Opens, or makes, the journal in a state folder, and holds it until closed. Hand it to one `Watcher`."""

    def __init__(self, state_dir: str | os.PathLike[str]) -> None:
        folder = Path(state_dir).expanduser().absolute()
        self.path = folder / store.FILE
        self._holding: set[str] = set()
        self._pruned_at = 0.0
        with contextlib.ExitStack() as stack, store.failing_as("open", self.path):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(lock.take(folder))
            os.close(os.open(self.path, os.O_CREAT | os.O_RDWR, 0o600))  # SQLite's other files take this mode.
            with store.Store(folder) as existing:
                existing.check_integrity()
            self._db = stack.enter_context(contextlib.closing(store.connect(self.path, "rw")))
            self._db.execute("PRAGMA journal_mode = WAL")
            if existing.is_blank:
                self._db.executescript(store.SCHEMA)
            self._store = stack.enter_context(store.Store(folder))
            # A commit waits for the disk, which an event loop must not.
            self._writer = stack.enter_context(ThreadPoolExecutor(1, "subwatch-journal"))
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    @property
    def last_seq(self) -> int:
        return self._store.bounds()[1]

    def read(self, since: int) -> list[Event]:
        """The next few events after that `seq`. Raises `CursorPruned` if some are no longer there."""
        return [self._parse(text) for *_, text in self._store.page(since)]

    def cursor(self, name: str) -> int:
        """How far the reader of this name has got; a new one starts at the end. Nothing it has yet to get is pruned."""
        self._holding.add(name)
        query = "INSERT OR IGNORE INTO cursors VALUES (?, ?)"
        self._writer.submit(self._commit, lambda: self._db.execute(query, (name, self.last_seq))).result()
        return int(self._store.rows("SELECT seq FROM cursors WHERE name = ?", name)[0][0])

    async def advance(self, name: str, seq: int) -> None:
        """Record that the reader of this name has dealt with the events up to `seq`."""
        # Losing this to a power cut only repeats an event, so it need not wait for the disk.
        await self._write(lambda: self._db.execute("REPLACE INTO cursors VALUES (?, ?)", (name, seq)), sync=False)

    # What a Watcher asks of it

    def notes(self, prefix: str) -> list[object]:
        rows = self._store.rows(
            "SELECT json FROM notes WHERE substr(name, 1, ?) = ? ORDER BY rowid", len(prefix), prefix
        )
        return [json.loads(text) for (text,) in rows]

    def runs(self, agent_id: str) -> list[SubagentStarted | SubagentCompleted]:
        rows = self._store.rows("SELECT json FROM events WHERE agent_id = ? ORDER BY seq", agent_id)
        return [
            event for (text,) in rows if isinstance(event := self._parse(text), SubagentStarted | SubagentCompleted)
        ]

    def has(self, event_id: str) -> bool:
        return bool(self._store.rows("SELECT 1 FROM events WHERE id = ?", event_id))

    async def append(self, events: Sequence[Event], notes: Mapping[str, object]) -> list[Event]:
        return await self._write(lambda: self._insert(events, notes))

    def _parse(self, text: str) -> Event:
        try:
            return parse_event(text)
        except ValueError:
            raise JournalError(f"the journal {self.path} is damaged: it holds an event that cannot be read") from None

    # On the writer's thread

    async def _write(self, change: Callable[[], _T], *, sync: bool = True) -> _T:
        return await asyncio.wrap_future(self._writer.submit(self._commit, change, sync))

    def _commit(self, change: Callable[[], _T], sync: bool = True) -> _T:
        with store.failing_as("write", self.path):
            self.path.stat()  # SQLite would go on writing to a file that has been deleted.
            self._db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                return change()

    def _insert(self, events: Sequence[Event], notes: Mapping[str, object]) -> list[Event]:
        [(seq,)] = self._db.execute("SELECT max(seq, coalesce((SELECT max(seq) FROM events), 0)) FROM pruned")
        stored = []
        for event in events:
            numbered = replace(event, seq=seq + 1)
            about = getattr(event, "session_id", None), getattr(event, "agent_id", None)
            row = (seq + 1, event.id, event.time.timestamp(), event.type, *about, numbered.to_json())
            with contextlib.suppress(sqlite3.IntegrityError):  # An earlier watcher found the same fact.
                self._db.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)", row)
                stored.append(numbered)
                seq += 1
        for name, value in notes.items():
            if value is None:
                self._db.execute("DELETE FROM notes WHERE name = ?", (name,))
            else:
                self._db.execute("REPLACE INTO notes VALUES (?, ?)", (name, to_json(value)))
        if stored and abs((now := stored[-1].time.timestamp()) - self._pruned_at) > _PRUNE_EVERY:
            self._pruned_at = now
            self._prune(now - RETENTION)
        return stored

    def _prune(self, before: float) -> None:
        [(first_kept,)] = self._db.execute("SELECT seq FROM events WHERE time >= ? ORDER BY seq LIMIT 1", (before,))
        held = [seq for name, seq in self._db.execute("SELECT name, seq FROM cursors") if name in self._holding]
        last = min([first_kept - 1, *held])
        self._db.execute("DELETE FROM events WHERE seq <= ?", (last,))
        self._db.execute("UPDATE pruned SET seq = max(seq, ?)", (last,))
