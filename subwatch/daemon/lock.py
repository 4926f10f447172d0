"""One writer for each state folder. The kernel lets the lock go however its holder ends."""

import fcntl
import os
import time
from pathlib import Path
from typing import BinaryIO

from subwatch.errors import JournalError
from subwatch.system.process import created_at

FILE = "journal.lock"


def _private(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o600)


def take(state_dir: Path) -> BinaryIO:
    """Returns the file to close when done."""
    file = open(state_dir / FILE, "r+b", buffering=0, opener=_private)  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        file.truncate()
        file.write(b"%d\n" % os.getpid())
    except BlockingIOError:
        with file:
            time.sleep(0.05)  # The holder writes its pid just after it gets the lock.
            holder = file.read(20).decode(errors="replace").strip()
        raise JournalError(f"another subwatch, pid {holder}, is using the state folder {state_dir}") from None
    except OSError:
        file.close()
        raise
    return file


def holder(state_dir: Path) -> int | None:
    """Who seems to hold the lock. Trying it would make a daemon that starts just then refuse."""
    path = state_dir / FILE
    text = path.read_text(errors="replace").strip() if path.exists() else ""
    created = created_at(int(text)) if text.isdecimal() else None
    return int(text) if created and created <= path.stat().st_mtime + 1 else None
