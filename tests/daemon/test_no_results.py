"""Whatever a person or a model wrote, in whichever place, `--no-results` keeps out of all that the daemon makes."""

import sys

import pytest

from tests.rig import eventually
from tests.systems import WINDOWS

TEXT = "SECRET-TEXT"


def talk(claude):
    """Start sessions that each use the text in ways of their own."""
    asking, held, typed, halted, refused = sessions = [claude.start() for _ in range(5)]
    refused.refuse_prompt(TEXT, TEXT)
    for session in (asking, held, typed, halted):
        session.prompt(TEXT)
    asking.spawn(TEXT).ask_permission("Bash", command=TEXT)
    held.spawn(TEXT).answer(TEXT)
    held.spawn(TEXT).answer_with({TEXT: TEXT})
    held.start_shell(TEXT)
    held.start_monitor(TEXT)
    held.schedule_wakeup(600, TEXT)
    held.answer(TEXT)
    typed.say(TEXT)
    typed.answer_with({TEXT: TEXT})
    halted.call("Bash", command=TEXT)
    halted.halt(TEXT)
    return sessions


@pytest.mark.parametrize("options", [(), ("--no-results",)])
def test_conversation_text_is_nowhere(program, options):
    (program.scratch / "act.py").write_text("import os; print(ascii(os.environ), input())")
    command = f'"{sys.executable}" -S act.py >>acted' if WINDOWS else "env >>acted; cat >>acted"
    daemon = program.daemon(*options, "--on", "*", "--exec", command)
    sessions = talk(program.claude)
    daemon.expect("session.answered")
    eventually(lambda: any(event.get("status") == "blocked" for event in daemon.events))
    daemon.expect("session.settled", 3)
    for session in sessions:
        session.kill()
    last = daemon.expect("session.ended", len(sessions))[-1]
    acted = program.scratch / "acted"
    eventually(lambda: acted.exists() and last["id"] in acted.read_text("utf-8"))
    daemon.close()
    stored = b"".join(path.read_bytes() for path in program.state.glob("journal.*")).decode("latin-1")
    places = {"printed": str(daemon.events), "acted": acted.read_text("utf-8"), "stored": stored}
    assert {place: TEXT in text for place, text in places.items()} == dict.fromkeys(places, not options)
    assert TEXT not in daemon.process.stderr.read()
