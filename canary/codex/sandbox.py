"""A sandbox in which Codex runs with no account and asks no first-run question."""

import contextlib
import json
import shutil
from pathlib import Path
from typing import Any, Self

import psutil

from canary.codex.model import CodexModel
from canary.codex.modes import AppServer, CodexTerminal, Exec
from canary.hooks import hooks_named
from canary.modes import Cli
from canary.replies import Script
from canary.sandbox import Sandbox
from canary.scenario import Mode, Scenario
from canary.waiting import NotInThisVersion, until
from subwatch import BlockingWatcher, SubagentCompleted
from subwatch.system.flocks import holders_of

CONFIG = """
model_provider = "scripted"
sandbox_mode = "danger-full-access"
approval_policy = "never"
check_for_update_on_startup = false

[analytics]
enabled = false

[features]
plugins = false

[tui]
animations = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
request_max_retries = 0
stream_max_retries = {retries}

[projects.{project}]
trust_level = "trusted"
"""


class CodexSandbox(Sandbox):
    command = "codex"
    transcripts = ".codex/sessions/**/*.jsonl"
    writes_http_status = False
    model: CodexModel

    def __init__(self, program: Path, root: Path, script: Script, *, project: str = "shop") -> None:
        super().__init__(program, root, project)
        self.codex_dir = self.home / ".codex"
        self.codex_dir.mkdir()
        self.model = CodexModel(script, self.gates)
        # Codex retries every kind of failure, so it may do so only where the script has a stream that breaks.
        retries = sum(bool(reply.breaks) for replies in script.values() for reply in replies)
        config = CONFIG.format(url=self.model.url, retries=retries, project=json.dumps(str(self.project)))
        (self.codex_dir / "config.toml").write_text(config)
        self.make_repository()

    @classmethod
    def for_scenario(cls, program: Path, root: Path, scenario: Scenario) -> Self:
        box = cls(program, root, scenario.script, project=scenario.project)
        box.environment |= scenario.env
        if scenario.hooks:
            (box.codex_dir / "hooks.json").write_text(json.dumps({"hooks": hooks_named(scenario.hooks)}))
        return box

    def watcher(self, **options: Any) -> BlockingWatcher:
        return BlockingWatcher(codex_dirs=[self.codex_dir], **options)

    def launch(self, mode: Mode, prompt: str, flags: tuple[str, ...], *, resume: str | None, fork: bool) -> Cli:
        place = (self.project, self.environment)
        reopen = ["fork" if fork else "resume", resume] if resume else []
        if mode == "exec":
            cli = Exec(["codex", "exec", "--json", *flags, *reopen, prompt], *place)
        elif mode == "app-server":
            cli = AppServer(["codex", *flags], *place, resume=resume, fork=fork)
        else:
            cli = CodexTerminal(["codex", *reopen, *self._terminal_flags(mode), *flags], *place)
        self.clis.append(cli)
        return cli

    def _terminal_flags(self, mode: Mode) -> list[str]:
        has_shared_server = "--no-daemon" in self.run("codex", "--help").stdout
        if mode == "tui" and not has_shared_server:
            raise NotInThisVersion("this Codex has no shared app-server")
        return ["--no-daemon"] if mode == "solo" and has_shared_server else []

    def part_of(self, run: SubagentCompleted) -> str | None:
        return self.model.parts.get(run.agent_id)

    def writes_usage_at_once(self) -> bool:
        return "token_usage_record" in self.written()

    def wind_down(self) -> None:
        """The shared app-server would keep a thread for another minute."""
        for server in self._servers():
            with contextlib.suppress(psutil.NoSuchProcess):
                server.terminate()
        until(lambda: not self._servers(), "the shared app-server to exit")
        self.after_a_death()  # It may not have removed its locks.

    def _servers(self) -> list[psutil.Process]:
        found = []
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                if "app-server" in process.cmdline():
                    found.append(process)
        return found

    def after_a_death(self) -> None:
        """In a pid namespace, a stale lock looks like one that is held from outside, until a Codex sweeps it away."""
        if holders_of([str(path) for path in self.codex_dir.glob("thread-writer-locks/[!.]*")]):
            with contextlib.closing(
                AppServer(["codex"], self.project, self.environment, resume=None, fork=False)
            ) as cli:
                cli.exit()

    def close(self) -> None:
        super().close()
        shutil.rmtree(self.codex_dir / "packages", ignore_errors=True)  # The terminal's copy of Codex: 400 MB.
