"""Which conversations was one process in, if no watcher saw it switch?

A name, a pid and a key follow the process, so a wait on one must find them all. No verdict depends on this.
"""

from typing import NamedTuple

from subwatch.sources.claude.files.catalog import Catalog
from subwatch.sources.claude.files.origins import SWITCH_SLACK, Opening, Origins, Steps
from subwatch.sources.claude.files.paths import SessionFiles
from subwatch.system.files import ignoring_unreadable, read_at

_TOTALS = b'"cost-state"'
_TOTALS_REACH = 16 << 10


class _Arrival(NamedTuple):
    at: float
    session_id: str
    came_from: str
    """A conversation that the same process had been in."""


class Itineraries:
    def __init__(self, catalog: Catalog, origins: Origins) -> None:
        self._catalog = catalog
        self._origins = origins

    def through(self, files: SessionFiles, since: float | None) -> Steps[list[str]]:
        """The conversations that switches since then join to this one, in order. With no time, since this one began."""
        if since is None:
            opening = self._origins.opening(files)
            since = opening.at if opening else self._catalog.written_at(files)
        neighbours = self._catalog.neighbours(files)
        recent = [files, *(each for each in neighbours if self._catalog.written_at(each) >= since - SWITCH_SLACK)]
        arrivals = []
        for each in recent:
            arrival = yield from self._arrival(each, recent)
            if arrival and arrival.at >= since - SWITCH_SLACK:
                arrivals.append(arrival)
            yield
        return _joined(files.session_id, sorted(arrivals))

    def _arrival(self, files: SessionFiles, recent: list[SessionFiles]) -> Steps[_Arrival | None]:
        """None if a process began with this conversation, as it does with a fork."""
        opening = self._origins.opening(files)
        came_from = opening and self._came_from(files, opening, recent)
        if not (opening and came_from):
            return None
        copy = yield from self._origins.copy(files)
        if copy.is_fork:
            return None
        return _Arrival((yield from self._origins.began_at(files)), files.session_id, came_from)

    def _came_from(self, files: SessionFiles, opening: Opening, recent: list[SessionFiles]) -> str | None:
        if opening.came_from or not opening.is_cleared:
            return opening.came_from
        if opening.has_reply:
            return opening.started_as
        # A /clear names nothing until the first reply. But the CLI wrote its totals in the conversation that it left.
        left = [
            other.session_id
            for other in recent
            if other != files
            and abs(self._catalog.written_at(other) - opening.at) < SWITCH_SLACK
            and self._has_left(other)
        ]
        return left[0] if len(left) == 1 else None

    def _has_left(self, files: SessionFiles) -> bool:
        with ignoring_unreadable():
            return _TOTALS in read_at(files.transcript, -_TOTALS_REACH, _TOTALS_REACH)
        return False


def _joined(session_id: str, arrivals: list[_Arrival]) -> list[str]:
    itineraries: dict[str, list[str]] = {}
    for arrival in arrivals:
        itinerary = itineraries.setdefault(arrival.came_from, [arrival.came_from])
        itinerary.append(arrival.session_id)
        itineraries[arrival.session_id] = itinerary
    return itineraries.get(session_id, [session_id])
