"""Know when a coding agent's subagent or session has finished, and how."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from subwatch.blocking import BlockingWatcher
    from subwatch.clock.windows import Windows
    from subwatch.daemon.journal import Journal
    from subwatch.errors import (
        AmbiguousTarget,
        CursorPruned,
        EntriesMissing,
        FellBehind,
        JournalError,
        StreamError,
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
        SessionUnheard,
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
    from subwatch.fleet.blocking import BlockingFleet
    from subwatch.fleet.fleet import Fleet
    from subwatch.views import Explanation, MachineView, SessionView, Snapshot, SubagentView
    from subwatch.watcher import Watcher

__all__ = [
    "AmbiguousTarget",
    "BlockingFleet",
    "BlockingWatcher",
    "Cause",
    "Citation",
    "CursorPruned",
    "Ending",
    "EntriesMissing",
    "Error",
    "Event",
    "Explanation",
    "FellBehind",
    "Fleet",
    "Journal",
    "JournalError",
    "MachineView",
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
    "SessionUnheard",
    "SessionView",
    "Snapshot",
    "StreamError",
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

# Every command imports this package, so a name is loaded only when it is first used. Those not here are events.
_MODULES = {
    "blocking": ("BlockingWatcher",),
    "clock.windows": ("Windows",),
    "daemon.journal": ("Journal",),
    "errors": (
        "AmbiguousTarget",
        "CursorPruned",
        "EntriesMissing",
        "FellBehind",
        "JournalError",
        "StreamError",
        "SubwatchError",
        "UnknownTarget",
        "WaitTimeout",
    ),
    "fleet.blocking": ("BlockingFleet",),
    "fleet.fleet": ("Fleet",),
    "views": ("Explanation", "MachineView", "SessionView", "Snapshot", "SubagentView"),
    "watcher": ("Watcher",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'subwatch' has no attribute {name!r}")
        module = next((module for module, names in _MODULES.items() if name in names), "events")
        globals()[name] = getattr(importlib.import_module(f"subwatch.{module}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
