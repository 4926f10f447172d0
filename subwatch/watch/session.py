"""One CLI process, from its first sighting to `session.ended`."""

import math
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from subwatch.claude.paths import ClaudeDir
from subwatch.clock import Presence
from subwatch.clock.findings import Finding, Stamp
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
from subwatch.watch.tenure import Tenure
from subwatch.watch.work import Work


class Standing(NamedTuple):
    """How its work stood when another watcher, or another process's clock, left off."""

    settled_until: float
    owed: bool


class Session:
    def __init__(self, claude: ClaudeDir, record: Record, clock: Clock, windows: Windows) -> None:
        self.claude, self.record, self._clock, self.windows = claude, record, clock, windows
        self.id = event_id(*identity(record), record.started_at, record.pid is None and record.session_id)
        # A wall clock that was set back leaves `startedAt` in the future.
        self.began = min(record.started_at or 0, record.status_at or math.inf, clock.wall())
        self.tenures = [Tenure(record.session_id, min(record.session_since or self.began, clock.wall()))]
        self.traced = False
        """Its earlier ids have been looked for."""
        self.standing: Standing | None = None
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
        session.id, session.tenures, session.began = note.id, [replace(t) for t in note.tenures], note.began
        session.standing = Standing(note.settled.ended_at.timestamp() if note.settled else 0.0, note.owed)
        session.key, session.told, session.note, session.published = (note.key, (note.status, note.reason), note, True)
        session.story.add(session.started_event())
        session.story.settled = note.settled
        return session

    def to_note(self, settled: SessionSettled | None) -> ProcessNote:
        assert self.told
        return ProcessNote(
            id=self.id,
            record=self.record,
            tenures=tuple(replace(tenure) for tenure in self.tenures),
            began=self.began,
            key=self.key,
            status=self.told[0],
            reason=self.told[1],
            settled=settled,
            owed=self.owed,
        )

    @property
    def has_outgrown_note(self) -> bool:
        note = self.note
        return note is not None and (
            (note.key, note.owed, len(note.tenures)) != (self.key, self.owed, len(self.tenures))
            or note.record is not self.record
        )

    @property
    def owed(self) -> bool:
        return self.work.clock.settle_pending if self.work else bool(self.standing and self.standing.owed)

    @property
    def session_ids(self) -> list[str]:
        return [tenure.session_id for tenure in self.tenures]

    def started_event(self) -> SessionStarted:
        assert self.told
        fields = self.stamp().fields(event_id("started", self.id))
        return SessionStarted(**fields, status=self.told[0], reason=self.told[1])

    @property
    def is_busy(self) -> bool:
        working = self.presence.status == "working" and not self.over
        return working or bool(self.work and self.work.clock.unsettled)

    @property
    def may_write(self) -> bool:
        """Is it at work, and not merely waiting for a person or keeping a shell open?"""
        return self.presence.status not in ("blocked", "background") or bool(self.work and self.work.clock.open_agents)

    @property
    def is_there(self) -> bool:
        return not self.presence.gone and self.swept_at is None

    @property
    def is_new(self) -> bool:
        return self._clock.now() < self.first_seen + 2 * self.windows.api_error

    def has_announced(self, agent_id: str) -> bool:
        return bool(self.work and self.work.clock.is_announced(agent_id))

    def update(self, record: Record, unseen_since: float) -> None:
        old, self.record, self.swept_at = self.record, record, None
        if self.presence.gone == "vanished":
            self.presence, self.gone_at = Presence(), 0.0
        if (record.status, record.status_at) != (self.presence.status, old.status_at):
            self.presence = replace(self.presence, status=record.status, since=self._clock.now())
        if record.session_id != old.session_id:
            self._switch(record, unseen_since)
        if self.work and (record.session_id, record.cwd) != (old.session_id, old.cwd):
            self.work.scan.move_to(record.cwd)

    def _switch(self, record: Record, unseen_since: float) -> None:
        """A /clear or a /resume. Where the record does not say when, it was between our last look and now."""
        earliest = max(unseen_since, self.work.clock.latest if self.work else self.began)
        self.tenures[-1].end_by((record.session_since or self._clock.wall()) + self.windows.flush)
        tenure = Tenure(record.session_id, record.session_since or earliest)
        self.tenures = [*(known for known in self.tenures if known.session_id != record.session_id), tenure]
        self.origin = None
        if self.work:
            self.work.scan.follow(tenure)

    def join_family(self, found: list[Tenure]) -> None:
        """Learn of the ids that it had in turn, its own among them. What it has been seen to do stands."""
        if {tenure.session_id for tenure in found} <= set(self.session_ids):
            return
        known = {tenure.session_id: tenure for tenure in self.tenures}
        for tenure in found:
            if seen := known.pop(tenure.session_id, None):
                tenure.since = seen.since
        self.tenures, self.work = [*known.values(), *found], None
        self.record = replace(self.record, session_id=found[-1].session_id)

    def succeed(self, other: "Session") -> None:
        """It is the process that went on with that one in the background."""
        traced = next((tenure for tenure in self.tenures if tenure.session_id == other.record.session_id), None)
        other.tenures[-1].handed_over_at = (traced and traced.handed_over_at) or self.began
        other.tenures[-1].until = None
        own = self.tenures[self.tenures.index(traced) + 1 :] if traced else self.tenures
        settled = other.story.settled
        self.tenures, self.horizon, self.work = [*other.tenures, *own], min(self.horizon, other.horizon), None
        self.standing = Standing(settled.ended_at.timestamp() if settled else 0.0, other.owed)

    def wake_from_rest(self) -> None:
        since = (self.record.status_at or self._clock.wall()) - self.windows.flush
        self.tenures, self.resting = [Tenure(self.record.session_id, since)], False

    def set_back(self, seconds: float) -> None:
        self.began, self.horizon = self.began - seconds, self.horizon - seconds
        for tenure in self.tenures:
            tenure.set_back(seconds)
        if self.work:
            self.work.clock.set_back(seconds)

    def lose_record(self, *, watched: bool = True) -> None:
        """Where we can probe the process this means nothing yet: another program may have deleted the file."""
        if not self.lineage:
            self.go("vanished", watched=watched)
        if self.swept_at is None:
            self.swept_at = self._clock.now() - (0 if watched else self.windows.flush)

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
            self.presence = Presence(self.record.status, self._clock.now(), how)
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
            "tmux": record.tmux,
        }
        path = self.claude.record(record.pid) if record.pid else None
        return Stamp(
            now=self._clock.now(),
            wall=self._clock.wall(),
            who=who,
            record=path,
            gone_at=self.gone_at,
            started_at=record.started_at or 0,
        )

    def presence_for_clock(self) -> Presence:
        return replace(self.presence, entrypoint=self.record.entrypoint, status_at=self.record.status_at)

    def status_findings(self) -> tuple[list[Finding], float]:
        """`session.started` or `session.status` if one is due, and when to ask again."""
        unchanged = self.told == (self.presence.status, self.record.reason) and not (self.wrapped or self.scanners)
        if unchanged or (self.told and self.presence.gone):
            return [], math.inf
        now = self._clock.now()
        signals = [self.wrapped, *(scanner.signal for scanner in self.scanners)]
        runs_open = bool(self.work and self.work.clock.open_agents)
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
        self.over, cost = True, self.work.clock.cost_usd if self.work else None
        return Finding(SessionEnded(**self.stamp().fields(event_id("ended", self.id)), cost_usd=cost), self.gone_at)
