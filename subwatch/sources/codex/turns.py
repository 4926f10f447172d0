"""What the lines of a thread come to: its turns, and the work that they leave running."""

import math
import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from subwatch.events import Citation, Error
from subwatch.sources.codex.meter import Meter
from subwatch.sources.values import decode, pruned, string, timestamp

QUESTION = "request_user_input"
_COMMAND_IN_CODE = re.compile(r'\bcmd"?\s*:\s*("(?:[^"\\]|\\.)*+")')


class Call(NamedTuple):
    id: str
    tool: str
    text: str
    """Its arguments in JSON or, for the tool `exec`, the JavaScript that calls other tools."""

    def uses(self, tool: str) -> bool:
        return tool in self.tool or tool in self.text

    @property
    def command(self) -> str | None:
        """The first shell command in it, where that is written out."""
        match = _COMMAND_IN_CODE.search(self.text)
        return string(decode(match[1])) if match else None

    @property
    def input(self) -> object:
        if isinstance(arguments := decode(self.text), dict):
            return pruned(arguments)
        return {"cmd": command, "code": self.text} if (command := self.command) else {"code": self.text}


@dataclass(slots=True)
class Shell:
    """A command that went on after its call had returned. Codex calls it a background terminal."""

    id: str
    command: str | None
    started_at: float
    ended_at: float = math.inf
    exit_code: int | None = None
    end: Citation | None = None


@dataclass(slots=True)
class Turn:
    id: str
    number: int
    """Among its thread's own turns, from 1."""
    started_at: float
    stamp: str
    """The timestamp of its last line."""
    seen: float
    """When we saw that line, in awake time."""
    start: Citation
    goal: str | None
    """The status of the goal that it works towards."""
    prompt: str | None = None
    is_for_goal: bool = False
    """A goal began it, and no message."""

    ending: Literal["complete", "aborted", "abandoned"] | None = None
    """`abandoned`: its process died, and a later one began another turn."""
    end: Citation | None = None
    error: Error | None = None
    answer: str | None = None
    """The model's text, for as long as that is its last word and no remark."""
    last_text: str | None = None
    answered_at: float = 0.0
    has_replied: bool = False
    is_understood: bool = True
    command: str | None = None
    """`/compact` or `!`, if that is all that the turn was."""

    calls: dict[str, Call] = field(default_factory=dict)
    """Those that have no output yet."""
    shells: list[Shell] = field(default_factory=list)
    agent_ids: list[str] = field(default_factory=list)
    """The subagents that it launched."""
    untraceable: set[str] = field(default_factory=set)
    """Work that it left running, and whose end no line will show: a JavaScript cell, or a legacy rollout's shell."""

    model: str | None = None
    meter: Meter = field(default_factory=Meter)
    denials: int = 0

    @property
    def at(self) -> float:
        return timestamp(self.stamp) or self.started_at

    @property
    def spoke_at(self) -> float:
        """The model has had no chance to hear of what happened after this."""
        return self.at if self.answer is None else self.answered_at

    @property
    def is_asking(self) -> bool:
        return self.ending is None and any(call.tool == QUESTION for call in self.calls.values())
