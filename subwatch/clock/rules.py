"""The verdict tables. Each row is a function, and the first that applies decides.

A row answers with a `Ruling`: what the verdict will be if nothing more is written, and when it is due.
docs/verdicts.md gives the same tables in words.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from subwatch.clock.ledger import FLAG, Heard
from subwatch.clock.turn import Turn
from subwatch.clock.windows import Windows
from subwatch.events import Error, Outcome
from subwatch.evidence import Launch
from subwatch.signals import Status

AT_ONCE, NEVER = -math.inf, math.inf

MEANINGS = {
    "process-gone": "Its process is gone. An ending that it wrote stands; anything else is lost.",
    "lost-notice": "A later process noted that this run never finished.",
    "handover": "It was interrupted with no receipt, as when its session is sent to the background.",
    "stopped": "An interrupt ends the transcript, or a receipt says that it was stopped.",
    "api-error": "An API error ends the transcript.",
    "held": "It has answered, but its own background work may wake it.",
    "answer-and-receipt": "The transcript ends in an answer, and the CLI wrote a receipt.",
    "receipt-alone": "The CLI wrote a receipt, and the transcript does not plainly end in that answer.",
    "answer-while-idle": "It has answered and the session is idle, but there is no receipt.",
    "answer-alone": "It has answered, but there is no receipt and a stop hook may send it back.",
    "working": "The work is not over. Silence is not an ending.",
    "subagents-running": "A subagent has no verdict yet.",
    "blocked": "The session is asking a person.",
    "shell-running": "The turn is over, but a background shell still runs.",
    "idle": "The turn is over, nothing runs, and the status is idle.",
    "no-status": "The turn is over, and this CLI states no status.",
    "next-request": "The turn was over and nothing ran when the next prompt came.",
    "unprompted": "This process has not been given a prompt.",
}


@dataclass(frozen=True, slots=True)
class Presence:
    """How the process stands. `vanished`: it has no record, and we cannot probe it."""

    status: Status | None = None
    since: float = 0.0
    gone: Literal["exited", "killed", "vanished"] | None = None
    headless: bool = False

    @property
    def at_rest(self) -> bool:
        """Does the status say that nothing runs? A headless CLI is `idle` even while a shell does."""
        return self.status == "idle" and not self.headless


@dataclass(frozen=True, slots=True)
class Ruling:
    rule: str
    waiting_for: str = "nothing"
    outcome: Outcome | None = None
    due: float = NEVER
    confirmed: bool = True
    result: str | None = None
    error: Error | None = None
    in_progress: bool = False
    """There is a verdict in view, but the work may well be going on."""


@dataclass(frozen=True, slots=True)
class Run:
    """All that bears on a subagent's run."""

    turn: Turn
    turns: int
    """How many turns were joined to make it: a message in mid-work begins no run."""
    heard: Heard | None
    running: list[Launch]
    """Its own children and shells that still run."""
    released: float | None
    """When we saw the last of the others end, if it has not been told."""
    flushed: bool
    """The CLI has written lines that are well later than the receipt, so none is still on its way."""
    at_handover: bool
    """It was interrupted just before the session came to the background."""
    process: Presence
    windows: Windows

    @property
    def says(self) -> str | None:
        return self.heard.receipt.status if self.heard else None

    def quiet_for(self, window: float) -> float:
        return max(self.turn.seen, self.heard.seen if self.heard else AT_ONCE) + window

    def idle_for(self, window: float) -> float:
        return max(self.process.since + window, self.quiet_for(window))

    def last_lines_by(self, window: float) -> float:
        return AT_ONCE if self.flushed else self.quiet_for(window)

    @property
    def is_quoted(self) -> bool:
        """Does the receipt give the very answer that the transcript ends in?"""
        text = self.heard and self.heard.receipt.text
        return bool(text and self.turn.answer and text.split() == self.turn.answer.split())


def rule_on_run(run: Run) -> Ruling:
    return _first(run, _handover, _process_gone, _stopped, _api_error, _held, *_ANSWER_ROWS) or _working(run)


def _first(run: Run, *rows: Callable[[Run], Ruling | None]) -> Ruling | None:
    for row in rows:
        if ruling := row(run):
            return ruling
    return None


def _handover(run: Run) -> Ruling | None:
    """Going to the background opens a dialog and interrupts each subagent. A new process then picks them up."""
    if not run.turn.interrupted or run.turn.inherited or run.heard or run.process.gone:
        return None
    if run.at_handover or run.process.status == "blocked":
        return Ruling("handover", "a receipt, or more work", "stopped", run.quiet_for(run.windows.handover))
    return None


