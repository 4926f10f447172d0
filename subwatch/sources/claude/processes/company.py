"""Which witness speaks for a turn. Lines do not name their process, so it is the one that was there at the prompt."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from subwatch.clock.rulings import Who
from subwatch.sources.claude.files.paths import ClaudeDir
from subwatch.sources.claude.lines.evidence import Place
from subwatch.sources.claude.rules.presence import Presence
from subwatch.sources.claude.rules.session_log import SessionLog
from subwatch.sources.claude.rules.turn import Turn
from subwatch.sources.witness import Witness

_EARLY_PROMPT = 0.5
"""A `claude -p` can stamp its prompt this long before its record says that it started."""
_BUSY_LEAD = 0.1
"""The status turns busy within this time before a prompt is stamped."""
_START_UP = 10.0
"""A process that takes work on in the background has started within this time."""
_SET_BACK = 1.0


class _Stay(NamedTuple):
    """A witness's time in this conversation. If it left and came back, that counts as one."""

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
        wall: float,
        last_written: float,
    ) -> None:
        """`last_written` is when the transcript was, in awake time. A process that went unseen went no earlier."""
        self._session_id = session_id
        self._who = who
        self._arrivals = arrivals
        self._last_written = last_written
        self._stays = [self._stay(witness, claude, wall) for witness in witnesses]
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
        there = [stay for stay in there if _may_have_written(stay, asked_at, log)]
        if not there:
            who = self._who(None)._replace(entrypoint=log.entrypoint)
            return Presence(who=who, entrypoint=log.entrypoint, gone="vanished", since=self._last_written)
        if len(there) == 1:
            return there[0].presence
        presence = max(there, key=lambda stay: _likelihood(stay, asked_at)).presence
        is_shared = not presence.gone and sum(not stay.presence.gone for stay in there) > 1
        self.is_shared |= is_shared
        return replace(presence, is_shared=is_shared)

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

    def _stay(self, witness: Witness, claude: ClaudeDir, wall: float) -> _Stay:
        sighting = witness.sighting
        here = [n for n, visit in enumerate(witness.visits) if visit.session_id == self._session_id]
        since = witness.visits[here[0]].since
        if (sighting.started_at or 0) > min(sighting.status_at or math.inf, wall) + _SET_BACK:
            since = 0.0  # The wall clock has been set back since it started, so that time means nothing.
        presence = Presence(
            who=self._who(witness),
            status=sighting.status,
            since=witness.since,
            status_at=sighting.status_at,
            entrypoint=sighting.entrypoint,
            came_at=since,
            is_visible=bool(witness.lineage) and witness.is_in(self._session_id),
            record=claude.record(sighting.pid or 0),
        )
        if witness.session_id != self._session_id:
            left_at = witness.visits[here[-1]].until
            entered = witness.visits[here[-1] + 1].session_id
            return _Stay(
                since, left_at, replace(presence, status=None, gone="switched", gone_at=left_at, entered=entered)
            )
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


def _may_have_written(stay: _Stay, asked_at: float, log: SessionLog) -> bool:
    presence = stay.presence
    if None not in (presence.entrypoint, log.entrypoint) and presence.entrypoint != log.entrypoint:
        return False
    is_at_rest = presence.status in ("idle", "background") and (presence.status_at or math.inf) < asked_at
    if presence.gone == "killed" and is_at_rest:
        return False
    if presence.gone and not presence.gone_at:  # It went unseen, by the time that the lines show a later process.
        own_end = log.first_break_since(stay.since)
        return own_end is None or asked_at < own_end.until
    return asked_at <= stay.until


def _likelihood(stay: _Stay, asked_at: float) -> tuple[bool, bool, bool, float]:
    """The one that was prompted has changed its status since."""
    presence = stay.presence
    is_at_work = presence.status in ("working", "blocked")
    has_changed = (presence.status_at or 0) > (asked_at - _BUSY_LEAD if is_at_work else asked_at)
    return has_changed, not presence.gone, is_at_work and not presence.gone, stay.since
