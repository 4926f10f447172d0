"""The real CLI in a home of its own, with nothing of the developer's but PATH."""

import contextlib
import json
import os
import pty
import re
import subprocess
import termios
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

PATIENCE = 60
"""Seconds to wait for anything. Only a failing test waits that long."""

API_KEY = "sk-ant-made-up-for-the-subwatch-canary"


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE} s for {what}")
        time.sleep(0.02)


class Session:
    """One CLI process, and all that it has printed."""

    def __init__(self, process: subprocess.Popen[bytes], fd: int) -> None:
        self.process = process
        self._fd = fd
        self._output = b""
        self._reader = threading.Thread(target=self._drain, daemon=True)
        self._reader.start()

    def _drain(self) -> None:
        with contextlib.suppress(OSError):  # Linux reports the end of a PTY as EIO.
            while chunk := os.read(self._fd, 65536):
                self._output += chunk

    @property
    def output(self) -> str:
        """The words printed so far. The CLI often moves the cursor where it means a space."""
        text = self._output.decode(errors="replace")
        return " ".join(re.sub(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*\a?|.)", " ", text).split())

    def press(self, keys: str) -> None:
        os.write(self._fd, keys.encode())

    def submit(self, prompt: str) -> None:
        self.press(prompt)
        time.sleep(0.5)  # An Enter that comes with the text is taken for part of a paste.
        self.press("\r")

    def kill(self) -> None:
        """SIGKILL the CLI and all that it started. Its shells leave its process group, so walk the tree."""
        if self.process.poll() is None:
            descendants = psutil.Process(self.process.pid).children(recursive=True)
            self.process.kill()
            for process in descendants:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()

    def close(self) -> None:
        self.kill()
        self._reader.join(PATIENCE)
        os.close(self._fd)


class Cli:
    def __init__(self, program: Path, root: Path, model_url: str) -> None:
        self.program = program
        self.home, self.project, scratch = root / "home", root / "project", root / "tmp"
        self.claude_dir = self.home / ".claude"
        for folder in (self.claude_dir, self.project, scratch):
            folder.mkdir(parents=True)
        self.environment = {
            "PATH": os.environ.get("PATH", os.defpath),
            "TERM": "xterm-256color",
            "HOME": str(self.home),
            "TMPDIR": str(scratch),
            "CLAUDE_CODE_TMPDIR": str(scratch),
            "ANTHROPIC_BASE_URL": model_url,
            "ANTHROPIC_API_KEY": API_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
            "DISABLE_AUTOUPDATER": "1",
        }
        self.settings: dict[str, Any] = {"permissions": {"defaultMode": "default", "allow": ["Agent"]}}
        self.sessions: list[Session] = []
        self._skip_first_run()

    def version(self) -> str:
        session = self._start("--version")
        session.process.wait(PATIENCE)
        wait_until(lambda: session.output, "the CLI's version")
        return session.output

    def headless(self, prompt: str, *options: str) -> Session:
        return self._start("-p", prompt, *options)

    def interactive(self, *options: str) -> Session:
        """Start the CLI, and wait until it will take a prompt."""
        session = self._start(*options, terminal=True)
        wait_until(lambda: "for shortcuts" in session.output, "the CLI's prompt")
        return session

    def close(self) -> None:
        for session in self.sessions:
            session.close()

    def _skip_first_run(self) -> None:
        answers = {
            "hasCompletedOnboarding": True,
            "hasSeenAutoDefaultNudge": True,
            "customApiKeyResponses": {"approved": [API_KEY[-20:]]},
            "projects": {str(self.project): {"hasTrustDialogAccepted": True}},
        }
        (self.home / ".claude.json").write_text(json.dumps(answers))

    def _start(self, *arguments: str, terminal: bool = False) -> Session:
        (self.claude_dir / "settings.json").write_text(json.dumps(self.settings))
        ours, theirs = pty.openpty() if terminal else os.pipe()
        if terminal:
            termios.tcsetwinsize(theirs, (40, 120))
        process = subprocess.Popen(
            [self.program, *arguments],
            cwd=self.project,
            env=self.environment,
            stdin=theirs if terminal else subprocess.DEVNULL,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
        )
        os.close(theirs)
        self.sessions.append(Session(process, ours))
        return self.sessions[-1]
