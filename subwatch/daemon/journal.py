"""The journal: every event, numbered and on disk before anyone is told."""

import asyncio
import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self, TypeVar

from subwatch.daemon import lock, store, upkeep
from subwatch.daemon.notes import IDENTITY, to_store
from subwatch.daemon.reader import JournalReader
from subwatch.daemon.storable import storable
from subwatch.errors import JournalError
from subwatch.events import Event, stamped, to_json
from subwatch.results.storage import Changes

RETENTION = 30 * 86400.0
CHECKED_UP_TO = 32 << 20
"""A larger file is not read through at each start. Damage to it shows when it is met, and to `subwatch doctor`."""
_UPKEEP_EVERY = 3600.0
_LONG_STEP = 0.1
"""Upkeep rests for this time after a step that has taken as long."""
_SETTINGS = """
PRAGMA journal_mode = WAL;
PRAGMA journal_size_limit = 4194304;
PRAGMA secure_delete = FAST;
PRAGMA fullfsync = ON;  -- Without it, macOS leaves a commit in the drive's cache.
"""

_T = TypeVar("_T")


class Journal(JournalReader):
    """Opens, or makes, the journal in a state folder, and holds it until closed. Hand it to one `Watcher`."""

    keeps_events = True

    def __init__(self, state_dir: str | os.PathLike[str]) -> None:
        folder = Path(state_dir).expanduser().absolute()
        self.path = folder / store.FILE
        self._upkeep: Iterator[None] | None = None
        self._upkeep_at = 0.0
        self._opened_by = os.getpid()
        with contextlib.ExitStack() as stack, store.failing_as("open", self.path):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(lock.held(folder))
            if not self.path.exists():
                self.path.touch(0o600)  # SQLite's other files take this mode.
            self._files = {path: path.stat() for path in (self.path, folder / lock.FILE)}
            with store.Store(folder) as existing:
                if self._files[self.path].st_size <= CHECKED_UP_TO:
                    existing.check_integrity()
            self._db = stack.enter_context(contextlib.closing(store.connect(self.path, "rw")))
            if existing.is_blank:
                self._db.executescript("PRAGMA auto_vacuum = INCREMENTAL;" + _SETTINGS + store.SCHEMA)
            else:
                self._db.executescript(_SETTINGS)
            super().__init__(stack.enter_context(store.Store(folder)))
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

    def cursor(self, name: str) -> int:
        """How far the reader of this name has got; a new one starts at the end. Nothing it has yet to get is pruned."""
        if name not in self._store.cursors():
            self._write_now("INSERT OR IGNORE INTO cursors VALUES (?, ?)", name, self.last_seq)
        return self._store.cursors()[name]

    async def advance(self, name: str, seq: int) -> None:
        """Record that the reader of this name has dealt with the events up to `seq`."""
        # Losing this to a power cut only repeats an event, so it need not wait for the disk.
        await self._write(lambda: self._db.execute("REPLACE INTO cursors VALUES (?, ?)", (name, seq)), sync=False)

    def forget(self, name: str) -> None:
        """Drop what is kept for a reader that will not come back, so that it holds no events."""
        self._write_now("DELETE FROM notes WHERE instr(name, ?) = 1", store.retry_prefix(name))
        self._write_now("DELETE FROM cursors WHERE name = ?", name)

    async def identity(self) -> str:
        """A random word that this journal keeps for life, so that a stream's readers know a restarted daemon."""
        if not self._store.notes(IDENTITY):
            await self.keep_note(IDENTITY, os.urandom(12).hex())
        return str(self._store.notes(IDENTITY)[0])

    def set_aside(self, name: str) -> dict[int, int]:
        return self._store.set_aside(name)

    def check_in_place(self) -> None:
        """SQLite would go on writing to a file that has been deleted, and a deleted lock keeps nobody out."""
        for path, opened in self._files.items():
            if not store.is_same_file(path, opened):
                raise JournalError(f"cannot write the journal: {path} was deleted or replaced while it was in use")

    async def append(self, events: Sequence[Event], changes: Changes | None = None) -> list[Event]:
        """For the watcher: store events and notes at once. Returns the events that were new, with their `seq`."""
        notes = dict(to_store(changes or Changes()))
        return await asyncio.wrap_future(self._submit(lambda: self._append(events, notes)))

    async def keep_note(self, name: str, value: object) -> None:
        """For a delivery. None removes the note."""
        await self._write(lambda: self._insert([], {name: value}), sync=True)

    async def _write(self, change: Callable[[], _T], *, sync: bool) -> _T:
        return await asyncio.wrap_future(self._submit(lambda: self._commit(change, sync)))

    def _write_now(self, query: str, *values: object) -> None:
        self._submit(lambda: self._commit(lambda: self._db.execute(query, values))).result()

    def _submit(self, job: Callable[[], _T]) -> Future[_T]:
        if os.getpid() != self._opened_by:  # The writer's thread did not come along, so the job would never run.
            raise JournalError(f"the journal {self.path} was opened before a fork, and only the parent can write it")
        return self._writer.submit(job)

    # On the writer's thread

    def _commit(self, change: Callable[[], _T], sync: bool = True) -> _T:
        with store.failing_as("write", self.path):
            self.check_in_place()
            self._db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                return change()

    def _append(self, events: Sequence[Event], notes: Mapping[str, object]) -> list[Event]:
        stored = self._commit(lambda: self._insert(events, notes))
        if stored and not self._upkeep and abs((now := stored[-1].time.timestamp()) - self._upkeep_at) > _UPKEEP_EVERY:
            self._upkeep, self._upkeep_at = upkeep.steps(self._db, now - RETENTION), now
            self._step_upkeep()
        return stored

    def _step_upkeep(self) -> None:
        """Take one step, and queue the next behind the writes that have come meanwhile."""
        steps, self._upkeep = self._upkeep, None
        assert steps
        with contextlib.suppress(StopIteration, sqlite3.Error):  # After a failure it begins again in an hour.
            self._db.execute("PRAGMA synchronous = NORMAL")
            began = time.monotonic()
            next(steps)
            self._upkeep = steps
            if time.monotonic() - began < _LONG_STEP:
                self._queue_upkeep()
            else:  # Let the watcher catch up, or a verdict could wait for two long steps in a row.
                threading.Timer(_LONG_STEP, self._queue_upkeep).start()

    def _queue_upkeep(self) -> None:
        with contextlib.suppress(RuntimeError):  # It is being closed, and upkeep begins again at the next start.
            self._writer.submit(self._step_upkeep)

    def _insert(self, events: Sequence[Event], notes: Mapping[str, object]) -> list[Event]:
        [(seq,)] = self._db.execute("SELECT max(seq, coalesce((SELECT max(seq) FROM events), 0)) FROM pruned")
        stored = []
        for event in events:
            numbered, line = storable(stamped(event, seq=seq + 1))
            about = getattr(numbered, "session_id", None), getattr(numbered, "agent_id", None)
            row = (seq + 1, event.id, event.time.timestamp(), numbered.type, *about, line)
            with contextlib.suppress(sqlite3.IntegrityError):  # An earlier watcher found the same fact.
                self._db.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)", row)
                stored.append(numbered)
                seq += 1
        for name, value in notes.items():
            if value is None:
                self._db.execute("DELETE FROM notes WHERE name = ?", (name,))
            else:
                self._db.execute("REPLACE INTO notes VALUES (?, ?)", (name, to_json(value)))
        return stored
