"""One CLI process, from its first sighting to `session.ended`."""

import math
from dataclasses import replace
from typing import Any, Literal

from subwatch.claude.paths import ClaudeDir
from subwatch.clock.findings import Finding, Stamp
from subwatch.clock.rules import Presence
from subwatch.clock.windows import Windows
from subwatch.events import SessionEnded, SessionSettled, SessionStarted, SessionStatus, event_id
from subwatch.evidence import Record
from subwatch.signals import Signal, SignalSource, Status
from subwatch.system.process import Process
from subwatch.system.time import Clock
from subwatch.watch.memory import ProcessNote
from subwatch.watch.records import identity
from subwatch.watch.status import current_status
from subwatch.watch.story import Story
from subwatch.watch.work import Work

_RESUME_MARGIN = 5.0


class Session:
    def __init__(self, claude: ClaudeDir, record: Record, clock: Clock, windows: Windows) -> None:
        self.claude, self.record, self._clock, self.windows = claude, record, clock, windows
        self.id = event_id(*identity(record), record.started_at, record.pid is None and record.session_id)
        self.session_ids = [record.session_id]
        # A wall clock that was set back leaves `startedAt` in the future.
        self.began = min(record.started_at or 0, record.status_at or math.inf, clock.wall())
        self.presence = Presence(record.status, clock.now())
        self.lineage: list[Process] = []
        """The process and its ancestors, if we could probe it."""
        self.key: str | None = None
        self.origin: str | None = None
        """The id of its transcript's first line, which a fork shares."""
        self.work: Work | None = None
        self.story = Story()
        self.role: Literal["seen", "missed", "recalled"] = "seen"
        """`missed`: it came and went unseen. `recalled`: it is history, read only to answer a question."""
        self.scanners: list[SignalSource] = []
        self.wrapped: Signal | None = None
        self.told: tuple[Status, str | None] | None = None
        self.status_at = record.status_at or 0.0
        """When the status that we told began, if known."""
        self.first_seen = clock.now()
        self.gone_at = 0.0
        self.swept_at: float | None = None
        """When we saw its record go."""
        self.horizon = math.inf
        self.resting = False
        """It is idle while another process works on the same session, so it does not read."""
        self.was_busy = False
        self.over = False
        self.published = False
        self.withheld: list[Finding] = []
        self.note: ProcessNote | None = None
        """What the journal holds about it."""

    @classmethod
    def from_note(cls, claude: ClaudeDir, note: ProcessNote, clock: Clock, windows: Windows) -> "Session":
        """A session that an earlier watcher announced."""
        session = cls(claude, note.record, clock, windows)
        session.id, session.session_ids, session.began = note.id, list(note.session_ids), note.began
        session.key, session.told, session.note, session.published = (note.key, (note.status, note.reason), note, True)
        session.story.add(session.started_event())
        session.story.settled = note.settled
        return session

    def to_note(self, settled: SessionSettled | None) -> ProcessNote:
        assert self.told
        return ProcessNote(
            id=self.id,
            record=self.record,
            session_ids=tuple(self.session_ids),
            began=self.began,
            key=self.key,
            status=self.told[0],
            reason=self.told[1],
            settled=settled,
            owed=bool(self.work and self.work.clock.stretches.owed),
        )

    @property
    def has_outgrown_note(self) -> bool:
        note, owed = self.note, bool(self.work and self.work.clock.stretches.owed)
        return note is not None and (note.record is not self.record or note.key != self.key or note.owed != owed)

    def started_event(self) -> SessionStarted:
        assert self.told
        fields = self.stamp().fields(event_id("started", self.id))
        return SessionStarted(**fields, status=self.told[0], reason=self.told[1])

    @property
    def is_busy(self) -> bool:
        working = self.presence.status == "working" and not self.over
        return working or bool(self.work and self.work.clock.stretches.unsettled)

    @property
    def may_write(self) -> bool:
        """Is it at work, and not merely waiting for a person or keeping a shell open?"""
        return self.presence.status not in ("blocked", "background") or bool(self.work and self.work.clock.ledger.open)

    @property
    def is_there(self) -> bool:
        return not self.presence.gone and self.swept_at is None

    @property
    def is_new(self) -> bool:
        return self._clock.now() < self.first_seen + 2 * self.windows.flush

    def has_announced(self, agent_id: str) -> bool:
        agent = self.work and self.work.clock.ledger.open.get(agent_id)
        return bool(agent and agent.announced)

    def update(self, record: Record) -> None:
        old, self.record, self.swept_at = self.record, record, None
        if self.presence.gone == "vanished":
            self.presence, self.gone_at = Presence(), 0.0
        if (record.status, record.status_at) != (self.presence.status, old.status_at):
            self.presence = replace(self.presence, status=record.status, since=self._clock.now())
        if record.session_id != old.session_id:
            self.session_ids = [*(known for known in self.session_ids if known != record.session_id), record.session_id]
            self.origin = None
            if self.work:
                ledger = self.work.clock.ledger
                ledger.agents_began = max(ledger.agents_began, ledger.latest - _RESUME_MARGIN)
                self.work.scan.follow(record.session_id, record.session_since or ledger.latest)
        if self.work and (record.session_id, record.cwd) != (old.session_id, old.cwd):
            self.work.scan.move_to(record.cwd)

    def inherit(self, session_ids: list[str]) -> bool:
        """Learn of ids under which its work began. Returns whether any was new."""
        new = [session_id for session_id in session_ids if session_id not in self.session_ids]
        self.session_ids = new + self.session_ids
        return bool(new)

    def join_family(self, session_ids: list[str]) -> None:
        """Learn of the ids that it had in turn, its own among them."""
        self.session_ids = [known for known in self.session_ids if known not in session_ids] + session_ids
        if session_ids[-1] != self.record.session_id:
            self.record = replace(self.record, session_id=session_ids[-1])

    def set_back(self, seconds: float) -> None:
        self.began, self.horizon = self.began - seconds, self.horizon - seconds
        if self.work:
            self.work.clock.ledger.set_back(seconds)

    def lose_record(self, *, watched: bool = True) -> None:
        """Where we can probe the process this means nothing yet: another program may have deleted the file."""
        if not self.lineage:
            self.go("vanished", watched=watched)
        if self.swept_at is None:
            self.swept_at = self._clock.now()

    def expire_status(self) -> float:
        """A clean exit removes the record a moment early. If no exit follows, its status is known no longer."""
        if self.swept_at is None or self.presence.gone or self.presence.status is None:
            return math.inf
        if self._clock.now() < self.swept_at + self.windows.flush:
            return self.swept_at + self.windows.flush
        self.presence = Presence(None, self.swept_at)
        return math.inf

    def go(self, how: Literal["exited", "killed", "vanished"], *, watched: bool = True) -> None:
        if self.presence.gone in (None, "vanished") and self.presence.gone != how:
            self.presence = Presence(self.record.status, self._clock.now(), how, self.record.is_headless)
            if self.work:
                self.work.abandon_look()
            self.gone_at = self._clock.wall() if watched else 0.0

    def stamp(self) -> Stamp:
        record = self.record
        who: dict[str, Any] = {
            "session_id": record.session_id,
            "key": self.key,
            "name": record.name,
            "cwd": record.cwd,
            "entrypoint": record.entrypoint,
            "claude_dir": self.claude.path,
            "pid": record.pid,
        }
        path = self.claude.record(record.pid) if record.pid else None
        return Stamp(now=self._clock.now(), wall=self._clock.wall(), who=who, record=path, gone_at=self.gone_at)

    def presence_for_clock(self) -> Presence:
        """A dead process is believed to have been at rest only if nothing was written well after it said so."""
        latest = self.work.clock.ledger.latest if self.work else 0
        outdated = latest > (self.record.status_at or math.inf) + self.windows.flush
        if self.presence.gone and outdated and self.presence.status in ("idle", "background"):
            return replace(self.presence, status=None)
        return self.presence

    def status_findings(self) -> tuple[list[Finding], float]:
        """`session.started` or `session.status` if one is due, and when to ask again."""
        unchanged = self.told == (self.presence.status, self.record.reason) and not (self.wrapped or self.scanners)
        if unchanged or (self.told and self.presence.gone):
            return [], math.inf
        now = self._clock.now()
        signals = [self.wrapped, *(scanner.signal for scanner in self.scanners)]
        runs_open = bool(self.work and self.work.clock.ledger.open)
        status, reason, due = current_status(self.presence, self.record.reason, signals, runs_open, self.windows)
        guesses = (now + delay for scanner in self.scanners if (delay := scanner.steady_in) is not None)
        again = min(guesses, default=math.inf)
        if (status, reason) == self.told:
            return [], again
        if self.told and due > now:
            return [], min(due, again)
        stamp, first, self.told = self.stamp(), self.told is None, (status, reason)
        if first:
            return [Finding(self.started_event(), self.began)], again
        stated_at = self.record.status_at if status == self.presence.status and not any(signals) else None
        self.status_at = stated_at or stamp.wall
        fact = event_id("status", self.id, status, reason, stated_at or (stamp.wall, stamp.now))
        return [Finding(SessionStatus(**stamp.fields(fact), status=status, reason=reason), self.status_at)], again

    def end(self) -> Finding:
        self.over = True
        return Finding(SessionEnded(**self.stamp().fields(event_id("ended", self.id))), self.gone_at)
