"""What a watcher needs of a journal. How these are stored is the journal's own affair."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from subwatch.events import AboutSession, Event, SessionEvent, SessionSettled, SubagentCompleted, SubagentStarted
from subwatch.sessions.keys import SavedKey
from subwatch.sessions.ownership import Span
from subwatch.signals import Status
from subwatch.sources.claude.lines.evidence import Record


@dataclass(frozen=True, kw_only=True)
class SavedProcess:
    """A process that has been announced and has not ended."""

    id: str
    record: Record
    claims: tuple[Span, ...]
    began: float
    key: str | None
    status: Status
    reason: str | None
    settled: SessionSettled | None
    settle_pending: bool


@dataclass(frozen=True, kw_only=True)
class SavedSweep:
    seen_until: float
    read_until: Mapping[str, float]


@dataclass
class Changes:
    """What is committed together with the events. None removes."""

    processes: dict[tuple[str, str], SavedProcess | None] = field(default_factory=dict)
    """By Claude folder and process id."""
    keys: dict[str, SavedKey | None] = field(default_factory=dict)
    sweeps: dict[str, SavedSweep] = field(default_factory=dict)
    """By Claude folder."""


class Storage:
    """It keeps nothing, as for a watcher with no journal. `subwatch.Journal` keeps it all."""

    keeps_events = False

    async def append(self, events: Sequence[Event], changes: Changes | None = None) -> list[Event]:
        """Store both at once. Returns the events that were new, with their `seq`."""
        return list(events)

    def saved_processes(self, claude_dir: str) -> list[SavedProcess]:
        return []

    def saved_sweep(self, claude_dir: str) -> SavedSweep | None:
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
