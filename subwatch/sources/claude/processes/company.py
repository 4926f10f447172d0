"""Which witness speaks for a turn. Lines do not name their process, so it is the one that was there at the prompt."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from subwatch.clock.rulings import Who
from subwatch.sources.claude.files.paths import ClaudeDir
from subwatch.sources.claude.lines.evidence import Arrival, Place
from subwatch.sources.claude.processes.overlap import overlaps
from subwatch.sources.claude.processes.stay import EARLY_PROMPT, Stay
from subwatch.sources.claude.rules.breaks import Span
from subwatch.sources.claude.rules.presence import Other, Presence
from subwatch.sources.claude.rules.session_log import SessionLog
from subwatch.sources.claude.rules.set_backs import SetBacks
from subwatch.sources.claude.rules.turn import Turn
from subwatch.sources.witness import Witness

_SET_BACK = 1.0
"""A start that is this far in the future shows that the wall clock has been set back."""


class Company:
    """The witnesses of one conversation, as they stand at one moment."""

    def __init__(
        self,
        session_id: str,
        claude: ClaudeDir,
        witnesses: Sequence[Witness],
        who: Callable[[Witness | None], Who],
        *,
        arrivals: Sequence[Arrival],
        counted: Sequence[Span],
        set_backs: SetBacks,
        is_continuation: bool,
        wall: float,
        last_written: float,
    ) -> None:
        """`last_written` is when the transcript was, in awake time. A process that went unseen went no earlier."""
        self._session_id = session_id
        self._who = who
        self._arrivals = arrivals
        self._set_backs = set_backs
        self._is_continuation = is_continuation or bool(arrivals)
        self._last_written = last_written
        self._stays = [
            Stay(self._presence(witness, number, claude, wall))
            for witness in witnesses
            for number, visit in enumerate(witness.visits)
            if visit.session_id == session_id
        ]
        self._overlaps = overlaps((stay.presence for stay in self._stays), counted)

    def speaker(self, turn: Turn, log: SessionLog) -> Presence:
        """The likeliest of those that were there at its prompt. With no witness, the process has vanished."""
        asked_at = turn.asked_at
        of_its_kind = [stay for stay in self._stays if log.may_be_by(stay.presence.entrypoint)]
        if arrival := self._arrival_of(turn):
            asked_at = arrival.place.at
            bringers = [stay for stay in of_its_kind if stay.came_with(arrival)]
            in_time = bringers or [stay for stay in of_its_kind if stay.may_have_brought(arrival, log)]
        else:
            came_by = max(self._set_backs.latest_by(asked_at), turn.first.at)
            in_time = [stay for stay in of_its_kind if stay.came_at <= came_by or stay.was_starting(turn, log)]
        there = [stay for stay in in_time if stay.was_still_here(asked_at, log) and not stay.sat_idle(asked_at, log)]
        if len(there) > 1:
            there = [max(there, key=lambda stay: stay.likelihood(turn, asked_at))]
        return self._with_others(there[0].presence if there else self._vanished(log), turn, log)

    def _arrival_of(self, turn: Turn) -> Arrival | None:
        """The last switch that brought this turn here, or back here."""
        is_from_elsewhere = self._session_id not in turn.first.file  # Each of a session's paths holds its id.
        later = [each for each in self._arrivals if each.since <= turn.first.at and each.place.at > turn.asked_at]
        returns = [arrival for arrival in later if arrival.is_return]
        if returns:
            return returns[-1]
        return later[0] if later and is_from_elsewhere else None

    def _vanished(self, log: SessionLog) -> Presence:
        who = self._who(None)._replace(entrypoint=log.entrypoint)
        return Presence(
            who=who,
            entrypoint=log.entrypoint,
            may_have_brought_work=self._is_continuation,
            gone="vanished",
            since=self._last_written,
        )

    def _with_others(self, presence: Presence, turn: Turn, log: SessionLog) -> Presence:
        stays = (stay for stay in self._stays if stay.presence.who.witness_id != presence.who.witness_id)
        others = [Other(stay.presence.entrypoint, stay.may_have_written(log), stay.dead_before) for stay in stays]
        began_at = turn.first.at
        came_in_mid_turn = presence.came_at > began_at + EARLY_PROMPT
        if came_in_mid_turn and not any(each.since <= began_at < each.place.at for each in self._arrivals):
            others.append(Other(log.entrypoint, Span(began_at, presence.came_at)))  # One that we never saw began it.
        return (
            replace(presence, others=tuple(others), overlaps=self._overlaps) if others or self._overlaps else presence
        )

    @property
    def has_two_of_a_kind(self) -> bool:
        """Are two processes of one entrypoint here now?"""
        entrypoints = [stay.presence.entrypoint for stay in self._stays if not stay.presence.gone]
        return len(set(entrypoints)) < len(entrypoints)

    def speaker_at(self, place: Place, log: SessionLog) -> Presence:
        """For a line that is no part of a turn."""
        return self.speaker(Turn(first=place, last=place._replace(at=place.at + EARLY_PROMPT), seen=0), log)

    @property
    def state(self) -> Hashable:
        """Changes when a witness comes, goes or comes to rest."""
        presences = (stay.presence for stay in self._stays)
        return tuple((each.came_at, each.gone, each.who, each.is_between_turns) for each in presences)

    @property
    def entered(self) -> list[str]:
        """The conversations to which its witnesses have switched."""
        return [stay.presence.entered for stay in self._stays if stay.presence.entered]

    def _presence(self, witness: Witness, visit: int, claude: ClaudeDir, wall: float) -> Presence:
        """How it stands in one of its visits."""
        sighting = witness.sighting
        was_set_back = (sighting.started_at or 0) > min(sighting.status_at or math.inf, wall) + _SET_BACK
        came_by_switch = visit > 0 or witness.visits[0].since > witness.began
        presence = Presence(
            who=self._who(witness),
            status=sighting.status,
            since=witness.since,
            status_at=sighting.status_at,
            entrypoint=sighting.entrypoint,
            came_at=0.0 if was_set_back else witness.visits[visit].since,
            came_by_switch=came_by_switch,
            may_have_brought_work=came_by_switch or self._is_continuation,
            is_visible=bool(witness.lineage) and witness.is_in(self._session_id),
            record=claude.record(sighting.pid or 0),
        )
        if visit + 1 < len(witness.visits):
            next_id = witness.visits[visit + 1].session_id
            return replace(
                presence,
                status=None,
                is_visible=False,
                gone="switched",
                gone_at=witness.visits[visit].until,
                was_seen_going=True,
                entered=None if next_id == self._session_id else next_id,
            )
        if witness.gone and witness.gone_at:
            return replace(presence, gone=witness.gone, gone_at=witness.gone_at, was_seen_going=True)
        if witness.gone:
            return replace(presence, gone=witness.gone, gone_by=witness.gone_by, since=self._last_written)
        return presence
