"""A home, a project and a scripted model for the real CLI, with nothing of the developer's but PATH."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Self

import psutil

from canary.model import Model
from canary.modes import Cli, Print, Stream, Terminal
from canary.replies import Json, Script
from canary.waiting import HOLD, PATIENCE, Gates

VARIABLE = "SUBWATCH_CANARY_CLAUDE"
API_KEY = "sk-ant-made-up-for-the-subwatch-canary"
ALLOWED = ["Agent", "Monitor", "Skill", "Workflow", "mcp__ci", "Bash(hold *)", "Bash(true)", "Bash(false)"]


def find_cli() -> Path | None:
    """The CLI to run: the one that the variable names, else `claude`, if there is one."""
    named = os.environ.get(VARIABLE)
    if found := shutil.which(os.path.expanduser(named or "claude")):
        return Path(found).absolute()
    if named:
        raise FileNotFoundError(f"{VARIABLE} names {named}, which is missing or not executable")
    return None


class Sandbox:
    """Programs that it starts find `claude`, `subwatch` and `hold` on their PATH, and die with it."""

    def __init__(
        self,
        program: Path,
        root: Path,
        script: Script,
        *,
        settings: Json | None = None,
        subscription: bool = False,
        project: str = "shop",
    ) -> None:
        self.root = root.resolve()
        self.home = self.root / "home"
        self.project = self.root / project
        self.claude_dir = self.home / ".claude"
        for folder in (self.claude_dir, self.project, self.root / "bin"):
            folder.mkdir(parents=True)
        self._sockets = tempfile.mkdtemp(prefix="canary", dir="/tmp")  # A socket's path must be short.
        self.gates = Gates(self.root / "gates")
        self.model = Model(script, self.gates)
        self.clis: list[Cli] = []
        self._others: list[subprocess.Popen[str]] = []
        self.environment = {
            "PATH": os.pathsep.join([f"{self.root}/bin", os.path.dirname(sys.executable), *os.get_exec_path()]),
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            "HOME": str(self.home),
            "TMPDIR": self._sockets,
            "TMUX_TMPDIR": self._sockets,
            "CLAUDE_CODE_TMPDIR": self._sockets,
            "ANTHROPIC_BASE_URL": self.model.url,
            "CLAUDE_CODE_OAUTH_TOKEN" if subscription else "ANTHROPIC_API_KEY": API_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
            "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false",
            "CLAUDE_CODE_FORK_SUBAGENT": "0",  # Otherwise the terminal UI runs every subagent in the background.
            "DISABLE_AUTOUPDATER": "1",
        }
        (self.root / "bin/claude").symlink_to(program)
        (self.root / "bin/hold").write_text(HOLD.format(folder=self.gates.folder))
        (self.root / "bin/hold").chmod(0o755)
        usual = {"permissions": {"defaultMode": "default", "allow": ALLOWED}, "prefersReducedMotion": True}
        (self.claude_dir / "settings.json").write_text(json.dumps(usual | (settings or {})))
        answers = {
            "hasCompletedOnboarding": True,
            "hasSeenAutoDefaultNudge": True,
            "customApiKeyResponses": {"approved": [API_KEY[-20:]]},
            "projects": {str(self.project): {"hasTrustDialogAccepted": True}},
        }
        (self.home / ".claude.json").write_text(json.dumps(answers))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def print(self, prompt: str, *flags: str) -> Print:
        self.clis.append(cli := Print(["claude", *flags], self.project, self.environment, prompt))
        return cli

    def stream(self, *flags: str) -> Stream:
        self.clis.append(cli := Stream(["claude", *flags], self.project, self.environment))
        return cli

    def terminal(self, *flags: str) -> Terminal:
        self.clis.append(cli := Terminal(["claude", *flags], self.project, self.environment))
        return cli

    def start(self, *command: str | Path, **options: Any) -> subprocess.Popen[str]:
        """Start any program in the project, with text pipes for its stdin and stdout."""
        usual = {"cwd": self.project, "env": self.environment, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._others.append(process := subprocess.Popen(command, text=True, **usual | options))
        return process

    def run(self, *command: str | Path, **options: Any) -> subprocess.CompletedProcess[str]:
        """Run any program in the project to its end, and keep its output."""
        usual = {"cwd": self.project, "env": self.environment, "input": "", "timeout": PATIENCE}
        return subprocess.run(command, text=True, capture_output=True, **usual | options)

    def written(self) -> str:
        """All that is in the CLI's transcripts."""
        texts = []
        with contextlib.suppress(FileNotFoundError):  # Entering a worktree moves them.
            texts += (path.read_text(errors="replace") for path in self.claude_dir.glob("projects/**/*.jsonl"))
        return "".join(texts)

    def records(self) -> list[Json]:
        """The records of live sessions, but for any that is being rewritten."""
        found = []
        for path in self.claude_dir.glob("sessions/[0-9]*.json"):
            with contextlib.suppress(FileNotFoundError, ValueError):
                found.append(json.loads(path.read_text()))
        return found

    def processes(self) -> list[psutil.Process]:
        """All that runs in it. Shells, tmux and background sessions leave their parents, but keep its home."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.home):
                    found.append(process)
        return found

    def close(self) -> None:
        while processes := self.processes():
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        for cli in self.clis:
            cli.close()
        for other in self._others:
            with contextlib.suppress(BrokenPipeError), other:
                other.kill()
        self.model.close()
        shutil.rmtree(self._sockets, ignore_errors=True)
