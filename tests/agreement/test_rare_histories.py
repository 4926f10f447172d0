"""Shrunk histories that only one seed in hundreds draws, so that the usual few would miss them."""

import pytest

from tests.agreement.steps import Step
from tests.agreement.test_any_history import attempt

HISTORIES = {
    "a plan is accepted by an unseen terminal that followed a killed one": """
        a: start cli; 1: prompt a; x: spawn a; 2: halt a; 3: branch a; 4: kill a; b: resume a cli; 5: prompt b;
        6: send_message x; 7: accept_plan b; 8: stop x""",
    "a later process resumes a subagent that was cut off, and branches": """
        a: start cli; 1: prompt a; 2: exit a; b: resume a cli; 3: prompt b; x: spawn_in_foreground b; 4: exit b;
        c: resume b sdk-py; 5: exit c; d: resume c sdk-py; 6: exit d; e: resume d cli; 7: prompt e;
        8: send_message x; 9: answer x; 10: answer e; 11: branch e; 12: refuse_prompt e""",
    "a terminal exits over an old monitor's notice while a subagent works, and is resumed": """
        a: start cli; 1: prompt a; 2: start_monitor a; 3: answer a; 4: prompt a; x: spawn a; 5: fail a; 6: look 7;
        7: monitor_event a; 8: exit a; b: resume a cli""",
    "a terminal exits over the notice of an earlier stretch's shell, and is resumed": """
        a: start cli; 1: prompt a; 2: start_shell a; 3: answer a; 4: prompt a; 5: answer a; 6: end_shell a; 7: exit a;
        b: resume a cli; 8: prompt b; 9: answer b""",
    "a terminal is killed over a shell's notice after a /clear, and is resumed": """
        a: start cli; 1: prompt a; 2: start_shell a; 3: answer a; 4: clear a; 5: end_shell a; 6: kill a;
        b: resume a cli; 7: prompt b; 8: answer b""",
    "a terminal exits over the notice of its own stretch's shell, and is resumed": """
        a: start cli; 1: prompt a; 2: start_shell a; 3: answer a; 4: end_shell a; 5: exit a; b: resume a cli;
        6: prompt b; 7: answer b""",
    "a subagent launches a child just after its first run has ended": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer x; 3: start_shell a; 4: answer a; 5: prompt a;
        6: send_message x; y: spawn x; 7: fail a; 8: branch a; 9: switch_back a""",
    "an exit is noticed only after a mark, and after the next process's totals": """
        a: start cli; 1: prompt a; 2: look 3; 3: exit a; b: resume a cli; 4: mark b; 5: branch b; 6: mark b;
        7: prompt b; 8: answer b; 9: look 0.1""",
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
    "an exit is seen before the transcript that it cut off": """
        a: start sdk-py; 1: look 0.5; 2: prompt a; 3: exit a; b: resume a cli; 4: prompt b; 5: answer b""",
    "a host's first turn ends at once, and it is killed": """
        a: start sdk-py; 1: prompt a; 2: halt a; 3: kill a; b: resume a sdk-py; 4: prompt b; 5: exit b""",
    "an idle second CLI outlives one that is killed": """
        a: start cli; 1: prompt a; b: resume a cli; 2: answer a; 3: prompt a; x: spawn_in_foreground a; 4: look 7;
        5: kill a""",
    "a process finishes and exits unseen, and a second CLI is prompted": """
        a: start cli; 1: prompt a; 2: answer a; b: resume a cli; 3: prompt a; 4: look 0; 5: answer a; 6: exit a;
        7: prompt b""",
    "two processes in turn are killed, with an idle one between": """
        a: start cli; 1: prompt a; 2: kill a; b: resume a cli; 3: exit b; c: resume b cli; 4: prompt c; 5: kill c""",
    "a session in the background is opened in a second CLI": """
        a: start cli; 1: prompt a; x: spawn a; 2: fail a; b: background a; 3: answer x; 4: answer b;
        c: resume b cli; 5: prompt c""",
    "a resumed process exits before a restarted watcher has found the one before it": """
        a: start cli; 1: prompt a; 2: exit a; b: resume a cli; 3: stop_daemon; 4: start_daemon; c: background b;
        5: exit c""",
    "an exit comes after a mark, and a resume after that": """
        a: start cli; 1: look 0.5; 2: prompt a; 3: mark a; 4: exit a; b: resume a cli""",
    "a session is resumed and sent to the background just after an exit": """
        a: start cli; 1: prompt a; 2: exit a; 3: look 0; b: resume a cli; c: background b""",
    "a resumed session's first prompt is turned away": """
        a: start cli; 1: prompt a; 2: kill a; b: resume a cli; 3: refuse_prompt b; 4: prompt b""",
    "a killed idle CLI lies in the middle of another's lines": """
        a: start cli; 1: prompt a; 2: answer a; b: resume a cli; 3: prompt a; 4: kill b; 5: answer a; 6: exit a;
        c: resume b sdk-py; d: resume c cli; 7: prompt d""",
    "a session in the background is prompted as the daemon starts": """
        a: start cli; 1: stop_daemon; 2: prompt a; 3: fail a; b: background a; 4: start_daemon; 5: prompt b;
        6: answer b; 7: refuse_prompt b""",
    "two hosts take turns between two looks": """
        a: start sdk-py; 1: look 7; 2: prompt a; 3: answer a; b: resume a sdk-py; 4: prompt b; 5: fail b;
        6: prompt a; 7: answer a""",
    "a session goes to the background and exits there between two looks": """
        a: start cli; 1: look 0.5; 2: prompt a; x: spawn a; 3: answer a; b: background a; 4: exit b""",
    "an exit cuts off a subagent that waits for a child that it has resumed": """
        a: start cli; 1: prompt a; x: spawn a; y: spawn x; 2: stop y; 3: send_message y; 4: answer x; 5: exit a""",
    "a move to the background is found again from its old side": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; b: background a; 3: answer x; 4: look 0.5;
        y: spawn_in_foreground b; 5: look 3; 6: mark x; 7: exit b""",
    "a session that was cleared twice is asked about after a restart": """
        a: start cli; 1: prompt a; 2: look 0; 3: answer a; 4: clear a; 5: look 0.1; 6: clear a; 7: exit a; 8: look 0;
        9: stop_daemon""",
    "a resumed session goes to the background at once": """
        a: start cli; 1: prompt a; x: spawn a; 2: exit a; b: resume a cli; c: background b; 3: prompt c""",
    "a resume follows a kill that a restarted watcher has just found": """
        a: start cli; 1: prompt a; 2: kill a; 3: stop_daemon; 4: start_daemon; b: resume a cli; 5: prompt b;
        6: start_shell b; 7: answer b""",
    "a second CLI's turn follows a kill that left a subagent": """
        a: start cli; 1: prompt a; 2: answer a; b: resume a cli; 3: prompt a; x: spawn a; 4: kill a; 5: prompt b;
        6: answer b""",
    "a mark falls between a killed process and a live one": """
        a: start cli; 1: prompt a; b: resume a cli; 2: kill a; 3: exit b; c: resume b sdk-py; 4: prompt c;
        5: mark c; 6: answer c; 7: exit c; d: resume c cli""",
    "another process's subagent ends beside an idle one": """
        a: start sdk-py; 1: prompt a; x: spawn a; 2: answer x; b: resume a cli; 3: stop_daemon; 4: send_message x;
        5: interrupt a; 6: start_daemon; 7: stop_daemon; 8: prompt b; 9: answer b""",
    "the daemon stops in the middle of a move to the background": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; 3: look 7; b: background a; 4: stop_daemon;
        5: start_daemon; 6: stop_daemon""",
    "a waiting subagent goes through a /clear and a move": """
        a: start cli; 1: prompt a; x: spawn a; y: spawn x; 2: answer x; 3: answer a; 4: clear a; b: background a""",
    "two terminals take turns after a third was killed": """
        a: start cli; 1: prompt a; 2: kill a; b: resume a cli; c: resume b cli; 3: prompt b; 4: answer b;
        5: refuse_prompt c; 6: prompt c""",
    "an idle second CLI closes just after the first is killed": """
        a: start cli; 1: prompt a; x: spawn a; b: resume a cli; 2: look 7; y: spawn x; 3: kill a; 4: exit b""",
    "a second CLI closes between a kill and a resume": """
        a: start cli; 1: prompt a; 2: answer a; b: resume a cli; 3: prompt a; 4: kill a; 5: exit b;
        c: resume b cli; 6: prompt c; 7: exit c""",
    "a restarted watcher finds a killed process that it has already judged": """
        a: start cli; 1: prompt a; 2: kill a; 3: look 0.1; 4: stop_daemon; b: resume a sdk-py; c: resume b cli;
        5: prompt c; 6: exit c""",
    "a mark falls in the lines of a process of another kind, which has exited": """
        a: start cli; 1: prompt a; b: resume a cli; 2: kill a; 3: exit b; c: resume b sdk-py; 4: prompt c;
        5: mark c; 6: answer c; 7: exit c; d: resume c cli; 8: prompt d""",
    "the totals of a /clear are all that is left to read of an id": """
        a: start cli; 1: prompt a; x: spawn a; 2: look 7; 3: fail a; 4: clear a; 5: answer x; 6: look 0;
        y: spawn a; 7: mark y; 8: exit a""",
    "a process comes and is cleared while a restarted watcher looks for missed ones": """
        a: start sdk-py; 1: stop_daemon; 2: prompt a; 3: interrupt a; 4: kill a; 5: start_daemon; b: resume a cli;
        6: prompt b; 7: mark b; 8: answer b; 9: clear b""",
    "a second CLI finishes its shell and exits unseen": """
        a: start cli; 1: prompt a; 2: fail a; b: resume a cli; 3: prompt b; 4: start_shell b; 5: answer b;
        6: look 7; 7: end_shell b; 8: halt b; 9: exit b; 10: prompt a""",
    "an unseen process is cleared and sent to the background": """
        a: start sdk-py; 1: prompt a; 2: kill a; b: resume a cli; 3: clear b; c: background b; 4: prompt c;
        5: exit c""",
    "the daemon stops while an unseen process still owes its verdict": """
        a: start cli; 1: prompt a; 2: exit a; b: resume a cli; c: background b; 3: look 0.5; 4: stop_daemon""",
    "a /clear comes in the millisecond in which an earlier process is judged": """
        a: start cli; 1: prompt a; 2: kill a; b: resume a cli; 3: kill b; c: resume b cli; 4: look 0; 5: clear c;
        6: prompt c; 7: exit c""",
    "a question reads a missed process before the watcher has found it": """
        a: start cli; 1: mark a; 2: prompt a; 3: kill a; 4: stop_daemon; b: resume a sdk-py; 5: prompt b;
        6: exit b""",
    "the daemon stops while it owes a verdict on lines that are some seconds old": """
        a: start cli; 1: prompt a; 2: stall 7; 3: exit a; 4: stall 7; b: resume a cli; c: background b;
        5: look 0.5; 6: prompt c; 7: look 0; 8: stop_daemon""",
    "a session that was cleared, moved and killed is asked about after a restart": """
        a: start cli; 1: prompt a; 2: answer a; 3: clear a; b: background a; 4: prompt b; 5: kill b; 6: look 0.1;
        7: stop_daemon""",
    "a question comes upon the lines of a process that has only just started": """
        a: start cli; 1: prompt a; 2: mark a; 3: kill a; 4: stop_daemon; b: resume a cli; 5: prompt b; x: spawn b;
        6: answer x; 7: interrupt b""",
    "a subagent comes and goes between the listing of its folder and the reading of its session": """
        a: start cli; 1: prompt a; 2: interrupt a; 3: prompt a; 4: mark a; 5: stop_daemon; x: spawn_in_foreground a;
        6: interrupt a; 7: prompt a""",
    "a subagent is interrupted and resumed just before a move to the background": """
        a: start cli; 1: prompt a; x: spawn_in_foreground a; 2: interrupt a; 3: prompt a; 4: send_message x;
        5: halt a; b: background a""",
    "a session is forked before its first reply, which then comes": """
        a: start cli; 1: prompt a; b: fork a; 2: prompt b; 3: answer a""",
    "a session in the background is forked before its first reply there": """
        a: start cli; 1: prompt a; 2: answer a; b: background a; 3: prompt b; c: fork b; 4: prompt c; 5: answer b""",
    "a subagent is awaited while the process that took it over has yet to be read": """
        a: start cli; 1: prompt a; x: spawn a; 2: mark x; 3: look 0.5; 4: fail x; 5: interrupt a; b: background a""",
    "a question judges a missed process before the watcher has found it": """
        a: start cli; 1: prompt a; x: spawn a; 2: mark x; 3: kill a; 4: stop_daemon; b: resume a sdk-py; 5: prompt b;
        6: exit b; 7: stall 3""",
    "a successor's record is read before the exit of a process that had been cleared": """
        a: start cli; 1: mark a; 2: mark a; 3: prompt a; 4: answer a; b: background a; 5: prompt b; 6: answer b;
        7: mark b; 8: mark b; 9: clear b; 10: mark b; c: background b""",
    "a session that was cleared and moved is forked": """
        a: start cli; 1: prompt a; x: spawn a; 2: interrupt a; 3: clear a; b: background a; 4: answer x; y: spawn b;
        c: fork b; 5: prompt c""",
    "a process is cleared twice over between two looks": """
        a: start cli; z: start cli; 1: mark a; 2: prompt a; 3: answer a; 4: clear a; b: background a; 5: stop_daemon;
        6: prompt b; 7: fail b; 8: clear b; 9: prompt b""",
    "an idle session is prompted just after the watchers open": """
        0: stay_away; a: start sdk-py; 1: prompt a; 2: interrupt a; 3: attach; 4: prompt a""",
    "a subagent and its child had ended before the watchers opened": """
        0: stay_away; a: start cli; 1: prompt a; x: spawn a; y: spawn x; 2: answer y; 3: answer x; 4: attach""",
    "a session is killed while the watchers first read it": """
        0: stay_away; a: start cli; 1: prompt a; x: spawn a; 2: attach; 3: kill a""",
    "the daemon stops as it first reads a /clear and a move": """
        s0: start cli; s3: prompt s0; s4: look 0.0; s7: stop_daemon; s9: spawn s0; s14: answer s0; s15: clear s0;
        s16: background s0; s18: start_daemon; s19: stop_daemon""",
    "a host is killed as its subagent starts, beside an idle one": """
        s3: start sdk-py; s4: prompt s3; s5: resume s3 sdk-py; s12: answer s3; s13: prompt s3; s14: spawn s3;
        s23: kill s3; s25: resume s5 cli; s26: prompt s25""",
    "a subagent's first run was before the watchers opened, and counts after a restart": """
        0: stay_away; s0: start cli; s1: prompt s0; s2: answer s0; s3: background s0; s4: prompt s3;
        s10: spawn s3; s12: answer s10; 1: attach; s14: send_message s10; s15: answer s10; s24: look 0.1;
        s25: exit s3; s26: stop_daemon""",
    "a second CLI closes while the first waits for a subagent": """
        s0: start cli; s1: prompt s0; s4: spawn s0; s5: answer s0; s6: resume s0 cli; s7: exit s6; s23: fail s4;
        s24: answer s0; s26: exit s0""",
    "a lost subagent fails under another entrypoint": """
        s0: start cli; s1: prompt s0; s2: spawn_in_foreground s0; s8: kill s0; s9: resume s0 sdk-py;
        s10: prompt s9; s14: send_message s2; s15: fail s2; s17: resume s9 cli; s23: prompt s17""",
    "a subagent that had a child is resumed twice by a later process": """
        s0: start cli; s3: prompt s0; s5: spawn s0; s11: spawn s5; s12: exit s0; s18: resume s0 sdk-py;
        s20: prompt s18; s22: send_message s5; s24: halt s5; s25: send_message s5""",
    "a host takes over the lines of another, whose past is history": """
        0: stay_away; s0: start cli; s1: prompt s0; s5: exit s0; s6: resume s0 cli; s7: resume s6 sdk-py;
        s9: kill s6; s11: exit s7; s12: resume s7 sdk-py; s13: prompt s12; s14: answer s12;
        s15: resume s12 sdk-py; 1: attach; s16: prompt s15; s19: look 7.0; s23: answer s15; s25: prompt s12;
        s26: answer s12; s31: prompt s15""",
    "a session that began with a clear is resumed while the daemon is down": """
        s0: start cli; s1: prompt s0; s2: mark s0; s4: mark s0; s5: answer s0; s6: clear s0; s7: mark s0;
        s8: clear s0; s9: kill s0; s10: look 0.1; s11: stop_daemon; s12: resume s0 cli; s15: prompt s12;
        s20: exit s12""",
    "a second prompt joins a stretch whose subagent then goes to the background": """
        a: start cli; 1: prompt a; x: spawn a; 2: fail a; 3: prompt a; 4: answer a; b: background a""",
    "a subagent's child comes and goes after a move to the background": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; b: background a; y: spawn x; 3: answer x; 4: fail y""",
    "a subagent is launched after a move and a branch": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; b: background a; 3: refuse_prompt b; 4: branch b;
        5: answer x; y: spawn b; 6: answer y""",
    "a subagent is resumed after a move to the background": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; b: background a; 3: answer x; 4: send_message x""",
    "a second run goes to a branch and comes back": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer x; 3: send_message x; 4: answer a; 5: branch a;
        6: switch_back a; 7: kill a""",
    "a process carries a plan out and goes back to where it was made": """
        0: stay_away; a: start cli; 1: prompt a; 2: attach; 3: accept_plan a; 4: answer a; 5: switch_back a""",
    "a subagent has yet to write after a /resume": """
        a: start cli; 1: prompt a; 2: accept_plan a; x: spawn a; 3: answer a; 4: switch_back a""",
    "a shell from before a /clear ends just after a turn": """
        a: start cli; 1: prompt a; 2: start_shell a; 3: answer a; 4: clear a; 5: prompt a; 6: fail a; 7: end_shell a;
        8: answer a""",
    "a prompt comes while a subagent runs, and then a kill": """
        a: start sdk-py; 1: prompt a; x: spawn a; 2: fail a; 3: prompt a; 4: kill a""",
    "a branch is prompted and left between two looks": """
        a: start cli; 1: prompt a; 2: fail a; 3: look 3; 4: branch a; 5: prompt a; 6: interrupt a; b: background a""",
    "an answer is written after the prompt of a second CLI that nobody saw": """
        a: start cli; 1: prompt a; 2: fail a; b: resume a cli; 3: prompt a; 4: prompt b; 5: answer a; 6: exit b""",
    "a plan is accepted while a restarted watcher reads its subagents": """
        a: start cli; 1: prompt a; 2: mark a; 3: stop_daemon; x: spawn a; 4: look 7; y: spawn x; 5: start_daemon;
        z: spawn y; 6: accept_plan a""",
    "a kill is noticed only after a later process has been and cleared": """
        a: start sdk-py; 1: look 0.0; 2: mark a; 3: prompt a; 4: kill a; b: resume a cli; 5: mark b; 6: clear b """,
    "an exit is noticed only after a later process has come and gone": """
        a: start cli; 1: clear a; b: background a; 2: look 0.0; 3: exit b; c: resume a cli; 4: mark c; 5: mark c;
        6: mark c; 7: prompt c; 8: mark c; 9: exit c; d: resume c cli; 10: mark d; 11: exit d """,
    "a process that was found dead writes no later prompt": """
        a: start cli; 1: prompt a; 2: answer a; 3: kill a; b: resume a cli; 4: prompt b; 5: kill b; c: resume b cli;
        6: look 0.0; 7: mark c; 8: prompt c; 9: answer c; d: background c """,
    "a watcher reads the next prompt's status before its first look": """
        1: stay_away; a: start cli; 2: refuse_prompt a; 3: attach; 4: stop_daemon; 5: prompt a; 6: start_monitor a;
        7: mark a; 8: fail a """,
    "a restarted daemon is asked about a second run that ended long before": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer x; 3: send_message x; 4: look 7.0; 5: kill a; 6: look 7.0;
        b: start sdk-py; 7: look 0.1; 8: stop_daemon""",
}


@pytest.mark.parametrize("seed", [0, 3], ids=["quick", "slow machine"])
@pytest.mark.parametrize("name", HISTORIES)
def test_every_way_of_asking_gives_the_true_endings(name, seed):
    _, error = attempt(seed, map(Step.parse, HISTORIES[name].split(";")), all_of_them=True)
    if error:
        raise error
