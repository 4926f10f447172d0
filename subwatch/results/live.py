"""All that a reader on another machine needs to know of a live process, and cannot tell from its events."""

from dataclasses import dataclass

from subwatch.events import SessionAnswered, SessionBlocked, SubagentStarted
from subwatch.views import SessionView


@dataclass(frozen=True, kw_only=True)
class LiveSession:
    """It is stored on the stream's server, so a new field needs a default."""

    view: SessionView
    began: float
    busy: bool
    answered: SessionAnswered | None
    """Set while that is the last word."""
    blocked: SessionBlocked | None
    running: tuple[SubagentStarted, ...]
    owes: tuple[str, ...]
    """The conversations that it has left, and whose work has no ending yet."""
