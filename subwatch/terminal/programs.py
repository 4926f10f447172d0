"""The agent CLIs that are known by name, and what their titles mean."""

import itertools
import os
import re
from collections.abc import Sequence

from subwatch.signals import Signal, Status
from subwatch.text import plain

_NAMES = {
    "aider": "Aider",
    "amp": "Amp",
    "claude": "Claude Code",
    "claude-code": "Claude Code",
    "codex": "Codex",
    "crush": "Crush",
    "cursor-agent": "Cursor Agent",
    "gemini": "Gemini CLI",
    "gemini-cli": "Gemini CLI",
    "goose": "Goose",
    "opencode": "OpenCode",
    "qwen": "Qwen Code",
    "qwen-code": "Qwen Code",
}

# The first pattern that is found decides. No rule is shared: `✳` means opposite things to two programs.
_TITLES: dict[str | None, dict[str, Status]] = {
    "Claude Code": {"^[\u2800-\u28ff◐◑◒◓]": "working", "^✳": "idle"},
    "Codex": {"Action Required": "blocked", "[\u2800-\u28ff]": "working", ".": "idle"},
    "Gemini CLI": {"^[✦⏲]": "working", "^✋": "blocked", "^◇": "idle"},
    "Qwen Code": {"^◐": "working", "^✳": "blocked", ".": "idle"},
}

_ASSIGNMENT = re.compile(r"\w+=")
_LAUNCHER = re.compile(r"env|exec|nohup|sudo|time|npx|bunx|uvx|node|bun|python[\d.]*|(ba|da|z)?sh|-.*")
_SUBCOMMAND = re.compile(r"[a-z0-9][a-z0-9._-]{0,19}")


def program_of(words: Sequence[str]) -> str | None:
    """The agent CLI that a command starts, itself or through a launcher such as `npx` or `node`."""
    for word in _without_assignments(words):
        name = os.path.basename(word)
        if not (_LAUNCHER.fullmatch(name) or _ASSIGNMENT.match(word)):
            return _NAMES.get(name.partition("@")[0].removesuffix(".js"))
    return None


def summary(words: Sequence[str]) -> str:
    """Enough of a command to know it by. Secrets and prompts live in the parts that are left out."""
    program, *arguments = _without_assignments(words) or [""]
    shown = list(itertools.takewhile(_SUBCOMMAND.fullmatch, arguments[:2]))
    more = ["…"] if len(shown) < len(arguments) else []
    return " ".join([plain(os.path.basename(program))[:40], *shown, *more])


def title_signal(program: str | None, title: str | None) -> Signal | None:
    for pattern, status in _TITLES.get(program, {}).items():
        if title and re.search(pattern, title):
            return Signal(status, "title")
    return None


def _without_assignments(words: Sequence[str]) -> list[str]:
    return list(itertools.dropwhile(_ASSIGNMENT.match, words))
