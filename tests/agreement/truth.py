"""What really happened. It comes from the steps alone, and never from the files."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Verdict(NamedTuple):
    outcome: str
    cause: str
    result: str | None = None


API_ERROR = Verdict("error", "api_error")
INTERRUPTED = Verdict("stopped", "interrupted")
HALTED = Verdict("stopped", "hook")
NO_ANSWER = Verdict("incomplete", "no_answer")
EXITED = Verdict("stopped", "exited")
DIED = Verdict("lost", "died")
CUT_OFF = (EXITED, DIED)


@dataclass(eq=False)
class Conversation:
    """One session id."""

    name: str
    id: str
    has_lines: bool = False
    has_turns: bool = False
    """Of its own. Subagents can pass through a session without any."""
    stretches: list = field(default_factory=list)
    """Those that began in it or went on in it, in that order."""
    breaks: list = field(default_factory=list)
    """When a command was typed in it, or a process left it. Either may end a wait that has a mark."""
    is_unclear: bool = False
    """The files cannot tell what happened in it, so an ending that is not confirmed may be wrong."""


@dataclass(eq=False)
class Work:
    """A stretch, or a subagent's run."""

    key: str | tuple
    """A stretch's prompt, or the label of the step that began it with none. A subagent's id and run."""
    name: str
    began_at: float
    conversations: list
    verdict: Verdict | None = None
    """None while it is open."""
    ended_at: float | None = None
    """For a stretch that standing work held, this is when it answered."""
    doubts: tuple = ()
    """Other verdicts that the files allow for a reader who saw no process. They must not be confirmed."""

    @property
    def is_stretch(self):
        return isinstance(self.key, str)

    @property
    def is_unclear(self):
        return any(conversation.is_unclear for conversation in self.conversations)


@dataclass(eq=False, kw_only=True)
class Speaker:
    name: str
    sim: object
    in_turn: bool = False
    work: Work | None = None
    """What it has open."""
    children: list = field(default_factory=list)
    """Its subagents that have yet to end."""

    @property
    def can_speak(self):
        return self.in_turn and all(child.background for child in self.children)

    @property
    def descendants(self):
        return [one for child in self.children for one in (*child.descendants, child)]


class Standing(NamedTuple):
    """A shell or a monitor. It holds only the stretch that launched it."""

    kind: str
    id: str
    stretch: Work


@dataclass(eq=False, kw_only=True)
class Cli(Speaker):
    entrypoint: str
    conversation: Conversation
    began_at: float
    alive: bool = True
    standing: list = field(default_factory=list)
    last_turn: tuple | None = None
    """Its verdict, and when it ended."""
    untraced_from: Conversation | None = None
    """It has brought work from there by /resume, and no subagent has written a line since to show that."""

    @property
    def at_prompt(self):
        return self.alive and not self.in_turn

    @property
    def is_terminal(self):
        return self.entrypoint == "cli"

    @property
    def is_only_held(self):
        """Its stretch is open, but only because of standing work."""
        return bool(self.work) and not self.in_turn and not self.children


@dataclass(eq=False, kw_only=True)
class Agent(Speaker):
    parent: Speaker
    background: bool
    runs: list = field(default_factory=list)

    @property
    def cli(self):
        return self.parent if isinstance(self.parent, Cli) else self.parent.cli
