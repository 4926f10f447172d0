"""Standard output, whose reader may stall or leave."""

import asyncio
import fcntl
import os
import queue
import stat
import sys
import threading


class Output:
    """Writes on a thread, so that a stalled reader holds up nobody but the writer."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._descriptor = sys.stdout.fileno()
        self._queue: queue.SimpleQueue[tuple[bytes, asyncio.Future[None]]] = queue.SimpleQueue()
        self.closed = asyncio.Event()
        """Set once the reader has gone."""
        # A daemon thread, since a stalled write must not keep the process from exiting.
        threading.Thread(target=self._write_queued, name="subwatch-output", daemon=True).start()
        write_only = fcntl.fcntl(self._descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_WRONLY
        if stat.S_ISFIFO(os.fstat(self._descriptor).st_mode) and write_only:
            self._loop.add_reader(self._descriptor, self._reader_left)  # That is all that can make it "readable".

    def _reader_left(self) -> None:
        self._loop.remove_reader(self._descriptor)
        self.closed.set()

    async def write(self, text: str) -> None:
        written = self._loop.create_future()
        self._queue.put((text.encode(sys.stdout.encoding, "replace"), written))
        try:
            await written
        except BrokenPipeError:
            self.closed.set()

    def _write_queued(self) -> None:
        while True:
            data, written = self._queue.get()
            failure = None
            try:
                while data:
                    data = data[os.write(self._descriptor, data) :]
            except OSError as error:
                failure = error
            if not self._loop.is_closed():
                self._loop.call_soon_threadsafe(_resolve, written, failure)


def _resolve(written: "asyncio.Future[None]", failure: OSError | None) -> None:
    if not written.done():
        written.set_exception(failure) if failure else written.set_result(None)
