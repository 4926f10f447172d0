"""Learn that the reader of our output has left."""

import asyncio
import errno
import os
import select
import stat
import sys
from collections.abc import Callable

if sys.platform != "win32":
    import fcntl


def is_broken_pipe(error: OSError) -> bool:
    """Did a write fail because nobody reads any more? Windows calls that an invalid argument."""
    is_windows_word = sys.platform == "win32" and error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or is_windows_word


def when_unread(descriptor: int, callback: Callable[[], None]) -> None:
    """Call back once a pipe's reader has left, where the system says so. Elsewhere only the next write tells."""
    if sys.platform != "win32":
        loop = asyncio.get_running_loop()

        def on_readable() -> None:
            loop.remove_reader(descriptor)
            pipe = select.poll()
            pipe.register(descriptor, select.POLLOUT)
            # On macOS the write end of a named pipe is also "readable" while it holds data.
            if any(state & (select.POLLERR | select.POLLHUP) for _, state in pipe.poll(0)):
                callback()

        is_write_only = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_WRONLY
        if stat.S_ISFIFO(os.fstat(descriptor).st_mode) and is_write_only:
            loop.add_reader(descriptor, on_readable)
