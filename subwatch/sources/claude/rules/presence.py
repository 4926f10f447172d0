"""How the process behind a turn stands: what its witness says, if it has one, joined to what the lines say."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from subwatch.clock.rulings import NEVER, Who
from subwatch.clock.windows import Windows
from subwatch.events import Citation
from subwatch.signals import Status
from subwatch.sources.claude.rules.breaks import Break, Exit, Span
from subwatch.sources.claude.rules.ledger import Ledger
from subwatch.sources.claude.rules.session_log import SessionLog, SessionTurn
from subwatch.sources.claude.rules.turn import Turn

_NOBODY = Who("", "claude", None, None, None, None)
_SUCCESSOR_POLL = 0.25


class Other(NamedTuple):
    """A second process, and the time in which it may have written."""

    entrypoint: str | None
    span: Span
    dead_before: float = 0.0
    """If it was killed, the latest time at which that can have been. Its `span` is only a guess."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Presence:
    """With no witness, a process has `vanished`."""

    who: Who = _NOBODY
    status: Status | None = None
    since: float = 0.0
    """When the status began or the process went, in awake time."""
    status_at: float | None = None
    """When the record says that the status began."""
    entrypoint: str | None = "cli"
    came_at: float = 0.0
    """When it came to this conversation. Zero if the wall clock has been set back since."""
    came_by_switch: bool = False
    may_have_brought_work: bool = False
    """It came by a switch, or to a copy of another session, as it does in the background."""
    is_visible: bool = False
    """We can see for ourselves that it runs."""
    others: tuple[Other, ...] = ()
    """The other processes that have been seen in this conversation."""
    overlaps: tuple[Span, ...] = ()
    """Each time that two processes, of any entrypoints, are known to have been in this conversation at once."""
    record: str | None = None
    gone: Literal["exited", "killed", "vanished", "switched"] | None = None
    gone_at: float = 0.0
    """When it went, on the wall clock. Zero if that is not known."""
    gone_by: float = math.inf
    """When it was found to have gone."""
    was_seen_going: bool = False
    held_until: float = -math.inf
    """It has gone, and is taken to be still there until this awake time, in case its work goes on."""
    entered: str | None = None
    """The conversation to which it has switched."""
    exit: Exit | None = None
    """How it went, by the witness and the lines together."""
    has_typed_exit: bool = False
    has_totals: bool = False
    """The totals follow its last line."""

    @property
    def is_terminal(self) -> bool:
        return self.entrypoint == "cli"

    @property
    def has_met_another(self) -> bool:
        return any(other.span.until > self.came_at for other in self.others)

    @property
    def is_between_turns(self) -> bool:
        return self.status in ("idle", "background")

    @property
    def at_rest(self) -> bool:
        """Does the status say that no shell runs? Under any host but the terminal, it is `idle` even while one does."""
        return self.status == "idle" and self.is_terminal

    def cite(self, rule: str) -> tuple[Citation, ...]:
        """What the record adds to the evidence for this rule."""
        if self.record and rule == "process-gone":
            return (Citation("its process is gone", self.record),)
        if self.record and rule in ("idle", "answer-while-idle"):
            return (Citation("the status is idle", self.record),)
        return ()


PresenceOf = Callable[[Turn, SessionLog], Presence]
"""What the witnesses alone say of the process that wrote a turn."""


class Presences:
    """Good for one judgement."""

    def __init__(self, ledger: Ledger, witnessed: PresenceOf, windows: Windows, now: float, wall: float) -> None:
        self.witnessed = witnessed
        self.look_again = NEVER
        """A process has gone, and is taken to be still there until a look at this time."""
        self._ledger = ledger
        self._windows = windows
        self._now = now
        self._wall = wall

    def of(self, turn: Turn, log: SessionLog) -> Presence:
        process = self.witnessed(turn, log)
        gap = turn.ended_by if isinstance(turn, SessionTurn) else log.break_after(turn.last.at)
        if gap:
            return _before_break(process, gap)
        if not process.gone:
            return process
        if self._now < (due := self._may_go_on_until(process, log)):
            self.look_again = min(self.look_again, due, self._now + _SUCCESSOR_POLL)
            status: Status = "blocked" if process.status == "blocked" else "working"
            return replace(process, gone=None, status=status, held_until=due)
        how = _exit(process, turn, log)
        gone_at = self._exited_at(process, log) if how == "orderly" else process.gone_at
        process = replace(process, has_totals=log.has_own_totals, has_typed_exit=log.ends_on_typed_exit)
        return replace(process, exit=how, gone_at=gone_at, status=self._last_status(process, log))

    def _exited_at(self, process: Presence, log: SessionLog) -> float:
        """A witness can be noticed late, and the totals of a session that has been resumed are dated too early."""
        counted = self._ledger.counted
        is_exact = bool(counted) and log.latest <= log.exited_at <= counted[0].until
        return log.exited_at if is_exact else max(process.gone_at, log.exited_at)

    def _last_status(self, process: Presence, log: SessionLog) -> Status | None:
        """A dead process is believed to have been at rest only if no prompt, and no much later line, has followed."""
        said_at = process.status_at or math.inf
        is_outdated = log.latest > said_at + self._windows.flush or log.prompted_at > said_at
        return None if is_outdated and process.status in ("idle", "background") else process.status

    def _may_go_on_until(self, process: Presence, log: SessionLog) -> float:
        """Its last lines may be on their way. So may the process that takes its work on in the background."""
        windows = self._windows
        last_turns = [agent.turns[-1] for agent in self._ledger.open_in(log)]
        was_cut_off = any(turn.interrupted or turn.picked_up for turn in last_turns)
        if (was_cut_off and process.status == "blocked") or log.moved_to:
            return process.since + windows.handover
        if was_cut_off and process.gone != "killed":  # We missed the dialog, so a successor would be there by now.
            return process.since + windows.flush
        is_mid_work = bool(last_turns) or log.unanswered or (bool(log.turns) and not log.turns[-1].finished)
        is_recent = process.gone_at or log.latest > self._wall - windows.no_receipt
        return process.since + windows.flush if process.gone == "vanished" and is_mid_work and is_recent else -math.inf


def _exit(process: Presence, turn: Turn, log: SessionLog) -> Exit:
    if process.gone == "killed":
        return "killed"
    if log.totals:
        # A skill that is cut off leaves no line in the session's file, so its own process can seem to be a later one.
        began_after_it = log.totals.by_later_process and log.totals.place.at >= turn.last.at
        return "died" if began_after_it else "orderly"
    # Older versions write no totals. A record that went while we were away may have been swept by another CLI.
    return "orderly" if process.gone != "vanished" and process.gone_at else "unknown"


def _before_break(process: Presence, gap: Break) -> Presence:
    """Today's status never changes the past."""
    how = gap.how
    process = replace(process, has_totals=how == "orderly", has_typed_exit=gap.is_typed_exit)
    if process.gone == "killed":  # Any totals were a second CLI's.
        how = "killed"
    elif how == "unknown" and process.gone in ("exited", "switched") and process.gone_at:
        how = "orderly"
    is_dated_by_totals = gap.exited_at >= gap.since or not (process.gone and process.gone_at)
    gone_at = gap.exited_at if is_dated_by_totals and how != "killed" else min(process.gone_at, gap.until)
    return replace(process, status=None, gone=process.gone or "vanished", gone_at=gone_at, exit=how)
