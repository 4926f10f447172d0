"""The verdict table, which is the same for a session's stretch and a subagent's run. It is pure.

Codex closes every turn with a line that says how it went, so no receipt is needed, and an open turn with no holder is
lost. What is left to decide is whether a finished turn is the end of the job.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from subwatch.clock.rulings import AT_ONCE, NEVER, Ruling
from subwatch.clock.windows import Windows
from subwatch.events import Citation, Error
from subwatch.sources.codex.turns import Shell, Turn

_KILLED_BY_EXIT = -1
_GOAL_STANDS = (None, "active", "paused", "complete")


class Prospect(NamedTuple):
    """How a job stands."""

    ruling: Ruling
    ended_at: float
    """Infinity while a turn or a subagent of its own is at work."""
    seen: float
    evidence: tuple[Citation, ...] = ()
    shells: tuple[Shell, ...] = ()
    """Those that hold it."""


class Child(NamedTuple):
    """A subagent's run, as the job that it is part of sees it."""

    turn: Turn
    parent_id: str | None
    prospect: Prospect


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """The turns of one thread that get one verdict: those of a stretch, or the single turn of a run."""

    thread_id: str
    is_session: bool
    turns: list[Turn]
    children: list[Child]
    is_alive: bool
    """The process that wrote its thread's last line still holds the thread."""
    died_at: float | None
    """When we saw its process go, if we did."""
    is_launching: bool
    """A subagent that it launched is loaded, and has yet to begin its turn."""
    misses_child: bool
    """One has no file."""
    followed_at: float
    """When the thread's next job began."""
    shells_hold_until: float


def joins(last: Turn, turn: Turn, children: list[Child], windows: Windows) -> bool:
    """Does `turn` go on with the stretch whose latest turn is `last`?"""
    if last.ending == "abandoned":
        return False
    earlier = [child.prospect for child in children if child.turn.started_at < turn.started_at]
    if any(run.ended_at > turn.started_at for run in earlier):
        return True
    if turn.prompt is not None:
        return False
    causes = [run.ended_at for run in earlier if run.ended_at > last.spoke_at]
    if last.goal == "active":
        causes.append(last.at)
    return bool(causes) and turn.started_at - max(*causes, last.at) <= windows.wake


def rule_on(job: Job, windows: Windows) -> Prospect:
    turn = job.turns[-1]
    is_current = job.is_alive and job.followed_at == NEVER
    if turn.ending is None and is_current:
        return Prospect(_working(turn), NEVER, turn.seen, (turn.start,))
    own = _turn_is_over(job, turn)
    # A session settles only after all its subagents. A subagent waits for its own only to prove its answer.
    if not job.is_session and own.ruling.cause != "answered":
        return own
    running = [child for child in job.children if child.prospect.ended_at == NEVER]
    if (running or job.is_launching) and (job.is_session or job.followed_at == NEVER):
        count = max(1, len(running))
        rule = "subagents-running" if job.is_session else "held"
        return own._replace(ruling=Ruling(rule, f"{count} subagent{'s' * (count > 1)}"), ended_at=NEVER)
    prospect = _after_work(job, own)
    if is_current and job.is_session and not prospect.shells:
        return _unless_woken(job, prospect, windows)
    if prospect.shells and not job.is_session:
        # It may be a server, and the parent has its answer already.
        held = replace(prospect.ruling, rule="held", due=turn.seen + windows.stop_hook, confirmed=False)
        return prospect._replace(ruling=held)
    return prospect


def _working(turn: Turn) -> Ruling:
    if turn.is_asking:
        return Ruling("blocked", "a person")
    call = next(iter(turn.calls.values()), None)
    return Ruling("working", f"the result of {call.tool}" if call else "the model")


