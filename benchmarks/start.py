"""Start in a long-used Claude folder."""

import contextlib
import json
import os
import statistics
import uuid
from pathlib import Path

from benchmarks.harness import Daemon, Row, simulated
from subwatch.testing import SimulatedClaude

_UNUSED_PID = 4_200_000
_STARTS = 7


def _write_old(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value) + "\n")
    os.utime(path, (1e9, 1e9))


def _litter(folder: Path, records: int, sessions: int) -> None:
    for number in range(sessions):
        session_id, project = str(uuid.uuid4()), f"old{number % 200}"
        for name in (f"{session_id}.jsonl", f"{session_id}/subagents/agent-a{number:016x}.jsonl"):
            _write_old(folder / "projects" / f"-{project}" / name, {"type": "user", "message": {"content": "Go"}})
        if number < records:
            record = {"pid": _UNUSED_PID + number, "sessionId": session_id, "cwd": f"/{project}", "status": "busy"}
            _write_old(folder / "sessions" / f"{record['pid']}.json", record | {"startedAt": 1e12, "procStart": "1"})


def _start(claude: SimulatedClaude) -> tuple[float, int]:
    """Seconds until it is ready, and how many folders it watches."""
    with Daemon(claude) as daemon:
        watches = 0
        for path in daemon.proc("fdinfo").iterdir():
            with contextlib.suppress(FileNotFoundError):  # It was closed since the listing.
                watches += path.read_text().count("inotify wd:")
        return daemon.first["watcher.ready"], watches


def measure(share: float) -> tuple[Row, float]:
    records, sessions = round(5000 * share), round(20_000 * share)
    with simulated() as empty, simulated() as littered:
        _litter(littered.folder, records, sessions)
        os.sync()
        starts = [(*_start(empty), *_start(littered)) for _ in range(_STARTS)]
    bare, bare_watches, crowded, watches = map(statistics.median, zip(*starts, strict=True))
    measured = f"ready in {crowded:.2f} s (empty: {bare:.2f} s), {watches - bare_watches:.0f} more watches"
    case = f"Start beside {records:,} dead records, {sessions:,} old sessions"
    return Row(case, measured, "twice the empty time, 0", crowded <= 2 * bare and watches <= bare_watches), crowded
