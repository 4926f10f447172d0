"""What a process left open as it went from this conversation. It may only have switched, and taken that along."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from subwatch.sources.claude.lines.evidence import Launch, Place
from subwatch.sources.claude.rules.breaks import INSTANT, Break, Onward, Span
from subwatch.sources.claude.rules.ledger import Ledger
from subwatch.sources.claude.rules.open_runs import OpenRun, OpenRuns
from subwatch.sources.claude.rules.presence import Presence, PresenceOf
from subwatch.sources.claude.rules.session_log import SessionLog, SessionTurn
from subwatch.sources.claude.rules.turn import Turn


@dataclass(frozen=True, kw_only=True)
class Departure:
    log: SessionLog
    gap: Break
    """If no process has written since, this is not among the log's breaks."""
    process: Presence
    came_at: float
    """When the process before it had left, at the latest."""
    turn: SessionTurn | None
    """Its last, unless that has settled."""
    runs: list[OpenRun]
    cli_writes_totals: bool
    """Older versions write none, even at a switch."""

    @property
    def standing(self) -> tuple[Launch, ...]:
        return self.gap.open_tasks

    @property
    def leaves_work(self) -> bool:
        """A finished turn counts if the switch is certain, since that ends its stretch."""
        is_certain = self.process.entered or self.gap.moved_to
        was_open = self.is_mid_turn or self.gap.is_outlived
        return bool(self.runs or self.standing or was_open or (self.turn and is_certain))

    @property
    def is_mid_turn(self) -> bool:
        turn = self.turn
        return turn is not None and not turn.finished and bool(turn.calls or self.gap.moved_to)

    @property
    def agent_ids(self) -> list[str]:
        return [run.agent.id for run in self.runs]

    @property
    def lived_on(self) -> list[str]:
        """The subagents that wrote after the totals."""
        last_turns = ((run.agent.id, run.last_turn) for run in self.runs)
        return [name for name, turn in last_turns if 0 < self.totals_at < turn.last.at and not turn.interrupted]

    @property
    def began_at(self) -> float:
        """When its last turn began, or else its first open run."""
        turns = [self.turn] if self.turn else [run.first_turn for run in self.runs]
        return min((turn.first.at for turn in turns), default=-math.inf)

    @property
    def last_line_at(self) -> float:
        return self.gap.since

    @property
    def until(self) -> float:
        """When the next process wrote here. One of another entrypoint counts unless we saw this one stay."""
        if self.process.was_seen_going:
            return self.gap.until
        return min(self.gap.until, self.log.relieved_after(self.last_line_at))

    @property
    def is_last(self) -> bool:
        return self.gap.until == math.inf

    @property
    def wrote_totals(self) -> bool:
        return self.gap.how == "orderly"

    @property
    def totals_at(self) -> float:
        """When its totals were written, or earlier. Zero if that is not known."""
        return self.gap.exited_at

    @property
    def totals_file_time(self) -> float:
        """The file's time if its totals end that file, or else zero. After a resume, `totals_at` is too early."""
        is_followed = self.until < math.inf or self.gap.is_outlived or self.log.are_totals_repeated
        return self.log.totals_file_time if self.wrote_totals and not is_followed else 0.0

    @property
    def left_at(self) -> float:
        """At the earliest."""
        return max(self.last_line_at, self.totals_at, self.totals_file_time)

    def time_from_totals(self, at: float) -> float:
        return min(abs(at - self.totals_at), abs(at - self.totals_file_time))

    @property
    def was_killed(self) -> bool:
        """One that is killed as it moves to the background has its dialog open."""
        if self.process.gone == "vanished":
            return self.gap.certain and self.gap.how == "died" and self.cli_writes_totals and not self.gap.moved_to
        return self.process.gone == "killed" and self.process.status != "blocked"

    def call_off(self) -> None:
        """The work goes on here after all."""
        if self.gap in self.log.breaks:
            self.log.take_back(self.gap)


