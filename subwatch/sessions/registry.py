"""The processes of one Claude folder. Only the registry adds one, tells it what has become of it, and removes it."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterator

from subwatch.sessions.holders import Holders
from subwatch.sessions.keys import Keys
from subwatch.sessions.ownership import Span, compete
from subwatch.sessions.process import CliProcess, Phase, Role
from subwatch.sessions.sweep import Sweep
from subwatch.sessions.unseen import Unseen, ids_of, oldest_first
from subwatch.sources.claude.files import paths
from subwatch.sources.claude.files.catalog import Catalog
from subwatch.sources.claude.files.glance import opening_of
from subwatch.sources.claude.files.links import Links
from subwatch.sources.claude.files.paths import SessionFiles
from subwatch.sources.claude.lines.evidence import Record
from subwatch.sources.claude.processes.records import Change, Liveness, Records, identity
from subwatch.system.exits import Exits
from subwatch.system.process import Process
from subwatch.system.time import Clock
from subwatch.warnings import Warnings

_ENDED_KEPT = 32
_MISSED_A_STEP = 20
_LAST_WORDS = 2.0
"""A CLI exits within this time of removing its own record."""


class Registry:
    def __init__(
        self,
        catalog: Catalog,
        sweep: Sweep,
        keys: Keys,
        exits: Exits,
        warnings: Warnings,
        clock: Clock,
        wake: Callable[[], None],
    ) -> None:
        self.catalog, self.claude, self.sweep = catalog, catalog.claude, sweep
        self._keys, self._exits, self._clock, self._wake = keys, exits, clock, wake
        self.records = Records(self.claude, warnings)
        self.holders = Holders(catalog, sweep, clock)
        self._unseen = Unseen(catalog, self.holders, sweep, clock)
        self.active: dict[CliProcess, None] = {}
        self.ended: deque[CliProcess] = deque()
        """Those that ended last. Earlier ones are read again from their files when they are asked about."""
        self._by_pid: dict[int | None, list[CliProcess]] = {}
        self._looked_at = clock.wall()
        self._missed: Iterator[SessionFiles] | None = None
        self._changed: dict[CliProcess, bool] = {}
        self._unjudged: set[CliProcess] = set()
        """The missed processes that have yet to end. The journal does not have them, so a restart must find them."""
        self.has_caught_up = False
        """It has found every process that came and went before it was made."""

    def take_changed(self) -> dict[CliProcess, bool]:
        """The processes that need a rescan, and whether each has just gone idle."""
        self._share_files()
        changed, self._changed = self._changed, {}
        return changed

    # Finding out who is there

    @property
    def is_behind(self) -> bool:
        """There may be processes that we do not know of yet."""
        return bool(self.records.backlog or self.sweep.is_due or self._missed)

    def step(self) -> None:
        """A bounded piece of whatever is left to find out."""
        self._looked_at = self._clock.wall()
        if self.records.backlog:
            self._apply(self.records.read_batch())
        elif self._missed:
            self.read_new_records()  # A record comes before its transcript, so their writers may be alive.
            if len(list(itertools.islice(self._missed, _MISSED_A_STEP))) < _MISSED_A_STEP:
                self._missed = None
        elif self.sweep.is_due and (found := self.sweep.step()):
            self._missed = self._add_missed(found)
        self.has_caught_up |= not self.is_behind

    def note_up_to_date(self) -> None:
        if not self._unjudged:
            self.sweep.advance(self._clock.wall())

    def look_at_records(self) -> None:
        self.sweep.check_records()
        self.records.list_folder()
        self._apply(self.records.read_batch())

    def read_new_records(self) -> None:
        self._read_records(*self.records.unknown_pids())

    def record_changed(self, name: str) -> bool:
        """A file event named this file among the records. Returns whether it is one."""
        self.sweep.note_record_event()
        if pid := paths.record_pid(name):
            self._read_records(pid)
            if not self.records.has(pid):
                self.sweep.note_missing_record(pid, self._clock.now())
        return pid is not None

    def look_again(self, process: CliProcess) -> None:
        """Before a verdict, read the records that could change it: its own, and those of others on its session."""
        if process.is_gone:  # A record comes before its lines, so some of those just read may be a live process's.
            self.read_new_records()
        self._read_records(*(each.record.pid or 0 for each in self.holders.sharing(process) if not each.is_gone))
        self._share_files()

    def find_links(self, process: CliProcess) -> None:
        """Look again for the ids that lead to this process, or on from it."""
        self.holders.changed(process, needs_links=True)
        self._share_files()

    def _read_records(self, *pids: int) -> None:
        self._apply(list(filter(None, map(self.records.read, pids))))

    def _apply(self, changes: list[Change]) -> None:
        new = [(record, self.records.liveness(record)) for record in map(self._tell_processes, changes) if record]
        for record, liveness in sorted(new, key=lambda pair: pair[1] == "dead"):
            self._adopt(record, liveness)

    def _tell_processes(self, change: Change) -> Record | None:
        """Tell the processes that have had this pid. Returns the record if it is a first sighting of another."""
        record, is_new = change.record, change.first
        if record is None and not change.first:
            self.sweep.note_known_removal(change.pid, self._clock.now())
        for process in self._by_pid.get(change.pid, []).copy():
            old = process.record
            if record is None:
                process.lose_record()
                self._touch(process, needs_links=process.is_gone)
            elif identity(record) == identity(old):
                is_new = False
                process.update(record, unseen_since=self.sweep.seen_until)
                if record.session_id != old.session_id:
                    self.catalog.expire()  # Or the files of the id that it has left may be found after the new one's.
                went_idle = record.status == "idle" and old.status != "idle"
                self._touch(
                    process, needs_links=record.session_id != old.session_id or not process.spans, went_idle=went_idle
                )
            elif record.pid_domain == old.pid_domain:
                self.declare_gone(process, Phase.KILLED)  # Another process has its pid.
        return record if is_new else None

    # Adding

    def restore(
        self, process_id: str, record: Record, began: float, claims: tuple[Span, ...], key: str | None
    ) -> CliProcess:
        """A process that an earlier watcher announced."""
        process = CliProcess(self.claude, record, Role.WATCHED, self._clock)
        process.restore(process_id, began, claims)
        process.key = key
        self._bind(process, self.records.liveness(record))
        if not self._has_record(process) and process.lineage:
            process.lose_record()
        elif not self._has_record(process):
            process.go(Phase.VANISHED, last_written=self._unseen.last_written(process))
        return process

    def recall(self, files: SessionFiles, search: Links) -> None:
        """Add, as history, the processes that held a session or one linked to it, and whose lines nobody has read."""
        self.holders.learn(search.family(files))
        self._share_files()
        recorded = [each for known in ids_of(files, search.family(files)) for each in self._left_behind(known)]
        for process in self._unseen.history(files, search, recorded):
            self._add(process)

    def _adopt(self, record: Record, liveness: Liveness) -> None:
        self._exits.read_descriptors()  # It may go on from a process that has just left for the background.
        for earlier in self.holders.of(record.session_id):  # It may have been killed a moment ago, for this retry.
            self._exits.probe_one(earlier)
        written_at, is_dead = self.records.written_at(record), liveness == "dead"
        # However long ago it was killed, a live process on its session could take its work for its own.
        is_unread = written_at >= self.sweep.last_read(record.session_id, record.entrypoint)
        matters = is_dead and is_unread and any(not other.is_gone for other in self.holders.of(record.session_id))
        if not is_dead or matters or written_at >= self.sweep.unread_since(record.session_id, record.entrypoint):
            role = Role.MISSED if is_dead else Role.WATCHED
            process = CliProcess(self.claude, record, role, self._clock, written_at=written_at)
            if is_dead:
                process.claim_from(self.sweep.last_read(record.session_id, record.entrypoint))
            self._bind(process, liveness)

    def _add_missed(self, found: list[SessionFiles]) -> Iterator[SessionFiles]:
        search = Links(self.catalog)
        for files in oldest_first(found, search):
            if link := search.into(files):  # One that we know may have changed its id since we read its record.
                self._read_records(*(each.record.pid or 0 for each in self.holders.of(link.before) if not each.is_gone))
            self._share_files()
            for process in self._unseen.writers(files, search, Role.MISSED):
                self._add(process)
                self._share_files()
            yield files

    def _left_behind(self, session_id: str) -> Iterator[CliProcess]:
        """Those whose records we have: the ones that ended unread, and the ones that were killed before we came."""
        known = [process for process in self.holders.of(session_id) if process.session_ids[-1] == session_id]
        for unread in known:
            if (
                unread.phase is Phase.ENDED
                and not unread.was_read
                and all(p.id != unread.id or p is unread for p in known)
            ):
                yield unread.recalled()
        for record in self.records.of_session(session_id):
            if all(identity(record) != identity(p.record) for p in known) and self.records.liveness(record) == "dead":
                written_at = self.records.written_at(record)
                process = CliProcess(self.claude, record, Role.RECALLED, self._clock, written_at=written_at)
                process.go(Phase.KILLED, last_written=self._unseen.last_written(process))
                yield process

    def _bind(self, process: CliProcess, liveness: Liveness) -> None:
        if isinstance(liveness, Process):
            process.lineage = self.records.lineage(liveness)
        self._add(process)
        self._by_pid.setdefault(process.record.pid, []).append(process)
        if isinstance(liveness, Process):
            self._exits.follow(process, liveness.pid, liveness.start, lambda: self._exited(process))
        elif liveness == "dead":
            phase = Phase.KILLED if self._has_record(process) else Phase.EXITED
            process.go(phase, last_written=self._unseen.last_written(process))

    def _add(self, process: CliProcess) -> None:
        self.active[process] = None
        if process.role is Role.MISSED:
            self._unjudged.add(process)
        self._touch(process, needs_links=True)

    # Changing

    def declare_gone(self, process: CliProcess, phase: Phase) -> None:
        process.go(phase)
        self.catalog.expire()
        # If its session has been written to since our last look, that may have been a later process.
        if process.gone_at and self._unseen.last_written(process) > self._looked_at:
            process.gone_at = self._looked_at
        self._touch(process, needs_links=True)
        self._wake()

    def follow_keys(self) -> None:
        """The keys have changed. A process that the host has just started, or lost, may be one that we have missed."""
        self.sweep.check_records()
        self.read_new_records()
        if self._keys.has_unseen_exit:
            self.sweep.request()
        for process in (*self.ended, *self.active):
            key = process.key
            self._keys.assign(process, self.catalog)
            if process.key != key and process in self.active:
                self._changed.setdefault(process, False)

    def learn_origin(self, process: CliProcess, transcript: str | None) -> None:
        if process.origin is None and transcript and (opening := opening_of(transcript)):
            process.origin = opening.uid
            # The record comes first. The lines may show what the process took over, or the id that it had before.
            is_new_copy = process.was_read and opening.at < process.began
            is_own_clear = opening.cleared and opening.at > process.began
            is_unseen_clear = is_own_clear and len(process.claims) == 1 and not process.is_gone
            if is_new_copy or is_unseen_clear:
                self.find_links(process)
            self._keys.assign(process, self.catalog)

    def _exited(self, process: CliProcess) -> None:
        how_if_unlisted = Phase.VANISHED if process.was_unlisted_for(_LAST_WORDS) else Phase.EXITED
        self._read_records(process.record.pid or 0)
        self.declare_gone(process, Phase.KILLED if self._has_record(process) else how_if_unlisted)

    def _has_record(self, process: CliProcess) -> bool:
        return os.path.lexists(process.record_path or "")

    def _touch(self, process: CliProcess, *, needs_links: bool, went_idle: bool = False) -> None:
        self._changed[process] = went_idle or self._changed.get(process, False)
        self.holders.changed(process, needs_links=needs_links)
        if needs_links:
            self._keys.assign(process, self.catalog)

    def _share_files(self) -> None:
        while self.holders.find_links():
            self.read_new_records()  # A record comes before its files, so the holder of that id may be alive.
        for process in self.holders.share():
            self._changed.setdefault(process, False)
            self._keys.assign(process, self.catalog)
            self._unseen.date_exit(process)

    # Removing

    def mark_read(self, process: CliProcess) -> None:
        """It is gone, and all its lines have been read."""
        process.close_spans()
        # A restart would pass over the lines of an earlier process that still owes its verdict.
        owed = [span for each in self.holders.sharing(process) if each in self._unjudged for span in each.spans]
        follows_one = any(compete(own, span) and span.since < own.since for own in process.spans for span in owed)
        if process.role is not Role.RECALLED and not follows_one:
            self.sweep.mark_read(process.spans)

    def end(self, process: CliProcess) -> None:
        """All its work has a verdict, and those are stored. Others on its session now get what it leaves."""
        others = [other for other in self.holders.sharing(process) if other is not process]
        process.end()
        del self.active[process]
        self._unjudged.discard(process)
        self._changed.pop(process, None)
        if others_with_pid := [other for other in self._by_pid.pop(process.record.pid, ()) if other is not process]:
            self._by_pid[process.record.pid] = others_with_pid
        self._exits.forget(process)
        self.ended.append(process)
        for other in others:
            other.keep_out_of(process)
            self._touch(other, needs_links=not other.spans)

    def forget_ended(self, is_asked_about: Callable[[CliProcess], bool]) -> Iterator[tuple[CliProcess, list[str]]]:
        """Let go of all but the last few. Yields each, with the ids that nobody holds any more."""
        for process in list(itertools.islice(self.ended, max(0, len(self.ended) - _ENDED_KEPT))):
            if not is_asked_about(process):
                self.ended.remove(process)
                yield process, self.holders.remove(process)
