"""Shrunk histories in which work goes from one session id to another, or two processes share an id."""

import pytest

from tests.agreement.steps import Step
from tests.agreement.test_any_history import attempt
from tests.systems import needs_posix

SWITCHES = {
    "a subagent's child comes and goes long after the turn, and then a /clear": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; 3: look 7; y: spawn x; 4: answer y; 5: clear a""",
    "a subagent's second run is in a turn whose plan is accepted": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer x; 3: answer a; 4: prompt a; 5: send_message x; 6: answer x;
        7: accept_plan a""",
    "a child is resumed after a move to the background": """
        a: start cli; 1: look 3; 2: prompt a; x: spawn a; 3: fail a; y: spawn x; b: background a; 4: halt y;
        5: send_message y""",
    "a child's second run goes to the background and is stopped there": """
        0: stay_away; a: start cli; 1: prompt a; x: spawn a; 2: fail a; y: spawn x; 3: fail y; 4: send_message y;
        5: clear a; 6: answer x; 7: attach; b: background a; 8: stop y""",
    "a silent subagent goes to the background and then through a /clear": """
        0: stay_away; a: start cli; 1: prompt a; x: spawn a; 2: answer a; b: background a; 3: attach; 4: clear b""",
    "a child is launched in the background, and then a /clear": """
        a: start cli; 1: prompt a; x: spawn a; 2: fail a; b: background a; y: spawn x; 3: clear b""",
    "a session is resumed just after it went to the background": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; b: background a; c: resume a cli; 3: prompt c""",
    "a process with a shell is killed in the background": """
        a: start cli; 1: prompt a; 2: start_shell a; 3: answer a; b: background a; 4: kill b""",
    "a shell goes through a /clear and a move, unseen": """
        0: stay_away; a: start cli; 1: prompt a; 2: start_shell a; 3: answer a; 4: clear a; b: background a;
        5: prompt b; 6: answer b""",
    "a shell from before a branch and a move ends after a stretch with a subagent": """
        a: start cli; 1: prompt a; 2: start_shell a; 3: answer a; 4: branch a; b: background a; 5: prompt b;
        x: spawn b; 6: stop x; 7: answer b; 8: end_shell b; 9: answer b""",
    "an old shell ends before the next stretch has been seen to settle": """
        a: start cli; 1: prompt a; 2: start_shell a; 3: answer a; 4: prompt a; 5: answer a; 6: end_shell a""",
    "an old shell ends after a /clear, and the CLI exits before it replies": """
        a: start cli; 1: prompt a; 2: start_shell a; 3: answer a; 4: clear a; 5: prompt a; 6: answer a; 7: end_shell a;
        8: exit a""",
    "a plan is accepted in a branch that has a shell": """
        a: start cli; 1: prompt a; 2: start_shell a; 3: halt a; 4: branch a; 5: mark a; 6: prompt a; 7: accept_plan a;
        8: exit a""",
    "a command is typed while a shell holds the stretch": """
        a: start cli; 1: prompt a; 2: start_shell a; 3: mark a; 4: answer a; 5: look 0.5; 6: compact a; 7: look 0;
        8: prompt a""",
    "a child's notice is queued just before a /clear": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; y: spawn x; 3: stop y; 4: mark y; 5: clear a;
        6: break_off x""",
    "a fork of a cleared session is not where its work went": """
        a: start cli; 1: prompt a; 2: answer a; b: background a; c: resume a cli; 3: clear c; 4: prompt c;
        5: start_shell c; 6: exit c; d: fork c; 7: prompt d""",
    "a /clear by a much later process takes no open turn along": """
        a: start cli; 1: prompt a; x: spawn_in_foreground a; 2: exit a; b: resume a sdk-py; 3: exit b; c: resume b cli;
        4: exit c; d: resume c cli; 5: clear d""",
    "a copy of a copy is no original": """
        a: start cli; 1: prompt a; 2: interrupt a; b: background a; 3: prompt b; 4: answer b; c: background b;
        5: prompt c; d: resume a cli; e: background d""",
    "a fork is found before its project is listed again": """
        a: start sdk-py; 1: look 0.1; 2: prompt a; 3: fail a; 4: prompt a; b: fork a; 5: prompt b; 6: answer a;
        7: kill a; 8: stop_daemon""",
    "a plan is accepted as another terminal goes to the background": """
        0: stay_away; a: start cli; 1: prompt a; b: start cli; 2: interrupt a; 3: prompt b; 4: attach;
        5: accept_plan b; 6: stop_daemon; c: background a; 7: answer b""",
    "an exit is noticed only after a resume and a mark": """
        a: start cli; 1: prompt a; 2: look 3; 3: exit a; b: resume a cli; 4: mark b; 5: prompt b; 6: answer b""",
    "a later process moves a session that was left in mid-turn": """
        a: start cli; 1: prompt a; 2: read a 30000; 3: exit a; b: resume a cli; c: background b""",
    "a later process clears a session that was left with a monitor": """
        a: start cli; 1: prompt a; 2: start_monitor a; 3: fail a; 4: exit a; b: resume a cli; 5: clear b""",
    "a fork exits as its original is cleared": """
        a: start cli; 1: prompt a; 2: answer a; b: fork a; 3: prompt b; x: spawn b; 4: exit b; 5: clear a; 6: prompt a;
        7: answer a""",
    "a turn and a branch follow a mark at once": """
        a: start cli; 1: mark a; 2: look 3; 3: prompt a; 4: answer a; 5: branch a""",
    "a subagent is brought to a session that was killed": """
        a: start cli; 1: prompt a; x: spawn a; 2: kill a; b: start cli; 3: prompt b; y: spawn b; 4: answer b;
        5: switch_back b""",
    "a subagent is brought to a session that was left in mid-turn": """
        a: start cli; 1: prompt a; 2: exit a; b: start cli; 3: prompt b; x: spawn b; 4: interrupt b; 5: switch_back b;
        6: prompt b; 7: interrupt b; 8: kill b""",
    "a later process resumes a subagent whose child was lost": """
        a: start cli; 1: prompt a; x: spawn a; y: spawn x; 2: kill a; b: resume a sdk-py; 3: prompt b;
        4: send_message x; 5: answer x; 6: kill b""",
    "a session is killed before its first turn, and another terminal clears": """
        a: start cli; 1: prompt a; 2: start_monitor a; 3: answer a; b: background a; 4: monitor_event b; 5: kill b;
        c: start cli; 6: clear c """,
    "a process that has never switched is nobody's successor": """
        a: start cli; 1: prompt a; b: start cli; 2: start_monitor a; 3: start_shell a; 4: fail a; c: background a;
        5: monitor_event c; 6: exit c; 7: switch_back b; d: start cli""",
    "a turn is cut off, and the next process branches": """
        a: start cli; 1: prompt a; 2: start_monitor a; 3: exit a; b: resume a cli; 4: branch b""",
    "a turn is cut off, and the next process clears": """
        a: start cli; 1: prompt a; x: spawn a; b: fork a; 2: prompt b; 3: start_shell b; 4: answer b; 5: clear b;
        6: prompt b; y: spawn b; 7: exit b; c: resume b cli; 8: clear c""",
    "a turn is killed, and the next process goes to the background": """
        a: start cli; 1: prompt a; 2: kill a; b: resume a cli; c: background b; 3: prompt c""",
    "a monitor goes through a /clear, and no prompt follows": """
        a: start cli; 1: prompt a; 2: start_monitor a; 3: answer a; 4: mark a; 5: clear a; 6: exit a""",
    "another terminal is prompted where one has just gone to the background": """
        1: stay_away; a: start cli; 2: prompt a; 3: work a; b: fork a; 4: halt a; 5: attach; c: background a;
        6: switch_back b; 7: prompt b; 8: stop_daemon""",
}

