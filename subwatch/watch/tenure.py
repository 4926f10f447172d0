"""Whose lines they are. A process can hold several session ids in turn, and a session several processes."""

import math
from dataclasses import dataclass

from subwatch.evidence import Evidence, Receipt, Totals

JUST_AFTER = 1e-4
"""Puts a time just past a line's timestamp, which has whole milliseconds."""


@dataclass(slots=True)
class Tenure:
    """The time, by the CLI's clock, during which one process wrote a session's files."""

    session_id: str
    since: float
    until: float | None = None
    handed_over_at: float | None = None
    """When it went to the background, where it goes on under the next id."""

    def admits(self, evidence: Evidence, *, main: bool) -> bool:
        """Of what came earlier we need the subagents' lines and the receipts, to number their runs."""
        at = evidence.place.at
        if self.until is not None and self.until <= at < math.inf:
            return False
        return at >= self.since or not main or isinstance(evidence, Receipt | Totals)

    def end_by(self, time: float) -> None:
        self.until = time if self.until is None else min(self.until, time)

    def set_back(self, seconds: float) -> None:
        self.since -= seconds
        self.until = self.until and self.until - seconds
        self.handed_over_at = self.handed_over_at and self.handed_over_at - seconds
