"""`make latency`: from the model's last byte to the event, on the real CLI, and how much of that is subwatch's.

subwatch's share counts from the CLI's last write that the verdict rests on. The CLI's own `Stop` and `SubagentStop`
hooks are timed in the same sessions. It fails if a median misses its target.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from canary.claude.calls import agent
from canary.claude.sandbox import ClaudeSandbox
from canary.hooks import firings, hooks_named
from canary.replies import Json, Say, cue
from canary.waiting import until

SCRIPT = {
    # Where the CLI sends the subagent to the background, its ending brings the session one more turn.
    "main": [agent("a", background=False), Say("Done.", after="main"), Say("Done.")],
    "a": [Say("Done.", after="a")],
}
CLAUDE_MODES = {"terminal": "in a terminal", "stream": "under the Agent SDK", "print": "in `claude -p`"}
TARGETS = {("session.settled", "terminal"): 0.15, ("session.settled", "stream"): 0.15}
"""Seconds from the model's last byte."""
SETTINGS = {"hooks": hooks_named(("record",))}
_PAUSE = 0.5
"""Before each answer, so that the CLI has flushed what came earlier."""


class Delay(NamedTuple):
    total: float
    ours: float
    hook: float


class Writes:
    """When each of the CLI's files changed. It looks every 5 ms, and takes the time from the file."""

    def __init__(self, claude_dir: Path) -> None:
        self._claude_dir = claude_dir
        self._seen: dict[Path, list[tuple[float, int]]] = defaultdict(list)
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._look)
        self._thread.start()

    def _look(self) -> None:
        while not self._done.wait(0.005):
            for path in (*self._claude_dir.glob("projects/**/*.json*"), *self._claude_dir.glob("sessions/*.json")):
                with contextlib.suppress(FileNotFoundError):
                    self._note(path)
            self._note(self._claude_dir / "sessions")  # It changes when a record is removed.

    def _note(self, path: Path) -> None:
        stat = path.stat()
        if (state := (stat.st_mtime, stat.st_size)) not in self._seen[path]:
            self._seen[path].append(state)

    def close(self) -> None:
        self._done.set()
        self._thread.join()

    def last_needed(self, event: Json, arrived: float) -> float:
        """When the last of an ending's evidence was written. A session's includes its record."""
        places = [(Path(citation["file"]), citation["line"]) for citation in event["evidence"]]
        if event["type"] == "session.settled":
            places += ((path, None) for path in self._seen if "sessions" in (path.name, path.parent.name))
        return max(self._of_line(path, line) if line else self._latest(path, arrived) for path, line in places)

    def _of_line(self, path: Path, line: int) -> float:
        end = sum(len(text) + 1 for text in path.read_bytes().split(b"\n")[:line])
        return next(at for at, size in self._seen[path] if size >= end)

    def _latest(self, path: Path, before: float) -> float:
        return max((at for at, _ in self._seen[path] if at <= before), default=0)


def _trial(sandbox: ClaudeSandbox, mode: str) -> Iterator[tuple[str, Delay]]:
    """One session with one subagent."""
    (sandbox.claude_dir / "sessions").mkdir()
    daemon, told = sandbox.start("subwatch", "run", stderr=subprocess.DEVNULL), {}

    def listen() -> None:
        for line in daemon.stdout:
            arrived, event = time.time(), json.loads(line)
            told[event["type"]] = event, arrived

    listening = threading.Thread(target=listen, daemon=True)
    listening.start()
    until(lambda: "watcher.ready" in told, "the daemon")
    if mode == "print":
        sandbox.print(cue("main"))
    else:
        getattr(sandbox, mode)().prompt(cue("main"))
    endings = {"a": "subagent.completed", "main": "session.settled"}
    with contextlib.closing(Writes(sandbox.claude_dir)) as writes:
        for part, kind in endings.items():
            until(lambda part=part: sandbox.gates.is_reached(part), f"{part} to ask the model")
            time.sleep(_PAUSE)
            sandbox.gates.open(part)
            until(lambda kind=kind: kind in told, kind)
        time.sleep(0.05)  # For one more look.
    daemon.terminate()
    listening.join()

    for part, kind in endings.items():
        event, arrived = told[kind]
        if (event["outcome"], event["result"], event["confirmed"]) != ("success", "Done.", True):
            raise SystemExit(f"a wrong verdict {CLAUDE_MODES[mode]}: {event}")
        answered = max(sent.time for sent in sandbox.model.sent if sent.part == part)
        fired = max(firing.time for firing in firings(sandbox.home) if firing.agent_id == event.get("agent_id"))
        yield kind, Delay(arrived - answered, arrived - writes.last_needed(event, arrived), fired - answered)


def _summary(seconds: list[float]) -> str:
    return f"median {statistics.median(seconds) * 1000:.0f} ms, at most {max(seconds) * 1000:.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser("python -m canary.latency", description=__doc__)
    parser.add_argument("--trials", type=int, default=10, help="sessions for each way of running the CLI")
    trials = parser.parse_args().trials
    if not (program := ClaudeSandbox.find_program()):
        parser.error("there is no `claude` to run")
    print("| Event | From the model's last byte | subwatch's share | The CLI's hook | Target |\n|---|---|---|---|---|")
    missed = []
    for mode, where in CLAUDE_MODES.items():
        delays = defaultdict(list)
        for _ in range(trials):
            with (
                tempfile.TemporaryDirectory() as folder,
                ClaudeSandbox(program, Path(folder), SCRIPT, settings=SETTINGS) as sandbox,
            ):
                for kind, delay in _trial(sandbox, mode):
                    delays[kind].append(delay)
        for kind, measured in delays.items():
            total, ours, hook = zip(*measured, strict=True)
            target = TARGETS.get((kind, mode))
            cells = [
                f"`{kind}` {where}",
                *map(_summary, (total, ours, hook)),
                f"{target * 1000:.0f} ms" if target else "",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)
            if target and statistics.median(total) > target:
                missed.append(f"{kind} {where}")
    if missed:
        raise SystemExit(f"missed the target: {', '.join(missed)}")


if __name__ == "__main__":
    main()
