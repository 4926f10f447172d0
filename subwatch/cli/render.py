"""Events and states in words, for a person. All that comes from the CLI's files goes through `plain`."""

import os
from collections.abc import Sequence
from datetime import date, datetime

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from subwatch import events
from subwatch.cli.questions import gist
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
    "background": "cyan",
    "unknown": "dim",
}
_FEW = 3
_CAUSES: dict[events.Cause | None, str] = {
    "api_error": "API error",
    "failed": "failed",
    "interrupted": "interrupted",
    "hook": "by a hook",
    "exited": "CLI exited",
    "turn_limit": "turn limit",
    "no_answer": "no answer",
    "died": "CLI died",
}


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def one_line(*parts: str | Text | tuple[str, str]) -> Text:
    return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")


def state(word: str) -> Text:
    return Text(word, STYLES.get(word, ""))


def short(text: str | None, width: int) -> str:
    """The start of any text, on one line. An ellipsis shows that there is more."""
    text, enough = (text or "").strip(), 8 * max(width, 1)
    line = Text(" ".join(plain(text[:enough]).split()) + "…" * (len(text) > enough))
    line.truncate(max(width, 1), overflow="ellipsis")
    return line.plain


def home_as_tilde(path: str) -> str:
    home = os.path.expanduser("~").rstrip("/")
    return plain("~" + path[len(home) :] if home and f"{path}/".startswith(home + "/") else path)


def folder(path: str | None, width: int) -> str:
    """A path that is too long loses its start, since its end says the most."""
    shown = home_as_tilde(path or "")
    while cell_len(shown) > max(width, 1):
        shown = "…" + shown[-width:][2:] if width > 2 else "…"
    return shown


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def rounded(number: int) -> str:
    """As in `950`, `12k`, `3.4M` or `1.2B`."""
    if number >= 999_950_000:
        return f"{number / 1e9:.1f}B"
    if number >= 999_500:
        return f"{number / 1e6:.1f}M"
    return f"{number / 1000:.0f}k" if number >= 1000 else str(number)


def dollars(amount: float) -> str:
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


def clock_time(moment: datetime, now: datetime) -> str:
    """The local time of day, after the date unless that is today's."""
    local = moment.astimezone()
    return local.strftime("%H:%M" if local.date() == now.astimezone().date() else "%b %d %H:%M")


class Days:
    """Heads each day's lines with its date."""

    def __init__(self) -> None:
        self._day: date | None = None

    def heading(self, moment: datetime) -> list[Text]:
        before, self._day = self._day, moment.astimezone().date()
        return [] if self._day == before else [Text(self._day.strftime("%a %Y-%m-%d"), "dim underline")]


def session_label(key: str | None, name: str | None, session_id: str) -> str:
    return short(key or name or session_id[:8], 24)


def verdict(word: str, cause: events.Cause | None, error: events.Error | None, confirmed: bool) -> Text:
    """As in `success`, `error (rate_limit)` or `stopped (by a hook, unconfirmed)`."""
    why = short(error.kind, 24) if error else _CAUSES.get(cause)
    notes = ", ".join(filter(None, [why, None if confirmed else "unconfirmed"]))
    return Text.assemble(state(word), f" ({notes})" if notes else "")


def outcome(ending: events.Ending) -> Text:
    return verdict(ending.outcome, ending.cause, ending.error, ending.confirmed)


def remarks(ending: events.Ending, now: datetime) -> list[str]:
    """What a person should know of an ending beside its outcome."""
    resets_at = ending.error and ending.error.resets_at
    return [
        *([f"limit resets {clock_time(resets_at, now)}"] if resets_at else []),
        *([f"{count(ending.denials, 'tool call')} refused"] if ending.denials else []),
    ]


