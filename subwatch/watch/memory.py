"""What a watcher needs of a journal, and the notes that it keeps there beside the events."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from pydantic import TypeAdapter

from subwatch.events import Event, SessionSettled, SubagentCompleted, SubagentStarted
from subwatch.evidence import Record
from subwatch.signals import Status
from subwatch.watch.tenure import Tenure

T = TypeVar("T")


class Memory(Protocol):
    """`subwatch.Journal` is one."""

    def notes(self, prefix: str) -> list[object]:
        """The values of the notes whose names begin so."""

    def runs(self, agent_id: str) -> Sequence[SubagentStarted | SubagentCompleted]: ...

    def has(self, event_id: str) -> bool: ...

    def read(self, since: int) -> list[Event]:
        """The next events after that `seq`, if any."""

    async def append(self, events: Sequence[Event], notes: Mapping[str, object]) -> list[Event]:
        """Commit both at once; None removes a note. Returns the events that were new, with their `seq`."""


# These three are stored, with `Record` and `Tenure`, so a change to them is a change to the journal's format.


@dataclass(frozen=True, kw_only=True)
class ProcessNote:
    """A session that has been announced and has not ended."""

    id: str
    record: Record
    tenures: tuple[Tenure, ...]
    began: float
    key: str | None
    status: Status
    reason: str | None
    settled: SessionSettled | None
    owed: bool


@dataclass(frozen=True, kw_only=True)
class FolderNote:
    since: float
    """Every session that was in this Claude folder before this time has been seen."""
    covered: dict[str, float]
    """For sessions that have ended since, the time of their last line."""


@dataclass(frozen=True, kw_only=True)
class KeyNote:
    key: str
    session_ids: tuple[str, ...]
    pid: int | None
    start: str | None
    since: float


def recall(memory: Memory | None, prefix: str, kind: type[T]) -> list[T]:
    values = memory.notes(prefix) if memory else []
    return TypeAdapter(list[kind]).validate_python(values) if values else []  # type: ignore[valid-type]
