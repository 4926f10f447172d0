"""What has been found about one session, history included. Waits and listings are answered from this."""

from collections import deque

from subwatch.events import (
    AboutSession,
    Ending,
    SessionAnswered,
    SessionEnded,
    SessionSettled,
    SessionStarted,
    SessionStatus,
    SubagentCompleted,
    SubagentEvent,
    SubagentStarted,
)

_LONGEST = 10_000
_ENDINGS = 100


class Story:
    def __init__(self) -> None:
        self.started: SessionStarted | None = None
        self.status: SessionStarted | SessionStatus | None = None
        self.answered: SessionAnswered | None = None
        self.settled: SessionSettled | None = None
        self.ended: SessionEnded | None = None
        self.runs: dict[str, SubagentStarted | SubagentCompleted] = {}
        """The last run of each subagent."""
        self.launched: dict[str, str] = {}
        """Agent ids by tool-use id."""
        self.endings: deque[Ending] = deque(maxlen=_ENDINGS)
        self.stretch: list[AboutSession] = []
        """The events of the stretch of work that is going on, or else of the last one."""
        self.is_closed = False

    def add(self, event: AboutSession) -> None:
        if isinstance(event, Ending):
            self.endings.append(event)
        match event:
            case SessionStarted():
                self.started = self.status = event
                return
            case SessionStatus():
                self.status = event
            case SessionAnswered():
                self.answered = event
            case SessionSettled():
                self.settled, self.answered = event, None
            case SessionEnded():
                self.ended = event
            case SubagentStarted() | SubagentCompleted():
                self.note_run(event)
        begins = (
            isinstance(event, SubagentEvent | SessionSettled | SessionAnswered)
            or getattr(event, "status", "") == "working"
        )
        if self.is_closed and begins:
            self.stretch, self.is_closed = [], False
        self.is_closed |= isinstance(event, SessionSettled)
        self.stretch.append(event)
        if len(self.stretch) > _LONGEST:
            del self.stretch[: _LONGEST // 2]

    def note_run(self, event: SubagentStarted | SubagentCompleted) -> None:
        self.runs[event.agent_id] = event
        if event.tool_use_id:
            self.launched[event.tool_use_id] = event.agent_id

    def run_of(self, target: str) -> SubagentStarted | SubagentCompleted | None:
        return self.runs.get(self.launched.get(target, target))
