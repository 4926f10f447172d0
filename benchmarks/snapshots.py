"""What `snapshots()` adds to a host's CPU. Two hosts watch the same busy sessions, and one takes snapshots."""

import contextlib
import math
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, Wrong, cpu_seconds_of, simulated
from benchmarks.load import start_workers, work

_SECONDS = 10
_HOST = """
import asyncio, sys
from subwatch import Watcher

async def main(folder, takes_snapshots):
    async with Watcher(folder) as watcher:
        await watcher.snapshot()
        print("ready", flush=True)
        if takes_snapshots == "True":
            async for snapshot in watcher.snapshots():
                print(len(snapshot.sessions), flush=True)
        await asyncio.Event().wait()

asyncio.run(main(*sys.argv[1:]))
"""


@contextlib.contextmanager
def _host(folder: Path, *, takes_snapshots: bool) -> Iterator[subprocess.Popen[str]]:
    argv = [sys.executable, "-c", _HOST, folder, str(takes_snapshots)]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as host:
        try:
            if host.stdout.readline() != "ready\n":
                raise Wrong("the host did not start")
            yield host
        finally:
            host.kill()


def measure(size: float) -> list[Row]:
    count = math.ceil(200 * size)
    with simulated() as claude:
        workers = start_workers(claude, count)
        with _host(claude.folder, takes_snapshots=False) as plain, _host(claude.folder, takes_snapshots=True) as live:
            before = {host: cpu_seconds_of(host.pid) for host in (plain, live)}
            work(workers, 2000 * size, _SECONDS)
            without, with_them = ((cpu_seconds_of(host.pid) - before[host]) / _SECONDS for host in (plain, live))
            live.kill()
            session_counts = live.stdout.read().split()
    if len(session_counts) < _SECONDS or set(session_counts) != {str(count)}:
        raise Wrong(f"there was not a snapshot of all {count} sessions each second")
    added = with_them - without
    measured = f"adds {added:.2f} core to {without:.2f}, for {len(session_counts) / _SECONDS:.1f} snapshots a second"
    return [Row(f"`snapshots()` of {count} sessions of 5 busy subagents", measured, "0.1 core", added <= 0.1)]
