"""A stream's readers, on a real Redis: beside a million old entries, and with 20 daemons."""

import asyncio
import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import redis

from benchmarks.harness import Daemon, Row, Wrong, comes_true, percentile_ms, run_in_turn, simulated
from subwatch import BlockingFleet, Fleet
from subwatch.fleet.layout import STREAM
from subwatch.testing import SimulatedClaude

OLD_ENTRIES = 1_000_000
DAEMONS = 20
ENDINGS = 200
# Copies of one real session's entries, each with its own ids and pid. The server makes them, which is far quicker.
_COPY = """
local entries = cjson.decode(ARGV[1])
for copy = tonumber(ARGV[3]), tonumber(ARGV[4]) - 1 do
  local word = string.format('%08x', copy)
  for _, entry in ipairs(entries) do
    local event = string.gsub(entry.event, ARGV[2], word)
    event = string.gsub(event, '"pid":%d+', '"pid":' .. (5000000 + copy))
    redis.call('XADD', KEYS[1], '*', 'id', word .. entry.id, 'type', entry.type, 'machine', entry.machine,
      'event', event, 'daemon', entry.daemon, 'offset', entry.offset)
  end
end
"""


@contextlib.contextmanager
def _server(*settings: str) -> Iterator[tuple[str, redis.Redis]]:
    if not shutil.which("redis-server"):
        raise Wrong("redis-server is not installed")
    with tempfile.TemporaryDirectory() as folder:
        url = f"unix://{folder}/socket"
        argv = ["redis-server", "--port", "0", "--unixsocket", f"{folder}/socket", "--save", "", *settings]
        with (
            subprocess.Popen(argv, cwd=folder, stdout=subprocess.DEVNULL) as process,
            redis.from_url(url, decode_responses=True, socket_timeout=60) as client,
        ):
            try:
                comes_true(lambda: _answers(client))
                yield url, client
            finally:
                process.kill()


def _answers(client: redis.Redis) -> bool:
    with contextlib.suppress(redis.ConnectionError):
        return bool(client.ping())
    return False


def _work(claude: SimulatedClaude, name: str, fleet: BlockingFleet) -> str:
    """A session with one subagent, from its start to its exit."""
    session = claude.start(name=name)
    session.prompt()
    session.spawn().answer("Reviewed.")
    session.answer(f"{name} is done.")
    fleet.wait(session.session_id, timeout=60)
    session.exit()
    fleet.wait(session.session_id, until="ended", timeout=60)
    return session.session_id


def measure_old_entries(size: float) -> list[Row]:
    with (
        _server() as (url, client),
        simulated() as claude,
        Daemon(claude, options=["--publish", url]),
        BlockingFleet(url) as fleet,
    ):
        resting = claude.start(name="resting")
        resting.prompt()
        resting.answer("resting is done.")
        fleet.wait("resting", timeout=60)
        old_id = _work(claude, "old", fleet)
        entries = [fields for _, fields in client.xrange(STREAM) if old_id in fields["event"]]
        copies = round(OLD_ENTRIES * size) // len(entries) + 1
        for first in range(0, copies, 2000):
            client.eval(_COPY, 1, STREAM, json.dumps(entries), old_id[:8], first, min(first + 2000, copies))
        recent_id = _work(claude, "recent", fleet)
        cases = {
            "`list`": (["list"], "resting is done."),
            "`wait` on a session that has just exited": (["wait", recent_id], "recent is done."),
            "`wait` on a live one that settled before them": (["wait", "resting"], "resting is done."),
        }
        commands = ([sys.executable, "-m", "subwatch", *arguments, "--from", url] for arguments, _ in cases.values())
        rows = []
        for (case, (_, answer)), run in zip(cases.items(), run_in_turn(*commands), strict=True):
            if answer not in run.output:
                raise Wrong(f"{case} printed {run.output!r}")
            measured = f"{run.seconds:.2f} s, {run.cpu_seconds:.2f} CPU-s"
            rows.append(Row(f"{case}, beside {client.xlen(STREAM):,} entries", measured, "1 s", run.seconds <= 1))
        began = time.perf_counter()
        fleet.wait(f"{max(0, copies - 50_000 // len(entries)):08x}{old_id[8:]}")
        rows.append(Row("Searching back through 50,000 entries", f"{time.perf_counter() - began:.1f} s"))
        return rows


def measure_daemons(size: float) -> list[Row]:
    with contextlib.ExitStack() as stack:
        url, _ = stack.enter_context(_server("--appendonly", "yes", "--appendfsync", "always"))
        folders = [stack.enter_context(simulated()) for _ in range(DAEMONS)]
        daemons = [
            stack.enter_context(Daemon(claude, options=["--publish", url, "--machine", f"web-{number}"]))
            for number, claude in enumerate(folders)
        ]
        delays = asyncio.run(_delays(url, folders, max(round(ENDINGS * size), DAEMONS)))
        daemons[0].wait_until_quiet()
        before = sum(daemon.cpu_seconds() for daemon in daemons)
        time.sleep(6)
        share = (sum(daemon.cpu_seconds() for daemon in daemons) - before) / 6 / DAEMONS
    median = percentile_ms(delays, 50)
    measured = f"median {median:.0f} ms, p99 {percentile_ms(delays, 99):.0f} ms"
    return [
        Row(f"From a verdict, through its journal, to a wait, with {DAEMONS} daemons", measured, "20 ms", median <= 20),
        Row("A daemon that publishes, with a quiet session", f"{share:.2%} of a core"),
    ]


async def _delays(url: str, folders: list[SimulatedClaude], count: int) -> list[float]:
    """An event's `time` is from just before its journal's commit, so each delay includes that."""
    sessions = [claude.start() for claude in folders]
    for session in sessions:
        session.prompt()
    delays = []
    async with Fleet(url) as fleet:
        for number in range(count):
            agent = sessions[number % len(sessions)].spawn()
            is_running = asyncio.Event()

            def progress(_: object, pending: dict, is_running: asyncio.Event = is_running) -> None:
                if "its work to end" in str(pending):
                    is_running.set()

            waiting = asyncio.create_task(fleet.wait(agent.agent_id, progress=progress, timeout=60))
            await asyncio.wait_for(is_running.wait(), 60)
            agent.answer(f"Answer {number}.")
            [ending] = await waiting
            delays.append(time.time() - ending.time.timestamp())
            if ending.result != f"Answer {number}.":
                raise Wrong(f"run {number} ended with {ending}")
    return delays
