"""Start on a journal that is full of events past their 30 days, while a session works."""

import contextlib
import os
import sqlite3
import time
from pathlib import Path

from benchmarks.harness import Daemon, Row, comes_true, simulated, success
from subwatch.testing import SimulatedClaude

_COPY_AN_EVENT = """
WITH RECURSIVE copies(number) AS (SELECT 1 UNION ALL SELECT number + 1 FROM copies WHERE number < ?)
INSERT INTO events (id, time, type, session_id, agent_id, json)
SELECT lower(hex(randomblob(12))), time, type, session_id, 'a' || lower(hex(randomblob(8))), json
FROM copies, (SELECT * FROM events WHERE type = 'subagent.started' LIMIT 1)
"""


def _make_journal(claude: SimulatedClaude, state: Path, count: int) -> float:
    """Have a daemon begin it, then age it and fill it up. Returns how long that daemon took to be ready."""
    with Daemon(claude, state) as daemon:
        session = claude.start()
        session.prompt()
        daemon.expect("session.started")
        session.spawn().answer("Done.")
        session.answer()
        session.exit()
        daemon.expect("session.ended")
    with contextlib.closing(sqlite3.connect(state / "journal.sqlite")) as journal:
        journal.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -200000")
        with journal:
            journal.execute("UPDATE events SET time = time - 40 * 86400")
            journal.execute(_COPY_AN_EVENT, (count,))
        journal.execute("PRAGMA journal_mode = WAL")
    os.sync()
    return daemon.ready_in


def _megabytes(state: Path) -> float:
    return sum(path.stat().st_size for path in state.glob("journal.*")) / 1e6


def measure(size: float) -> list[Row]:
    count, truth = round(1e6 * size), {}
    with simulated() as claude:
        state = claude.folder.with_name("state")
        bare, before = _make_journal(claude, state, count), _megabytes(state)
        with Daemon(claude, state) as daemon:
            session = claude.start()
            session.prompt()

            def has_shrunk_after_a_run() -> bool:
                agent = session.spawn()
                truth[agent.agent_id] = success("Done.")
                agent.answer("Done.")
                time.sleep(0.1)
                return _megabytes(state) <= before / 10

            shrunk = comes_true(has_shrunk_after_a_run)
            seconds, after, slowest = time.perf_counter() - daemon.began, _megabytes(state), max(daemon.check(truth))
    return [
        Row(
            f"Start with {count:,} expired events",
            f"ready in {daemon.ready_in:.2f} s (empty: {bare:.2f} s); {before:,.0f} MB down to {after:,.0f} MB "
            f"in {seconds:.0f} s, with verdicts within {slowest * 1000:.0f} ms",
            "twice the empty time; a tenth, 1 s",
            daemon.ready_in <= 2 * bare and shrunk and slowest <= 1,
        )
    ]