def questions(calls: Sequence[events.OpenCall], width: int) -> list[str]:
    """As in `Review asks: Bash git push`. Where several calls are open, the files do not say which is on screen."""
    verb = "asks" if len(calls) == 1 else "may be asking"
    askers = (short(call.description or call.agent_id, 24) for call in calls)
    return [
        short(f"{who} {verb}: {call.tool} {gist(call.input)}", width) for who, call in zip(askers, calls, strict=True)
    ]


def held_by(work: events.Pending, now: datetime) -> str:
    """As in `shell "npm test"` or `wake-up at 14:05`."""
    kind = "wake-up" if work.kind == "wakeup" else work.kind
    due = f" {'at' if work.kind == 'wakeup' else 'until'} {clock_time(work.due_at, now)}" if work.due_at else ""
    return kind + due + (f' "{short(work.description, 40)}"' if work.description else "")


def last_words(ending: events.Ending) -> str | None:
    return ending.result or (ending.error.message if ending.error else None)


def event_line(event: events.Event, *, quote: bool = True) -> Text:
    who = (
        session_label(event.key, event.name, event.session_id) if isinstance(event, events.SessionEvent) else "subwatch"
    )
    text = last_words(event) if quote and isinstance(event, events.Ending) else None
    result = f"  {short(text, 60)}" if text else ""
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
        case events.SessionBlocked():
            pane = f" in tmux {short(event.tmux, 32)}" if event.tmux else ""
            asked = _listed(questions(event.calls, 100))
            return [Text("needs you", STYLES["blocked"]), _reason(event.reason), pane, asked]
        case events.SessionStatus():
            return _status(event)
        case events.SessionSettled():
            return ["settled: ", *_ending(event), f", {dollars(event.cost_usd)}" if event.cost_usd else ""]
        case events.SessionAnswered():
            waits = [f"waiting for {held_by(work, event.time)}" for work in event.pending]
            return ["answered: ", *_ending(event), _listed(waits)]
        case events.SessionCommand():
            return [f"ran {short(event.command, 24)}; no turn ran, so there is no new result"]
        case events.SessionEnded():
            return ["ended", f", {dollars(event.cost_usd)} in all" if event.cost_usd else ""]
        case events.SubagentStarted():
            return [_agent(event), "started"]
        case events.SubagentStalled():
            return [_agent(event), state("stalled"), f", waiting for {plain(event.waiting_on)}"]
        case events.SubagentCompleted():
            return [_agent(event), *_ending(event)]
        case events.ProcessEnded():
            return [f"the process of {short(event.key or str(event.pid), 24)} is gone"]
        case events.TerminalStatus():
            return [f"terminal {event.pid}: ", *_terminal(event)]


def _ending(event: events.Ending) -> list[str | Text]:
    took = "" if event.duration is None else f" after {age(event.duration)}"
    return [outcome(event), took, *(f", {remark}" for remark in remarks(event, event.time))]


def first_few(phrases: list[str]) -> list[str]:
    return phrases if len(phrases) <= _FEW else [*phrases[: _FEW - 1], f"and {len(phrases) - _FEW + 1} more"]


def _listed(phrases: list[str]) -> str:
    return "".join(f"; {phrase}" for phrase in first_few(phrases))


def _status(event: events.SessionStarted | events.SessionStatus | events.TerminalStatus) -> list[str | Text]:
    return [state(event.status), _reason(event.reason)]


def _reason(reason: str | None) -> str:
    return f" ({short(reason, 40)})" if reason else ""


def _terminal(event: events.TerminalStatus) -> list[str | Text]:
    if event.exit_status is not None:
        return [f"exited with status {event.exit_status}"]
    what = "at a prompt" if event.command is None else f"running {plain(event.program or event.command)}"
    status = [] if event.status == "unknown" or event.command is None else [", ", *_status(event)]
    return [what, *status, ", needs attention" * event.needs_attention]


def _agent(event: events.SubagentEvent) -> str:
    return f"  {short(event.description or event.agent_id, 32)}{f' (run {event.run})' * (event.run > 1)}: "
