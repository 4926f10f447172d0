"""One CLI process, in each of the three ways that people run it."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess
import termios
import threading
import uuid
from collections.abc import Callable
from pathlib import Path

import pyte

from canary.replies import Json
from canary.waiting import comes_true, until

JSON_OUTPUT = ["--output-format", "stream-json", "--verbose"]


class Cli:
    """A process, and all that it has printed."""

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

    @property
    def exited(self) -> bool:
        return self.process.poll() is not None

    @property
    def screen(self) -> str:
        return self.output.decode(errors="replace")

    @property
    def results(self) -> list[Json]:
        """The CLI's own `result` messages so far. A terminal has none."""
        lines = self.output.split(b"\n")[:-1]
        messages = (json.loads(line) for line in lines if line.startswith(b"{") and b'"type":"result"' in line)
        return [message for message in messages if message["type"] == "result"]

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


class Print(Cli):
    """`claude -p`: one prompt, given at the start."""

    def __init__(self, command: list[str], cwd: Path, env: dict[str, str], prompt: str) -> None:
        super().__init__([*command, "-p", *JSON_OUTPUT, "--", prompt], cwd, env, subprocess.DEVNULL, os.pipe())

    def interrupt(self) -> None:
        self.process.send_signal(signal.SIGINT)


class Stream(Cli):
    """Stream-json both ways, as the Agent SDK and the editors run it."""

    def __init__(self, command: list[str], cwd: Path, env: dict[str, str]) -> None:
        theirs, ours = os.pipe()
        self._input = os.fdopen(ours, "wb", buffering=0)
        env = {"CLAUDE_CODE_ENTRYPOINT": "sdk-py"} | env
        super().__init__([*command, "-p", "--input-format", "stream-json", *JSON_OUTPUT], cwd, env, theirs, os.pipe())
        os.close(theirs)

    def _send(self, **message: object) -> None:
        self._input.write(json.dumps(message).encode() + b"\n")

    def prompt(self, text: str) -> None:
        self._send(type="user", message={"role": "user", "content": text})

    def interrupt(self) -> None:
        self._send(type="control_request", request_id=uuid.uuid4().hex, request={"subtype": "interrupt"})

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

    @property
    def _typed(self) -> str | None:
        """What stands in the input box, if that is on the screen."""
        boxes = re.findall(r"─\n[❯>]\s?(.*)\n─", self.screen)  # noqa: RUF001
        return boxes[-1] if boxes else None

    def press(self, keys: str) -> None:
        os.write(self._fd, keys.encode())

    def prompt(self, text: str) -> None:
        until(lambda: self._typed is not None, "the input box")
        # Ctrl-U first: a prompt that was refused, or interrupted at once, is put back into the box.
        self.press(f"\x15\x1b[200~{text}\x1b[201~")
        until(lambda: (self._typed or "").startswith(text), f"{text!r} in the input box")
        shown = self.screen.count(text)  # A refused prompt is back in the box at once, but is also quoted above it.
        self.answer("\r", lambda: text in (self._typed or "") and self.screen.count(text) <= shown and not self.exited)

    def answer(self, keys: str, still_asking: Callable[[], object], again_after: float = 3) -> None:
        """Press keys until they are taken: the CLI drops those that come just after a paste or a new dialog."""
        for _ in range(20):
            self.press(keys)
            if comes_true(lambda: not still_asking(), again_after):
                return
        until(lambda: not still_asking(), f"the CLI to take {keys!r}", 1)

    def interrupt(self) -> None:
        self.press("\x1b")

    def exit(self) -> None:
        if not self.exited:
            self.prompt("/exit")
            until(lambda: self.exited or "Exit anyway" in self.screen or "Exit and stop" in self.screen, "its exit")
        if not self.exited:
            self.answer("\r", lambda: not self.exited)
