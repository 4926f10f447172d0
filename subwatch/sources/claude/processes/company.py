"""Which witness speaks for a turn. Lines do not name their process, so it is the one that was there at the prompt."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from subwatch.clock.rulings import Who
from subwatch.sources.claude.files.paths import ClaudeDir
from subwatch.sources.claude.lines.evidence import Place
from subwatch.sources.claude.rules.presence import Presence
from subwatch.sources.claude.rules.session_log import SessionLog, SessionTurn
from subwatch.sources.claude.rules.turn import Turn
from subwatch.sources.witness import Witness

_EARLY_PROMPT = 0.5
"""A `claude -p` can stamp its prompt this long before its record says that it started."""
_BUSY_LEAD = 0.1
"""The status turns busy within this time before a prompt is stamped."""
_START_UP = 10.0
"""A process that takes work on in the background has started within this time."""
_SET_BACK = 1.0
_RETURN_SLACK = 1.0


class _Stay(NamedTuple):
    """One of a witness's visits to this conversation."""

    since: float
    until: float
    presence: Presence


class Company:
    """The witnesses of one conversation, as they stand at one moment."""

    def __init__(
        self,
        session_id: str,
        claude: ClaudeDir,
        witnesses: Sequence[Witness],
        who: Callable[[Witness | None], Who],
        *,
        arrivals: Sequence[float],
        round_trips: Sequence[tuple[float, float]],
        wall: float,
        last_written: float,
    ) -> None:
        """`last_written` is when the transcript was, in awake time. A process that went unseen went no earlier.

        `round_trips` has the start of each piece of work that left and came back, and the time when it came back.
        """
        self._session_id = session_id
        self._who = who
        self._arrivals = arrivals
        self._last_written = last_written
        self._stays = [stay for witness in witnesses for stay in self._stays_of(witness, round_trips, claude, wall)]
        self.is_shared = False
        """Some turn may be either of two processes'."""

    def speaker(self, turn: Turn, log: SessionLog) -> Presence:
        """With no witness, the process has vanished."""
        asked_at = turn.asked_at
        has_come_along = self._session_id not in turn.first.file
        if has_come_along and (arrival := next((at for at in self._arrivals if at > asked_at), None)):
            asked_at = arrival
            there = [stay for stay in self._stays if stay.since <= arrival + _START_UP]
        else:
            there = [stay for stay in self._stays if stay.since <= asked_at or _was_starting(stay, turn, log)]
        there = [stay for stay in there if _was_there(stay, max(asked_at, stay.since), log)]
        there = [stay for stay in there if not _sat_idle(stay.presence, asked_at, log)]
        if not there:
            who = self._who(None)._replace(entrypoint=log.entrypoint)
            unseen = Presence(who=who, entrypoint=log.entrypoint, gone="vanished", since=self._last_written)
            is_beside_another = any(_was_there(stay, turn.last.at, log) for stay in self._stays)
            return replace(unseen, is_shared=is_beside_another)
        chosen = max(there, key=lambda stay: _likelihood(stay, turn, asked_at))
        rivals = [stay for stay in self._stays if _is_rival(stay, chosen, turn.first.at, log)]
        was_here_already = chosen.since < asked_at - _EARLY_PROMPT and not chosen.presence.came_by_switch
        has_gone = chosen.presence.gone is not None
        may_not_have_brought_it = has_come_along and was_here_already and has_gone and self._has_past(log, asked_at)
        if not (rivals or may_not_have_brought_it):
            return chosen.presence
        self.is_shared |= not chosen.presence.gone and any(not stay.presence.gone for stay in rivals)
        return replace(chosen.presence, is_shared=True)

    def _has_past(self, log: SessionLog, at: float) -> bool:
        """A move to the background makes a new session, whose process starts a moment before the work arrives."""
        own_turns = (turn for turn in log.turns if self._session_id in turn.first.file)
        return log.last_settled is not None or any(turn.first.at < at for turn in own_turns)

    def speaker_at(self, place: Place, log: SessionLog) -> Presence:
        """For a line that is no part of a turn."""
        return self.speaker(Turn(first=place, last=place._replace(at=place.at + _EARLY_PROMPT), seen=0), log)

    @property
    def state(self) -> Hashable:
        """Changes when a witness comes or goes."""
        return tuple((stay.since, stay.presence.gone, stay.presence.who) for stay in self._stays)

    @property
    def entered(self) -> list[str]:
        """The conversations to which its witnesses have switched."""
        return [stay.presence.entered for stay in self._stays if stay.presence.entered]

    def _stays_of(
        self, witness: Witness, round_trips: Sequence[tuple[float, float]], claude: ClaudeDir, wall: float
    ) -> list[_Stay]:
        """A process that took its work away and brought it back has been here throughout."""
        stays: list[_Stay] = []
        for number, visit in enumerate(witness.visits):
            if visit.session_id == self._session_id:
                brought = (began for began, back_at in round_trips if abs(back_at - visit.since) < _RETURN_SLACK)
                since = min(brought, default=visit.since)
                since = min([since, *(stay.since for stay in stays if stay.until > since)])
                stays = [stay for stay in stays if stay.since < since]
                stays.append(self._stay(witness, number, since, claude, wall))
        return stays

    def _stay(self, witness: Witness, visit: int, since: float, claude: ClaudeDir, wall: float) -> _Stay:
        sighting = witness.sighting
        if (sighting.started_at or 0) > min(sighting.status_at or math.inf, wall) + _SET_BACK:
            since = 0.0  # The wall clock has been set back since it started, so that time means nothing.
        presence = Presence(
            who=self._who(witness),
            status=sighting.status,
            since=witness.since,
            status_at=sighting.status_at,
            entrypoint=sighting.entrypoint,
            came_at=since,
            came_by_switch=visit > 0 or sighting.session_since is not None,
            is_visible=bool(witness.lineage) and witness.is_in(self._session_id),
            record=claude.record(sighting.pid or 0),
        )
        if visit + 1 < len(witness.visits):
            left_at = witness.visits[visit].until
            next_id = witness.visits[visit + 1].session_id
            entered = None if next_id == self._session_id else next_id
            presence = replace(presence, status=None, is_visible=False, gone="switched", gone_at=left_at)
            return _Stay(since, left_at, replace(presence, entered=entered))
        if witness.gone:
            went = witness.since if witness.gone_at else self._last_written
            presence = replace(presence, gone=witness.gone, gone_at=witness.gone_at or 0.0, since=went)
        return _Stay(since, witness.gone_at or math.inf, presence)


