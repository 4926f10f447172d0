"""Standard output and standard error, whose readers may stall or leave."""

import asyncio
import atexit
import contextlib
import io
import select
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from subwatch.system.pipes import is_broken_pipe, when_unread

PATIENCE = 1.0
"""Seconds for which a reader may take nothing, when we are about to exit, before we leave without it."""
_BACKLOG = 1 << 20
_PIECE = 4096


class _Writer:
    """Writes on a thread, so that a stalled reader holds nobody up."""

    def __init__(self, descriptor: int, progressed: Callable[[], None] = lambda: None) -> None:
        # Not `os.write`, which a Windows console would take in its own code page.
        self._file = open(descriptor, "wb", buffering=0, closefd=False)  # noqa: SIM115
        self._progressed = progressed
        self._queue: deque[bytes] = deque()
        self._changed = threading.Condition()
        self.backlog = 0
        self.failure: OSError | None = None
        # A daemon thread, since a stalled write must not keep the process from exiting.
        threading.Thread(target=self._write_queued, name="subwatch-output", daemon=True).start()

    def put(self, data: bytes) -> None:
        with self._changed:
            self._queue.append(data)
            self.backlog += len(data)
            self._changed.notify_all()

    def drain(self) -> None:
        with self._changed:
            while self.backlog and not self.failure and self._changed.wait(PATIENCE):
                pass

    def _write_queued(self) -> None:
        while not self.failure:
            with self._changed:
                self._changed.wait_for(lambda: self._queue)
                data = memoryview(self._queue.popleft())
            while data and not self.failure:
                written = self._write(data[:_PIECE])
                data = data[written:]
                with self._changed:
                    self.backlog -= written
                    self._changed.notify_all()
                self._progressed()

    def _write(self, data: memoryview) -> int:
        try:
            if (written := self._file.write(data)) is not None:
                return written
            select.select([], [self._file], [])  # Whoever shares the descriptor has made it non-blocking.
        except OSError as error:
            self.failure = error
        return 0


class Output:
    """Standard output. It loses nothing: a writer that is far ahead of the reader waits."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._writer = _Writer(sys.stdout.fileno(), self._on_progress)
        self._room = asyncio.Event()
        self._awaiting_room = False
        self._written_at = 0.0
        self._ended = asyncio.Event()
        when_unread(sys.stdout.fileno(), self._ended.set)

    @property
    def is_stalled(self) -> bool:
        return bool(self._writer.backlog) and time.monotonic() > self._written_at + PATIENCE

    async def write(self, text: str) -> None:
        if not self._writer.backlog:
            self._written_at = time.monotonic()
        self._writer.put(text.encode(sys.stdout.encoding, "replace"))
        await self._backlog_within(_BACKLOG)

    async def flush(self) -> None:
        await self._backlog_within(0)

    async def ended(self) -> None:
        """Return once the reader has gone. Raises `OSError` for any other failure."""
        await self._ended.wait()
        if self._writer.failure and not is_broken_pipe(self._writer.failure):
            raise self._writer.failure

    async def _backlog_within(self, size: int) -> None:
        self._awaiting_room = True
        while self._writer.backlog > size:
            self._room.clear()
            await self._room.wait()
        self._awaiting_room = False

    def _on_progress(self) -> None:  # On the writer's thread.
        self._written_at = time.monotonic()
        if self._writer.failure or self._awaiting_room:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe((self._ended if self._writer.failure else self._room).set)


class _Log(io.RawIOBase):
    def __init__(self, writer: _Writer) -> None:
        self._writer = writer

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if self._writer.backlog < _BACKLOG:
            self._writer.put(bytes(data))
        return len(data)


def never_wait_for_stderr() -> None:
    """From now on, what is written to `sys.stderr` is dropped while its reader is far behind."""
    if sys.stderr:
        writer = _Writer(sys.stderr.fileno())
        sys.stderr = io.TextIOWrapper(_Log(writer), sys.stderr.encoding, "backslashreplace", write_through=True)
        atexit.register(writer.drain)
