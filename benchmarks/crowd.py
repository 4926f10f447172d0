"""Attach to many sessions that are at work, each with one running subagent."""

import math

from benchmarks.harness import NOISE, Daemon, Row, simulated, success


def _attach(count: int) -> float:
    """The daemon's CPU-seconds, from its launch until it has announced them all and gone quiet."""
    with simulated() as claude:
        agents = []
        for number in range(count):
            session = claude.start(cwd=f"/project{number // 5}")
            session.prompt()
            agents.append(session.spawn())
            agents[-1].call()
        with Daemon(claude) as daemon:
            daemon.expect("subagent.started", count)
            daemon.wait_until_quiet()
            cpu, truth = daemon.cpu_seconds(), {}
            for agent in agents:
                truth[agent.agent_id] = success(agent.agent_id)
                agent.answer(agent.agent_id)
                agent.session.answer(agent.session.session_id)
            daemon.check_settled([agent.session.session_id for agent in agents])
            daemon.check(truth)
    return cpu


def measure(size: float) -> list[Row]:
    projects = math.ceil(200 * size)
    count = 5 * projects
    cpu, doubled = _attach(count), _attach(2 * count)
    ratio = doubled / cpu
    return [
        Row(f"Attach to {count:,} working sessions in {projects} projects", f"{cpu:.1f} CPU-s", "5 CPU-s", cpu <= 5),
        Row("The same, doubled", f"{doubled:.1f} CPU-s, or {ratio:.1f} times as much", "twice", ratio <= 2 * NOISE),
    ]
