"""Write files the way the CLI does."""

import json
import math
import os
import time
from datetime import UTC, datetime
from pathlib import Path

from subwatch.testing.clock import ManualClock


class Disk:
    def __init__(self, clock: ManualClock | None) -> None:
        self._clock = clock
        self._last = 0

    def milliseconds(self) -> int:
        """The time, later at every call, so that all that is written has an order."""
        if self._clock:
            self._clock.jump(0.001)
            return math.floor(self._clock.wall() * 1000 + 1e-3)
        while (now := math.floor(time.time() * 1000)) == self._last:
            time.sleep(0.0002)
        self._last = now
        return now

    def timestamp(self) -> str:
        moment = datetime.fromtimestamp((self.milliseconds() + 0.5) / 1000, UTC)
        return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def append(self, path: Path, line: object) -> None:
        self.change(path, _encode(line) + b"\n", "append", self._modified())

    def rewrite(self, path: Path, value: object) -> None:
        self.change(path, _encode(value), "rewrite", self._modified())

    def replace(self, path: Path, value: object) -> None:
        self.change(path, _encode(value), "replace", self._modified())

    def link(self, path: Path, target: Path) -> None:
        path.symlink_to(target)
        if modified := self._modified():
            os.utime(path, (modified, modified), follow_symlinks=False)

    def _modified(self) -> float | None:
        return self.milliseconds() / 1000 if self._clock else None

    def change(self, path: Path, data: bytes, how: str, modified: float | None) -> None:
        """Every write passes through here."""
        path.parent.mkdir(parents=True, exist_ok=True)
        target = path.with_name(path.name + ".tmp") if how == "replace" else path
        with target.open("ab" if how == "append" else "wb") as file:
            file.write(data)
        if modified:
            os.utime(target, (modified, modified))
        if target != path:
            target.replace(path)


def _encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "backslashreplace")
