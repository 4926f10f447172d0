"""Put a terminal's evidence into words."""

from subwatch.signals import Signal, Terminal
from subwatch.text import age, plain

ACTIVE_FOR = 10.0
TITLE_SHOWN = 40


def describe(terminal: Terminal, now: float) -> list[str]:
    """One plain-text phrase for each piece of evidence. `now` is in seconds since 1970."""
    if terminal.exit_status is not None:
        phrases = [_outcome(terminal.command, terminal.exit_status)]
    elif terminal.command is None:
        phrases = [
            f"idle {age(now - terminal.since)}",
            _outcome("last command", terminal.last_exit),
            _name(terminal),
            _title(terminal),
        ]
    else:
        # A program that waits may still redraw its screen, which is no sign of work.
        waiting = terminal.signal and terminal.signal.status in ("blocked", "idle")
        phrases = [
            _status(terminal.signal),
            f"running {terminal.command or 'a command'} · {age(now - terminal.since)}",
            _name(terminal),
            None if waiting else _activity(terminal.output_at, now),
            None if terminal.attention_at is None else f"needs attention {age(now - terminal.attention_at)}",
            "fullscreen" if terminal.fullscreen else None,
            _title(terminal),
        ]
    return [plain(phrase) for phrase in phrases if phrase]


def _status(signal: Signal | None) -> str | None:
    if signal is None:
        return None
    return f"{signal.status} ({signal.reason})" if signal.reason else signal.status


def _outcome(subject: str | None, status: int | None) -> str | None:
    if status is None:
        return None
    return f"{subject} failed (exit {status})" if status else f"{subject} succeeded"


def _name(terminal: Terminal) -> str | None:
    """What runs, unless the command already says so, as `claude --resume` does of Claude Code."""
    if not terminal.program:
        return terminal.process and f"process {terminal.process}"
    command_words = (terminal.command or "").lower().split()
    is_said = terminal.program.lower().split()[0] in command_words
    return None if is_said else terminal.program


def _activity(output_at: float | None, now: float) -> str | None:
    if output_at is None:
        return None
    return "active" if now - output_at <= ACTIVE_FOR else f"quiet {age(now - output_at)}"


def _title(terminal: Terminal) -> str | None:
    title = terminal.title
    if not title or title in (terminal.program, terminal.command):
        return None
    # Quoted, so that a program cannot pass its title off as one of our phrases.
    return f'"{title}"' if len(title) <= TITLE_SHOWN else f'"{title[: TITLE_SHOWN - 1]}…"'
