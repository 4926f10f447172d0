"""One session's subagents end faster than the daemon can read them."""

import itertools
import time

from benchmarks.harness import Daemon, Row, keep_pace, simulated
from benchmarks.stencils import Runs

_RATE = 4000


def measure(size: float) -> list[Row]:
    total, truth = round(20_000 * size), {}
    with simulated() as claude, Daemon(claude) as daemon:
        session = claude.start()
        session.prompt()
        daemon.expect("session.started")
        began, runs = time.perf_counter(), Runs(session, truth)
        while len(truth) < total:
            keep_pace(began, len(truth), _RATE)
            runs.write(1)
        writing, meanwhile = time.perf_counter() - began, len(daemon.completed)
        session.answer("All done.")
        daemon.check(truth)
        daemon.check_settled(["All done."])
    arrivals = [began, *(verdict.at for verdict in daemon.completed.values())]
    pause = max(later - earlier for earlier, later in itertools.pairwise(arrivals))
    return [
        Row(
            f"{total:,} endings written in {writing:.1f} s",
            f"{meanwhile:,} verdicts meanwhile, all right after {arrivals[-1] - began:.1f} s; "
            f"longest pause {pause:.2f} s",
            "no pause over 1 s",
            pause <= 1,
        )
    ]
