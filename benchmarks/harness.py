"""What the cases share: a daemon and commands to measure, and a simulated CLI that writes at full speed."""

import contextlib
import ctypes
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.lifelike import LifelikeDisk
from subwatch.testing import SimulatedClaude, SimulatedCodex

Simulated = SimulatedClaude | SimulatedCodex
NOISE = 1.15
"""How far two costs may differ and still count as the same."""
_PATIENCE = 120


class Row(NamedTuple):
    case: str
    measured: str
    target: str = ""
    met: bool | None = None


class Verdict(NamedTuple):
    at: float
    """When it was written or when it arrived, by `time.perf_counter`."""
    outcome: str
    result: str | None


class Wrong(Exception):
    """subwatch said something untrue, or nothing, so the case has no figure."""


@contextlib.contextmanager
def simulated() -> Iterator[SimulatedClaude]:
    with tempfile.TemporaryDirectory() as scratch, SimulatedClaude(Path(scratch, "claude")) as claude:
        claude.disk = LifelikeDisk()
        for name in ("sessions", "projects"):
            (claude.folder / name).mkdir(parents=True)
        yield claude


def _argv(command: str, cli: Simulated, state: Path) -> list[str]:
    option = "--codex-dir" if isinstance(cli, SimulatedCodex) else "--claude-dir"
    return [sys.executable, "-m", "subwatch", command, f"{option}={cli.folder}", f"--state-dir={state}"]


class Finished(NamedTuple):
    seconds: float
    cpu_seconds: float
    output: str


def arguments_of(cli: Simulated, command: str, *arguments: str) -> list[str]:
    return [*_argv(command, cli, cli.folder.with_name("state")), *arguments]


def run(cli: Simulated, command: str, *arguments: str) -> Finished:
    """Run a subwatch command three times, for its median cost and its last output."""
    return run_in_turn(arguments_of(cli, command, *arguments))[0]


def run_in_turn(*programs: list[str], rounds: int = 3) -> list[Finished]:
    """Each one's median cost and last output. They take turns, so a slow spell of the machine falls on all alike."""
    all_runs = zip(*([_run_once(argv) for argv in programs] for _ in range(rounds)), strict=True)
    return [
        Finished(
            statistics.median(each.seconds for each in runs),
            statistics.median(each.cpu_seconds for each in runs),
            runs[-1].output,
        )
        for runs in all_runs
    ]


def _run_once(argv: list[str]) -> Finished:
    began = time.perf_counter()
    cpu = _children_cpu_seconds()
    done = subprocess.run(argv, capture_output=True, text=True)
    if done.returncode:
        said = " ".join((done.stderr or done.stdout).split())
        raise Wrong(f"`{' '.join(argv[2:4])}` exited with {done.returncode}: {said}")
    return Finished(time.perf_counter() - began, _children_cpu_seconds() - cpu, done.stdout)


def compared(case: str, cost: Finished, baseline: Finished, name: str, *, most: float) -> Row:
    """A row that is met if `cost` takes at most `most` times the CPU of the baseline, which `name` describes."""
    ratio = cost.cpu_seconds / baseline.cpu_seconds
    measured = f"{cost.cpu_seconds:.2f} CPU-s, {ratio:.2f} times {name} ({baseline.cpu_seconds:.2f})"
    return Row(case, measured, f"{most:g} times", ratio <= most)


def cpu_seconds_of(pid: int) -> float:
    """From its CPU clock, since /proc counts only in steps of 10 ms."""
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock))
    return time.clock_gettime(clock.value)


def _children_cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


class Daemon:
    """`subwatch run`, with a new journal unless a state folder is given."""

    def __init__(self, cli: Simulated, state: Path | None = None, options: Sequence[str] = ()) -> None:
        self.completed: dict[str, Verdict] = {}
        self.settled: list[Verdict] = []
        self.counts: Counter[str] = Counter()
        self._state = state or Path(tempfile.mkdtemp(dir=cli.folder.parent))
        self._argv = [*_argv("run", cli, self._state), *options]

    def __enter__(self) -> "Daemon":
        self.began = time.perf_counter()
        self._popen = subprocess.Popen(self._argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.process = psutil.Process(self._popen.pid)
        self._reader = threading.Thread(target=self._read)
        self._reader.start()
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.expect("watcher.ready")
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._popen.kill()
        self._reader.join()
        self._popen.communicate()

    def _read(self) -> None:
        for line in self._popen.stdout:
            if not line.endswith(b"\n"):  # It was killed in mid-line.
                return
            now, event = time.perf_counter(), json.loads(line)
            match event["type"]:
                case "watcher.ready":
                    self.ready_in = now - self.began
                case "subagent.completed":
                    self.completed[event["agent_id"]] = Verdict(now, event["outcome"], event["result"])
                case "session.settled":
                    self.settled.append(Verdict(now, event["outcome"], event["result"]))
            self.counts[event["type"]] += 1

    def expect(self, kind: str, count: int = 1) -> None:
        if not comes_true(lambda: self.counts[kind] >= count or not self._reader.is_alive()):
            raise Wrong(f"only {self.counts[kind]:,} of {count:,} {kind} came in {_PATIENCE} s")
        if self.counts[kind] < count:
            raise Wrong(f"the daemon exited with {self._popen.wait()}")

    def check(self, truth: dict[str, Verdict]) -> list[float]:
        """Insist that each of these runs, and no other, gets its verdict once. Returns how late each one came."""
        self.expect("subagent.completed", len(truth))
        got = self.completed
        right = sum(run in got and got[run][1:] == true[1:] and got[run].at > true.at for run, true in truth.items())
        if not right == len(truth) == self.counts["subagent.completed"]:
            raise Wrong(f"{self.counts['subagent.completed']:,} verdicts on {len(truth):,} runs, {right:,} right")
        return [got[run].at - true.at for run, true in truth.items()]

    def check_settled(self, results: list[str]) -> None:
        """Insist that sessions settle with just these answers, in any order."""
        self.expect("session.settled", len(results))
        if Counter(verdict[1:] for verdict in self.settled) != Counter(("success", result) for result in results):
            raise Wrong(f"the {len(self.settled):,} settlings are not those of the {len(results):,} turns")

    def proc(self, name: str) -> Path:
        return Path(f"/proc/{self.process.pid}/{name}")

    def cpu_seconds(self) -> float:
        return cpu_seconds_of(self.process.pid)

    def wait_until_quiet(self) -> None:
        """Until half a second passes in which it uses under a twentieth of a core."""

        def is_quiet() -> bool:
            before = self.cpu_seconds()
            time.sleep(0.5)
            return self.cpu_seconds() - before < 0.025

        if not comes_true(is_quiet):
            raise Wrong(f"the daemon was still busy after {_PATIENCE} s")

    def megabytes(self, field: str = "VmHWM") -> float:
        """The peak of its resident memory, or with `VmRSS` the present."""
        return int(self.proc("status").read_text().partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


def success(result: str) -> Verdict:
    """The truth about a run whose answer is about to be written."""
    return Verdict(time.perf_counter(), "success", result)


def comes_true(condition: Callable[[], object]) -> bool:
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.002)
    return True


def keep_pace(began: float, done: int, rate: float) -> None:
    """Sleep while `done` is ahead of `rate` a second. A lead of under 2 ms is not worth a wake-up."""
    if (lead := began + done / rate - time.perf_counter()) > 0.002:
        time.sleep(lead)


def percentile_ms(seconds: list[float], rank: int) -> float:
    return statistics.quantiles(seconds, n=100, method="inclusive")[rank - 1] * 1000