class Handover(NamedTuple):
    """What a stretch leaves to the conversation that its process has switched to."""

    onward: Onward
    last_line_at: float
    standing: tuple[Launch, ...]
    since: float = math.inf
    """When the work began that goes on there. Infinity if none does."""
    agent_ids: frozenset[str] = frozenset()
    """The subagents of that work, finished or not."""
    lines: tuple[Place, Place] | None = None
    """The first and the last of that work, in the session's own transcript."""
    is_mixed: bool = False
    """Two processes may have written those."""
    has_plain_past: bool = False

    @classmethod
    def with_no_stretch(cls, onward: Onward, gap: Break) -> "Handover":
        """Only subagents and standing work go on."""
        return cls(onward, gap.since, gap.open_tasks, onward.agents_since, frozenset(onward.agent_ids))


class Departures:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._examined: set[Break] = set()

    def find(self, witnessed: PresenceOf) -> Iterator[Departure]:
        """Each that has yet to be looked into, oldest first. Deal with one before asking for the next."""
        for log in self._ledger.logs:
            came_at = -math.inf
            for gap in list(log.breaks):
                if gap not in self._examined:
                    self._examined.add(gap)
                    turn = next((turn for turn in log.turns if turn.ended_by is gap), None)
                    yield from self._departure(log, gap, turn, came_at, witnessed)
                came_at = gap.until
            yield from self._departure(log, log.as_break(math.inf, "unknown"), log.current, came_at, witnessed)

    def record_switch(self, departure: Departure, session_id: str, at: float) -> Handover | None:
        """It was a switch. With no stretch of the session's to wait for, what it hands over is known at once."""
        log = departure.log
        gap = departure.gap
        only_passed_through = departure.is_last and log.has_no_work_since_break
        if departure.is_last:
            gap = log.add_break(max(at, log.worked_at + INSTANT), "orderly")
            self._examined.add(gap)
        if gap.is_outlived and not any(at < arrival.place.at <= gap.until for arrival in self._ledger.arrivals):
            log.note_mixed(gap.until, gap.until)  # The work has come back, and we do not know by which switch.

        # Now that we know when it left, we can say which runs it took.
        heard_by = max(at, gap.heard_by) if gap.heard_by < math.inf else gap.until
        open_runs = OpenRuns(self._ledger, log, Span(departure.came_at, at + INSTANT), heard_by)
        runs = open_runs.among(run.agent for run in departure.runs)
        since = min((run.first_turn.first.at for run in runs), default=math.inf)
        onward = Onward(session_id, at, tuple(run.agent.id for run in runs), since, departure.is_mid_turn)
        for run in runs:
            self._ledger.let_go(run.agent, run.first_index)

        # A process that only passed through has no break of its own, and must not take over the one before it.
        if not only_passed_through:
            gap.onward = onward
            if any(turn.ended_by is gap for turn in log.turns):
                return None
        return Handover.with_no_stretch(onward, departure.gap)

    def _departure(
        self, log: SessionLog, gap: Break, turn: SessionTurn | None, came_at: float, witnessed: PresenceOf
    ) -> Iterator[Departure]:
        last_work = turn or self._other_work(log)
        if last_work is None or not (process := witnessed(last_work, log)).gone:
            return
        left_at = min(gap.until, gap.moved_to.place.at) if gap.moved_to else gap.until
        open_runs = OpenRuns(self._ledger, log, Span(came_at, left_at), min(gap.until, gap.heard_by))
        candidates = open_runs.among(self._ledger.open_in(log))
        runs = [run for run in candidates if witnessed(Turn.of_one_line(run.first_turn.first), log).gone]
        has_totals = bool(self._ledger.counted)
        departure = Departure(
            log=log, gap=gap, process=process, came_at=came_at, turn=turn, runs=runs, cli_writes_totals=has_totals
        )
        if departure.leaves_work:
            yield departure

    def _other_work(self, log: SessionLog) -> Turn | None:
        """With no turn open, this shows who was here. One that only passed through has just what it brought."""
        agent_turns = (agent.turns[-1] for agent in self._ledger.open_in(log))
        brought = (Turn.of_one_line(task.launch.place) for task in log.open_tasks.values())
        return next(agent_turns, None) or log.last_settled or next(brought, None)
