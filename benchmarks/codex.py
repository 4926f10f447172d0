"""Codex: years of dated folders, many busy threads, and `history`."""

import contextlib
import json
import math
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import (
    Daemon,
    Row,
    Wrong,
    arguments_of,
    compared,
    keep_pace,
    percentile_ms,
    run_in_turn,
    success,
)
from benchmarks.lifelike import LifelikeDisk, code
from benchmarks.reading import PARSE_EVERY_LINE
from subwatch.testing import SimulatedCodex, SimulatedThread

_DAY = 86400
_SECONDS = 15
_OUTPUT = code(2000)
_ENDING_CHANCE = 0.1
_LINES_A_STEP = 5


class _Disk(LifelikeDisk):
    """With what Codex writes and no verdict needs: its instructions, and notes on each item."""

    def _filled_out(self, line: dict) -> dict:
        payload = line.get("payload", {})
        if line.get("type") == "session_meta":
            return line | {"payload": payload | {"base_instructions": {"text": code(18_000)}}}
        if line.get("type") == "response_item":
            notes = {"turn_id": self.uuid(), "create_time": time.time()}
            payload = payload | {"id": self.uuid(), "internal_chat_message_metadata_passthrough": notes}
            return line | {"payload": payload, "metadata": {"history_sequence": 9, "client_authored": False}}
        if line.get("type") == "token_usage_record":
            usage = payload["usage"] | {"cache_write_input_tokens": 0, "reasoning_output_tokens": 9, "total_tokens": 9}
            ids = dict.fromkeys(("thread_id", "session_id", "root_turn_id", "response_id"), self.uuid())
            usages = dict.fromkeys(("usage", "turn_token_usage", "thread_token_usage"), usage)
            return line | {"payload": payload | ids | usages}
        return line


@contextlib.contextmanager
def _simulated() -> Iterator[SimulatedCodex]:
    with tempfile.TemporaryDirectory() as scratch, SimulatedCodex(Path(scratch, "codex")) as codex:
        codex.disk = _Disk()
        (codex.folder / "thread-writer-locks").mkdir(parents=True)
        yield codex


def _step(thread: SimulatedThread) -> None:
    """One command, in the lines that Codex writes for it."""
    thread.call(cmd="make test")
    item = {"type": "CommandExecution", "process_id": "1", "aggregated_output": _OUTPUT, "exit_code": 0}
    thread.write("event_msg", type="item_completed", item=item)
    thread.tool_result(_OUTPUT)
    usage = {"input_tokens": 1200, "cached_input_tokens": 200, "output_tokens": 80, "total_tokens": 1280}
    info = {"total_token_usage": usage, "last_token_usage": usage, "model_context_window": 258_400}
    thread.write("event_msg", type="token_count", info=info, rate_limits={"limit_id": "codex", "primary": None})


def _fill_years(codex: SimulatedCodex, threads: int, days: int) -> None:
    server = codex.start()
    for number in range(threads):
        codex.disk.seconds_ago = (2 + number % days) * _DAY
        thread = codex.start(beside=server)
        thread.prompt()
        thread.unload()
        os.utime(thread.transcript, (time.time() - codex.disk.seconds_ago,) * 2)
    codex.disk.seconds_ago = 0
    server.exit()
    os.sync()


def measure_start(size: float) -> list[Row]:
    threads = round(10_000 * size)
    days = round(1100 * size)

    def ready_in(codex: SimulatedCodex) -> float:
        with Daemon(codex) as daemon:
            return daemon.ready_in

    with _simulated() as empty, _simulated() as old:
        _fill_years(old, threads, days)
        for codex in (empty, old):
            codex.start().prompt()
        bare, crowded = map(statistics.median, zip(*[(ready_in(empty), ready_in(old)) for _ in range(5)], strict=True))
    case = f"Start beside {threads:,} old Codex threads in {days:,} dated folders"
    return [Row(case, f"ready in {crowded:.2f} s (with none: {bare:.2f} s)", "1.25 times", crowded <= 1.25 * bare)]


def measure_load(size: float) -> list[Row]:
    """Sessions of four subagents, each session in a process of its own. A subagent that ends is replaced."""
    rate = 1000 * size
    chance = random.Random(0)
    truth = {}
    with _simulated() as codex:
        sessions = [codex.start() for _ in range(math.ceil(40 * size))]
        for session in sessions:
            session.prompt()
        workers = [(session, session.spawn()) for session in sessions for _ in range(4)]
        with Daemon(codex) as daemon:
            daemon.expect("subagent.started", len(workers))
            daemon.wait_until_quiet()
            cpu = daemon.cpu_seconds()
            began = time.perf_counter()
            lines = 0
            while time.perf_counter() - began < _SECONDS:
                keep_pace(began, lines, rate)
                lines += _LINES_A_STEP
                session, agent = workers[index := chance.randrange(len(workers))]
                if chance.random() > _ENDING_CHANCE:
                    _step(chance.choice((session, agent, agent, agent, agent)))
                    continue
                truth[agent.id] = success(agent.id)
                agent.answer(agent.id)
                agent.unload()
                workers[index] = session, session.spawn()
            daemon.expect("subagent.completed", len(truth))
            used = (daemon.cpu_seconds() - cpu) / _SECONDS
            time.sleep(1)  # A verdict too many would come now.
            delays = daemon.check(truth)
            peak = daemon.megabytes()
    median, p95 = (percentile_ms(delays, rank) for rank in (50, 95))
    case = f"{len(sessions) + len(workers)} busy Codex threads, {lines / _SECONDS:,.0f} lines a second"
    measured = f"all {len(truth)} right, median {median:.0f} ms, p95 {p95:.0f} ms, {used:.2f} core, {peak:.0f} MB"
    return [Row(case, measured, "median 30 ms, 0.5 core", median <= 30 and used <= 0.5)]


def measure_history(size: float) -> list[Row]:
    sessions = math.ceil(150 * size)
    turns = 10
    with _simulated() as codex:
        server = codex.start()
        for _ in range(sessions):
            session = codex.start(beside=server)
            for _ in range(turns):
                session.prompt()
                for _ in range(25):
                    _step(session)
                session.answer()
            session.unload()
        server.exit()
        total = sum(path.stat().st_size for path in codex.folder.rglob("*.jsonl"))
        history, parsing = run_in_turn(
            arguments_of(codex, "history", "--since=7d"), [sys.executable, "-c", PARSE_EVERY_LINE, codex.folder]
        )
    outcomes = [json.loads(line)["outcome"] for line in history.output.splitlines()]
    if outcomes != ["success"] * sessions * turns:
        raise Wrong(f"`history` gave {len(outcomes):,} endings of {sessions * turns:,}")
    case = f"`history` of {total / 1e6:.0f} MB of Codex's, {int(parsing.output):,} lines and {len(outcomes):,} endings"
    return [compared(case, history, parsing, "`json.loads`", most=1)]
