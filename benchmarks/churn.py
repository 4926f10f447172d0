"""Run after run through one daemon, in sessions of a hundred that come and go."""

import shutil
import time

from benchmarks.harness import Daemon, Row, simulated

_RUNS_A_SESSION = 100
_FLAT_MEGABYTES = 5


def _size(daemon: Daemon) -> tuple[float, int, int]:
    time.sleep(1)
    return daemon.megabytes("VmRSS"), daemon.process.num_threads(), daemon.process.num_fds()


def measure(share: float) -> tuple[Row, float]:
    sessions, sizes = round(100_000 * share) // _RUNS_A_SESSION, []
    with simulated() as claude, Daemon(claude) as daemon:
        cpu = daemon.cpu_seconds()
        for number in range(1, sessions + 1):
            session = claude.start()
            session.prompt()
            daemon.expect("session.started", number)
            for _ in range(_RUNS_A_SESSION):
                session.spawn().answer("Done. " * 100)
            session.answer()
            session.exit()
            daemon.expect("session.ended", number)
            shutil.rmtree(session.transcript.with_suffix(""))
            if number in (sessions // 2, sessions):
                sizes.append(_size(daemon))
        runs, cpu = daemon.counts["subagent.completed"], daemon.cpu_seconds() - cpu
    (memory, threads, descriptors), (last_memory, last_threads, last_descriptors) = sizes
    measured = (
        f"halfway to end: {memory:.0f} to {last_memory:.0f} MB, {threads} to {last_threads} threads, "
        f"{descriptors} to {last_descriptors} descriptors"
    )
    flat = last_memory <= memory + _FLAT_MEGABYTES and last_threads <= threads and last_descriptors <= descriptors
    return Row(f"{runs:,} runs through one watcher", measured, "flat", flat and runs == sessions * _RUNS_A_SESSION), cpu
