"""The host's own names for sessions, and the processes that it has asked us to follow."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from subwatch.events import ProcessEnded, event_id, moment
from subwatch.results.storage import SavedKey
from subwatch.sources.witness import Witness
from subwatch.system.exits import Exits
from subwatch.system.process import Process, probe


@dataclass(frozen=True)
class EarlierAttempts:
    """What a key meant before it was last tracked. A wait on the key leaves all of this out.

    Say a host tracks `job`, sees it fail, starts a retry and tracks `job` again. The failure must not end the next
    wait, even if the retry resumes the same session, or the first process lives on and ends another stretch.
    """

    until: float = -1.0
    """Endings up to this time are theirs."""
    ids: tuple[str, ...] = ()
    """Those of their sessions and of their witnesses. The journal keeps the two kinds in one list."""

    def had_session(self, session_id: str) -> bool:
        return session_id in self.ids

    def had_process(self, witness: Witness) -> bool:
        is_listed = witness.id in self.ids or self.had_session(witness.session_id)
        return is_listed and witness.began < self.until

    def without(self, witness: Witness) -> "EarlierAttempts":
        """This process is the current attempt. It may have worked before it was tracked, or resumed a session."""
        visited = {visit.session_id for visit in witness.visits}
        return EarlierAttempts(min(self.until, witness.began), tuple(each for each in self.ids if each not in visited))


@dataclass(eq=False)
class Tracked:
    """A key, or a pid that a wait follows. Only `Keys` changes it.

    Its process runs, then has `exited`, and has `ended` once its sessions have sent their last events. To track the
    key again starts that afresh.
    """

    key: str | None
    """None for a pid that only a wait follows."""
    session_ids: list[str] = field(default_factory=list)
    pid: int | None = None
    start: str | None = None
    """Tells the process from a later one with its pid. None if no process had that pid when we were given it."""
    earlier: EarlierAttempts = EarlierAttempts()
    exited: bool = False
    ended: ProcessEnded | None = None

    def spawned(self, witness: Witness) -> bool:
        """Is that process the tracked one, or a descendant? A running pid is never an older process's."""
        if self.start is None:
            return self.pid is not None and self.pid == witness.sighting.pid
        if witness.lineage:
            return any((ancestor.pid, ancestor.start) == (self.pid, self.start) for ancestor in witness.lineage)
        return self.pid == witness.sighting.pid and witness.sighting.proc_start == self.start

    def is_launcher_of(self, witness: Witness) -> bool:
        """For a process on the tracked session that we cannot see. The host may have given its own, foreign pid."""
        return self.pid is not None and self.pid != witness.sighting.pid

    def gives_way_to(self, witness: Witness) -> bool:
        """Its own process is over, and this one has come to the session since. If that has a key, it brings it."""
        return self.exited and not witness.gone and self.earlier.until < witness.visits[-1].since

    def is_earlier_attempt(self, witness: Witness) -> bool:
        return self.earlier.had_process(witness) and not self.spawned(witness)


