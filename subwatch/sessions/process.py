"""One CLI process, from its first sighting to `session.ended`."""

import math
from dataclasses import replace
from enum import Enum, auto
from typing import Any, Literal

from subwatch.events import event_id
from subwatch.sessions.ownership import Holder, Share, Span, compete
from subwatch.sources.claude.files.glance import JUST_AFTER
from subwatch.sources.claude.files.paths import ClaudeDir
from subwatch.sources.claude.lines.evidence import Record
from subwatch.sources.claude.processes.records import identity
from subwatch.sources.claude.rules import Presence
from subwatch.system.process import Process
from subwatch.system.time import Clock


class Phase(Enum):
    """
    RUNNING ⇄ UNLISTED ─► EXITED ───┐     UNLISTED: it runs, but its record is gone.
       │ ⇅                          │     VANISHED: its record is gone, and we cannot ask whether it runs.
       │ VANISHED ──────────────────┼─► ENDED: all its work has a verdict.
       └─► KILLED ──────────────────┘     KILLED: it is gone, and has left its record behind.
    """

    RUNNING = auto()
    UNLISTED = auto()
    VANISHED = auto()
    EXITED = auto()
    KILLED = auto()
    ENDED = auto()


class Role(Enum):
    WATCHED = auto()
    """We have seen it run."""
    MISSED = auto()
    """It came and went unseen, since we began to watch. Its events are sent if one is a new ending or command."""
    RECALLED = auto()
    """It is history, and is read only to answer a question."""


_HOW_GONE: dict[Phase, Literal["exited", "killed", "vanished"]] = {
    Phase.EXITED: "exited",
    Phase.KILLED: "killed",
    Phase.VANISHED: "vanished",
}


