"""Know when a Claude Code subagent or session has finished, and how."""

import importlib
from typing import TYPE_CHECKING

from subwatch.clock.windows import Windows
from subwatch.errors import (
    AmbiguousTarget,
    CursorPruned,
    FellBehind,
    JournalError,
    SubwatchError,
    UnknownTarget,
    WaitTimeout,
)
from subwatch.events import (
    Cause,
    Citation,
    Ending,
    Error,
    Event,
    OpenCall,
    Outcome,
    Pending,
    ProcessEnded,
    SessionAnswered,
    SessionBlocked,
    SessionCommand,
    SessionEnded,
    SessionEvent,
    SessionSettled,
    SessionStarted,
    SessionStatus,
    SubagentCompleted,
    SubagentStalled,
    SubagentStarted,
    Tally,
    TerminalStatus,
    Usage,
    WatcherReady,
    WatcherWarning,
    parse_event,
)
from subwatch.views import Explanation, SessionView, Snapshot, SubagentView

if TYPE_CHECKING:
    from subwatch.blocking import BlockingWatcher
    from subwatch.daemon.journal import Journal
    from subwatch.watcher import Watcher

__all__ = [
    "AmbiguousTarget",
    "BlockingWatcher",
    "Cause",
    "Citation",
    "CursorPruned",
    "Ending",
    "Error",
    "Event",
    "Explanation",
    "FellBehind",
    "Journal",
    "JournalError",
    "OpenCall",
    "Outcome",
    "Pending",
    "ProcessEnded",
    "SessionAnswered",
    "SessionBlocked",
    "SessionCommand",
    "SessionEnded",
    "SessionEvent",
    "SessionSettled",
    "SessionStarted",
    "SessionStatus",
    "SessionView",
    "Snapshot",
    "SubagentCompleted",
    "SubagentStalled",
    "SubagentStarted",
    "SubagentView",
    "SubwatchError",
    "Tally",
    "TerminalStatus",
    "UnknownTarget",
    "Usage",
    "WaitTimeout",
    "Watcher",
    "WatcherReady",
    "WatcherWarning",
    "Windows",
    "parse_event",
]

# These take a quarter of a second to import, which `subwatch wrap` and `subwatch mark` need not pay.
_HEAVY = {"Watcher": "watcher", "BlockingWatcher": "blocking", "Journal": "daemon.journal"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HEAVY:
            raise AttributeError(f"module 'subwatch' has no attribute {name!r}")
        return getattr(importlib.import_module(f"subwatch.{_HEAVY[name]}"), name)
