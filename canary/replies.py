"""What a script is made of. It gives each part, a session's prompt or a subagent, a list of replies."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Reply:
    _: KW_ONLY
    after: str | None = None
    """Nothing is sent until this gate is open."""
    pause: str | None = None
    """The first block is sent, and the rest once this gate is open."""
    thinking: bool = False
    input_tokens: int = 100
    """With 0 it uses no tokens of any kind."""

    @property
    def usage(self) -> dict[str, int]:
        others = {"output_tokens": 20, "cache_creation_input_tokens": 5, "cache_read_input_tokens": 40}
        return {"input_tokens": self.input_tokens} | (others if self.input_tokens else dict.fromkeys(others, 0))


@dataclass(frozen=True)
class Say(Reply):
    """Text. With none, it is a reply that has no content at all."""

    text: str
    stop_reason: str = "end_turn"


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
    """Makes a 429 a usage limit that lifts in so many seconds. It needs a `Sandbox` with a subscription."""


Script = dict[str, list[Reply]]


def cue(part: str) -> str:
    """The prompt that has the model play `part`."""
    return f"Play @@{part}@@"


def id_of(part: str) -> str:
    """In a call's input, this becomes the agent id of the background subagent that plays `part`."""
    return f"(({part}))"


def agent(part: str, *, background: bool = True, after: str | None = None, **more: object) -> Call:
    """Start a subagent that plays `part`, and has it as its description."""
    given = {"description": part, "prompt": cue(part), "subagent_type": "general-purpose"}
    return Call("Agent", given | {"run_in_background": background} | more, after=after)


def shell(command: str = "true", *, background: bool = False, **more: Any) -> Call:
    """Run a command. `hold GATE` stands at a gate, and a `Sandbox` allows it, `true`, `false` and `echo`."""
    return Call("Bash", {"command": command} | ({"run_in_background": True} if background else {}), **more)


def monitor(command: str, *, timeout_ms: int = 600_000) -> Call:
    return Call("Monitor", {"description": "Watch", "command": command, "timeout_ms": timeout_ms, "persistent": False})


def load(tool: str, *, after: str | None = None) -> Call:
    """Most tools must be loaded before they are called."""
    return Call("ToolSearch", {"query": f"select:{tool}", "max_results": 1}, after=after)


EMPTY = Say("", input_tokens=0)
"""A reply with no content. It is free, since the CLI writes no line that could hold its usage."""

FORBIDDEN = shell("touch made && chmod 600 made")
"""A call that needs permission."""
