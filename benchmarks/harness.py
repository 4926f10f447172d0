"""What the cases share: a daemon to measure, and a simulated CLI that writes at full speed."""

import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from subwatch.testing import SimulatedClaude
from subwatch.testing.disk import Disk


class Row(NamedTuple):
    case: str
    measured: str
    target: str
    met: bool | None


class _UnhurriedDisk(Disk):
    """The simulator gives each write its own millisecond, which would cap it at 1,000 lines a second."""

    def milliseconds(self) -> int:
        return int(time.time() * 1000)


@contextlib.contextmanager
def simulated() -> Iterator[SimulatedClaude]:
    with tempfile.TemporaryDirectory() as scratch, SimulatedClaude(Path(scratch, "claude")) as claude:
        claude.disk = _UnhurriedDisk(None)
        for name in ("sessions", "projects"):
            (claude.folder / name).mkdir(parents=True)
        yield claude


class Daemon:
    """`subwatch run`, with a new journal."""

    def __init__(self, claude: SimulatedClaude) -> None:
        self.completed: dict[str, tuple[float, str, str | None]] = {}
        """When each subagent's verdict arrived, with its outcome and result."""
        self.first: dict[str, float] = {}
        self.counts: dict[str, int] = {}
        self._state = tempfile.TemporaryDirectory()
        self.began = time.perf_counter()
        folders = ["--claude-dir", str(claude.folder), "--state-dir", self._state.name]
        argv = [sys.executable, "-m", "subwatch", "run", *folders]
        self._popen = subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.process = psutil.Process(self._popen.pid)
        self._reader = threading.Thread(target=self._read)
        self._reader.start()
        self.expect("watcher.ready")

    def __enter__(self) -> "Daemon":
        return self

    def __exit__(self, *_: object) -> None:
        self._popen.kill()
        self._reader.join()
        self._popen.communicate()
        self._state.cleanup()

    def _read(self) -> None:
        for line in self._popen.stdout:
            now, event = time.perf_counter(), json.loads(line)
            if event["type"] == "subagent.completed":
                self.completed[event["agent_id"]] = now, event["outcome"], event["result"]
            self.first.setdefault(event["type"], now - self.began)
            self.counts[event["type"]] = self.counts.get(event["type"], 0) + 1

    def expect(self, kind: str, count: int = 1) -> None:
        until(lambda: self.counts.get(kind, 0) >= count)

    def proc(self, name: str) -> Path:
        return Path(f"/proc/{self.process.pid}/{name}")

    def cpu_seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])

    def megabytes(self, field: str = "VmHWM") -> float:
        """The peak of its resident memory, or with `VmRSS` the present."""
        return int(self.proc("status").read_text().partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


def until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the daemon did not send what was expected")
        time.sleep(0.002)


def percentile_ms(seconds: list[float], rank: int) -> float:
    return statistics.quantiles(seconds, n=100, method="inclusive")[rank - 1] * 1000
