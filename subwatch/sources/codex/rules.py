"""The verdict table, which is the same for a session's stretch and a subagent's run. It is pure.

Codex closes every turn with a line that says how it went, so no receipt is needed, and an open turn with no holder is
lost. What is left to decide is whether a finished turn is the end of the job. `rule_on` asks, in this order:

1. Does the turn go on?
2. How did it end?
3. Is a subagent still at work?
4. Did work that it answered ahead of fail?
5. Does a shell still run?
6. May another turn follow by itself?
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from subwatch.clock.rulings import AT_ONCE, NEVER, Ruling
from subwatch.clock.windows import Windows
from subwatch.events import Citation, Error
from subwatch.sources.codex.lines import Meta
from subwatch.sources.codex.turns import Shell, Turn

_KILLED_BY_EXIT = -1
_GOAL_STANDS = (None, "active", "paused", "complete")


class Prospect(NamedTuple):
    """How a job stands."""

    ruling: Ruling
    ended_at: float
    """By the lines alone. Infinity while a turn or a subagent of its own is at work."""
    seen: float
    evidence: tuple[Citation, ...] = ()
    shells: tuple[Shell, ...] = ()
    """Those that hold it."""

    def but(self, **changes: object) -> "Prospect":
        return self._replace(ruling=replace(self.ruling, **changes))  # type: ignore[arg-type]


class Child(NamedTuple):
    """A subagent's run, as the job that it is part of sees it."""

    turn: Turn
    parent_id: str | None
    prospect: Prospect
    has_verdict: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """The turns of one thread that get one verdict: those of a stretch, or the single turn of a run."""

    meta: Meta
    turns: list[Turn]
    children: list[Child]
    """For a stretch, the runs of all depths."""
    is_alive: bool
    """The process that wrote its thread's last line still holds the thread."""
    died_at: float | None
    """When we saw its process go, if we did."""
    has_locks: bool
    """This Codex locks the threads that it holds. One that is too old for that looks dead."""
    is_launching: bool
    """A subagent that it launched is loaded, and has yet to begin its turn."""
    misses_child: bool
    """A subagent that it launched has written no turn."""
    followed_at: float
    """When the thread's next job began."""
    shells_hold_until: float

    @property
    def is_session(self) -> bool:
        return self.meta.role == "session"

    @property
    def is_last(self) -> bool:
        return self.followed_at == NEVER

    @property
    def shells(self) -> list[Shell]:
        return [shell for turn in self.turns for shell in turn.shells]


def joins(last: Turn, turn: Turn, children: list[Child], windows: Windows) -> bool:
    """Does `turn` go on with the stretch whose latest turn is `last`, and whose runs so far are these?"""
    if last.ending == "abandoned":
        return False
    ends = [child.prospect.ended_at for child in children]
    if any(ended_at > turn.started_at for ended_at in ends):
        return True
    may_wake = last.goal == "active" or any(ended_at > last.spoke_at for ended_at in ends)
    return may_wake and turn.prompt is None and turn.started_at - max([last.at, *ends]) <= windows.wake


def rule_on(job: Job, windows: Windows) -> Prospect:
    turn = job.turns[-1]
    is_current = job.is_alive and job.is_last
    if turn.ending is None and is_current:
        return Prospect(_working(turn), NEVER, turn.seen, (turn.start,))
    prospect = Prospect(_how_it_ended(job, turn), turn.at, turn.seen, (turn.end or turn.start,))
    # A session settles only after all its subagents. A subagent waits for its own only to prove its answer.
    if not job.is_session and prospect.ruling.cause != "answered":
        return prospect
    running = sum(child.prospect.ended_at == NEVER for child in job.children) or int(job.is_launching)
    if running and (job.is_session or job.is_last):
        ruling = Ruling("subagents-running" if job.is_session else "held", f"{running} subagent{'s' * (running > 1)}")
        return prospect._replace(ruling=ruling, ended_at=NEVER)
    prospect = _with_open_work(job, _with_late_work(job, prospect))
    if prospect.shells and not job.is_session:  # It may be a server, and the parent has its answer already.
        return prospect.but(rule="held", due=turn.seen + windows.stop_hook, confirmed=False)
    if is_current and job.is_session and not prospect.shells and (reason := _reason_to_go_on(job, turn)):
        return prospect.but(waiting_for=reason, due=prospect.seen + windows.wake)
    return prospect


def _working(turn: Turn) -> Ruling:
    if turn.is_asking:
        return Ruling("blocked", "a person")
    call = next(iter(turn.calls.values()), None)
    return Ruling("working", f"the result of {call.tool}" if call else "the model")


