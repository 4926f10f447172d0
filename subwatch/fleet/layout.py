"""What is stored on the server. Daemons of every release write it, so fields are only ever added.

| Key               | Holds                                                         |
|-------------------|---------------------------------------------------------------|
| `STREAM`          | A `StreamEntry` for each event, and nothing else              |
| `STREAM:daemons`  | A hash: each daemon's last `Beat`, by the daemon's id         |
| `STREAM:sessions` | A hash: each daemon's last `DaemonReport`, by the daemon's id |
"""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import msgspec

from subwatch.events import Event, parse_event
from subwatch.results.live import LiveSession

T = TypeVar("T")

STREAM = "subwatch:events"
BEAT_EVERY = 3.0
_KEPT_WITH_SESSIONS = 86400.0
_KEPT_WITHOUT = 600.0


def beats_key(stream: str) -> str:
    return f"{stream}:daemons"


def reports_key(stream: str) -> str:
    return f"{stream}:sessions"


class Position(NamedTuple):
    """An entry's id, which the server makes from its own clock."""

    milliseconds: int = 0
    number: int = 0

    @classmethod
    def read(cls, entry_id: bytes) -> Self:
        milliseconds, _, number = entry_id.partition(b"-")
        return cls(int(milliseconds), int(number))

    def __str__(self) -> str:
        return f"{self.milliseconds}-{self.number}"


class StreamEntry:
    """One entry of the stream. Most that a reader passes are of no interest, so the event is parsed late."""

    def __init__(self, position: Position, fields: Mapping[bytes, bytes]) -> None:
        """Raises `KeyError` or `ValueError` if it is not ours."""
        self.position = position
        self.id = fields[b"id"].decode()
        self.machine = fields[b"machine"].decode()
        self.json = fields[b"event"]
        # Releases before 0.3.0 send neither of these.
        self.daemon = fields.get(b"daemon", b"").decode() or self.machine
        self.offset = float(fields.get(b"offset", 0))
        """Add this to a time in the event, to get the time on the server's clock."""
        if not (self.json.startswith(b"{") and math.isfinite(self.offset) and abs(self.offset) < 1e10):
            raise ValueError("not an event")

    @property
    def stored_at(self) -> float:
        return self.position.milliseconds / 1000

    @property
    def has_reporting_daemon(self) -> bool:
        return self.daemon != self.machine

    @cached_property
    def lower_case(self) -> bytes:
        return self.json.lower()

    @cached_property
    def event(self) -> Event | None:
        """None if it cannot be read, as when a later release wrote it."""
        try:
            event = parse_event(self.json)
        except (ValueError, RecursionError):
            return None
        return event if event.machine else replace(event, machine=self.machine)


@dataclass(frozen=True, kw_only=True)
class Beat:
    """A daemon's sign of life."""

    machine: str
    at: float
    """On the server's clock."""
    has_stopped: bool
    is_behind: bool
    """It has events that it has yet to deliver, so its sessions may have moved on."""
    sessions: int
    report: str
    """Changes whenever its report does."""

    def has_expired(self, now: float) -> bool:
        """Each container has a daemon of its own, so those that have gone must be forgotten."""
        return now - self.at > (_KEPT_WITH_SESSIONS if self.sessions else _KEPT_WITHOUT)


@dataclass(frozen=True, kw_only=True)
class DaemonReport:
    """A daemon's live sessions, as they stood once it had delivered every event up to `position`."""

    position: Position
    at: float
    """On the server's clock."""
    offset: float
    sessions: tuple[LiveSession, ...]


def decode(stored: bytes, kind: type[T]) -> T | None:
    """None for what is not ours. Only `json` takes half an emoji."""
    try:
        return msgspec.convert(json.loads(stored), kind)
    except (ValueError, RecursionError, msgspec.ValidationError):
        return None
