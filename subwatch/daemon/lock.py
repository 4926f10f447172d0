"""One writer for each state folder."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from subwatch.errors import JournalError
from subwatch.system.lock import Taken, locked, text_in
from subwatch.system.process import probe

FILE = "journal.lock"


@contextlib.contextmanager
def held(state_dir: Path) -> Iterator[None]:
    """For as long as this lasts, the file names this process by its pid and its start."""
    us = probe(os.getpid())
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locked(state_dir / FILE, f"{os.getpid()} {us.start if us else ''}\n"))
        except Taken:
            time.sleep(0.05)  # The holder writes its pid just after it gets the lock.
            pid, _ = _named(state_dir)
            raise JournalError(f"another subwatch, pid {pid}, is using the state folder {state_dir}") from None
        yield


def holder(state_dir: Path) -> int | None:
    """Who holds the lock, by the file's word. Trying the lock would make a daemon that starts just then refuse."""
    try:
        pid, start = _named(state_dir)
        found = probe(int(pid))
    except (OSError, ValueError):
        return None
    return found.pid if found and start in ("", found.start) else None


def _named(state_dir: Path) -> tuple[str, str]:
    pid, _, start = text_in(state_dir / FILE).strip().partition(" ")
    return pid, start
