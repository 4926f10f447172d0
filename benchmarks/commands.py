"""`list` and `wait` in a folder of many projects, with one live session and then with many."""

import json
import math

from benchmarks.harness import Row, Wrong, run, simulated
from benchmarks.litter import litter
from subwatch.testing import SimulatedClaude


def _start_session(claude: SimulatedClaude, number: int) -> str:
    """One that has a running subagent and a finished one, whose id is returned."""
    session = claude.start(cwd=f"/live{number}")
    session.prompt()
    finished = session.spawn()
    finished.answer(finished.agent_id)
    session.spawn().call()
    return finished.agent_id


def _costs(claude: SimulatedClaude, finished: list[str]) -> dict[str, float]:
    listing, waiting = run(claude, "list", "--json"), run(claude, "wait", finished[-1])
    states = [sorted(each["state"] for each in live["subagents"]) for live in json.loads(listing.output)["sessions"]]
    if states != [["running", "success"]] * len(finished):
        raise Wrong("`list` did not show each session with one running and one finished subagent")
    if json.loads(waiting.output)["result"] != finished[-1]:
        raise Wrong("`wait` gave another subagent's result")
    return {"`list`": listing.cpu_seconds, "`wait` on a finished subagent": waiting.cpu_seconds}


def measure(size: float) -> list[Row]:
    projects, count = math.ceil(2000 * size), math.ceil(50 * size)
    with simulated() as claude:
        litter(claude.folder, sessions=projects, projects=projects)
        finished = [_start_session(claude, 0)]
        alone = _costs(claude, finished)
        finished += (_start_session(claude, number) for number in range(1, count))
        among_many = _costs(claude, finished)
    return [
        Row(
            f"{command}, with {count} live sessions beside {projects:,} projects",
            f"{cpu:.2f} CPU-s (with one session: {alone[command]:.2f})",
            "twice that with one",
            cpu <= 2 * alone[command],
        )
        for command, cpu in among_many.items()
    ]
