"""Questions asked beside 30 live sessions of 50 MB each, which have been idle for a day."""

import contextlib
import json
from collections.abc import Iterator

from benchmarks import transcripts
from benchmarks.harness import NOISE, Row, Wrong, arguments_of, compared, run_in_turn, simulated
from subwatch.testing import SimulatedClaude

_COUNT = 30
_A_DAY = 86_400


@contextlib.contextmanager
def _with_large_sessions(size: float) -> Iterator[SimulatedClaude]:
    with simulated() as claude:
        for _ in range(_COUNT):
            transcripts.idle_session(claude, round(transcripts.LARGE * size), seconds_ago=_A_DAY)
        yield claude


def _about_a_small_one(size: float, command: str, *arguments: str) -> list[Row]:
    with simulated() as alone, _with_large_sessions(size) as crowded:
        for claude in (alone, crowded):
            session = claude.start(name="small")
            session.prompt()
            session.answer("Mended.")
        costs = run_in_turn(*(arguments_of(claude, command, *arguments) for claude in (crowded, alone)), rounds=5)
    if any([json.loads(line)["result"] for line in cost.output.splitlines()] != ["Mended."] for cost in costs):
        raise Wrong(f"`{command}` did not give just the small session's ending")
    case = f"`{command} {' '.join(arguments)}`, beside {_describe(size)}"
    return [compared(case, *costs, "that with none", most=NOISE)]


def _describe(size: float) -> str:
    return f"{_COUNT} live sessions of {transcripts.LARGE * size / 1e6:g} MB"


def measure_wait(size: float) -> list[Row]:
    return _about_a_small_one(size, "wait", "small", "--timeout", "0")


def measure_history(size: float) -> list[Row]:
    return _about_a_small_one(size, "history", "--since", "1h")


def measure_list(size: float) -> list[Row]:
    with _with_large_sessions(size) as claude:
        [listing] = run_in_turn(arguments_of(claude, "list", "--json"), rounds=1)
    last_results = [session["last"] and session["last"]["result"] for session in json.loads(listing.output)["sessions"]]
    if last_results != [transcripts.ANSWER] * _COUNT:
        raise Wrong("`list` did not give each session's last answer")
    return [
        Row(f"`list` of {_describe(size)}", f"{listing.cpu_seconds:.2f} CPU-s", "3 CPU-s", listing.cpu_seconds <= 3)
    ]
