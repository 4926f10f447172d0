"""Which status to report for a session, and when."""

import math

from subwatch.clock import Presence
from subwatch.clock.windows import Windows
from subwatch.signals import Signal, Status, strongest


def current_status(
    presence: Presence, reason: str | None, terminals: list[Signal | None], runs_open: bool, windows: Windows
) -> tuple[Status, str | None, float]:
    """The status, its reason, and the time from which it counts. The record flashes; a terminal counts at once."""
    stated = Signal(presence.status or "unknown", "stated", reason)
    signal = strongest(*terminals, stated)
    if signal is None:
        return "unknown", None, -math.inf
    if signal is stated and signal.status in ("idle", "background"):
        # After a teammate's turn `idle` lasts about a second, until its message arrives.
        return signal.status, None, presence.since + (windows.wake if runs_open else windows.idle)
    if signal.status == stated.status:
        return signal.status, reason or signal.reason, -math.inf
    return signal.status, signal.reason, -math.inf
