"""Keep the journal small and quick to search, in steps so short that no event waits long for one."""

import sqlite3
from collections.abc import Iterator

from subwatch.daemon.store import INDEXES

SLICE = 2000
"""Events, or pages, in one step."""
_A_FEW_SLICES = 5
_LITTLE = 1 << 20
_MOST_MAPPED = 2 << 30
_INCREMENTAL = 2


def steps(db: sqlite3.Connection, before: float) -> Iterator[None]:
    """Prune the events from before that time, and give the disk back. Others may write between any two steps."""
    yield from _expire(db, before)
    yield from _delete_expired(db)
    yield from _shrink(db)
    yield from _add_indexes(db)


def _expire(db: sqlite3.Connection, before: float) -> Iterator[None]:
    """Declare all that goes at once, so that the deleting cannot overtake a reader who starts at the oldest event."""
    [(last,)] = db.execute("SELECT seq FROM pruned")
    while True:
        rows = db.execute("SELECT seq, time FROM events WHERE seq > ? ORDER BY seq LIMIT ?", (last, SLICE)).fetchall()
        first_kept = next((seq for seq, time in rows if time >= before), None)
        if first_kept or not rows:
            last = first_kept - 1 if first_kept else last
            break
        last = rows[-1][0]
        yield
    [(held,)] = db.execute("SELECT min(seq) FROM cursors")
    db.execute("UPDATE pruned SET seq = ?1 WHERE seq < ?1", (last if held is None else min(last, held),))


def _delete_expired(db: sqlite3.Connection) -> Iterator[None]:
    [(expired, kept)] = db.execute(
        "SELECT seq + 1 - (SELECT min(seq) FROM events), (SELECT max(seq) FROM events) - seq FROM pruned"
    )
    if kept is not None and kept <= _A_FEW_SLICES * SLICE < expired:
        yield
        _empty_and_refill(db)
    query = "DELETE FROM events WHERE seq <= min((SELECT seq FROM pruned), (SELECT min(seq) FROM events) + ? - 1)"
    while db.execute(query, (SLICE,)).rowcount == SLICE:
        yield


def _empty_and_refill(db: sqlite3.Connection) -> None:
    """SQLite empties a whole table a hundred times as fast as it takes the same rows out of their indexes."""
    db.executescript(f"PRAGMA mmap_size = {_MOST_MAPPED}; BEGIN IMMEDIATE")  # Mapped pages are visited faster.
    with db:
        db.execute("CREATE TEMP TABLE kept AS SELECT * FROM events WHERE seq > (SELECT seq FROM pruned)")
        db.execute("DELETE FROM events")
        db.execute("INSERT INTO events SELECT * FROM kept")
        db.execute("DROP TABLE kept")
    db.executescript("PRAGMA mmap_size = 0")


def _shrink(db: sqlite3.Connection) -> Iterator[None]:
    free = _pragma(db, "freelist_count")
    if free * _pragma(db, "page_size") < _LITTLE:
        return
    used = _pragma(db, "page_count") - free
    can_shrink = _pragma(db, "auto_vacuum") == _INCREMENTAL
    # Copying is quickest if little is left. A file that was not made to shrink has to be copied, once; until that
    # pays, its free pages are reused.
    if free > used and (used <= _A_FEW_SLICES * SLICE or not can_shrink):
        yield
        db.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
    elif can_shrink:
        for _ in range(0, free, SLICE):
            yield
            db.executescript(f"PRAGMA incremental_vacuum({SLICE})")
    yield
    db.executescript("PRAGMA wal_checkpoint(TRUNCATE)")


def _add_indexes(db: sqlite3.Connection) -> Iterator[None]:
    present = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
    for name, statement in INDEXES.items():
        if name not in present:
            yield
            db.execute(statement)


def _pragma(db: sqlite3.Connection, name: str) -> int:
    [(value,)] = db.execute(f"PRAGMA {name}")
    return int(value)
