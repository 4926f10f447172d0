"""Where did a process go on, when it left a conversation with work open?

| The switch                     | Is named by                                                                       |
| Any                            | A witness that saw it                                                             |
| A move to the background       | The old transcript's last line                                                    |
| /branch, or an accepted plan   | The new transcript's first line                                                   |
| /clear                         | A subagent or task of the old session, or the process's first id, in the new one  |
| /clear, with no reply after it | The new session's totals, which start at the millisecond where the old ones end   |
| /resume                        | A subagent's next line or its notice. Until one comes, only the process's record  |

Where nothing else names it, both sides must give the same instant, to within 5 ms. Other times only say where to look.
"""

import math
import re
from collections.abc import Collection
from typing import NamedTuple

from subwatch.sources.claude.files.catalog import Catalog, exists
from subwatch.sources.claude.files.origins import SWITCH_SLACK, Opening, Origins, Steps
from subwatch.sources.claude.files.paths import SessionFiles
from subwatch.sources.claude.files.switches import has_beginning
from subwatch.sources.claude.files.trails import traces
from subwatch.sources.claude.lines.fields import fields_of
from subwatch.sources.claude.processes.records import Records
from subwatch.sources.claude.rules.departures import Departure
from subwatch.sources.values import timestamp
from subwatch.sources.witness import Sighting, Witnesses
from subwatch.system.files import ignoring_unreadable, modified_at
from subwatch.system.tail import Tail

_NEAR = 5.0
"""A /clear is written within this time of the totals that it causes."""
_SAME_MOMENT = 0.005
_NOT_LOST = rb"(?!.{0,1000}<status>stopped</status>[^<]{0,4}<summary>[^<]{0,1000}previous session)"
"""A notice that the work was lost comes from a later process, so it shows no switch."""


class Successor(NamedTuple):
    session_id: str
    at: float