def _turn_is_over(job: Job, turn: Turn) -> Prospect:
    """The verdict, if this turn were all that there is."""
    if turn.end is None:
        return _died(job, Prospect(Ruling("process-gone"), turn.at, turn.seen, (turn.start,)))
    ruling = Ruling("turn-ended", due=AT_ONCE, confirmed=turn.is_understood)
    if turn.ending == "aborted":
        ruling = ruling.because("interrupted")
    elif turn.error:
        ruling = ruling.because("api_error", turn.error)
    elif turn.answer is None:
        # A prompt that a hook turns away is not written, and nothing says why.
        is_refused = job.is_session and turn.prompt is None and not turn.has_replied and turn.context_tokens is None
        ruling = replace(ruling, cause="hook", confirmed=False) if is_refused else ruling.because("no_answer")
    elif turn.goal not in _GOAL_STANDS:
        ruling = ruling.because("goal_unmet")
    else:
        goal_is_open = turn.goal in ("active", "paused") and any(each.prompt is None for each in job.turns)
        is_proved = turn.is_understood and not (goal_is_open or turn.untraceable or job.misses_child)
        ruling = replace(ruling, cause="answered", result=turn.answer, confirmed=is_proved)
    return Prospect(ruling, turn.at, turn.seen, (turn.end,))


def _died(job: Job, prospect: Prospect) -> Prospect:
    is_sure = job.died_at is not None or job.followed_at == NEVER
    ruling = Ruling("process-gone", cause="died", due=AT_ONCE, confirmed=is_sure)
    return prospect._replace(ruling=ruling, ended_at=max(prospect.ended_at, job.died_at or 0))


def _after_work(job: Job, own: Prospect) -> Prospect:
    """Take in the work that the model answered ahead of. If that failed, so has the job."""
    turn = job.turns[-1]
    shells = [shell for each in job.turns for shell in each.shells]
    ends = [_end_of(shell, turn) for shell in shells if turn.spoke_at < shell.ended_at < job.shells_hold_until]
    ends += [
        child.prospect
        for child in job.children
        if child.parent_id == job.thread_id and turn.spoke_at < child.prospect.ended_at < job.followed_at
    ]
    ruling = own.ruling
    evidence = own.evidence
    failures = [end for end in ends if end.ruling.cause not in ("answered", None)]
    if failures and ruling.cause == "answered":
        failure = max(failures, key=lambda end: end.ended_at)
        is_sure = failure.ruling.confirmed and (failure.ruling.cause != "died" or _died(job, own).ruling.confirmed)
        ruling = replace(failure.ruling, rule="work-failed", due=AT_ONCE, confirmed=is_sure)
        evidence += failure.evidence
    over = [own, *ends, *(child.prospect for child in job.children if child.prospect.ended_at < job.followed_at)]
    prospect = Prospect(ruling, max(end.ended_at for end in over), max(end.seen for end in over), evidence)

    left = [shell for shell in shells if shell.ended_at >= job.shells_hold_until]
    if job.shells_hold_until < NEVER and (left or any(c.prospect.ended_at >= job.followed_at for c in job.children)):
        is_sure = ruling.confirmed and ruling.cause != "answered"
        return prospect._replace(ruling=replace(ruling, rule="next-request", confirmed=is_sure))
    if left and not job.is_alive:
        return _died(job, prospect) if ruling.cause == "answered" else prospect
    if holding := (*left, *(shell for child in job.children for shell in child.prospect.shells)):
        held = replace(ruling, rule="shell-running", waiting_for="a background shell", in_progress=True)
        return prospect._replace(ruling=held, shells=holding)
    return prospect


def _end_of(shell: Shell, turn: Turn) -> Prospect:
    ruling = Ruling("turn-ended", cause="answered")
    if shell.exit_code == _KILLED_BY_EXIT:
        ruling = ruling.because("exited")
    elif shell.exit_code != 0:
        message = f"A background command ended with the code {shell.exit_code}."
        ruling = ruling.because("failed", Error("failed", message=message))
    return Prospect(ruling, shell.ended_at, turn.seen, (shell.end,) if shell.end else ())


def _unless_woken(job: Job, prospect: Prospect, windows: Windows) -> Prospect:
    """A goal begins the next turn at once, and a subagent's end may. No line says beforehand whether it will."""
    turn = job.turns[-1]
    if turn.goal == "active":
        waiting_for = "the goal's next turn"
    elif any(child.prospect.ended_at > turn.spoke_at for child in job.children):
        waiting_for = "a wake-up"
    else:
        return prospect
    due = prospect.seen + windows.wake
    return prospect._replace(ruling=replace(prospect.ruling, waiting_for=waiting_for, due=due))
