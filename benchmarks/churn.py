"""Run after run through one daemon, in sessions of a hundred that come and go."""

import math
import shutil
import time

from benchmarks.harness import Daemon, Row, simulated
from benchmarks.stencils import Runs

_RUNS_A_SESSION = 100
_FLAT_MEGABYTES = 5


def _footprint(daemon: Daemon) -> tuple[float, int, int]:
    time.sleep(1)
    return daemon.megabytes("VmRSS"), daemon.process.num_threads(), daemon.process.num_fds()


def measure(size: float) -> list[Row]:
    half, footprints, truth = math.ceil(10_000 * size / _RUNS_A_SESSION), [], {}
    with simulated() as claude, Daemon(claude) as daemon:
        for number in range(1, 2 * half + 1):
            session = claude.start()
            session.prompt()
            daemon.expect("session.started", number)
            Runs(session, truth).write(_RUNS_A_SESSION - 1)
            session.answer()
            session.exit()
            daemon.expect("session.ended", number)
            shutil.rmtree(session.transcript.with_suffix(""))
            if number % half == 0:
                footprints.append(_footprint(daemon))
        daemon.check(truth)
    (memory, threads, descriptors), (last_memory, last_threads, last_descriptors) = footprints
    measured = (
        f"halfway to end: {memory:.0f} to {last_memory:.0f} MB, {threads} to {last_threads} threads, "
        f"{descriptors} to {last_descriptors} descriptors"
    )
    flat = last_memory <= memory + _FLAT_MEGABYTES and last_threads <= threads and last_descriptors <= descriptors
    return [Row(f"{len(truth):,} runs through one watcher", measured, "flat", flat)]
