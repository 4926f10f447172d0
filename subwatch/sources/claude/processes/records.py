"""The session watcher: it reads `sessions/<pid>.json`, and asks whether each process is really there."""

import contextlib
import itertools
import os
from dataclasses import dataclass
from typing import Literal, NamedTuple

from subwatch.sources.claude.files.catalog import names
from subwatch.sources.claude.files.paths import ClaudeDir, record_pid
from subwatch.sources.claude.lines.pins import Broken, Pin
from subwatch.sources.claude.processes.record import is_foreign, parse_record, version_in
from subwatch.sources.witness import Sighting
from subwatch.system import process
from subwatch.system.files import is_shortage, listing_stamp, names_in, read_start, signature
from subwatch.warnings import Warnings

BATCH = 200
_START_UP = 60.0

Liveness = process.Process | Literal["foreign", "dead"]


class Change(NamedTuple):
    """`record` is None if the file is gone. `first` says that we had not seen this process in it before."""

    pid: int
    record: Sighting | None
    first: bool


@dataclass(slots=True)
class _Entry:
    signature: tuple[int, int, int] | None = None
    record: Sighting | None = None
    data: bytes | None = None
    """What `record` was parsed from. Every look reads the file, and it has seldom changed."""


def identity(record: Sighting) -> tuple[object, ...]:
    return record.pid, record.proc_start or record.started_at, record.pid_domain


class Records:
    def __init__(self, claude: ClaudeDir, warnings: Warnings) -> None:
        self._claude = claude
        self._warnings = warnings
        self._entries: dict[int, _Entry] = {}
        self._by_session: dict[str, dict[int, Sighting]] = {}
        self._namespace = process.pid_namespace()
        self._listed: object = None
        self.ran_short = False
        """A read has failed for lack of descriptors, so a process may have been missed."""
        self.backlog: list[int] = []
        """Records that a listing found new or changed, the most urgent last."""

    def all(self) -> list[Sighting]:
        return [entry.record for entry in self._entries.values() if entry.record]

    def of_session(self, session_id: str) -> list[Sighting]:
        return list(self._by_session.get(session_id, {}).values())

    def has(self, pid: int) -> bool:
        return pid in self._entries

    def unknown_pids(self) -> list[int]:
        """Those that have a record which we have yet to read whole."""
        if (stamp := listing_stamp(self._claude.sessions)) != self._listed:
            for pid in filter(None, map(record_pid, names(self._claude.sessions))):
                self._entries.setdefault(pid, _Entry())
            self._listed = stamp
        return [pid for pid, entry in self._entries.items() if not entry.record]

    def list_folder(self) -> None:
        """Queue what differs from what we last read: running pids first, then the newest first."""
        try:
            listed = {pid for name in names_in(self._claude.sessions) if (pid := record_pid(name))}
        except OSError as error:
            self._failed(self._claude.sessions, error)
            return
        ages = {}
        for pid in listed | self._entries.keys():
            try:
                stat = os.stat(self._claude.record(pid))
            except OSError:
                ages[pid] = float("inf")
            else:
                if self._entries.setdefault(pid, _Entry()).signature != signature(stat):
                    ages[pid] = stat.st_mtime
        running = process.running_pids() if len(ages) > BATCH else set()
        self.backlog = sorted(ages, key=lambda pid: (pid in running, ages[pid]))

    def read_batch(self) -> list[Change]:
        batch, self.backlog = self.backlog[-BATCH:], self.backlog[:-BATCH]
        return [change for pid in reversed(batch) if (change := self.read(pid))]

    def read(self, pid: int) -> Change | None:
        """What is new in one record. A bad read keeps the last good one."""
        path = self._claude.record(pid)
        try:
            stat, data = os.stat(path), read_start(path)
        except (FileNotFoundError, NotADirectoryError):
            old = self._entries.pop(pid, _Entry()).record
            self._index(pid, old, None)
            return Change(pid, None, first=old is None)
        except OSError as error:
            self._failed(path, error)
            return None
        entry = self._entries.setdefault(pid, _Entry())
        if data == entry.data:
            entry.signature = signature(stat)
            return None
        record = parse_record(data, path, pid, lambda broken: self._broken(broken, pid, data))
        if record:
            entry.data = data
        # After a torn read the file may be finished within the same tick of its mtime.
        entry.signature = signature(stat) if record or data.endswith(b"}") else None
        if record is None or record == entry.record:
            return None
        old = entry.record
        entry.record = record
        self._index(pid, old, record)
        return Change(pid, record, first=old is None or identity(old) != identity(record))

    def _index(self, pid: int, old: Sighting | None, new: Sighting | None) -> None:
        if old:
            del self._by_session[old.session_id][pid]
            if not self._by_session[old.session_id]:
                del self._by_session[old.session_id]
        if new:
            self._by_session.setdefault(new.session_id, {})[pid] = new

    def _failed(self, path: str, error: OSError) -> None:
        self._warnings.unreadable(path, error)
        self.ran_short |= is_shortage(error)

    def _broken(self, broken: Broken, pid: int, data: bytes) -> None:
        with contextlib.suppress(OSError):
            if process.probe(pid):  # What a long-dead CLI left behind says nothing about today's.
                self._warnings.broken(broken, version_in(data))

    def lineage(self, cli: process.Process) -> list[process.Process]:
        """A CLI and its ancestors. One that another CLI's tool call started does not belong to that one's host."""
        return [cli, *itertools.takewhile(lambda parent: not self._is_cli(parent), process.ancestors(cli.parent))]

    def _is_cli(self, found: process.Process) -> bool:
        record = entry.record if (entry := self._entries.get(found.pid)) else None
        return bool(
            record and process.same_start(record.proc_start, found.start, alive_at=record.started_at) is not False
        )

    def liveness(self, record: Sighting) -> Liveness:
        """A killed CLI leaves its record behind, and its pid may since have gone to another process."""
        assert record.pid
        if is_foreign(record.pid_domain, self._namespace):
            return "foreign"
        if (found := process.probe(record.pid)) is None:
            return "dead"
        same = process.same_start(record.proc_start, found.start, alive_at=record.started_at)
        if not same and (fault := _proc_start_fault(record, same)):
            self._warnings.broken(Broken(Pin.PROC_START, fault, self._claude.record(record.pid)), record.version)
        return "dead" if same is False else found


def _proc_start_fault(record: Sighting, same: bool | None) -> str | None:
    if same is None:
        return "no `procStart`" if record.proc_start is None else "a `procStart` of an unknown form"
    # A process that took over the pid began after the record was written, not just before.
    created = process.created_at(record.pid or 0)
    if created and record.started_at and 0 <= record.started_at - created < _START_UP:
        return "a `procStart` that differs, although the process began just before the record"
    return None
