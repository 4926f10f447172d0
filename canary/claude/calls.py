"""Calls of Claude's tools, for scripts."""

import json
from typing import Any, Literal

from canary.replies import Call, Say, cue

PLAN_FILE = "<the plan file>"
MODEL_ADDRESS = "<the model's address>"
"""The scripted model fills these in."""


def agent(part: str, *, background: bool = True, after: str | None = None, **more: object) -> Call:
    """Start a subagent that plays `part`, and has it as its description."""
    given = {"description": part, "prompt": cue(part), "subagent_type": "general-purpose"}
    return Call("Agent", given | {"run_in_background": background} | more, after=after)


def shell(command: str = "true", *, background: bool = False, **more: Any) -> Call:
    """Run a command. `hold GATE` stands at a gate, and a `Sandbox` allows it, `true`, `false` and `echo`."""
    return Call("Bash", {"command": command} | ({"run_in_background": True} if background else {}), **more)


def monitor(command: str, *, timeout_ms: int = 600_000) -> Call:
    return Call("Monitor", {"description": "Watch", "command": command, "timeout_ms": timeout_ms, "persistent": False})


def socket_monitor(gate: str) -> Call:
    """Watch a WebSocket, which stands at a gate and then closes."""
    source = {"url": f"ws://{MODEL_ADDRESS}/{gate}"}
    return Call("Monitor", {"description": "Watch", "ws": source, "timeout_ms": 600_000, "persistent": False})


def load(tool: str, *, after: str | None = None) -> Call:
    """Most tools must be loaded before they are called."""
    return Call("ToolSearch", {"query": f"select:{tool}", "max_results": 1}, after=after)


def write_plan(text: str) -> Call:
    """In plan mode, write the plan where the CLI has asked for it."""
    return Call("Write", {"file_path": PLAN_FILE, "content": text})


def goal_is(verdict: Literal["met", "unmet", "impossible"], *, after: str | None = None) -> Say:
    """A reply of the part `judge`. It is free, since the CLI writes no line that could hold its usage."""
    said = {"ok": verdict == "met", "impossible": verdict == "impossible", "reason": f"It is {verdict}."}
    return Say(json.dumps(said), after=after, input_tokens=0)


FORBIDDEN = shell("touch made && chmod 600 made")
"""A call that needs permission."""
