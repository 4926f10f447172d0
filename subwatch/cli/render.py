"""Events and states in words, for a person. All that comes from the CLI's files goes through `plain`."""

import os
import socket
from collections.abc import Iterable, Sequence
from datetime import date, datetime

from rich.cells import cell_len, set_cell_size
from rich.console import Console, Group
from rich.text import Text

from subwatch import events
from subwatch.cli.questions import gist
from subwatch.system.files import with_slashes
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
    "goal_unmet": "goal unmet",
    "died": "CLI died",
}


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_lines(to: Console, lines: Iterable[Text]) -> None:
    to.print(Group(*lines))


def one_line(*parts: str | Text | tuple[str, str]) -> Text:
    return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")


def state(word: str) -> Text:
    return Text(word, STYLES.get(word, ""))


def short(text: str | None, width: int) -> str:
    """The start of any text, on one line. An ellipsis shows that there is more."""
    text = (text or "").strip()
    width = max(width, 1)
    enough = 8 * width
    line = " ".join(plain(text[:enough]).split()) + "…" * (len(text) > enough)
    return line if cell_len(line) <= width else set_cell_size(line, width - 1) + "…"


def home_as_tilde(path: str) -> str:
    home = with_slashes(os.path.expanduser("~")).rstrip("/")
    return plain("~" + path[len(home) :] if home and f"{with_slashes(path)}/".startswith(home + "/") else path)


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


def estimate(amount: float | None) -> str:
    """As in `~$1.50`. Nothing if no price is known, or nothing was spent."""
    return f"~{dollars(amount)}".replace("~<", "<") if amount else ""


def clock_time(moment: datetime, now: datetime) -> str:
    """The local time of day, after the date unless that is today's."""
    local = moment.astimezone()
    return local.strftime("%H:%M" if local.date() == now.astimezone().date() else "%b %d %H:%M")


class Days:
    """Heads each day's lines with its date."""

    def __init__(self) -> None:
        self._day: date | None = None

    def heading(self, moment: datetime) -> list[Text]:
        day = moment.astimezone().date()
        if day == self._day:
            return []
        self._day = day
        return [Text(day.strftime("%a %Y-%m-%d"), "dim underline")]


def short_id(session_id: str) -> str:
    """Enough to tell sessions apart. A UUID of version 7 begins with the time, and 8 digits change once a minute."""
    is_version_7 = session_id[13:15] == "-7"
    return plain(session_id[: 13 if is_version_7 else 8])


def session_label(key: str | None, name: str | None, session_id: str) -> str:
    return short(key or name or short_id(session_id), 24)


def on_machine(machine: str | None, *, before: str = "", after: str = "") -> Text:
    """As in `@web-2`. Nothing for this machine."""
    is_elsewhere = machine and machine != socket.gethostname()
    return Text(f"{before}@{short(machine, 24)}{after}" if is_elsewhere else "", "dim")


def verdict(
    word: str, cause: events.Cause | None, error: events.Error | None, confirmed: bool, denials: int = 0
) -> Text:
    """As in `success`, `error (rate_limit)`, `stopped (by a hook, unconfirmed)` or `success (1 call refused)`."""
    notes = []
    if why := short(error.kind, 24) if error else _CAUSES.get(cause):
        notes.append(Text(why))
    if not confirmed:
        notes.append(Text("unconfirmed"))
    if denials:
        notes.append(Text(f"{count(denials, 'call')} refused", "yellow"))
    return Text.assemble(state(word), " (", Text(", ").join(notes), ")") if notes else state(word)


def outcome(ending: events.Ending) -> Text:
    return verdict(ending.outcome, ending.cause, ending.error, ending.confirmed, ending.denials)


def limit_resets(ending: events.Ending, now: datetime) -> str | None:
    resets_at = ending.error and ending.error.resets_at
    return f"limit resets {clock_time(resets_at, now)}" if resets_at else None


def error_message(ending: events.Ending) -> str | None:
    return ending.error.message if ending.error else None


def last_words(ending: events.Ending) -> str | None:
    """The model's answer, or else the last thing that it said before it failed or was stopped."""
    said = ending.result or ending.last_text
    return None if said == error_message(ending) else said


def quoted(text: str | None, width: int) -> str:
    """The start of what a model said. The quotes keep it from passing for words of ours."""
    start = short(text, width - 2)
    return f'"{start}"' if start else ""


def call_words(call: events.OpenCall, width: int) -> str:
    """As in `Bash git push`."""
    return short(f"{call.tool} {gist(call.input)}", width)


def questions(calls: Sequence[events.OpenCall], width: int) -> list[str]:
    """As in `Review asks: Bash git push`. Where several calls are open, the files do not say which is on screen."""
    verb = "asks" if len(calls) == 1 else "may be asking"
    askers = (short(call.description or call.agent_id, 24) for call in calls)
    return [short(f"{who} {verb}: {call_words(call, width)}", width) for who, call in zip(askers, calls, strict=True)]


def held_by(work: events.Pending, now: datetime) -> str:
    """As in `shell "npm test"` or `wake-up at 14:05`."""
    kind = "wake-up" if work.kind == "wakeup" else work.kind
    due = f" {'at' if work.kind == 'wakeup' else 'until'} {clock_time(work.due_at, now)}" if work.due_at else ""
    return kind + due + (f' "{short(work.description, 40)}"' if work.description else "")


def event_line(event: events.Event, *, quote: bool = True) -> Text:
    line = Text.assemble((event.time.astimezone().strftime("%H:%M:%S "), "dim"), _who(event), *_what(event))
    if event.caught_up:
        line.append(" (caught up)", "dim")
    if quote and isinstance(event, events.Ending) and (text := error_message(event) or last_words(event)):
        line.append(f"  {short(text, 60)}", "dim")
    return line


def _who(event: events.Event) -> Text:
    if not isinstance(event, events.SessionEvent):
        return Text.assemble((f"{'subwatch':<17} ", "bold"), on_machine(event.machine, after=" "))
    label = session_label(event.key, event.name, event.session_id)
    return Text.assemble((f"{event.cli:<6} ", "dim"), (f"{label:<10} ", "bold"), on_machine(event.machine, after=" "))


def _what(event: events.Event) -> list[str | Text]:
    match event:
        case events.WatcherReady():
            return ["watching " + ", ".join(map(home_as_tilde, (*event.claude_dirs, *event.codex_dirs)))]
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
            return ["settled: ", *_ending(event)]
        case events.SessionAnswered():
            waits = [f"waiting for {held_by(work, event.time)}" for work in event.pending]
            return ["answered: ", *_ending(event), _listed(waits)]
        case events.SessionCommand():
            return [f"ran {short(event.command, 24)}; no turn ran, so there is no new result"]
        case events.SessionEnded():
            return ["ended", f", {dollars(event.cost_usd)} in all" if event.cost_usd else ""]
        case events.SessionUnheard():
            gone = "stopped at" if event.daemon == "stopped" else "has been silent since"
            when = clock_time(event.heard_at, event.time)
            return [Text("unknown", "yellow"), f": its daemon {gone} {when}, and the work may be going on"]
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
    remarks = (estimate(event.estimated_cost_usd), limit_resets(event, event.time))
    return [outcome(event), took, *(f", {remark}" for remark in remarks if remark)]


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
