"""From the last write that a verdict needs to its event, beside a bare watchfiles loop on the same writes."""

import contextlib
import os
import random
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Daemon, Row, comes_true, percentile_ms, simulated, success

RUNS = 200
_FLOOR = """
import sys, watchfiles
for changes in watchfiles.watch(sys.argv[1], debounce=0, step=10, watch_filter=None, recursive=False):
    print(*(path for _, path in changes), sep="\\n", flush=True)
"""


@contextlib.contextmanager
def _bare_watch(folder: Path) -> Iterator[dict[str, float]]:
    """Yields when that loop last named each file in the folder."""
    seen = {}
    with subprocess.Popen([sys.executable, "-c", _FLOOR, folder], stdout=subprocess.PIPE, text=True) as bare:
        arrivals = ((os.path.basename(line.strip()), time.perf_counter()) for line in bare.stdout)
        reader = threading.Thread(target=seen.update, args=(arrivals,))
        reader.start()
        try:
            while not seen:  # It says nothing when it is ready.
                (folder / "ready").touch()
                time.sleep(0.05)
            yield seen
        finally:
            bare.kill()
            reader.join()


def measure(size: float) -> list[Row]:
    truth, floor, pause = {}, [], random.Random(0)
    with simulated() as claude, Daemon(claude) as daemon:
        session = claude.start()
        session.prompt()
        with _bare_watch(session.spawn().transcript.parent) as seen:
            for _ in range(round(RUNS * size)):
                agent = session.spawn()
                time.sleep(pause.uniform(0.04, 0.06))
                agent._write_meta(finished=True)  # As the CLI does, the receipt comes first.
                time.sleep(pause.uniform(0.03, 0.05))
                seen.pop(agent.transcript.name, None)
                truth[agent.agent_id] = success("Done.")
                agent.answer("Done.", receipt=False)
                daemon.expect("subagent.completed", len(truth))
                comes_true(lambda agent=agent: agent.transcript.name in seen)
                floor.append(seen[agent.transcript.name] - truth[agent.agent_id].at)
        ours = daemon.check(truth)
    (median, p99), (floor_median, floor_p99) = ([percentile_ms(s, rank) for rank in (50, 99)] for s in (ours, floor))
    met = median <= floor_median + 15 and p99 <= floor_p99 + 50
    return [
        Row("Last needed write to event", f"median {median:.0f} ms, p99 {p99:.0f} ms", "floor + 15 ms, + 50 ms", met),
        Row("Floor: bare watchfiles, 10 ms step", f"median {floor_median:.0f} ms, p99 {floor_p99:.0f} ms"),
    ]
