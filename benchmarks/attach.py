"""Attach to a live session that has a huge transcript, while another session works."""

import os
import time

from benchmarks.harness import Daemon, Row, comes_true, simulated, success
from subwatch.testing import SimulatedSession, SimulatedSubagent

_OUTPUT = "def handle(request):\n    return render(request, 'page.html', {\"user\": user})\n" * 20


def _fill(session: SimulatedSession, size: int, finished: int) -> SimulatedSubagent:
    """Nothing but conversation, which costs the most to read: tool calls and their results.

    Returns the one subagent that still runs.
    """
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
    running = session.spawn()
    running.call()
    os.sync()
    return running


def measure(size: float) -> list[Row]:
    length, finished, truth = round(1e9 * size), round(1000 * size), {}
    with simulated() as claude:
        running = _fill(claude.start(), length, finished)
        other = claude.start(cwd="/other")
        other.prompt()
        with Daemon(claude) as daemon:
            known = None
            while running.agent_id not in daemon.completed:
                if known is None and daemon.counts["subagent.started"] > len(truth):
                    known = time.perf_counter() - daemon.began
                    truth[running.agent_id] = success("At last.")
                    running.answer("At last.")
                agent = other.spawn()
                truth[agent.agent_id] = success("Done.")
                agent.answer("Done.")
                comes_true(lambda agent_id=agent.agent_id: agent_id in daemon.completed)
                time.sleep(0.05)
            judged = daemon.completed[running.agent_id].at - daemon.began
            time.sleep(1)
            peak, only_one = daemon.megabytes(), daemon.counts["subagent.started"] == len(truth)
            delays = dict(zip(truth, daemon.check(truth), strict=True))
            slowest = max(delay for agent_id, delay in delays.items() if agent_id != running.agent_id) * 1000
    measured = f"known {known:.1f} s after launch, {peak:.0f} MB; others' events within {slowest:.0f} ms"
    case = f"Attach to {length / 1e9:g} GB and {finished:,} finished subagents"
    return [
        Row(case, measured, "3 s, 150 MB, 250 ms", known <= 3 and peak <= 150 and slowest <= 250 and only_one),
        Row("That subagent's verdict, which waits for the whole transcript", f"{judged:.1f} s after launch"),
    ]