class Keys:
    """A key is a list of session ids. It gains one when its process switches, or when one of them is forked."""

    def __init__(self, exits: Exits, wake: Callable[[], None], kinship: Callable[[str], Collection[str]]) -> None:
        self._exits = exits
        self._wake = wake
        self._kinship = kinship
        self.have_changed = False
        """A key or a pid has come or gone, or its process has exited."""
        self.by_key: dict[str, Tracked] = {}
        self.exited: dict[Tracked, None] = {}
        """Those whose process has exited, until `process.ended` is sent."""
        self._by_id: dict[str, Tracked] = {}
        """By session id, in lower case."""
        self._by_pid: dict[int | None, Tracked] = {}
        self._by_kin: dict[str, str] = {}
        """Tracked session ids, by the names that their forks and successors share."""
        self._kin_unknown: set[str] = set()
        """Tracked session ids whose files have yet to give such names."""
        self._expecting: set[Tracked] = set()
        """Those whose process has yet to show a session."""
        self._unsaved: set[str] = set()
        """The keys that have changed since the journal last had them."""

    @property
    def is_expecting(self) -> bool:
        """Does a tracked process run that has yet to show a session?"""
        return bool(self._expecting)

    @property
    def has_unseen_exit(self) -> bool:
        """Has a tracked process exited before it showed a session?"""
        return not self._expecting.isdisjoint(self.exited)

    def key_of(self, session_id: str) -> str | None:
        return tracked.key if (tracked := self._by_id.get(session_id.lower())) else None

    # What the host says

    def restore(self, saved: SavedKey) -> None:
        earlier = EarlierAttempts(saved.since, saved.earlier)
        tracked = Tracked(saved.key, list(saved.session_ids), saved.pid, saved.start, earlier)
        self.by_key[saved.key] = tracked
        self._by_pid[saved.pid] = tracked
        self._by_id.update((session_id.lower(), tracked) for session_id in saved.session_ids)
        self._kin_unknown.update(saved.session_ids)
        self._follow(tracked)

    def track(
        self,
        key: str,
        session_id: str | None,
        pid: int | None,
        *,
        now: float,
        last_ended_at: float | None,
        known: Iterable[Witness],
    ) -> None:
        """Begin a new attempt under this key, which may be new or may have had others.

        `last_ended_at` is the time of the last ending that the key has had, and `known` is every witness.
        """
        found = probe(pid) if pid else None  # First, so that nothing has changed if we cannot look.
        tracked = self.by_key.setdefault(key, Tracked(key))
        self._unsaved.add(key)
        known = list(known)
        last_attempt_ended_at = self._end_of_last_attempt(tracked, pid, last_ended_at, known)
        if session_id:
            self._give_id(tracked, session_id)
        tracked.exited = False
        tracked.ended = None
        self.release(tracked)
        self._forget_pid(tracked)
        self._take_pid(tracked, pid, found)
        self._by_pid[pid] = tracked
        # A pid that no longer runs may have done its work already, so then only what the key knew is set aside.
        until = now if tracked.start else last_attempt_ended_at
        tracked.earlier = EarlierAttempts(until, self._earlier_ids(tracked, session_id, known))

    def _end_of_last_attempt(
        self, tracked: Tracked, new_pid: int | None, last_ended_at: float | None, known: list[Witness]
    ) -> float:
        """The latest time at which the key is known to have had an ending, or its process to have gone."""
        times = [tracked.earlier.until]
        if tracked.ended:
            times.append(tracked.ended.time.timestamp())
        may_be_new_pids_work = new_pid is not None and tracked.ended is not None
        if last_ended_at is not None and not may_be_new_pids_work:
            times.append(last_ended_at)
        if new_pid is None:
            for witness in known:
                if witness.session_id in tracked.session_ids and self._has_gone(witness) and witness.gone_at:
                    times.append(witness.gone_at)
        return max(times)

    def _earlier_ids(self, tracked: Tracked, session_id: str | None, known: Iterable[Witness]) -> tuple[str, ...]:
        """The sessions that the key has had until now, and their witnesses.

        The session that is given now is not one of them. But if a running pid is given with it, the processes that
        have gone from it are.
        """
        given = (session_id or "").lower()
        ids = [held for held in tracked.session_ids if held.lower() != given]
        for witness in known:
            if witness.session_id.lower() == given:
                is_earlier = self._has_gone(witness) and bool(tracked.start)
            else:
                is_earlier = self.key_of(witness.session_id) == tracked.key
            if is_earlier:
                ids.append(witness.id)
        return tuple(ids)

    def _has_gone(self, witness: Witness) -> bool:
        """Look now: the host may have killed it a moment ago."""
        self._exits.probe_one(witness)
        return witness.gone is not None

    def untrack(self, key: str) -> None:
        if tracked := self.by_key.pop(key, None):
            self._unsaved.add(key)
            self.release(tracked)
            self._forget_pid(tracked)
            self._note_change()
            for session_id in tracked.session_ids:
                self._by_id.pop(session_id.lower(), None)
                self._kin_unknown.discard(session_id)
            self._by_kin = {name: known for name, known in self._by_kin.items() if known.lower() in self._by_id}

    # The tracked processes

    def follow_pid(self, pid: int) -> Tracked:
        tracked = Tracked(key=None)
        self._take_pid(tracked, pid, probe(pid))
        return tracked

    def release(self, tracked: Tracked) -> None:
        self._expecting.discard(tracked)
        self.exited.pop(tracked, None)
        self._exits.forget(tracked)

    def exit(self, tracked: Tracked) -> None:
        tracked.exited = True
        self.exited[tracked] = None
        self._note_change()

    def end(self, tracked: Tracked, wall: float, machine: str) -> ProcessEnded:
        """Its process has exited, and its sessions have sent their last events."""
        self.release(tracked)
        fact = event_id("process", tracked.key, tracked.pid, tracked.start, tracked.session_ids[-1:])
        tracked.ended = ProcessEnded(id=fact, time=moment(wall), machine=machine, key=tracked.key, pid=tracked.pid)
        return tracked.ended

    def take_changed(self) -> bool:
        changed = self.have_changed
        self.have_changed = False
        return changed

    def take_unsaved(self) -> dict[str, SavedKey | None]:
        unsaved = {key: _saved(key, self.by_key.get(key)) for key in self._unsaved}
        self._unsaved.clear()
        return unsaved

    # Passing keys on

    def assign(self, witness: Witness) -> None:
        """Give a witness's session its key: that of an id that it has had, or of the process that spawned it."""
        by_id = (self._by_id.get(visit.session_id.lower()) for visit in reversed(witness.visits))
        claimants = [each for each in (*by_id, self._spawner(witness)) if each]
        standing = [each for each in claimants if not each.gives_way_to(witness)]
        tracked = next(iter(standing or claimants), None)
        if not witness.gone:
            self._expecting -= {each for each in self._expecting if each is tracked or each.spawned(witness)}
        if tracked is None or tracked.key is None:
            return
        if witness.session_id not in tracked.session_ids:
            self._give_id(tracked, witness.session_id)
        if tracked.spawned(witness) and (earlier := tracked.earlier.without(witness)) != tracked.earlier:
            tracked.earlier = earlier
            self._unsaved.add(tracked.key)

    def inherit(self, session_id: str) -> bool:
        """Give a session the key of one that it came from. Returns False while its files cannot tell."""
        if not self.by_key or session_id.lower() in self._by_id:
            return True
        if not (names := self._kinship(session_id)):
            return False
        self._learn_kin()
        relatives = (name if name.lower() in self._by_id else self._by_kin.get(name) for name in names)
        if relative := next(filter(None, relatives), None):
            self.pass_on(relative, session_id)
        return True

    def _learn_kin(self) -> None:
        for session_id in list(self._kin_unknown):
            for name in self._kinship(session_id):
                self._by_kin.setdefault(name, session_id)
                self._kin_unknown.discard(session_id)

    def pass_on(self, before: str, after: str) -> None:
        """Give the later session the earlier one's key, unless it has its own."""
        if (tracked := self._by_id.get(before.lower())) and after.lower() not in self._by_id:
            self._give_id(tracked, after)

    def _note_change(self) -> None:
        self.have_changed = True
        self._wake()

    def _give_id(self, tracked: Tracked, session_id: str) -> None:
        """Make it the key's latest session. A session has one key, so any other loses it."""
        for changed in filter(None, (self._by_id.get(session_id.lower()), tracked)):
            changed.session_ids = [known for known in changed.session_ids if known.lower() != session_id.lower()]
            self._unsaved.add(changed.key or "")
        tracked.session_ids.append(session_id)
        self._by_id[session_id.lower()] = tracked
        self._kin_unknown.add(session_id)

    def _spawner(self, witness: Witness) -> Tracked | None:
        """The nearest tracked process among it and its ancestors."""
        pids: Iterable[int | None] = (witness.sighting.pid, *(ancestor.pid for ancestor in witness.lineage))
        candidates = (self._by_pid.get(pid) for pid in pids)
        return next((tracked for tracked in candidates if tracked and tracked.spawned(witness)), None)

    def _forget_pid(self, tracked: Tracked) -> None:
        if self._by_pid.get(tracked.pid) is tracked:
            del self._by_pid[tracked.pid]

    def _take_pid(self, tracked: Tracked, pid: int | None, found: Process | None) -> None:
        tracked.pid = pid
        tracked.start = found.start if found else None
        self._follow(tracked)
        self._note_change()

    def _follow(self, tracked: Tracked) -> None:
        if tracked.pid:
            self._expecting.add(tracked)
            self._exits.follow(tracked, tracked.pid, tracked.start or "", lambda: self.exit(tracked))


def _saved(key: str, tracked: Tracked | None) -> SavedKey | None:
    if tracked is None:
        return None
    return SavedKey(
        key=key,
        session_ids=tuple(tracked.session_ids),
        pid=tracked.pid,
        start=tracked.start,
        since=tracked.earlier.until,
        earlier=tracked.earlier.ids,
    )
