"""Write files the way the CLI does."""

import json
import math
import os
import random
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from subwatch.testing.clock import ManualClock
from subwatch.testing.stand_in import StandIn

Json = dict[str, Any]


class Disk:
    """It also hands out the times, ids and pids that are written."""

    def __init__(self, clock: ManualClock | None, seed: int | None = None) -> None:
        self._clock = clock
        self._random = random.Random(seed)
        self._last = 0

    def stand_in(self, terminated: Callable[[], None]) -> StandIn:
        return StandIn(self._clock, terminated)

    def hex(self, digits: int) -> str:
        return f"{self._random.getrandbits(4 * digits):0{digits}x}"

    def uuid(self) -> str:
        return str(uuid.UUID(int=self._random.getrandbits(128), version=4))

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

    def lines(self, path: Path) -> list[Json]:
        """What a CLI that takes up this transcript reads. It passes over damaged lines."""
        found = []
        for line in path.read_bytes().split(b"\n") if path.exists() else ():
            try:
                found.append(json.loads(line))
            except ValueError:
                continue
        return found

    def copy(self, source: Path, target: Path) -> None:
        self.change(target, source.read_bytes(), "rewrite", self._modified())

    def append(self, path: Path, line: object) -> None:
        self.change(path, _encode(line) + b"\n", "append", self._modified())

    def rewrite(self, path: Path, value: object) -> None:
        self.change(path, _encode(value), "rewrite", self._modified())

    def replace(self, path: Path, value: object) -> None:
        self.change(path, _encode(value), "replace", self._modified())

    def link(self, path: Path, target: Path) -> None:
        self._make_folder(path.parent)
        path.symlink_to(target)
        if (modified := self._modified()) and os.utime in os.supports_follow_symlinks:
            os.utime(path, (modified, modified), follow_symlinks=False)
        self._entry_changed(path)

    def create(self, path: Path, make: Callable[[], None]) -> None:
        """Have another process make a file."""
        self._make_folder(path.parent)
        make()
        if modified := self._modified():
            os.utime(path, (modified, modified))
        self._entry_changed(path)

    def move(self, source: Path, target: Path) -> None:
        self._make_folder(target.parent)
        source.rename(target)
        self._entry_changed(source)
        self._entry_changed(target)

    def remove(self, path: Path) -> None:
        if path.exists():
            path.unlink()
            self._entry_changed(path)

    def change(self, path: Path, data: bytes, how: str, modified: float | None) -> None:
        """Every write passes through here."""
        is_new = how == "replace" or not path.exists()
        if is_new:
            self._make_folder(path.parent)
        target = path.with_name(path.name + ".tmp") if how == "replace" else path
        with open(target, "ab" if how == "append" else "wb", buffering=0) as file:
            file.write(data)
        if modified:
            os.utime(target, (modified, modified))
        if how == "replace":
            target.replace(path)
        if is_new:
            self._entry_changed(path)
        elif self._clock:
            self._clock.file_changed(os.path.realpath(path))  # Through a symlink, it is the target that changes.

    def _modified(self) -> float | None:
        return self.milliseconds() / 1000 if self._clock else None

    def _make_folder(self, folder: Path) -> None:
        if not folder.is_dir():
            self._make_folder(folder.parent)
            folder.mkdir(exist_ok=True)
            self._entry_changed(folder)

    def _entry_changed(self, path: Path) -> None:
        """It came or went, which changes its folder too."""
        if self._clock:
            folder = os.path.realpath(path.parent)
            os.utime(folder, (self._clock.wall(), self._clock.wall()))
            self._clock.file_changed(os.path.join(folder, path.name))


def _encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "backslashreplace")
