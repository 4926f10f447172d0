"""Print each figure beside its target, and exit with 1 if one is missed."""

import argparse
import compileall
import resource
import sys
import time
from collections.abc import Callable

import subwatch
from benchmarks import (
    attach,
    baselines,
    churn,
    codex,
    commands,
    crowd,
    expired,
    filters,
    flood,
    history,
    large,
    latency,
    launch,
    load,
    marathon,
    reading,
    rest,
    scanner,
    snapshots,
    start,
    stream,
)
from benchmarks.harness import Row, Wrong

CASES: dict[str, Callable[[float], list[Row]]] = {
    "latency": latency.measure,
    "baselines": baselines.measure,
    "rest": rest.measure,
    "launch": launch.measure,
    "reading": reading.measure,
    "large-wait": large.measure_wait,
    "large-history": large.measure_history,
    "large-list": large.measure_list,
    "filters": filters.measure,
    "load": load.measure,
    "fleet": load.measure_fleet,
    "snapshots": snapshots.measure,
    "crowd": crowd.measure,
    "commands": commands.measure,
    "marathon": marathon.measure,
    "flood": flood.measure,
    "churn": churn.measure,
    "start": start.measure,
    "attach": attach.measure,
    "expired": expired.measure,
    "history": history.measure,
    "codex-start": codex.measure_start,
    "codex-load": codex.measure_load,
    "codex-history": codex.measure_history,
    "scanner": scanner.measure,
    "stream-old": stream.measure_old_entries,
    "stream-daemons": stream.measure_daemons,
}


def _rows(name: str, size: float) -> list[Row]:
    try:
        return CASES[name](size)
    except Wrong as wrong:
        return [Row("No figure", str(wrong), "every verdict right", False)]


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help=f"run only these: {', '.join(CASES)}")
    parser.add_argument("--size", type=float, default=1, help="scale the data: 0.1 is a tenth. The targets stay")
    options = parser.parse_args()
    if sys.platform != "linux":
        parser.error("the benchmarks need Linux")
    if not set(options.names) <= CASES.keys():
        parser.error(f"the cases are: {', '.join(CASES)}")
    if not 0.02 <= options.size <= 10:
        parser.error("--size must be from 0.02 to 10")

    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # Each simulated session holds a pipe.
    compileall.compile_dir(subwatch.__path__[0], quiet=1)  # As an install does.
    print("| Case | What | Measured | Target | |\n|---|---|---|---|---|", flush=True)
    began, missed = time.monotonic(), 0
    for name in options.names or CASES:
        for row in _rows(name, options.size):
            verdict = {True: "met", False: "MISSED", None: ""}[row.met]
            print(f"| `{name}` | {row.case} | {row.measured} | {row.target} | {verdict} |", flush=True)
            missed += row.met is False
    print(f"\n{missed} missed, in {time.monotonic() - began:.0f} s")
    return int(missed > 0)


sys.exit(main())
