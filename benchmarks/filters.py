"""`events` with a filter, in a journal of a million events, against as many events with no filter."""

import contextlib
import sqlite3
from pathlib import Path

from benchmarks.harness import Daemon, Row, Wrong, arguments_of, compared, run_in_turn, simulated
from subwatch.testing import SimulatedClaude

_PRINTED = 1000
_FILL = """
WITH RECURSIVE copies(number) AS (SELECT 0 UNION ALL SELECT number + 1 FROM copies WHERE number + 1 < :copies)
INSERT INTO events (id, time, type, session_id, agent_id, json)
SELECT printf('%08x-', number) || id, time, type, printf('%08x', number) || substr(session_id, 9), agent_id,
    json_set(
        json,
        '$.session_id', printf('%08x', number) || substr(session_id, 9),
        '$.name', 'job' || number,
        '$.pid', 5000000 + number
    )
FROM copies CROSS JOIN (SELECT * FROM originals WHERE json_extract(json, '$.name') = 'usual')
"""
_ADD_RARE = """
WITH RECURSIVE copies(number) AS (SELECT 1 UNION ALL SELECT number + 1 FROM copies WHERE number < :copies)
INSERT INTO events (id, time, type, session_id, agent_id, json)
SELECT number || '+' || id, time, :type, session_id, agent_id, json_set(json, '$.type', :type, '$.outcome', 'lost')
FROM copies, (SELECT * FROM originals WHERE json_extract(json, '$.name') = 'rare' AND type = 'session.settled')
"""


def _make_journal(claude: SimulatedClaude, state: Path, count: int) -> int:
    """A daemon records two sessions. One is copied as many others, and the other's ending fills the last places.

    Returns the last `seq`.
    """
    with Daemon(claude, state) as daemon:
        for number, name in enumerate(("usual", "rare"), 1):
            session = claude.start(name=name)
            session.prompt()
            daemon.expect("session.started", number)
            for _ in range(8):
                session.spawn().answer("Done.")
            session.answer()
            daemon.expect("session.settled", number)
            session.exit()
            daemon.expect("session.ended", number)
    with contextlib.closing(sqlite3.connect(state / "journal.sqlite")) as journal:
        journal.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -200000")
        with journal:
            [(each,)] = journal.execute("SELECT count(*) FROM events WHERE json_extract(json, '$.name') = 'usual'")
            journal.execute("CREATE TEMP TABLE originals AS SELECT * FROM events")
            journal.execute(_FILL, {"copies": count // each})
            journal.execute(_ADD_RARE, {"copies": _PRINTED, "type": "session.answered"})
            [(last,)] = journal.execute("SELECT max(seq) FROM events")
        journal.execute("PRAGMA journal_mode = WAL")
    return last


def measure(size: float) -> list[Row]:
    with simulated() as claude:
        last = _make_journal(claude, claude.folder.with_name("state"), round(1e6 * size))
        filters = {
            "TARGET --since SEQ": ("rare", f"--since={last // 2}"),
            "--type": ("--type=*.answered", "--since=100"),
            "--outcome": ("--outcome=lost",),
        }
        every = [(f"--since={last - _PRINTED}",), *filters.values()]
        unfiltered, *filtered = run_in_turn(*(arguments_of(claude, "events", *each) for each in every), rounds=5)
    if unfiltered.output.count("\n") != _PRINTED or any(each.output != unfiltered.output for each in filtered):
        raise Wrong(f"a filter did not give just the last {_PRINTED:,} events")
    return [
        compared(f"`events {name}`: {_PRINTED:,} of {last:,} events", cost, unfiltered, "that with no filter", most=2)
        for name, cost in zip(filters, filtered, strict=True)
    ]