def _was_starting(stay: _Stay, turn: Turn, log: SessionLog) -> bool:
    """A process that came just after the prompt counts only if the turn went on after that, or still may."""
    if stay.since > turn.asked_at + _EARLY_PROMPT:
        return False
    awaits_first_reply = turn is log.current and turn.replied_at is None and not (turn.finished or log.totals)
    return stay.since <= turn.last.at or (awaits_first_reply and stay.presence.status != "idle")


def _sat_idle(presence: Presence, asked_at: float, log: SessionLog) -> bool:
    """Its status has not moved since before the prompt, which must then have been another's."""
    is_at_rest = presence.status in ("idle", "background") and (presence.status_at or math.inf) < asked_at
    another_has_left = bool(log.totals or log.breaks)
    return is_at_rest and (presence.gone == "killed" or (not presence.gone and another_has_left))


def _was_there(stay: _Stay, at: float, log: SessionLog) -> bool:
    """Was it here at that time, and of the kind that wrote this log?"""
    presence = stay.presence
    if at < stay.since:
        return False
    if None not in (presence.entrypoint, log.entrypoint) and presence.entrypoint != log.entrypoint:
        return False
    if presence.gone and not presence.gone_at:  # It went unseen, by the time that the lines show a later process.
        own_end = log.first_break_since(stay.since)
        return own_end is None or at < own_end.until
    return at <= stay.until


def _is_rival(other: _Stay, stay: _Stay, since: float, log: SessionLog) -> bool:
    """Is it a second process of the same kind, which was here beside this one at some time since then?"""
    if other.presence.who.witness_id == stay.presence.who.witness_id:
        return False
    beside_from = max(since, stay.since, other.since)
    pair = (other, stay)
    if any(each.presence.gone and _sat_idle(each.presence, beside_from, log) for each in pair):
        return False
    return all(_was_there(each, beside_from, log) and not _had_exited(each, beside_from, log) for each in pair)


def _had_exited(stay: _Stay, at: float, log: SessionLog) -> bool:
    """It went unseen, and its totals close the lines that were written before that time."""
    went_unseen = stay.presence.gone and not stay.presence.gone_at
    own_end = log.first_break_since(stay.since) if went_unseen else None
    return own_end is not None and own_end.how == "orderly" and own_end.since < at


def _likelihood(stay: _Stay, turn: Turn, asked_at: float) -> tuple[float, ...]:
    """The one that was prompted has changed its status since. The one that launched a subagent was at work."""
    presence = stay.presence
    is_at_work = presence.status in ("working", "blocked")
    has_changed = (presence.status_at or 0) > (asked_at - _BUSY_LEAD if is_at_work else asked_at)
    was_at_work = is_at_work and (presence.status_at or 0) <= asked_at
    was_prompted = has_changed and isinstance(turn, SessionTurn)
    return was_prompted, was_at_work, has_changed, not presence.gone, is_at_work and not presence.gone, stay.since