def _process_gone(run: Run) -> Ruling | None:
    if not (run.process.gone or run.turn.inherited or run.says == "lost"):
        return None
    lost = Ruling("process-gone", outcome="lost", due=AT_ONCE, confirmed=run.process.gone != "vanished")
    if run.says == "lost":
        lost = replace(lost, rule="lost-notice", confirmed=True)
    if run.says == "lost" or (
        run.heard and run.heard.receipt.kind == FLAG and run.says == "completed" and not run.turn.finished
    ):
        run = replace(run, heard=None)
    if ending := _first(run, _stopped, _api_error):
        return replace(ending, due=AT_ONCE)
    awaited = [task for task in run.running if not task.adopted]
    was_idle = run.process.at_rest and not run.turn.inherited
    if (awaited or run.says == "waiting") and not was_idle:
        return lost
    ending = _first(run, *_ANSWER_ROWS)
    return replace(ending, due=AT_ONCE, in_progress=False) if ending else lost


def _stopped(run: Run) -> Ruling | None:
    if run.turn.interrupted or run.says == "stopped":
        return Ruling("stopped", outcome="stopped", due=AT_ONCE)
    return None


def _api_error(run: Run) -> Ruling | None:
    if run.turn.error is None:
        return None
    due = AT_ONCE if run.heard else run.quiet_for(run.windows.api_error)
    return Ruling("api-error", "a receipt, or a retry", "error", due, bool(run.heard), error=run.turn.error)


def _held(run: Run) -> Ruling | None:
    """It has answered, but will be woken when its own background work ends."""
    if run.says not in ("completed", "waiting") and not (run.says is None and run.turn.answer is not None):
        return None
    if not run.running and run.released is None and run.says != "waiting":
        return None
    then = _first(run, *_ANSWER_ROWS) or _working(run)
    release = run.idle_for(run.windows.wake) if run.process.at_rest else NEVER
    if not run.running and run.released is not None:
        release = min(release, run.released + run.windows.wake)
    if release < NEVER:
        return replace(then, rule="held", waiting_for="a wake-up", due=max(then.due, release))
    work = ", ".join(f"{task.kind} {task.task}" for task in run.running) or "background work"
    if run.says != "waiting" and all(task.kind == "shell" for task in run.running) and then.outcome:
        due = run.quiet_for(run.windows.stop_hook)
        return replace(then, rule="held", waiting_for=f"its own {work}", due=due, confirmed=False, in_progress=True)
    return Ruling("held", f"its own {work}")


def _answer_and_receipt(run: Run) -> Ruling | None:
    if run.heard is None or not (run.is_quoted or (run.turn.final and run.says not in ("failed", "limit"))):
        return None
    # An answer that stood long before the receipt may be one that a stop hook has since turned down.
    stood = min(run.heard.seen - run.turn.seen, run.heard.at - run.turn.last.at)
    fresh = run.is_quoted or stood <= run.windows.last_lines
    due = AT_ONCE if fresh else run.last_lines_by(run.windows.last_lines)
    return Ruling("answer-and-receipt", "its last lines", "success", due, result=run.turn.answer)


def _receipt_alone(run: Run) -> Ruling | None:
    if run.heard is None:
        return None
    receipt, answer = run.heard.receipt, run.turn.answer
    window = run.windows.flush if receipt.kind == FLAG and answer is None else run.windows.last_lines
    ruling = Ruling("receipt-alone", "its last lines", "incomplete", run.last_lines_by(window))
    if receipt.status == "failed":
        return replace(ruling, outcome="error", error=Error("unknown", None, receipt.text))
    # At a turn limit, older versions give the last remark as the result.
    given = receipt.text if receipt.text != run.turn.remark else None
    # The receipt's copy can be rewritten, so it serves only when the transcript lacks the answer.
    result = answer if answer is not None and (not given or _letters(given).endswith(_letters(answer))) else given
    return ruling if receipt.status == "limit" or result is None else replace(ruling, outcome="success", result=result)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def _answer_while_idle(run: Run) -> Ruling | None:
    if run.turn.answer is None or run.process.status != "idle":
        return None
    due = run.idle_for(run.windows.no_receipt)
    return Ruling("answer-while-idle", "a receipt", "success", due, False, run.turn.answer)


def _answer_alone(run: Run) -> Ruling | None:
    if not run.turn.final:
        return None
    waiting_for, due = "a receipt (a stop hook may be running)", run.quiet_for(run.windows.stop_hook)
    return Ruling("answer-alone", waiting_for, "success", due, False, run.turn.answer, in_progress=True)


_ANSWER_ROWS = (_answer_and_receipt, _receipt_alone, _answer_while_idle, _answer_alone)


