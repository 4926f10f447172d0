"""Events and states in words, for a person. All that comes from the CLI's files goes through `plain`."""

import os

from rich.console import Console
from rich.text import Text

from subwatch import events
from subwatch.text import age, plain

STYLES = {
    "success": "green",
    "error": "red",
    "lost": "red",
    "stopped": "yellow",
    "incomplete": "yellow",
    "stalled": "yellow",
    "blocked": "bold yellow",
    "working": "cyan",
    "running": "cyan",
    "idle": "dim",
    "unknown": "dim",
}


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def one_line(*parts: str | Text | tuple[str, str]) -> Text:
    return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")


def state(word: str) -> Text:
    return Text(word, STYLES.get(word, ""))


def short(text: str | None, width: int) -> str:
    line = Text(" ".join(plain((text or "")[: 8 * width]).split()))
    line.truncate(width, overflow="ellipsis")
    return line.plain


def home_as_tilde(path: str) -> str:
    home = os.path.expanduser("~").rstrip("/")
    return plain("~" + path[len(home) :] if home and f"{path}/".startswith(home + "/") else path)


def session_label(key: str | None, name: str | None, session_id: str) -> str:
    return short(key or name or session_id[:8], 24)


def outcome(ending: events.Ending) -> Text:
    words = state(ending.outcome) + Text("" if ending.confirmed else " (unconfirmed)")
    return Text.assemble(words, f" ({short(ending.error.kind, 24)})" if ending.error else "")


def event_line(event: events.Event, *, quote: bool = True) -> Text:
    who = (
        session_label(event.key, event.name, event.session_id) if isinstance(event, events.SessionEvent) else "subwatch"
    )
    result = f"  {short(event.result, 60)}" if quote and isinstance(event, events.Ending) and event.result else ""
    when = event.time.astimezone().strftime("%H:%M:%S ")
    return Text.assemble(
        (when, "dim"), (f"{who:<10} ", "bold"), *_what(event), (" (caught up)" * event.caught_up + result, "dim")
    )


def _what(event: events.Event) -> list[str | Text]:
    match event:
        case events.WatcherReady():
            return ["watching " + ", ".join(map(home_as_tilde, event.claude_dirs))]
        case events.WatcherWarning():
            return [Text("warning: ", "yellow"), plain(f"{event.message} {event.remedy}")]
        case events.SessionStarted():
            return [f"started in {home_as_tilde(event.cwd)}, " if event.cwd else "started, ", *_status(event)]
        case events.SessionStatus():
            return _status(event)
        case events.SessionSettled() | events.SessionAnswered():
            return [event.type.removeprefix("session.") + ": ", outcome(event)]
        case events.SessionCommand():
            return [f"ran {short(event.command, 24)}, with no turn"]
        case events.SessionEnded():
            return ["ended"]
        case events.SubagentStarted():
            return [_agent(event), "started"]
        case events.SubagentStalled():
            return [_agent(event), state("stalled"), f", waiting for {plain(event.waiting_on)}"]
        case events.SubagentCompleted():
            return [_agent(event), outcome(event), f" after {age(event.duration)}"]
        case events.ProcessEnded():
            return [f"the process of {short(event.key or str(event.pid), 24)} is gone"]
        case events.TerminalStatus():
            return [f"terminal {event.pid}: ", *_terminal(event)]


def _status(event: events.SessionStarted | events.SessionStatus | events.TerminalStatus) -> list[str | Text]:
    return [state(event.status), f" ({short(event.reason, 40)})" if event.reason else ""]


def _terminal(event: events.TerminalStatus) -> list[str | Text]:
    if event.exit_status is not None:
        return [f"exited with status {event.exit_status}"]
    what = "at a prompt" if event.command is None else f"running {plain(event.program or event.command)}"
    status = [] if event.status == "unknown" or event.command is None else [", ", *_status(event)]
    return [what, *status, ", needs attention" * event.needs_attention]


def _agent(event: events.SubagentEvent) -> str:
    return f"  {short(event.description or event.agent_id, 32)}{f' (run {event.run})' * (event.run > 1)}: "
