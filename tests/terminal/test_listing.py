"""A wrapped shell, as `subwatch list` and `subwatch run` in other processes show it."""

import os
import sys
import time
from pathlib import Path

import pytest

from subwatch.signals import Signal
from tests.terminal.driver import PROMPT, Pty
from tests.terminal.test_wrapper import CLAUDE

SESSION = """
import sys
from subwatch.testing import SimulatedClaude

with SimulatedClaude(sys.argv[1]) as claude:
    session = claude.start(name="shop", entrypoint=sys.argv[2], states_status=False)
    print("\\033]0;◐ Fix it\\007started", flush=True)
    input()
"""


def test_title_attention_and_exit_status_reach_other_processes(home, program):
    program.state = home.state_dir
    home.install("claude", CLAUDE)
    daemon = program.daemon()

    def listed(words):
        return pty.until(lambda: words in (shown := program.call("list").stdout) and shown)

    def reported(**fields):
        return pty.until(lambda: any(fields.items() <= event.items() for event in daemon.of("terminal.status")))

    with Pty(home, home.wrap(*home.shell())) as pty:
        pty.expect(PROMPT)
        pty.type("claude\r")
        shown = listed("needs attention")
        assert all(words in shown for words in ("running claude", "◐ Fix it"))
        assert "Claude Code" not in shown  # The command names it already.
        reported(program="Claude Code", status="working", source="title", needs_attention=True)
        pty.type("y")
        pty.published(attention_at=None)
        assert "needs attention" not in listed("running claude")
        pty.type("\r")
        assert "idle" in listed("last command failed (exit 3)")
        reported(last_exit=3, command=None)
        pty.type("exit 7\r")
        reported(exit_status=7)


def test_a_command_that_has_ended_is_listed_for_a_while(home, program):
    program.state = home.state_dir
    with Pty(home, home.wrap("false")) as pty:
        assert pty.exit_code() == 1
    [record] = Path(home.board.folder).iterdir()
    os.utime(record, (time.time() + 3600,) * 2)
    assert program.call("list").stdout == f"terminal {pty.process.pid}  false failed (exit 1)\n"
    os.utime(record, (0, 0))
    assert program.call("list").stdout == "Nothing is running.\n"


def test_another_programs_row_leads_with_its_status(home, program):
    program.state = home.state_dir
    home.install("codex", r"printf '\033]7501;state=blocked:kind=permission\007'; read answer")
    with Pty(home, home.wrap("codex")) as pty:
        pty.published(signal=Signal("blocked", "stated", "permission"))
        assert program.call("list").stdout.startswith(f"terminal {pty.process.pid}  blocked (permission) · running")


@pytest.mark.parametrize(
    ("name", "entrypoint", "status", "label"),
    [("claude", "cli", "working", ""), ("host", "sdk-cli", "unknown", "terminal {}")],
)
def test_a_terminal_joins_the_session_that_is_its_program_and_no_other(home, program, name, entrypoint, status, label):
    program.state = home.state_dir
    (home.path / "session.py").write_text(SESSION, encoding="utf-8")
    home.install(name, f'"{sys.executable}" session.py "{program.folder}" {entrypoint}')
    with Pty(home, home.wrap(name)) as pty:
        pty.published(title="◐ Fix it")
        session, terminal, *_ = program.call("list").stdout.splitlines()
    assert session.split()[:3] == ["shop", "claude", status]
    assert terminal.startswith(f"{label.format(pty.process.pid)}  running {name}")
