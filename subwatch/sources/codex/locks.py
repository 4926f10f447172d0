"""Who is there. The process that has a thread loaded holds a `flock` on `thread-writer-locks/<id>.lock`.

It deletes the file when it unloads the thread. If it dies, the file stays until another Codex sweeps it away.
"""

import functools
import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from subwatch.sources.codex.paths import THREAD_ID, Rollouts
from subwatch.sources.seam import Surroundings
from subwatch.system.files import modified_at, names_in, stat_of
from subwatch.system.flocks import Holder, holder_among, holders_of, still_holds
from subwatch.system.process import Process, arguments_of, probe, started_at

_CLOCK_GRAIN = 0.05
"""The times of files and of processes are both rounded."""


@dataclass(slots=True)
class Hold:
    """One process's hold on one thread. A thread that is held is loaded, which is not to say that it works."""

    holder: Holder
    process: Process | None
    """None if we cannot see it. Then there may be none."""
    since: float
    """When the lock was taken, or a little earlier."""
    file_time: float
    """That of the lock's file, which tells this hold from the same process's next."""
    is_first: bool = False
    """Its process held no other thread. So this is a session's, even if it has no rollout yet to say so."""


class Locks:
    """Calls `changed` with each thread whose hold has begun or ended."""

    def __init__(
        self, folder: str, rollouts: Rollouts, surroundings: Surroundings, changed: Callable[[str], None]
    ) -> None:
        self.folder = f"{folder}/thread-writer-locks"
        self._rollouts = rollouts
        self._surroundings = surroundings
        self._changed = changed
        self.holds: dict[str, Hold] = {}
        self.stale: dict[str, float] = {}
        """The threads whose file is there with no holder, each with the time by which we know that one had gone."""

    @property
    def are_in_use(self) -> bool:
        return os.path.isdir(self.folder)

    def thread_of(self, path: str) -> str | None:
        folder, name = os.path.split(path)
        thread_id = name.removesuffix(".lock")
        return thread_id if folder == self.folder and thread_id != name and THREAD_ID.fullmatch(thread_id) else None

    def check_all(self) -> None:
        try:
            listed = [self.thread_of(f"{self.folder}/{name}") for name in names_in(self.folder)]
        except OSError as error:
            self._surroundings.warnings.unreadable(self.folder, error)
        else:
            self.check({*filter(None, listed), *self.holds, *self.stale})

    def check(self, thread_ids: Iterable[str], *, may_put_off: bool = False) -> None:
        """Find out afresh who holds these.

        With `may_put_off`, a thread that is hard to place can wait for its first line, which names its session.
        """
        in_doubt = []
        for thread_id in sorted(thread_ids):  # A session is older than its subagents, so it comes first.
            path = self._path(thread_id)
            if (hold := self.holds.get(thread_id)) and still_holds(hold.holder, path):
                continue
            if not os.path.exists(path):
                self._set(thread_id, None)
            elif holder := holder_among(path, self._suspects(thread_id)):
                self._set(thread_id, self._hold_of(thread_id, holder))
            elif hold or not (may_put_off and self.holds) or self._rollouts.meta(thread_id):
                in_doubt.append(thread_id)
        holders = holders_of([self._path(thread_id) for thread_id in in_doubt])
        for thread_id in in_doubt:
            holder = holders.get(self._path(thread_id))
            self._set(thread_id, self._hold_of(thread_id, holder) if holder else None)

    def _suspects(self, thread_id: str) -> list[int]:
        """A subagent runs in its session's process."""
        meta = self._rollouts.meta(thread_id)
        hold = self.holds.get(meta.session_id) if meta else None
        return [hold.holder.pid] if hold and hold.holder.pid else []

    def note_gone(self, thread_id: str) -> None:
        """We know that its holder has gone, even where the system would not say that the lock is free."""
        self.stale[thread_id] = self._surroundings.clock.wall()

    def take_hosts_word(self, session_id: str, thread_ids: list[str]) -> None:
        """The session's witness has gone. If a holder that we cannot see is left, it was the host that said so."""
        if (hold := self.holds.get(session_id)) and hold.process is None:
            for thread_id in self.holds.keys() & thread_ids:
                self.note_gone(thread_id)
                self._set(thread_id, None)

    def _path(self, thread_id: str) -> str:
        return f"{self.folder}/{thread_id}.lock"

    def _hold_of(self, thread_id: str, holder: Holder) -> Hold | None:
        file = stat_of(self._path(thread_id))
        if file is None:
            return None
        if holder.pid is None:
            if (known := self.holds.get(thread_id)) and known.process:
                self.note_gone(thread_id)
            written_at = max(map(modified_at, (self._path(thread_id), *self._rollouts.of(thread_id))))
            has_new_holder = written_at > self.stale.get(thread_id, -math.inf) + _CLOCK_GRAIN
            return Hold(holder, None, file.st_mtime, file.st_mtime) if has_new_holder else None
        process = probe(holder.pid)
        if process is None:
            return None
        # A stale file can be locked again as it is. Then its time is an earlier holder's.
        began = (started_at(process) or 0) - _CLOCK_GRAIN
        is_first = not self._held_by(process)
        return Hold(holder, process, began if file.st_ctime < began else file.st_mtime, file.st_mtime, is_first)

    def _set(self, thread_id: str, hold: Hold | None) -> None:
        before = self.holds.get(thread_id)
        if before and hold and before.holder.pid == hold.holder.pid:
            before.holder = hold.holder
            return
        if hold is None and os.path.exists(self._path(thread_id)):
            self.stale.setdefault(thread_id, -math.inf)
        else:
            self.stale.pop(thread_id, None)
        if before:
            del self.holds[thread_id]
            if before.process and not self._held_by(before.process):
                self._surroundings.exits.forget((self, before.process.pid))
            self._changed(thread_id)
        if hold:
            self.holds[thread_id] = hold
            self._changed(thread_id)
        if hold and hold.is_first and (process := hold.process):
            died = functools.partial(self._on_death, process)
            self._surroundings.exits.follow((self, process.pid), process.pid, process.start, died)

    def _held_by(self, process: Process) -> list[str]:
        return [thread_id for thread_id, hold in self.holds.items() if hold.holder.pid == process.pid]

    def _on_death(self, process: Process) -> None:
        for thread_id in self._held_by(process):
            self.note_gone(thread_id)
            self._set(thread_id, None)
        self._surroundings.wake()


def program_of(pid: int | None) -> Literal["exec", "shared-server", "server", "terminal"] | None:
    """Which of Codex's programs a holder is. The shared server is the one that holds all terminals' threads."""
    program, *arguments = (arguments_of(pid) if pid else None) or [""]
    if not os.path.basename(program).startswith("codex"):
        return None
    if "app-server" in arguments:
        return "shared-server" if "--listen" in arguments else "server"
    return "exec" if "exec" in arguments or "e" in arguments else "terminal"
