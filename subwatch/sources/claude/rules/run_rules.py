"""The verdict table for a subagent's run. Each row is a function, and the first that applies decides."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from subwatch.clock.rulings import AT_ONCE, NEVER, Ruling
from subwatch.clock.windows import Windows
from subwatch.events import Cause
from subwatch.sources.claude.lines.evidence import Launch
from subwatch.sources.claude.rules.breaks import Exit
from subwatch.sources.claude.rules.common import Ended, cut_off, failure, next_step
from subwatch.sources.claude.rules.presence import Presence
from subwatch.sources.claude.rules.receipts import FLAG
from subwatch.sources.claude.rules.session_log import Heard
from subwatch.sources.claude.rules.turn import Turn, is_visible

_COMPARED = 2000
"""Two texts are taken to be the same if so many last characters are."""
_NOTICE = "the CLI's notice that it ended"


@dataclass(frozen=True, slots=True, kw_only=True)
class RunFacts:
    """All that bears on a subagent's run."""

    turn: Turn
    turns: int
    """How many turns were joined to make it: a message in mid-work begins no run."""
    number: int
    may_be_elsewhere: bool
    """Another session has the subagent's file, and no switch has surely brought this run from there."""
    may_be_miscounted: bool
    """It was sent a message in another conversation, and only that one knows whether a new run began there."""
    heard: Heard | None
    running: list[Launch]
    """Its own children and shells that still run."""
    untold: list[Ended]
    """Those that have ended, of which it has not been told."""
    flushed: bool
    """The CLI has written lines that are well later than the receipt, so none is still on its way."""
    at_handover: bool
    """It was interrupted just before a move to the background, from here or to here."""
    has_idle_bystander: bool
    """The process that we take for its own is between turns, and there are signs of another."""
    exit: Exit | None
    """How the process that ran it went, if it has."""
    process: Presence
    windows: Windows

    @property
    def says(self) -> str | None:
        return self.heard.receipt.status if self.heard else None

    @property
    def has_notice(self) -> bool:
        """A receipt that says more than the flag does."""
        return self.heard is not None and self.heard.receipt.kind != FLAG

    @property
    def is_quoted(self) -> bool:
        """Does the receipt give the very answer that the transcript ends in?"""
        return self.heard is not None and is_same(self.heard.receipt.text, self.turn.answer)

    def is_proved_by_notice(self, ruling: Ruling) -> bool:
        """Then it does not matter which process ran it. A bare interrupt may be that of a move to the background."""
        if ruling.cause == "interrupted":
            return self.says in ("stopped", "errored")
        return self.has_notice and ruling.rule != "held"

    def quiet_for(self, window: float) -> float:
        return max(self.turn.seen, self.heard.seen if self.heard else AT_ONCE) + window

    def idle_for(self, window: float) -> float:
        return max(self.process.since + window, self.quiet_for(window))

    def last_lines_by(self, window: float) -> float:
        return AT_ONCE if self.flushed else self.quiet_for(window)


def rule_on_run(run: RunFacts) -> Ruling:
    return _first(run, _handover, _process_gone, *_BROKEN_OFF, _held, *_ANSWERED, _nobody_works) or _working(run)


def rule_on_superseded(run: RunFacts) -> Ruling | None:
    """A message follows this turn. If the turn was an ending, the message begins the next run."""
    if run.says == "lost":
        return _process_gone(run)
    if run.says == "waiting" or (run.turn.left_waiting and run.says not in ("stopped", "exited", "failed", "errored")):
        return None
    ending = _first(replace(run, process=Presence(status="idle")), *_BROKEN_OFF, *_ANSWERED)
    return ending and replace(ending, due=AT_ONCE)


def _first(run: RunFacts, *rows: Callable[[RunFacts], Ruling | None]) -> Ruling | None:
    for row in rows:
        if ruling := row(run):
            return ruling
    return None


def _handover(run: RunFacts) -> Ruling | None:
    """Going to the background opens a dialog and interrupts each subagent. A new process then picks them up."""
    if not run.turn.interrupted or run.heard or run.exit:
        return None
    if run.at_handover or run.process.status == "blocked":
        due = max(run.quiet_for(run.windows.handover), run.process.held_until)
        return Ruling("handover", f"{_NOTICE}, or more work", "interrupted", due, confirmed=not run.at_handover)
    return None


