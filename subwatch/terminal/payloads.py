"""What the payload of each OSC sequence says."""

import contextlib
import re
import shlex
from urllib.parse import unquote

from subwatch.signals import Signal, Status

MAX_REPORTS = 256

_STATES: dict[str | None, Status] = {
    "working": "working",
    "blocked": "blocked",
    "idle": "idle",
    "done": "idle",
    "error": "idle",
}
_KINDS = ("permission", "question", "auth")
# The other two, "failed" and "paused", do not say whether the program goes on.
_PROGRESS: dict[str, Status] = {"0": "idle", "1": "working", "3": "working"}
_CHANGE_OF_FOLDER = re.compile(r"\s*cd\s[^;&|]*(?:&&|;)")


def progress(text: str) -> Signal | None:
    """OSC 9;4, whose `text` is `4;<state>;<percent>`."""
    state = text.partition(";")[2].partition(";")[0] or "0"
    return Signal(_PROGRESS[state], "progress") if state in _PROGRESS else None


def is_notification(code: str, text: str) -> bool:
    first, more, _ = text.partition(";")
    match code:
        case "9":
            # 9;9 is how a shell tells Windows Terminal its folder.
            return first != "4" and not (first == "9" and more)
        case "99":
            # Programs ask at start-up whether notifications work, and withdraw those that are stale.
            return _fields(first, ":").get("p") not in ("?", "alive", "close")
    return code == "777" and first == "notify"


def after_report(reports: dict[str, Signal], text: str) -> dict[str, Signal]:
    """The entries of OSC 7501 after one more report. Ids form a tree, `parent/child`, with an empty root."""
    fields = _fields(text, ":")
    state, name, kind = fields.get("state"), fields.get("id", ""), fields.get("kind")
    if state == "clear":
        return {key: kept for key, kept in reports.items() if name and not f"{key}/".startswith(f"{name}/")}
    if state not in _STATES:
        return reports
    reports = {key: kept for key, kept in reports.items() if key != name}
    reason = kind if state == "blocked" and kind in _KINDS else None
    # A subagent's error is the program's to deal with, and says nothing of how the turn went.
    reports[name] = Signal(_STATES[state], "stated", "error" if state == "error" and not name else reason)
    if len(reports) > MAX_REPORTS:
        del reports[next(key for key in reports if key)]
    return reports


def command_words(options: str) -> list[str]:
    """The command that OSC 133;C names, if it names one."""
    line = unquote(_fields(options, ";").get("cmdline_url", ""))
    if leading := _CHANGE_OF_FOLDER.match(line):
        line = line[leading.end() :]
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words: list[str] = []
    # A line that was cut short may end inside a quotation; the words before it are still good.
    with contextlib.suppress(ValueError):
        words.extend(lexer)
    return words


def exit_status(options: str) -> int | None:
    """The status that OSC 133;D gives, if it gives one."""
    status = options.partition(";")[0]
    return int(status) if re.fullmatch(r"-?[0-9]{1,10}", status) else None


def _fields(text: str, separator: str) -> dict[str, str]:
    return {key: value for key, _, value in (field.partition("=") for field in text.split(separator))}
