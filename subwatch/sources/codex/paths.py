"""Where Codex's files lie.

    sessions/YYYY/MM/DD/rollout-<time>-<id>.jsonl             in the folder of the local day on which the thread began
    sessions/YYYY/MM/DD/rollout-<time>-<id>_<other id>.jsonl  the same thread, from the day of a revert onwards
    archived_sessions/rollout-…

An id says when its thread began, so years of folders need not be searched for a new one.
"""

import contextlib
import os
import re
import time
from collections.abc import Iterator

from subwatch.sources.codex.lines import Meta, parse_meta
from subwatch.sources.codex.pins import Pin
from subwatch.sources.pins import Broken
from subwatch.sources.values import LATEST_TIME, decode, mapping, string
from subwatch.system.files import listing_stamp, modified_at, names_in, read_start
from subwatch.system.tail import LONGEST_LINE, Tail
from subwatch.system.time import Clock
from subwatch.warnings import Warnings

THREAD_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_ROLLOUT = re.compile(rf"rollout-[\dT-]{{19}}-({THREAD_ID.pattern})(?:_[\w-]+)?\.jsonl")
_DAY = 86400
_USUAL_FIRST_LINE = 32 << 10


def created_at(thread_id: str) -> float:
    """The id of a thread or a turn is a UUIDv7, which begins with the time in ms."""
    return min(int(thread_id[:8] + thread_id[9:13], 16) / 1000, LATEST_TIME)


def thread_of(path: str) -> str | None:
    match = _ROLLOUT.fullmatch(os.path.basename(path))
    return match[1] if match else None


