"""What a source puts before the clock: a piece of `Work`, and its `Ruling` on that work.

Names that end in `at` are the CLI's timestamps, on the wall clock. `due` and `seen` are awake time, `Clock.now()`.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from subwatch.events import Cause, Citation, Cli, Error, OpenCall, Outcome, Pending, Tally
from subwatch.spending import Spending

AT_ONCE = -math.inf
NEVER = math.inf

MEANINGS = {
    "process-gone": "Its process is gone. An ending that it wrote stands; work that was open was stopped or lost.",
    "lost-notice": "A later process noted that this run never finished.",
    "handover": "It was interrupted with no notice that it ended, as when its session is sent to the background.",
    "failed": "The CLI says that it failed.",
    "stopped": "An interrupt or a hook ends the transcript, or the CLI says that it was stopped.",
    "api-error": "An API error ends the transcript.",
    "nobody-works": "Another process may have run it, and none that is there is at work.",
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
    "next-request": "The turn was over, and only standing work ran if any, when the next prompt or a switch came.",
    "turn-ended": "The CLI wrote that the turn ended, and how. No work of its own still runs.",
    "work-failed": "It answered ahead of its own work, which then did not come good.",
    "unprompted": "This process has not been given a prompt.",
}
"""Each rule that a source may name, in the words that `explain` gives."""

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
    """What the verdict will be if nothing more is written, and when it is due. With no `cause`, none is in view."""

    rule: str
    waiting_for: str = "nothing"
    cause: Cause | None = None
    due: float = NEVER
    confirmed: bool = True
    result: str | None = None
    error: Error | None = None
    in_progress: bool = False
    """There is a verdict in view, but the work may well be going on.

    When such a ruling on a stretch is due, the session has answered, and does not settle.
    """

    @property
    def outcome(self) -> Outcome | None:
        return _OUTCOMES[self.cause] if self.cause else None

    def because(self, cause: Cause, error: Error | None = None) -> "Ruling":
        """The same ruling with an ending that is no success, and so has no result."""
        return replace(self, cause=cause, result=None, error=error)


class Who(NamedTuple):
    """Whose work it is: what its witness says, if it had one, and otherwise what the lines say."""

    session_id: str
    cli: Cli
    claude_dir: str | None
    name: str | None
    cwd: str | None
    entrypoint: str | None
    pid: int | None = None
    tmux: str | None = None
    witness_id: str | None = None

    def fields(self, key: str | None = None) -> dict[str, Any]:
        """Those that every session event and view has. An event gets its key when it is published."""
        fields = self._asdict()
        del fields["witness_id"]
        return fields | {"key": key}


@dataclass(slots=True, kw_only=True)
class Work:
    """What a run or a stretch has done so far."""

    who: Who
    started_at: float
    ended_at: float
    """When it ended, if the ruling stands. For work that goes on, the time of its last line."""
    goes_on: bool
    """It is plainly not over. Then its ending is news whenever it comes, even if its last line is old."""
    evidence: tuple[Citation, ...]
    prompt: str | None = None
    calls: tuple[OpenCall, ...] = ()
    """Its own calls that have no result yet, oldest first."""
    last_text: str | None = None
    structured: object = None
    model: str | None = None
    spending: Spending = Spending()  # noqa: RUF009
    context_tokens: int | None = None
    branch: str | None = None
    denials: int = 0


@dataclass(slots=True, kw_only=True)
class Run(Work):
    """One job of a subagent's."""

    agent_id: str
    number: int
    name_in_ids: str
    """Tells it from the subagent's other runs, in the same way whenever it is read."""
    seen: float
    """When we saw its last line."""
    is_answered: bool = False
    is_told_elsewhere: bool = False
    """Another conversation has this run and later ones. Told from here, it would seem to be the latest."""
    agent_type: str | None = None
    description: str | None = None
    parent_agent_id: str | None = None
    tool_use_id: str | None = None
    transcript: str | None = None


@dataclass(slots=True, kw_only=True)
class Stretch(Work):
    """A prompt and all that comes of it. `spending` and `denials` include those of its runs that have ended."""

    first_line: str
    """The id of its first line, which stays the same if it goes on in another conversation."""
    last_line: str
    """The id of its last line. The ids of its events are made from this."""
    position: float
    """Orders the stretches of one conversation, as its file does."""
    began_in: tuple[str, ...] = ()
    """The conversations that have handed it on, oldest first."""
    followed_at: float = NEVER
    """When the next stretch began, if one has."""
    subagents: Tally = Tally()  # noqa: RUF009
    pending: tuple[Pending, ...] = ()
    """What holds it while its ruling is `in_progress`. Otherwise, the standing work that still runs."""
    cost_usd: float | None = None
    """The CLI's own total."""