ROUND_TRIPS = {
    "a terminal brings a subagent back from the background, and compacts": """
        a: start cli; 1: prompt a; 2: look 0.0; x: spawn a; 3: interrupt a; b: background a; 4: switch_back b;
        5: compact b""",
    "a terminal answers, leaves and comes back while a watcher is reading": """
        1: stay_away; a: start cli; 2: prompt a; x: spawn a; 3: attach; 4: answer x; 5: answer a; 6: clear a;
        7: mark a; 8: switch_back a""",
    "a monitor is brought to the session that its own had moved from": """
        a: start cli; 1: clear a; 2: exit a; b: resume a cli; c: background b; 3: prompt c; 4: start_monitor c;
        5: answer c; 6: monitor_event c; 7: fail c; 8: switch_back c""",
    "a shell goes to a branch, comes back, and ends in the next stretch": """
        a: start cli; 1: prompt a; 2: start_shell a; 3: answer a; 4: branch a; 5: switch_back a; 6: prompt a;
        7: end_shell a""",
    "a terminal that was seen before comes back with its second stretch": """
        a: start cli; 1: prompt a; x: spawn a; 2: start_monitor a; 3: answer x; 4: look 0; 5: answer a; 6: prompt a;
        7: send_message x; 8: fail a; 9: branch a; 10: switch_back a""",
    "a terminal is first seen as it comes back, after two stretches": """
        a: start cli; 1: prompt a; x: spawn a; 2: start_monitor a; 3: answer x; 4: answer a; 5: prompt a;
        6: send_message x; 7: fail a; 8: branch a; 9: switch_back a""",
    "a branch, and back with two subagents": """
        a: start cli; 1: prompt a; x: spawn a; 2: mark x; y: spawn a; 3: fail a; 4: branch a; 5: switch_back a;
        6: answer x; 7: answer a""",
    "a branch, and back in a subagent's second run": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer x; 3: answer a; 4: prompt a; 5: send_message x; 6: fail a;
        7: branch a; 8: switch_back a""",
    "the stretch ends in the branch, and a monitor comes back": """
        a: start cli; 1: prompt a; 2: start_monitor a; x: spawn a; 3: answer a; 4: branch a; 5: answer x; 6: answer a;
        7: switch_back a; 8: prompt a; y: spawn a; 9: accept_plan a""",
    "a subagent ends while it is away": """
        a: start cli; 1: prompt a; x: spawn a; 2: break_off x; y: spawn a; 3: accept_plan a; 4: look 0; 5: halt x;
        6: answer a; 7: switch_back a; 8: prompt a""",
    "a child is launched away, and fails when it is back": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; 3: clear a; y: spawn x; 4: switch_back a; 5: answer x;
        6: fail y""",
    "a silent subagent comes back from the background": """
        0: stay_away; a: start cli; 1: prompt a; x: spawn a; 2: attach; 3: answer a; b: background a;
        4: switch_back b""",
    "work comes back from the background, and is cut off": """
        a: start cli; 1: prompt a; x: spawn a; 2: halt a; b: background a; 3: halt x; y: spawn b; 4: answer b;
        5: switch_back b; 6: fail y; z: spawn b; 7: exit b""",
    "two plans, and back to the first": """
        a: start cli; 1: prompt a; x: spawn a; 2: accept_plan a; 3: accept_plan a; 4: answer a; 5: switch_back a""",
    "a plan, back, and then a move": """
        a: start cli; 1: prompt a; 2: accept_plan a; 3: answer a; 4: look 7; 5: switch_back a; b: background a""",
    "a watcher sees only the last of three switches": """
        a: start cli; 1: prompt a; 2: look 0; 3: accept_plan a; 4: answer a; 5: switch_back a; 6: switch_back a""",
    "a subagent ends and is resumed when it is back": """
        a: start cli; 1: prompt a; x: spawn a; 2: interrupt a; 3: clear a; 4: switch_back a; 5: answer x;
        6: send_message x""",
    "a subagent writes in a resumed session, which is then cleared": """
        a: start cli; 1: prompt a; 2: accept_plan a; x: spawn a; 3: answer a; 4: switch_back a; 5: work x;
        6: clear a""",
    "an ending is given before the switch that brought its stretch is known": """
        a: start cli; 1: prompt a; 2: answer a; 3: branch a; 4: prompt a; x: spawn a; 5: interrupt a; 6: switch_back a;
        7: prompt a; 8: kill a""",
    "work comes back from the background and is branched": """
        a: start cli; 1: prompt a; x: spawn a; 2: halt a; b: background a; 3: switch_back b; 4: work x; 5: branch b;
        6: answer x; 7: answer b """,
    "a notice that was queued before a /resume is delivered after it": """
        a: start cli; 1: prompt a; 2: accept_plan a; x: spawn a; 3: answer x; 4: interrupt a; 5: switch_back a;
        6: prompt a; 7: answer a """,
    "a shell ends after its terminal has left and come back": """
        a: start cli; 1: clear a; 2: clear a; 3: prompt a; 4: start_shell a; 5: answer a; 6: switch_back a;
        7: switch_back a; 8: end_shell a """,
    "a child's notice is delivered in a file that two sessions link": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; b: background a; 3: prompt b; 4: fail b; c: background b;
        y: spawn x; 5: answer y; 6: send_message y """,
    "a lost subagent is resumed, and stopped two plans later": """
        a: start cli; 1: prompt a; x: spawn a; 2: kill a; b: resume a cli; c: resume b cli; 3: prompt b;
        4: send_message x; 5: prompt c; 6: accept_plan b; 7: accept_plan b; 8: stop x """,
    "a second shell holds its stretch after a round trip with the first": """
        a: start cli; 1: prompt a; 2: start_shell a; 3: answer a; 4: branch a; 5: switch_back a; 6: prompt a;
        7: start_shell a; 8: interrupt a """,
    "a shell that a look had seen ends after a round trip": """
        a: start cli; 1: prompt a; 2: start_shell a; 3: read a 30000; 4: look 0.0; 5: look 0.5; 6: answer a;
        7: branch a; 8: switch_back a; 9: prompt a; 10: end_shell a; 11: exit a """,
    "two sessions collect work that has gone round, side by side": """
        a: start cli; 1: prompt a; x: spawn a; y: spawn a; 2: answer a; b: background a; 3: switch_back b; 4: work x;
        5: branch b; 6: answer y; 7: answer b; 8: clear b """,
    "a child is launched between a return from the background and a branch": """
        a: start cli; 1: prompt a; x: spawn a; 2: accept_plan a; 3: fail a; b: background a; 4: switch_back b;
        y: spawn x; 5: branch b; 6: answer y """,
    "only a new subagent writes between a /resume and an accepted plan": """
        1: stay_away; a: start cli; 2: prompt a; x: spawn a; 3: answer a; 4: branch a; 5: break_off x;
        6: switch_back a; 7: prompt a; y: spawn a; 8: work y; 9: accept_plan a; 10: attach; 11: answer x""",
    "a subagent writes after a /resume, and then goes to the background": """
        a: start cli; 1: prompt a; 2: answer a; 3: clear a; 4: prompt a; x: spawn a; 5: answer a; 6: switch_back a;
        y: spawn x; b: background a; 7: answer y; 8: send_message y""",
    "a subagent from the background ends in the session that was moved": """
        a: start cli; 1: prompt a; x: spawn a; 2: halt a; b: background a; 3: halt x; y: spawn b; 4: look 7.0;
        5: answer b; 6: switch_back b; 7: fail y; 8: exit b""",
    "work comes back by a detour to a session that was read before": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; b: background a; 3: clear b; y: spawn x; 4: stall 0.5;
        5: look 3.0; 6: halt y; 7: switch_back b; 8: fail x; 9: answer b; 10: switch_back b""",
    "a session hands work to the same other one twice": """
        a: start cli; 1: prompt a; 2: mark a; 3: accept_plan a; 4: answer a; 5: stop_daemon; 6: switch_back a;
        7: prompt a; x: spawn a; 8: answer a; 9: switch_back a; 10: answer x""",
    "a witness misses a round trip, and a monitor holds the next stretch": """
        a: start cli; 1: prompt a; 2: look 0.1; 3: accept_plan a; 4: halt a; 5: switch_back a; 6: prompt a;
        7: accept_plan a; 8: start_monitor a; 9: halt a""",
    "a child from after a /clear ends in the session before it": """
        a: start cli; 1: prompt a; x: spawn a; 2: accept_plan a; 3: answer a; 4: clear a; y: spawn x;
        5: switch_back a; 6: fail y""",
    "work comes back to a session in which a host was cut off": """
        a: start sdk-py; 1: prompt a; x: spawn_in_foreground a; 2: exit a; b: resume a cli; 3: prompt b;
        4: send_message x; 5: accept_plan b; 6: answer b; 7: switch_back b""",
    "a shell comes back by /resume, and then ends": """
        a: start cli; 1: clear a; 2: clear a; 3: prompt a; 4: look 0.0; 5: start_shell a; 6: answer a;
        7: switch_back a; 8: switch_back a; 9: end_shell a; 10: mark a""",
    "a shell comes back by /resume after a mark": """
        a: start cli; 1: prompt a; 2: accept_plan a; 3: start_shell a; 4: answer a; 5: mark a; 6: switch_back a;
        7: switch_back a""",
    "a witness is seen to be back, and a prompt hides that its shell is": """
        a: start cli; 1: clear a; 2: clear a; 3: prompt a; 4: start_shell a; 5: answer a; 6: mark a; 7: look 0.5;
        8: switch_back a; 9: switch_back a; 10: prompt a; 11: answer a; 12: end_shell a; 13: stop_daemon""",
    "work comes back from the background, leaves by /branch, and the session is resumed": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; b: background a; 3: switch_back b; 4: read x 30000;
        5: branch b; 6: exit b; 7: look 7.0; c: resume a cli; 8: prompt c; 9: accept_plan c""",
    "work comes back from the background with a prompt, and leaves by /branch": """
        a: start cli; 1: prompt a; x: spawn a; y: spawn x; 2: answer a; b: background a; 3: prompt b; 4: interrupt b;
        5: switch_back b; z: spawn y; 6: branch b; 7: exit b; 8: look 7.0; c: resume a cli; 9: prompt c;
        10: accept_plan c""",
    "a command follows the totals of a session that work has left": """
        a: start cli; 1: clear a; 2: clear a; 3: prompt a; x: spawn a; 4: answer a; 5: switch_back a; 6: halt x;
        7: fail a; 8: switch_back a; 9: compact a""",
    "work comes back from the background and goes on in a branch": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; b: background a; 3: switch_back b; 4: work x; 5: branch b;
        6: exit b""",
    "a subagent comes back with a child, long after the plan that left": """
        a: start cli; 1: prompt a; 2: accept_plan a; x: spawn a; y: spawn x; 3: answer a; 4: switch_back a; z: spawn y;
        5: refuse_prompt a""",
}

