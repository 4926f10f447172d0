"""What counts as the end of a wait."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, cast, get_args

from subwatch.clock.findings import Finding
from subwatch.events import Ending, Event, SessionAnswered, SessionEvent, SessionSettled, SubagentCompleted
from subwatch.watch.session import Session
from subwatch.watch.targets import Match, Target

Until = Literal["settled", "turn", "ended"]


@dataclass(frozen=True)
class Goal:
    until: Until = "settled"
    after: datetime | None = None
    blocked: bool = False

    def __post_init__(self) -> None:
        if self.until not in get_args(Until):
            raise ValueError(f"`until` is settled, turn or ended, not {self.until!r}")

    def reached(self, target: Target, changes: dict[Session, list[Finding]]) -> Event | None:
        """An ending that has just happened counts even if more work has followed it. An older one does not."""
        match = target.match()
        fresh: list[Event] = [
            found.event for session in match.sessions for found in changes.get(session, ()) if found.publish
        ]
        if self.after:  # The first ending after the mark is the one that is meant, however late we ask.
            past = sorted((e for session in match.sessions for e in session.story.endings), key=lambda e: e.ended_at)
            fresh = [*cast(list[Event], past), *fresh]
        event = self._run_ending(match, fresh) if match.run else self._session_ending(match, fresh, target)
        event = event or (self._block(match) if self.blocked else None)
        if isinstance(event, SessionEvent) and event.key is None:
            return replace(event, key=match.sessions[-1].key)  # It may have been tracked since.
        return event

    def counts(self, ending: Ending) -> bool:
        return self.after is None or ending.ended_at > self.after

    def _run_ending(self, match: Match, fresh: list[Event]) -> Event | None:
        assert match.run
        for event in (*fresh, match.run):
            if isinstance(event, SubagentCompleted) and event.agent_id == match.run.agent_id and self.counts(event):
                return event
        return None

    def _session_ending(self, match: Match, fresh: list[Event], target: Target) -> Event | None:
        kinds = (SessionSettled, SessionAnswered) if self.until == "turn" else (SessionSettled,)
        known = (event for session in match.sessions for event in (session.story.settled, session.story.answered))
        endings = (event for event in known if isinstance(event, kinds) and self.counts(event))
        latest = max(endings, key=lambda ending: ending.ended_at, default=None)
        if self.until != "ended":
            if now := next((event for event in fresh if isinstance(event, kinds) and self.counts(event)), None):
                return now
            if latest and (self.after or not any(_has_moved_on(session, latest) for session in match.live)):
                return latest
        tracked = target.tracked
        if match.live or (tracked and tracked.pid and not tracked.ended):
            return None
        # Nothing more can come. After a mark, though, a session that was already over is yet to be resumed.
        ended = [s.story.ended for s in match.sessions if not self.after or s.gone_at > self.after.timestamp()]
        return latest or next(reversed(ended), None) or (tracked.ended if tracked and target.searched else None)

    def _block(self, match: Match) -> Event | None:
        for session in match.live:
            status = session.story.status
            if status and status.status == "blocked" and (not self.after or session.status_at > self.after.timestamp()):
                return status
        return None


def _has_moved_on(session: Session, ending: Ending) -> bool:
    if session.began > ending.ended_at.timestamp():
        return True  # It was resumed, and has yet to be prompted.
    if ending is session.story.answered:
        return session.presence.status == "working" or not (session.work and session.work.clock.is_answered)
    return session.is_busy
