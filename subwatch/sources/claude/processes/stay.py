"""One of a witness's visits to a conversation, and what it may have written there."""

import math
from typing import NamedTuple

from subwatch.sources.claude.files.origins import SWITCH_SLACK
from subwatch.sources.claude.lines.evidence import Arrival
from subwatch.sources.claude.rules.breaks import Break, Span
from subwatch.sources.claude.rules.presence import Presence
from subwatch.sources.claude.rules.session_log import SessionLog, SessionTurn
from subwatch.sources.claude.rules.turn import Turn

EARLY_PROMPT = 0.5
"""A `claude -p` can stamp its prompt this long before its record says that it started."""
_BUSY_LEAD = 0.1
"""The status turns busy within this time before a prompt is stamped."""
_START_UP = 10.0
"""A process that takes work on in the background has started within this time."""


class Likelihood(NamedTuple):
    """That a stay wrote a turn. Each field counts only where those before it are equal."""

    came_in_time: bool
    was_prompted: bool
    was_at_work: bool
    """As it is when it launches a subagent."""
    has_changed_status: bool
    is_live: bool
    is_at_work_now: bool
    came_at: float


class Stay(NamedTuple):
    presence: Presence

    @property
    def came_at(self) -> float:
        return self.presence.came_at

    @property
    def left_at(self) -> float:
        """At the latest. Infinity while it is here."""
        return self.presence.gone_at or self.presence.gone_by

    @property
    def dead_before(self) -> float:
        return self.left_at if self.presence.gone == "killed" else 0.0

    # When it came

    def was_starting(self, turn: Turn, log: SessionLog) -> bool:
        """It came just after the prompt. That counts only if the turn went on afterwards, or still may."""
        presence = self.presence
        if presence.is_terminal or self.came_at > turn.asked_at + EARLY_PROMPT:
            return False
        went_on = self.came_at <= turn.last.at
        if presence.status == "idle":
            return went_on and (presence.gone is not None or turn.last.at <= (presence.status_at or math.inf))
        awaits_first_reply = turn is log.current and turn.replied_at is None and not (turn.finished or log.totals)
        return went_on or awaits_first_reply

    def came_with(self, arrival: Arrival) -> bool:
        """Was it seen to switch to this conversation just as that work came?"""
        is_in_time = abs(self.came_at - arrival.place.at) <= SWITCH_SLACK
        return self.presence.came_by_switch and is_in_time and not arrival.is_move

    def may_have_brought(self, arrival: Arrival, log: SessionLog) -> bool:
        """A process that started here later has only resumed the session, unless the work moved to a new one."""
        presence = self.presence
        if not arrival.is_move:
            return self.came_at <= arrival.place.at + (SWITCH_SLACK if presence.came_by_switch else 0)
        first_exit = log.break_after(arrival.place.at) or (log.as_break(math.inf, "unknown") if log.totals else None)
        came_after_exit = first_exit is not None and first_exit.since < self.came_at and not presence.gone
        return self.came_at <= arrival.place.at + _START_UP and not (presence.came_by_switch or came_after_exit)

    # When it went

    def was_still_here(self, at: float, log: SessionLog) -> bool:
        unseen_end = self._unseen_end(log)
        return at <= self.left_at and (unseen_end is None or max(at, self.came_at) < unseen_end.until)

    def may_have_written(self, log: SessionLog) -> Span:
        presence = self.presence
        if presence.gone == "killed" and presence.is_between_turns and presence.status_at:
            return Span(self.came_at, presence.status_at)
        unseen_end = self._unseen_end(log)
        return Span(self.came_at, unseen_end.since if unseen_end and not presence.was_seen_going else self.left_at)

    def _unseen_end(self, log: SessionLog) -> Break | None:
        """It had gone by the first break after its last sign of life, though we may have noticed that later."""
        presence = self.presence
        if not presence.gone or presence.gone == "switched" or not self.came_at:
            return None
        began_work_at = (presence.status_at or 0) if presence.status == "working" else 0
        return log.first_break_since(max(self.came_at, began_work_at))

    # What its status says

    def sat_idle(self, asked_at: float, log: SessionLog) -> bool:
        """Its status has not moved since before the prompt, which must then have been another's."""
        presence = self.presence
        if not (presence.is_between_turns and (presence.status_at or math.inf) < asked_at):
            return False
        another_has_left = bool(log.totals or log.breaks)  # Or else we may have read the line before the record.
        return presence.gone == "killed" or (not presence.gone and another_has_left)

    def likelihood(self, turn: Turn, asked_at: float) -> Likelihood:
        presence = self.presence
        status_at = presence.status_at or 0
        is_at_work = presence.status in ("working", "blocked")
        has_changed_status = status_at > (asked_at - _BUSY_LEAD if is_at_work else asked_at)
        return Likelihood(
            came_in_time=self.came_at <= asked_at,
            was_prompted=has_changed_status and isinstance(turn, SessionTurn),
            was_at_work=is_at_work and status_at <= asked_at,
            has_changed_status=has_changed_status,
            is_live=not presence.gone,
            is_at_work_now=is_at_work and not presence.gone,
            came_at=self.came_at,
        )
