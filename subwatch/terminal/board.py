"""The folder in which each wrapper posts its terminal's evidence, for any process to read."""

import contextlib
import functools
import json
import os
import re
import time
from collections.abc import Callable
from dataclasses import asdict

from subwatch.signals import Terminal
from subwatch.system.files import is_shortage, modified_at, names_in, read_start, with_slashes
from subwatch.system.process import is_running
from subwatch.terminal.foreground import with_foreground

LINGER = 60.0
"""Seconds for which the last record of a wrapper that exited is kept."""

_NAME = re.compile(r"(?P<pid>[0-9]{1,9})-(?P<start>[0-9.]+)\.(?:json|new)")


class Board:
    def __init__(self, state_dir: str | os.PathLike[str]) -> None:
        self._folder = with_slashes(os.path.abspath(os.path.join(state_dir, "terminals")))
        self._last_read: list[Terminal] = []

    @property
    def folder(self) -> str:
        """The folder whose changes call for a `read`. The first wrapper creates it."""
        return self._folder

    def read(self) -> list[Terminal]:
        """The terminals whose wrapper runs, and those that have just exited, by pid.

        If we could not look, as when descriptors have run out, they are taken to be as they were.
        """
        with contextlib.suppress(OSError):
            self._last_read = self._read()
        return self._last_read

    def _read(self) -> list[Terminal]:
        terminals = []
        # Probe first and read second, or a wrapper that exits in between would pass for a killed one.
        for path, running in self._sweep().items():
            terminal = _load(path) if path.endswith(".json") else None
            if terminal and (running or terminal.exit_status is not None):
                terminals.append(terminal)
            elif not running:
                _remove(path)
        return sorted(terminals, key=lambda terminal: terminal.pid)

    def with_foreground(self, terminal: Terminal) -> Terminal:
        """Fill in `process` and `program` from the foreground process."""
        return with_foreground(terminal) if terminal.exit_status is None else terminal

    def post(self, terminal: Terminal) -> None:
        """Replace a wrapper's record, in one step."""
        # `makedirs` gives its mode to the last folder alone.
        for folder in (os.path.dirname(self._folder), self._folder):
            os.makedirs(folder, 0o700, exist_ok=True)
        stem = os.path.join(self._folder, f"{terminal.pid}-{terminal.start}")
        with open(f"{stem}.new", "wb", opener=functools.partial(os.open, mode=0o600)) as file:
            file.write(json.dumps(asdict(terminal)).encode())
        os.replace(f"{stem}.new", f"{stem}.json")

    def sweep(self) -> None:
        """Remove old files that have no wrapper, if that can be done."""
        with contextlib.suppress(OSError):
            self._sweep()

    def _sweep(self) -> dict[str, bool]:
        """Maps each file that is kept to whether its wrapper runs."""
        kept = {}
        for match in filter(None, map(_NAME.fullmatch, names_in(self._folder))):
            path = os.path.join(self._folder, match[0])
            running = is_running(int(match["pid"]), match["start"])
            if running or time.time() - modified_at(path) < LINGER:
                kept[path] = running
            else:
                _remove(path)
        return kept


def _load(path: str) -> Terminal | None:
    try:
        return _parser()(read_start(path))
    except ValueError:
        return None
    except OSError as error:
        if is_shortage(error):
            raise
        return None


@functools.cache
def _parser() -> Callable[[bytes], Terminal]:
    # A wrapper only writes, and would start noticeably later with pydantic to import.
    from pydantic import TypeAdapter

    return TypeAdapter(Terminal).validate_json


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.remove(path)
