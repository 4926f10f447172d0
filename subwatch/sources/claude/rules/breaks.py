"""Where, in a session's lines, one process left and another took over."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from subwatch.sources.claude.lines.evidence import Launch, Moved, Place, Prompt

Exit = Literal["orderly", "killed", "died", "unknown"]
"""How a process went. `killed` is shown by the record that it left, and `died` by what a later process wrote."""
INSTANT = 1e-4
"""Less than the CLI's timestamps can show. It puts a break just before a line, or just after one."""


class Span(NamedTuple):
    """From one of the CLI's timestamps to another."""

    since: float
    until: float

    def touches(self, other: "Span") -> bool:
        return self.since <= other.until and other.since <= self.until


class Onward(NamedTuple):
    """Where a process went, or its work went on, as it left this conversation."""

    session_id: str
    at: float
    agent_ids: tuple[str, ...]
    """The subagents that were at work."""
    agents_since: float
    """When the first of them began."""
    is_mid_turn: bool


@dataclass(slots=True, kw_only=True, eq=False)
class Break:
    """One process left, after its line at `since`, and the next took the session up at `until`."""

    since: float
    until: float
    how: Exit
    last_line: Place | None
    exited_at: float = 0.0
    """Zero if nothing shows when."""
    heard_by: float = math.inf
    """Any receipt that is later than this came when the process had left."""
    unanswered: Prompt | None = None
    """A notice that the model had been given, and had not replied to."""
    unanswered_position: int = 0
    open_tasks: tuple[Launch, ...]
    """The background work that the process had launched or brought, and that had yet to end."""
    moved_to: Moved | None = None
    certain: bool = False
    """Or else the signs may be those of a second CLI on the same session."""
    is_typed_exit: bool = False
    is_outlived: bool = False
    """Work came to its own end after the totals."""
    onward: Onward | None = None
    """Set if the process did not end, but switched."""

    @property
    def is_clean(self) -> bool:
        """Were the totals its last word? If a line follows them, they may be those of a second process."""
        return self.how == "orderly" and self.since <= self.heard_by
