"""`subwatch run` as an orchestrator meets it: a subprocess that writes JSON lines."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from canary.cli import PATIENCE, wait_until

Event = dict[str, Any]


class Watcher:
    def __init__(self, claude_dir: Path, state_dir: Path) -> None:
        self.lines: list[str] = []
        self._process = subprocess.Popen(
            [sys.executable, "-m", "subwatch", "run", "--claude-dir", claude_dir, "--state-dir", state_dir],
            # The developer's SUBWATCH_PUBLISH would send these made-up events to a real stream.
            env={name: value for name, value in os.environ.items() if not name.startswith("SUBWATCH_")},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self.lines.append(line)

    def seen(self, event_type: str, **fields: object) -> list[Event]:
        """The events so far that have this type and these fields."""
        wanted = fields | {"type": event_type}
        return [event for event in map(json.loads, self.lines) if wanted.items() <= event.items()]

    def expect(self, event_type: str, **fields: object) -> Event:
        """Wait for the first such event."""
        what = f"{event_type} {fields or 'event'}"
        wait_until(lambda: self.seen(event_type, **fields) or not self._reader.is_alive(), what)
        if found := self.seen(event_type, **fields):
            return found[0]
        raise AssertionError(f"subwatch exited with status {self._process.wait()} before {what}")

    def close(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(PATIENCE)
        finally:
            self._process.kill()
            self._reader.join()
