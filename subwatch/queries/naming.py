"""What a target's text can mean. Local waits, waits on a stream and the journal's reader all ask here."""

from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple, TypeVar

from subwatch.errors import AmbiguousTarget

T = TypeVar("T")

SHORTEST_PREFIX = 4


class Fit(IntEnum):
    """How a text fits a session. Where it fits several, the lowest counts."""

    ID = 1
    KEY = 2
    NAME = 3
    PID = 4
    PREFIX = 5


class Label(NamedTuple):
    """What a session can be called."""

    session_id: str
    key: str | None = None
    name: str | None = None
    pid: int | None = None


class Name:
    """A target as it was given: an id or the start of one, a key, a name, or a pid."""

    def __init__(self, given: str | int, *, shortest_prefix: int = SHORTEST_PREFIX) -> None:
        is_text = isinstance(given, str) and given != ""
        is_pid = isinstance(given, int) and 0 < given < 2**31
        if not (is_text or is_pid):
            raise ValueError(f"a target is an id, a name, a key or a pid, not {given!r}")
        self.given = given
        self.text = given if isinstance(given, str) else ""
        """Empty if it was given as a number, which can only be a pid."""
        self.pid = given if isinstance(given, int) else _as_pid(given)
        self.may_be_prefix = len(self.text) >= shortest_prefix
        self._lower = self.text.lower()

    def fit(self, label: Label) -> Fit | None:
        if label.session_id.lower() == self._lower:
            return Fit.ID
        if label.key == self.text:
            return Fit.KEY
        if label.name == self.text and self.text:
            return Fit.NAME
        if label.pid == self.pid and self.pid:
            return Fit.PID
        if self.may_be_prefix and label.session_id.lower().startswith(self._lower):
            return Fit.PREFIX
        return None

    def only(self, fitting: Iterable[str]) -> str:
        """The one session among those that it fits equally well. Raises `AmbiguousTarget` if there are several."""
        sessions = sorted(set(fitting))
        if len(sessions) > 1:
            raise AmbiguousTarget(f"{self.given!r} fits more than one session: {', '.join(sessions)}")
        return sessions[0]


def running_or_latest(fitting: Sequence[T], *, is_running: Callable[[T], bool], began: Callable[[T], float]) -> list[T]:
    """Of the processes that a target fits, it means those that run. If none does, it means the one that began last."""
    running = [each for each in fitting if is_running(each)]
    return running or sorted(fitting, key=began)[-1:]


def spellings(session_id: str) -> list[str]:
    """`uuidgen` prints capitals on macOS."""
    return list(dict.fromkeys((session_id, session_id.lower(), session_id.upper())))


def _as_pid(text: str) -> int | None:
    """Eight digits or more are the start of a session id."""
    return int(text) if text.isascii() and text.isdigit() and len(text) < 8 and int(text) else None
