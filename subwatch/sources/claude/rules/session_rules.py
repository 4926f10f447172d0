"""The verdict table for a session's stretch of work."""

import math
from dataclasses import dataclass, replace

from subwatch.clock.rulings import AT_ONCE, Ruling
from subwatch.clock.windows import Windows
from subwatch.events import Cause, SubagentCompleted
from subwatch.sources.claude.lines.evidence import Launch
from subwatch.sources.claude.rules.breaks import Exit
from subwatch.sources.claude.rules.common import Spoilt, cut_off, next_step
from subwatch.sources.claude.rules.presence import Presence
from subwatch.sources.claude.rules.session_log import SessionTurn

_IDLE_LAG = 0.2
"""With nothing to hold it, the status turns idle within this time of a turn's end."""


@dataclass(frozen=True, slots=True, kw_only=True)
class StretchFacts:
    """All that bears on a session's work."""

    turn: SessionTurn
    """Its last."""
    process: Presence
    windows: Windows
    exit: Exit | None = None
    """How its process went, if it has."""
    first_run_at: float = math.inf
    """When the first of its subagents began."""
    wrote_totals: bool = False
    open_runs: int = 0
    """Subagents at work, but for those that `pending` stands for."""
    pending: tuple[Launch, ...] = ()
    """Work that is open, and will wake the session."""
    standing: tuple[Launch, ...] = ()
    """Work of earlier stretches that still runs. It does not hold this one."""
    has_open_task: bool = False
    """No line shows that all of its own tasks have ended, whether or not they are `pending`."""
    ignores_shell: bool = False
    """The status tells of a shell, which is taken to be an earlier stretch's."""
    ignores_task: bool = False
    """Some standing work is not `pending`, only because it may be another process's."""
    gave_up: bool = False
    """A wake-up is so overdue that it no longer counts."""
    owed_since: float | None = None
    """When we saw work end, or a notice come, to which the model has not replied."""
    notice_given: bool = False
    """The model has been given that notice, and so is at work."""
    spoilt: Spoilt | None = None
    """Set if such work did not come good."""
    are_ends_confirmed: bool = True
    cut_short: bool = False
    """A subagent ended because the process did."""
    is_cut_presumed: bool = False
    skill: SubagentCompleted | None = None
    """The last forked skill that ran."""
    has_teammates: bool = False
    stays_busy: bool = False
    """The status of a lead whose teammate is in a tmux pane never returns to idle."""
    had_shell: bool = False
    """The status is idle, so we presume that a shell has ended."""
    is_inbox_empty: bool = False
    """No prompt, command or notice is on its way to the model."""

    @property
    def outlasts_turn(self) -> bool:
        return self.has_open_task or self.owed_since is not None

    def has(self, *kinds: str) -> bool:
        return any(task.kind in kinds for task in self.pending)


def rule_on_session(stretch: StretchFacts) -> Ruling:
    turn, process = stretch.turn, stretch.process
    if stretch.exit:
        return _process_gone(stretch, stretch.exit)
    if stretch.open_runs:
        return Ruling("subagents-running", f"{stretch.open_runs} subagent{'s' * (stretch.open_runs > 1)}")
    if process.status in ("idle", "background"):
        return _turn_is_over(stretch)
    if process.status == "blocked":
        return _behind_dialog(stretch) or Ruling("blocked", "a person")
    # A `claude -p` that waits for its shell stays busy, just as it does in a stop hook.
    busy_anyway = stretch.stays_busy or (bool(stretch.pending or stretch.standing) and not process.is_terminal)
    if turn.finished and (process.status is None or (process.status == "working" and busy_anyway)):
        return _no_status(stretch)
    return Ruling("working", "the status to become idle" if turn.finished else next_step(turn))


