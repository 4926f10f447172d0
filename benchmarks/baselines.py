"""Two common guesses beside subwatch, on runs of ten kinds in equal numbers, in simulated time."""

import asyncio
import json
import math
import tempfile
from pathlib import Path

from benchmarks.harness import Row
from subwatch import SubagentCompleted, Watcher
from subwatch.testing import ManualClock, SimulatedClaude

EACH = 10
_SECONDS = 150
_shells: dict[object, str] = {}

# Each acts at the given seconds; its last act is its true end.
KINDS = {
    "plain": {2: lambda a: a.answer("Done.")},
    "no end_turn": {2: lambda a: a.answer("Done.", end_turn=False)},
    "slow tool": {1: lambda a: a.call(), 60: lambda a: a.answer("Done.")},
    "slow thinking": {45: lambda a: a.answer("Done.")},
    "stop hook": {
        2: lambda a: a.answer("Draft.", receipt=False),
        10: lambda a: a.send_back(),
        12: lambda a: a.answer("Done."),
    },
    "own shell": {
        2: lambda a: (_shells.setdefault(a, a.start_shell()), a.answer("Running.")),
        50: lambda a: a.end_shell(_shells.pop(a)),
        52: lambda a: a.answer("Done."),
    },
    "rate limit": {2: lambda a: a.fail()},
    "stopped": {2: lambda a: a.stop()},
    "turn limit": {2: lambda a: a.hit_turn_limit()},
    "killed": {1: lambda a: a.call(), 5: lambda a: a.session.kill()},
}
SILENCE, END_TURN, OURS = (
    "Baseline: 30 s without a write",
    "Baseline: the last line says end_turn",
    "subwatch on the same runs",
)


async def _race(folder: str, each: int) -> tuple[dict[str, int], dict[str, dict[str, int]]]:
    """When each run truly ended, and when each method first said so."""
    clock, said, written = ManualClock(), {SILENCE: {}, END_TURN: {}, OURS: {}}, {}
    with SimulatedClaude(folder, clock=clock) as claude:
        async with Watcher(folder, clock=clock) as watcher:
            runs = []
            for acts in KINDS.values():
                session = claude.start()
                session.prompt()
                runs += [(session.spawn(), acts) for _ in range(each)]
            listening = asyncio.create_task(_listen(watcher, clock, said[OURS]))
            for second in range(_SECONDS):
                for agent, acts in runs:
                    if second in acts:
                        acts[second](agent)
                    _guess(agent.agent_id, agent.transcript, second, written, said)
                await clock.advance(1)
        await listening
    return {agent.agent_id: max(acts) for agent, acts in runs}, said


async def _listen(watcher: Watcher, clock: ManualClock, said: dict[str, int]) -> None:
    async for event in watcher.events():
        if isinstance(event, SubagentCompleted):
            said.setdefault(event.agent_id, int(clock.now()))


def _guess(agent_id: str, transcript: Path, second: int, written: dict, said: dict) -> None:
    data = transcript.read_bytes()
    if second - written.setdefault((agent_id, len(data)), second) >= 30:
        said[SILENCE].setdefault(agent_id, second)
    if json.loads(data.splitlines()[-1]).get("message", {}).get("stop_reason") == "end_turn":
        said[END_TURN].setdefault(agent_id, second)


def measure(size: float) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        truth, said = asyncio.run(_race(folder, math.ceil(EACH * size)))
    rows = []
    for method, times in said.items():
        false, missed = sum(times[run] < truth[run] for run in times), len(truth) - len(times)
        slowest = max(times[run] - truth[run] for run in times)
        measured = f"{false} false and {missed} missed of {len(truth)}; up to {slowest} s late"
        rows.append(Row(method, measured, *(("none wrong", not false + missed) if method == OURS else ("", None))))
    return rows
