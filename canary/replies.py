"""What a script is made of. It gives each part, a session's prompt or a subagent, a list of replies."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

Json = dict[str, Any]


@dataclass(frozen=True)
class Reply:
    _: KW_ONLY
    after: str | None = None
    """Nothing is sent until this gate is open."""
    pause: str | None = None
    """The first block is sent, and the rest once this gate is open."""
    breaks: Literal["error", "hang-up"] | None = None
    """Its blocks are sent, and then the stream ends like this, with no stop reason."""
    thinking: bool = False
    input_tokens: int = 100
    """With 0 it uses no tokens of any kind."""
    cache_writes: tuple[int, int] = (5, 0)
    """The tokens that it caches for five minutes, and for an hour."""

    @property
    def usage(self) -> dict[str, int]:
        others = {
            "output_tokens": 20,
            "cache_creation_input_tokens": sum(self.cache_writes),
            "cache_read_input_tokens": 40,
        }
        return {"input_tokens": self.input_tokens} | (others if self.input_tokens else dict.fromkeys(others, 0))


@dataclass(frozen=True)
class Say(Reply):
    """Text. With none, it is a reply that has no content at all."""

    text: str
    stop_reason: str = "end_turn"


@dataclass(frozen=True)
class Remark(Reply):
    """Text that is no answer. Codex marks it as commentary. For Claude, a call of a server's tool follows it."""

    text: str
    answer: str | None = None
    """Text after that call and its result. With none, the tool never runs."""


@dataclass(frozen=True)
class Call(Reply):
    tool: str
    input: Json = field(default_factory=dict)
    remark: str = ""
    """Text that comes before the call."""


@dataclass(frozen=True)
class Together(Reply):
    """Several calls in one reply."""

    calls: list[Call]


@dataclass(frozen=True)
class Fail(Reply):
    """An API error. The CLI tries again only if `retry` tells it to."""

    status: int = 400
    retry: bool = False
    resets_in: int | None = None
    """Makes a 429 a usage limit that lifts in so many seconds. Claude needs a subscription for it."""


Script = dict[str, list[Reply]]


def cue(part: str) -> str:
    """The prompt that has the model play `part`."""
    return f"Play @@{part}@@"


def id_of(part: str) -> str:
    """In a call's input, this becomes the agent id of the background subagent that plays `part`."""
    return f"(({part}))"


EMPTY = Say("", input_tokens=0)
"""A reply with no content. It is free, since the CLI writes no line that could hold its usage."""
