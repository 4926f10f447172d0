"""What the verdict tables, `run_rules` and `session_rules`, have in common. docs/verdicts.md gives them in words."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from subwatch.events import Cause, Error, Outcome, SubagentCompleted
from subwatch.sources.claude.rules.session_log import Exit, Heard
from subwatch.sources.claude.rules.turn import Turn

AT_ONCE, NEVER = -math.inf, math.inf

MEANINGS = {
    "process-gone": "Its process is gone. An ending that it wrote stands; work that was open was stopped or lost.",
    "lost-notice": "A later process noted that this run never finished.",
    "handover": "It was interrupted with no notice that it ended, as when its session is sent to the background.",
    "failed": "The CLI says that it failed.",
    "stopped": "An interrupt or a hook ends the transcript, or the CLI says that it was stopped.",
    "api-error": "An API error ends the transcript.",
    "held": "It has answered, but its own background work may wake it.",
    "answer-and-receipt": "The transcript ends in an answer, and the CLI says that it ended.",
    "receipt-alone": "The CLI says that it ended, and the transcript does not plainly end in that answer.",
    "answer-while-idle": "It has answered and the session is idle, but the CLI has not said that it ended.",
    "answer-alone": "It has answered, but the CLI has not said that it ended, and a stop hook may send it back.",
    "working": "The work is not over. Silence is not an ending.",
    "subagents-running": "A subagent has no verdict yet.",
    "blocked": "The session is asking a person.",
    "shell-running": "The turn is over, but a background shell still runs.",
    "work-pending": "The turn is over, but work that it began is still to come back.",
    "idle": "The turn is over, nothing runs, and the status is idle.",
    "behind-dialog": "The turn is over and nothing runs, so the open dialog is no part of it.",
    "no-status": "The turn is over, and the CLI's status does not say so.",
    "next-request": "The turn was over, and only standing work ran if any, when the next prompt came.",
    "unprompted": "This process has not been given a prompt.",
}

Spoilt = tuple[Cause, Error | None]
"""The ending that takes the place of an interim answer."""

_OUTCOMES: dict[Cause, Outcome] = {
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


@dataclass(frozen=True, slots=True)
class Ruling:
    """What the verdict will be if nothing more is written, and when it is due."""

    rule: str
    waiting_for: str = "nothing"
    cause: Cause | None = None
    due: float = NEVER
    confirmed: bool = True
    result: str | None = None
    error: Error | None = None
    in_progress: bool = False
    """There is a verdict in view, but the work may well be going on."""

    @property
    def outcome(self) -> Outcome | None:
        return _OUTCOMES[self.cause] if self.cause else None

    def because(self, cause: Cause, error: Error | None = None) -> "Ruling":
        """The same ruling with an ending that is no success, and so has no result."""
        return replace(self, cause=cause, result=None, error=error)


def cut_off(how: Exit) -> Ruling:
    """The process went with work open."""
    return Ruling(
        "process-gone", cause="exited" if how == "orderly" else "died", due=AT_ONCE, confirmed=how != "unknown"
    )


class Ended(NamedTuple):
    """Background work that is over: when it ended, when we saw that, and what it makes of an interim answer."""

    at: float
    seen: float
    spoilt: Spoilt | None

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
