"""Keep one thread up to date with its files and its lock."""

import math

from subwatch.sources.codex.locks import Hold, Locks
from subwatch.sources.codex.paths import Rollouts
from subwatch.sources.codex.thread import Thread
from subwatch.sources.seam import Surroundings
from subwatch.system.tail import Chunk, Tail


class Reader:
    def __init__(self, thread_id: str, rollouts: Rollouts, locks: Locks, surroundings: Surroundings) -> None:
        self.id = thread_id
        self._rollouts = rollouts
        self._locks = locks
        self._clock = surroundings.clock
        self._warnings = surroundings.warnings
        self._opened_at = self._clock.wall()
        self._tail: Tail | None = None
        self._files_read = 0
        self.thread: Thread | None = None
        """None until it has a rollout."""
        self.hold: Hold | None = None
        """As it was before the last read, so that all that a holder wrote is read before it counts as gone."""
        self.is_readable = True
        self.must_search = True

    @property
    def path(self) -> str | None:
        return self._tail.path if self._tail else None

    @property
    def has_locks(self) -> bool:
        return self.hold is not None or self._locks.are_in_use

    @property
    def is_active(self) -> bool:
        """Might it write, or has it work with no verdict?"""
        return bool(self.hold or self.id in self._locks.holds or (self.thread and self.thread.turns))

    @property
    def is_alive(self) -> bool:
        """Does the process that wrote the last line hold the thread? A killed turn stays open when another loads it."""
        if not self.is_readable:  # Its ending may be there, unread.
            return True
        return self.hold is not None and self.thread is not None and self.hold.since <= self.thread.written_at

    def read(self, stop_at: float) -> bool:
        """True when it is up to date."""
        if self.must_search:
            self.must_search = False
            self._rollouts.find(self.id)
        while True:
            hold = self._locks.holds.get(self.id)
            if not self._read_chunk():
                break
            if (
                hold is None
            ):  # Its lock may have raised no file event, so these lines may be the first sign of a holder.
                self._locks.check([self.id])
            if self._clock.stopwatch() > stop_at:
                return False
        if hold and hold.since > self._clock.wall() + 1:  # The wall clock has been set back.
            hold.since = -math.inf
        self.hold = hold
        return True

    def _read_chunk(self) -> bool:
        if self.thread is None:
            meta = self._rollouts.meta(self.id)
            if meta is None:
                return False
            self.thread = Thread(meta, lambda broken: self._warnings.broken(broken, meta.version))
        try:
            chunk = self._next_chunk()
        except FileNotFoundError:  # It has been deleted, so nothing more will be written.
            chunk = None
        except OSError as error:
            self._warnings.unreadable(self.path or self.id, error)
            self.is_readable = False
            return False
        self.is_readable = True
        if chunk is None or self._tail is None:
            return False
        if self._tail.overlong:
            self._warnings.line_too_large(self._tail.path)
        # A window that began before we were there is counted from the file's time.
        age = max(0.0, self._opened_at - chunk.written_at)
        self.thread.read(chunk, self._tail.path, self._clock.now() - age)
        return True

    def _next_chunk(self) -> Chunk | None:
        """After a revert, the thread goes on in another file, and the one before gets no more lines."""
        while True:
            paths = self._rollouts.of(self.id)
            if self._tail is None:
                self._tail = Tail(paths[self._files_read])
            try:
                chunk = self._tail.read()
            except FileNotFoundError:  # Archiving moves it.
                self._tail.path = self._rollouts.find(self.id)[self._files_read]
                chunk = self._tail.read()
            if chunk or self._files_read + 1 == len(paths):
                return chunk
            self._files_read += 1
            self._tail = None
