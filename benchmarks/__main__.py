"""Print one table. Name cases to run only those."""

import sys
from collections.abc import Callable

from benchmarks import attach, baselines, churn, latency, load, rest, scanner, start
from benchmarks.harness import Row

_NOISE = 1.15


def _scaled(measure: Callable[[float], tuple[Row, float]]) -> list[Row]:
    (row, cost), (small, small_cost) = measure(1), measure(0.1)
    ratio = cost / small_cost
    return [
        row,
        Row("  at a tenth of the size", f"{small.measured}; full size costs {ratio:.1f}x", "10x", ratio <= 10 * _NOISE),
    ]


def _scanner() -> list[Row]:
    speed = scanner.measure()
    return [Row("Escape scanner", f"{speed:.0f} MB/s", "50 MB/s", speed >= 50)]


CASES: dict[str, Callable[[], list[Row]]] = {
    "latency": latency.measure,
    "baselines": baselines.measure,
    "load": lambda: _scaled(load.measure),
    "rest": lambda: _scaled(rest.measure),
    "start": lambda: _scaled(start.measure),
    "attach": lambda: _scaled(attach.measure),
    "churn": lambda: _scaled(churn.measure),
    "scanner": _scanner,
}


def main(names: list[str]) -> int:
    if sys.platform != "linux" or not set(names) <= CASES.keys():
        sys.exit(f"The benchmarks need Linux. The cases are: {', '.join(CASES)}")
    print("| Case | Measured | Target | |\n|---|---|---|---|")
    missed = False
    for name in names or CASES:
        for row in CASES[name]():
            verdict = {True: "met", False: "MISSED", None: ""}[row.met]
            print(f"| {row.case} | {row.measured} | {row.target} | {verdict} |", flush=True)
            missed |= row.met is False
    return int(missed)


sys.exit(main(sys.argv[1:]))
