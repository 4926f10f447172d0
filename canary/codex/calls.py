"""Calls of Codex's tools, for scripts. A tool's name has its namespace in front."""

import json
from typing import Any

from canary.replies import Call, cue, id_of

V1 = ("--model", "gpt-5.5")
"""The flags for a model that calls tools directly, and runs subagents by the first protocol."""


def javascript(code: str, **more: Any) -> Call:
    """The current models reach most tools through JavaScript."""
    return Call("exec", {"code": code}, **more)


def shell(command: str = "true", *, background: bool = False, escalated: bool = False, **more: Any) -> Call:
    """Run a command. `hold GATE` stands at a gate, for up to 30 s unless it is in the background."""
    given = {"cmd": command, "login": False, "yield_time_ms": 250 if background else 30_000}
    if escalated:
        given |= {"sandbox_permissions": "require_escalated", "justification": "May I?"}
    return javascript(f"text(await tools.exec_command({json.dumps(given)}));", **more)


def agent(part: str, **more: Any) -> Call:
    """Start a subagent that plays `part`, with a copy of its parent's history."""
    return Call("collaboration.spawn_agent", {"task_name": part, "message": cue(part)}, **more)


def follow_up(part: str, **more: Any) -> Call:
    return Call("collaboration.followup_task", {"target": part, "message": cue(part)}, **more)


def interrupt(part: str, **more: Any) -> Call:
    return Call("collaboration.interrupt_agent", {"target": part}, **more)


def agent_v1(part: str) -> Call:
    return Call("multi_agent_v1.spawn_agent", {"message": cue(part), "fork_context": True})


def wait_v1(part: str) -> Call:
    return Call("multi_agent_v1.wait_agent", {"targets": [id_of(part)], "timeout_ms": 600_000})


def close_v1(part: str, **more: Any) -> Call:
    return Call("multi_agent_v1.close_agent", {"target": id_of(part)}, **more)


WAIT = Call("collaboration.wait_agent", {"timeout_ms": 600_000})
GOAL_IS_MET = javascript('text(await (tools.goals__update_goal ?? tools.update_goal)({"status": "complete"}));')