def _behind_dialog(stretch: StretchFacts) -> Ruling | None:
    """A person has opened a menu. After a limit, though, it may be the CLI that asks how to go on."""
    turn = stretch.turn
    is_over = turn.closed if turn.error is None else turn.error.kind not in ("rate_limit", "billing_error")
    if not is_over or stretch.pending or stretch.owed_since is not None:
        return None
    window = stretch.windows.idle if turn.closed and not stretch.has_teammates else stretch.windows.wake
    return ending_of(
        stretch, "behind-dialog", "the dialog to stay open", max(stretch.process.since, turn.seen) + window
    )


def _no_status(stretch: StretchFacts) -> Ruling:
    windows = stretch.windows
    if stretch.notice_given:
        return Ruling("working", "the model")
    due = max(stretch.turn.seen, stretch.process.since, stretch.owed_since or AT_ONCE) + windows.no_receipt
    ruling = replace(ending_of(stretch, "no-status", "time to pass with nothing written", due), confirmed=False)
    return _held(stretch, ruling) if stretch.pending else ruling


def _turn_is_over(stretch: StretchFacts) -> Ruling:
    turn, process, windows = stretch.turn, stretch.process, stretch.windows
    # A teammate takes a moment to collect a message, and the session is idle meanwhile.
    in_doubt = not turn.finished or turn.awaits_goal or stretch.has_teammates or stretch.had_shell
    due = process.since + (windows.wake if in_doubt else 0 if _is_no_flash(stretch) else windows.idle)
    if stretch.owed_since is not None:
        due = max(process.since, stretch.owed_since) + windows.wake
    if not turn.final:
        due = max(due, turn.seen + windows.last_lines)
    ruling = ending_of(stretch, "idle", "the status to hold", due)
    if process.at_rest and stretch.pending and all(task.kind == "workflow" for task in stretch.pending):
        # The terminal is busy while a workflow runs, so its notice has gone missing.
        return replace(ruling, due=process.since + windows.no_receipt, confirmed=False)
    return _held(stretch, ruling) if stretch.pending or process.status == "background" else ruling


def _is_no_flash(stretch: StretchFacts) -> bool:
    """Do the files prove that no turn follows this `idle`? Then it need not hold.

    It flashes when something waits for the model: as a turn ends, or later, as the work ends that kept it busy.
    """
    turn = stretch.turn
    process = stretch.process
    if process.status != "idle" or not turn.final or stretch.pending or not stretch.is_inbox_empty:
        return False
    if process.entrypoint == "sdk-cli":
        return False  # A `claude -p` is about to exit, and to write its cost.
    # A host writes no line for the end of a turn, but it has flushed its transcript by the time that it is idle.
    ended_at = turn.all_clear_at if process.is_terminal else turn.last.at
    return ended_at is not None and process.status_at is not None and 0 <= process.status_at - ended_at <= _IDLE_LAG


def _held(stretch: StretchFacts, ruling: Ruling) -> Ruling:
    """The turn has its outcome, but the session does not settle."""
    kinds = sorted({task.kind for task in stretch.pending}) or ["shell"]
    if kinds == ["shell"]:
        return replace(ruling, rule="shell-running", waiting_for="a background shell", in_progress=True)
    waiting_for = " and ".join(_WORK[kind] for kind in kinds)
    return replace(ruling, rule="work-pending", waiting_for=waiting_for, in_progress=True)


_WORK = {
    "shell": "a background shell",
    "monitor": "a monitor",
    "task": "a tool call in the background",
    "wakeup": "a wake-up",
    "workflow": "a workflow",
    "teammate": "a teammate",
}


