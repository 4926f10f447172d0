"""Processes, as witnesses.

Lines do not name their process, so a process owns no lines. It only says that a conversation is alive, what its
status is, and when and how it went. What was seen of it is what the journal keeps.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from subwatch.signals import Status
from subwatch.system.process import Process
from subwatch.system.time import Clock

Gone = Literal["exited", "killed", "vanished"]
"""`exited`: it cleaned up after itself. `killed`: it did not. `vanished`: we know only that it is not there."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Sighting:
    """What a process showed of itself at one moment. Times are on the wall clock."""

    session_id: str
    pid: int | None = None
    proc_start: str | None = None
    """Tells the process from a later one with the same pid."""
    pid_domain: str | None = None
    started_at: float | None = None
    cwd: str | None = None
    name: str | None = None
    entrypoint: str | None = None
    version: str | None = None
    tmux: str | None = None
    status: Status | None = None
    """None where the CLI states none; `unknown` where it uses a word that we do not know."""
    reason: str | None = None
    status_at: float | None = None
    session_since: float | None = None
    """When it came to this conversation, if it began in another."""
    prompted: bool = False


class Visit(NamedTuple):
    """The time for which a process was in one conversation."""

    session_id: str
    since: float
    until: float = math.inf


class Witness:
    """One process's hold on a conversation, from `session.started` to `session.ended`.

    A process that switches to another conversation stays the same witness. One that holds several at once, as a
    Codex app-server does, is a witness for each. Only its source and the host's word change it, through `Witnesses`.
    """

    def __init__(self, witness_id: str, sighting: Sighting, clock: Clock, lineage: Sequence[Process] = ()) -> None:
        self.id = witness_id
        self.sighting = sighting
        self.lineage = lineage
        """The process and its ancestors. Empty if we cannot see it, as in another pid namespace."""
        # A wall clock that was set back leaves these times in the future.
        self.began = min(sighting.started_at or 0, sighting.status_at or math.inf, clock.wall())
        self.visits = [Visit(sighting.session_id, min(sighting.session_since or self.began, clock.wall()))]
        self.hides_approvals = False
        """Its status is right, except that it says `working` while it asks for approval. Its terminal knows better."""
        self.prompt_due = math.inf
        """Until this awake time, we take it that a process which resumed a conversation is about to prompt it."""
        self.gone: Gone | None = None
        self.gone_at: float | None = None
        """When we saw it go, on the wall clock. None if we were not there."""
        self.gone_by = math.inf
        """When we found that it had gone, whether or not we saw that."""
        self.since = clock.now()
        """When its status began or it went, in awake time."""
        self.changed_at = -math.inf
        """When we last saw its status change, in awake time."""
        if sighting.status != "working" and sighting.status_at:  # Count the time already spent in this status.
            self.since -= max(0.0, clock.wall() - sighting.status_at)

    @property
    def session_id(self) -> str:
        """The conversation that it is in, or was in last."""
        return self.visits[-1].session_id

    def has_switched(self, later: Sighting) -> bool:
        """It may also have left and come back."""
        return (later.session_id, later.session_since) != (self.sighting.session_id, self.sighting.session_since)

    def is_in(self, session_id: str) -> bool:
        return self.gone is None and self.session_id == session_id

    def set_back(self, seconds: float) -> None:
        """The wall clock was set back. Keep our times comparable with the CLI's timestamps."""
        self.began -= seconds
        self.visits = [Visit(visited, since - seconds, until - seconds) for visited, since, until in self.visits]
        self.gone_at = self.gone_at and self.gone_at - seconds
        self.gone_by -= seconds


class Witnesses:
    """Those of one source. Each change queues the conversations that it concerns."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._all: dict[Witness, None] = {}
        self._by_session: dict[str, dict[Witness, None]] = {}
        self._changed: dict[Witness, bool] = {}
        """Each with whether it has gone idle."""

    def __iter__(self) -> Iterator[Witness]:
        return iter(self._all)

    def of(self, session_id: str) -> list[Witness]:
        """Those that are in this conversation or have been, in the order in which we met them."""
        return list(self._by_session.get(session_id, ()))

    def is_anyone_in(self, session_id: str) -> bool:
        return any(witness.is_in(session_id) for witness in self._by_session.get(session_id, ()))

    def add(self, witness: Witness, *, prompts_within: float = math.inf) -> None:
        """If it gives no prompt within so many seconds of its start, it is taken to be only looking."""
        witness.prompt_due = self._clock.now() + witness.began + prompts_within - self._clock.wall()
        self._all[witness] = None
        self._changed[witness] = False
        for visit in witness.visits:
            self._by_session.setdefault(visit.session_id, {})[witness] = None

    def see(self, witness: Witness, sighting: Sighting) -> None:
        """It shows something new. With another session id, it has switched."""
        before = witness.sighting
        if sighting == before:
            return
        has_switched = witness.has_switched(sighting)
        witness.sighting = sighting
        if (sighting.status, sighting.status_at) != (before.status, before.status_at):
            witness.since = witness.changed_at = self._clock.now()
        if has_switched:
            # Where it does not say when, that was between its last sign and now.
            last_sign = max(before.status_at or 0, witness.visits[-1].since)
            witness.visits[-1] = witness.visits[-1]._replace(until=sighting.session_since or self._clock.wall())
            witness.visits.append(Visit(sighting.session_id, sighting.session_since or last_sign))
            self._by_session.setdefault(sighting.session_id, {})[witness] = None
        went_idle = sighting.status == "idle" and before.status != "idle"
        self._changed[witness] = went_idle or self._changed.get(witness, False)

    def lose(self, witness: Witness, how: Gone, *, is_seen: bool = True) -> None:
        """It has gone: just now if that `is_seen`, and otherwise at some time that we do not know."""
        if witness.gone is None:
            witness.gone = how
            witness.gone_by = self._clock.wall()
            witness.gone_at = witness.gone_by if is_seen else None
            witness.since = self._clock.now()
            self._changed[witness] = False

    def undate_last_exits(self) -> None:
        """We have not been looking. So those that we have only now found gone may have gone at any time since."""
        for witness in self._changed:
            if witness.gone:
                witness.gone_at = None

    def touch(self, witness: Witness) -> None:
        """We have learnt something else of it, such as who started it."""
        self._changed.setdefault(witness, False)

    def take_changed(self) -> dict[Witness, bool]:
        changed = self._changed
        self._changed = {}
        return changed

    def forget(self, session_id: str) -> list[Witness]:
        """Let go of those that were last in this conversation, and return them."""
        last_here = [witness for witness in self.of(session_id) if witness.session_id == session_id]
        for witness in last_here:
            del self._all[witness]
            self._changed.pop(witness, None)
            for visited in {visit.session_id for visit in witness.visits}:
                del self._by_session[visited][witness]
                if not self._by_session[visited]:
                    del self._by_session[visited]
        return last_here
