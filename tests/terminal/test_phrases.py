import pytest

from subwatch.signals import Signal, Terminal
from subwatch.terminal import describe

RUNNING = "running npm test · 3m"


@pytest.mark.parametrize(
    ("evidence", "phrases"),
    [
        ({}, [RUNNING]),
        ({"signal": Signal("working", "title"), "output_at": 199}, ["working", RUNNING, "active"]),
        ({"signal": Signal("blocked", "stated", "permission"), "output_at": 199}, ["blocked (permission)", RUNNING]),
        ({"signal": Signal("idle", "stated", "error"), "output_at": 199}, ["idle (error)", RUNNING]),
        ({"command": ""}, ["running a command · 3m"]),
        ({"program": "Codex", "process": "node"}, [RUNNING, "Codex"]),
        ({"command": "codex resume", "program": "Codex"}, ["running codex resume · 3m"]),
        ({"command": "claude", "program": "Claude Code", "title": "Claude Code"}, ["running claude · 3m"]),
        ({"process": "node", "output_at": 190}, [RUNNING, "process node", "active"]),
        ({"output_at": 189, "attention_at": 192}, [RUNNING, "quiet 11s", "needs attention 8s"]),
        ({"fullscreen": True, "title": "t" * 40}, [RUNNING, "fullscreen", f'"{"t" * 40}"']),
        ({"title": "t" * 41}, [RUNNING, f'"{"t" * 39}…"']),
        ({"title": "a\x1b[2J\nb"}, [RUNNING, '"a[2J b"']),
        ({"command": None, "output_at": 199}, ["idle 3m"]),
        ({"command": None, "last_exit": 0}, ["idle 3m", "last command succeeded"]),
        ({"command": None, "last_exit": 2}, ["idle 3m", "last command failed (exit 2)"]),
        ({"exit_status": 0}, ["npm test succeeded"]),
        ({"exit_status": 130}, ["npm test failed (exit 130)"]),
    ],
)
def test_phrases(evidence, phrases):
    terminal = Terminal(pid=1, start="1", child_pid=2, since=0, **{"command": "npm test", **evidence})
    assert describe(terminal, now=200) == phrases
