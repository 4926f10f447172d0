"""What the verdict tables, `run_rules` and `session_rules`, have in common. docs/verdicts.md gives them in words."""

from typing import NamedTuple

from subwatch.clock.rulings import AT_ONCE, Ruling
from subwatch.events import Cause, Error, OpenCall, SubagentCompleted
from subwatch.sources.claude.lines.evidence import Call
from subwatch.sources.claude.rules.breaks import Exit
from subwatch.sources.claude.rules.session_log import Heard
from subwatch.sources.claude.rules.turn import Turn
from subwatch.sources.values import pruned

Spoilt = tuple[Cause, Error | None]
"""The ending that takes the place of an interim answer."""


def cut_off(how: Exit) -> Ruling:
    """The process went with work open."""
    cause: Cause = "exited" if how == "orderly" else "died"
    return Ruling("process-gone", cause=cause, due=AT_ONCE, confirmed=how in ("orderly", "killed"))


class Ended(NamedTuple):
    """Background work that is over: when it ended, when we saw that, and what it makes of an interim answer."""

    at: float
    seen: float
    spoilt: Spoilt | None
    confirmed: bool = True

    @classmethod
    def by_receipt(cls, heard: Heard) -> "Ended":
        return cls(heard.at, heard.seen, _spoilt_by(heard.receipt.status, heard.receipt.text))


def _spoilt_by(status: str, reason: str | None) -> Spoilt | None:
    """What becomes of an answer if the work that it came ahead of ends so, and the model never replies again."""
    if status in ("failed", "errored"):
        return "failed", failure(reason)
    causes: dict[str, Cause] = {"stopped": "interrupted", "limit": "no_answer"}
    return (causes[status], None) if status in causes else None


def spoilt_by_run(event: SubagentCompleted) -> Spoilt | None:
    """The same, where that work is a subagent's run."""
    return None if event.outcome == "success" else (event.cause or "no_answer", event.error)


def failure(reason: str | None) -> Error:
    return Error("unknown", None, reason)


def next_step(turn: Turn) -> str:
    return f"the result of {turn.tool}" if turn.tool else "the model"


def as_open_call(call: Call, agent_id: str | None = None, description: str | None = None) -> OpenCall:
    return OpenCall(id=call.id, agent_id=agent_id, description=description, tool=call.tool, input=pruned(call.input))
