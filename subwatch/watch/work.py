"""One process's scan and clock, side by side: read, then judge, and look once more before a verdict."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from subwatch.claude.paths import agent_in
from subwatch.clock import Judgement, Presence, StabilityClock
from subwatch.clock.findings import Stamp
from subwatch.system.time import Clock
from subwatch.watch.scan import Piece, Scan

SLICE = 0.008
"""Seconds of reading, after which other sessions and the host get their turn."""


class Work:
    def __init__(
        self, scan: Scan, clock: StabilityClock, time_source: Clock, shared_since: float, history_until: float
    ) -> None:
        self.scan, self.clock, self._time = scan, clock, time_source
        self._shared_since = shared_since
        """Subagents that have run since this time are a working twin's, and so are not over."""
        self._history_until = history_until
        self.until = math.inf
        """What is written from here on is a twin's."""
        self.is_read = False
        self._reading: Iterator[Piece] | None = None
        self._look_began: float | None = None

    @property
    def has_files(self) -> bool:
        return bool(self.scan.transcript or self.scan.linked)

    def is_routine(self, path: str) -> bool:
        """Is it the transcript of a run with no receipt? When one comes, that has the transcript read."""
        return self.clock.is_routine(agent_in(path.rpartition("/")[2]) or "", path)

    def look_again(self, *, everything: bool) -> None:
        """Begin the look that must come before a verdict, unless one is under way."""
        if self._look_began is None:
            self._look_began = self._time.now()
            self.scan.look(None if everything else self.clock.open_agents or None)

    def abandon_look(self) -> None:
        """The process has gone, and may have written more since this look began."""
        self._look_began = None

    def read(self) -> bool:
        """Read for one slice. True once nothing is left."""
        stop = time.monotonic() + SLICE
        reading, self._reading = self._reading or self.scan.read(self._history_until), None
        for agent_id, since, found in reading:
            now = self._time.now()
            for evidence in found:
                if not self.until <= evidence.place.at < math.inf:
                    self.clock.add(evidence, agent_id, min(since, self._shared_since), now)
            if time.monotonic() > stop:
                self._reading = reading
                return False
        self.clock.link(self.scan.linked_agents)
        self.is_read = True
        return True

    def judge(self, presence: Presence, stamp: Callable[[], Stamp]) -> Judgement:
        looked, self._look_began = self._look_began, None
        # A window counts only up to the start of the look: we may have been stopped for a minute since.
        return self.clock.judge(
            presence, stamp() if looked is None else replace(stamp(), now=looked), looked=looked is not None
        )
