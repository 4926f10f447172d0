"""What a command costs when it has next to nothing to read, against the cost of importing our libraries."""

import json
import sys

from benchmarks.harness import Row, Wrong, arguments_of, compared, run_in_turn, simulated

_FLOOR = """
import asyncio, click, psutil, pydantic, watchfiles

class Record(pydantic.BaseModel):
    pid: int
"""


def measure(size: float) -> list[Row]:
    with simulated() as claude:
        session = claude.start(name="shop")
        session.prompt()
        session.spawn().answer("Found it.")
        session.answer("Mended.")
        floor, helping, marking, listing, waiting = run_in_turn(
            [sys.executable, "-c", _FLOOR],
            [sys.executable, "-m", "subwatch", "--help"],
            arguments_of(claude, "mark"),
            arguments_of(claude, "list"),
            arguments_of(claude, "wait", "shop"),
            rounds=9,
        )
    if "last turn: success" not in listing.output or json.loads(waiting.output)["result"] != "Mended.":
        raise Wrong("`list` or `wait` did not give the session's ending")
    return [
        compared("`--help`", helping, floor, "the imports", most=0.4),
        compared("`mark`", marking, floor, "the imports", most=0.4),
        compared("`list`, of one small session", listing, floor, "the imports", most=1.3),
        compared("`wait` on it", waiting, floor, "the imports", most=1.3),
    ]
