"""Start a program on a PTY as a shell would start a job.

The kernel discards Ctrl-Z for a process group that has no parent in its own session. So the program
does not lead the PTY's session: a small process in between does, and passes on each wait status.
"""

import contextlib
import fcntl
import os
import signal
import struct
import subprocess
import termios
from collections.abc import Sequence

_NUMBER = struct.Struct("i")


class Job:
    """A program whose standard `streams` are the PTY. It inherits every other descriptor as it is."""

    def __init__(self, command: Sequence[str], master: int, slave: int, streams: Sequence[int]) -> None:
        self.news, writer = os.pipe()
        """Readable once the program has stopped or ended."""
        # A parent that ignores SIGCHLD passes that on, and the kernel would then discard exit statuses.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._leader = os.fork()
        if self._leader == 0:
            try:
                os.close(master)
                _lead(command, slave, streams, writer)
            finally:
                os._exit(1)
        os.close(writer)
        (self.pid,) = _NUMBER.unpack(os.read(self.news, _NUMBER.size))
        if self.pid < 0:
            raise OSError(-self.pid, os.strerror(-self.pid), command[0])

    def wait(self) -> int:
        """The next wait status. If the leader was killed, which hangs the PTY up, then the leader's."""
        news = os.read(self.news, _NUMBER.size)
        return int(_NUMBER.unpack(news)[0]) if news else os.waitpid(self._leader, 0)[1]

    def reap(self) -> None:
        """Collect the leader, so that the program's CPU time counts as ours and no zombie is left."""
        with contextlib.suppress(ChildProcessError):
            os.waitpid(self._leader, 0)

    def send(self, number: int, *, group: bool) -> None:
        _send(-self.pid if group else self.pid, number)


def _lead(command: Sequence[str], slave: int, streams: Sequence[int], news: int) -> None:
    os.setsid()
    fcntl.ioctl(slave, termios.TIOCSCTTY, 0)
    for stream in streams:
        os.dup2(slave, stream)
    try:
        child = subprocess.Popen(command, close_fds=False, process_group=0, preexec_fn=lambda: _take(slave))
    except OSError as error:
        os.write(news, _NUMBER.pack(-(error.errno or 1)))
        return
    # Only a session's leader is told of a hang-up.
    signal.signal(signal.SIGHUP, lambda *_: _send(-child.pid, signal.SIGHUP, signal.SIGCONT))
    os.write(news, _NUMBER.pack(child.pid))
    while os.WIFSTOPPED(status := os.waitpid(child.pid, os.WUNTRACED)[1]):
        os.write(news, _NUMBER.pack(status))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    if os.WIFEXITED(status):
        # Our exit hangs up the foreground group, which holds whatever the program meant to leave running.
        with contextlib.suppress(OSError):
            _take(slave)
    os.write(news, _NUMBER.pack(status))


def _take(terminal: int) -> None:
    """Move our process group to the foreground. Asking from the background would otherwise stop us."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
    os.tcsetpgrp(terminal, os.getpgrp())
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _send(target: int, *numbers: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        for number in numbers:
            os.kill(target, number)
