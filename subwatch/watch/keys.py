"""The host's own names for sessions, and the processes that it has asked us to follow."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from subwatch.events import ProcessEnded, event_id, moment
from subwatch.system.exits import Exits
from subwatch.system.process import probe
from subwatch.watch import homes
from subwatch.watch.memory import KeyNote
from subwatch.watch.session import Session


@dataclass(eq=False)
class Tracked:
    key: str | None
    """None for a pid that only a wait follows."""
    session_ids: list[str] = field(default_factory=list)
    pid: int | None = None
    start: str | None = None
    since: float = -1.0
    """Endings up to this time belong to an earlier attempt."""
    origins: dict[str, str] = field(default_factory=dict)
    has_session: bool = False
    exited: bool = False
    ended: ProcessEnded | None = None

    def spawned(self, session: Session) -> bool:
        if self.start is None or not session.lineage:
            return self.pid is not None and self.pid == session.record.pid and not session.lineage
        return any((process.pid, process.start) == (self.pid, self.start) for process in session.lineage)

    def is_current(self, session: Session) -> bool:
        """A key that has been given a new process no longer means what earlier ones did."""
        return self.spawned(session) or session.is_busy or last_sign_of(session) > self.since


def last_sign_of(session: Session) -> float:
    return max(session.began, session.story.settled.ended_at.timestamp() if session.story.settled else 0)


class Keys:
    def __init__(self, exits: Exits, on_exit: Callable[[], None]) -> None:
        self._exits, self._on_exit = exits, on_exit
        self.by_key: dict[str, Tracked] = {}
        self._following: set[Tracked] = set()
        self._unsaved: set[str] = set()

    @property
    def expecting(self) -> bool:
        """Does a tracked process run that has yet to show a session?"""
        return any(not tracked.has_session for tracked in self._following)

    def restore(self, note: KeyNote) -> None:
        tracked = self.by_key[note.key] = Tracked(note.key, list(note.session_ids), note.pid, note.start, note.since)
        self._follow(tracked)

    def track(
        self, key: str, session_id: str | None, pid: int | None, wall: float, sessions: Iterable[Session]
    ) -> None:
        tracked = self.by_key.setdefault(key, Tracked(key))
        self._unsaved.add(key)
        if session_id:
            for other in self.by_key.values():
                if session_id in other.session_ids:
                    other.session_ids.remove(session_id)
                    self._unsaved.add(other.key or key)
            tracked.session_ids.append(session_id)
        tracked.has_session, tracked.exited, tracked.ended = False, False, None
        self.release(tracked)
        self._take_pid(tracked, pid)
        # A pid that no longer runs may have done its work already, so then only what the key knew is set aside.
        earlier = (last_sign_of(session) for session in sessions if session.key == key and session.story.settled)
        tracked.since = wall if tracked.start else max(earlier, default=tracked.since)

    def untrack(self, key: str) -> None:
        if tracked := self.by_key.pop(key, None):
            self._unsaved.add(key)
            self.release(tracked)

    def follow_pid(self, pid: int) -> Tracked:
        self._take_pid(tracked := Tracked(None), pid)
        return tracked

    def release(self, tracked: Tracked) -> None:
        self._following.discard(tracked)
        self._exits.forget(tracked)

    def _take_pid(self, tracked: Tracked, pid: int | None) -> None:
        found = probe(pid) if pid else None
        tracked.pid, tracked.start = pid, found.start if found else None
        self._follow(tracked)

    def _follow(self, tracked: Tracked) -> None:
        if tracked.pid:
            self._following.add(tracked)
            self._exits.follow(tracked, tracked.pid, tracked.start or "", lambda: self.exit(tracked))

    def exit(self, tracked: Tracked) -> None:
        tracked.exited = True
        self._following.add(tracked)
        self._on_exit()

    def take_ended(self, wall: float) -> list[ProcessEnded]:
        """Ask only when every session is up to date, so that its last events come first."""
        ended = []
        for tracked in [tracked for tracked in self._following if tracked.exited]:
            self.release(tracked)
            fact = event_id("process", tracked.key, tracked.pid, tracked.start, tracked.session_ids[-1:])
            tracked.ended = ProcessEnded(id=fact, time=moment(wall), key=tracked.key, pid=tracked.pid)
            ended.append(tracked.ended)
        return ended

    def assign(self, session: Session) -> None:
        """Give the session its key. Its real id counts first, then the process that spawned it, then what it forked."""
        tracked = self._by_id(session) or self._by_process(session) or self._by_origin(session)
        if tracked is None and session.key in self.by_key:
            tracked = self.by_key[session.key]
        session.key = tracked.key if tracked else None
        for follower in self._following:
            follower.has_session |= follower is tracked or follower.spawned(session)
        if tracked and tracked.key and session.record.session_id not in tracked.session_ids:
            tracked.session_ids.append(session.record.session_id)
            self._unsaved.add(tracked.key)

    def _by_id(self, session: Session) -> Tracked | None:
        ids = reversed(session.session_ids)
        return next((t for known in ids for t in self.by_key.values() if known in t.session_ids), None)

    def _by_process(self, session: Session) -> Tracked | None:
        depth = {process.pid: index for index, process in enumerate(session.lineage)}
        spawners = (tracked for tracked in self.by_key.values() if tracked.spawned(session))
        return min(spawners, key=lambda tracked: depth.get(tracked.pid or 0, 0), default=None)

    def _by_origin(self, session: Session) -> Tracked | None:
        if not session.origin or session.key:
            return None
        for tracked in self.by_key.values():
            for session_id in tracked.session_ids:
                home = None if session_id in tracked.origins else homes.home_of(session.claude, session_id)
                if home and (opening := homes.opening_of(home.transcript)):
                    tracked.origins[session_id] = opening.uid
            if session.origin in tracked.origins.values():
                return tracked
        return None

    def take_notes(self) -> dict[str, KeyNote | None]:
        unsaved, self._unsaved = self._unsaved, set()
        return {note_name(key): _note(key, self.by_key.get(key)) for key in unsaved}


def note_name(key: str) -> str:
    return f"key/{event_id(key)}"


def _note(key: str, tracked: Tracked | None) -> KeyNote | None:
    if tracked is None:
        return None
    return KeyNote(
        key=key, session_ids=tuple(tracked.session_ids), pid=tracked.pid, start=tracked.start, since=tracked.since
    )
