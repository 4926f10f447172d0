"""Which status to report for a witness, and when. A status is never a verdict."""

import math
from collections.abc import Callable
from typing import NamedTuple

from subwatch.clock.stability import StabilityClock
from subwatch.clock.windows import Windows
from subwatch.events import OpenCall
from subwatch.signals import MENU, Signal, SignalSource, Status, strongest
from subwatch.sources.witness import Witness
from subwatch.system.time import Clock

_AT_ONCE = -math.inf


class Reported(NamedTuple):
    """A status, as events and views give it."""

    status: Status
    reason: str | None = None


class _Question(NamedTuple):
    """What tells one `session.blocked` from the next."""

    asked_at: float | None
    call_id: str | None
    """That of its likeliest call."""


class StatusReporter:
    """Joins what a process states to what its terminal shows, and leaves out the flashes of `idle` between turns."""

    def __init__(self, witness: Witness, clock: Clock, windows: Windows) -> None:
        self._witness = witness
        self._clock = clock
        self._windows = windows
        self.scanners: list[SignalSource] = []
        """Those that the host has attached."""
        self.wrapped: Signal | None = None
        """What the terminal around it says."""
        self.reported: Reported | None = None
        self.since = witness.sighting.status_at or 0.0
        """When that status began, on the wall clock, if known."""
        self.due = math.inf
        """When to ask again."""
        self._reported_at = -math.inf
        self._question: _Question | None = None
        self._settled_in: tuple[Status | None, float | None] | None = None
        """The stated status in which its work last settled, and that status's time."""

    def note_settled(self) -> None:
        """All its work has settled in the status that it has now."""
        self._settled_in = (self._witness.sighting.status, self._witness.sighting.status_at)

    @property
    def has_settled(self) -> bool:
        return self._settled_in == (self._witness.sighting.status, self._witness.sighting.status_at)

    def update(self, stability: StabilityClock | None) -> bool:
        """Returns whether the reported status has changed. `stability` is None until the files have been read."""
        now = self._clock.now()
        steady_times = (now + delay for scanner in self.scanners if (delay := scanner.steady_in) is not None)
        self.due = min(steady_times, default=math.inf)
        current, counts_from = self._current(stability)
        if current == self.reported:
            return False
        if self.reported is None:  # The first status is no change: `session.started` gives it.
            self.reported = current
            self.since = self._witness.sighting.status_at or 0.0
            return False
        if counts_from > now:
            self.due = min(self.due, counts_from)
            return False
        self.reported = current
        self._reported_at = now
        self._question = None
        sighting = self._witness.sighting
        is_stated = current.status == sighting.status and not self._shown
        self.since = sighting.status_at if is_stated and sighting.status_at else self._clock.wall()
        return True

    def new_question(self, open_calls: Callable[[], tuple[OpenCall, ...]]) -> tuple[OpenCall, ...] | None:
        """The calls of a question that has yet to be reported, if there is one.

        The status can stay as it is from one question to the next. The next begins when the last one's call ends.
        """
        if self.reported is None or self.reported.status != "blocked":
            return None
        is_menu = self.reported.reason == MENU
        # The status comes a moment before the call is written. A call that is open by now may be another.
        written_by = max(self._reported_at, self._witness.since) + self._windows.last_lines
        if not is_menu and written_by > self._clock.now():
            self.due = min(self.due, written_by)
            return None
        calls = () if is_menu else open_calls()
        question = _Question(self._witness.sighting.status_at, calls[0].id if calls else None)
        if last := self._question:
            is_still_open = question.asked_at == last.asked_at and any(call.id == last.call_id for call in calls)
            has_new_call = question.call_id not in (None, last.call_id)
            if is_still_open or not has_new_call:
                return None
        self._question = question
        return calls

    @property
    def _shown(self) -> list[Signal]:
        """What its terminals show."""
        return [signal for signal in (self.wrapped, *(scanner.signal for scanner in self.scanners)) if signal]

    def _strongest(self, stated: Signal) -> Signal | None:
        """Which signal to believe. Of a process that hides approvals, its terminal can only tell us that it asks."""
        if not self._witness.hides_approvals or self._witness.sighting.status == "unknown":
            return strongest(*self._shown, stated)
        asking = strongest(*(signal for signal in self._shown if signal.status == "blocked"))
        return asking if asking and stated.status == "working" else strongest(stated)

    def _current(self, stability: StabilityClock | None) -> tuple[Reported, float]:
        """The status, and the time from which it counts. A stated rest may be a flash. All else counts at once."""
        sighting = self._witness.sighting
        stated = Signal(sighting.status or "unknown", "stated", sighting.reason)
        signal = self._strongest(stated)
        is_asking = signal is not None and signal.status == "blocked"
        if stability and stability.is_answered and not is_asking:
            return Reported("background"), _AT_ONCE
        if signal is None:
            return Reported("unknown"), _AT_ONCE
        if signal is stated and stated.status in ("idle", "background"):
            return self._at_rest(stated.status, stability)
        reason = stated.reason if signal.status == stated.status and stated.reason else signal.reason
        return Reported(signal.status, reason), _AT_ONCE

    def _at_rest(self, status: Status, stability: StabilityClock | None) -> tuple[Reported, float]:
        """As `_current`, for a process that says it is at rest. That counts once its work settles, or it has held."""
        if self.has_settled:
            return Reported(status), _AT_ONCE
        may_have_open_work = stability is None or bool(stability.stretches or stability.runs)
        if self.reported == Reported("background") and may_have_open_work:
            return Reported("background"), _AT_ONCE
        # After a teammate's turn `idle` lasts about a second, until its message arrives.
        window = self._windows.wake if stability and stability.runs else self._windows.idle
        return Reported(status), self._witness.since + window
