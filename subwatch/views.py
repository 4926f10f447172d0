"""What `Watcher.snapshot` and `Watcher.explain` return."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from subwatch.events import Cause, Citation, Cli, Error, OpenCall, Outcome, Pending, SessionSettled, Usage
from subwatch.signals import Status, Terminal

DaemonState = Literal["running", "stopped", "silent"]


@dataclass(frozen=True, kw_only=True)
class WorkView:
    """What is going on in a session's current or last stretch of work, or in a subagent's run."""

    prompt: str | None = None
    call: OpenCall | None = None
    """The tool call that it is making."""
    last_text: str | None = None
    model: str | None = None
    usage: Usage = field(default_factory=Usage)
    estimated_cost_usd: float | None = None
    context_tokens: int | None = None
    """The size of its last request to the model."""
    branch: str | None = None


@dataclass(frozen=True, kw_only=True)
class SubagentView(WorkView):
    agent_id: str
    run: int
    agent_type: str | None
    description: str | None
    state: Outcome | Literal["running", "waiting", "answered", "stalled"]
    """`waiting`: for its own background work. `answered`: it has, but there is no verdict yet."""
    tool: str | None
    elapsed: float = field(compare=False)
    tokens: int
    children: tuple["SubagentView", ...]


@dataclass(frozen=True, kw_only=True)
class SessionView(WorkView):
    session_id: str
    key: str | None
    name: str | None
    cwd: str | None
    entrypoint: str | None
    cli: Cli = "claude"
    claude_dir: str | None
    pid: int | None
    tmux: str | None = None
    machine: str | None = None
    status: Status
    reason: str | None
    status_since: datetime | None
    tool: str | None = None
    """The tool that the session itself is calling."""
    calls: tuple[OpenCall, ...] = ()
    """While it is blocked, the calls that may be the question."""
    pending: tuple[Pending, ...] = ()
    """What keeps it from settling, once its turn is over."""
    last: SessionSettled | None = None
    """How its last stretch of work ended."""
    subagents: tuple[SubagentView, ...]
    terminal: Terminal | None


@dataclass(frozen=True, kw_only=True)
class MachineView:
    """A machine that publishes to a stream."""

    machine: str
    daemon: DaemonState
    heard_at: datetime = field(compare=False)


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    time: datetime
    sessions: tuple[SessionView, ...]
    terminals: tuple[Terminal, ...]
    """Wrapped terminals that hold none of those sessions."""
    machines: tuple[MachineView, ...] = ()
    """Only a stream's snapshot has any."""


@dataclass(frozen=True, kw_only=True)
class Explanation:
    session_id: str
    agent_id: str | None = None
    run: int | None = None
    outcome: Outcome | None = None
    """None while there is no verdict."""
    cause: Cause | None = None
    error: Error | None = None
    confirmed: bool | None = None
    rule: str
    meaning: str
    waiting_for: str | None = None
    expected: Outcome | None = None
    """The verdict that comes in `due_in` seconds, if nothing more is written."""
    due_in: float | None = None
    evidence: tuple[Citation, ...] = ()
