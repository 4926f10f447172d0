"""The terminal that the wrapper itself was started on, if there is one."""

import contextlib
import fcntl
import os
import stat
import termios
import tty
from typing import Any

STDIN, STDOUT, STDERR = 0, 1, 2


class Console:
    def __init__(self) -> None:
        _fill_closed_streams()
        self.keyboard = _find_keyboard()
        """The descriptor whose keys go to the PTY."""
        self._saved: list[Any] | None = None

    @property
    def streams(self) -> list[int]:
        """The standard streams that the PTY stands in for. What is redirected elsewhere stays so."""
        stdin = [STDIN] if self.keyboard == STDIN else []
        stderr = [STDERR] if os.path.sameopenfile(STDOUT, STDERR) else []
        return [*stdin, STDOUT, *stderr]

    @property
    def held(self) -> bool:
        """Is the terminal raw, with its keys ours to read?"""
        return self._saved is not None

    def open_pty(self) -> tuple[int, int]:
        master, slave = os.openpty()
        modes = termios.tcgetattr(slave if self.keyboard is None else self.keyboard)
        if self.keyboard is None:
            # Newlines are for whatever receives our output to translate, or to leave alone.
            modes[tty.OFLAG] &= ~termios.OPOST
        termios.tcsetattr(slave, termios.TCSANOW, modes)
        termios.tcsetwinsize(slave, (24, 80))
        self.copy_size(slave)
        return master, slave

    def copy_size(self, pty: int) -> None:
        # `tcgetwinsize` would lose the size in pixels, which programs that draw images ask for.
        for stream in filter(os.isatty, (STDERR, STDIN, STDOUT)):
            with contextlib.suppress(OSError):
                fcntl.ioctl(pty, termios.TIOCSWINSZ, fcntl.ioctl(stream, termios.TIOCGWINSZ, bytes(8)))

    def hold(self) -> None:
        """Make the terminal raw, unless we are a background job and it is someone else's."""
        if self.keyboard is None or _in_background(self.keyboard):
            self._saved = None
            return
        with contextlib.suppress(termios.error):
            self._saved = self._saved or termios.tcgetattr(self.keyboard)
            # The default would discard what was typed ahead.
            tty.setraw(self.keyboard, termios.TCSANOW)

    def release(self) -> None:
        saved, self._saved = self._saved, None
        if saved and self.keyboard is not None:
            with contextlib.suppress(termios.error):
                termios.tcsetattr(self.keyboard, termios.TCSANOW, saved)


def _fill_closed_streams() -> None:
    """The PTY would otherwise be given a closed stream's number, and be taken for that stream."""
    while (spare := os.open(os.devnull, os.O_RDWR)) <= STDERR:
        os.set_inheritable(spare, True)
    os.close(spare)


def _find_keyboard() -> int | None:
    if not os.isatty(STDOUT):
        return None
    if os.isatty(STDIN):
        return STDIN
    # A pager at the end of a pipe still needs keys. A script's parallel jobs, whose input is /dev/null,
    # must not fight over them.
    return None if stat.S_ISCHR(os.fstat(STDIN).st_mode) else STDOUT


def _in_background(terminal: int) -> bool:
    try:
        return os.tcgetpgrp(terminal) != os.getpgrp()
    except OSError:
        return False
