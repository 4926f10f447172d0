"""Sessions that came and went unseen: while we were down, or between two looks. They leave only a transcript."""

import itertools
import math
import os
from collections.abc import Callable, Iterator

from subwatch.claude.opening import Opening
from subwatch.claude.paths import ClaudeDir, Home
from subwatch.system.files import stat_of
from subwatch.watch import homes
from subwatch.watch.memory import FolderNote
from subwatch.watch.tenure import JUST_AFTER, Tenure

_MARGIN = 10.0
"""Longer than a change can go unnoticed: a tick, and some."""
_MOST_KIN = 3
_EVENT_LAG = 0.5
_SWEEP_STEP = 1000


class Missed:
    """Keeps the time up to which nothing was missed, and sweeps for what was written since."""

    def __init__(self, claude: ClaudeDir, note: FolderNote | None, wall: float) -> None:
        self._claude = claude
        self.since = min(note.since, wall) if note else wall
        self.covered = dict(note.covered) if note else {}
        self._records_stamp = self._stamp()
        self._sweep: Iterator[tuple[Home, float]] | None = None
        self._found: list[tuple[float, Home]] = []
        self._removals: dict[int, float] = {}
        self.wanted = note is not None

    @property
    def sweeping(self) -> bool:
        return self.wanted or self._sweep is not None

    def _stamp(self) -> int:
        return stat.st_mtime_ns if (stat := stat_of(self._claude.sessions)) else 0

    def heard_of_records(self) -> None:
        self._records_stamp = self._stamp()

    def saw_removal(self, pid: int, now: float) -> None:
        self._removals = {known: at for known, at in self._removals.items() if now - at < _EVENT_LAG} | {pid: now}

    def heard_of_removal(self, pid: int, now: float) -> None:
        """An event named a record that is not there. Unless we have just seen it go, we never got to read it."""
        self.wanted |= now - self._removals.get(pid, -math.inf) >= _EVENT_LAG

    def check(self) -> None:
        """A change to the records' folder that raised no event may have been a record that came and went."""
        if self._records_stamp != self._stamp():
            self.heard_of_records()
            self.wanted = True

    def advance(self, wall: float) -> None:
        """Call only when every session that we know of is up to date."""
        if wall - _MARGIN > self.since + 1 and not self.sweeping and self._records_stamp == self._stamp():
            self.since = wall - _MARGIN
            self.covered = {session_id: at for session_id, at in self.covered.items() if at >= self.since}

    def cover(self, tenures: list[Tenure], latest: float) -> None:
        """A process has ended, and all its lines, up to `latest`, are accounted for."""
        for tenure in tenures:
            until = min(latest + JUST_AFTER, tenure.until or math.inf)
            self.covered[tenure.session_id] = max(self.covered.get(tenure.session_id, 0), until)

    def step(self) -> list[Home]:
        """Sweep a little further. At the end, the sessions written since, oldest first."""
        if self._sweep is None:
            self._sweep, self._found, self.wanted = homes.sessions(self._claude), [], False
        seen = list(itertools.islice(self._sweep, _SWEEP_STEP))
        self._found += [(at, home) for home, at in seen if at >= self.since and os.path.isfile(home.transcript)]
        if seen:
            return []
        self._sweep = None
        return [home for _, home in sorted(self._found, key=lambda pair: pair[0])]

    def own_work(self, found: list[Home], began_of: Callable[[str], float]) -> Iterator[tuple[Home, Opening, float]]:
        """Each session, and the time from which its lines are unreported and its own. A fork's copy is not."""
        kin: dict[str, list[tuple[Home, Opening]]] = {}
        for home in found:
            if opening := homes.opening_of(home.transcript):
                kin.setdefault(opening.uid or home.session_id, []).append((home, opening))

        def likely_original(member: tuple[Home, Opening]) -> tuple[bool, bool, float]:
            home, opening = member
            return opening.copied, home.session_id not in self.covered, began_of(home.session_id)

        for members in kin.values():
            members.sort(key=likely_original)
            for index, (home, opening) in enumerate(members):
                copied = (homes.shared_until(home, other) + JUST_AFTER for other, _ in members[:index][:_MOST_KIN])
                yield home, opening, max(self.since, self.covered.get(home.session_id, 0), *copied)

    def note(self) -> FolderNote:
        return FolderNote(since=self.since, covered=dict(self.covered))
