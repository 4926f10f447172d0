"""Checks on the state folder: the journal, the daemon, and the events that wait for a reader."""

import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from subwatch.daemon import lock
from subwatch.daemon.journal import RETENTION
from subwatch.daemon.store import FILE, Store
from subwatch.doctor.finding import Finding
from subwatch.errors import JournalError
from subwatch.system.files import nearest_folder

_ROOM = 1 << 20
_DELIVERIES = ("exec", "publish")


def examine_state(state_dir: Path) -> Iterator[Finding]:
    yield _daemon(state_dir)
    folder = nearest_folder(str(state_dir.absolute()))
    if not os.access(folder, os.W_OK | os.X_OK):
        yield Finding("broken", "journal", f"Cannot write in {state_dir}.", "Mend its permissions, or use --state-dir.")
    elif (free := shutil.disk_usage(folder).free) < _ROOM:
        message = f"The disk that holds {state_dir} is full: {free >> 10} KB are free."
        yield Finding("broken", "journal", message, "Make room on it, or use --state-dir.")
    else:
        try:
            yield from _journal(state_dir)
        except JournalError as error:
            problem, _, remedy = str(error).partition(" It is left as it is. ")
            yield Finding("broken", "journal", problem, remedy or "Run subwatch as its owner, or use --state-dir.")


def _daemon(state_dir: Path) -> Finding:
    if pid := lock.holder(state_dir):
        return Finding("ok", "daemon", f"A daemon is running, with pid {pid}.")
    return Finding("ok", "daemon", "No daemon is running. Only the journal, --exec and --publish need one.")


def _journal(state_dir: Path) -> Iterator[Finding]:
    if (state_dir / FILE).exists():
        with Store(state_dir) as store:
            if not store.is_blank:
                store.check_integrity()
                pruned, last = store.bounds()
                yield Finding("ok", "journal", f"{store.path} holds {_events(last - pruned)}.")
                for name, seq in store.cursors().items():
                    yield _reader(store, name, seq, last)
                return
    yield Finding("ok", "journal", f"There is none yet in {state_dir}. `subwatch run` makes one.")


def _reader(store: Store, name: str, seq: int, last: int) -> Finding:
    who = f"--{name}" if name in _DELIVERIES else f"The reader {name!r}"
    forget = f"`subwatch run --forget {name}`" if name in _DELIVERIES else f"Journal.forget({name!r})"
    if store.rows("SELECT 1 FROM events WHERE seq = ? AND time < ?", seq + 1, time.time() - RETENTION):
        message = f"{who} is {_events(last - seq)} behind, and keeps some from being pruned that are past their time."
        return Finding("warning", "delivery", message, f"Run it again. If it is no longer used, {forget} drops them.")
    if aside := store.set_aside(name):
        message = f"{who} has {_events(len(aside))} to try again, the oldest with seq {min(aside)}."
        remedy = f"Mend the command: a restart tries them all at once. Or {forget} drops them."
        return Finding("warning", "delivery", message, remedy)
    return Finding("ok", "delivery", f"{who} is {f'{_events(last - seq)} behind' if last > seq else 'up to date'}.")


def _events(count: int) -> str:
    return f"{count:,} event{'' if count == 1 else 's'}"
