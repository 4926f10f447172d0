"""The hooks, skills, agent types and MCP server that scenarios use. Each acts only when a script calls on it."""

import json
import sys
from pathlib import Path

from canary.replies import Call, Json, cue, shell
from canary.sandbox import Sandbox

HALT = shell("echo halt", remark="Deploying.")
"""The hook `halt` ends the turn after this call."""
BUILD = Call("mcp__ci__build")
"""An MCP call that stands at the gate `build`. It needs the flags `WITH_MCP`."""
WITH_MCP = ("--mcp-config", "mcp.json")


def _hook(command: str, *events: str, **options: object) -> Json:
    return {event: [{"hooks": [{"type": "command", "command": command, **options}]}] for event in events}


# An answer of "Draft GATE." stands at that gate, and is then turned down.
_REVIEW = (
    r"""gate=$(sed -n 's/.*"last_assistant_message":"Draft \([a-z0-9]*\).*/\1/p'); [ -z "$gate" ] && exit 0; """
    """hold "$gate"; echo 'Try again.' >&2; exit 2"""
)

HOOKS = {
    "halt": _hook("""! grep -q 'echo halt' || echo '{"continue": false, "stopReason": "Halted."}'""", "PostToolUse"),
    "halt-at-end": _hook("""echo '{"continue": false, "stopReason": "Halted."}'""", "SubagentStop"),
    "refuse": _hook("! grep -q '@@refused' || { echo 'Not that.' >&2; exit 2; }", "UserPromptSubmit"),
    "review": _hook(_REVIEW, "Stop", "SubagentStop"),
    "review-later": _hook(_REVIEW, "Stop", asyncRewake=True),
}


def _definition(name: str, body: str, *fields: str) -> str:
    return "\n".join(["---", f"name: {name}", f"description: The {name} one", *fields, "---", body, ""])


FILES = {
    ".claude/agents/brief.md": _definition("brief", "Be brief.", "maxTurns: 2"),
    ".claude/skills/audit/SKILL.md": _definition("audit", cue("audit"), "context: fork"),
    ".claude/skills/lint/SKILL.md": _definition("lint", cue("lint"), "context: fork", "background: false"),
    "mcp.json": json.dumps(
        {"mcpServers": {"ci": {"command": sys.executable, "args": [str(Path(__file__).with_name("mcp_server.py"))]}}}
    ),
}


def settings_for(hooks: tuple[str, ...]) -> Json:
    return {"hooks": {event: hook for name in hooks for event, hook in HOOKS[name].items()}}


def furnish(box: Sandbox) -> None:
    """Write the files, and make the project a repository, which worktrees need."""
    for name, text in FILES.items():
        (box.project / name).parent.mkdir(parents=True, exist_ok=True)
        (box.project / name).write_text(text)
    box.run("git", "init", "--quiet", check=True)
    box.run("git", "-c", "user.name=canary", "-c", "user.email=", "commit", "--allow-empty", "-m", "Begin", check=True)
