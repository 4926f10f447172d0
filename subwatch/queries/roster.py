"""The live sessions, as a daemon reports them to a stream."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from subwatch.events import SessionAnswered
from subwatch.loop.attendance import Witnessed
from subwatch.loop.folder import Folder
from subwatch.loop.loop import Loop
from subwatch.queries.snapshot import session_view
from subwatch.results.live import LiveSession


class Roster:
    """Lists a watcher's live sessions for its daemon. It reads no file, and still answers once that has closed."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self.machine = loop.publisher.machine

    def listening(self, changed: Callable[[], None]) -> AbstractContextManager[None]:
        return self._loop.publisher.listening(lambda published: changed() if published else None)

    def read(self) -> list[LiveSession]:
        """A process that has gone stays in it until its last event is sent."""
        attendances = [(folder, each) for folder in self._loop.folders for each in folder.attendances.values()]
        attendances.sort(key=lambda pair: pair[1].witness.began)
        told = ((folder, each) for folder, each in attendances if each.is_announced and not each.has_ended)
        return list(filter(None, (self._describe(folder, attendance) for folder, attendance in told)))

    def _describe(self, folder: Folder, attendance: Witnessed) -> LiveSession | None:
        index = self._loop.publisher.index
        witness = attendance.witness
        view = session_view(self._loop, folder, attendance)
        process = index.process(witness.id)
        session = index.session(witness.session_id)
        if not (view and process and session):
            return None
        answers = (each for each in reversed(session.recent) if isinstance(each, SessionAnswered))
        stability = folder.followers[witness.session_id].stability
        brought = [each for stretch, _ in (stability.stretches if stability else ()) for each in stretch.began_in]
        left = [visit.session_id for visit in witness.visits[:-1] if self._is_unsettled(visit.session_id)]
        return LiveSession(
            view=view,
            began=process.activity.began,
            busy=process.activity.busy or not session.is_current,
            answered=next(answers, None) if process.activity.answered else None,
            blocked=process.blocked,
            running=tuple(session.running.values()),
            owes=tuple(dict.fromkeys((*brought, *left))),
        )

    def _is_unsettled(self, session_id: str) -> bool:
        followers = self._loop.followers_of(session_id)
        is_being_judged = any(follower.is_busy and not follower.is_attended for follower in followers)
        return is_being_judged or bool(self._loop.publisher.index.results(session_id).awaited)
