"""The notes that a journal keeps beside its events. Their names and shapes are part of its format."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec

from subwatch.events import event_id
from subwatch.results.storage import Changes, SavedKey, SavedProcess
from subwatch.signals import Status
from subwatch.sources.witness import Sighting, Visit

T = TypeVar("T")

KEYS = "key/"
IDENTITY = "identity"


def key_name(key: str) -> str:
    return KEYS + event_id(key)


def folder_name(folder: str) -> str:
    return f"folder/{event_id(folder)}"


def process_name(folder: str, process_id: str = "") -> str:
    return f"process/{event_id(folder)}/{process_id}"


@dataclass(frozen=True, kw_only=True)
class _Folder:
    since: float
    covered: dict[str, float] = field(default_factory=dict)
    """Format 1 has this field. Nothing reads it."""


@dataclass(frozen=True)
class _Tenure:
    session_id: str
    since: float
    until: float | None
    handed_over_at: float | None = None
    """In place of `until`, where the session went on in another process."""


@dataclass(frozen=True, kw_only=True)
class _Process:
    id: str
    record: Sighting
    tenures: tuple[_Tenure, ...]
    began: float
    status: Status
    reason: str | None
    owed: bool
    owed_from: float = 0.0
    key: object = None
    settled: object = None
    """Format 1 has these two fields. Nothing reads them."""


def to_store(changes: Changes) -> Iterator[tuple[str, object]]:
    """Each note's name and value. None removes it."""
    for key, saved_key in changes.keys.items():
        yield key_name(key), saved_key
    for folder, horizon in changes.horizons.items():
        yield folder_name(folder), _Folder(since=horizon)
    for (folder, process_id), saved in changes.processes.items():
        yield process_name(folder, process_id), saved and _process_note(saved)


def read_keys(values: list[object]) -> list[SavedKey]:
    return _checked(values, SavedKey)


def read_horizons(values: list[object]) -> list[float]:
    return [note.since for note in _checked(values, _Folder)]


def read_processes(values: list[object]) -> list[SavedProcess]:
    return list(map(_saved_process, _checked(values, _Process)))


def _process_note(saved: SavedProcess) -> _Process:
    tenures = (_Tenure(visited, since, until if until < math.inf else None) for visited, since, until in saved.visits)
    return _Process(
        id=saved.id,
        record=saved.sighting,
        tenures=tuple(tenures),
        began=saved.began,
        status=saved.status,
        reason=saved.reason,
        owed=saved.owes_settling,
        owed_from=saved.owed_from,
    )


def _saved_process(note: _Process) -> SavedProcess:
    # A tenure that was handed over, and all before it, were another process's.
    first = max((n + 1 for n, tenure in enumerate(note.tenures) if tenure.handed_over_at), default=0)
    visits = [Visit(tenure.session_id, tenure.since, tenure.until or math.inf) for tenure in note.tenures[first:]]
    if not visits or visits[-1].session_id != note.record.session_id:
        visits = [Visit(note.record.session_id, note.record.session_since or note.began)]
    return SavedProcess(
        id=note.id,
        sighting=note.record,
        visits=tuple(visits),
        began=note.began,
        status=note.status,
        reason=note.reason,
        owes_settling=note.owed,
        owed_from=note.owed_from,
    )


def _checked(values: list[object], shape: type[T]) -> list[T]:
    return [msgspec.convert(value, shape) for value in values]
