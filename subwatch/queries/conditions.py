"""What counts as the end of a wait. It is decided from a `Match` alone, wherever the results have come from."""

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
    until: Until = "settled"
    after: datetime | None = None
    blocked: bool = False

    def __post_init__(self) -> None:
        if self.until not in get_args(Until):
            raise ValueError(f"`until` is settled, turn or ended, not {self.until!r}")

    def met_by(self, match: Match, fresh: Collection[str] = ()) -> Event | None:
        """`fresh` has the ids of the events that have just been sent.

        Such an ending counts even if more work has followed it. An older one does not.
        """
        event: Event | None
        if match.runs:
            event = self._run_ending(match, fresh) or (self._exit(match) if self.after else None)
        else:
            event = self._session_ending(match, fresh) or self._last_word(match)
        if event is None and self.blocked:
            return next(filter(None, (process.blocked for process in match.live)), None)
        return event

    def counts(self, result: SessionResult | SubagentCompleted) -> bool:
        """An ending that is not known to have come after the mark does not."""
        return self.after is None or result.ended_at > self.after

    def _run_ending(self, match: Match, fresh: Collection[str]) -> SubagentCompleted | None:
        latest = None if match.has_later_run and match.goes_on_elsewhere else match.runs[-1]
        endings = (run for run in match.runs if isinstance(run, SubagentCompleted) and self.counts(run))
        return next((run for run in endings if self.after or run.id in fresh or run is latest), None)

    def _endings(self, match: Match) -> list[SessionSettled | SessionAnswered]:
        kinds = SessionSettled | SessionAnswered if self.until == "turn" else SessionSettled
        return [each for each in match.results if isinstance(each, kinds) and self.counts(each)]

    def _session_ending(self, match: Match, fresh: Collection[str]) -> SessionResult | None:
        if self.until == "ended":
            return None
        endings = self._endings(match)
        if not self.after and (first := next((each for each in endings if each.id in fresh), None)):
            return first
        if not match.is_current:
            return None
        if not self.after:
            return endings[-1] if endings and not match.has_moved_on(endings[-1]) else None
        if endings:
            return endings[0]  # The first ending after the mark is the one that is meant, however late we ask.
        if any(process.activity.busy and not process.activity.answered for process in match.live):
            return None
        return next((each for each in match.results if isinstance(each, SessionCommand) and self.counts(each)), None)

    def _last_word(self, match: Match) -> Event | None:
        """What ends a wait once no process is left."""
        if match.live or match.awaits_process or match.goes_on_elsewhere or not match.is_current:
            return None
        if endings := self._endings(match):
            return endings[-1]
        return self._exit(match) or match.process_ended

    def _exit(self, match: Match) -> Event | None:
        """The end of the last process. After a mark, a session that was over before it is yet to be resumed."""
        if match.live or not match.is_current or not match.processes:
            return None
        last = max(match.processes, key=lambda process: (process.activity.left_at, process.activity.began))
        return last.ended if self.after is None or moment(last.activity.left_at) > self.after else None
