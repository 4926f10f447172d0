"""The journal's file: its format, and reading it from any process."""

import contextlib
import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

from subwatch.daemon import search
from subwatch.daemon.storable import stand_in
from subwatch.errors import CursorPruned, JournalError
from subwatch.events import Event, SessionEnded, SessionSettled, parse_event, strict_json

FILE = "journal.sqlite"
APPLICATION_ID = int.from_bytes(b"subw")
VERSION = 1
_ENDS = "type IN ('session.settled', 'session.ended')"
INDEXES = {
    name: f"CREATE INDEX {name} ON events {definition}"
    for name, definition in {
        "events_by_agent": "(agent_id) WHERE agent_id IS NOT NULL",
        "events_by_session": "(session_id) WHERE session_id IS NOT NULL",
        "events_by_time": "(time)",
        **{f"ends_by_{field}": f"(json_extract(json, '$.{field}')) WHERE {_ENDS}" for field in ("name", "pid")},
        **search.DEFINITIONS,
    }.items()
}
"""They are no part of the format: each query works without them, and the writer adds any that is missing."""
SCHEMA = f"""
BEGIN;
CREATE TABLE events (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    time REAL NOT NULL,
    type TEXT NOT NULL,
    session_id TEXT,
    agent_id TEXT,
    json TEXT NOT NULL
);
{"; ".join(INDEXES.values())};
CREATE TABLE notes (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE cursors (name TEXT PRIMARY KEY, seq INTEGER NOT NULL);
CREATE TABLE pruned (seq INTEGER NOT NULL);
INSERT INTO pruned VALUES (0);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
COMMIT;
"""
_PAGE = 200
_MOST_NAMESAKES = 20
_DAMAGED = "It is left as it is. Move it aside to begin a new one."


