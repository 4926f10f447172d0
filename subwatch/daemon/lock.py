"""One writer for each state folder. The kernel lets the lock go however its holder ends."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path

from subwatch.errors import JournalError
from subwatch.system.process import probe

FILE = "journal.lock"


def _private(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o600)


@contextlib.contextmanager
def held(state_dir: Path) -> Iterator[None]:
    """For as long as this lasts, the file names this process by its pid and its start."""
    with open(state_dir / FILE, "r+b", buffering=0, opener=_private) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.05)  # The holder writes its pid just after it gets the lock.
            pid = file.read(100).decode(errors="replace").partition(" ")[0].strip()
            raise JournalError(f"another subwatch, pid {pid}, is using the state folder {state_dir}") from None
        us = probe(os.getpid())
        file.truncate()
        file.write(f"{os.getpid()} {us.start if us else ''}\n".encode())
        try:
            yield
        finally:
            file.truncate(0)


def holder(state_dir: Path) -> int | None:
    """Who holds the lock, by the file's word. Trying the lock would make a daemon that starts just then refuse."""
    try:
        pid, _, start = (state_dir / FILE).read_text("ascii").strip().partition(" ")
        found = probe(int(pid))
    except (OSError, ValueError):
        return None
    return found.pid if found and start in ("", found.start) else None
