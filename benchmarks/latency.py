"""From the last write that a verdict needs to its event, beside a bare watchfiles loop on the same writes."""

import os
import random
import subprocess
import sys
import threading
import time

from benchmarks.harness import Daemon, Row, percentile_ms, simulated, until

RUNS = 300
_FLOOR = """
import sys, watchfiles
for changes in watchfiles.watch(sys.argv[1], debounce=0, step=10, watch_filter=None, recursive=False):
    print(*(path for _, path in changes), sep="\\n", flush=True)
"""


def measure() -> list[Row]:
    ours, floor, seen, pause = [], [], {}, random.Random(0)
    with simulated() as claude, Daemon(claude) as daemon:
        session = claude.start()
        session.prompt()
        folder = session.spawn().transcript.parent
        with subprocess.Popen([sys.executable, "-c", _FLOOR, folder], stdout=subprocess.PIPE, text=True) as bare:
            arrivals = ((os.path.basename(line.strip()), time.perf_counter()) for line in bare.stdout)
            reader = threading.Thread(target=seen.update, args=(arrivals,))
            reader.start()
            time.sleep(1)
            for _ in range(RUNS):
                agent = session.spawn()
                time.sleep(pause.uniform(0.04, 0.06))
                agent._write_meta(finished=True)  # As the CLI does, the receipt comes first.
                time.sleep(pause.uniform(0.03, 0.05))
                del seen[agent.transcript.name]
                began = time.perf_counter()
                agent.answer("Done.", receipt=False)
                until(lambda agent=agent: agent.agent_id in daemon.completed and agent.transcript.name in seen)
                ours.append(daemon.completed[agent.agent_id][0] - began)
                floor.append(seen[agent.transcript.name] - began)
            bare.kill()
            reader.join()
    (median, p99), (floor_median, floor_p99) = ([percentile_ms(s, rank) for rank in (50, 99)] for s in (ours, floor))
    met = median <= floor_median + 15 and p99 <= floor_p99 + 50
    return [
        Row("Last needed write to event", f"median {median:.0f} ms, p99 {p99:.0f} ms", "floor + 15 ms, + 50 ms", met),
        Row("Floor: bare watchfiles, 10 ms step", f"median {floor_median:.0f} ms, p99 {floor_p99:.0f} ms", "", None),
    ]
