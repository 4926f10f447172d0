"""The host's own names for sessions, and the processes that it has asked us to follow."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from subwatch.events import ProcessEnded, event_id, moment
from subwatch.results.storage import SavedKey
from subwatch.sources.witness import Witness
from subwatch.system.exits import Exits
from subwatch.system.process import Process, probe


@dataclass(eq=False)
class Tracked:
    key: str | None
    """None for a pid that only a wait follows."""
    session_ids: list[str] = field(default_factory=list)
    pid: int | None = None
    start: str | None = None
    """None if no process had that pid when we were given it."""
    since: float = -1.0
    """Endings up to this time belong to an earlier attempt."""
    earlier: tuple[str, ...] = ()
    """So do the processes and sessions with these ids, even if they work on."""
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
        return self.exited and not witness.gone and self.since < witness.visits[-1].since

    def is_earlier_attempt(self, witness: Witness) -> bool:
        is_named = witness.id in self.earlier or witness.session_id in self.earlier
        return is_named and witness.began < self.since and not self.spawned(witness)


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
        self._expecting: set[Tracked] = set()
        self._unsaved: set[str] = set()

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
        tracked = Tracked(saved.key, list(saved.session_ids), saved.pid, saved.start, saved.since, saved.earlier)
        self.by_key[saved.key] = self._by_pid[saved.pid] = tracked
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
        """`last_ended_at` is the time of the last ending that the key has had, and `known` is every witness."""
        found = probe(pid) if pid else None  # First, so that nothing has changed if we cannot look.
        tracked = self.by_key.setdefault(key, Tracked(key))
        self._unsaved.add(key)
        known = list(known)
        earlier = self._end_of_last_attempt(tracked, pid, last_ended_at, known)
        if session_id:
            self._give_id(tracked, session_id)
        tracked.exited = False
        tracked.ended = None
        self.release(tracked)
        self._forget_pid(tracked)
        self._take_pid(tracked, pid, found)
        self._by_pid[pid] = tracked
        # A pid that no longer runs may have done its work already, so then only what the key knew is set aside.
        tracked.since = now if tracked.start else earlier
        tracked.earlier = self._earlier_attempts(tracked, session_id, known)

    def _end_of_last_attempt(
        self, tracked: Tracked, new_pid: int | None, last_ended_at: float | None, known: list[Witness]
    ) -> float:
        times = [tracked.since, tracked.ended.time.timestamp() if tracked.ended else None]
        if not (new_pid and tracked.ended):  # Otherwise what has ended since then may be the new pid's work.
            times.append(last_ended_at)
        for witness in known if new_pid is None else ():
            if witness.session_id in tracked.session_ids:
                self._exits.probe_one(witness)  # The host may have killed it a moment ago.
                times.append(witness.gone_at)
        return max(time for time in times if time is not None)

    def _earlier_attempts(self, tracked: Tracked, session_id: str | None, known: Iterable[Witness]) -> tuple[str, ...]:
        """All that the key meant until now, and those on the given session that a running pid is to follow."""
        given = (session_id or "").lower()
        ids = [held for held in tracked.session_ids if held.lower() != given]
        for witness in known:
            if witness.session_id.lower() == given:
                self._exits.probe_one(witness)  # The host may have killed it a moment ago.
                is_earlier = bool(witness.gone and tracked.start)
            else:
                is_earlier = self.key_of(witness.session_id) == tracked.key
            if is_earlier:
                ids.append(witness.id)
        return tuple(ids)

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
        self._take_pid(tracked := Tracked(None), pid, probe(pid))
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
        tracked = min(claimants, key=lambda each: each.gives_way_to(witness), default=None)
        if not witness.gone:
            self._expecting -= {each for each in self._expecting if each is tracked or each.spawned(witness)}
        if tracked is None or tracked.key is None:
            return
        if witness.session_id not in tracked.session_ids:
            self._give_id(tracked, witness.session_id)
        if tracked.spawned(witness):
            visited = {visit.session_id for visit in witness.visits}
            since = min(tracked.since, witness.began)  # It may have worked before it was tracked.
            earlier = tuple(name for name in tracked.earlier if name not in visited)  # It may have resumed one.
            if (since, earlier) != (tracked.since, tracked.earlier):
                tracked.since = since
                tracked.earlier = earlier
                self._unsaved.add(tracked.key)

    def inherit(self, session_id: str) -> bool:
        """Give a session the key of one that it came from. Returns False while its files cannot tell."""
        if not self.by_key or session_id.lower() in self._by_id:
            return True
        if not (names := self._kinship(session_id)):
            return False
        for known in list(self._kin_unknown):
            for name in self._kinship(known):
                self._by_kin.setdefault(name, known)
                self._kin_unknown.discard(known)
        relatives = (name if name.lower() in self._by_id else self._by_kin.get(name) for name in names)
        if relative := next(filter(None, relatives), None):
            self.pass_on(relative, session_id)
        return True

    def pass_on(self, before: str, after: str) -> None:
        if (tracked := self._by_id.get(before.lower())) and after.lower() not in self._by_id:
            self._give_id(tracked, after)

    def _note_change(self) -> None:
        self.have_changed = True
        self._wake()

    def _give_id(self, tracked: Tracked, session_id: str) -> None:
        for changed in filter(None, (self._by_id.get(session_id.lower()), tracked)):
            changed.session_ids = [known for known in changed.session_ids if known.lower() != session_id.lower()]
            self._unsaved.add(changed.key or "")
        tracked.session_ids.append(session_id)
        self._by_id[session_id.lower()] = tracked
        self._kin_unknown.add(session_id)

    def _spawner(self, witness: Witness) -> Tracked | None:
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
    ids = tuple(tracked.session_ids)
    return SavedKey(
        key=key, session_ids=ids, pid=tracked.pid, start=tracked.start, since=tracked.since, earlier=tracked.earlier
    )
