"""The Claude CLI, in each of the three ways that people run it."""

import re
import uuid
from pathlib import Path

from canary.modes import Cli, Hosted, OneShot, Terminal
from canary.replies import Json
from canary.waiting import until

JSON_OUTPUT = ["--output-format", "stream-json", "--verbose"]


class _Headless(Cli):
    @property
    def results(self) -> list[Json]:
        return [message for message in self.messages if message["type"] == "result"]


class Print(OneShot, _Headless):
    """`claude -p`."""

    def __init__(self, command: list[str], cwd: Path, env: dict[str, str], prompt: str) -> None:
        super().__init__([*command, "-p", *JSON_OUTPUT, "--", prompt], cwd, env)


class Stream(Hosted, _Headless):
    """Stream-json both ways, as the Agent SDK and the editors run it."""

    def __init__(self, command: list[str], cwd: Path, env: dict[str, str]) -> None:
        env = {"CLAUDE_CODE_ENTRYPOINT": "sdk-py"} | env
        super().__init__([*command, "-p", "--input-format", "stream-json", *JSON_OUTPUT], cwd, env)

    def prompt(self, text: str, *, synthetic: bool = False, note: str | None = None) -> None:
        """A `synthetic` prompt is the host's own and no person's. An editor puts its `note` ahead of a prompt."""
        content = [{"type": "text", "text": block} for block in (note, text)] if note else text
        self.send(type="user", message={"role": "user", "content": content}, isSynthetic=synthetic)

    def interrupt(self) -> None:
        self.send(type="control_request", request_id=uuid.uuid4().hex, request={"subtype": "interrupt"})


class ClaudeTerminal(Terminal):
    @property
    def _typed(self) -> str | None:
        """What stands in the input box, if that is on the screen."""
        boxes = re.findall(r"─\n[❯>]\s?(.*)\n─", self.screen)  # noqa: RUF001
        return boxes[-1] if boxes else None

    def prompt(self, text: str) -> None:
        until(lambda: self._typed is not None, "the input box")
        # Ctrl-U first: a prompt that was refused, or interrupted at once, is put back into the box.
        self.press(f"\x15\x1b[200~{text}\x1b[201~")
        until(lambda: (self._typed or "").startswith(text), f"{text!r} in the input box")
        shown = self.screen.count(text)  # A refused prompt is back in the box at once, but is also quoted above it.
        self.answer("\r", lambda: text in (self._typed or "") and self.screen.count(text) <= shown and not self.exited)

    def exit(self) -> None:
        if not self.exited:
            self.prompt("/exit")
            until(lambda: self.exited or "Exit anyway" in self.screen or "Exit and stop" in self.screen, "its exit")
        if not self.exited:
            self.answer("\r", lambda: not self.exited)
