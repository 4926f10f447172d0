"""One Claude folder: which sessions it has, and which of them a trigger concerns."""

import itertools
import math
import os
from typing import Literal

from subwatch.claude import paths
from subwatch.claude.paths import ClaudeDir, Home
from subwatch.events import event_id
from subwatch.evidence import Record
from subwatch.system.files import folders_to_watch
from subwatch.system.process import Process, ancestors, same_start
from subwatch.watch import ghosts, succession
from subwatch.watch.context import Context
from subwatch.watch.memory import FolderNote, ProcessNote, recall
from subwatch.watch.missed import Missed
from subwatch.watch.records import Change, Liveness, Records, identity
from subwatch.watch.session import Session

_ROUTINE_DELAY = 2.0
"""Under a flood of writes, routine ones are read together, at the latest after this."""


class Folder:
    def __init__(self, claude: ClaudeDir, context: Context) -> None:
        self.claude, self._context = claude, context
        self.records = Records(claude, context.troubles)
        self.note_name = f"folder/{event_id(claude.path)}"
        notes = recall(context.memory, self.note_name, FolderNote)
        self.resumed = bool(notes)
        self.missed = Missed(claude, notes[0] if notes else None, context.clock.wall())
        self.sessions: list[Session] = []
        self._found: list[Home] = []
        self._unbound = False
        self._routes: dict[str, list[Session]] | None = None
        self._watched: dict[str, int] | None = None

    def process_note_name(self, session_id: str = "") -> str:
        return f"process/{event_id(self.claude.path)}/{session_id}"

    def attach(self) -> None:
        context = self._context
        for note in recall(context.memory, self.process_note_name(), ProcessNote):
            session = self._add(Session.from_note(self.claude, note, context.clock, context.windows))
            self._bind(session, self.records.liveness(note.record))
            if not self._has_record(session):
                session.lose_record(watched=False)
        self.records.list_folder()

    @property
    def behind(self) -> bool:
        return bool(self.records.backlog) or self.missed.sweeping or self._unbound

    def step(self) -> None:
        """A bounded piece of whatever is left to do."""
        if self.records.backlog:
            for change in self.records.read_batch():
                self._apply(change)
        elif self.missed.sweeping:
            self._found += self.missed.step()
            self._unbound = True
        elif self._unbound:
            self._share_out()

    def _share_out(self) -> None:
        """Every process that there has been is now known, so each can be given its own part of the files."""
        found, self._found, self._unbound = self._found, [], False
        if found:
            self.look_at_records()  # A record comes before its transcript, so these may be alive.
        for session in sorted(self.sessions, key=lambda session: session.presence.gone in ("exited", "vanished")):
            if not session.traced:
                self.trace(session)
        for home, opening, since in self.missed.own_work(found, self._began_of):
            if ghost := ghosts.missed(self.claude, self._context, home, opening, since, self.sessions):
                self._add(ghost)
        for session in self.sessions:
            if session.presence.gone and session.role != "recalled":
                self.bound(session)

    # Triggers

    def look_at_records(self) -> None:
        self.missed.check()
        self.records.list_folder()
        for change in self.records.read_batch():
            self._apply(change)

    def look(self) -> None:
        self.look_at_records()
        self.files_moved()
        for session in self.sessions:
            self._context.queue.request(session, everything=True)

    def changed(self, path: str, *, crowded: bool) -> bool:
        """A file event named this path. Returns whether it was any concern of ours."""
        if session_id := self.claude.session_of(path):
            return self._tell(self.sharing(session_id), path, crowded)
        folder, name = os.path.split(path)
        if folder == self.claude.projects:
            return self._tell([s for s in self.sessions if s.work and s.work.scan.may_be_in(path)], path, crowded)
        if folder == self.claude.sessions:
            self.missed.heard_of_records()
            if pid := paths.record_pid(name):
                self.read_record(pid)
                if not self.records.has(pid):
                    self.missed.heard_of_removal(pid, self._context.clock.now())
            return pid is not None
        above = path.rstrip("/") + "/"
        if concerns_all := f"{self.claude.sessions}/".startswith(above) or f"{self.claude.projects}/".startswith(above):
            self.look()
        return concerns_all

    def _tell(self, sessions: list[Session], path: str, crowded: bool) -> bool:
        queue = self._context.queue
        for session in sessions:
            if session.work:
                session.work.scan.note(path)
                if crowded and session.work.is_routine(path):
                    queue.request_by(session, self._context.clock.now() + _ROUTINE_DELAY)
                else:
                    queue.request(session)
        return bool(sessions)

    def sharing(self, session_id: str) -> list[Session]:
        """The sessions that have, had or link to files under this id."""
        if self._routes is None:
            self._routes = {}
            for session in self.sessions:
                for known in {*session.session_ids, *(session.work.scan.linked if session.work else ())}:
                    self._routes.setdefault(known, []).append(session)
        return self._routes.get(session_id, [])

    def files_moved(self) -> None:
        self._routes = self._watched = None

    @property
    def watched(self) -> dict[str, int]:
        """The folders whose events matter, with their inodes. The same object for as long as they stay."""
        if self._watched is None:
            self._watched = folders_to_watch((self.claude.path, self.claude.sessions, self.claude.projects))
            for session in self.sessions:
                if session.work and not session.presence.gone:
                    self._watched |= session.work.scan.folders
        return self._watched

    # Records and processes

    def read_record(self, pid: int) -> None:
        if change := self.records.read(pid):
            self._apply(change)

    def _apply(self, change: Change) -> None:
        record, queue = change.record, self._context.queue
        mine = None
        if record is None and not change.first:
            self.missed.saw_removal(change.pid, self._context.clock.now())
        for session in [session for session in self.sessions if session.record.pid == change.pid]:
            queue.request(session)
            if record is None:
                session.lose_record()
            elif identity(record) == identity(session.record):
                mine = session
            elif record.pid_domain == session.record.pid_domain:
                session.go("killed")  # Another process has its pid.
        if record and mine:
            self._update(mine, record)
        elif record and change.first:
            self._adopt(record)

    def _update(self, session: Session, record: Record) -> None:
        old = session.record
        session.update(record, unseen_since=self.missed.since)
        if record.status == "idle" and old.status != "idle":
            self._context.queue.went_idle(session, self._context.clock.now())
        if record.session_id != old.session_id:
            self.ids_changed(session)

    def _adopt(self, record: Record) -> None:
        liveness = self.records.liveness(record)
        if liveness == "dead" and self.records.written_at(record) < self.missed.since:
            return
        session = Session(self.claude, record, self._context.clock, self._context.windows)
        if liveness == "dead":
            session.role = "missed"
            session.began = max(session.began, self.missed.covered.get(record.session_id, 0))
            session.tenures[0].since = max(session.tenures[0].since, session.began)
            self._unbound = True
        self._bind(self._add(session), liveness)

    def _add(self, session: Session) -> Session:
        self.sessions.append(session)
        self.ids_changed(session)
        return session

    def _bind(self, session: Session, liveness: Liveness) -> None:
        if isinstance(liveness, Process):
            # A CLI that another one's tool call started does not belong to that one's host.
            others = {record.pid: record.proc_start or "" for record in self.records.all()}
            above = itertools.takewhile(
                lambda p: p.pid not in others or same_start(others[p.pid], p.start) is False, ancestors(liveness.parent)
            )
            session.lineage = [liveness, *above]
            self._context.exits.follow(session, liveness.pid, liveness.start, lambda: self._exited(session))
        elif liveness == "dead":
            session.go("killed" if self._has_record(session) else "exited", watched=False)
        self._context.keys.assign(session)

    def _has_record(self, session: Session) -> bool:
        return os.path.lexists(self.claude.record(session.record.pid or 0))

    def _exited(self, session: Session) -> None:
        self.read_record(session.record.pid or 0)
        self.declare_gone(session, "killed" if self._has_record(session) else "exited")

    def declare_gone(self, session: Session, how: Literal["exited", "killed"]) -> None:
        session.go(how)
        self._context.queue.request(session)

    def remove(self, session: Session) -> None:
        if session.work and session.role != "recalled":
            self.missed.cover(session.tenures, session.work.clock.latest)
        self.sessions.remove(session)
        self._context.exits.forget(session)
        self._context.queue.forget(session)
        self.files_moved()

    # Whose files they are

    def ids_changed(self, session: Session) -> None:
        self._context.keys.assign(session)
        self._context.queue.request(session)
        self.files_moved()

    def trace(self, session: Session) -> None:
        before = session.session_ids
        succession.trace(session, [other for other in self.sessions if other.role != "recalled"])
        if session.session_ids != before:
            self.ids_changed(session)

    def bound(self, session: Session) -> None:
        others = {other for known in session.session_ids for other in self.sharing(known)} - {session}
        succession.bound(session, [other for other in others if other.role != "recalled"])

    def _began_of(self, session_id: str) -> float:
        """When the first process that we know on this session began."""
        return min((holder.began for holder in self.sharing(session_id)), default=math.inf)

    def recall(self, home: Home) -> None:
        """Read a session that is over, to answer a question about it."""
        self.look_at_records()
        ghost = ghosts.recalled(self.claude, self._context, home, self.records.all())
        if ghost is None:
            return
        live = [session for known in ghost.session_ids for session in self.sharing(known)]
        if not any(session.record.session_id == home.session_id for session in live):
            succession.bound(ghost, live)
            self._add(ghost)
