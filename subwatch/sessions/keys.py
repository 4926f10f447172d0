"""The host's own names for sessions, and the processes that it has asked us to follow."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from subwatch.events import ProcessEnded, event_id, moment
from subwatch.sessions.process import CliProcess
from subwatch.sources.claude.files.catalog import Catalog
from subwatch.sources.claude.files.glance import opening_of
from subwatch.system.exits import Exits
from subwatch.system.process import probe


@dataclass(frozen=True, kw_only=True)
class SavedKey:
    key: str
    session_ids: tuple[str, ...]
    pid: int | None
    start: str | None
    since: float
    earlier: tuple[str, ...] = ()


@dataclass(eq=False)
class Tracked:
    key: str | None
    """None for a pid that only a wait follows."""
    session_ids: list[str] = field(default_factory=list)
    pid: int | None = None
    start: str | None = None
    since: float = -1.0
    """Endings up to this time belong to an earlier attempt."""
    earlier: tuple[str, ...] = ()
    """So do the processes and sessions with these ids, even if they work on."""
    exited: bool = False
    ended: ProcessEnded | None = None

    def spawned(self, process: CliProcess) -> bool:
        if self.start is None or not process.lineage:
            return self.pid is not None and self.pid == process.record.pid
        return any((ancestor.pid, ancestor.start) == (self.pid, self.start) for ancestor in process.lineage)

    def is_earlier_attempt(self, process: CliProcess) -> bool:
        is_named = process.id in self.earlier or process.session_ids[-1] in self.earlier
        return is_named and process.began < self.since and not self.spawned(process)


class Keys:
    def __init__(self, exits: Exits, wake: Callable[[], None]) -> None:
        self._exits, self._wake = exits, wake
        self.have_changed = False
        """A key or a pid has come or gone, or its process has exited."""
        self.by_key: dict[str, Tracked] = {}
        self._by_id: dict[str, Tracked] = {}
        """By session id, in lower case."""
        self._by_pid: dict[int | None, Tracked] = {}
        self._by_origin: dict[str, str] = {}
        """Tracked session ids, by the id of their transcript's first line."""
        self._origin_unknown: set[str] = set()
        self._expecting: set[Tracked] = set()
        self._exited: dict[Tracked, None] = {}
        self._unsaved: set[str] = set()

    @property
    def is_expecting(self) -> bool:
        """Does a tracked process run that has yet to show a session?"""
        return bool(self._expecting)

    @property
    def has_unseen_exit(self) -> bool:
        """Has a tracked process exited before it showed a session?"""
        return not self._expecting.isdisjoint(self._exited)

    def restore(self, saved: SavedKey) -> None:
        tracked = Tracked(saved.key, list(saved.session_ids), saved.pid, saved.start, saved.since, saved.earlier)
        self.by_key[saved.key] = self._by_pid[saved.pid] = tracked
        self._by_id.update((session_id.lower(), tracked) for session_id in saved.session_ids)
        self._origin_unknown.update(saved.session_ids)
        self._follow(tracked)

    def track(
        self,
        key: str,
        session_id: str | None,
        pid: int | None,
        *,
        now: float,
        last_ended_at: float | None,
        known: Iterable[CliProcess],
    ) -> None:
        """`last_ended_at` is the time of the last ending that the key has had, and `known` is every process."""
        tracked = self.by_key.setdefault(key, Tracked(key))
        self._unsaved.add(key)
        if session_id:
            self._give_id(tracked, session_id)
        earlier = max(tracked.since, last_ended_at or -1, tracked.ended.time.timestamp() if tracked.ended else -1)
        tracked.exited, tracked.ended = False, None
        self.release(tracked)
        self._forget_pid(tracked)
        self._take_pid(tracked, pid)
        self._by_pid[pid] = tracked
        # A pid that no longer runs may have done its work already, so then only what the key knew is set aside.
        tracked.since = now if tracked.start else earlier
        tracked.earlier = self._earlier_attempts(tracked, session_id, known)

    def _earlier_attempts(
        self, tracked: Tracked, session_id: str | None, known: Iterable[CliProcess]
    ) -> tuple[str, ...]:
        """All that the key meant until now, and those on the given session that a running pid is to follow."""
        given = (session_id or "").lower()
        ids = [held for held in tracked.session_ids if held.lower() != given]
        for process in known:
            is_on_session = process.session_ids[-1].lower() == given
            if is_on_session:
                self._exits.probe_one(process)  # The host may have killed it a moment ago.
            if (process.is_gone and tracked.start) if is_on_session else process.key == tracked.key:
                ids.append(process.id)
        return tuple(ids)

    def untrack(self, key: str) -> None:
        if tracked := self.by_key.pop(key, None):
            self._unsaved.add(key)
            self.release(tracked)
            self._forget_pid(tracked)
            self._note_change()
            for session_id in tracked.session_ids:
                self._by_id.pop(session_id.lower(), None)
                self._origin_unknown.discard(session_id)
            self._by_origin = {uid: known for uid, known in self._by_origin.items() if known.lower() in self._by_id}

    def follow_pid(self, pid: int) -> Tracked:
        self._take_pid(tracked := Tracked(None), pid)
        return tracked

    def release(self, tracked: Tracked) -> None:
        self._expecting.discard(tracked)
        self._exited.pop(tracked, None)
        self._exits.forget(tracked)

    def exit(self, tracked: Tracked) -> None:
        tracked.exited = True
        self._exited[tracked] = None
        self._note_change()

    def take_ended(self, wall: float, is_waited_for: Callable[[Tracked], bool]) -> list[ProcessEnded]:
        """The processes that have exited, less those whose sessions have yet to send their last events."""
        ended = []
        for tracked in [tracked for tracked in self._exited if not is_waited_for(tracked)]:
            self.release(tracked)
            fact = event_id("process", tracked.key, tracked.pid, tracked.start, tracked.session_ids[-1:])
            tracked.ended = ProcessEnded(id=fact, time=moment(wall), key=tracked.key, pid=tracked.pid)
            ended.append(tracked.ended)
        return ended

    def take_changed(self) -> bool:
        changed, self.have_changed = self.have_changed, False
        return changed

    def take_unsaved(self) -> dict[str, SavedKey | None]:
        unsaved, self._unsaved = self._unsaved, set()
        return {key: _saved(key, self.by_key.get(key)) for key in unsaved}

    def assign(self, process: CliProcess, catalog: Catalog) -> None:
        """Give the process its key. Its real id counts first, then the process that spawned it, then what it forked."""
        by_id = (self._by_id.get(session_id.lower()) for session_id in reversed(process.session_ids))
        tracked = next(filter(None, by_id), None) or self._spawner(process) or self._original(process, catalog)
        tracked = tracked or self.by_key.get(process.key or "")
        process.key = tracked.key if tracked else None
        if not process.is_gone:
            self._expecting -= {each for each in self._expecting if each is tracked or each.spawned(process)}
        if tracked and tracked.key:
            if process.session_ids[-1] not in tracked.session_ids:
                self._give_id(tracked, process.session_ids[-1])
            if tracked.spawned(process) and tracked.since > process.began:  # It may have worked before it was tracked.
                tracked.since = process.began
                self._unsaved.add(tracked.key)
            if tracked.spawned(process) and not set(tracked.earlier).isdisjoint(process.session_ids):  # It resumed one.
                tracked.earlier = tuple(name for name in tracked.earlier if name not in process.session_ids)
                self._unsaved.add(tracked.key)

    def _note_change(self) -> None:
        self.have_changed = True
        self._wake()

    def _give_id(self, tracked: Tracked, session_id: str) -> None:
        for changed in filter(None, (self._by_id.get(session_id.lower()), tracked)):
            changed.session_ids = [known for known in changed.session_ids if known.lower() != session_id.lower()]
            self._unsaved.add(changed.key or "")
        tracked.session_ids.append(session_id)
        self._by_id[session_id.lower()] = tracked
        self._origin_unknown.add(session_id)

    def _spawner(self, process: CliProcess) -> Tracked | None:
        pids: Iterable[int | None] = (process.record.pid, *(ancestor.pid for ancestor in process.lineage))
        found = (self._by_pid.get(pid) for pid in pids)
        return next((t for t in found if t and t.spawned(process)), None)

    def _original(self, process: CliProcess, catalog: Catalog) -> Tracked | None:
        if not process.origin or process.key:
            return None
        for session_id in list(self._origin_unknown):
            if (files := catalog.first(session_id)) and (opening := opening_of(files.transcript)):
                self._by_origin.setdefault(opening.uid, session_id)
                self._origin_unknown.remove(session_id)
        return self._by_id.get(self._by_origin.get(process.origin, "").lower())

    def _forget_pid(self, tracked: Tracked) -> None:
        if self._by_pid.get(tracked.pid) is tracked:
            del self._by_pid[tracked.pid]

    def _take_pid(self, tracked: Tracked, pid: int | None) -> None:
        found = probe(pid) if pid else None
        tracked.pid, tracked.start = pid, found.start if found else None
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