def _how_it_ended(job: Job, turn: Turn) -> Ruling:
    """The verdict, if this turn were all that there is."""
    if turn.end is None:
        return _died(job)
    ruling = Ruling("turn-ended", due=AT_ONCE, confirmed=turn.is_understood)
    if turn.ending == "aborted":
        return ruling.because("interrupted")
    if turn.error:
        return ruling.because("api_error", turn.error)
    if job.is_session and turn.prompt is None and not turn.has_replied and turn.meter.last_request is None:
        return replace(ruling, cause="hook", confirmed=False)  # A hook that turns a prompt away leaves no other sign.
    if turn.answer is None:
        return ruling.because("no_answer")
    if turn.goal not in _GOAL_STANDS:
        return ruling.because("goal_unmet")
    is_goal_unproved = turn.goal in ("active", "paused") and (len(job.turns) > 1 or turn.is_for_goal)
    is_in_doubt = is_goal_unproved or bool(turn.untraceable) or job.misses_child
    return replace(ruling, cause="answered", result=turn.answer, confirmed=ruling.confirmed and not is_in_doubt)


def _died(job: Job) -> Ruling:
    is_sure = job.died_at is not None or (job.is_last and job.has_locks)
    return Ruling("process-gone", cause="died", due=AT_ONCE, confirmed=is_sure)


def _with_late_work(job: Job, own: Prospect) -> Prospect:
    """Take in the work that ended after the model's last word. If that did not come good, nor has the job."""
    spoke_at = job.turns[-1].spoke_at
    ended = [child for child in job.children if child.prospect.ended_at < job.followed_at]
    late = [_end_of(shell, own.seen) for shell in job.shells if spoke_at < shell.ended_at < job.shells_hold_until]
    for child in ended:
        # A run that was lost may have been silent for long, but it went with its parent's process.
        is_late = child.prospect.ended_at > spoke_at or child.prospect.ruling.cause == "died"
        if is_late and child.parent_id == job.meta.id:
            late.append(child.prospect)
    everything = [own, *late, *(child.prospect for child in ended)]
    prospect = own._replace(
        ended_at=max(each.ended_at for each in everything), seen=max(each.seen for each in everything)
    )
    if own.ruling.cause != "answered" or not late:
        return prospect
    failures = [each for each in late if each.ruling.cause != "answered"]
    if not failures:
        return prospect.but(confirmed=all(each.ruling.confirmed for each in (own, *late)))
    failure = max(failures, key=lambda each: each.ended_at)
    ruling = _died(job) if failure.ruling.cause == "died" else replace(failure.ruling, rule="work-failed", due=AT_ONCE)
    return prospect._replace(ruling=ruling, evidence=own.evidence + failure.evidence)


def _end_of(shell: Shell, seen: float) -> Prospect:
    ruling = Ruling("turn-ended", cause="answered")
    if shell.exit_code == _KILLED_BY_EXIT:
        ruling = ruling.because("exited")
    elif shell.exit_code != 0:
        message = f"A background command ended with the code {shell.exit_code}."
        ruling = ruling.because("failed", Error("failed", message=message))
    return Prospect(ruling, shell.ended_at, seen, (shell.end,) if shell.end else ())


def _with_open_work(job: Job, prospect: Prospect) -> Prospect:
    """A shell may never end, so it holds its job only until the next prompt."""
    has_answer = prospect.ruling.cause == "answered"
    shells = [shell for shell in job.shells if shell.ended_at >= job.shells_hold_until]
    if job.shells_hold_until < NEVER:
        was_overtaken = shells or any(child.prospect.ended_at >= job.followed_at for child in job.children)
        return prospect.but(rule="next-request", confirmed=False) if has_answer and was_overtaken else prospect
    if shells and not job.is_alive:
        return prospect._replace(ruling=_died(job)) if has_answer else prospect
    shells += [shell for child in job.children if not child.has_verdict for shell in child.prospect.shells]
    if not shells:
        return prospect
    held = prospect.but(rule="shell-running", waiting_for="a background shell", in_progress=True)
    return held._replace(shells=tuple(shells))


def _reason_to_go_on(job: Job, turn: Turn) -> str | None:
    """A goal begins the next turn at once, and a subagent's end may. No line says beforehand whether it will."""
    if turn.goal == "active":
        return "the goal's next turn"
    if any(child.prospect.ended_at > turn.spoke_at for child in job.children):
        return "a wake-up"
    return None
