"""The events that subwatch sends. docs/events.md describes every field."""

import dataclasses
import functools
import hashlib
import json
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

from subwatch.signals import Source, Status

if TYPE_CHECKING:
    from pydantic import TypeAdapter

Outcome = Literal["success", "error", "stopped", "incomplete", "lost"]
Cause = Literal[
    "answered", "api_error", "failed", "interrupted", "hook", "exited", "turn_limit", "no_answer", "goal_unmet", "died"
]
Cli = Literal["claude", "codex"]
PendingKind = Literal["shell", "monitor", "task", "wakeup", "workflow", "teammate"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False)
_CONVERSATION = ("result", "structured", "prompt", "description", "title", "last_text")
NAMED_FROM_CONVERSATION: tuple[Cli, ...] = ("codex",)
"""These CLIs name a session after its first prompt, so that the name is conversation text."""
SWITCHING: tuple[Cli, ...] = ("claude",)
"""A process of these is in one session at a time. A Codex process holds many that have nothing else in common."""


@dataclass(frozen=True, slots=True)
class Error:
    kind: str
    """The CLI's own word, such as `rate_limit`."""
    status: int | None = None
    message: str | None = None
    resets_at: datetime | None = None
    """When the limit lifts, where the CLI says."""


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    cache_creation_input_tokens: int = 0
    cache_read_input_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_creation_input_tokens + other.cache_creation_input_tokens,
            self.cache_read_input_tokens + other.cache_read_input_tokens,
        )

    @property
    def total(self) -> int:
        return self.input_tokens + self.output_tokens + self.cache_creation_input_tokens + self.cache_read_input_tokens


@dataclass(frozen=True, slots=True)
class Tally:
    """How many runs ended in each outcome."""

    success: int = 0
    error: int = 0
    stopped: int = 0
    incomplete: int = 0
    lost: int = 0


@dataclass(frozen=True, slots=True)
class Citation:
    """A piece of evidence, and where it stands."""

    what: str
    file: str
    line: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Pending:
    """Work that keeps a session from settling after its turn is over."""

    kind: PendingKind
    id: str | None = None
    description: str | None = None
    due_at: datetime | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class OpenCall:
    """A tool call that has no result yet."""

    id: str | None = None
    agent_id: str | None = None
    """The subagent that made it, or None for the session itself."""
    description: str | None = None
    """That subagent's description."""
    tool: str
    input: Any = field(default=None, hash=False)


@dataclass(frozen=True, kw_only=True)
class _Event:
    type: str
    id: str
    time: datetime
    seq: int | None = None
    caught_up: bool = False
    machine: str | None = None

    def to_json(self) -> str:
        """One line of JSON, which `parse_event` reads back."""
        return to_json(self)

    def without_conversation(self) -> Self:
        """This event less all that a person or a model wrote in the conversation."""
        blanks: dict[str, object] = {k: None for k in _CONVERSATION if hasattr(self, k)}
        if getattr(self, "cli", None) in NAMED_FROM_CONVERSATION:
            blanks["name"] = None
        if error := getattr(self, "error", None):
            blanks["error"] = dataclasses.replace(error, message=None)
        if pending := getattr(self, "pending", None):
            blanks["pending"] = tuple(dataclasses.replace(work, description=None) for work in pending)
        if calls := getattr(self, "calls", None):
            blanks["calls"] = tuple(dataclasses.replace(call, description=None, input=None) for call in calls)
        return dataclasses.replace(self, **blanks)  # type: ignore[arg-type]


@dataclass(frozen=True, kw_only=True)
class WatcherReady(_Event):
    type: Literal["watcher.ready"] = "watcher.ready"
    claude_dirs: tuple[str, ...]
    codex_dirs: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class WatcherWarning(_Event):
    type: Literal["watcher.warning"] = "watcher.warning"
    kind: str
    message: str
    remedy: str


@dataclass(frozen=True, kw_only=True)
class SessionEvent(_Event):
    """The base of every event about a session or one of its subagents."""

    session_id: str
    key: str | None
    name: str | None
    cwd: str | None
    entrypoint: str | None
    cli: Cli = "claude"
    claude_dir: str | None
    pid: int | None
    tmux: str | None = None


@dataclass(frozen=True, kw_only=True)
class SessionStarted(SessionEvent):
    type: Literal["session.started"] = "session.started"
    status: Status
    reason: str | None


@dataclass(frozen=True, kw_only=True)
class SessionStatus(SessionEvent):
    type: Literal["session.status"] = "session.status"
    status: Status
    reason: str | None


@dataclass(frozen=True, kw_only=True)
class SessionBlocked(SessionStatus):
    """A person is being asked. The question is among `calls`, unless it is a menu or the like."""

    type: Literal["session.blocked"] = "session.blocked"  # type: ignore[assignment]
    status: Status = "blocked"
    calls: tuple[OpenCall, ...] = ()


@dataclass(frozen=True, kw_only=True)
class SessionCommand(SessionEvent):
    """The CLI dealt with a command itself, and no turn ran. Never a verdict."""

    type: Literal["session.command"] = "session.command"
    command: str
    """Its name, such as `/compact`, or `!` for a shell command."""
    ended_at: datetime


@dataclass(frozen=True, kw_only=True)
class SessionEnded(SessionEvent):
    type: Literal["session.ended"] = "session.ended"
    cost_usd: float | None = None
    left_at: datetime | None = None
    """The last time at which the process is known to have been there."""
    goes_on_in: str | None = None
    """The session to which its last stretch of work has moved, as for a move to the background."""


