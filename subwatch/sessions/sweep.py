"""Notice that a process may have come and gone unseen, and find the transcripts that it wrote."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping

from subwatch.sessions.ownership import Span
from subwatch.sources.claude.files.catalog import Catalog
from subwatch.sources.claude.files.paths import SessionFiles
from subwatch.system.files import modified_at, stat_of

_MARGIN = 10.0
"""Longer than a change can go unnoticed: a tick, and some."""
_EVENT_LAG = 0.5
_STEP = 1000


class Sweep:
    def __init__(self, catalog: Catalog, seen_until: float, read_until: Mapping[str, float], *, wanted: bool) -> None:
        self._catalog, self._wanted = catalog, wanted
        self.seen_until = seen_until
        """Every process that there was before this time has been seen. What was written before it is history."""
        self.read_until = dict(read_until)
        """For the spans of processes that have ended since then, the time up to which their lines have been read."""
        self._records_stamp = self._stamp()
        self._left: Iterator[SessionFiles] | None = None
        self._found: list[SessionFiles] = []
        self._removals: dict[int, float] = {}

    @property
    def is_due(self) -> bool:
        return self._wanted or self._left is not None

    def unread_since(self, session_id: str, entrypoint: str | None) -> float:
        return max(self.seen_until, self.last_read(session_id, entrypoint))

    def last_read(self, session_id: str, entrypoint: str | None) -> float:
        return max(self.read_until.get(_name(session_id, each), 0) for each in (entrypoint, None))

    def has_read_past(self, session_id: str, at: float) -> bool:
        return any(name.split(" ")[0] == session_id and until > at for name, until in self.read_until.items())

    def note_record_event(self) -> None:
        self._records_stamp = self._stamp()

    def note_known_removal(self, pid: int, now: float) -> None:
        self._removals = {known: at for known, at in self._removals.items() if now - at < _EVENT_LAG} | {pid: now}

    def note_missing_record(self, pid: int, now: float) -> None:
        """An event named a record that is not there. Unless we have just seen it go, we never got to read it."""
        self._wanted |= now - self._removals.get(pid, -math.inf) >= _EVENT_LAG

    def request(self) -> None:
        self._wanted = True

    def check_records(self) -> None:
        """A change to the records' folder that raised no event may have been a record that came and went."""
        if self._records_stamp != self._stamp():
            self.note_record_event()
            self._wanted = True

    def advance(self, wall: float) -> None:
        """Call only when every process that we know of is up to date."""
        if wall - _MARGIN > self.seen_until + 1 and not self.is_due and self._records_stamp == self._stamp():
            self.seen_until = wall - _MARGIN
            self.read_until = {name: at for name, at in self.read_until.items() if at >= self.seen_until}

    def mark_read(self, spans: Iterable[Span]) -> None:
        for span in spans:
            name = _name(span.session_id, span.entrypoint)
            self.read_until[name] = max(self.read_until.get(name, 0), span.until)

    def step(self) -> list[SessionFiles]:
        """Sweep a little further. At the end, return the sessions that have been written to since `seen_until`."""
        if self._left is None:
            self._left, self._found, self._wanted = self._catalog.sessions(), [], False
        batch = list(itertools.islice(self._left, _STEP))
        self._found += (files for files in batch if modified_at(files.transcript) >= self.seen_until)
        if len(batch) == _STEP:
            return []
        self._left = None
        return self._found

    def _stamp(self) -> int:
        return stat.st_mtime_ns if (stat := stat_of(self._catalog.claude.sessions)) else 0


def _name(session_id: str, entrypoint: str | None) -> str:
    """The journal stores these. An id alone stands for every entrypoint."""
    return f"{session_id} {entrypoint}" if entrypoint else session_id