def _process_gone(run: RunFacts) -> Ruling | None:
    if run.exit is None:
        return None
    cut = replace(cut_off(run.exit), rule="lost-notice") if run.says == "lost" else cut_off(run.exit)
    if run.says == "lost" or (
        run.says == "completed" and not (run.has_notice or run.turn.finished or run.turn.shortfall)
    ):
        run = replace(run, heard=None)
    if ending := _first(run, *_BROKEN_OFF):
        return replace(ending, due=AT_ONCE)
    was_idle = run.process.at_rest
    ending = _first(run, *_ANSWERED)
    if ending is None or (any(not task.unawaited for task in run.running) and not was_idle):
        return cut
    ending = _unless_spoilt(replace(ending, due=AT_ONCE, in_progress=False), run)
    return cut if run.says == "waiting" and ending.outcome == "success" and not was_idle else ending


def _failed(run: RunFacts) -> Ruling | None:
    """The CLI interrupts a subagent that has stalled, so the notice outranks the marker."""
    if run.heard is None or run.says != "failed" or not run.turn.interrupted:
        return None
    return Ruling("failed", cause="failed", due=AT_ONCE, error=failure(run.heard.receipt.text))


def _stopped(run: RunFacts) -> Ruling | None:
    if not (run.turn.halt or run.turn.interrupted or run.says in ("stopped", "exited")):
        return None
    if run.turn.halt:
        return Ruling("stopped", cause="hook", due=AT_ONCE)
    if run.says == "exited" and not run.exit:  # If the process stays, the totals before the notice were another's.
        return Ruling("stopped", "its process to exit", "exited", run.quiet_for(run.windows.wake), confirmed=False)
    # The notice can change the cause, and the last lines the usage.
    due = AT_ONCE if run.turn.interrupted and run.has_notice else run.last_lines_by(run.windows.last_lines)
    cause: Cause = "exited" if run.says == "exited" else "interrupted"
    may_go_on = run.at_handover and run.says not in ("stopped", "exited", "errored")
    return Ruling("stopped", "its last lines", cause, due, confirmed=not may_go_on)


def _api_error(run: RunFacts) -> Ruling | None:
    if run.turn.error is None:
        return None
    due = AT_ONCE if run.heard else run.quiet_for(run.windows.api_error)
    return Ruling("api-error", f"{_NOTICE}, or a retry", "api_error", due, bool(run.heard), error=run.turn.error)


_BROKEN_OFF = (_failed, _stopped, _api_error)


def _held(run: RunFacts) -> Ruling | None:
    """It has answered, but will be woken when its own background work ends."""
    if run.says not in ("completed", "doubtful", "waiting") and not (run.says is None and run.turn.answer is not None):
        return None
    if not run.running and not run.untold and run.says != "waiting":
        return None
    then = _unless_spoilt(_first(run, *_ANSWERED) or _working(run), run)
    only_shells = all(task.kind in ("shell", "monitor") for task in run.running)
    release = NEVER
    if run.process.at_rest and not any(task.kind == "task" or task.remote for task in run.running):
        release = run.idle_for(run.windows.wake)
    if not run.running and run.untold:
        release = min(release, max(ended.seen for ended in run.untold) + run.windows.wake)
    if release < NEVER:
        return replace(then, rule="held", waiting_for="a wake-up", due=max(then.due, release))
    work = ", ".join(f"{task.kind} {task.task}" for task in run.running) or "background work"
    if run.says != "waiting" and only_shells and then.outcome:
        due = run.quiet_for(run.windows.stop_hook)
        return replace(then, rule="held", waiting_for=f"its own {work}", due=due, confirmed=False, in_progress=True)
    awaits_child = any(task.kind == "agent" for task in run.running)
    return (_nobody_works(run) if awaits_child else None) or Ruling("held", f"its own {work}")


def _unless_spoilt(ruling: Ruling, run: RunFacts) -> Ruling:
    """An answer that came ahead of its own work is only as good as that work."""
    if ruling.outcome == "success" and any(task.kind == "agent" for task in run.running):
        ruling = replace(ruling, confirmed=False)  # Only an idle status says that this child has ended.
    for ended in sorted(run.untold, key=lambda ended: -ended.at) if ruling.outcome == "success" else ():
        if ended.at > run.turn.last.at and ended.spoilt:
            return replace(ruling.because(*ended.spoilt), confirmed=ruling.confirmed and ended.confirmed)
    return ruling


