"""What a scenario is made of: a script for the model, and steps.

A step is something that the user does, or an event that subwatch owes at that point. An event must not come before
the last thing that the user did ahead of it, and subwatch must give no ending that is not among the steps.
"""

from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

from canary.replies import Json, Script
from subwatch import Cause, Outcome

Mode = Literal["terminal", "print", "stream", "exec", "tui", "solo", "app-server"]
CLAUDE_MODES: tuple[Mode, ...] = ("terminal", "print", "stream")
CODEX_MODES: tuple[Mode, ...] = ("exec", "tui", "solo", "app-server")
"""`tui` is the terminal with its shared app-server, and `solo` is the terminal without it."""

Gateway = Literal["one-id", "no-id", "no-stop-reason"]
"""What a proxy in front of the model does to its replies."""

OUTCOMES: dict[Cause, Outcome] = {
    "answered": "success",
    "api_error": "error",
    "failed": "error",
    "interrupted": "stopped",
    "hook": "stopped",
    "exited": "stopped",
    "turn_limit": "incomplete",
    "no_answer": "incomplete",
    "goal_unmet": "incomplete",
    "died": "lost",
}


@dataclass(frozen=True)
class Ask:
    """Prompt with a part's cue, or with a `/command`. If no CLI runs, one is started, and resumes the session."""

    part: str
    fork: bool = False
    preamble: str = ""
    """Text that comes before the cue."""
    how: Json = field(default_factory=dict)
    """Options for the `prompt` method of this mode's class."""


@dataclass(frozen=True)
class Type:
    """Type a command that begins no work, and so is owed no ending: `/clear`, `/branch` or one that opens a menu."""

    command: str


@dataclass(frozen=True)
class Reach:
    """Wait until something stands at a gate."""

    gate: str


@dataclass(frozen=True)
class Said:
    """Wait until the model has sent so many of a part's replies."""

    part: str
    replies: int


@dataclass(frozen=True)
class Printed:
    """Wait until a headless CLI has printed so many `result` messages."""

    results: int


@dataclass(frozen=True)
class Written:
    """Wait until the CLI's transcripts hold this text."""

    text: str


@dataclass(frozen=True)
class Release:
    """Wait until something stands at a gate, give subwatch time to go wrong, and open it."""

    gate: str


@dataclass(frozen=True)
class Shown:
    """Wait until the CLI shows this text."""

    text: str


@dataclass(frozen=True)
class Press:
    """Press keys in the terminal once it shows `on`. They have been taken when that goes, or when it shows `till`."""

    keys: str
    on: str
    till: str | None = None


@dataclass(frozen=True)
class Stop:
    """Interrupt the CLI, end it as its user would, or send it a signal."""

    how: Literal["interrupt", "exit", "SIGTERM", "SIGHUP", "SIGKILL"]
    flushed: bool = True
    """False does not wait for the CLI to write the model's replies, for when it holds them back."""


@dataclass(frozen=True)
class Settles:
    """The session settles. It is confirmed, with no denials and no structured output, unless `has` says otherwise.

    A set in `has` allows any of its values, as long as all watchers give the same one.
    `pending` is given as a sorted list of kinds.
    """

    cause: Cause
    result: str | None = None
    _: KW_ONLY
    has: Json = field(default_factory=dict)
    awaited: bool = True
    """False lets the next step go ahead of subwatch."""


@dataclass(frozen=True)
class Yields:
    """Only standing work holds the session. So the next step, a prompt or a switch, settles it, unconfirmed."""

    result: str
    _: KW_ONLY
    has: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Completes:
    """The next run of the subagent that plays `part` ends."""

    part: str
    cause: Cause
    result: str | None = None
    _: KW_ONLY
    has: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Answers:
    """The turn is over, and work of this kind keeps the session from settling."""

    pending: str


@dataclass(frozen=True)
class Blocks:
    """A person is asked about a call of this tool."""

    tool: str


@dataclass(frozen=True)
class Handled:
    """The CLI has dealt with this command itself, so a wait with a mark returns."""

    command: str


Action = Ask | Type | Release | Press | Stop
Wait = Reach | Said | Printed | Written | Shown
Owed = Settles | Yields | Completes | Answers | Blocks | Handled
Step = Action | Wait | Owed


@dataclass(frozen=True)
class Scenario:
    script: Script
    steps: list[Step]
    _: KW_ONLY
    modes: tuple[Mode, ...] = CLAUDE_MODES
    hooks: tuple[str, ...] = ()
    """Names from `canary.hooks.HOOKS`."""
    flags: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    project: str = "shop"
    subscription: bool = False
    gateway: Gateway | None = None
    slow: bool = False
    """Keeps it out of the quick set: it sits out a long wait, or the CLI's own timing has a say in what is written."""
