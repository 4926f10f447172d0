"""The roll of one conversation's processes. It puts each one's start and end around the findings on its work."""

import functools
import math
from collections.abc import Iterator, Sequence

from subwatch.clock.findings import Finding, HandedOn
from subwatch.clock.rulings import Stretch, Who
from subwatch.events import SessionSettled, event_id
from subwatch.loop.attendance import Attendance, Attendances, Unseen, Witnessed
from subwatch.loop.reading import Reading
from subwatch.results.index import Activity
from subwatch.results.publisher import Entry, Report
from subwatch.sources.seam import Surroundings

_NO_TIME = 1e-3
"""A wait that is shorter than this is only a rounding error."""


class Roll:
    """Knows which processes are in one conversation, and tells when each has started, changed and ended."""

    def __init__(self, session_id: str, around: Surroundings, attendances: Attendances) -> None:
        self._session_id = session_id
        self._around = around
        self._attendances = attendances
        self.unseen: list[Unseen] = []
        """The processes that are known only by their lines, until they have ended. One for each entrypoint."""
        self._accounted_until = 0.0
        """The processes that have ended account for all that was written until then."""
        self._first_ended_at = math.inf
        """Of all its stretches."""
        self._handed_on: HandedOn | None = None
        """The last stretch, if that has gone on in another conversation."""
        self.due = math.inf
        """When something may next be due, with nothing more written."""

    @property
    def present(self) -> list[Witnessed]:
        """The witnesses that are here, or that went from here and have yet to end."""
        here = (each for each in self._around.witnesses.of(self._session_id) if each.session_id == self._session_id)
        return [attendance for attendance in map(self._attendances.of, here) if not attendance.has_ended]

    def attendance_of(self, who: Who, written_at: float) -> Attendance:
        """The process that some work is told under: its witness, or else an unseen one with its entrypoint."""
        if who.witness_id and (witnessed := self._witnessed(who.witness_id)):
            return witnessed
        for unseen in self.unseen:
            if unseen.entrypoint == who.entrypoint:
                return unseen
        process_id = event_id(self._session_id, who.entrypoint, written_at)
        unseen = Unseen(process_id, self._around.clock, who._replace(session_id=self._session_id))
        self.unseen.append(unseen)
        return unseen

    def _witnessed(self, witness_id: str) -> Witnessed | None:
        """It may have left for another conversation, or be so new that it has no attendance yet."""
        return self._attendances.get(witness_id) or next((each for each in self.present if each.id == witness_id), None)

    def note_settled(self, found: Finding) -> None:
        is_last_stretch = isinstance(found.work, Stretch) and found.work.followed_at == math.inf
        attendance = self._attendances.get(found.who.witness_id or "")
        if isinstance(found.event, SessionSettled):
            self._first_ended_at = min(self._first_ended_at, found.event.ended_at.timestamp())
            if attendance and is_last_stretch:
                attendance.status.note_settled()

    def note_handed_on(self, handed_on: list[HandedOn], findings: list[Finding]) -> None:
        """Remember the stretch that was handed on last, until a later one is found here."""
        last = handed_on[-1] if handed_on else self._handed_on
        stretches = (found.work for found in findings if isinstance(found.work, Stretch))
        is_followed = last is not None and any(stretch.position > last.position for stretch in stretches)
        self._handed_on = None if is_followed else last

    # Framing

    def frame(self, reading: Reading, found: list[tuple[Attendance, Entry]], *, is_judged: bool) -> Report:
        """Put each process's start before its first finding, and if it has gone, its end after its last.

        Say that A did a job and exited, and B has resumed the conversation and done another. The report is then:
        A started, settled, A ended, B started, settled.

        Without `is_judged`, the reading is still under way, so no process can end.
        """
        self.due = math.inf
        written_at = reading.conversation.written_at if found or not self.present else 0.0
        at_work = {self.attendance_of(work.who, written_at) for work in reading.stability.open_work}
        has_unexplained_lines = not (self.present or self.unseen) and written_at > self._accounted_until
        if is_judged and has_unexplained_lines:  # A process came and went with no work.
            self.attendance_of(reading.conversation.who(None), written_at)
        on_roll: list[Attendance] = [*self.present, *self.unseen]

        report = Report(self._session_id, is_current=reading.has_read_through)
        last_entries = dict(found)
        for attendance, entry in _in_order_of_telling(on_roll, found):
            is_on_roll = attendance in on_roll  # Otherwise it has ended already, or is now in another conversation.
            if is_on_roll and attendance.id not in report.activities:
                report.activities[attendance.id] = self._activity(attendance, reading, attendance in at_work)
                report.entries += self._opening(attendance, reading)
            if entry:
                report.entries.append(entry)
            if is_on_roll and attendance.has_gone and entry is last_entries.get(attendance):
                if is_judged and attendance not in at_work:
                    self._end(attendance, reading, report, entry)
                else:
                    report.is_current = False  # It still owes a verdict.
        return report

    def _opening(self, attendance: Attendance, reading: Reading) -> Iterator[Entry]:
        """Its start and its changes of status, as far as they have yet to be told."""
        who = attendance.who(reading.conversation)
        if not isinstance(attendance, Witnessed):
            yield from attendance.start(who)
            return
        questions = functools.partial(reading.conversation.questions, attendance.witness)
        yield from attendance.update(who, reading.stability if reading.has_read_through else None, questions)
        if not attendance.has_gone:
            self._come_back_at(attendance.status.due)

    def _activity(self, attendance: Attendance, reading: Reading, is_at_work: bool) -> Activity:
        if not isinstance(attendance, Witnessed):
            return Activity(self._session_id, began=0.0, busy=is_at_work)
        witness = attendance.witness
        now = self._around.clock.now()
        # A whole turn can pass before its lines are flushed, or read.
        turn_shown_by = witness.changed_at + self._around.windows.idle
        may_have_worked = now < turn_shown_by and not attendance.status.has_settled
        if may_have_worked:
            self._come_back_at(turn_shown_by)
        is_onlooker = now >= witness.prompt_due
        has_resumed = self._handed_on is not None or self._first_ended_at < witness.began
        if has_resumed and not is_onlooker:
            self._come_back_at(witness.prompt_due)
        says_working = witness.sighting.status == "working" and not attendance.status.has_settled
        return Activity(
            self._session_id,
            began=witness.began,
            busy=is_at_work or may_have_worked or says_working or not reading.has_read_through,
            answered=reading.stability.is_answered,
            is_onlooker=is_onlooker,
        )

    def _end(self, attendance: Attendance, reading: Reading, report: Report, last_entry: Entry | None) -> None:
        """Add its `session.ended` to the report, unless it may yet write its last lines."""
        clock = self._around.clock
        written_at = min(reading.conversation.written_at, clock.wall())
        if isinstance(attendance, Witnessed):
            witness = attendance.witness
            left_at = witness.gone_at or max(written_at, witness.sighting.status_at or 0, witness.began)
        elif self.present:  # What was written last may be that other process's.
            left_at = last_entry.work.ended_at if last_entry and last_entry.work else 0.0
        else:
            left_at = written_at
            # A question can come between the moment when a process clears its traces and its last lines.
            still_to_wait = written_at + self._around.windows.flush - clock.wall()
            if not attendance.is_announced and still_to_wait > _NO_TIME:
                self._come_back_at(clock.now() + still_to_wait)
                return
        who = attendance.who(reading.conversation)
        goes_on_in = self._handed_on.session_id if self._handed_on else None
        report.entries.append(attendance.end(who, reading.conversation.cost_usd, left_at, goes_on_in))
        began = report.activities[attendance.id].began
        report.activities[attendance.id] = Activity(self._session_id, began, busy=False, left_at=left_at)
        self._accounted_until = max(self._accounted_until, left_at, reading.conversation.written_at)
        if isinstance(attendance, Unseen):
            self.unseen.remove(attendance)

    def _come_back_at(self, time: float) -> None:
        self.due = min(self.due, time)


def _in_order_of_telling(
    on_roll: Sequence[Attendance], found: Sequence[tuple[Attendance, Entry]]
) -> list[tuple[Attendance, Entry | None]]:
    """The findings, in their order. A process with none comes before them if it has gone, and otherwise after."""
    with_findings = {attendance for attendance, _ in found}
    quiet = [attendance for attendance in on_roll if attendance not in with_findings]
    gone = [(attendance, None) for attendance in quiet if attendance.has_gone]
    still_here = [(attendance, None) for attendance in quiet if not attendance.has_gone]
    return [*gone, *found, *still_here]