def _answer_and_receipt(run: RunFacts) -> Ruling | None:
    if run.heard is None or run.says in ("failed", "errored", "limit") or not (run.is_quoted or run.turn.final):
        return None
    # An answer that stood long before the receipt may be one that a stop hook has since turned down, or halted at.
    stood = min(run.heard.seen - run.turn.seen, run.heard.at - run.turn.last.at)
    # The flag is written at once, so it can overtake even a quick hook's line. The next flush brings that line.
    is_fresh = stood <= run.windows.last_lines and (run.has_notice or run.heard.seen < run.turn.seen)
    due = AT_ONCE if is_fresh else run.last_lines_by(run.windows.last_lines)
    return _with_answer(Ruling("answer-and-receipt", "its last lines", due=due), run.turn, run.turn.answer)


def _receipt_alone(run: RunFacts) -> Ruling | None:
    if run.heard is None:
        return None
    receipt, turn = run.heard.receipt, run.turn
    window = run.windows.flush if receipt.kind == FLAG and turn.answer is None else run.windows.last_lines
    ruling = Ruling("receipt-alone", "its last lines", "no_answer", run.last_lines_by(window))
    if receipt.status == "limit":
        return ruling.because("turn_limit")
    if turn.is_overridden and receipt.status == "completed":
        return ruling.because("hook")
    if turn.shortfall == "empty":
        return ruling
    if receipt.status in ("failed", "errored"):
        return ruling.because("failed", failure(receipt.text))
    # The receipt's copy can be rewritten, so it serves only when the transcript lacks the answer. With no answer to
    # give, the CLI quotes the last remark.
    result = turn.answer if receipt.text is None or _quotes(receipt.text, turn.last_said) else receipt.text
    if receipt.status == "doubtful" and result != turn.answer:
        return ruling.because("failed", failure(result))
    return _with_answer(ruling, turn, result) if is_visible(result) else ruling


def _answer_while_idle(run: RunFacts) -> Ruling | None:
    if run.turn.answer is None or run.process.status not in ("idle", "background"):
        return None
    ruling = Ruling("answer-while-idle", _NOTICE, due=run.idle_for(run.windows.no_receipt), confirmed=False)
    return _with_answer(ruling, run.turn, run.turn.answer)


def _answer_alone(run: RunFacts) -> Ruling | None:
    if not run.turn.final:
        return None
    waiting_for, due = f"{_NOTICE} (a stop hook may be running)", run.quiet_for(run.windows.stop_hook)
    ruling = Ruling("answer-alone", waiting_for, due=due, confirmed=False, in_progress=True)
    return _with_answer(ruling, run.turn, run.turn.answer)


_ANSWERED = (_answer_and_receipt, _receipt_alone, _answer_while_idle, _answer_alone)


def _nobody_works(run: RunFacts) -> Ruling | None:
    """A CLI is busy while a subagent of its own runs. So this was another's, which has gone without our knowing."""
    if not run.has_idle_bystander:
        return None
    due = run.idle_for(run.windows.no_receipt)
    return Ruling("nobody-works", "a sign of the process that ran it", "died", due, confirmed=False)


def _with_answer(ruling: Ruling, turn: Turn, answer: str | None) -> Ruling:
    if turn.wants_schema and turn.structured is None:
        return ruling.because("no_answer")
    return replace(ruling, cause="answered", result=answer)


def _working(run: RunFacts) -> Ruling:
    return Ruling("working", next_step(run.turn))


def is_same(one: str | None, other: str | None) -> bool:
    """Compare the last 2,000 characters, ignoring white space."""
    if not one or not other:
        return False
    return one == other or one.rstrip()[-_COMPARED:].split() == other.rstrip()[-_COMPARED:].split()


def _quotes(text: str, said: str | None) -> bool:
    """Does the text end in what was said? The CLI adds a frame, and rewrites some marks."""
    return said is not None and _letters(text[-2 * _COMPARED :]).endswith(_letters(said[-_COMPARED:]))


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))
