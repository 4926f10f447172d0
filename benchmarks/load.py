"""Many live sessions, each with five subagents that write all the time and are replaced as they end."""

import json
import math
import os
import random
import time
from pathlib import Path

from benchmarks.harness import Daemon, Row, Verdict, keep_pace, percentile_ms, simulated, success
from benchmarks.lifelike import code
from benchmarks.stencils import ToolCalls
from subwatch.testing import SimulatedClaude

SECONDS = 15
_OUTPUT = code(800)
_ENDING_CHANCE = 0.025
_LINES_AN_ENDING = 8
"""The answer, its receipt and that receipt's delivery, and the next subagent's launch, prompt and first call."""


def measure(size: float) -> list[Row]:
    return _measure(math.ceil(200 * size), 2000 * size, cores=0.5, megabytes=150)


def measure_fleet(size: float) -> list[Row]:
    return _measure(math.ceil(1000 * size), 5000 * size, cores=0.5, megabytes=250)


def _measure(count: int, rate: float, cores: float, megabytes: int) -> list[Row]:
    with simulated() as claude:
        workers = start_workers(claude, count)
        sizes = {path: path.stat().st_size for path in claude.folder.rglob("*.jsonl")}
        os.sync()
        with Daemon(claude) as daemon:
            daemon.expect("subagent.started", len(workers))
            daemon.wait_until_quiet()
            cpu, own_cpu = daemon.cpu_seconds(), time.process_time()
            truth = work(workers, rate, SECONDS)
            daemon.expect("subagent.completed", len(truth))
            used, generator = (daemon.cpu_seconds() - cpu) / SECONDS, (time.process_time() - own_cpu) / SECONDS
            time.sleep(1)  # A verdict too many would come now.
            p95, peak = percentile_ms(daemon.check(truth), 95), daemon.megabytes()
        lines, floor = _read_and_parse(claude.folder, sizes)
    return [
        Row(
            f"{count:,} sessions of 5 subagents, {lines / SECONDS:,.0f} lines a second",
            f"all {len(truth):,} verdicts right, p95 {p95:.0f} ms, {used:.2f} core, {peak:.0f} MB",
            f"150 ms, {cores} core, {megabytes} MB",
            p95 <= 150 and used <= cores and peak <= megabytes and lines >= 0.95 * rate * SECONDS,
        ),
        Row(
            "Floor: only reading and parsing those lines",
            f"{floor / SECONDS:.2f} core (writing them took {generator:.2f})",
        ),
    ]


def start_workers(claude: SimulatedClaude, sessions: int) -> list[ToolCalls]:
    workers = []
    for number in range(sessions):
        session = claude.start(cwd=f"/project{number // 5}")
        session.prompt()
        workers += [ToolCalls(session.spawn(), _OUTPUT) for _ in range(5)]
    return workers


def work(workers: list[ToolCalls], rate: float, seconds: float) -> dict[str, Verdict]:
    """Write `rate` lines a second. Returns the truth about the runs that ended."""
    truth = {}
    lines = 0
    chance = random.Random(0)
    began = time.perf_counter()
    while time.perf_counter() - began < seconds:
        keep_pace(began, lines, rate)
        worker = workers[index := chance.randrange(len(workers))]
        if chance.random() > _ENDING_CHANCE:
            worker.write_line()
            lines += 1
            continue
        worker.close_call()
        agent = worker.agent
        if chance.random() < 0.2:
            truth[agent.agent_id] = Verdict(time.perf_counter(), "error", None)
            agent.fail()
        else:
            truth[agent.agent_id] = success(agent.agent_id)
            agent.answer(agent.agent_id)
        workers[index] = ToolCalls(agent.session.spawn(), _OUTPUT)
        lines += _LINES_AN_ENDING
    return truth


def _read_and_parse(folder: Path, sizes: dict[Path, int]) -> tuple[int, float]:
    """How many lines lie beyond those sizes, and the CPU-seconds to open, read and `json.loads` each by itself."""
    places = []
    for path in folder.rglob("*.jsonl"):
        offset = sizes.get(path, 0)
        for line in path.read_bytes()[offset:].splitlines(keepends=True):
            places.append((str(path), len(line), offset))
            offset += len(line)
    began = time.process_time()
    for name, length, offset in places:
        descriptor = os.open(name, os.O_RDONLY)
        json.loads(os.pread(descriptor, length, offset))
        os.close(descriptor)
    return len(places), time.process_time() - began
