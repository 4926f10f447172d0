"""A real, idle process that stands in for a CLI, so that its pid can be probed and signalled."""

import contextlib
import socket
import subprocess
import threading
from collections.abc import Callable

from subwatch.testing.clock import ManualClock

# It answers each line, and tells of a SIGTERM. It ends when its input closes, so it cannot outlive the test.
_SCRIPT = """
trap 'printf T; interrupted=1' TERM
while read -r line || [ -n "$interrupted" ]; do interrupted=; printf .; done
"""
_TERMINATED = b"T"


class StandIn:
    """It outlives a SIGTERM and calls `terminated`, so that the simulator can write what the real CLI would.

    With a clock that is called when the clock next advances, and with none at once, from a thread.
    """

    def __init__(self, clock: ManualClock | None, terminated: Callable[[], None]) -> None:
        self._clock = clock
        self._terminated = terminated
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(["/bin/sh", "-c", _SCRIPT], stdin=theirs.fileno(), stdout=theirs.fileno())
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