COMPANY = {
    "an answer follows another's prompt that was turned away": """
        a: start cli; 1: prompt a; x: spawn a; b: resume a cli; 2: fail x; 3: refuse_prompt b; 4: answer a;
        5: exit a""",
    "an answer follows another's command and prompt": """
        a: start cli; 1: prompt a; b: resume a cli; 2: compact b; 3: prompt b; 4: answer a; 5: exit a; 6: exit b""",
    "an interrupt follows another's prompt": """
        a: start sdk-py; 1: prompt a; 2: fail a; b: resume a sdk-py; 3: prompt a; 4: prompt b; 5: interrupt a;
        6: exit b""",
    "a prompt comes while another's model owes a reply to a notice": """
        a: start cli; 1: prompt a; x: spawn a; 2: interrupt a; b: resume a cli; 3: answer x; 4: prompt b; 5: answer b;
        c: background b""",
    "one exits and the other is killed": """
        a: start sdk-py; 1: prompt a; b: resume a sdk-py; 2: start_shell a; 3: prompt b; 4: kill b; 5: exit a""",
    "one that was killed had outlived what looked like its end": """
        a: start cli; 1: prompt a; 2: mark a; b: resume a cli; 3: start_monitor a; 4: prompt b; 5: answer a; 6: kill b;
        7: prompt a; 8: mark a; 9: answer a; 10: kill a""",
    "a second prompt comes while a shell holds the first": """
        a: start cli; 1: prompt a; 2: start_shell a; 3: halt a; b: resume a cli; 4: prompt b; 5: exit b""",
    "a terminal's plan takes no host's lines along": """
        a: start sdk-py; 1: prompt a; b: resume a cli; 2: prompt b; 3: answer a; 4: accept_plan b""",
    "a terminal's plan takes no host's subagent along": """
        a: start sdk-py; 1: prompt a; b: resume a cli; x: spawn a; 2: prompt b; 3: accept_plan b; 4: exit a;
        5: exit b""",
    "a subagent is stopped after another's totals": """
        a: start sdk-py; 1: prompt a; x: spawn a; b: resume a cli; c: background b; 2: stop x""",
    "one of two terminals moves its subagent to the background": """
        a: start cli; 1: prompt a; b: resume a cli; 2: prompt b; x: spawn b; 3: interrupt b; c: background b""",
    "an onlooker branches, and the subagent's own process exits": """
        a: start cli; 1: prompt a; x: spawn a; b: resume a cli; 2: branch b; 3: exit a""",
    "an idle host outlives one that had a monitor": """
        a: start sdk-py; 1: prompt a; 2: start_monitor a; b: resume a sdk-py; x: spawn a; 3: exit a""",
    "a parent answers ahead of its child, after a switch beside another terminal": """
        a: start cli; 1: prompt a; b: resume a cli; x: spawn a; y: spawn x; 2: prompt b; z: spawn y; 3: accept_plan a;
        4: answer y""",
    "a terminal brings its subagent into another's turn": """
        a: start cli; 1: prompt a; x: spawn a; b: start cli; 2: answer a; 3: clear a; 4: prompt b; 5: switch_back a;
        6: answer x; 7: fail a; 8: exit b""",
    "a terminal goes to the background after a host has written": """
        a: start cli; 1: prompt a; b: resume a sdk-py; x: spawn a; 2: answer a; 3: prompt b; 4: look 0.5;
        c: background a; 5: answer x""",
    "a host's subagent is interrupted after a terminal's /clear": """
        a: start cli; 1: prompt a; b: resume a sdk-py; 2: prompt b; c: resume b cli; 3: look 3; x: spawn b; 4: clear c;
        5: interrupt b; 6: exit b""",
    "a parent that was presumed lost answers ahead of its child": """
        a: start cli; 1: prompt a; x: spawn a; b: resume a cli; 2: answer a; 3: prompt b; c: background a;
        4: stop_daemon; y: spawn x; 5: start_daemon; 6: answer x""",
    "another terminal is prompted where one has just exited": """
        1: stay_away; a: start cli; 2: prompt a; 3: work a; b: fork a; 4: read a 30000; 5: break_off a; 6: halt a;
        7: attach; 8: exit a; 9: switch_back b; 10: prompt b; 11: stop_daemon; 12: mark b""",
    "a plan's session with no reply is forked, and then compacted": """
        a: start cli; 1: prompt a; 2: accept_plan a; 3: interrupt a; b: fork a; 4: prompt b; 5: kill b; 6: compact a""",
    "a branch with no reply is forked, and the fork takes a subagent back to it": """
        a: start cli; 1: prompt a; 2: halt a; 3: branch a; b: fork a; 4: prompt b; x: spawn b; 5: fail b;
        6: switch_back b; c: background b""",
}
HISTORIES = SWITCHES | ROUND_TRIPS | COMPANY


@pytest.mark.parametrize("seed", [0, 3], ids=["quick", "slow machine"])
@pytest.mark.parametrize("name", HISTORIES)
@needs_posix("symlinks, which a move to the background makes")
def test_every_way_of_asking_gives_the_true_endings(name, seed):
    _, error = attempt(seed, map(Step.parse, HISTORIES[name].split(";")), all_of_them=True)
    if error:
        raise error
