"""Run a program in a PTY, and stand between the two terminals unseen. POSIX only.

This takes over the process's signals and standard streams, so it suits a command and not a library.
"""

import contextlib
import errno
import os
import resource
import select
import signal
import sys
import time
from collections.abc import Sequence
from typing import NoReturn

from subwatch.system.time import Clock
from subwatch.terminal.board import Board
from subwatch.terminal.console import STDOUT, Console
from subwatch.terminal.job import Job
from subwatch.terminal.publisher import Publisher
from subwatch.terminal.scanner import Scanner

# A terminal sends these to a whole job. The others are meant for one process.
_FOR_GROUP = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP)
_FOR_PROGRAM = (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)
_ENDING = frozenset({signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM})
_CHUNK = 1 << 16
_MORE_THAN_A_PTY_HOLDS = 1 << 18
_SELECT_LIMIT = 1024


class Wrapper:
    """Starts `command`, or raises `OSError`."""

    def __init__(self, command: Sequence[str], board: Board) -> None:
        self._console = Console()
        # The slave stays open here too, so that a program which closes its streams ends nothing.
        master, slave = self._console.open_pty()
        self._job = Job(command, master, slave, self._console.streams)
        _make_room_for_select()
        self._master, self._job.news = _renumber(master), _renumber(self._job.news)
        os.set_blocking(self._master, False)
        self._signals = _catch_signals()
        self._board, self._scanner = board, Scanner(command)
        self._keys = self._output = b""
        self._connected = True
        self._write_error: OSError | None = None

    def run(self) -> NoReturn:
        """Relay until the program ends, then end in the same way."""
        try:
            self._take_console()
            self._board.sweep()
            publisher = Publisher(self._board, self._scanner, self._job.pid, Clock())
            while os.WIFSTOPPED(status := self._relay(publisher)):
                self._suspend()
        finally:
            self._console.release()
        self._hang_up()
        self._job.reap()
        code = os.waitstatus_to_exitcode(status)
        if self._write_error:
            # The program's own writes succeeded, so it cannot know that they were lost.
            print(f"subwatch: cannot write output: {self._write_error.strerror}", file=sys.stderr)
            code = code or 1
        publisher.finish(code if code >= 0 else 128 - code)
        _exit_with(code)

    def _relay(self, publisher: Publisher) -> int:
        """Move bytes and signals until the program stops or ends. Returns its wait status."""
        while True:
            readable, writable, _ = select.select(*self._awaited(), [], publisher.update())
            if self._signals in readable:
                self._pass_signals()
            if self._job.news in readable:
                status = self._job.wait()
                self._flush_output()
                publisher.update()
                return status
            if not self._console.held:
                self._take_console()
            if self._master in readable:
                self._read_output()
            if self._master in writable:
                self._write_keys()
            if STDOUT in writable:
                self._write_output()
            if self._console.keyboard in readable:
                self._read_keys(alone=len(readable + writable) == 1)

    def _awaited(self) -> tuple[list[int], list[int]]:
        """Each direction reads only once it has written, so a slow reader slows its writer and no more."""
        reads, writes = [self._signals, self._job.news], []
        if not self._connected:
            return reads, []
        if self._output:
            writes.append(STDOUT)
        else:
            reads.append(self._master)
        if self._keys:
            writes.append(self._master)
        elif self._console.keyboard is not None:
            reads.append(self._console.keyboard)
        return reads, writes

    def _read_output(self) -> bool:
        try:
            output = os.read(self._master, _CHUNK)
        except OSError:
            return False
        self._scanner.feed(output)
        self._output += output
        return bool(output)

    def _write_output(self) -> None:
        try:
            # A pipe that `select` calls writable takes this much without blocking.
            self._output = self._output[os.write(STDOUT, self._output[: select.PIPE_BUF]) :]
        except BlockingIOError:
            pass
        except OSError as error:
            if error.errno == errno.EPIPE:
                self._job.send(signal.SIGPIPE, group=True)
            elif error.errno != errno.EIO:  # A terminal that was closed.
                self._write_error = error
            self._hang_up()

    def _flush_output(self) -> None:
        """Pass on the program's last words, but do not follow a process that it left behind."""
        while self._connected and len(self._output) < _MORE_THAN_A_PTY_HOLDS and self._read_output():
            pass
        while self._output:
            readable, writable, _ = select.select([self._signals], [STDOUT], [])
            if writable:
                self._write_output()
            elif readable and self._pass_signals() & _ENDING:
                return

    def _read_keys(self, *, alone: bool) -> None:
        assert self._console.keyboard is not None
        if not self._console.held:
            # These keys are the foreground job's. We watch them because `fg` tells a running job nothing.
            time.sleep(0.05 if alone else 0)
            return
        try:
            self._keys = os.read(self._console.keyboard, _CHUNK)
        except BlockingIOError:
            return
        except OSError:
            self._keys = b""
        if self._keys:
            self._scanner.typed(self._keys)
        else:
            self._hang_up()

    def _write_keys(self) -> None:
        with contextlib.suppress(OSError):
            self._keys = self._keys[os.write(self._master, self._keys) :]

    def _hang_up(self) -> None:
        """Take the program's terminal away, as when a window is closed."""
        if self._connected:
            os.close(self._master)
        self._connected, self._keys, self._output = False, b"", b""

    def _pass_signals(self) -> set[int]:
        numbers = os.read(self._signals, _CHUNK)
        for number in numbers:
            if number == signal.SIGWINCH:
                self._copy_size()
            elif number == signal.SIGCONT:
                self._console.hold()
                self._copy_size()
            else:
                self._job.send(number, group=number in _FOR_GROUP)
        return set(numbers)

    def _take_console(self) -> None:
        self._console.hold()
        if self._console.held:
            self._copy_size()

    def _copy_size(self) -> None:
        if self._connected:
            self._console.copy_size(self._master)

    def _suspend(self) -> None:
        """Stop as the program has, and wake it when we are woken."""
        # A raw terminal kept Ctrl-Z from the rest of our own job, such as the script that started us.
        target = 0 if self._console.held else os.getpid()
        self._console.release()
        handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        os.kill(target, signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, handler)
        self._take_console()
        self._job.send(signal.SIGCONT, group=True)


def _make_room_for_select() -> None:
    """`select` takes only low numbers, and on macOS `poll` takes no terminal. So free a few, if we inherited them all.

    The program has its own copies by now. What Python opened is never inheritable, and is left alone.
    """
    for descriptor in range(_SELECT_LIMIT - 8, _SELECT_LIMIT):
        with contextlib.suppress(OSError):
            if os.get_inheritable(descriptor):
                os.close(descriptor)


def _renumber(descriptor: int) -> int:
    """Move a descriptor to the lowest number that is free."""
    moved = os.dup(descriptor)
    os.close(descriptor)
    return moved


def _catch_signals() -> int:
    """Turn signals into bytes on the descriptor that is returned."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in (*_FOR_GROUP, *_FOR_PROGRAM, signal.SIGWINCH, signal.SIGCONT):
        signal.signal(number, lambda *_: None)
    return reader


def _exit_with(code: int) -> NoReturn:
    if code < 0:
        # A core file of ours would overwrite the program's.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    raise SystemExit(code if code >= 0 else 128 - code)
