"""One watched folder: its source, that source's witnesses, and a follower for each conversation that is open."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from subwatch.clock.windows import Windows
from subwatch.loop.attendance import Attendances
from subwatch.loop.follower import Follower, Shared
from subwatch.loop.keys import Keys
from subwatch.loop.queue import RescanQueue
from subwatch.loop.sweep import Sweep
from subwatch.results.publisher import Publisher
from subwatch.sources.seam import Source, Surroundings
from subwatch.sources.witness import Witness, Witnesses
from subwatch.system.exits import Exits
from subwatch.system.time import Clock
from subwatch.warnings import Warnings

MakeSource = Callable[[Surroundings], Source]

DORMANT_KEPT = 32
"""So many conversations stay open after they have ended. Others are read again when they are asked about."""
_ROUTINE_DELAY = 2.0
"""When a crowd of files changes at once, routine writes are read together after this."""
_ROUTINE_RATE = 200
"""Or later, if there would be more than so many such rescans a second. The settle tick reads them in any case."""
_CROWD = 12


@dataclass(frozen=True, kw_only=True)
class Machinery:
    """The parts of the loop that all folders share."""

    clock: Clock
    windows: Windows
    warnings: Warnings
    exits: Exits
    keys: Keys
    publisher: Publisher
    queue: RescanQueue[Follower]
    wake: Callable[[], None]


class Folder:
    def __init__(self, make_source: MakeSource, parts: Machinery) -> None:
        self._parts = parts
        self.witnesses = Witnesses(parts.clock)
        self.attendances = Attendances(parts.clock, parts.windows)
        self.followers: dict[str, Follower] = {}
        self.is_crowded = False
        self._dormant: dict[Follower, None] = {}
        self._around = Surroundings(
            clock=parts.clock,
            windows=parts.windows,
            warnings=parts.warnings,
            exits=parts.exits,
            witnesses=self.witnesses,
            rescan=self._rescan,
            wake=parts.wake,
            sweep=lambda: self.sweep.request(),
            declared=parts.publisher.declared,
        )
        self.source = make_source(self._around)
        wall = parts.clock.wall()
        saved = parts.publisher.storage.saved_horizon(self.source.folder)
        self.sweep = Sweep(wall if saved is None else min(saved, wall), is_wanted=saved is not None)
        self._shared = Shared(
            source=self.source,
            around=self._around,
            publisher=parts.publisher,
            keys=parts.keys,
            attendances=self.attendances,
            down_until=-math.inf if saved is None else wall,
        )

    @property
    def is_behind(self) -> bool:
        """There may be processes that we do not know of yet."""
        return self.source.is_behind or self.sweep.is_due

    def restore(self) -> None:
        """Take up the witnesses that an earlier watcher announced."""
        parts = self._parts
        for saved in parts.publisher.storage.saved_processes(self.source.folder):
            witness = Witness(saved.id, saved.sighting, parts.clock)
            witness.began = saved.began
            witness.visits = list(saved.visits)
            self.attendances.restore(witness, saved)
            news = self.follower(witness.session_id).news
            if saved.owes_settling:
                news.owes_settling = True
                news.owed_from = saved.owed_from
            self.source.restore(witness)

    def follower(self, session_id: str) -> Follower:
        """A new one is queued."""
        if session_id not in self.followers:
            self.followers[session_id] = Follower(session_id, self._shared, self.sweep.horizon)
            self._parts.keys.inherit(session_id)
            self._parts.queue.request(self.followers[session_id])
        return self.followers[session_id]

    # Triggers

    def step(self, paths: Sequence[str]) -> bool:
        """Deal with file events, and find out a little more of who is there. Returns whether any event was ours."""
        self.is_crowded = len(paths) >= _CROWD
        is_concerned = self.source.changed(paths) if paths or self.source.is_behind else False
        if self.sweep.is_due and not self.source.is_behind:
            for session_id in self.sweep.step(self.source, self._around):
                self._parts.queue.request_everything(self.follower(session_id))
        return is_concerned

    def look_at_everything(self) -> None:
        self.sweep.retry()
        self.source.look()
        for follower in self.followers.values():
            if follower not in self._dormant:
                self._parts.queue.request_everything(follower)

    def queue_changed(self) -> bool:
        """Queue the conversations whose witnesses have changed. Returns whether any witness is new."""
        parts = self._parts
        known = len(self.attendances)
        for witness, went_idle in self.witnesses.take_changed().items():
            self.attendances.of(witness)
            parts.keys.assign(witness)
            for left in self._left_by(witness):
                left.note_switch_away()
                parts.queue.request(left)
            self.signal(witness, is_idle=went_idle)
        return len(self.attendances) > known

    def signal(self, witness: Witness, *, is_idle: bool) -> None:
        """A witness, or its terminal, has changed."""
        follower = self.follower(witness.session_id)
        if follower in self._dormant:  # Its files have not been watched meanwhile.
            self._parts.queue.request_everything(follower)
        self._parts.queue.request(follower)
        if is_idle:
            self._parts.queue.went_idle(follower, self._parts.clock.now())

    def _left_by(self, witness: Witness) -> Iterator[Follower]:
        """The conversations that it has switched from, and that have yet to learn so."""
        followers = (self.followers.get(visit.session_id) for visit in witness.visits[:-1])
        return (follower for follower in followers if follower and follower not in self._dormant)

    def _rescan(self, session_id: str, *, is_routine: bool = False) -> None:
        follower = self.follower(session_id)
        if is_routine and self.is_crowded:
            delay = max(_ROUTINE_DELAY, len(self.followers) / _ROUTINE_RATE)
            self._parts.queue.request_by(follower, self._parts.clock.now() + delay)
        else:
            self._parts.queue.request(follower)

    # After a rescan

    def note_rescanned(self, follower: Follower) -> None:
        while follower.successors:
            self._parts.queue.request_everything(self.follower(follower.successors.pop()))
        self._dormant.pop(follower, None)
        if follower.is_dormant:
            self._dormant[follower] = None

    def close_dormant(self) -> Iterator[str]:
        """Close all but the last few conversations that have ended, and yield their ids."""
        if len(self._dormant) <= DORMANT_KEPT:
            return
        queue = self._parts.queue
        for follower in [each for each in self._dormant if not each.holds and each not in queue][:-DORMANT_KEPT]:
            del self._dormant[follower]
            del self.followers[follower.session_id]
            queue.forget(follower)
            follower.reset()
            for witness in self.witnesses.forget(follower.session_id):
                self.attendances.pop(witness.id, None)
            yield follower.session_id

    def set_back(self, seconds: float) -> None:
        """The wall clock was set back, and the CLI's timestamps with it."""
        self.sweep.horizon -= seconds
        for follower in self.followers.values():
            follower.news.horizon -= seconds
        for witness in self.witnesses:
            witness.set_back(seconds)
