"""Turn the records of one Claude folder into witnesses, and keep those up to date."""

import functools
import math
import os
from dataclasses import replace

from subwatch.events import event_id
from subwatch.sources.claude.files import paths
from subwatch.sources.claude.files.paths import ClaudeDir
from subwatch.sources.claude.processes.records import Change, Records, identity
from subwatch.sources.seam import Surroundings
from subwatch.sources.witness import Gone, Sighting, Witness
from subwatch.system.files import stat_of
from subwatch.system.process import Process

_LAST_WORDS = 2.0
"""A CLI exits within this time of removing its own record."""
_EVENT_LAG = 0.5


class Tracker:
    """
    listed ⇄ unlisted ─► exited, if its process goes at once; else vanished
       └─► killed: its process has gone, and has left the record behind

    A record alone says nothing of an exit: another program may have deleted it, or a CLI in another container may
    have the same pid. So an unlisted witness stays, with no status.
    """

    def __init__(self, claude: ClaudeDir, around: Surroundings) -> None:
        self._claude = claude
        self._around = around
        self.records = Records(claude, around.warnings)
        self._by_pid: dict[int | None, list[Witness]] = {}
        """Those that have not gone."""
        self._unlisted: dict[Witness, float] = {}
        """When each one's record went, in awake time."""
        self._unprobed: set[Witness] = set()
        """We could not ask the system about these. Each look, and each change to a record, tries again."""
        self._removals: dict[int, float] = {}
        self._folder_stamp = self._stamp()
        self._has_listed = False
        self._has_terminal_exited = False
        """Another may have switched to its session, and we can hear of an exit before a file event."""

    # Finding out who is there

    def restore(self, witness: Witness) -> None:
        self._bind(witness)
        if not witness.gone and not self._has_record(witness):
            self._unlisted[witness] = self._around.clock.now()

    def look(self) -> None:
        if not self.has_seen_all():  # A change that raised no event may have been a record that came and went.
            self._folder_stamp = self._stamp()
            self._around.sweep()
        self.records.list_folder()
        self.step()

    def step(self) -> None:
        self._apply(self.records.read_batch())
        self._has_listed |= not self.records.backlog
        self._probe_again()

    def has_seen_all(self) -> bool:
        return self._folder_stamp == self._stamp()

    def record_changed(self, name: str) -> bool:
        """A file event named this file among the records. Returns whether it is one."""
        self._folder_stamp = self._stamp()
        self._probe_again()
        if pid := paths.record_pid(name):
            self._read(pid)
            was_seen_going = self._around.clock.now() - self._removals.get(pid, -math.inf) < _EVENT_LAG
            if not self.records.has(pid) and not was_seen_going:  # We never got to read it.
                self._around.exits.read_descriptors()
                self._catch_up()
        return pid is not None

    def look_again(self, session_id: str) -> None:
        """Before a verdict, read the records that could change it. One comes before its process's first line."""
        if self._has_terminal_exited:
            self._has_terminal_exited = False
            self.records.list_folder()
            self.step()
        witnesses = self._around.witnesses.of(session_id)
        live = [witness for witness in witnesses if witness.is_in(session_id)]
        self._read(*(witness.sighting.pid or 0 for witness in live))
        if not live or len(live) < len(witnesses):
            self._read(*self.records.unknown_pids())
        if any(witness in self._unlisted for witness in live):
            self._around.exits.probe()

    def recall(self, session_id: str) -> None:
        """Add the processes that were killed in this session before we came."""
        known = {identity(witness.sighting) for witness in self._around.witnesses.of(session_id)}
        for record in self.records.of_session(session_id):
            if identity(record) not in known:
                self._bind(Witness(_id_of(record), record, self._around.clock))

    # Witnesses that have lost their record

    def expire_status(self, witness: Witness) -> float:
        """A clean exit removes the record a moment early. If no exit follows, the status is known no longer.

        Returns when to ask again.
        """
        if witness not in self._unlisted or witness.sighting.status is None:
            return math.inf
        due = self._unlisted[witness] + self._around.windows.flush
        if self._around.clock.now() < due:
            return due
        self._around.witnesses.see(witness, replace(witness.sighting, status=None, reason=None, status_at=None))
        return math.inf

    def is_out_of_sight(self, witness: Witness) -> bool:
        """It has no record, and we cannot ask whether it runs. Only its files, or the host, can end it."""
        return witness in self._unlisted and not witness.lineage

    def lose(self, witness: Witness, how: Gone, *, is_seen: bool = True) -> None:
        self._around.witnesses.lose(witness, how, is_seen=is_seen)
        self._around.exits.forget(witness)
        self._unlisted.pop(witness, None)
        self._unprobed.discard(witness)
        if others := [other for other in self._by_pid.pop(witness.sighting.pid, ()) if other is not witness]:
            self._by_pid[witness.sighting.pid] = others

    # Changes to the records

    def _read(self, *pids: int) -> None:
        self._apply(list(filter(None, map(self.records.read, pids))))

    def _apply(self, changes: list[Change]) -> None:
        for change in changes:
            self._tell(change)
        if self.records.ran_short:
            self.records.ran_short = False
            self._around.sweep()

    def _tell(self, change: Change) -> None:
        record = change.record
        now = self._around.clock.now()
        if record is None and not change.first:
            self._removals = {pid: at for pid, at in self._removals.items() if now - at < _EVENT_LAG} | {
                change.pid: now
            }
        is_known = False
        for witness in self._by_pid.get(change.pid, []).copy():
            if witness.gone:  # On the host's word.
                self.lose(witness, witness.gone)
            elif record and identity(record) == identity(witness.sighting):
                is_known = True
                self._see(witness, record)
            elif record and record.pid_domain == witness.sighting.pid_domain:
                self.lose(witness, "killed")  # Another process has its pid.
            elif witness not in self._unlisted:
                self._unlisted[witness] = now
                self._around.rescan(witness.session_id)
        if record and not is_known:
            self._adopt(record)

    def _see(self, witness: Witness, record: Sighting) -> None:
        self._unlisted.pop(witness, None)
        if witness.has_switched(record):
            self._around.sweep()  # It may have been in other conversations between the two.
        self._around.witnesses.see(witness, record)

    def _adopt(self, record: Sighting) -> None:
        around = self._around
        around.exits.read_descriptors()  # It may go on from a process that has just left for the background.
        earlier = around.witnesses.of(record.session_id)
        for witness in earlier:  # It may have been killed a moment ago, for this retry.
            around.exits.probe_one(witness)
            if (record.started_at or math.inf) < (witness.gone_at or 0):
                witness.gone_at = None  # We have noticed both at once, and cannot say which came first.
        same = [witness for witness in earlier if identity(witness.sighting) == identity(record)]
        if any(witness.gone == "killed" for witness in same):
            return  # The host has said that it is dead.
        is_back = bool(same)  # Only its launcher had gone.
        if (is_back or not self._has_listed) and self._is_dead(record):
            return  # It is recalled if its session is ever opened.
        if record.session_since and self._has_listed:  # It began in a conversation in which we never saw it.
            self._catch_up()
        witness_id = event_id(_id_of(record), record.status_at) if is_back else _id_of(record)
        self._bind(Witness(witness_id, record, around.clock))

    def _catch_up(self) -> None:
        """A process has come to a conversation and left it since our last look, so that look was long ago."""
        self._around.witnesses.undate_last_exits()
        self._around.sweep()

    def _is_dead(self, record: Sighting) -> bool:
        try:
            return self.records.liveness(record) == "dead"
        except OSError:
            return False

    def _bind(self, witness: Witness) -> None:
        # A `claude -p` always has a prompt. A terminal or an editor also resumes a session only to show it.
        has_prompt = witness.sighting.entrypoint == "sdk-cli"
        self._around.witnesses.add(witness, prompts_within=math.inf if has_prompt else self._around.windows.no_receipt)
        self._by_pid.setdefault(witness.sighting.pid, []).append(witness)
        self._probe(witness)

    def _probe_again(self) -> None:
        for witness in list(self._unprobed):
            self._probe(witness)
            if witness.lineage:  # Only now can it get the key of the process that spawned it.
                self._around.witnesses.touch(witness)

    def _probe(self, witness: Witness) -> None:
        try:
            found = self.records.liveness(witness.sighting)
            witness.lineage = self.records.lineage(found) if isinstance(found, Process) else ()
        except OSError:
            self._unprobed.add(witness)
            return
        self._unprobed.discard(witness)
        if isinstance(found, Process):
            self._around.exits.follow(witness, found.pid, found.start, functools.partial(self._exited, witness))
        elif found == "dead":
            self._read(witness.sighting.pid or 0)  # It may have switched or changed its status before it went.
            self.lose(witness, "killed" if self._has_record(witness) else "vanished", is_seen=False)

    def _exited(self, witness: Witness) -> None:
        unlisted_for = self._around.clock.now() - self._unlisted.get(witness, math.inf)
        self._read(witness.sighting.pid or 0)
        without_record: Gone = "vanished" if unlisted_for >= _LAST_WORDS else "exited"
        self.lose(witness, "killed" if self._has_record(witness) else without_record)
        if witness.sighting.entrypoint == "cli":  # It may have switched since we last read its record.
            self._around.sweep()
            self._has_terminal_exited = True
        self._around.wake()

    def _has_record(self, witness: Witness) -> bool:
        return os.path.lexists(self._claude.record(witness.sighting.pid or 0))

    def _stamp(self) -> int:
        return stat.st_mtime_ns if (stat := stat_of(self._claude.sessions)) else 0


def _id_of(record: Sighting) -> str:
    """The ids of its `session.started` and `session.ended` are made from this, so it must never change."""
    return event_id(*identity(record), record.started_at, False)
