"""What the CLI's files say, in our own words. This package makes these, and the rules weigh them.

The kinds that nearly every line makes are tuples or structs, which are quicker to make than frozen dataclasses.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from msgspec import Raw, Struct

from subwatch.events import Citation, Error, PendingKind
from subwatch.sources.claude.lines.fields import Tokens, value_of

NO_TOKENS = Tokens()


class Place(NamedTuple):
    """A line of a file. `at` is the CLI's own timestamp: it orders evidence, and never times a window."""

    file: str
    line: int | None
    at: float
    uid: str = ""
    entrypoint: str | None = None
    """That of the process that wrote it, or else of the last line that named one."""

    def cite(self, what: str) -> Citation:
        return Citation(what, self.file, self.line)


PromptKind = Literal["request", "queued", "skill", "message", "report", "alert", "objection", "plan", "aside"]


class Prompt(NamedTuple):
    """Something that the model is given.

    | Kind        | From                                                                          |
    | `request`   | A person or a host                                                            |
    | `queued`    | The same, sent while a turn was going on                                      |
    | `skill`     | The same, and a forked skill serves it with no turn of the session's          |
    | `message`   | The coordinator or a teammate                                                 |
    | `report`    | The CLI, about background work: its end, or a monitor's event                 |
    | `alert`     | The CLI, about no work that we can know of, such as an asynchronous hook      |
    | `objection` | The CLI, turning an answer down: a stop hook, a schema, or a broken stream    |
    | `plan`      | The CLI, carrying a plan out in a new session. It goes on from an open turn   |
    | `aside`     | The CLI, with anything else: a wake-up, or a note that needs no reply         |
    """

    place: Place
    kind: PromptKind
    text: str | None = None
    """How it starts, if a person or a host wrote it, or if it is a subagent's task."""
    tasks: tuple[str, ...] = ()
    """The background work that caused it."""
    branch: str | None = None
    session_id: str | None = None


class Call(Struct, gc=False):
    id: str
    tool: str
    raw_input: Raw
    at: float

    @property
    def input(self) -> object:
        return value_of(self.raw_input)


class Reply(Struct, gc=False):
    """One line of a reply. `stop` is `final` for `end_turn`, which a stop hook can still overrule."""

    place: Place
    reply_id: str | None
    """The same on each line of one reply. None for a reply of one line."""
    text: str | None
    calls: tuple[Call, ...] = ()
    stop: Literal["final", "more", "unknown"] = "unknown"
    usage: Tokens = NO_TOKENS
    model: str | None = None
    branch: str | None = None


class ToolResult(Struct, gc=False):
    """`answer` is set when the result ends the turn. `denied` means that the call was refused permission.

    `may_go_on` says that it is the answer only if the model adds nothing, as after a message to the person.
    """

    place: Place
    call_id: str | None = None
    answer: str | None = None
    denied: bool = False
    may_go_on: bool = False


class Step(Protocol):
    """A reply whose calls have all had plain results."""

    model: str | None
    tokens: Tokens
    replied_at: float
    said: str | None


class Routine(NamedTuple):
    """Steps that stand between two others which are read in full. See `routine`."""

    place: Place
    steps: Sequence[Step]
    line_count: int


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


@dataclass(frozen=True, slots=True)
class Halt:
    """The turn ended with no accepted answer: a hook stopped it or turned its prompt away, or a check fell through."""

    place: Place
    cause: Literal["hook", "goal_unmet", "interrupted"] = "hook"


@dataclass(frozen=True, slots=True)
class GoalCheck:
    """A goal is set, so the answer is to be judged. Or it has been, and the goal is `met`."""

    place: Place
    met: bool


@dataclass(frozen=True, slots=True)
class TurnOver:
    """The CLI shows that the turn is over, its stop hooks included."""

    place: Place
    leaves_nothing: bool = False
    """It also counts no subagent or workflow that is still to report."""
    leaves_agents: bool = False
    """It counts subagents that are still at work."""


@dataclass(frozen=True, slots=True)
class Crossing:
    """This line goes on from one before the last prompt. Two processes have been writing `since` that one."""

    place: Place
    since: float


@dataclass(frozen=True, slots=True)
class Shortfall:
    """The model's reply was `empty` or refused, or did not meet the `schema`. The CLI may ask again."""

    place: Place
    kind: Literal["empty", "schema"]


@dataclass(frozen=True, slots=True)
class Structured:
    """Structured output was accepted."""

    place: Place
    value: object


Note = Halt | GoalCheck | TurnOver | Crossing | Shortfall | Structured
"""What the CLI notes about a turn, beside its conversation."""

Line = Reply | ToolResult | Routine | Prompt | ApiError | Interrupt | TurnLimit | Note


@dataclass(frozen=True, slots=True)
class Command:
    """The CLI has dealt with a command itself."""

    place: Place
    name: str


@dataclass(frozen=True, slots=True)
class Submitted:
    """A host has sent a `/name`. It is the prompt of work that has no other, such as a skill that is cut off."""

    place: Place
    text: str


class Queued(NamedTuple):
    """The CLI's queue has changed. What is `taken` begins a turn; what is `removed` does not."""

    place: Place
    what: Literal["added", "taken", "removed"]


_REPEAT = 0.25
"""Totals that follow the same totals within this time are of the same exit."""
_FILE_TIME_LAG = 0.05
"""The system dates a file by a coarser clock than the CLI's."""