def _working(run: Run) -> Ruling:
    return Ruling("working", _next_step(run.turn))


def _next_step(turn: Turn) -> str:
    return f"the result of {turn.tool}" if turn.tool else "the model"


def rule_on_superseded(run: Run) -> Ruling | None:
    """A message follows this turn. If the turn was an ending, the message begins the next run."""
    if run.turn.inherited or run.says == "lost":
        return _process_gone(run) if run.turn.finished or run.heard else None
    if run.says == "waiting" or (run.turn.left_waiting and run.says not in ("stopped", "failed")):
        return None
    ending = _first(replace(run, process=Presence("idle")), _stopped, _api_error, *_ANSWER_ROWS)
    return ending and replace(ending, due=AT_ONCE)


@dataclass(frozen=True, slots=True)
class Stretch:
    """All that bears on a session's work."""

    turn: Turn
    unanswered: Turn | None
    """A notice after that turn, to which the model has not replied."""
    open_runs: int
    running: list[Launch]
    cut_short: bool
    """A subagent was lost, or ended and the session never heard."""
    has_teammates: bool
    process: Presence
    windows: Windows

    def has(self, kind: str) -> bool:
        return any(task.kind == kind for task in self.running)


def rule_on_session(stretch: Stretch) -> Ruling:
    turn, process = stretch.turn, stretch.process
    if process.gone:
        return _session_gone(stretch)
    if stretch.open_runs:
        return Ruling("subagents-running", f"{stretch.open_runs} subagent{'s' * (stretch.open_runs > 1)}")
    if process.status in ("idle", "background"):
        return _turn_is_over(stretch)
    if process.status == "blocked":
        return Ruling("blocked", "a person")
    # A `claude -p` that waits for its shell stays busy, just as it does in a stop hook.
    says_nothing = process.status is None or (process.headless and process.status == "working" and stretch.has("shell"))
    if says_nothing and turn.finished and not stretch.unanswered and not stretch.has("workflow"):
        due = max(turn.seen, process.since) + stretch.windows.no_receipt
        ruling = replace(outcome_of(turn, "no-status", "more quiet", due), confirmed=False)
        return _only_shells(ruling) if stretch.has("shell") else ruling
    return Ruling("working", "the status to become idle" if turn.finished else _next_step(turn))


def _turn_is_over(stretch: Stretch) -> Ruling:
    turn, process, windows = stretch.turn, stretch.process, stretch.windows
    shell_runs = process.status == "background" or (process.headless and stretch.has("shell"))
    # A teammate takes a moment to collect a message, and the session is idle meanwhile.
    in_doubt = (
        not turn.finished or stretch.unanswered or stretch.has_teammates or (stretch.has("shell") and not shell_runs)
    )
    window = windows.no_receipt if stretch.has("workflow") else windows.wake if in_doubt else windows.idle
    lines = AT_ONCE if turn.final else turn.seen + windows.last_lines
    ruling = outcome_of(turn, "idle", "the status to hold", max(process.since + window, lines))
    if turn.replied_at is None and not turn.finished:
        ruling = replace(ruling, outcome="stopped")  # Esc before the model's first byte leaves no marker.
    return _only_shells(ruling) if shell_runs else ruling


def _only_shells(ruling: Ruling) -> Ruling:
    """The turn has its outcome, but the session does not settle."""
    return replace(ruling, rule="shell-running", waiting_for="a background shell", in_progress=True)


def _session_gone(stretch: Stretch) -> Ruling:
    turn, process = stretch.turn, stretch.process
    ruling = outcome_of(turn, "process-gone")
    if process.status == "idle" and not stretch.cut_short and not (process.headless and stretch.running):
        return ruling
    # A headless CLI that is not waiting for its shells finishes by killing them and exiting.
    shells = stretch.running and not (process.headless and process.status != "working" and process.gone != "killed")
    if stretch.cut_short or shells or process.status == "background" or stretch.unanswered or not turn.finished:
        return Ruling("process-gone", outcome="lost", due=AT_ONCE, confirmed=process.gone != "vanished")
    # A killed process may have been in a stop hook.
    sure = turn.answer is None or (turn.final and process.gone != "killed")
    return replace(ruling, confirmed=sure and not stretch.running)


def outcome_of(turn: Turn, rule: str, waiting_for: str = "nothing", due: float = AT_ONCE) -> Ruling:
    outcome: Outcome = "success" if turn.answer is not None else "error" if turn.error else "incomplete"
    return Ruling(rule, waiting_for, "stopped" if turn.interrupted else outcome, due, True, turn.answer, turn.error)