@dataclass(frozen=True, kw_only=True)
class SessionUnheard(SessionEvent):
    """A wait on a stream returns this when the session's daemon has gone. Never a verdict: the work may be going on."""

    type: Literal["session.unheard"] = "session.unheard"
    daemon: Literal["stopped", "silent"]
    heard_at: datetime


@dataclass(frozen=True, kw_only=True)
class Ending(SessionEvent):
    """The base of every event that carries a verdict."""

    outcome: Outcome
    cause: Cause | None = None
    result: str | None = field(repr=False)
    structured: Any = field(default=None, repr=False, hash=False)
    error: Error | None
    confirmed: bool
    rule: str
    evidence: tuple[Citation, ...] = field(repr=False)
    started_at: datetime | None = None
    ended_at: datetime
    duration: float | None = None
    model: str | None = None
    usage: Usage = Usage()
    denials: int = 0
    last_text: str | None = field(default=None, repr=False)
    estimated_cost_usd: float | None = None


@dataclass(frozen=True, kw_only=True)
class SessionAnswered(Ending):
    """The turn is over, and only `pending` work keeps the session from settling."""

    type: Literal["session.answered"] = "session.answered"
    subagents: Tally
    prompt: str | None = field(default=None, repr=False)
    pending: tuple[Pending, ...] = ()
    began_in: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class SessionSettled(Ending):
    type: Literal["session.settled"] = "session.settled"
    subagents: Tally
    prompt: str | None = field(default=None, repr=False)
    cost_usd: float | None = None
    pending: tuple[Pending, ...] = ()
    """Standing work, such as a dev server, that still runs."""
    began_in: tuple[str, ...] = ()
    """The sessions from which this work came here, as through `/clear`. It is their ending too."""


@dataclass(frozen=True, kw_only=True)
class SubagentEvent(SessionEvent):
    """The base of every event about one run of a subagent."""

    agent_id: str
    run: int
    agent_type: str | None
    description: str | None
    parent_agent_id: str | None
    tool_use_id: str | None
    transcript: str | None
    started_at: datetime


@dataclass(frozen=True, kw_only=True)
class SubagentStarted(SubagentEvent):
    type: Literal["subagent.started"] = "subagent.started"


@dataclass(frozen=True, kw_only=True)
class SubagentStalled(SubagentEvent):
    type: Literal["subagent.stalled"] = "subagent.stalled"
    waiting_on: str
    since: datetime


@dataclass(frozen=True, kw_only=True)
class SubagentCompleted(Ending, SubagentEvent):
    type: Literal["subagent.completed"] = "subagent.completed"
    started_at: datetime = field()  # `field()` drops the default, which only a session's stored endings need.
    duration: float = field()


@dataclass(frozen=True, kw_only=True)
class ProcessEnded(_Event):
    """A process that the host tracks has exited."""

    type: Literal["process.ended"] = "process.ended"
    key: str | None
    pid: int | None


@dataclass(frozen=True, kw_only=True)
class TerminalStatus(_Event):
    """A terminal under `subwatch wrap` has changed. Never a verdict."""

    type: Literal["terminal.status"] = "terminal.status"
    pid: int
    session_id: str | None
    command: str | None
    program: str | None
    status: Status
    source: Source | None
    reason: str | None
    title: str | None
    needs_attention: bool
    last_exit: int | None
    exit_status: int | None


AboutSession = (
    SessionStarted
    | SessionStatus
    | SessionBlocked
    | SessionCommand
    | SessionAnswered
    | SessionSettled
    | SessionEnded
    | SubagentStarted
    | SubagentStalled
    | SubagentCompleted
)
Event = AboutSession | SessionUnheard | WatcherReady | WatcherWarning | ProcessEnded | TerminalStatus
_Stamped = TypeVar("_Stamped", bound=Event)


def stamped(event: _Stamped, **fields: object) -> _Stamped:
    """`dataclasses.replace`, for the fields that each event gets on its way out. This is ten times as fast."""
    copy = object.__new__(type(event))
    object.__setattr__(copy, "__dict__", event.__dict__ | fields)
    return copy


def parse_event(line: str | bytes) -> Event:
    """Read back what `to_json` wrote. Raises `ValueError` for anything else."""
    return _parser().validate_python(json.loads(line))


@functools.cache
def _parser() -> "TypeAdapter[Event]":
    from pydantic import Field, TypeAdapter

    return TypeAdapter(Annotated[Event, Field(discriminator="type")])


def to_json(value: object) -> str:
    """Any of subwatch's frozen types as one line of ASCII. JSON has no infinity or NaN, so those become null."""
    import msgspec  # Its own encoder refuses the lone surrogates that transcripts hold.

    return strict_json(_ENCODER.encode(msgspec.to_builtins(value)))


def strict_json(line: str) -> str:
    """Python writes `Infinity` for a number such as 1e999, and other parsers refuse that word."""
    if "Infinity" not in line and "NaN" not in line:
        return line
    return json.dumps(json.loads(line, parse_constant=lambda _: None), separators=(",", ":"))


def event_id(*fact: object) -> str:
    """An id that depends on the fact alone, so that every watcher gives that fact the same one."""
    return hashlib.sha256(ascii(fact).encode()).hexdigest()[:24]


def moment(seconds: float) -> datetime:
    return _EPOCH + timedelta(seconds=seconds)  # On Windows, `fromtimestamp` refuses times far from today.


def warning(kind: str, message: str, remedy: str, at: float) -> WatcherWarning:
    return WatcherWarning(id=event_id(message, at), time=moment(at), kind=kind, message=message, remedy=remedy)