class Successors:
    def __init__(self, catalog: Catalog, origins: Origins, records: Records, witnesses: Witnesses) -> None:
        self._catalog = catalog
        self._origins = origins
        self._records = records
        self._witnesses = witnesses

    def find(self, files: SessionFiles | None, departure: Departure, came_at: float) -> Steps[Successor | None]:
        """None if it has exited, for all that we can tell. `came_at` is when it last switched to this conversation."""
        successor = yield from self._find(files, departure, came_at)
        # A process leaves after it came and before the next one writes. So no work can go round in a circle.
        return successor if successor and came_at < successor.at <= departure.until + SWITCH_SLACK else None

    def has_missed_one(self, files: SessionFiles | None, departure: Departure, found: Successor | None) -> Steps[bool]:
        """Did one of its subagents write in yet another session, before it came to the one that we have found?"""
        if not (files and departure.wrote_totals):
            return False
        left_at = max(departure.totals_at, departure.last_line_at)
        entered, until = found or (None, math.inf)
        later = yield from traces(self._catalog, files, departure.agent_ids, left_at)
        return any(trace.at <= until and trace.files.session_id != entered for trace in later)

    def _find(self, files: SessionFiles | None, departure: Departure, came_at: float) -> Steps[Successor | None]:
        process = departure.process
        # We may have yet to hear of the files that it has made since it left.
        left_by = max(process.gone_at, modified_at(files.transcript) if files else 0)
        self._catalog.expire_if_before(left_by + SWITCH_SLACK)
        named = (yield from self._named(files, departure, came_at)) if files else None
        if process.entered:
            # A witness dates a switch best. But it misses one that the next has followed at once.
            seen = Successor(process.entered, process.gone_at)
            is_earlier_one = named and (named.session_id != seen.session_id or named.at < seen.at - SWITCH_SLACK)
            return named if is_earlier_one else seen
        if named or files is None:
            return named
        if process.gone == "switched":  # We saw it come here again, so it has been away.
            return Successor(files.session_id, process.gone_at)
        return self._as_recorded(files, departure)

    def _named(self, files: SessionFiles, departure: Departure, came_at: float) -> Steps[Successor | None]:
        if departure.was_killed and not departure.is_mid_turn:
            return None
        new = yield from self._new_session(files, departure, came_at)
        if departure.was_killed:
            return new  # If that carries out this turn's plan, it was some earlier process that was killed.
        moved = departure.gap.moved_to
        if moved and moved.session_id != files.session_id and moved.place.at <= departure.until:
            # It may have left by another switch, and come back with no work before the move.
            had_left_before = new is not None and new.session_id != moved.session_id and new.at < moved.place.at
            if not had_left_before:
                return Successor(moved.session_id, moved.place.at) if self._has_started(moved.session_id) else None
        return (yield from self._resumed_session(files, departure, new)) or new

    def _has_started(self, session_id: str) -> bool:
        has_process = self._witnesses.of(session_id) or self._records.of_session(session_id)
        return bool(has_process) or any(map(exists, self._catalog.find(session_id)))

    # A session that began with the switch

    def _new_session(self, files: SessionFiles, departure: Departure, came_at: float) -> Steps[Successor | None]:
        own_start = yield from self._origins.began_at(files)
        work_began_at = max(came_at, departure.began_at, own_start)
        if came_at == -math.inf:
            work_began_at = max(work_began_at, _strangers_wrote_at(files, departure))
        left_at = max(departure.last_line_at, departure.totals_at)
        ranked: list[tuple[bool, float, Successor]] = []
        for other in self._written_since(files, departure):
            if (yield from self._continues(files, other, departure)):
                at = yield from self._origins.began_at(other)
                if at > work_began_at and _is_in_gap(departure, at) and not _goes_with_later_totals(departure, at):
                    # The time that we infer for the totals is too early if the session had been resumed.
                    successor = Successor(other.session_id, max(at, departure.totals_at))
                    opening = self._origins.opening(other)
                    may_have_been_resumed = opening is not None and not opening.shows_switch
                    ranked.append((may_have_been_resumed, abs(at - left_at), successor))
            yield
        return min(ranked)[-1] if ranked else None

    def _continues(self, files: SessionFiles, other: SessionFiles, departure: Departure) -> Steps[bool]:
        opening = self._origins.opening(other)
        if opening and opening.came_from:
            return opening.came_from == files.session_id and (yield from self._could_follow(other, opening, departure))
        if opening and opening.is_cleared and not (yield from self._could_follow(other, opening, departure)):
            return False
        if departure.runs and (shared := self._catalog.agents_of(other).intersection(departure.agent_ids)):
            # One that began there has come from there, or is a child that was launched there.
            return any(has_beginning(files, [each]) or not has_beginning(other, [each]) for each in shared)
        if opening and opening.is_cleared:
            return (yield from self._began_by_its_clear(files, other, opening, departure))
        return False

    def _could_follow(self, other: SessionFiles, opening: Opening, departure: Departure) -> Steps[bool]:
        """A session that starts from a plan follows an open turn, and one that starts from a command a finished turn.

        A fork follows neither: it only repeats how its original began.
        """
        if opening.carries_out_plan != departure.is_mid_turn and not departure.gap.moved_to:
            return False
        copy = yield from self._origins.copy(other)
        return not copy.is_fork and departure.log.may_be_by(copy.entrypoint if copy.originals else opening.entrypoint)

    def _began_by_its_clear(
        self, files: SessionFiles, other: SessionFiles, opening: Opening, departure: Departure
    ) -> Steps[bool]:
        is_far = departure.totals_at and departure.time_from_totals(opening.at) >= _NEAR
        if is_far or not _is_in_gap(departure, opening.at):
            return False
        if opening.counted_from and departure.time_from_totals(opening.counted_from) < _SAME_MOMENT:
            return True
        own = self._origins.opening(files)
        copy = yield from self._origins.copy(files)
        first_id = own.started_as if own and not copy.is_fork else None  # A fork's first reply is another process's.
        if opening.started_as and opening.started_as in (files.session_id, first_id):
            return True
        task_ids = [*departure.agent_ids, *(launch.task for launch in departure.standing)]
        return (yield from _last_notice_at(other, task_ids)) > departure.last_line_at

    # A session that was there before

    def _resumed_session(
        self, files: SessionFiles, departure: Departure, new: Successor | None
    ) -> Steps[Successor | None]:
        """After /resume, a subagent's later lines go to the resumed session's folder, or else only its notice does.

        If the work has also turned up in a `new` session, it may have been in the resumed one first.
        """
        until = new.at if new else departure.until
        left_at = departure.left_at
        later = yield from traces(self._catalog, files, departure.agent_ids if departure.totals_at else (), left_at)
        for other in dict.fromkeys(trace.files for trace in later if trace.at <= until):
            resumed = yield from self._as_it_was_at(other, left_at)
            if resumed and resumed.session_id != files.session_id:
                return Successor(resumed.session_id, left_at)
        for other in self._written_since(files, departure) if departure.lived_on and not new else ():
            noticed_at = yield from _last_notice_at(other, departure.lived_on)
            if noticed_at > departure.last_line_at and noticed_at > (yield from self._origins.copy(other)).until:
                resumed = yield from self._as_it_was_at(other, left_at)
                if resumed and resumed.session_id != files.session_id:
                    return Successor(resumed.session_id, left_at)
        return None

    def _as_it_was_at(self, files: SessionFiles, at: float) -> Steps[SessionFiles | None]:
        """Only a session that was there could be resumed. For a later one, find that from which it came, if it says."""
        seen = []
        session: SessionFiles | None = files
        while session and session not in seen:
            if (yield from self._origins.began_at(session)) <= at:
                return session
            seen.append(session)
            opening = self._origins.opening(session)
            session = self._catalog.first(opening.came_from) if opening and opening.came_from else None
        return None

    def _as_recorded(self, files: SessionFiles, departure: Departure) -> Successor | None:
        """A record says when its process came to the session that it is in."""
        if departure.was_killed or departure.is_mid_turn or not departure.wrote_totals:
            return None
        for record in self._records.all():
            came_at = record.session_since or -math.inf
            if came_at <= departure.last_line_at or record.entrypoint != departure.process.entrypoint:
                continue
            if record.session_id == files.session_id:
                if _has_brought_back(record, departure):
                    return Successor(record.session_id, came_at)
            elif departure.time_from_totals(came_at) < _SAME_MOMENT:
                return Successor(record.session_id, came_at)
        return None

    def _written_since(self, files: SessionFiles, departure: Departure) -> list[SessionFiles]:
        since = departure.last_line_at - SWITCH_SLACK
        return [other for other in self._catalog.neighbours(files) if self._catalog.written_at(other) >= since]


