"""Rescan one conversation: have it read and judged, ask which findings are news, and report to the publisher."""

import math
from dataclasses import dataclass, replace

from subwatch.clock.findings import Finding, Judgement
from subwatch.clock.stability import StabilityClock
from subwatch.events import NAMED_FROM_CONVERSATION, SubagentCompleted
from subwatch.loop.attendance import Attendance, Attendances
from subwatch.loop.keys import Keys
from subwatch.loop.reading import Reading
from subwatch.loop.roll import Roll
from subwatch.results.news import News
from subwatch.results.publisher import Entry, Publisher, Report
from subwatch.sources.seam import Source, Surroundings


@dataclass(frozen=True, kw_only=True)
class Shared:
    """What the followers of one source have in common."""

    source: Source
    around: Surroundings
    publisher: Publisher
    keys: Keys
    attendances: Attendances
    down_until: float
    """What happened before this time happened while no watcher ran."""


class Follower:
    def __init__(self, session_id: str, shared: Shared, horizon: float) -> None:
        self.session_id = session_id
        self.shared = shared
        self.news = News(horizon, shared.publisher.was_started)
        self.roll = Roll(session_id, shared.around, shared.attendances)
        self.reading: Reading | None = None
        self.holds = 0
        """How many questions are about it. While there is one, it is read even if its events are not sent."""
        self.owes_verdict = True
        """It has yet to be read, or a process that has gone still has work with no verdict."""
        self.was_just_left = False
        """A process has switched away, and it has yet to be judged since."""
        self.is_busy = True
        """It has work with no verdict, or may have."""
        self.successors: list[str] = []
        """The conversations to which it has just handed a stretch on. The loop takes these, and opens them."""

    @property
    def stability(self) -> StabilityClock | None:
        """Its clock, once that has been shown all that was written before we came."""
        return self.reading.stability if self.reading and self.reading.has_read_through else None

    @property
    def is_attended(self) -> bool:
        return any(not attendance.witness.gone for attendance in self.roll.present)

    @property
    def is_dormant(self) -> bool:
        """Nothing more will come of it, unless a process takes it up or a question is asked."""
        return not (self.is_busy or self.roll.unseen or self.is_attended)

    @property
    def may_write(self) -> bool:
        """Is it at work, and not merely waiting for a person or keeping a shell open?"""
        statuses = (attendance.witness.sighting.status for attendance in self.roll.present)
        return bool(self.stability and self.stability.runs) or any(
            each not in ("blocked", "background") for each in statuses
        )

    @property
    def folders(self) -> dict[str, int]:
        """Those whose events matter. With no process there, none do."""
        return self.reading.conversation.folders if self.reading and self.is_attended else {}

    def reset(self) -> None:
        """Read it from its start at the next rescan. The publisher drops what is found twice."""
        if self.reading:
            self.shared.source.close(self.session_id)
        self.reading = None
        self.owes_verdict = self.is_busy = True

    def note_switch_away(self) -> None:
        self.was_just_left = self.reading is not None

    def recover(self) -> None:
        """A rescan has failed, and what it was reading is lost."""
        self.reset()
        self.shared.publisher.add_report(Report(self.session_id, is_current=False))

    def rescan(self, *, everything: bool) -> float | None:
        """Returns when to rescan next, or None if there is more to read at once."""
        shared = self.shared
        may_yet_get_key = not shared.keys.inherit(self.session_id)
        if self.reading is None:
            if not (self.holds or may_yet_get_key or shared.publisher.sends(self.session_id)):
                self.owes_verdict = self.is_busy = False
                shared.publisher.add_report(Report(self.session_id, is_current=False))
                return math.inf
            conversation = shared.source.open(self.session_id)
            self.reading = Reading(self.session_id, conversation, shared.around)
        elif everything:
            self.reading.look(everything=True)
        judgement = self.reading.advance()
        self._report(self.reading, judgement)
        return None if judgement is None else min(judgement.deadline, self.roll.due)

    def _report(self, reading: Reading, judgement: Judgement | None) -> None:
        findings = judgement.findings if judgement else reading.backlog_findings(self.news.precedes_all_news)
        written_at = reading.conversation.written_at if findings else 0.0
        found = [self._entry(finding, written_at) for finding in findings]
        self.roll.note_handed_on(judgement.handed_on if judgement else [], findings)
        is_judged = judgement is not None and not judgement.is_partial
        report = self.roll.frame(reading, found, is_judged=is_judged)
        report.handed_on = judgement.handed_on if judgement else []
        if is_judged:
            self.was_just_left = False
            for stretch, _ in reading.stability.stretches:
                self.news.note_open(stretch, has_looked=reading.stability.has_looked)
        for handed_on in report.handed_on:
            self.shared.keys.pass_on(self.session_id, handed_on.session_id)
            self.successors.append(handed_on.session_id)
        self.owes_verdict = not report.is_current
        has_open_work = bool(reading.stability.stretches or reading.stability.runs)
        self.is_busy = self.owes_verdict or has_open_work or any(each.busy for each in report.activities.values())
        self.shared.publisher.add_report(report)
        self._save(report)

    def _entry(self, found: Finding, written_at: float) -> tuple[Attendance, Entry]:
        attendance = self.roll.attendance_of(found.who, written_at)
        self.roll.note_settled(found)
        event = found.event
        is_news = self.news.admit(found, was_missed=attendance.was_missed)
        if is_news and found.at < self.shared.down_until and isinstance(event, SubagentCompleted):
            is_news = not self.shared.publisher.was_sent_as_another_run(event)
        if is_news and not attendance.is_announced:
            attendance.is_announced = not self.shared.publisher.was_sent(event)
        if is_news and (attendance.was_missed or found.at < self.shared.down_until):
            event = replace(event, caught_up=True)
        return attendance, Entry(event, is_news, attendance.id, found.work)

    def _save(self, report: Report) -> None:
        """Keep the journal's notes on the witnesses in step with their events."""
        shared = self.shared
        if not (shared.publisher.storage.keeps_events and shared.publisher.sends(self.session_id)):
            return
        for attendance in filter(None, map(shared.attendances.get, report.activities)):
            saved = attendance.to_save(self.news)
            if saved and not shared.publisher.keeps_conversation and shared.source.cli in NAMED_FROM_CONVERSATION:
                saved = replace(saved, sighting=replace(saved.sighting, name=None))
            if saved != attendance.saved:
                attendance.saved = shared.publisher.changes.processes[shared.source.folder, attendance.id] = saved
