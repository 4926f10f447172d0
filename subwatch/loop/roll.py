"""The roll of one conversation's processes. It puts each one's start and end around the findings on its work."""

import functools
import math
from collections.abc import Iterator

from subwatch.clock.findings import Finding, HandedOn
from subwatch.clock.rulings import Stretch, Who
from subwatch.events import SessionSettled, event_id
from subwatch.loop.attendance import Attendance, Witnessed
from subwatch.loop.reading import Reading
from subwatch.results.index import Activity
from subwatch.results.publisher import Entry, Report
from subwatch.sources.seam import Surroundings


class Roll:
    def __init__(self, session_id: str, around: Surroundings, attendances: dict[str, Witnessed]) -> None:
        self._session_id = session_id
        self._around = around
        self._attendances = attendances
        self.unseen: dict[Attendance, Who] = {}
        """The processes that are known only by their lines, until they have ended. One for each entrypoint."""
        self._accounted_until = 0.0
        """The processes that have ended account for all that was written until then."""
        self._handed_on: HandedOn | None = None
        """The last stretch, if that has gone on in another conversation."""
        self.due = math.inf
        """When something may next be due, with nothing more written."""

    @property
    def present(self) -> list[Witnessed]:
        """The witnesses that are here, or that went from here and have yet to end."""
        around = self._around
        here = [each for each in around.witnesses.of(self._session_id) if each.session_id == self._session_id]
        for witness in here:
            if witness.id not in self._attendances:
                self._attendances[witness.id] = Witnessed(witness, around.clock, around.windows)
        return [attendance for each in here if not (attendance := self._attendances[each.id]).has_ended]

    def attendance_of(self, who: Who, written_at: float) -> Attendance:
        if who.witness_id and (who.witness_id in self._attendances or self.present):
            return self._attendances[who.witness_id]
        for attendance, known in self.unseen.items():
            if known.entrypoint == who.entrypoint:
                return attendance
        attendance = Attendance(event_id(self._session_id, who.entrypoint, written_at), self._around.clock)
        self.unseen[attendance] = who._replace(session_id=self._session_id)
        return attendance

    def note_settled(self, found: Finding) -> None:
        is_last = isinstance(found.work, Stretch) and found.work.followed_at == math.inf
        if isinstance(found.event, SessionSettled) and is_last and found.who.witness_id in self._attendances:
            self._attendances[found.who.witness_id].status.note_settled()

    def note_handed_on(self, handed_on: list[HandedOn], findings: list[Finding]) -> None:
        last = handed_on[-1] if handed_on else self._handed_on
        stretches = (found.work for found in findings if isinstance(found.work, Stretch))
        self._handed_on = None if last and any(each.position > last.position for each in stretches) else last

    def frame(self, reading: Reading, found: list[tuple[Attendance, Entry]], *, is_judged: bool) -> Report:
        """Without `is_judged`, the reading is still under way, and only statuses can be told."""
        self.due = math.inf
        stability = reading.stability
        written_at = reading.conversation.written_at if found or not self.present else 0.0
        at_work = {self.attendance_of(work.who, written_at) for work in stability.open_work}
        present: list[Attendance] = [*self.present]
        if is_judged and not (present or self.unseen) and written_at > self._accounted_until:
            self.attendance_of(reading.conversation.who(None), written_at)  # It came and went with no work.
        present += self.unseen
        last_entry = dict(found)
        quiet = [attendance for attendance in present if attendance not in last_entry]
        report = Report(self._session_id, is_current=reading.has_read_through)

        def begin(attendance: Attendance) -> None:
            if attendance in present and attendance.id not in report.activities:
                report.activities[attendance.id] = self._activity(attendance, reading, attendance in at_work)
                report.entries += self._opening(attendance, reading)

        def finish(attendance: Attendance) -> None:
            if attendance in present and _has_gone(attendance):
                if is_judged and attendance not in at_work:
                    self._end(attendance, reading, report, last_entry.get(attendance))
                else:
                    report.is_current = False

        for attendance in filter(_has_gone, quiet):
            begin(attendance)
            finish(attendance)
        for attendance, entry in found:
            begin(attendance)
            report.entries.append(entry)
            if entry is last_entry[attendance]:
                finish(attendance)
        for attendance in quiet:
            begin(attendance)
        return report

    def _who(self, attendance: Attendance, reading: Reading) -> Who:
        if isinstance(attendance, Witnessed):
            return reading.conversation.who(attendance.witness)
        return self.unseen[attendance]

    def _opening(self, attendance: Attendance, reading: Reading) -> Iterator[Entry]:
        who = self._who(attendance, reading)
        if isinstance(attendance, Witnessed):
            questions = functools.partial(reading.conversation.questions, attendance.witness)
            yield from attendance.update(who, reading.stability if reading.has_read_through else None, questions)
            self.due = min(self.due, math.inf if attendance.witness.gone else attendance.status.due)
        else:
            yield from attendance.start(who)

    def _activity(self, attendance: Attendance, reading: Reading, is_at_work: bool) -> Activity:
        if not isinstance(attendance, Witnessed):
            return Activity(self._session_id, 0.0, busy=is_at_work)
        witness = attendance.witness
        # A whole turn can pass before its lines are flushed, or read.
        turn_shown_by = witness.changed_at + self._around.windows.idle
        may_have_worked = self._around.clock.now() < turn_shown_by and not attendance.status.has_settled
        if may_have_worked:
            self.due = min(self.due, turn_shown_by)
        says_working = witness.sighting.status == "working" and not attendance.status.has_settled
        is_busy = is_at_work or may_have_worked or says_working or not reading.has_read_through
        is_onlooker = self._around.clock.now() >= witness.prompt_due
        if not is_onlooker and not witness.sighting.prompted:
            self.due = min(self.due, witness.prompt_due)
        return Activity(
            self._session_id, witness.began, is_busy, reading.stability.is_answered, is_onlooker=is_onlooker
        )

    def _end(self, attendance: Attendance, reading: Reading, report: Report, last_entry: Entry | None) -> None:
        clock = self._around.clock
        written_at = min(reading.conversation.written_at, clock.wall())
        if isinstance(attendance, Witnessed):
            witness = attendance.witness
            left_at = witness.gone_at or max(written_at, witness.sighting.status_at or 0, witness.began)
        elif self.present:  # What was written last may be that other's.
            left_at = last_entry.work.ended_at if last_entry and last_entry.work else 0.0
        else:
            left_at = written_at
            # A question can come between the moment when a process clears its traces and its last lines.
            still_to_wait = written_at + self._around.windows.flush - clock.wall()
            if not attendance.is_announced and still_to_wait > 1e-3:
                self.due = min(self.due, clock.now() + still_to_wait)
                return
        who = self._who(attendance, reading)
        goes_on_in = self._handed_on.session_id if self._handed_on else None
        report.entries.append(attendance.end(who, reading.conversation.cost_usd, left_at, goes_on_in))
        began = report.activities[attendance.id].began
        report.activities[attendance.id] = Activity(self._session_id, began, busy=False, left_at=left_at)
        self._accounted_until = max(self._accounted_until, left_at, reading.conversation.written_at)
        self.unseen.pop(attendance, None)


def _has_gone(attendance: Attendance) -> bool:
    return not isinstance(attendance, Witnessed) or attendance.witness.gone is not None
