"""The notes that a journal keeps beside its events. Their names and shapes are part of its format."""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import TypeAdapter

from subwatch.events import SessionSettled, event_id
from subwatch.results.storage import Changes, SavedProcess, SavedSweep
from subwatch.sessions.keys import SavedKey
from subwatch.sessions.ownership import Span
from subwatch.signals import Status
from subwatch.sources.claude.lines.evidence import Record

T = TypeVar("T")

KEYS = "key/"


def key_name(key: str) -> str:
    return KEYS + event_id(key)


def sweep_name(claude_dir: str) -> str:
    return f"folder/{event_id(claude_dir)}"


def process_name(claude_dir: str, process_id: str = "") -> str:
    return f"process/{event_id(claude_dir)}/{process_id}"


@dataclass(frozen=True, kw_only=True)
class _Key:
    key: str
    session_ids: tuple[str, ...]
    pid: int | None
    start: str | None
    since: float
    earlier: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class _Folder:
    since: float
    covered: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class _Record:
    session_id: str
    pid: int | None
    proc_start: str | None
    pid_domain: str | None
    started_at: float | None
    cwd: str | None
    name: str | None
    entrypoint: str | None
    version: str | None
    status: Status | None
    reason: str | None
    status_at: float | None
    session_since: float | None
    prompted: bool
    tmux: str | None = None


@dataclass(frozen=True)
class _Tenure:
    session_id: str
    since: float
    until: float | None
    handed_over_at: float | None


@dataclass(frozen=True, kw_only=True)
class _Process:
    id: str
    record: _Record
    tenures: tuple[_Tenure, ...]
    began: float
    key: str | None
    status: Status
    reason: str | None
    settled: SessionSettled | None
    owed: bool


def to_store(changes: Changes) -> Iterator[tuple[str, object]]:
    """Each note's name and value. None removes it."""
    for key, saved_key in changes.keys.items():
        yield key_name(key), saved_key and _recast(saved_key, _Key)
    for claude_dir, sweep in changes.sweeps.items():
        yield sweep_name(claude_dir), _Folder(since=sweep.seen_until, covered=dict(sweep.read_until))
    for (claude_dir, process_id), saved in changes.processes.items():
        yield process_name(claude_dir, process_id), saved and _process_note(saved)


def read_keys(values: list[object]) -> list[SavedKey]:
    return [_recast(note, SavedKey) for note in _checked(values, _Key)]


def read_sweeps(values: list[object]) -> list[SavedSweep]:
    return [SavedSweep(seen_until=note.since, read_until=note.covered) for note in _checked(values, _Folder)]


def read_processes(values: list[object]) -> list[SavedProcess]:
    return [
        _recast(
            note,
            SavedProcess,
            record=_recast(note.record, Record),
            claims=tuple(_claims(note)),
            settle_pending=note.owed,
        )
        for note in _checked(values, _Process)
    ]


def _process_note(saved: SavedProcess) -> _Process:
    record, tenures = _recast(saved.record, _Record), tuple(_tenures(saved.claims))
    return _recast(saved, _Process, record=record, tenures=tenures, owed=saved.settle_pending)


def _tenures(claims: Iterable[Span]) -> Iterator[_Tenure]:
    for claim in claims:
        until = claim.until if claim.until < math.inf else None
        yield _Tenure(claim.session_id, claim.since, *((None, until) if claim.handed_over else (until, None)))


def _claims(note: _Process) -> Iterator[Span]:
    for tenure in note.tenures:
        until = tenure.handed_over_at or tenure.until or math.inf
        yield Span(tenure.session_id, tenure.since, until, note.record.entrypoint, bool(tenure.handed_over_at))


def _checked(values: list[object], shape: type[T]) -> list[T]:
    return TypeAdapter(list[shape]).validate_python(values) if values else []  # type: ignore[valid-type]


def _recast(source: Any, kind: type[T], **others: object) -> T:
    """A `kind` with those of the source's fields that it has too."""
    shared = (field.name for field in dataclasses.fields(kind) if hasattr(source, field.name))  # type: ignore[arg-type]
    return kind(**{name: getattr(source, name) for name in shared} | others)