def _is_in_gap(departure: Departure, at: float) -> bool:
    """Is this time between its last line and the next process's first?"""
    return departure.last_line_at - SWITCH_SLACK <= at <= departure.until


def _strangers_wrote_at(files: SessionFiles, departure: Departure) -> float:
    """If the oldest of its subagents began in another session, their lines alone show when their process was here."""
    own = files.session_id  # Each of a session's paths holds its id.
    oldest = min((run.first_turn.first for run in departure.runs), key=lambda line: line.at, default=None)
    if oldest is None or own in oldest.file:
        return -math.inf
    last_lines = (run.last_turn.last for run in departure.runs)
    return max((line.at for line in last_lines if own in line.file), default=-math.inf)


def _goes_with_later_totals(departure: Departure, at: float) -> bool:
    """More totals follow its own, and a switch at this time goes with the last of them."""
    if not (departure.is_last and departure.log.are_totals_repeated):
        return False
    return abs(at - departure.log.totals_file_time) < min(SWITCH_SLACK, abs(at - departure.totals_at))


def _has_brought_back(record: Sighting, departure: Departure) -> bool:
    """It has been elsewhere and has come back, and its work shows that it is the process that left."""
    if departure.gap.is_outlived and not departure.agent_ids:
        return (record.session_since or math.inf) <= departure.until  # Its shell or monitor has reported here since.
    status_at = record.status_at or math.inf
    if departure.agent_ids:
        return record.status == "working" and status_at < departure.last_line_at
    return record.status == "background" and departure.last_line_at <= status_at < departure.left_at


def _last_notice_at(files: SessionFiles, task_ids: Collection[str]) -> Steps[float]:
    """When this session was last given a notice about one of these. An old one may be history that it copied."""
    any_id = "|".join(map(re.escape, task_ids))
    notice = re.compile(f"<task-id>(?:{any_id})</task-id>".encode() + _NOT_LOST)
    latest = -math.inf
    with ignoring_unreadable():
        for chunk in Tail(files.transcript).chunks() if task_ids else ():
            lines = chunk.lines() if notice.search(chunk.data) else ()
            latest = max([latest, *(_time_of(line) for _, line in lines if notice.search(line))])
            yield
    return latest


def _time_of(line: bytes) -> float:
    fields = fields_of(line)
    return (fields and timestamp(fields.timestamp)) or math.inf
