"""Start in a long-used Claude folder."""

import contextlib
import os
import statistics

from benchmarks.harness import Daemon, Row, simulated
from benchmarks.litter import litter
from subwatch.testing import SimulatedClaude

_STARTS = 5


def _start(claude: SimulatedClaude) -> tuple[float, int]:
    """Seconds until it is ready, and how many folders it watches."""
    with Daemon(claude) as daemon:
        watches = 0
        for path in daemon.proc("fdinfo").iterdir():
            with contextlib.suppress(FileNotFoundError):  # It was closed since the listing.
                watches += path.read_text().count("inotify wd:")
        return daemon.ready_in, watches


def measure(size: float) -> list[Row]:
    records, sessions = round(5000 * size), round(20_000 * size)
    with simulated() as empty, simulated() as littered:
        litter(littered.folder, sessions=sessions, projects=200, records=records)
        os.sync()
        starts = [(*_start(empty), *_start(littered)) for _ in range(_STARTS)]
    bare, bare_watches, crowded, watches = map(statistics.median, zip(*starts, strict=True))
    measured = f"ready in {crowded:.2f} s (empty: {bare:.2f} s), {watches - bare_watches:.0f} more watches"
    case = f"Start beside {records:,} dead records, {sessions:,} old sessions"
    return [Row(case, measured, "twice the empty time, 0", crowded <= 2 * bare and watches <= bare_watches)]