@contextlib.contextmanager
def failing_as(doing: str, path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise JournalError(f"the journal {path} is damaged ({error}). {_DAMAGED}") from error
        raise JournalError(f"cannot {doing} the journal {path}: {error}") from error


def retry_prefix(reader: str) -> str:
    """How the name begins of each note that stands for an event which this reader has set aside."""
    return f"retry/{reader}/"


def connect(path: Path, mode: str) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?mode={mode}", uri=True, isolation_level=None, check_same_thread=False)


def is_same_file(path: Path, opened: os.stat_result) -> bool:
    try:
        return os.path.samestat(path.stat(), opened)
    except FileNotFoundError:
        return False


class Store:
    """A read-only view. It refuses a file that is newer than this subwatch, or is no journal."""

    def __init__(self, state_dir: str | os.PathLike[str]) -> None:
        self.path = Path(state_dir).expanduser().absolute() / FILE
        with failing_as("open", self.path):
            self._opened = self.path.stat()
            self._db = connect(self.path, "ro")
        try:
            self.is_blank = self._check_format()
        except JournalError:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    def is_in_place(self) -> bool:
        """False once the file has been deleted, moved aside or replaced. SQLite would go on reading the old one."""
        with failing_as("read", self.path):
            return is_same_file(self.path, self._opened)

    def rows(self, query: str, *values: object) -> list[Any]:
        with failing_as("read", self.path):
            return self._db.execute(query, values).fetchall()

    def _check_format(self) -> bool:
        [(application, version, tables)] = self.rows(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        )
        if version > VERSION:
            raise JournalError(
                f"the journal {self.path} has format {version}, and this subwatch reads up to {VERSION}. "
                "It is left as it is. Upgrade subwatch, or name another state folder."
            )
        if tables and (application, version) != (APPLICATION_ID, VERSION):
            raise JournalError(f"{self.path} is not a subwatch journal. {_DAMAGED}")
        return not tables

    def check_integrity(self) -> None:
        [(verdict,)] = self.rows("PRAGMA quick_check(1)")
        if verdict != "ok":
            raise JournalError(f"the journal {self.path} is damaged ({' '.join(verdict.split())}). {_DAMAGED}")

    def bounds(self) -> tuple[int, int]:
        """The `seq` of the last event that was pruned, and of the last event."""
        [(pruned, last)] = self.rows("SELECT seq, (SELECT max(seq) FROM events) FROM pruned")
        return pruned, last or pruned

    def page(self, since: int) -> list[tuple[int, str]]:
        """The `seq` and JSON of the next events."""
        rows = self.rows("SELECT seq, json FROM events WHERE seq > ? ORDER BY seq LIMIT ?", since, _PAGE)
        if not rows or rows[0][0] != since + 1:
            pruned, last = self.bounds()
            if since < pruned:
                raise CursorPruned(since, pruned)
            if since > last:
                raise JournalError(
                    f"the cursor {since} is past this journal's last event, {last}. Was the journal replaced?"
                )
        return [(seq, self._strict(seq, line)) for seq, line in rows]

    def pick(self, seqs: Sequence[int]) -> Iterator[tuple[int, str]]:
        """The `seq` and JSON of just these events, which are in order."""
        query = "SELECT seq, json FROM events WHERE seq IN (SELECT value FROM json_each(?)) ORDER BY seq"
        for start in range(0, len(seqs), _PAGE):
            wanted = seqs[start : start + _PAGE]
            rows = self.rows(query, json.dumps(wanted))
            if len(rows) < len(wanted):
                raise CursorPruned(wanted[0] - 1, self.bounds()[0])
            yield from ((seq, self._strict(seq, line)) for seq, line in rows)

    def read(self, since: int) -> list[Event]:
        """The next few events after that `seq`."""
        return [_parsed(line) or self._stand_in(seq) for seq, line in self.page(since)]

    def seq_before(self, time: datetime) -> int:
        """The cursor after which the first event since that time comes."""
        # The `+` keeps SQLite from walking the events in order until it meets one.
        [(first,)] = self.rows("SELECT min(+seq) FROM events WHERE time >= ?", time.timestamp())
        pruned, last = self.bounds()
        return last if first is None else max(pruned, int(first) - 1)

    def event(self, event_id: str) -> Event | None:
        return next(iter(self._events("SELECT json FROM events WHERE id = ?", event_id)), None)

    def of_session(self, session_id: str) -> list[Event]:
        """All events of a session and its subagents, oldest first."""
        return self._events("SELECT json FROM events WHERE session_id = ? ORDER BY seq", session_id)

    def of_agent(self, agent_id: str) -> list[Event]:
        return self._events("SELECT json FROM events WHERE agent_id = ? ORDER BY seq", agent_id)

    def last_sessions(self, field: Literal["name", "pid"], value: str | int) -> list[SessionSettled | SessionEnded]:
        """The last settling or end of each of the last few sessions that had this name or pid. Newest first."""
        events = self._events(
            "SELECT json FROM events WHERE seq IN ("
            f"  SELECT max(seq) FROM events WHERE {_ENDS} AND json_extract(json, '$.{field}') = json_extract(?, '$')"
            "   GROUP BY +session_id ORDER BY 1 DESC LIMIT ?"
            ") ORDER BY seq DESC",
            json.dumps(value),  # SQLite cannot be handed half an emoji or a huge number, and JSON can hold both.
            _MOST_NAMESAKES,
        )
        return [event for event in events if isinstance(event, SessionSettled | SessionEnded)]

    def notes(self, prefix: str) -> list[object]:
        """The values of the notes whose names begin so, in the order in which they were written."""
        query = "SELECT json FROM notes WHERE name >= ? AND name < ? ORDER BY rowid"
        return [json.loads(text) for (text,) in self.rows(query, prefix, prefix + "\U0010ffff")]

    def cursors(self) -> dict[str, int]:
        return dict(self.rows("SELECT name, seq FROM cursors"))

    def set_aside(self, reader: str) -> dict[int, int]:
        """The `seq` of each event that this reader is to try again, and how often it has failed."""
        return {note["seq"]: note["failures"] for note in self.notes(retry_prefix(reader)) if isinstance(note, dict)}

    def _events(self, query: str, *values: object) -> list[Event]:
        return [event for (line,) in self.rows(query, *values) if (event := _parsed(line))]

    def _strict(self, seq: int, line: str) -> str:
        """Version 0.2.0 could store `Infinity`, which is not JSON."""
        try:
            return strict_json(line)
        except (ValueError, RecursionError):
            return self._stand_in(seq).to_json()

    def _stand_in(self, seq: int) -> Event:
        [row] = self.rows("SELECT seq, id, time, type FROM events WHERE seq = ?", seq)
        return stand_in(*row)


def _parsed(line: str) -> Event | None:
    try:
        return parse_event(strict_json(line))
    except (ValueError, RecursionError):
        return None
