"""A lock that one process holds, on a file which others can read. The kernel lets it go however its holder ends."""

import contextlib
import io
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import filelock

_LOCKED_BYTES = b"\n" if sys.platform == "win32" else b""
"""Windows locks the file's first byte, and then lets nobody else read it. So the text comes after that byte."""
_LONGEST_TEXT = 100

_held: set[io.FileIO] = set()


class Taken(Exception):
    """Another holds the lock."""


@contextlib.contextmanager
def locked(path: Path, text: str) -> Iterator[None]:
    """Hold the lock, or raise `Taken`. For as long as this lasts, the file holds `text`."""
    with open(path, "r+b", buffering=0, opener=_create_private) as file:
        if not filelock.lock_descriptor(file.fileno(), blocking=False):
            raise Taken
        _held.add(file)
        try:
            file.truncate()
            file.write(_LOCKED_BYTES + text.encode())
            yield
        finally:
            if file in _held:
                _held.remove(file)
                file.truncate(0)
                # Closing would not do it while a child that was forked a moment ago still has the descriptor.
                filelock.unlock_descriptor(file.fileno())


def text_in(path: Path) -> str:
    """What the holder wrote, or the last one if it was killed."""
    with open(path, "rb", buffering=0) as file:
        file.seek(len(_LOCKED_BYTES))
        return file.read(_LONGEST_TEXT).decode(errors="replace")


def _create_private(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o600)


def _leave_locks_to_parent() -> None:
    """A forked child shares each lock. It must neither release one, nor keep one after its parent has died."""
    while _held:
        _held.pop().close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_leave_locks_to_parent)