@dataclass(frozen=True, slots=True)
class Totals:
    """The CLI summed up its cost, as it does at an orderly exit, a /clear and a move to the background.

    The line has no time of its own, and takes that of the line before. If `by_later_process`, its process began
    after that line, and it takes that beginning.
    """

    place: Place
    cost_usd: float | None
    by_later_process: bool = False
    written_after: float = 0.0
    """The moment of writing, or an earlier one if the session has been resumed."""
    began: float = 0.0
    """When the CLI began to count. A process that resumes a session goes on from the totals that it finds."""
    file_time: float = 0.0
    """When its file had last been written, as it was read. If it ends the file, that is its own time."""

    def repeats(self, earlier: "Totals") -> bool:
        """A terminal writes them twice as it exits, less than 0.1 s apart."""
        is_soon_after = 0 <= self.written_after - earlier.written_after < _REPEAT
        return None in (self.cost_usd, earlier.cost_usd) or (self.cost_usd == earlier.cost_usd and is_soon_after)

    def are_dated_before(self, at: float) -> bool:
        """Do their own count and their file's time both say so?"""
        return self.written_after > 0 and max(self.written_after, self.file_time) < at - _FILE_TIME_LAG

    def overlap(self, earlier: "Totals") -> bool:
        """Are these of another process, which was there when the earlier were written?"""
        return 0 < self.began < earlier.written_after and earlier.began not in (0, self.began)


@dataclass(frozen=True, slots=True)
class Resumed:
    """A later process has taken the session up. It closes off a turn that was left open, or begins its own first."""

    place: Place


@dataclass(frozen=True, slots=True)
class Returned:
    """Work has come back by a switch, and all that it wrote while it was away has been read."""

    place: Place


@dataclass(frozen=True, slots=True)
class Named:
    place: Place
    title: str


@dataclass(frozen=True, slots=True)
class Moved:
    """The session was sent to the background, where another process goes on with it under a new id."""

    place: Place
    session_id: str


@dataclass(frozen=True, slots=True)
class Launch:
    """Background work began. A second launch of one `task` takes the place of the first."""

    place: Place
    task: str
    kind: Literal["agent"] | PendingKind
    call_id: str | None = None
    description: str | None = None
    unawaited: bool = False
    """The CLI would end without it: a shell that a person put in the background, or a schedule."""
    due_at: float | None = None
    """When a wake-up is next due."""
    until: float | None = None
    """When a schedule that recurs will expire."""
    pane_agent_id: str | None = None
    """The id of a teammate in a tmux pane, which has no meta file."""
    agent_type: str | None = None
    remote: bool = False
    """A monitor that listens on a WebSocket, and so runs no shell."""

    @property
    def is_standing(self) -> bool:
        """It may never end: a shell, a monitor or a schedule that recurs. All other work is finite."""
        return self.kind in ("shell", "monitor") or self.until is not None

    @property
    def runs_a_shell(self) -> bool:
        """The terminal's status is `shell` while it runs."""
        return self.kind in ("shell", "monitor") and not self.remote


@dataclass(frozen=True, slots=True)
class Arrival:
    """A process has switched to this conversation. If a stretch goes on here, its lines from `since` come next."""

    place: Place
    since: float
    standing: tuple[Launch, ...]
    """The shells and the like that it has brought."""
    is_return: bool = False
    """The stretch has been here before, and its lines here stand."""
    moves: tuple[float, ...] = ()
    """Each time that its work has moved to a new process in the background, by this switch or an earlier one."""
    is_mixed: bool = False
    """Two processes may have written its lines."""
    has_plain_past: bool = True
    """Where it came from, each process had left in good order before the next one came."""

    @property
    def is_move(self) -> bool:
        return self.place.at in self.moves


ReceiptStatus = Literal[
    "completed", "doubtful", "returned", "waiting", "limit", "failed", "errored", "stopped", "exited", "lost"
]

FORKED_SKILL = "forked skill"
"""The `task` of a receipt for a skill, where the CLI does not say which subagent served it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Receipt:
    """The CLI's own record that a run or a background task ended.

    `task` is an agent or task id, a tool-use id or a teammate's name. `waiting` is an interim receipt.
    `returned` is a tool result of no known form, which counts only if it quotes the answer.
    `doubtful` says completed, but its text reads like an API error: older versions report a failure so.
    `errored` is a tool result that is an error, as it also is after an interrupt. `exited` is a stop by the CLI's exit.
    Copies of one receipt share a `mark`; a `delivery` is the copy that tells the task's owner.
    """

    place: Place
    task: str
    kind: str
    status: ReceiptStatus
    text: str | None = None
    """The result, or the reason for a failure."""
    mark: str = ""
    delivery: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Meta:
    """A subagent's meta file. `place.at` is when it was written."""

    place: Place
    transcript: str | None
    agent_type: str | None = None
    description: str | None = None
    tool_use_id: str | None = None
    parent_agent_id: str | None = None
    name: str | None = None
    flag: Literal["completed", "stopped"] | None = None
    foreground: bool = False

    @property
    def is_skill(self) -> bool:
        """A skill that is forked in the foreground is the one subagent that nothing describes."""
        return not (self.description or self.tool_use_id or self.name or self.agent_type == "workflow-subagent")


Evidence = (
    Line
    | Arrival
    | Launch
    | Receipt
    | Meta
    | Moved
    | Command
    | Submitted
    | Queued
    | Totals
    | Resumed
    | Returned
    | Named
)
