"""A home, a project and a scripted model for a real CLI, with nothing of the developer's but PATH."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, ClassVar, Self

import psutil

from canary.model import Model
from canary.modes import Cli
from canary.scenario import Mode, Scenario
from canary.waiting import HOLD, PATIENCE, Gates
from subwatch import BlockingWatcher, SubagentCompleted


class Sandbox:
    """Programs that it starts find the CLI, `subwatch` and `hold` on their PATH, and die with it.

    Each CLI's subclass gives it a `model` and the CLI's settings.
    """

    command: ClassVar[str]
    transcripts: ClassVar[str]
    """A pattern for their paths, from the home."""
    writes_http_status: ClassVar[bool] = True
    """Whether the CLI always keeps that of an API error."""
    model: Model

    def __init__(self, program: Path, root: Path, project: str = "shop") -> None:
        self.root = root.resolve()
        self.home = self.root / "home"
        self.project = self.root / project
        for folder in (self.home, self.project, self.root / "bin"):
            folder.mkdir(parents=True)
        self.sockets = tempfile.mkdtemp(prefix="canary", dir="/tmp")  # A socket's path must be short.
        self.gates = Gates(self.root / "gates")
        self.clis: list[Cli] = []
        self._others: list[subprocess.Popen[str]] = []
        self.environment = {
            "PATH": os.pathsep.join([f"{self.root}/bin", os.path.dirname(sys.executable), *os.get_exec_path()]),
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            "HOME": str(self.home),
            "TMPDIR": self.sockets,
            "TMUX_TMPDIR": self.sockets,
        }
        (self.root / "bin" / self.command).symlink_to(program)
        (self.root / "bin/hold").write_text(HOLD.format(folder=self.gates.folder))
        (self.root / "bin/hold").chmod(0o755)

    @classmethod
    def find_program(cls) -> Path | None:
        """The CLI that its variable names, else the one on PATH. An empty variable says that there is none."""
        variable = f"SUBWATCH_CANARY_{cls.command.upper()}"
        named = os.environ.get(variable)
        if found := shutil.which(cls.command if named is None else os.path.expanduser(named)):
            return Path(found).absolute()
        if named:
            raise FileNotFoundError(f"{variable} names {named}, which is missing or not executable")
        return None

    @classmethod
    def for_scenario(cls, program: Path, root: Path, scenario: Scenario) -> Self:
        raise NotImplementedError

    def watcher(self, **options: Any) -> BlockingWatcher:
        """One that watches this CLI's folder and no other."""
        raise NotImplementedError

    def launch(self, mode: Mode, prompt: str, flags: tuple[str, ...], *, resume: str | None, fork: bool) -> Cli:
        """Start the CLI. Only one that takes no more prompts is given `prompt`."""
        raise NotImplementedError

    def part_of(self, run: SubagentCompleted) -> str | None:
        """The part of the script that this subagent played."""
        raise NotImplementedError

    def session_id(self) -> str | None:
        """The session that the latest process is in, if that process could carry work into another."""
        return None

    def writes_usage_at_once(self) -> bool:
        """Or else only when a reply's calls have returned, so that a kill loses it."""
        return True

    def after_a_death(self) -> None:
        """Do whatever it takes for a watcher that comes later to learn of it."""

    def wind_down(self) -> None:
        """End, in order, whatever holds a session now that the last process has exited."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self, *command: str | Path, **options: Any) -> subprocess.Popen[str]:
        """Start any program in the project, with text pipes for its stdin and stdout."""
        usual = {"cwd": self.project, "env": self.environment, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._others.append(process := subprocess.Popen(command, text=True, **usual | options))
        return process

    def run(self, *command: str | Path, **options: Any) -> subprocess.CompletedProcess[str]:
        """Run any program in the project to its end, and keep its output."""
        usual = {"cwd": self.project, "env": self.environment, "input": "", "timeout": PATIENCE}
        return subprocess.run(command, text=True, capture_output=True, **usual | options)

    def make_repository(self) -> None:
        self.run("git", "init", "--quiet", check=True)
        self.run(
            "git", "-c", "user.name=canary", "-c", "user.email=", "commit", "--allow-empty", "-m", "Begin", check=True
        )

    def written(self) -> str:
        """All that is in the CLI's transcripts."""
        texts = []
        with contextlib.suppress(FileNotFoundError):  # Entering a worktree moves them.
            texts += (path.read_text(errors="replace") for path in self.home.glob(self.transcripts))
        return "".join(texts)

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
        shutil.rmtree(self.sockets, ignore_errors=True)
