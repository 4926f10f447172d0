"""`history` for a day, in a long-used Claude folder, against `doctor`."""

import json
import math
import os

from benchmarks.harness import Row, Wrong, run, simulated
from benchmarks.litter import litter

_EACH = 0.005
"""Seconds for each session of the day. `doctor` also lists the old ones, but reads only 20."""


def measure(size: float) -> list[Row]:
    old, recent, truth = math.ceil(50_000 * size), math.ceil(100 * size), []
    with simulated() as claude:
        litter(claude.folder, sessions=old, projects=500)
        for number in range(recent):
            session = claude.start(cwd=f"/old{number % 10}", entrypoint="sdk-cli")
            session.prompt()
            for _ in range(3):
                session.spawn().answer("Done.")
            if number % 5:
                session.answer(f"Job {number}")
                truth.append((session.session_id, "success", f"Job {number}"))
            else:
                session.fail()
                truth.append((session.session_id, "error", None))
            session.exit()
        os.sync()
        history, doctor = run(claude, "history"), run(claude, "doctor")
    told = [(e["session_id"], e["outcome"], e["result"]) for e in map(json.loads, history.output.splitlines())]
    if sorted(told) != sorted(truth):
        raise Wrong(f"the {len(told)} endings that `history` gave are not the day's {len(truth)}")
    return [
        Row(
            f"`history` for a day of {recent} sessions, beside {old:,} older ones",
            f"{history.seconds:.2f} s (`doctor`: {doctor.seconds:.2f} s)",
            f"`doctor`, and {_EACH * 1000:g} ms a session",
            history.seconds <= doctor.seconds + _EACH * recent,
        )
    ]
