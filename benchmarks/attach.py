"""Attach to a live session that has a huge transcript, while another session works."""

import os
import time

from benchmarks.harness import Daemon, Row, simulated, success
from subwatch.testing import SimulatedSession

_OUTPUT = "def handle(request):\n    return render(request, 'page.html', {\"user\": user})\n" * 20


def _fill(session: SimulatedSession, size: int, finished: int) -> None:
    """Nothing but conversation, which costs the most to read: tool calls and their results."""
    session.prompt()
    before = session.transcript.stat().st_size
    session.call()
    session.tool_result(_OUTPUT)
    exchange = session.transcript.read_bytes()[before:]
    for _ in range(finished):
        agent = session.spawn()
        for _ in range(5):
            agent.call()
            agent.tool_result(_OUTPUT)
        agent.answer("Done.")
        with session.transcript.open("ab") as file:
            file.write(exchange * (size // finished // len(exchange)))
    session.spawn().call()
    os.sync()


def measure(size: float) -> list[Row]:
    length, finished, truth = round(1e9 * size), round(1000 * size), {}
    with simulated() as claude:
        _fill(claude.start(), length, finished)
        other = claude.start(cwd="/other")
        other.prompt()
        with Daemon(claude) as daemon:
            while daemon.counts["subagent.started"] <= len(truth):  # Until the huge one's is announced too.
                agent = other.spawn()
                truth[agent.agent_id] = success("Done.")
                agent.answer("Done.")
                daemon.expect("subagent.completed", len(truth))
                time.sleep(0.05)
            known = time.perf_counter() - daemon.began
            time.sleep(1)
            peak, only_one = daemon.megabytes(), daemon.counts["subagent.started"] == len(truth) + 1
            slowest = max(daemon.check(truth), default=0) * 1000
    measured = f"known {known:.1f} s after launch, {peak:.0f} MB; others' events within {slowest:.0f} ms"
    case = f"Attach to {length / 1e9:g} GB and {finished:,} finished subagents"
    return [Row(case, measured, "3 s, 150 MB, 250 ms", known <= 3 and peak <= 150 and slowest <= 250 and only_one)]
