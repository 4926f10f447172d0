"""What counts as the end of a wait. It is decided from a `Match` alone, wherever the results have come from."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args

from subwatch.events import (
    Event,
    SessionAnswered,
    SessionCommand,
    SessionSettled,
    SubagentCompleted,
    moment,
)
from subwatch.queries.matching import Match
from subwatch.results.index import SessionResult

Until = Literal["settled", "turn", "ended"]


@dataclass(frozen=True)
class WaitCondition:
    """The options of a wait, and the test of whether a match meets them."""

    until: Until = "settled"
    after: datetime | None = None
    blocked: bool = False

    def __post_init__(self) -> None:
        if self.until not in get_args(Until):
            raise ValueError(f"`until` is settled, turn or ended, not {self.until!r}")

    def met_by(self, match: Match, fresh: Collection[str] = ()) -> Event | None:
        """The event that ends the wait, if there is one. `fresh` has the ids of the events that have just been sent."""
        event: Event | None
        if match.runs:
            event = self._run_ending(match, fresh) or (self._exit(match) if self.after else None)
        else:
            event = self._session_ending(match, fresh) or self._last_word(match)
        if event is None and self.blocked:
            return next((process.blocked for process in match.live if process.blocked), None)
        return event

    def counts(self, result: SessionResult | SubagentCompleted) -> bool:
        """An ending that is not known to have come after the mark does not."""
        return self.after is None or result.ended_at > self.after

    def _run_ending(self, match: Match, fresh: Collection[str]) -> SubagentCompleted | None:
        """After a mark, the first since then. With none, one that has just been sent, or that of the latest run."""
        endings = [run for run in match.runs if isinstance(run, SubagentCompleted) and self.counts(run)]
        if self.after:
            return endings[0] if endings else None
        runs_on_elsewhere = match.has_later_run and match.goes_on_elsewhere
        latest = None if runs_on_elsewhere else match.runs[-1]
        return next((run for run in endings if run.id in fresh or run is latest), None)

    def _endings(self, match: Match) -> list[SessionSettled | SessionAnswered]:
        kinds = SessionSettled | SessionAnswered if self.until == "turn" else SessionSettled
        return [each for each in match.results if isinstance(each, kinds) and self.counts(each)]

    def _session_ending(self, match: Match, fresh: Collection[str]) -> SessionResult | None:
        if self.until == "ended":
            return None
        return self._first_since_mark(match) if self.after else self._current_ending(match, fresh)

    def _current_ending(self, match: Match, fresh: Collection[str]) -> SessionResult | None:
        """With no mark, the last ending counts unless more work has followed it.

        One that has just been sent counts even then. Otherwise a wait would sleep through the end of a job whenever
        a queued prompt starts the next one at once.
        """
        endings = self._endings(match)
        if just_sent := [ending for ending in endings if ending.id in fresh]:
            return just_sent[0]
        if endings and match.is_current and not match.has_moved_on(endings[-1]):
            return endings[-1]
        return None

    def _first_since_mark(self, match: Match) -> SessionResult | None:
        """After a mark, the first ending since then is the one that is meant, however late we ask.

        What the host sent may be a command such as `/compact`, which has no ending. So a command counts too, unless
        work is under way that will have one.
        """
        if not match.is_current:
            return None
        if endings := self._endings(match):
            return endings[0]
        is_at_work = any(process.activity.busy and not process.activity.answered for process in match.live)
        results = [each for each in match.results if self.counts(each)]
        is_held = any(isinstance(each, SessionAnswered) for each in results)
        commands = [each for each in results if isinstance(each, SessionCommand)]
        return commands[0] if commands and not (is_at_work or is_held) else None

    def _last_word(self, match: Match) -> Event | None:
        """What ends a wait once no process is left: the last ending, or else the exit."""
        may_tell_more = match.live or match.awaits_process or match.goes_on_elsewhere or not match.is_current
        if may_tell_more:
            return None
        if endings := self._endings(match):
            return endings[-1]
        return self._exit(match) or match.process_ended

    def _exit(self, match: Match) -> Event | None:
        """The end of the last process. One that left before the mark does not count: the host is about to resume."""
        if match.live or not match.is_current or not match.processes:
            return None
        last = max(match.processes, key=lambda process: (process.activity.left_at, process.activity.began))
        if last.activity.left_at == math.inf:
            return last.ended
        left_before_mark = self.after is not None and moment(last.activity.left_at) <= self.after
        return None if left_before_mark else last.ended
