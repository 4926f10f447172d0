"""The skills, agent types and MCP server that scenarios use. Each acts only when a script calls on it."""

import json
import sys
from pathlib import Path

from canary.claude.calls import shell
from canary.replies import Call, cue

HALT = shell("echo halt", remark="Deploying.")
"""The hook `halt` ends the turn after this call."""
BUILD = Call("mcp__ci__build")
"""An MCP call that stands at the gate `build`. It needs the flags `WITH_MCP`."""
SIGN_OFF = Call("mcp__ci__sign_off", remark="Done.")
"""An MCP call whose result ends the turn."""
WITH_MCP = ("--mcp-config", "mcp.json")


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
