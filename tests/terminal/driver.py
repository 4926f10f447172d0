"""Drive real programs on a real PTY, as a person at a terminal would."""

import contextlib
import os
import re
import select
import shlex
import subprocess
import sys
import time
from pathlib import Path

import psutil

from subwatch.terminal import Board
from tests.systems import WINDOWS, skip_on_windows

if not WINDOWS:
    import termios

PATIENCE = 30
PROMPT = "ready> "
_MANUAL = Path(__file__).parents[2] / "docs" / "terminal.md"


class Home:
    """A throwaway home folder, with a state folder and a `bin` that is first on the PATH."""

    def __init__(self, path):
        self.path = path
        self.state_dir = path / "state"
        self.board = Board(self.state_dir)
        self.env = {
            "HOME": str(path),
            "PATH": f"{path / 'bin'}:{os.defpath}",
            "TERM": "xterm",
            "LANG": "C.UTF-8",
            "PS1": PROMPT,
        }
        (path / "bin").mkdir(parents=True)

    def install(self, name, script):
        """Put a stand-in program, written for `sh`, on the PATH."""
        program = self.path / "bin" / name
        program.write_text(f"#!/bin/sh\n{script}\n", encoding="utf-8")
        program.chmod(0o755)

    def shell(self, name="bash"):
        """The command for a shell that marks its commands, with the lines that the manual gives."""
        marks = re.search(rf"```{name}\n(.*?)```", _MANUAL.read_text(encoding="utf-8"), re.DOTALL)[1]
        startup = self.path / f".{name}rc"
        startup.write_text(f"PS1='{PROMPT}'\n{marks}")
        return ["bash", "--rcfile", str(startup)] if name == "bash" else ["zsh", "--no-globalrcs"]

    def wrap(self, *command):
        return [sys.executable, "-m", "subwatch", "wrap", "--state-dir", str(self.state_dir), "--", *command]

    def wrap_line(self, *command):
        return shlex.join(self.wrap(*command))


class Pty:
    """A terminal with `command` in it. On leaving the `with`, whatever still runs there is killed."""

    def __init__(self, home, command):
        skip_on_windows("a pseudo-terminal")
        self.home = home
        self.output = b""
        self._seen = 0
        self._unsent = b""
        self._master, self._slave = os.openpty()
        os.set_blocking(self._master, False)
        self.resize(30, 100)
        self.first_modes = self.modes()
        self.process = subprocess.Popen(
            command, env=home.env, cwd=home.path, preexec_fn=lambda: os.login_tty(self._slave)
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            for process in psutil.Process(self.process.pid).children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.kill()
        self.hang_up()
        self.process.wait()
        os.close(self._slave)

    def type(self, keys):
        self._unsent += keys.encode() if isinstance(keys, str) else keys
        self.until(lambda: not self._unsent)

    def resize(self, rows, columns):
        termios.tcsetwinsize(self._master, (rows, columns))

    def modes(self):
        return termios.tcgetattr(self._master)

    def hang_up(self):
        if self._master is not None:
            os.close(self._master)
            self._master = None

    def until(self, condition):
        """Keep bytes moving until `condition()` gives something true, and return that."""
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            assert time.monotonic() < deadline, f"Gave up.\n{self.output[-2000:]}\n{self.home.board.read()}"
            self._move_bytes(0.01)
        return result

    def expect(self, text):
        """Wait for `text` to be shown, after whatever was last expected."""
        wanted = text.encode()
        self.until(lambda: self.output.find(wanted, self._seen) >= 0)
        self._seen = self.output.find(wanted, self._seen) + len(wanted)

    def published(self, **fields):
        """Wait for a record on the board that has these values, and return it."""

        def fits(terminal):
            return all(getattr(terminal, name) == value for name, value in fields.items())

        return self.until(lambda: next(filter(fits, self.home.board.read()), None))

    def exit_code(self):
        self.until(lambda: self.process.poll() is not None)
        while self._move_bytes(0):
            pass
        return self.process.returncode

    def _move_bytes(self, timeout):
        master = [] if self._master is None else [self._master]
        readable, writable, _ = select.select(master, master if self._unsent else [], [], timeout)
        if writable:
            with contextlib.suppress(BlockingIOError):
                self._unsent = self._unsent[os.write(self._master, self._unsent) :]
        output = os.read(self._master, 1 << 16) if readable else b""
        self.output += output
        return bool(output)
