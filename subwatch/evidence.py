"""What the CLI's files say, in our own words. `claude/` makes these, and the clock weighs them.

The kinds that nearly every line makes are named tuples, which are quicker to make than frozen dataclasses.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from subwatch.events import Citation, Error, Usage
from subwatch.signals import Status


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """A session record: what a CLI process last said about itself."""

    session_id: str
    pid: int | None = None
    proc_start: str | None = None
    pid_domain: str | None = None
    started_at: float | None = None
    cwd: str | None = None
    name: str | None = None
    entrypoint: str | None = None
    version: str | None = None
    tmux: str | None = None
    status: Status | None = None
    """None where the CLI states none; `unknown` where it uses a word that we do not know."""
    reason: str | None = None
    status_at: float | None = None
    session_since: float | None = None
    prompted: bool = False

    @property
    def is_headless(self) -> bool:
        """`claude -p` or an SDK, as opposed to a person's terminal."""
        return (self.entrypoint or "").startswith("sdk")


class Place(NamedTuple):
    """A line of a file. `at` is the CLI's own timestamp: it orders evidence, and never times a window."""

    file: str
    line: int | None
    at: float
    uid: str = ""

    def cite(self, what: str) -> Citation:
        return Citation(what, self.file, self.line)


class Prompt(NamedTuple):
    """Something to which the model owes a reply.

    A `request` comes from a person or a host, and is `queued` if it came in mid-turn. A `message` comes from
    the coordinator or a teammate, and a `notice` from the CLI itself: hook feedback, a wake-up, a reminder.
    """

    place: Place
    kind: Literal["request", "queued", "message", "notice"]


class Reply(NamedTuple):
    """One line of a reply. `final` means `end_turn`, which a stop hook can still overrule."""

    place: Place
    message_id: str | None
    text: str | None
    tool: str | None
    final: bool
    usage: Usage


class ToolResult(NamedTuple):
    """`answer` is set when the result ends the turn. `waiting` names a call that is still open."""

    place: Place
    answer: str | None = None
    waiting: str | None = None


@dataclass(frozen=True, slots=True)
class ApiError:
    place: Place
    error: Error


@dataclass(frozen=True, slots=True)
class Interrupt:
    place: Place


@dataclass(frozen=True, slots=True)
class TurnLimit:
    """The CLI cut a session's turn short, as for `--max-turns`."""

    place: Place


Line = Prompt | Reply | ToolResult | ApiError | Interrupt | TurnLimit


@dataclass(frozen=True, slots=True)
class Moved:
    """The session was sent to the background, where another process goes on with it under a new id."""

    place: Place
    session_id: str


@dataclass(frozen=True, slots=True)
class Launch:
    """Background work began. An `adopted` shell was put there by a person, so nobody awaits it."""

    place: Place
    task: str
    kind: Literal["agent", "teammate", "shell", "workflow"]
    call_id: str | None
    adopted: bool = False


ReceiptStatus = Literal["completed", "returned", "waiting", "limit", "failed", "stopped", "lost"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Receipt:
    """The CLI's own record that a run or a background task ended.

    `task` is an agent or task id, a tool-use id or a teammate's name. `waiting` is an interim receipt.
    `returned` is a tool result of no known form, which counts only if it quotes the answer.
    Copies of one receipt share a `mark`; a `delivery` is the copy that tells the task's owner.
    """

    place: Place
    task: str
    kind: str
    status: ReceiptStatus
    text: str | None = None
    mark: str = ""
    delivery: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Meta:
    """A subagent's meta file. `place.at` is when it was written."""

    place: Place
    transcript: str
    agent_type: str | None = None
    description: str | None = None
    tool_use_id: str | None = None
    parent_agent_id: str | None = None
    name: str | None = None
    flag: Literal["completed", "stopped"] | None = None


Evidence = Line | Launch | Receipt | Meta | Moved
