"""When was the wall clock set back? Timestamps join one file to another, and across such a step they mislead."""

import math

from subwatch.sources.claude.lines.evidence import ApiError, Interrupt, Line, Prompt, Queued, Reply, ToolResult, Totals
from subwatch.sources.claude.rules.breaks import Span

_OVERTAKING = 0.5
"""Lines can be written this far out of order where two things race: the CLI's queue, or Esc, with a turn."""


class SetBacks:
    """It shows where a file's timestamps go back. A step that is shorter than the pause around it leaves no sign."""

    def __init__(self) -> None:
        self._repeated: list[Span] = []
        """The times that have come twice."""
        self._latest: dict[str | None, float] = {}
        self._last_queued: dict[str | None, float] = {}

    def note(self, writer: str | None, evidence: Line | Queued) -> None:
        """`writer` is a subagent's id, or the entrypoint that wrote this line of the session's."""
        at = evidence.place.at
        latest = self._latest.get(writer, -math.inf)
        if type(evidence) is Queued:  # These keep their order among themselves.
            latest = max(latest, self._last_queued.get(writer, latest))
            self._last_queued[writer] = at
        if at + _allowed_lag(evidence) < latest:
            self._repeated.append(Span(at, latest))
            self._latest[writer] = at
        elif type(evidence) is not Queued:
            self._latest[writer] = max(at, latest)
        elif writer in self._latest:  # In a fork, the queue's first lines stand before all that is copied.
            self._latest[writer] = max(at - _OVERTAKING, self._latest[writer])

    def note_totals(self, totals: Totals, latest: float) -> None:
        """A count that ends before it began has run across a step. `latest` is the time of the newest line."""
        if totals.written_after < totals.began:
            self._repeated.append(Span(totals.written_after, max(totals.began, latest)))

    def latest_by(self, at: float) -> float:
        """The latest time that the clock may have shown, when it stamped a line with this one."""
        return max((span.until for span in self._repeated if span.since <= at <= span.until), default=at)

    def has_repeated(self, *times: float) -> bool:
        """May one of these be from either side of a step?"""
        return any(span.since <= at <= span.until for span in self._repeated for at in times)


def _allowed_lag(evidence: Line | Queued) -> float:
    """How much older than the line before can this one be? Some have the time at which a command was typed."""
    if isinstance(evidence, Interrupt):
        return _OVERTAKING
    is_prompt = isinstance(evidence, Prompt) and evidence.kind in ("request", "message")
    return 0 if is_prompt or isinstance(evidence, Reply | ApiError | ToolResult | Queued) else math.inf
