"""Which status to report for a process, and when. A status is never a verdict."""

import math
from collections.abc import Callable

from subwatch.clock.windows import Windows
from subwatch.events import SessionBlocked, SessionStarted, SessionStatus, event_id
from subwatch.sessions.process import CliProcess
from subwatch.signals import Signal, SignalSource, Status, strongest
from subwatch.sources.claude.rules import Finding, Presence, StabilityClock, Stamp

_MENU = "dialog open"


class StatusReporter:
    def __init__(self, process: CliProcess, windows: Windows, stamp: Callable[[], Stamp]) -> None:
        self._process, self._windows, self._stamp = process, windows, stamp
        self.scanners: list[SignalSource] = []
        self.wrapped: Signal | None = None
        """What the terminal around it says."""
        self.reported: tuple[Status, str | None] | None = None
        self.since = process.record.status_at or 0.0
        """When that status began, if known."""
        self._reported_at = -math.inf
        self._question: tuple[float | None, str | None] | None = None
        """The last that was reported: when the record said so, and the id of its likeliest call."""

    def started(self) -> SessionStarted:
        assert self.reported
        fields = self._stamp().fields(event_id("started", self._process.id))
        return SessionStarted(**fields, status=self.reported[0], reason=self.reported[1])

    def findings(self, presence: Presence, judge: StabilityClock | None, now: float) -> tuple[list[Finding], float]:
        """The events that are due, and when to ask again. `judge` is None until the files have been read."""
        if self.reported and presence.gone:
            return [], math.inf
        status, reason, due = self._current(presence, judge)
        guesses = (now + delay for scanner in self.scanners if (delay := scanner.steady_in) is not None)
        found, again = [], min(guesses, default=math.inf)
        if self.reported is None:
            self.reported = status, reason
            found.append(Finding(self.started(), self._process.began))
        elif (status, reason) != self.reported and due > now:
            again = min(again, due)
        elif (status, reason) != self.reported:
            self.reported, self._reported_at, self._question = (status, reason), now, None
            found.append(self._changed(status, reason, presence))
        if self.reported[0] == "blocked" and judge and not presence.gone:
            # The record says so a moment before the call is written. A call that is open by now may be another.
            due = -math.inf if reason == _MENU else max(self._reported_at, presence.since) + self._windows.last_lines
            found += self._blocked(judge, presence.status_at) if due <= now else ()
            again = min(again, due) if due > now else again
        return found, again

    def _current(self, presence: Presence, judge: StabilityClock | None) -> tuple[Status, str | None, float]:
        """The status, its reason, and the time from which it counts. The record flashes; a terminal counts at once."""
        stated = Signal(presence.status or "unknown", "stated", self._process.record.reason)
        signal = strongest(self.wrapped, *(scanner.signal for scanner in self.scanners), stated)
        if judge and judge.is_answered and not (signal and signal.status == "blocked") and judge.pending(presence):
            return "background", None, -math.inf
        if signal is None:
            return "unknown", None, -math.inf
        if signal is stated and signal.status in ("idle", "background"):
            if self.reported == ("background", None) and (judge is None or judge.unsettled):
                return "background", None, -math.inf  # Until the files show that nothing is pending any more.
            # After a teammate's turn `idle` lasts about a second, until its message arrives.
            window = self._windows.wake if judge and judge.open_agents else self._windows.idle
            return signal.status, None, presence.since + window
        return signal.status, (signal.status == stated.status and stated.reason) or signal.reason, -math.inf

    def _changed(self, status: Status, reason: str | None, presence: Presence) -> Finding:
        stamp = self._stamp()
        from_terminal = self.wrapped or any(scanner.signal for scanner in self.scanners)
        stated_at = presence.status_at if status == presence.status and not from_terminal else None
        self.since = stated_at or stamp.wall
        fact = event_id("status", self._process.id, status, reason, stated_at or (stamp.wall, stamp.now))
        return Finding(SessionStatus(**stamp.fields(fact), status=status, reason=reason), self.since)

    def _blocked(self, judge: StabilityClock, asked_at: float | None) -> list[Finding]:
        """The record can stay as it is from one question to the next. The next begins when the last one's call ends."""
        assert self.reported
        reason = self.reported[1]
        calls = () if reason == _MENU else judge.open_calls(asked_at)
        first_call = calls[0].id if calls else None
        if self._question:
            last_asked_at, last_call = self._question
            if first_call in (None, last_call) or (asked_at == last_asked_at and last_call in (c.id for c in calls)):
                return []
        self._question = asked_at, first_call
        stamp = self._stamp()
        fact = event_id("blocked", self._process.id, reason, self.since, first_call)
        return [Finding(SessionBlocked(**stamp.fields(fact), reason=reason, calls=calls), stamp.wall)]
