"""What a watcher needs of a journal. How these are stored is the journal's own affair."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from subwatch.events import AboutSession, Event, SessionEvent, SubagentCompleted, SubagentStarted
from subwatch.signals import Status
from subwatch.sources.witness import Sighting, Visit


@dataclass(frozen=True, kw_only=True)
class SavedProcess:
    """What was seen of a witness that has been announced and has not ended."""

    id: str
    sighting: Sighting
    visits: tuple[Visit, ...]
    began: float
    status: Status
    reason: str | None
    owes_settling: bool
    owed_from: float = 0.0


@dataclass(frozen=True, kw_only=True)
class SavedKey:
    key: str
    session_ids: tuple[str, ...]
    pid: int | None
    start: str | None
    since: float
    earlier: tuple[str, ...] = ()


@dataclass
class Changes:
    """What is committed together with the events. None removes."""

    processes: dict[tuple[str, str], SavedProcess | None] = field(default_factory=dict)
    """By folder and process id."""
    keys: dict[str, SavedKey | None] = field(default_factory=dict)
    horizons: dict[str, float] = field(default_factory=dict)
    """For each folder, the time up to which every process has been seen."""


class Storage:
    """It keeps nothing, as for a watcher with no journal. `subwatch.Journal` keeps it all."""

    keeps_events = False

    async def append(self, events: Sequence[Event], changes: Changes | None = None) -> list[Event]:
        """Store both at once. Returns the events that were new, with their `seq`."""
        return list(events)

    def saved_processes(self, folder: str) -> list[SavedProcess]:
        return []

    def saved_horizon(self, folder: str) -> float | None:
        return None

    def saved_keys(self) -> list[SavedKey]:
        return []

    def read(self, since: int) -> list[Event]:
        """The next events after that `seq`, if any."""
        return []

    def event(self, event_id: str) -> Event | None:
        return None

    def runs(self, agent_id: str) -> Sequence[SubagentStarted | SubagentCompleted]:
        return ()

    def of_session(self, session_id: str) -> Sequence[AboutSession]:
        return ()

    def last_session(self, field: Literal["name", "pid"], value: str | int) -> SessionEvent | None:
        """The last word on the last session that had this name or pid."""
        return None