def _process_gone(stretch: StretchFacts, how: Exit) -> Ruling:
    turn, process = stretch.turn, stretch.process
    ruling = ending_of(stretch, "process-gone")
    if stretch.cut_short:
        return cut_off(how)
    if stretch.pending and process.status != "background" and _drops_its_work(stretch, how):
        return replace(ruling, confirmed=False)
    if stretch.pending or process.status == "background":
        # Had the totals been those of a switch that nobody saw, the turn's own ending would stand.
        may_have_switched = stretch.wrote_totals and not process.has_typed_exit
        may_stand = may_have_switched and turn.finished and all(task.is_standing for task in stretch.pending)
        return replace(cut_off(how), confirmed=False) if may_stand else cut_off(how)
    # A host's status is idle for a moment as it exits, whatever it had left to do.
    was_over = turn.finished and stretch.owed_since is None
    if process.status == "idle" and (was_over or process.is_terminal or how == "killed"):
        return ruling
    if stretch.notice_given:
        return cut_off(how)
    if not turn.finished:
        return ruling if (turn.shortfall or turn.is_overridden) and how == "orderly" else cut_off(how)
    if _is_being_judged(stretch):
        return cut_off(how)
    if ruling.outcome != "success":
        may_have_unknown_work = process.came_by_switch and process.status == "working" and how == "killed"
        return replace(ruling, confirmed=ruling.confirmed and not may_have_unknown_work)
    if stretch.owed_since is not None or (how == "killed" and not turn.final):
        return cut_off(how)
    if stretch.wrote_totals and turn.ends_on_text and not turn.final:
        return replace(cut_off(how), confirmed=False)  # The reply was never seen to end, so it may be a remark.
    # A killed process may have been in a stop hook.
    return replace(ruling, confirmed=ruling.confirmed and turn.final and how != "killed")


def _drops_its_work(stretch: StretchFacts, how: Exit) -> bool:
    """Is this how a `claude -p` finishes? It never waits for a schedule, and some older ones wait for nothing."""
    if stretch.process.is_terminal or how in ("killed", "died") or not stretch.turn.finished:
        return False
    if stretch.owed_since is not None or stretch.notice_given or stretch.has("workflow", "teammate"):
        return False
    waits = stretch.wrote_totals or stretch.process.status == "working"
    return not waits or all(task.unawaited for task in stretch.pending)


def ending_of(stretch: StretchFacts, rule: str, waiting_for: str = "nothing", due: float = AT_ONCE) -> Ruling:
    """How the stretch ends, if its last turn is over and nothing more comes."""
    ruling, turn = Ruling(rule, waiting_for, due=due), stretch.turn
    if turn.answer is None:
        has_sign = turn.finished or turn.closed or bool(turn.shortfall) or turn.is_overridden
        return replace(ruling.because(_why_no_answer(stretch), turn.error), confirmed=has_sign)
    skill = stretch.skill if turn.replied_at is None else None
    if skill and skill.outcome != "success":
        return ruling.because(skill.cause or "no_answer", skill.error)
    if (turn.opener == "skill" and not skill) or (turn.wants_schema and turn.structured is None):
        return ruling.because("no_answer")
    if stretch.spoilt:
        return replace(ruling.because(*stretch.spoilt), confirmed=stretch.are_ends_confirmed)
    if _is_being_judged(stretch):
        return ruling.because("interrupted")  # Esc during the check can leave no marker.
    confirmed = not (stretch.gave_up or turn.leaves_agents or turn.awaits_goal)
    return replace(ruling, cause="answered", result=turn.answer, confirmed=confirmed)


def _is_being_judged(stretch: StretchFacts) -> bool:
    """A goal has yet to accept the answer. While background work runs, the CLI may put that check off."""
    turn = stretch.turn
    return turn.awaits_goal and not (turn.closed or stretch.pending or stretch.standing)


def _why_no_answer(stretch: StretchFacts) -> Cause:
    turn = stretch.turn
    if turn.halt:
        return turn.halt.cause
    if turn.is_overridden and not turn.finished:
        return "hook"
    if turn.error:
        return "api_error"
    if turn.limited:
        return "turn_limit"
    # Esc before the model's first byte leaves no marker.
    if turn.interrupted or (turn.awaits_reply and not turn.shortfall):
        return "interrupted"
    # A spent budget leaves its last call open, and a host may keep the process a while longer.
    return "exited" if turn.calls and not stretch.process.is_terminal else "no_answer"