class CliProcess:
    """Only the registry calls the methods that change it, `note_reading` aside."""

    def __init__(self, claude: ClaudeDir, record: Record, role: Role, clock: Clock, *, written_at: float = 0.0) -> None:
        self.claude, self.record, self.role, self._clock = claude, record, role, clock
        self.id = event_id(*identity(record), record.started_at, record.pid is None and record.session_id)
        # A wall clock that was set back leaves `startedAt` in the future.
        self.began = min(record.started_at or 0, record.status_at or math.inf, clock.wall())
        since = min(record.session_since or self.began, clock.wall())
        self.claims: tuple[Span, ...] = (Span(record.session_id, since, entrypoint=record.entrypoint),)
        """The session ids that it has held, oldest first."""
        self.spans: tuple[Span, ...] = ()
        """The lines that are its own."""
        self.lineage: list[Process] = []
        """The process and its ancestors, if we could probe it."""
        self.key: str | None = None
        self.origin: str | None = None
        """The id of its transcript's first line, which a fork shares."""
        self.seen_gone_at: float | None = None
        """When we saw it go, on the wall clock."""
        self.gone_at = 0.0
        """The time to give the endings that its exit or death brings about. Zero if we were not there."""
        self.status_changed_at = -math.inf
        """When we last saw its status change, in awake time."""
        self.next_prompt_at = 0.0
        """If it was killed at work, when its session was next prompted."""
        self.was_read = False
        self.was_killed = False
        self.was_only_open = False
        """It is gone, and its session has had no prompt since it came."""
        self._phase, self._phase_since = Phase.RUNNING, clock.now()
        self._status_since = clock.now()
        if record.status != "working" and record.status_at:  # It need not hold again for as long as it has already.
            self._status_since -= max(0.0, clock.wall() - record.status_at)
        self._last_written = 0.0
        self._work: tuple[float, float] | None = None
        self.last_line_at, self._is_unsettled = 0.0, False
        self._note_work(record.status_at or written_at or self.began, has_worked=False)

    @property
    def phase(self) -> Phase:
        return self._phase

    @property
    def is_gone(self) -> bool:
        return self._phase not in (Phase.RUNNING, Phase.UNLISTED)

    @property
    def session_ids(self) -> list[str]:
        """The last is its current one. One that has handed its work over still answers to that."""
        return [claim.session_id for claim in self.claims] or [self.record.session_id]

    @property
    def left_at(self) -> float:
        """When it went, as nearly as is known. An orderly exit writes a line, but a kill may be any time later."""
        return self.seen_gone_at or self._last_written

    def session_id_at(self, at: float) -> str:
        return next((claim.session_id for claim in self.claims if at <= claim.until), self.session_ids[-1])

    def fields(self) -> dict[str, Any]:
        """Those that every session event has."""
        record = self.record
        return {
            "session_id": self.session_ids[-1],
            "key": self.key,
            "name": record.name,
            "cwd": record.cwd,
            "entrypoint": record.entrypoint,
            "claude_dir": self.claude.path,
            "pid": record.pid,
            "tmux": record.tmux,
        }

    @property
    def record_path(self) -> str | None:
        return self.claude.record(self.record.pid) if self.record.pid else None

    def status_expires_at(self, flush: float) -> float:
        """A clean exit removes the record a moment early. If no exit follows, its status is known no longer."""
        return self._phase_since + flush if self._phase is Phase.UNLISTED else math.inf

    def presence(self, flush: float) -> Presence:
        record = self.record
        if self._clock.now() >= self.status_expires_at(flush):
            return Presence(None, self._phase_since, None, record.entrypoint)
        since = self._phase_since if self.is_gone else self._status_since
        return Presence(record.status, since, _HOW_GONE.get(self._phase), record.entrypoint, record.status_at)

    def restore(self, process_id: str, began: float, claims: tuple[Span, ...]) -> None:
        """More is known of it than its record says."""
        self.id, self.began, self.claims = process_id, began, claims
        self._work = self._work if self.record.pid else None

    def recalled(self) -> "CliProcess":
        """It has ended unread. This is the same process once more, as history."""
        again = CliProcess(self.claude, self.record, Role.RECALLED, self._clock)
        again.restore(self.id, self.began, self.claims)
        again.go(Phase.KILLED if self.was_killed else Phase.EXITED, last_written=self.left_at)
        again.lineage, again.seen_gone_at, again.gone_at = self.lineage, self.seen_gone_at, self.gone_at
        return again

    # Changes of phase

    def update(self, record: Record, *, unseen_since: float) -> None:
        """Its record has changed, or has come back."""
        old, self.record = self.record, record
        came_back = self._phase in (Phase.UNLISTED, Phase.VANISHED)
        if came_back:
            self._enter(Phase.RUNNING)
            self.seen_gone_at, self.gone_at = None, 0.0
        if came_back or (record.status, record.status_at) != (old.status, old.status_at):
            self._status_since = self.status_changed_at = self._clock.now()
            # Outside the terminal, which opens dialogs, a new `idle` in place of an old one means a whole turn.
            missed_turn = old.status == record.status == "idle" and record.entrypoint != "cli" and not came_back
            self._note_work(record.status_at or self._clock.wall(), has_worked=old.status == "working" or missed_turn)
        if record.session_id != old.session_id and self.claims:
            self._change_id(record, max(unseen_since, self.last_line_at, self.claims[-1].since))

    def lose_record(self) -> None:
        """Where we can probe the process this means nothing yet: another program may have deleted the file."""
        if self._phase is Phase.RUNNING and self.lineage:
            self._enter(Phase.UNLISTED)
        elif self._phase is Phase.RUNNING:
            self.go(Phase.VANISHED)

    def go(self, phase: Phase, *, last_written: float | None = None) -> None:
        """It is gone: just now, or else at some time after its transcript was `last_written`."""
        if not self.is_gone or (self._phase is Phase.VANISHED and phase is not Phase.VANISHED):
            self._enter(phase)
            self.was_killed = phase is Phase.KILLED
            if last_written is None:
                self.seen_gone_at = self.gone_at = self._clock.wall()
            else:
                self.date_exit(last_written)

    def date_exit(self, last_written: float) -> None:
        """It went unseen, and its transcript was last written at this time."""
        self._last_written = min(last_written, self.claims[-1].until) if self.claims else last_written
        self._phase_since = self._clock.now() - max(0.0, self._clock.wall() - self._last_written)

    def end(self) -> None:
        self._enter(Phase.ENDED)

    def close_spans(self) -> None:
        """What is written from now on is another's."""
        self.spans = tuple(replace(span, until=min(span.until, self._clock.wall() + JUST_AFTER)) for span in self.spans)

    def was_unlisted_for(self, seconds: float) -> bool:
        return self._phase is Phase.UNLISTED and self._clock.now() >= self._phase_since + seconds

    def _enter(self, phase: Phase) -> None:
        self._phase, self._phase_since = phase, self._clock.now()

    # Its part of the files

    def holder(self) -> Holder:
        work, has_record = self._work, self._phase in (Phase.RUNNING, Phase.KILLED)
        at_rest = self.record.status == "idle" or (self.record.status == "background" and not self.is_gone)
        if self.is_gone and (
            work or not (has_record or self.was_only_open)
        ):  # With its record went all news of a last turn.
            work_from, work_until = work or (self.began + JUST_AFTER,) * 2
            last_sign = max(work_from, self.record.status_at or 0, self.last_line_at)
            work = work_from, work_until if work_until < math.inf else last_sign
        return Holder(
            began=self.began if self.record.pid else None,
            claims=self.claims,
            work=work,
            at_rest=at_rest,
            gone=self.is_gone,
            has_record=has_record,
            next_prompt_at=self.next_prompt_at,
        )

    def take(self, share: Share) -> bool:
        """Returns whether that is a change."""
        changed = share != (self.claims, self.spans)
        self.claims, self.spans = share
        return changed

    def claim_from(self, since: float) -> None:
        """Its current id is its own only from this time on."""
        if self.claims:
            self.claims = (*self.claims[:-1], replace(self.claims[-1], since=max(since, self.claims[-1].since)))

    def claim_until(self, until: float) -> None:
        if self.claims and self.claims[-1].since < until < self.claims[-1].until:
            self.claims = (*self.claims[:-1], replace(self.claims[-1], until=until))

    def keep_out_of(self, ended: "CliProcess") -> None:
        """Another has ended. This one gets none of its spans, unless it worked on both sides."""
        for span in (span for span in ended.spans if self.claims and compete(span, self.claims[-1])):
            came_in_its_time = self.claims[-1].since < ended.last_line_at
            comes_later = came_in_its_time and self.spans[-1].since >= span.until if self.spans else self._work is None
            if comes_later and span.until < math.inf:
                self.claim_from(span.until)
            elif self.is_gone and self.spans and self.spans[-1].until <= span.since:
                self.claim_until(span.since)

    def note_prompt(self, at: float) -> None:
        """Its session was prompted then. If this process has changed its status since, that was its turn."""
        if self._work is None and at <= self._status_at:
            self._work = at, self._status_at

    def note_reading(self, last_line_at: float, *, is_unsettled: bool) -> None:
        """What its files have shown. Lines that are read after it has gone may be those of a later process."""
        self.was_read, self._is_unsettled = True, is_unsettled
        if not self.is_gone:
            self.last_line_at = last_line_at
            if self._work is None and self.spans and last_line_at > self.spans[-1].since:
                self._work = (self.record.status_at or last_line_at,) * 2

    def set_back(self, seconds: float) -> None:
        """The wall clock was set back, and the CLI's timestamps with it."""
        self.began, self.last_line_at = self.began - seconds, self.last_line_at - seconds
        self.claims, self.spans = (tuple(set_back(span, seconds) for span in old) for old in (self.claims, self.spans))
        self._work = self._work and (self._work[0] - seconds, self._work[1] - seconds)

    def _note_work(self, at: float, *, has_worked: bool) -> None:
        """Its status changed at this time."""
        record, work, self._status_at = self.record, self._work, at
        goes_on = work is not None and (work[1] == math.inf or self._is_unsettled)
        work_from = work[0] if work and goes_on else at
        if record.status not in ("idle", "background"):
            self._work = work_from, math.inf
        elif has_worked or record.prompted or self._is_unsettled:
            self._work = work_from, at
        elif work and work[1] == math.inf:
            self._work = None  # It was only starting.
        elif work:
            self._work = work_from, at

    def _change_id(self, record: Record, earliest: float) -> None:
        """A /clear or a /resume. Where the record does not say when, it was between our last look and now."""
        *earlier, left = self.claims
        claims = [*earlier, replace(left, until=record.session_since or self._clock.wall())]
        since = next((c.since for c in claims if c.session_id == record.session_id), record.session_since or earliest)
        others = (claim for claim in claims if claim.session_id != record.session_id)
        self.claims, self.origin = (*others, Span(record.session_id, since, entrypoint=record.entrypoint)), None


def set_back(span: Span, seconds: float) -> Span:
    return replace(span, since=span.since - seconds, until=span.until - seconds)
