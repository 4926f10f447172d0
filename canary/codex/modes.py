"""Codex, in each of the three ways that people run it."""

import itertools
import re
from pathlib import Path

from canary.modes import Hosted, OneShot, Terminal
from canary.replies import Json
from canary.waiting import until


class Exec(OneShot):
    """`codex exec --json`."""

    @property
    def results(self) -> list[Json]:
        return [message for message in self.messages if message["type"] in ("turn.completed", "turn.failed")]


class AppServer(Hosted):
    """`codex app-server`, as the editors run it, with one thread open."""

    def __init__(self, command: list[str], cwd: Path, env: dict[str, str], *, resume: str | None, fork: bool) -> None:
        self._ids = itertools.count(1000)
        super().__init__([*command, "app-server"], cwd, env)
        self._call("initialize", clientInfo={"name": "canary", "version": "1"}, capabilities={"experimentalApi": True})
        self.send(method="initialized")
        if resume:
            opened = self._call("thread/fork" if fork else "thread/resume", threadId=resume)
        else:
            opened = self._call("thread/start")
        self._thread_id = opened["thread"]["id"]

    def _call(self, method: str, **params: object) -> Json:
        number = next(self._ids)
        self.send(id=number, method=method, params=params)

        def answers() -> list[Json]:
            return [message for message in self.messages if message.get("id") == number]

        until(answers, f"an answer to {method}")
        [answer] = answers()
        assert "result" in answer, answer
        return answer["result"]

    def _turns(self, method: str) -> list[Json]:
        notices = [message["params"] for message in self.messages if message.get("method") == method]
        return [notice["turn"] for notice in notices if notice["threadId"] == self._thread_id]

    @property
    def results(self) -> list[Json]:
        return self._turns("turn/completed")

    def prompt(self, text: str, **options: object) -> None:
        """The options are those of `turn/start`."""
        self._call("turn/start", threadId=self._thread_id, input=[{"type": "text", "text": text}], **options)

    def interrupt(self) -> None:
        self._call("turn/interrupt", threadId=self._thread_id, turnId=self._turns("turn/started")[-1]["id"])


class CodexTerminal(Terminal):
    WHERE_IS_THE_CURSOR = b"\x1b[6n"

    def heard(self, chunk: bytes) -> None:
        if self.WHERE_IS_THE_CURSOR in chunk:
            self.press("\x1b[1;1R")

    @property
    def _typed(self) -> str:
        """What stands in the input box. Earlier prompts have the same sign, so it is the last."""
        return (re.findall(r"(?m)^[›»] ?(.*)", self.screen) or [""])[-1]  # noqa: RUF001

    def prompt(self, text: str, *, key: str = "\r") -> None:
        """During a turn, Enter adds the prompt to that turn, and Tab queues it for the next."""
        until(lambda: self._typed and " · " in self.screen and "loading" not in self.screen, "the input box")
        self.press(f"\x15\x1b[200~{text}\x1b[201~")
        until(lambda: self._typed.startswith(text), f"{text!r} in the input box")
        self.answer(key, lambda: self._typed.startswith(text) and not self.exited)

    def exit(self) -> None:
        if not self.exited:
            self.prompt("/quit")
        super().exit()
