"""Find the conversations of processes that came and went unseen."""

from collections.abc import Iterator

from subwatch.loop.reading import SLICE
from subwatch.sources.seam import Source, Surroundings

_MARGIN = 10.0
"""Longer than a change can go unnoticed: a tick, and some."""


class Sweep:
    def __init__(self, horizon: float, *, is_wanted: bool) -> None:
        self.horizon = horizon
        """Every process that there was before this time has been seen. What ended before it is history."""
        self.has_failed = False
        """A folder could not be listed. It is tried again on the tick."""
        self._is_wanted = is_wanted
        self._left: Iterator[str | None] | None = None

    @property
    def is_due(self) -> bool:
        return self._is_wanted or self._left is not None

    def request(self) -> None:
        self._is_wanted = True

    def retry(self) -> None:
        self._is_wanted |= self.has_failed
        self.has_failed = False

    def step(self, source: Source, around: Surroundings) -> Iterator[str]:
        """Sweep for one slice, and yield the sessions that have been written to since the horizon."""
        if self._left is None:
            self._left = source.written_since(self.horizon)
            self._is_wanted = False
        stop_at = around.clock.stopwatch() + SLICE
        try:
            for session_id in self._left:
                if session_id:
                    yield session_id
                if around.clock.stopwatch() > stop_at:
                    return
        except OSError as error:
            around.warnings.unreadable(error.filename or source.folder, error)
            self.has_failed = True
        self._left = None

    def advance(self, source: Source, wall: float) -> None:
        """Call only when every conversation that is open is up to date."""
        if wall - _MARGIN > self.horizon + 1 and not (self.is_due or self.has_failed) and source.has_seen_all():
            self.horizon = wall - _MARGIN
