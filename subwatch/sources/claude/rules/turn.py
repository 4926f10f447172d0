"""One turn of a conversation, boiled down to what the rules ask of it."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from subwatch.events import Citation, Error, Usage
from subwatch.sources.claude.lines.evidence import (
    ApiError,
    Call,
    GoalCheck,
    Halt,
    Interrupt,
    Launch,
    Line,
    Place,
    Prompt,
    Reply,
    Routine,
    Shortfall,
    Structured,
    ToolResult,
    TurnLimit,
    TurnOver,
)
from subwatch.sources.claude.rules.meter import Meter
from subwatch.spending import Spending

_MOST_OBJECTIONS = 9
"""After so many, the CLI overrides a stop hook and ends the turn."""


@dataclass(slots=True, kw_only=True)
class Turn:
    """Names that end in `at` are the CLI's timestamps. `seen` is our awake time."""

    first: Place
    last: Place
    """Its last line of conversation. The CLI's notes about it do not count."""
    seen: float
    prompt: str | None = None
    caused_by: tuple[str, ...] = ()
    """The background tasks whose news began it."""
    began_with_prompt: bool = False
    prompted_at: float = 0.0
    replied_at: float | None = None
    awaits_reply: bool = True
    answer: str | None = None
    """The text that ends it, which may yet prove to be a remark before a tool call."""
    final: bool = False
    ends_on_text: bool = False
    """The answer is the model's text, and not what a call gave."""
    closed: bool = False
    """The CLI has said that it is over."""
    all_clear_at: float | None = None
    """When it said so, if it counted no work that was still to report."""
    leaves_agents: bool = False
    """The CLI has said that subagents were still at work then, so its answer is an interim one."""
    awaits_goal: bool = False
    """A goal is set, and has yet to accept the answer."""
    last_said: str | None = None
    """The model's last text, answer or not."""
    calls: dict[str, Call] = field(default_factory=dict)
    """Those that have no result yet."""
    error: Error | None = None
    interrupted: bool = False
    limited: bool = False
    halt: Halt | None = None
    shortfall: Literal["empty", "schema"] | None = None
    """What was wrong with the last reply."""
    wants_schema: bool = False
    structured: Structured | None = None
    denials: int = 0
    model: str | None = None
    branch: str | None = None
    picked_up: bool = False
    """The model went on after an interrupt with no prompt: another process has taken the turn over."""
    launches: dict[str, Launch] = field(default_factory=dict)
    """A subagent's background work, of whose end it has not been told."""
    awaited_child_at: float = -math.inf
    """The launch of the latest child that was still to report when the next message came."""
    _objections: int = 0
    _last_reply: Reply | None = None
    """The latest line of the latest reply."""
    _meter: Meter = field(default_factory=Meter)
    """Of the replies before that one."""
    _taken_in: Spending = field(default_factory=Spending)
    """Of the earlier turns that are counted as part of this one."""
    _earlier_context: int | None = None

    @classmethod
    def of_one_line(cls, place: Place) -> "Turn":
        """For asking which process wrote a line that is no part of a turn."""
        return Turn(first=place, last=place, seen=0)

    @property
    def finished(self) -> bool:
        return self.answer is not None or bool(self.error or self.interrupted or self.limited or self.halt)

    @property
    def has_reply(self) -> bool:
        return self.replied_at is not None or self.error is not None

    @property
    def left_waiting(self) -> bool:
        """Then it was no ending."""
        return self.awaited_child_at >= self.first.at

    @property
    def asked_at(self) -> float:
        """When it was last given something to reply to."""
        return self.prompted_at or self.first.at

    @property
    def is_overridden(self) -> bool:
        """It ends on the last objection that the CLI allows. Only a recent session's transcript says so outright."""
        return self.awaits_reply and self._objections >= _MOST_OBJECTIONS

    @property
    def tool(self) -> str | None:
        """The tool of the oldest call that is open."""
        return next((call.tool for call in self.calls.values()), None)

    @property
    def spending(self) -> Spending:
        return self._taken_in.plus(self._meter.spending(self._last_reply))

    @property
    def usage(self) -> Usage:
        return self.spending.usage

    @property
    def context_tokens(self) -> int | None:
        """The size of its last request."""
        if self._last_reply is None:
            return self._earlier_context
        tokens = self._last_reply.usage
        own_requests = [request for request in tokens.iterations or () if request.type == "message"]
        return (own_requests[-1] if own_requests else tokens).context or self._earlier_context

    def cite(self) -> Citation:
        if self.halt:
            return self.halt.place.cite("a hook that stopped it" if self.halt.cause == "hook" else "an unmet goal")
        if self.interrupted or self.error:
            return self.last.cite("an interrupt" if self.interrupted else "an API error")
        if self.answer is not None:
            return self.last.cite("an answer that ends the turn" if self.final else "text that may be an answer")
        return self.last.cite(f"an open call of {self.tool}" if self.tool else "the last line, which is no answer")

    def add(self, line: Line, now: float) -> None:
        self.seen = now
        if type(line) is Reply:
            self._reply(line)
        elif type(line) is ToolResult:
            self._result(line)
        elif type(line) is Routine:
            self._routine(line)
        elif isinstance(line, Prompt | ApiError | Interrupt | TurnLimit):
            self._break_off(line)
        else:
            self._note(line)

    def _result(self, result: ToolResult) -> None:
        self._move_on(result.place)  # A halt stands: the results of calls made side by side can follow it.
        self.calls.pop(result.call_id or "", None)
        self.denials += result.denied
        if result.answer is not None:
            self.answer = result.answer
            self.final = not result.may_go_on

    def _routine(self, routine: Routine) -> None:
        """The reply that follows sets all else."""
        if self._last_reply:
            self._meter.add_reply(self._last_reply)
            self._last_reply = None
        for step in routine.steps:
            self._meter.add(step.model, step.tokens, step.replied_at)
            if step.said is not None:
                self.last_said = step.said

    def _note(self, line: Line) -> None:
        match line:
            case Halt():
                self.halt = line
                self.answer = None
                self.final = self.awaits_goal = False
            case GoalCheck():
                self.awaits_goal = not line.met
            case TurnOver():
                self.closed = True
                self.all_clear_at = line.place.at if line.leaves_nothing else None
                self.leaves_agents = line.leaves_agents
                self.final = self.answer is not None
            case Shortfall():
                self.shortfall = line.kind
                self.wants_schema |= line.kind == "schema"
            case Structured():
                self.structured = line

    def _move_on(self, place: Place) -> None:
        self.last = place
        self.answer = self.error = self.all_clear_at = None
        self.final = self.interrupted = self.limited = self.ends_on_text = self.closed = self.awaits_goal = False
        self.leaves_agents = False
        # The file's order outranks its timestamps, which go back when the wall clock is set back.
        if place.at < self.prompted_at:
            self.prompted_at = place.at

    def _break_off(self, line: Prompt | ApiError | Interrupt | TurnLimit) -> None:
        if isinstance(line, Prompt) and line.place == self.first:
            self.caused_by = line.tasks
            self.began_with_prompt = line.kind in ("request", "message")
        self._move_on(line.place)
        self.calls.clear()
        self.halt = None
        self.interrupted = isinstance(line, Interrupt)
        self.limited = isinstance(line, TurnLimit)
        if isinstance(line, Prompt):
            self.prompted_at = line.place.at
            self.awaits_reply = True
            self.prompt = self.prompt or line.text
            self.branch = line.branch or self.branch
            self._objections = self._objections + 1 if line.kind == "objection" else 0
        elif isinstance(line, ApiError):
            self.error = line.error
            self.awaits_reply = False

    def _reply(self, reply: Reply) -> None:
        text = self.answer
        self.picked_up |= self.interrupted
        self._move_on(reply.place)
        before = self._last_reply
        if before is None or reply.reply_id is None or reply.reply_id != before.reply_id:
            if before:
                self._meter.add_reply(before)
            text = None
            self.calls.clear()
        self._last_reply = reply
        self.replied_at = reply.place.at
        self.awaits_reply = False
        self.branch = reply.branch or self.branch
        self.halt = None
        if self.shortfall and (
            reply.calls or is_visible(reply.text)
        ):  # The model's second try may be no better than its first.
            self.shortfall = None
        self.model = reply.model or self.model
        for call in reply.calls:
            self.calls[call.id] = call
        if reply.text is not None:
            text = self.last_said = reply.text if text is None else f"{text}\n{reply.text}"
        if not self.calls and reply.stop != "more" and is_visible(text):
            self.answer = text
            self.ends_on_text = True
            self.final = reply.stop == "final"

    def joined_to(self, earlier: "Turn") -> Self:
        """One turn made of the one before and this."""
        joined = replace(self)
        joined.take_in(earlier)
        return joined

    def take_in(self, earlier: "Turn") -> None:
        """Count the turn before as part of this one."""
        self.first = earlier.first
        self.caused_by = earlier.caused_by
        self.began_with_prompt = earlier.began_with_prompt
        self.prompt = earlier.prompt or self.prompt
        self.launches = earlier.launches | self.launches
        self.last_said = self.last_said or earlier.last_said
        self.structured = self.structured or earlier.structured
        self.model = self.model or earlier.model
        self.denials += earlier.denials
        self.branch = self.branch or earlier.branch
        self._earlier_context = self._earlier_context or earlier.context_tokens
        self._taken_in = self._taken_in.plus(earlier.spending)


def is_visible(text: str | None) -> bool:
    return text is not None and text != "" and not text.isspace()
