"""Events and views made by hand, for what only shows them."""

import io
from datetime import datetime, timedelta

from rich.console import Console, Group

from subwatch import events
from subwatch.signals import Terminal
from subwatch.views import SessionView, Snapshot, SubagentView

NOW = datetime(2026, 6, 15, 12, 0).astimezone()
ODD = "[bold]日本語\x1b[2J\x9b\n\u202e:smile:" + "long" * 40
WHO = {
    "session_id": "5e551011-9c1d-4f6a-8b1e-3d2a7c40f9b2",
    "key": None,
    "name": "shop",
    "cwd": "/src/shop",
    "entrypoint": "cli",
    "claude_dir": "/claude",
    "pid": 4293,
}
_VERDICT = {"outcome": "success", "result": None, "error": None, "confirmed": True, "rule": "idle", "evidence": ()}
_RUN = {
    "agent_id": "a1",
    "run": 1,
    "agent_type": None,
    "description": "Review",
    "parent_agent_id": None,
    "tool_use_id": "toolu_1",
    "transcript": None,
    "started_at": NOW,
}


def later(**span):
    return NOW + timedelta(**span)


def event(kind, **fields):
    return kind(**{"id": "e", "time": NOW} | WHO | fields)


def settled(kind=events.SessionSettled, **fields):
    return event(kind, **_VERDICT | {"ended_at": NOW, "subagents": events.Tally()} | fields)


def completed(**fields):
    return event(events.SubagentCompleted, **_VERDICT | _RUN | {"ended_at": NOW, "duration": 5.0} | fields)


def blocked(*calls, **fields):
    return event(events.SessionBlocked, **{"reason": "permission prompt", "calls": calls} | fields)


def session(name, status, *subagents, **fields):
    view = {"name": name, "status": status, "reason": None, "status_since": later(minutes=-3), "terminal": None}
    return SessionView(**WHO | view | fields, subagents=subagents)


def subagent(description, state, *children, **fields):
    rest = {"agent_id": "a1", "run": 1, "agent_type": None, "tool": None, "elapsed": 5.0, "tokens": 0}
    return SubagentView(description=description, state=state, children=children, **rest | fields)


def terminal(pid, **fields):
    return Terminal(**{"pid": pid, "start": "1", "child_pid": 1, "command": "codex", "since": NOW.timestamp()} | fields)


def snapshot(*sessions, terminals=()):
    return Snapshot(time=NOW, sessions=sessions, terminals=terminals)


def shown(lines, width):
    """The lines as a terminal of that width gets them, less the colours."""
    console = Console(file=io.StringIO(), width=width, color_system=None)
    console.print(Group(*lines))
    return [line.rstrip() for line in console.file.getvalue().split("\n")[:-1]]