class Rollouts:
    """The rollouts in the folders that we have had reason to list."""

    def __init__(self, folder: str, clock: Clock, warnings: Warnings) -> None:
        self._clock = clock
        self._warnings = warnings
        self.sessions = f"{folder}/sessions"
        self.archive = f"{folder}/archived_sessions"
        self._paths: dict[str, dict[str, str]] = {}
        """By thread, and then by the file's name, which stays the same when it is archived."""
        self._stamps: dict[str, object] = {}
        self._listings: dict[str, set[str]] = {}
        """By folder, the names that have been taken in. Today's is listed again for each new thread."""
        self._listed: tuple[str, str] | None = None
        """The first and last of a range of days' folders that have all been listed."""
        self._metas: dict[str, Meta] = {}

    def days_around(self, at: float) -> list[str]:
        """The folders that are those of that moment in some time zone."""
        days = (time.gmtime(max(0, at + shift)) for shift in (-_DAY, 0, _DAY))
        return [f"{self.sessions}/{d.tm_year}/{d.tm_mon:02}/{d.tm_mday:02}" for d in days]

    def of(self, thread_id: str) -> list[str]:
        """A thread's files as we last saw them, oldest first."""
        paths = self._paths.get(thread_id, {})
        return [paths[name] for name in sorted(paths, key=lambda name: name.partition("_")[2])]

    def find(self, thread_id: str) -> list[str]:
        """The same, after a search."""
        if not THREAD_ID.fullmatch(thread_id):
            return []
        own_days = self.days_around(created_at(thread_id))
        latest_days = self.days_around(self._clock.wall())
        for folder in {*own_days, *latest_days, self.archive}:
            self._list(folder)
        if thread_id in self._paths:
            self._list_once(own_days[0], latest_days[0])
        return self.of(thread_id)

    def note(self, path: str) -> str | None:
        """Take in a file event. Returns the thread, if it is about a rollout."""
        if (thread_id := thread_of(path)) and os.path.exists(path):
            self._add(thread_id, *os.path.split(path))
        return thread_id

    def meta(self, thread_id: str) -> Meta | None:
        """None until the thread's first line has been written."""
        if thread_id not in self._metas:
            paths = self.of(thread_id)
            if not paths or not os.path.exists(paths[0]):
                paths = self.find(thread_id)
            if paths and (meta := self._read_meta(paths[0], thread_id)):
                self._metas[thread_id] = meta
        return self._metas.get(thread_id)

    def forget(self, thread_id: str) -> None:
        self._metas.pop(thread_id, None)

    def begun_between(self, since: float, until: float) -> list[str]:
        """The ids of the threads that began in a short span of time."""
        for folder in (*self.days_around(until), self.archive):
            self._list(folder)
        return [thread_id for thread_id in self._paths if since <= created_at(thread_id) <= until]

    def written_since(self, at: float) -> Iterator[str | None]:
        """Thread ids, roughly newest first, with None between folders. Only its time shows an old thread's resume."""
        for folder in (*self._days(), self.archive):
            for path in (f"{folder}/{name}" for name in sorted(self._names_in(folder), reverse=True)):
                if modified_at(path) >= at and (thread_id := self.note(path)):
                    yield thread_id
            yield None

    def _days(self, first: str = "") -> list[str]:
        """The days' folders from that one on, newest first."""
        folders = [self.sessions]
        for _ in ("years", "months", "days"):
            inner = (f"{folder}/{name}" for folder in folders for name in self._names_in(folder))
            folders = [folder for folder in inner if folder >= first[: len(folder)]]
        return sorted(folders, reverse=True)

    def _list_once(self, first: str, last: str) -> None:
        """A revert may have left a file in any of these days' folders. They are past, so one listing is enough."""
        listed_first, listed_last = self._listed or (last, last)
        if first < listed_first or listed_last < last:
            for folder in self._days(min(first, listed_last)):
                if not listed_first <= folder < listed_last:
                    self._list(folder)
        self._listed = min(first, listed_first), last

    def _list(self, folder: str) -> None:
        if not os.path.isdir(folder):
            return
        if (stamp := listing_stamp(folder)) != self._stamps.get(folder):
            self._stamps[folder] = stamp
            names = set(self._names_in(folder))
            for match in filter(None, map(_ROLLOUT.fullmatch, names - self._listings.get(folder, set()))):
                self._add(match[1], folder, match[0])
            self._listings[folder] = names

    def _add(self, thread_id: str, folder: str, name: str) -> None:
        paths = self._paths.setdefault(thread_id, {})
        if name in paths and (old_folder := os.path.dirname(paths[name])) != folder:
            self._listings.get(old_folder, set()).discard(name)  # It may move back.
        paths[name] = f"{folder}/{name}"

    def _names_in(self, folder: str) -> list[str]:
        try:
            return names_in(folder)
        except OSError as error:
            self._stamps.pop(folder, None)
            self._warnings.unreadable(folder, error)
            return []

    def _read_meta(self, path: str, thread_id: str) -> Meta | None:
        try:
            start = read_start(path, _USUAL_FIRST_LINE)
            if b"\n" not in start:
                start = read_start(path, LONGEST_LINE)
        except FileNotFoundError:
            return None
        except OSError as error:
            self._warnings.unreadable(path, error)
            return None
        line, is_whole, _ = start.partition(b"\n")
        meta = parse_meta(line)
        if meta and meta.id == thread_id:
            return meta
        if is_whole:
            self._warnings.broken(Broken(Pin.CODEX_META, "another first line", path), "unknown")
        return None


class Names:
    """The threads' names, from `session_index.jsonl`. The last line for an id counts."""

    def __init__(self, folder: str) -> None:
        self._tail = Tail(f"{folder}/session_index.jsonl")
        self.by_thread: dict[str, str] = {}
        """The one that was named last comes last."""

    def read(self) -> None:
        with contextlib.suppress(OSError):
            for chunk in self._tail.chunks():
                for entry in (mapping(decode(line)) for _, line in chunk.lines()):
                    if (thread_id := string(entry.get("id"))) and (name := string(entry.get("thread_name"))):
                        self.by_thread.pop(thread_id, None)
                        self.by_thread[thread_id] = name
