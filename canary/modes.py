"""One CLI process, in the three ways that people run one: for one prompt, under a host, and in a terminal."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess
import termios
import threading
from collections.abc import Callable
from pathlib import Path

import pyte

from canary.replies import Json
from canary.waiting import comes_true, until


class Cli:
    """A process, and all that it has printed."""

    takes_more_prompts = True

    def __init__(self, command: list[str], cwd: Path, env: dict[str, str], stdin: int, output: tuple[int, int]) -> None:
        self._fd, theirs = output
        self.process = subprocess.Popen(
            command, cwd=cwd, env=env, stdin=stdin, stdout=theirs, stderr=theirs, start_new_session=True
        )
        os.close(theirs)
        self.output = b""
        self._reader = threading.Thread(target=self._drain, daemon=True)
        self._reader.start()

    def _drain(self) -> None:
        with contextlib.suppress(OSError):  # Linux reports the end of a PTY as EIO.
            while chunk := os.read(self._fd, 65536):
                self.output += chunk
                self.heard(chunk)

    def heard(self, chunk: bytes) -> None:
        """A subclass answers here whatever the CLI asks of its terminal."""

    @property
    def exited(self) -> bool:
        return self.process.poll() is not None

    @property
    def screen(self) -> str:
        return self.output.decode(errors="replace")

    @property
    def messages(self) -> list[Json]:
        """The whole lines of JSON that it has printed."""
        return [json.loads(line) for line in self.output.split(b"\n")[:-1] if line.startswith(b"{")]

    @property
    def results(self) -> list[Json]:
        """What the CLI itself has said of each turn so far. A terminal says nothing."""
        return []

    def prompt(self, text: str) -> None:
        raise NotImplementedError

    def interrupt(self) -> None:
        raise NotImplementedError

    def exit(self) -> None:
        """End it as its user would, and wait until it has gone."""
        until(lambda: self.exited, "the CLI to exit")

    def close(self) -> None:
        """Call this once all that it started is dead, since they may hold its output open."""
        self.process.kill()
        self.process.wait()
        self._reader.join()
        os.close(self._fd)


class OneShot(Cli):
    """It is given one prompt, at the start."""

    takes_more_prompts = False

    def __init__(self, command: list[str], cwd: Path, env: dict[str, str]) -> None:
        super().__init__(command, cwd, env, subprocess.DEVNULL, os.pipe())

    def interrupt(self) -> None:
        self.process.send_signal(signal.SIGINT)


class Hosted(Cli):
    """Lines of JSON go both ways, and the end of its input ends it."""

    def __init__(self, command: list[str], cwd: Path, env: dict[str, str]) -> None:
        theirs, ours = os.pipe()
        self._input = os.fdopen(ours, "wb", buffering=0)
        super().__init__(command, cwd, env, theirs, os.pipe())
        os.close(theirs)

    def send(self, **message: object) -> None:
        self._input.write(json.dumps(message).encode() + b"\n")

    def exit(self) -> None:
        self._input.close()
        super().exit()

    def close(self) -> None:
        self._input.close()
        super().close()


class Terminal(Cli):
    """The terminal UI, on a PTY."""

    UNKNOWN_TO_PYTE = re.compile(rb"\x1b\[[<=>][0-9;]*[a-zA-Z]|\x1b\[\?[0-9;]*\$?[mnpu]|\x1b[P_].*?\x1b\\")
    UNFINISHED = re.compile(rb"\x1b(\[[0-9;<=>?$]*|[P_][^\x1b]*\x1b?)?\Z")
    """A read can end inside one of those sequences."""

    def __init__(self, command: list[str], cwd: Path, env: dict[str, str]) -> None:
        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (40, 100))
        self._screen = pyte.Screen(100, 40)
        self._parser = pyte.ByteStream(self._screen)
        self._parsed = 0
        self._text = ""
        super().__init__(command, cwd, env, theirs, (ours, theirs))

    @property
    def screen(self) -> str:
        if new := self.UNFINISHED.sub(b"", self.output[self._parsed :]):
            self._parsed += len(new)
            self._parser.feed(self.UNKNOWN_TO_PYTE.sub(b"", new))
            rows = (self._screen.buffer[y] for y in range(self._screen.lines))
            self._text = "\n".join("".join(row[x].data for x in range(100)).rstrip() for row in rows)
        return self._text

    def press(self, keys: str) -> None:
        os.write(self._fd, keys.encode())

    def answer(self, keys: str, still_asking: Callable[[], object], again_after: float = 3) -> None:
        """Press keys until they are taken: the CLI drops those that come just after a paste or a new dialog."""
        for _ in range(20):
            self.press(keys)
            if comes_true(lambda: not still_asking(), again_after):
                return
        until(lambda: not still_asking(), f"the CLI to take {keys!r}", 1)

    def interrupt(self) -> None:
        self.press("\x1b")
