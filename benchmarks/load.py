"""Many live sessions, each with five subagents that write all the time and are replaced as they end."""

import random
import time

from benchmarks.harness import Daemon, Row, percentile_ms, simulated

SECONDS = 20
_OUTPUT = "x" * 1500
_ENDING_CHANCE = 0.025


def measure(share: float) -> tuple[Row, float]:
    """The row, and the cost: processor seconds."""
    count, rate, chance = round(200 * share), round(2000 * share), random.Random(0)
    with simulated() as claude, Daemon(claude) as daemon:
        sessions = [claude.start(cwd=f"/project{number % 40}") for number in range(count)]
        for session in sessions:
            session.prompt()
        agents = [session.spawn() for session in sessions for _ in range(5)]
        daemon.expect("subagent.started", len(agents))
        truth, lines = {}, 0
        began, cpu = time.perf_counter(), daemon.cpu_seconds()
        while (elapsed := time.perf_counter() - began) < SECONDS:
            time.sleep(max(0.0, lines / rate - elapsed))
            agent = agents[index := chance.randrange(len(agents))]
            if chance.random() > _ENDING_CHANCE:
                agent.tool_result(_OUTPUT) if agent._calls else agent.call()
                lines += 1
                continue
            failing = chance.random() < 0.2
            truth[agent.agent_id] = time.perf_counter(), *(("error", None) if failing else ("success", agent.agent_id))
            lines += 6 + len(agent._calls)  # Its ending, the receipt and its delivery, and the next one's launch.
            agent.fail() if failing else agent.answer(agent.agent_id)
            agents[index] = agent.session.spawn()
        cpu = daemon.cpu_seconds() - cpu
        daemon.expect("subagent.completed", len(truth))
        time.sleep(1)
        got, peak = daemon.completed, daemon.megabytes()
        right = sum(run in got and got[run][1:] == true[1:] and got[run][0] > true[0] for run, true in truth.items())
        wrong = daemon.counts["subagent.completed"] - right
        p95 = percentile_ms([got[run][0] - true[0] for run, true in truth.items() if run in got], 95)
    measured = f"{right} of {len(truth)} right, p95 {p95:.0f} ms, {cpu / SECONDS:.2f} core, {peak:.0f} MB"
    met = right == len(truth) and not wrong and p95 <= 150 and cpu <= SECONDS / 2 and peak <= 150
    case = f"{count} sessions of 5 subagents, {lines / SECONDS:,.0f} lines a second"
    return Row(case, measured, "all right, 150 ms, 0.5 core, 150 MB", met), cpu
