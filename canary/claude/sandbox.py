"""A sandbox in which the Claude CLI runs with no account and asks no first-run question."""

import contextlib
import json
from pathlib import Path
from typing import Any, Self

from canary.claude.model import ClaudeModel
from canary.claude.modes import ClaudeTerminal, Print, Stream
from canary.claude.project import FILES
from canary.hooks import hooks_named
from canary.model import CUE
from canary.modes import Cli
from canary.replies import Json, Script
from canary.sandbox import Sandbox
from canary.scenario import Mode, Scenario
from subwatch import BlockingWatcher, SubagentCompleted

API_KEY = "sk-ant-made-up-for-the-subwatch-canary"
ALLOWED = ["Agent", "Monitor", "Skill", "Workflow", "mcp__ci", "Bash(hold *)", "Bash(true)", "Bash(false)"]


class ClaudeSandbox(Sandbox):
    command = "claude"
    transcripts = ".claude/projects/**/*.jsonl"
    model: ClaudeModel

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
        super().__init__(program, root, project)
        self.claude_dir = self.home / ".claude"
        self.claude_dir.mkdir()
        self.model = ClaudeModel(script, self.gates)
        self.environment |= {
            "CLAUDE_CODE_TMPDIR": self.sockets,
            "ANTHROPIC_BASE_URL": self.model.url,
            "CLAUDE_CODE_OAUTH_TOKEN" if subscription else "ANTHROPIC_API_KEY": API_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
            "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false",
            "CLAUDE_CODE_FORK_SUBAGENT": "0",  # Otherwise the terminal UI runs every subagent in the background.
            "DISABLE_AUTOUPDATER": "1",
        }
        usual = {"permissions": {"defaultMode": "default", "allow": ALLOWED}, "prefersReducedMotion": True}
        (self.claude_dir / "settings.json").write_text(json.dumps(usual | (settings or {})))
        answers = {
            "hasCompletedOnboarding": True,
            "hasSeenAutoDefaultNudge": True,
            "customApiKeyResponses": {"approved": [API_KEY[-20:]]},
            "projects": {str(self.project): {"hasTrustDialogAccepted": True}},
        }
        (self.home / ".claude.json").write_text(json.dumps(answers))

    @classmethod
    def for_scenario(cls, program: Path, root: Path, scenario: Scenario) -> Self:
        settings = {"hooks": hooks_named(scenario.hooks), "showClearContextOnPlanAccept": True}
        box = cls(
            program,
            root,
            scenario.script,
            settings=settings,
            subscription=scenario.subscription,
            project=scenario.project,
        )
        box.model.gateway = scenario.gateway
        box.environment |= scenario.env
        for name, text in FILES.items():
            (box.project / name).parent.mkdir(parents=True, exist_ok=True)
            (box.project / name).write_text(text)
        box.make_repository()  # Worktrees need one.
        return box

    def watcher(self, **options: Any) -> BlockingWatcher:
        return BlockingWatcher(self.claude_dir, **options)

    def launch(self, mode: Mode, prompt: str, flags: tuple[str, ...], *, resume: str | None, fork: bool) -> Cli:
        if resume:
            flags = ("--resume", resume, *flags)
        if fork:
            flags = (*flags, "--fork-session")
        if mode == "print":
            return self.print(prompt, *flags)
        return self.stream(*flags) if mode == "stream" else self.terminal(*flags)

    def print(self, prompt: str, *flags: str) -> Print:
        self.clis.append(cli := Print(["claude", *flags], self.project, self.environment, prompt))
        return cli

    def stream(self, *flags: str) -> Stream:
        self.clis.append(cli := Stream(["claude", *flags], self.project, self.environment))
        return cli

    def terminal(self, *flags: str) -> ClaudeTerminal:
        self.clis.append(cli := ClaudeTerminal(["claude", *flags], self.project, self.environment))
        return cli

    def part_of(self, run: SubagentCompleted) -> str | None:
        """Skills and workflows choose their own descriptions, so those are known by their prompts."""
        if run.description in self.model.script or not run.transcript:
            return run.description
        return next(iter(CUE.findall(Path(run.transcript).read_text())), None)

    def session_id(self) -> str | None:
        pid = self.clis[-1].process.pid
        return next((record["sessionId"] for record in self.records() if record["pid"] == pid), None)

    def wind_down(self) -> None:
        for record in self.records():
            if record["kind"] == "bg":
                self.run("claude", "stop", record["sessionId"][:8])

    def records(self) -> list[Json]:
        """The records of live sessions, but for any that is being rewritten."""
        found = []
        for path in self.claude_dir.glob("sessions/[0-9]*.json"):
            with contextlib.suppress(FileNotFoundError, ValueError):
                found.append(json.loads(path.read_text()))
        return found
