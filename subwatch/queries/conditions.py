"""What counts as the end of a wait."""

import math
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, get_args

from subwatch.events import (
    Event,
    SessionAnswered,
    SessionCommand,
    SessionEvent,
    SessionSettled,
    SubagentCompleted,
    moment,
)
from subwatch.loop.loop import Loop
from subwatch.queries.targets import Match, Target
from subwatch.results.index import ResultIndex, Run, SessionResult
from subwatch.results.publisher import Published
from subwatch.sessions.process import CliProcess, Role

Until = Literal["settled", "turn", "ended"]

RESUME_TIME = 3.0
"""A host that takes a mark and then resumes a session has started its process within this time."""


@dataclass(frozen=True)
class WaitCondition:
    until: Until = "settled"
    after: datetime | None = None
    blocked: bool = False

    def __post_init__(self) -> None:
        if self.until not in get_args(Until):
            raise ValueError(f"`until` is settled, turn or ended, not {self.until!r}")

    @property
    def resume_due(self) -> float:
        """On the wall clock: when a session that was killed at an unknown time is taken to have died after the mark."""
        return self.after.timestamp() + RESUME_TIME if self.after else -math.inf

    def met_by(self, loop: Loop, target: Target, published: Published) -> Event | None:
        """An ending that has just been `published` counts even if more work has followed it. An older one does not."""
        if self.after and loop.is_behind:
            return None  # A process that has yet to be found may have the first ending after the mark.
        match, index, wall = target.match(), loop.publisher.index, loop.clock.wall()
        fresh = {found.event.id for process in match.processes for found in published.get(process, ()) if found.publish}
        event: Event | None
        if match.runs and len(match.processes) > 1 and any(process.role is Role.RECALLED for process in match.live):
            return None  # One that is still being read may have another of its runs.
        if match.runs:
            event = self._run_ending(match, fresh) or self._cut_off(match.runs[-1], match, index, wall)
            event = event or (self._session_end(match, index, wall) if self.after and not match.live else None)
        else:
            event = self._session_ending(match, index, fresh) or self._after_exit(match, target, index, wall)
        if event is None and self.blocked:
            event = next(filter(None, (index.of(process).blocked for process in match.live)), None)
        if isinstance(event, SessionEvent) and event.key is None and match.processes:
            return replace(event, key=match.processes[-1].key)  # It may have been tracked since.
        return event

    def counts(self, result: SessionResult | SubagentCompleted) -> bool:
        return self.after is None or result.ended_at > self.after

    def _run_ending(self, match: Match, fresh: set[str]) -> SubagentCompleted | None:
        endings = (run for run in match.runs if isinstance(run, SubagentCompleted) and self.counts(run))
        return next((run for run in endings if self.after or run.id in fresh or run.run == match.runs[-1].run), None)

    def _endings(self, match: Match) -> list[SessionSettled | SessionAnswered]:
        kinds = SessionSettled | SessionAnswered if self.until == "turn" else SessionSettled
        return [each for each in match.results if isinstance(each, kinds) and self.counts(each)]

    def _session_ending(self, match: Match, index: ResultIndex, fresh: set[str]) -> SessionResult | None:
        if self.until == "ended":
            return None
        endings = self._endings(match)
        # The first ending after the mark is the one that is meant, however late we ask.
        if first := next((each for each in endings if self.after or each.id in fresh), None):
            return None if self.after and _may_be_preceded(first, match, index) else first
        if endings and not any(has_moved_on(process, endings[-1], index) for process in match.live):
            return endings[-1]
        activities = (index.of(process).activity for process in match.live)
        if self.after and all(each.answered or not each.busy for each in activities):
            return next(
                (each for each in match.results if isinstance(each, SessionCommand) and self.counts(each)), None
            )
        return None

    def _after_exit(self, match: Match, target: Target, index: ResultIndex, wall: float) -> Event | None:
        """Once nothing more can come. After a mark, though, a session that was already over is yet to be resumed."""
        tracked = target.tracked
        if match.live or (tracked and tracked.pid and not tracked.ended):
            return None
        if endings := self._endings(match):
            return endings[-1]
        cut_off = next((each for each in reversed(match.results) if isinstance(each, SessionSettled)), None)
        event = (cut_off and self._cut_off(cut_off, match, index, wall)) or self._session_end(match, index, wall)
        return event or (tracked.ended if tracked and target.was_searched else None)

    def _session_end(self, match: Match, index: ResultIndex, wall: float) -> Event | None:
        last = self._last_to_leave(match, index, wall)
        return index.of(last).ended if last and (last.was_killed or self._left_after_mark(last)) else None

    def _cut_off(self, result: Run | SessionSettled, match: Match, index: ResultIndex, wall: float) -> Event | None:
        """Work that ended with its process is dated by its last line, which may be from before the mark."""
        if (
            isinstance(result, SubagentCompleted | SessionSettled)
            and not match.live
            and (last := self._last_to_leave(match, index, wall))
        ):
            is_due = result.cause == "died" or (result.cause == "exited" and self._left_after_mark(last))
            return result if is_due and result.ended_at.timestamp() > last.began else None
        return None

    def _last_to_leave(self, match: Match, index: ResultIndex, wall: float) -> CliProcess | None:
        """The last process to exit, or None if it did before the mark.

        If nobody saw it go we cannot be sure of that. Then it counts once there has been time for a resume.
        """
        last = max(match.processes, key=lambda process: (process.left_at, process.began), default=None)
        if last is None or self.after is None or self._left_after_mark(last):
            return last
        ended = index.of(last).ended
        return last if not last.seen_gone_at and ended and ended.time > self.after and wall >= self.resume_due else None

    def _left_after_mark(self, process: CliProcess) -> bool:
        return self.after is None or moment(process.left_at) > self.after


def _may_be_preceded(ending: SessionSettled | SessionAnswered, match: Match, index: ResultIndex) -> bool:
    """An earlier process has gone, and its last verdict is still sitting out a window."""
    earlier = (each for each in match.live if each.is_gone and each.began < ending.ended_at.timestamp())
    return any(all(own.id != ending.id for own in index.in_process(process)) for process in earlier)


def has_moved_on(process: CliProcess, ending: SessionSettled | SessionAnswered, index: ResultIndex) -> bool:
    """Has this process work, or is it about to have, that the ending does not cover?"""
    if not process.claims:
        return True  # Its successor in the background is about to take over.
    if min(process.began, process.claims[0].since) > ending.ended_at.timestamp():
        return True  # It was resumed, and has yet to be prompted.
    activity = index.of(process).activity
    return activity.busy and not (isinstance(ending, SessionAnswered) and activity.answered)
