"""`history` of lifelike transcripts, against `json.loads` on every line of them."""

import json
import math
import sys

from benchmarks import transcripts
from benchmarks.harness import Row, Wrong, arguments_of, compared, run_in_turn, simulated

PARSE_EVERY_LINE = """
import json, pathlib, sys

lines = 0
for path in pathlib.Path(sys.argv[1]).rglob("*.jsonl"):
    with path.open("rb") as file:
        for line in file:
            json.loads(line)
            lines += 1
print(lines)
"""


def measure(size: float) -> list[Row]:
    sizes = [transcripts.USUAL] * math.ceil(175 * size) + [round(transcripts.LARGE * size)]
    with simulated() as claude:
        endings = sum(transcripts.past_session(claude, each, seconds_ago=3600) for each in sizes)
        total = sum(path.stat().st_size for path in claude.folder.rglob("*.jsonl"))
        history, parsing = run_in_turn(
            arguments_of(claude, "history", "--since=7d"), [sys.executable, "-c", PARSE_EVERY_LINE, claude.folder]
        )
    told = [json.loads(line) for line in history.output.splitlines()]
    right = {each["id"] for each in told if (each["outcome"], each["result"]) == ("success", transcripts.ANSWER)}
    if not len(told) == len(right) == endings:
        raise Wrong(f"`history` gave {len(told):,} endings of {endings:,}, {len(right):,} right")
    case = f"`history` of {total / 1e6:.0f} MB, {int(parsing.output):,} lines and {endings:,} endings"
    return [compared(case, history, parsing, "`json.loads`", most=1)]
