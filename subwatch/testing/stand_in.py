"""A real, idle process that stands in for a CLI, so that its pid can be probed and signalled."""

import contextlib
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from subwatch.testing.clock import ManualClock

# It answers each line, and tells of a SIGTERM. It ends when its input closes, so it cannot outlive the test.
_SCRIPT = """
trap 'printf T; interrupted=1' TERM
while read -r line || [ -n "$interrupted" ]; do interrupted=; printf .; done
"""
# The same, but a line that names a file has it locked, or unlocked if it was. That is answered on stderr.
_LOCKING_SCRIPT = """
import fcntl, os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_DFL)
signal.signal(signal.SIGTERM, lambda *_: os.write(1, b"T"))
held = {}
for line in sys.stdin.buffer:
    path = line[:-1]
    if path in held:
        held.pop(path).close()
    elif path:
        held[path] = open(path, "ab")
        fcntl.flock(held[path], fcntl.LOCK_EX | fcntl.LOCK_NB)
    os.write(2 if path else 1, b".")
"""
_TERMINATED = b"T"


class _PosixStandIn:
    """It outlives a SIGTERM and calls `terminated`, so that the simulator can write what the real CLI would.

    With a clock that is called when the clock next advances, and with none at once, from a thread.
    """

    def __init__(self, clock: ManualClock | None, terminated: Callable[[], None]) -> None:
        self._clock = clock
        self._terminated = terminated
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = self._start(theirs.fileno())
        self.pid = self._process.pid
        self._ask()  # Once it has answered, its trap is set.
        if clock:
            clock.before_each_step.append(self._ask)
        else:
            threading.Thread(target=self._listen, name=f"stand-in {self.pid}", daemon=True).start()

    @property
    def is_gone(self) -> bool:
        return self._process.poll() is not None

    def kill(self) -> None:
        if self._clock and self._ask in self._clock.before_each_step:
            self._clock.before_each_step.remove(self._ask)
        self._process.kill()
        self._process.wait()
        self._socket.close()

    def _start(self, socket_descriptor: int) -> subprocess.Popen[bytes]:
        return subprocess.Popen(["/bin/sh", "-c", _SCRIPT], stdin=socket_descriptor, stdout=socket_descriptor)

    def _ask(self) -> None:
        """A signal that was sent before the question is told before the answer, so no test races with it."""
        with contextlib.suppress(OSError):  # It has been killed, as the answer will show.
            self._socket.sendall(b"\n")
        self._listen()

    def _listen(self) -> None:
        try:
            said = self._socket.recv(1)
        except OSError:
            said = b""
        if said == _TERMINATED:
            self._terminated()
        elif not said:
            self.kill()


class _LockingStandIn(_PosixStandIn):
    """One that holds `flock`s, which the system lists under its pid and frees when it dies."""

    def toggle_lock(self, path: Path) -> None:
        self._socket.sendall(os.fsencode(path) + b"\n")
        assert self._process.stderr
        if self._process.stderr.read(1) != b".":
            raise BlockingIOError(f"{path} is locked already")

    def kill(self) -> None:
        super().kill()
        assert self._process.stderr
        self._process.stderr.close()

    def _start(self, socket_descriptor: int) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-IS", "-c", _LOCKING_SCRIPT]
        return subprocess.Popen(command, stdin=socket_descriptor, stdout=socket_descriptor, stderr=subprocess.PIPE)


class _WindowsStandIn:
    """Windows has no signal that a process can outlive, so whatever ends this one is a kill."""

    def __init__(self, clock: ManualClock | None, terminated: Callable[[], None]) -> None:
        # It waits for a line that never comes, and so ends when its input closes.
        command = f'"{os.environ["COMSPEC"]}" /d /c set /p line='
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        self.pid = self._process.pid

    @property
    def is_gone(self) -> bool:
        return self._process.poll() is not None

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        if self._process.stdin:
            self._process.stdin.close()

    def toggle_lock(self, path: Path) -> None:
        """Nobody can ask Windows who holds a lock, so only the file matters."""
        path.touch()


if sys.platform == "win32":
    StandIn = _WindowsStandIn
    LockingStandIn = _WindowsStandIn
else:
    StandIn = _PosixStandIn
    LockingStandIn = _LockingStandIn
