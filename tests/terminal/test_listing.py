"""A wrapped shell, as `subwatch list` and `subwatch run` in other processes show it."""

import sys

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
        assert all(words in shown for words in ("running claude", "Claude Code", "◐ Fix it"))
        reported(program="Claude Code", status="working", source="title", needs_attention=True)
        pty.type("y")
        pty.published(attention_at=None)
        assert "needs attention" not in listed("running claude")
        pty.type("\r")
        assert "idle" in listed("last command failed (exit 3)")
        reported(last_exit=3, command=None)
        pty.type("exit 7\r")
        reported(exit_status=7)
    assert program.call("list").stdout == "Nothing is running.\n"


def test_a_terminal_joins_the_session_that_is_its_program_and_no_other(home, program):
    program.state = home.state_dir
    (home.path / "session.py").write_text(SESSION, encoding="utf-8")
    for name, entrypoint in ("claude", "cli"), ("orchestrate", "sdk-cli"):
        home.install(name, f'"{sys.executable}" session.py "{program.folder}" {entrypoint}')
    with Pty(home, home.wrap("claude")) as pty:
        pty.published(title="◐ Fix it")
        session, terminal = program.call("list").stdout.splitlines()
        assert session.split()[:2] == ["shop", "working"]
        assert terminal.startswith("  running claude")
    with Pty(home, home.wrap("orchestrate")) as pty:
        pty.published(title="◐ Fix it")
        session, terminal = program.call("list").stdout.splitlines()
        assert session.split()[:2] == ["shop", "unknown"]
        assert terminal.startswith(f"terminal {pty.process.pid}  running orchestrate")
