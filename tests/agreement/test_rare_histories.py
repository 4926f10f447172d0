"""Shrunk histories that only one seed in hundreds draws, so that the usual few would miss them."""

import pytest

from tests.agreement.steps import Step
from tests.agreement.test_any_history import attempt

HISTORIES = {
    "a lost subagent is resumed under another entrypoint": """
        a: start cli; 1: prompt a; x: spawn a; 2: kill a; b: resume a sdk-py; 3: prompt b; 4: send_message x""",
    "the first ending after a mark is decided after the second": """
        a: start cli; 1: mark a; 2: prompt a; 3: exit a; b: resume a sdk-py; 4: prompt b; 5: answer b""",
    "a terminal resumes a host's session and clears it": """
        a: start sdk-py; 1: prompt a; 2: answer a; 3: exit a; b: resume a cli; 4: clear b; 5: prompt b; 6: answer b;
        7: exit b""",
    "a second CLI writes its totals just before the first exits": """
        a: start sdk-py; 1: prompt a; b: resume a cli; 2: exit b; 3: exit a""",
    "a fork is cleared": """
        a: start cli; 1: prompt a; 2: answer a; b: background a; c: fork a; 3: prompt c; 4: answer c; 5: clear c""",
    "a fork's new transcript is found before its record is read again": """
        a: start cli; 1: prompt a; x: spawn a; b: fork a; 2: stop_daemon; 3: start_daemon;
        4: prompt b; 5: answer b; 6: clear b; 7: mark x; 8: mark x""",
    "all that a restarted watcher finds of a session is an exit": """
        a: start cli; 1: prompt a; 2: answer a; b: background a; 3: kill b; 4: look 3; 5: stop_daemon""",
    "an unseen process exits under a later id, after a mark": """
        a: start sdk-py; 1: prompt a; b: resume a cli; c: background b; 2: refuse_prompt c; d: background c;
        3: prompt d; 4: mark d; 5: exit d""",
    "a process is killed beside an idle one, which is then prompted": """
        a: start cli; 1: prompt a; 2: answer a; b: resume a cli; 3: prompt a; x: spawn a; 4: kill a; 5: prompt b""",
    "a turn is interrupted after a second CLI has opened": """
        a: start cli; 1: prompt a; b: resume a cli; 2: interrupt a; 3: exit a""",
    "an idle second CLI is killed after the first has finished": """
        a: start cli; 1: prompt a; b: resume a cli; 2: answer a; 3: exit a; 4: kill b""",
    "a session that was left in mid-turn is resumed and cleared at once": """
        a: start cli; 1: prompt a; x: spawn a; 2: exit a; 3: stall 1; b: resume a cli; 4: clear b; 5: prompt b;
        6: fail b; 7: exit b""",
    "a host resumes a session and has its first turn while the daemon is down": """
        a: start sdk-py; 1: prompt a; 2: answer a; 3: look 1; 4: stop_daemon; 5: exit a; b: resume a sdk-py;
        6: prompt b; 7: start_shell b; 8: answer b""",
}


@pytest.mark.parametrize("seed", [0, 3], ids=["quick", "slow machine"])
@pytest.mark.parametrize("name", HISTORIES)
def test_every_way_of_asking_gives_the_true_endings(name, seed):
    steps = list(map(Step.parse, HISTORIES[name].split(";")))
    taken, error = attempt(seed, steps)
    if error:
        raise error
    assert taken == steps
