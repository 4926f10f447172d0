"""Shrunk histories in which subwatch must guess whose work is whose. Each fails if some guard is taken away."""

import pytest

from tests.agreement.steps import Step
from tests.agreement.test_any_history import attempt
from tests.systems import needs_posix

# A wrong guess is made, and must not be confirmed.
DOUBTED = {
    "a second terminal exits after the first was killed between turns": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; b: resume a cli; 3: prompt a; y: spawn a; 4: interrupt a;
        5: kill a; 6: prompt b; 7: look 0.5; 8: exit b""",
    "a lost subagent is resumed, and goes on with a plan that an onlooker has hidden": """
        a: start cli; 1: prompt a; x: spawn a; 2: kill a; b: resume a cli; c: resume b cli; 3: prompt b;
        4: send_message x; 5: prompt c; 6: accept_plan b; 7: stop x""",
    "a second branch copies the notice that shows where a subagent went": """
        a: start cli; 1: prompt a; 2: interrupt a; 3: clear a; b: resume a cli; 4: switch_back b; 5: prompt b;
        x: spawn b; 6: fail b; 7: switch_back b; 8: branch b; 9: answer x; 10: halt b; 11: branch b""",
    "a subagent ends in a session that the watcher did not see its terminal enter": """
        1: stay_away; a: start cli; 2: prompt a; 3: interrupt a; 4: branch a; 5: exit a; b: resume a cli; 6: prompt b;
        7: attach; x: spawn b; 8: fail b; 9: switch_back b; 10: branch b; 11: answer x; 12: halt b; 13: branch b""",
    "a child is halted in another folder, after switches that we have not traced": """
        a: start cli; 1: prompt a; 2: accept_plan a; x: spawn a; 3: answer a; 4: switch_back a; 5: branch a;
        b: resume a cli; y: spawn x; 6: switch_back a; 7: halt y; 8: switch_back a; 9: answer x; 10: prompt b""",
    "a shell that may have been an onlooker's ends after the next stretch": """
        a: start sdk-py; 1: prompt a; b: resume a sdk-py; 2: start_shell a; 3: fail a; 4: look 7; 5: kill b;
        6: prompt a; 7: answer a; 8: end_shell a; 9: answer a""",
    "a child is halted in a folder that its branch does not read": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; 3: branch a; b: resume a cli; y: spawn x;
        4: switch_back a; 5: halt y; 6: answer x; 7: prompt b""",
    "a second terminal prompts over the turn of one that was killed, and exits": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; b: resume a cli; 3: prompt a; y: spawn a; 4: kill a;
        5: prompt b; 6: look 0.5; 7: exit b""",
    "a prompt follows a subagent whose old end flag a branch has copied": """
        a: start cli; 1: prompt a; x: spawn a; 2: interrupt a; y: spawn x; 3: answer x; b: background a; 4: look 0.5;
        5: stop y; 6: switch_back b; 7: branch b; 8: prompt b""",
    "a child that was presumed lost answers ahead of its own child": """
        a: start cli; 1: prompt a; b: fork a; 2: prompt b; x: spawn b; c: resume b cli; 3: prompt c; y: spawn x;
        z: spawn y; 4: kill c; 5: fail b; 6: branch b; 7: look 0.5; 8: answer y""",
    "a parent's answer rests on a child that was only presumed to have ended": """
        a: start cli; 1: prompt a; 2: answer a; b: resume a cli; 3: prompt b; x: spawn b; y: spawn x; z: spawn y;
        4: answer x; 5: prompt a; 6: answer a; 7: answer y; 8: exit b""",
    "a subagent is interrupted by a move, after a round trip through a busy session": """
        a: start cli; b: start sdk-py; 1: prompt a; x: spawn a; 2: prompt b; 3: answer a; 4: switch_back a;
        5: switch_back a; c: background a""",
    "a host answers a shell's notice after an onlooker was killed": """
        a: start sdk-py; 1: prompt a; b: resume a sdk-py; 2: start_shell a; 3: fail a; 4: kill b; 5: end_shell a;
        6: answer a; 7: exit a""",
    "a terminal exits with a shell, beside one that has compacted": """
        a: start cli; 1: prompt a; 2: answer a; b: resume a cli; 3: paste a 30000; 4: compact b; 5: start_shell a;
        6: answer a; 7: exit a""",
    "an onlooker goes to the background while another's subagent runs": """
        a: start cli; 1: prompt a; 2: halt a; b: resume a cli; 3: prompt a; x: spawn a; 4: fail a; c: background b;
        5: prompt a; 6: answer x; 7: exit a""",
    "a third terminal answers while the second's subagent runs": """
        a: start cli; 1: prompt a; 2: exit a; b: resume a cli; 3: prompt b; x: spawn b; c: resume b cli;
        4: prompt c; 5: answer x; 6: answer c; 7: exit b""",
    "a subagent that came back is stopped after an onlooker has left": """
        1: stay_away; a: start cli; 2: prompt a; 3: accept_plan a; x: spawn a; 4: interrupt a; b: background a;
        5: switch_back b; 6: attach; c: resume b cli; 7: switch_back c; 8: stop x; 9: exit b""",
    "a subagent goes to the background from a session that it was brought back to": """
        1: stay_away; a: start sdk-py; 2: prompt a; 3: exit a; b: resume a cli; c: background b; 4: switch_back c;
        5: prompt c; d: fork a; 6: attach; 7: prompt d; x: spawn c; 8: answer c; 9: switch_back c; e: background c""",
    "a fork resumes its original just after that has moved": """
        1: stay_away; a: start cli; 2: clear a; b: fork a; 3: attach; c: background a; 4: switch_back b;
        5: prompt b; 6: stop_daemon""",
    "an onlooker's branch comes just before a subagent is stopped": """
        a: start cli; 1: look 0.1; 2: paste a 30000; b: resume a cli; 3: answer a; 4: prompt a; x: spawn a;
        5: branch b; 6: stop x; 7: fail a; 8: exit a""",
    "two hosts take turns, and the one with a subagent is killed": """
        a: start sdk-py; 1: prompt a; x: spawn a; b: resume a sdk-py; 2: prompt b; 3: answer a; 4: prompt a;
        5: answer a; 6: prompt a; 7: kill a""",
    "a terminal exits with a subagent, in a session that another has compacted": """
        a: start cli; 1: prompt a; 2: answer a; b: start cli; 3: switch_back b; 4: prompt b; x: spawn b;
        5: compact a; 6: halt b; 7: exit b""",
    "a killed terminal is taken for the one that has a subagent": """
        a: start cli; 1: prompt a; b: resume a cli; 2: prompt b; 3: look 0.0; 4: kill b; x: spawn a; 5: answer a;
        6: prompt a; 7: answer x; 8: look 0.1; 9: answer a""",
    "a subagent is noted as lost only by a much later process": """
        1: stay_away; a: start cli; 2: prompt a; 3: exit a; b: resume a cli; 4: exit b; c: resume b sdk-py;
        d: resume c sdk-py; e: resume d cli; 5: prompt e; x: spawn e; 6: attach; 7: answer e; 8: prompt c;
        9: prompt e; 10: answer e; 11: prompt e; 12: fail e; 13: exit e; f: resume e cli""",
    "a fork's prompt makes its original look like the copy": """
        a: start cli; 1: paste a 30000; x: spawn a; 2: interrupt a; 3: clear a; 4: prompt a; 5: interrupt a;
        6: prompt a; b: fork a; 7: prompt b; 8: interrupt a""",
    "a stopped subagent's second run goes on through a plan": """
        a: start cli; 1: prompt a; x: spawn a; 2: start_shell a; b: resume a cli; 3: stop x; 4: send_message x;
        5: accept_plan a; y: spawn a; 6: prompt b; 7: answer y; 8: look 0.0; 9: stop_daemon; 10: look 3.0;
        z: spawn x""",
    "a prompt overtakes another terminal's open turn": """
        a: start cli; 1: clear a; b: resume a cli; 2: prompt a; x: spawn a; 3: prompt b; 4: answer x; 5: answer b;
        6: exit a""",
    "a child is launched between two unseen switches": """
        1: stay_away; a: start cli; 2: clear a; b: fork a; 3: prompt b; x: spawn b; 4: fail b; 5: clear a;
        6: attach; c: background a; 7: switch_back b; y: spawn x; 8: switch_back b""",
    "another entrypoint resumes a subagent beside a busy terminal": """
        a: start cli; 1: prompt a; b: resume a cli; 2: prompt b; x: spawn_in_foreground b; 3: exit b;
        c: resume b sdk-py; 4: prompt c; 5: send_message x; 6: stop x""",
    "two terminals' lines cross in history that a fork has copied": """
        a: start cli; 1: prompt a; b: resume a sdk-py; 2: kill b; c: fork a; 3: prompt c; 4: kill c;
        d: resume b sdk-py; e: resume d cli; 5: prompt e; 6: fail e; 7: interrupt a; 8: branch a""",
    "two later terminals both go on from an overtaken line": """
        a: start cli; 1: prompt a; b: resume a cli; c: resume b cli; 2: paste b 30000; 3: answer b; 4: clear b;
        5: prompt c; 6: answer c; 7: fail a; 8: clear a""",
    "a restarted daemon does not make the guess that split a run": """
        1: stay_away; a: start cli; 2: prompt a; b: resume a cli; 3: prompt b; x: spawn a; 4: kill b; 5: attach;
        6: answer x; 7: look 0.1; 8: stop_daemon""",
    "a child is resumed after a move that seemed to take nothing": """
        a: start cli; b: start cli; 1: prompt a; 2: prompt b; 3: answer b; 4: look 0.1; 5: switch_back b;
        6: prompt b; x: spawn b; 7: answer b; 8: switch_back b; y: spawn x; c: background b; 9: answer y;
        10: send_message y""",
    "a host exits with a second shell after an onlooker was killed": """
        a: start sdk-py; 1: prompt a; b: resume a sdk-py; 2: start_shell a; 3: start_shell a; 4: fail a; 5: kill b;
        6: end_shell a; 7: answer a; 8: exit a""",
    "a subagent seems to move with a process that is then killed": """
        a: start cli; 1: clear a; b: fork a; 2: prompt b; x: spawn b; 3: fail b; c: background a; 4: switch_back b;
        y: spawn x; 5: switch_back b; 6: kill c""",
    "a prompt is turned away while its host has a subagent and company": """
        a: start sdk-py; 1: prompt a; x: spawn a; 2: answer a; b: resume a sdk-py; 3: refuse_prompt a; 4: prompt b;
        5: kill a""",
    "a shell that was presumed lost still holds its stretch": """
        a: start cli; 1: prompt a; b: resume a cli; 2: prompt b; 3: look 0.0; 4: kill b; 5: start_shell a;
        x: spawn a; 6: look 0.0; 7: answer a; 8: prompt a; 9: answer x; 10: answer a""",
    "a subagent that was presumed lost in a branch takes in later prompts": """
        a: start cli; 1: prompt a; b: resume a sdk-py; x: spawn a; 2: halt a; 3: prompt b; 4: branch a;
        5: answer x; 6: answer a; 7: prompt a; 8: interrupt a; 9: prompt a; 10: answer a""",
    "a terminal brings a subagent into a host's session": """
        a: start sdk-py; 1: prompt a; b: start cli; 2: prompt b; x: spawn b; 3: answer b; 4: switch_back b;
        5: prompt b; 6: interrupt b; 7: exit b""",
    "a branch that was not traced has only the end of a subagent's run": """
        1: stay_away; a: start cli; 2: prompt a; b: resume a sdk-py; x: spawn a; 3: halt a; y: spawn x; 4: prompt b;
        5: branch a; 6: answer x; 7: attach; 8: answer y; 9: answer x; 10: exit a""",
    "a subagent works on where it was, after an onlooker's move": """
        a: start cli; 1: refuse_prompt a; b: resume a cli; 2: prompt a; x: spawn a; 3: answer a; c: background b;
        4: prompt c; 5: answer x; 6: kill a; 7: answer c""",
    "a shell that was presumed lost ends after the last answer": """
        a: start cli; 1: prompt a; b: resume a cli; 2: prompt b; 3: look 0.0; 4: kill b; 5: start_shell a;
        x: spawn a; 6: look 0.0; 7: answer a; 8: prompt a; 9: answer x; 10: answer a; 11: end_shell a""",
    "a branch has copied a subagent that is at work": """
        a: start cli; 1: prompt a; x: spawn a; b: resume a sdk-py; 2: halt a; 3: prompt b; 4: branch a;
        5: prompt a; 6: interrupt a; 7: prompt a""",
    "a shell that was presumed lost ends between two prompts": """
        a: start sdk-py; 1: prompt a; b: resume a sdk-py; 2: start_shell a; 3: fail a; 4: prompt b; 5: kill b;
        6: prompt a; 7: answer a; 8: end_shell a; 9: answer a; 10: prompt a; 11: exit a""",
    "an onlooker's totals make an interrupt look like an exit": """
        a: start sdk-py; 1: prompt a; 2: exit a; b: resume a sdk-py; 3: prompt b; c: resume b cli; d: start cli;
        4: prompt d; x: spawn b; 5: switch_back c; 6: interrupt b; 7: exit b""",
    "an onlooker moves and then branches while another's subagent runs": """
        a: start cli; 1: refuse_prompt a; b: resume a cli; 2: prompt a; x: spawn a; 3: answer a; c: background b;
        4: prompt c; 5: answer x; 6: kill a; 7: answer c; 8: branch c""",
    "a monitor goes to a branch whose totals were put down to a host": """
        a: start cli; 1: prompt a; b: resume a sdk-py; x: spawn a; 2: start_monitor a; 3: halt a; 4: prompt b;
        5: branch a; 6: answer x; 7: answer a; 8: monitor_event a; 9: fail a""",
    "a fork and its original both branch while subagents run": """
        a: start cli; 1: prompt a; x: spawn a; y: spawn x; 2: answer a; 3: branch a; b: fork a; z: spawn y; 4: prompt b;
        5: branch a; 6: refuse_prompt a; 7: switch_back a; 8: answer b; 9: branch b; 10: answer z; 11: clear a""",
    "an onlooker moves and branches, and a subagent ends where it was": """
        a: start cli; 1: clear a; b: resume a cli; 2: prompt a; x: spawn a; 3: answer a; c: background b;
        4: prompt c; 5: answer x; 6: kill a; 7: answer c; 8: branch c""",
    "an onlooker moves and branches, and a subagent launches a child where it was": """
        a: start cli; 1: clear a; b: resume a cli; 2: prompt a; x: spawn a; 3: answer a; c: background b;
        4: prompt c; y: spawn x; 5: answer x; 6: kill a; 7: answer c; 8: branch c""",
    "a prompt follows a branch that was not traced": """
        a: start cli; 1: prompt a; b: resume a sdk-py; x: spawn a; 2: start_monitor a; 3: halt a; 4: prompt b;
        5: branch a; 6: prompt a; 7: answer x; 8: answer a""",
    "an onlooker's totals come before an interrupt and a prompt": """
        a: start sdk-py; 1: prompt a; 2: exit a; b: resume a sdk-py; 3: prompt b; c: resume b cli; d: start cli;
        4: prompt d; x: spawn b; 5: switch_back c; 6: interrupt b; 7: refuse_prompt b; 8: exit b""",
    "a branch takes over a verdict that its original had only presumed": """
        a: start cli; 1: prompt a; b: resume a sdk-py; x: spawn a; 2: halt a; 3: prompt b; 4: branch a; 5: answer x;
        6: answer a; 7: prompt a; 8: interrupt a; 9: kill a""",
    "a prompt fails in an empty session that a subagent passes through": """
        a: start cli; 1: clear a; 2: clear a; 3: prompt a; x: spawn a; 4: answer a; 5: switch_back a; 6: prompt a;
        7: fail a; 8: switch_back a""",
    "a second host comes while a monitor holds the first one's stretch": """
        a: start sdk-py; 1: prompt a; 2: start_monitor a; 3: fail a; b: resume a sdk-py""",
    "two plans number a subagent's run differently, after an unseen round trip": """
        1: stay_away; a: start cli; 2: prompt a; x: spawn a; 3: answer a; 4: branch a; 5: switch_back a;
        6: prompt a; 7: accept_plan a; 8: attach; 9: answer x; 10: accept_plan a""",
    "a switch is dated before the subagent that it took along": """
        1: stay_away; a: start sdk-py; 2: prompt a; 3: exit a; b: resume a cli; c: background b; 4: switch_back c;
        5: prompt c; d: fork a; 6: attach; 7: prompt d; x: spawn c; 8: answer c; 9: read x 30000; 10: switch_back c;
        e: background c""",
    "a terminal that is seen to exit had switched twice unseen": """
        a: start cli; 1: prompt a; x: spawn a; 2: interrupt a; b: background a; 3: look 0.0; 4: switch_back b;
        5: branch b; c: background b; 6: answer x""",
    "a subagent that comes back is taken from the stretch that launched it": """
        a: start cli; 1: prompt a; b: resume a sdk-py; x: spawn a; 2: halt a; 3: prompt b; 4: branch a;
        5: answer x; 6: send_message x; 7: interrupt a; 8: switch_back a""",
    "a prompt fails in a branch of a session that a subagent passes through": """
        a: start cli; 1: clear a; 2: clear a; 3: prompt a; x: spawn a; 4: answer a; 5: switch_back a; 6: branch a;
        7: prompt a; 8: fail a; 9: switch_back a""",
    "a prompt is interrupted in a branch to which a subagent has come unseen": """
        a: start cli; 1: clear a; 2: clear a; 3: prompt a; x: spawn a; 4: answer a; 5: switch_back a; 6: branch a;
        7: prompt a; 8: interrupt a; 9: prompt a""",
    "an onlooker compacts while a monitor holds the stretch": """
        a: start sdk-py; 1: prompt a; 2: start_monitor a; 3: answer a; b: resume a sdk-py; 4: compact b""",
    "a plan that was not traced has brought a shell": """
        a: start cli; 1: prompt a; b: resume a cli; 2: prompt b; 3: start_shell a; 4: accept_plan a; x: spawn a;
        5: answer a; 6: prompt a; 7: answer x; 8: answer a""",
    "a child is taken for that of a terminal that has moved to the background": """
        1: stay_away; a: start cli; 2: clear a; b: fork a; 3: prompt b; x: spawn b; 4: fail b; 5: clear a;
        6: clear b; 7: attach; c: background a; 8: switch_back b; y: spawn x; 9: switch_back b""",
    "a terminal is seen to leave a branch to which a subagent had come unseen": """
        a: start cli; 1: clear a; 2: clear a; 3: prompt a; x: spawn a; 4: answer a; 5: switch_back a; 6: branch a;
        7: prompt a; 8: look 0.0; 9: fail a; 10: switch_back a; 11: switch_back a""",
    "both sides of a move that was not traced read one answer": """
        1: stay_away; a: start cli; 2: prompt a; b: resume a cli; x: spawn a; y: spawn x; 3: prompt b; 4: answer x;
        5: fail a; c: background a; 6: attach; 7: answer y""",
    "a second run's notice is delivered where only the first began": """
        a: start cli; 1: prompt a; b: resume a sdk-py; x: spawn a; 2: halt a; 3: prompt b; 4: branch a; 5: answer x;
        6: send_message x; 7: answer x; 8: interrupt a; 9: switch_back a; 10: prompt a """,
    "a second run's stop is delivered where only the first began": """
        a: start cli; 1: prompt a; b: resume a sdk-py; x: spawn a; 2: halt a; 3: prompt b; 4: branch a; 5: answer x;
        6: send_message x; 7: stop x; 8: interrupt a; 9: switch_back a; 10: prompt a """,
    "a child is launched between two unseen switches, and goes to the background": """
        a: start cli; 1: prompt a; 2: halt a; b: fork a; 3: prompt b; x: spawn b; 4: fail b; 5: switch_back a;
        c: background a; 6: switch_back b; 7: look 0.0; y: spawn x; 8: switch_back b; d: background b""",
    "a lost subagent is resumed, and goes through two plans beside another terminal": """
        a: start cli; 1: prompt a; x: spawn a; 2: kill a; b: resume a cli; c: resume b cli; 3: prompt b;
        4: send_message x; 5: prompt c; 6: accept_plan b; 7: work x; 8: accept_plan b; 9: stop x""",
    "a terminal's exit is noticed after another's prompt": """
        1: stay_away; a: start cli; 2: prompt a; 3: exit a; b: fork a; c: resume a cli; 4: attach; 5: switch_back b;
        6: exit c; 7: prompt b; 8: stop_daemon""",
    "a terminal's exit is noticed before another's switch to its session": """
        1: stay_away; a: start cli; 2: prompt a; 3: exit a; b: fork a; c: resume a cli; 4: attach; 5: switch_back b;
        6: prompt b; 7: exit c; 8: stop_daemon""",
    "a branch that a host has hidden takes its subagent on to a plan": """
        a: start cli; 1: prompt a; b: resume a sdk-py; x: spawn a; 2: start_monitor a; 3: halt a; 4: prompt b;
        5: branch a; 6: prompt a; 7: accept_plan a; 8: answer x; 9: answer a""",
    "a host's interrupt follows the totals of a terminal that had only looked in": """
        a: start sdk-py; 1: prompt a; 2: exit a; b: resume a sdk-py; 3: prompt b; c: resume b cli; d: start cli;
        4: prompt d; x: spawn b; 5: switch_back c; 6: switch_back c; 7: interrupt b; e: background c; 8: exit b""",
    "a subagent is stopped after an onlooker has exited, and its own process is then killed": """
        a: start cli; 1: prompt a; x: spawn a; 2: accept_plan a; b: resume a sdk-py; 3: exit b; 4: stop x;
        5: kill a""",
    "a lost subagent is resumed, and taken to an older session": """
        a: start cli; 1: prompt a; 2: accept_plan a; x: spawn a; 3: kill a; b: resume a cli; c: resume b cli;
        4: prompt b; 5: send_message x; 6: answer b; 7: prompt c; 8: switch_back b; 9: stop x""",
    "a plan takes a subagent that came by a branch which we have not found": """
        a: start cli; 1: prompt a; b: resume a sdk-py; x: spawn a; 2: start_shell a; 3: halt a; 4: prompt b;
        5: branch a; 6: prompt a; 7: work x; 8: accept_plan a; 9: answer x; 10: answer a""",
    "a plan is accepted in a session to which work came back, and from which it left unseen": """
        a: start cli; 1: prompt a; x: spawn a; 2: halt a; b: background a; 3: switch_back b; 4: branch b;
        5: answer x; c: resume a cli; 6: prompt c; 7: accept_plan c""",
    "a subagent is launched beside a second terminal, just before a /clear": """
        a: start cli; 1: prompt a; 2: look 0.0; 3: start_shell a; b: resume a cli; 4: prompt b; x: spawn a;
        5: answer a; 6: clear a; 7: prompt a; 8: answer x; 9: answer a""",
    "another terminal's /clear follows a kill, and the subagent is later taken there": """
        a: start cli; 1: prompt a; x: spawn a; 2: kill a; c: start cli; 3: clear c; b: resume a cli; 4: stop_daemon;
        5: prompt b; 6: send_message x; 7: answer b; 8: switch_back b; 9: stop x""",
}

# A wrong guess is made, and must leave no wait hanging.
AWAITED = {
    "a subagent in the background launches a child after a /clear, and goes home": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; b: background a; 3: clear b; y: spawn x; 4: halt y;
        5: switch_back b; 6: fail x; 7: answer b; 8: switch_back b""",
    "a host exits with a monitor, beside one that started just after its prompt": """
        a: start sdk-py; 1: prompt a; b: resume a sdk-py; 2: start_monitor a; 3: exit a; 4: compact b""",
    "an onlooker goes to the background as another hears from its shell": """
        a: start cli; 1: prompt a; 2: start_shell a; b: resume a cli; 3: interrupt a; 4: branch a; 5: switch_back a;
        6: end_shell a; c: background b; 7: exit a""",
    "a terminal exits with a subagent, and an idle one stays": """
        a: start cli; 1: clear a; b: resume a cli; 2: prompt a; x: spawn a; 3: prompt b; 4: answer b; 5: exit a""",
    "a shell goes to a branch with another's subagent": """
        a: start cli; 1: prompt a; b: fork a; 2: switch_back b; 3: prompt b; x: spawn a; 4: exit a;
        5: start_shell b; 6: fail b; 7: branch b""",
    "a child is lost with its process, and an idle terminal stays": """
        a: start cli; 1: prompt a; 2: answer a; b: background a; 3: prompt b; x: spawn b; c: resume b cli;
        4: prompt c; y: spawn x; 5: kill b; 6: answer c""",
    "a host that had a monitor exits, and the other is prompted": """
        a: start sdk-py; 1: prompt a; 2: start_monitor a; b: resume a sdk-py; x: spawn a; 3: exit a; 4: prompt b;
        5: answer b""",
    "an onlooker's branch takes no later run along": """
        a: start cli; 1: prompt a; x: spawn a; b: resume a sdk-py; 2: prompt b; 3: fail x; c: resume b cli;
        4: branch c; 5: send_message x; 6: start_shell b; 7: kill b; 8: look 0.5; 9: exit a""",
    "another terminal's idle status seems to end a monitor": """
        a: start sdk-py; 1: prompt a; b: resume a cli; 2: prompt b; 3: start_monitor b; x: spawn b; 4: mark x;
        5: kill a; 6: answer x; 7: interrupt b; c: resume b cli; 8: prompt c; 9: answer c; 10: stop_daemon;
        11: paste b 30000; 12: answer b""",
    "a subagent comes back to a session that another terminal has left": """
        a: start cli; 1: refuse_prompt a; b: resume a cli; 2: branch b; 3: prompt b; x: spawn b; c: background a;
        4: halt b; 5: switch_back b; 6: answer x; 7: exit b""",
    "a branch takes a child that began before its stretch": """
        a: start cli; 1: stop_daemon; 2: prompt a; b: resume a cli; c: resume b cli; 3: look 3.0; 4: prompt c;
        x: spawn a; 5: kill c; 6: start_daemon; y: spawn x; 7: halt a; d: resume c cli; 8: branch d; 9: exit a""",
    "two watchers differ on what a plan took along": """
        a: start cli; 1: prompt a; 2: answer a; b: resume a cli; 3: prompt b; x: spawn_in_foreground b;
        4: prompt a; 5: look 3.0; 6: accept_plan a; 7: exit b; c: resume b sdk-py; 8: kill a""",
    "work leaves one session twice, with no line in between": """
        a: start cli; 1: prompt a; x: spawn_in_foreground a; b: fork a; 2: switch_back b; y: spawn x; 3: prompt b;
        z: spawn b; w: spawn z; v: spawn y; 4: answer b; 5: clear b; 6: clear b; 7: switch_back b; 8: break_off v;
        9: exit a; 10: answer w; 11: exit b""",
    "each side of a plan sees its stretch begin at a different line": """
        a: start cli; 1: paste a 5000000; b: resume a cli; 2: prompt b; 3: answer a; 4: look 3.0; 5: prompt a;
        6: answer a; 7: clear a; 8: look 0.5; 9: accept_plan b; 10: exit b""",
    "a host resumes a session and is never prompted": """
        a: start sdk-py; 1: prompt a; b: resume a sdk-py; 2: look 0.1; 3: kill a""",
    "a parent awaits a child that was lost with its process": """
        a: start cli; 1: prompt a; 2: start_shell a; 3: answer a; b: resume a cli; 4: prompt b; x: spawn b;
        y: spawn x; 5: answer x; 6: prompt a; 7: answer a; 8: exit b""",
    "a line has the very time at which its subagent was presumed lost": """
        a: start cli; 1: stop_daemon; 2: prompt a; b: resume a cli; c: resume b cli; 3: look 3.0; 4: prompt c;
        x: spawn a; 5: kill c; 6: start_daemon; y: spawn x; 7: look 7.0; 8: exit a; 9: branch b""",
    "a stretch goes to a branch and back, and is known by another line there": """
        a: start cli; 1: stop_daemon; 2: prompt a; b: resume a cli; c: resume b cli; 3: look 3.0; 4: prompt c;
        5: kill c; 6: start_daemon; x: spawn a; d: resume c cli; 7: branch d; 8: exit a; 9: prompt d; 10: answer d;
        11: switch_back d""",
    "a terminal resumes a session whose last exit is noticed late": """
        a: start cli; 1: prompt a; b: fork a; 2: switch_back b; 3: prompt b; x: spawn b; y: spawn x; 4: answer b;
        5: clear b; 6: switch_back b; 7: look 0.0; 8: refuse_prompt b; 9: exit a; 10: answer y; c: resume b cli;
        11: exit b""",
    "an interrupt is all that follows a forked prompt": """
        a: start cli; 1: prompt a; b: fork a; 2: prompt b; 3: kill b; 4: interrupt a""",
    "a live terminal is on a session to which no line shows that work was brought": """
        a: start cli; 1: prompt a; 2: answer a; 3: branch a; 4: branch a; 5: prompt a; x: spawn a; b: resume a cli;
        6: interrupt a; 7: switch_back a; 8: exit a; 9: switch_back b""",
    "a killed host's subagent is taken for that of an idle one": """
        a: start sdk-py; 1: prompt a; x: spawn a; 2: answer a; b: resume a sdk-py; 3: answer x; 4: send_message x;
        5: prompt b; 6: kill a; 7: answer b""",
    "a subagent comes back from the background, and is branched twice": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; b: background a; 3: switch_back b; 4: branch b;
        5: branch b; 6: answer x; 7: interrupt b; 8: switch_back b""",
    "a subagent is resumed just after an onlooker's branch": """
        a: start cli; 1: prompt a; x: spawn a; y: spawn a; b: resume a sdk-py; 2: prompt b; 3: fail y;
        c: resume b cli; 4: branch c; 5: send_message y; 6: start_shell b; 7: kill b; 8: look 0.5; 9: exit a""",
    "a killed host's shell is taken for that of an idle one": """
        a: start sdk-py; 1: prompt a; x: spawn a; b: resume a sdk-py; 2: start_shell a; 3: prompt b; 4: answer x;
        5: kill a; 6: answer b""",
    "a shell is launched beside a subagent that stayed behind": """
        a: start cli; 1: refuse_prompt a; b: resume a cli; 2: prompt a; x: spawn a; 3: answer a; c: background b;
        4: prompt c; 5: start_shell c; 6: kill a; 7: answer c; 8: branch c""",
    "a terminal's shell outlasts a prompt to an onlooker": """
        a: start cli; 1: prompt a; 2: start_shell a; 3: answer a; b: resume a cli; 4: prompt b; 5: exit b;
        6: look 7.0; 7: prompt a; 8: answer a""",
    "a monitor goes to a branch with a subagent that has ended elsewhere": """
        a: start cli; 1: refuse_prompt a; b: resume a cli; 2: prompt a; x: spawn a; 3: answer a; c: background b;
        4: prompt c; 5: answer x; 6: kill a; 7: start_monitor c; 8: answer c; 9: branch c""",
    "a monitor goes to a branch with a subagent that the move did not link": """
        a: start cli; 1: refuse_prompt a; b: resume a cli; 2: prompt a; x: spawn a; 3: answer a; c: background b;
        4: prompt c; 5: prompt a; 6: answer x; 7: kill a; 8: start_monitor c; 9: answer c; 10: branch c""",
    "a stretch that was handed on wrote its last line before the switch": """
        a: start cli; 1: stop_daemon; 2: prompt a; b: resume a cli; c: resume b cli; 3: prompt c; x: spawn c;
        y: spawn a; 4: kill c; 5: start_daemon; 6: halt a; d: resume c cli; 7: work y; 8: branch d; 9: exit a""",
    "a subagent launches a child after an onlooker's /clear": """
        a: start cli; 1: prompt a; 2: answer a; b: resume a cli; 3: prompt b; x: spawn b; 4: clear a; y: spawn x;
        5: exit b""",
    "a crowded session is read again just as its files are checked": """
        1: stay_away; a: start cli; 2: prompt a; b: resume a sdk-py; c: resume b cli; 3: answer a;
        4: refuse_prompt c; 5: prompt a; 6: start_shell a; 7: answer a; 8: kill a; d: resume c cli; e: background d;
        9: switch_back e""",
    "a stretch comes back from a branch, and is joined to another's": """
        a: start cli; 1: stop_daemon; 2: prompt a; b: resume a cli; c: resume b cli; 3: look 3.0; 4: prompt c;
        5: refuse_prompt b; 6: kill c; 7: start_daemon; x: spawn a; d: resume c cli; 8: branch d; 9: exit a;
        10: prompt d; 11: answer d; 12: switch_back d""",
    "a plan that was not traced gets no reply": """
        a: start cli; 1: prompt a; b: resume a cli; 2: prompt b; 3: accept_plan b; c: resume b cli; 4: answer a;
        5: exit b""",
    "a stretch is joined to an onlooker's own in the session that it goes to": """
        a: start cli; 1: stop_daemon; 2: prompt a; b: resume a cli; c: resume b cli; 3: clear b; 4: look 3.0;
        5: prompt c; 6: refuse_prompt b; 7: kill c; 8: start_daemon; x: spawn a; d: resume c cli; 9: branch d;
        10: exit a; 11: switch_back d""",
    "a notice gets no reply in a branch that was not traced": """
        a: start cli; 1: prompt a; x: spawn a; b: resume a cli; 2: interrupt a; 3: branch a; 4: switch_back a;
        5: branch a; 6: stop x; 7: exit a; 8: switch_back b""",
    "a later terminal's note follows a notice that got no reply": """
        a: start cli; 1: prompt a; x: spawn a; 2: start_shell a; b: resume a cli; 3: interrupt a; 4: branch a;
        5: switch_back a; 6: branch a; 7: stop x; 8: exit a; 9: switch_back b""",
    "a host that came just after a monitor's launch is taken for its owner": """
        a: start sdk-py; 1: prompt a; 2: start_monitor a; b: resume a sdk-py; x: spawn a; 3: compact b; 4: exit a """,
    "a host that came just after a prompt is taken for the owner of its shell": """
        a: start sdk-py; 1: prompt a; b: resume a sdk-py; 2: start_shell a; 3: compact b; 4: exit a """,
    "work is cleared, and then goes to a session that had only just begun": """
        a: start cli; 1: prompt a; x: spawn a; b: start cli; 2: answer a; 3: paste b 30000; 4: clear a;
        5: switch_back a; c: start cli; 6: answer x; 7: fail a; 8: switch_back c; 9: answer b """,
    "a session with no reply is forked, and then compacted": """
        a: start cli; 1: prompt a; 2: interrupt a; b: fork a; 3: prompt b; 4: kill b; 5: compact a """,
    "another terminal has cleared just before the /clear that takes the work": """
        a: start cli; 1: prompt a; x: spawn a; b: start cli; 2: clear b; 3: answer a; 4: clear a; 5: switch_back a;
        c: start cli; 6: answer x; 7: fail a; 8: switch_back c""",
    "a session with no reply is forked, and only its totals show that it came first": """
        a: start cli; 1: prompt a; b: resume a cli; 2: interrupt a; c: fork a; 3: prompt c; 4: kill c; 5: compact a;
        6: clear a""",
    "another terminal has cleared its session a moment before the one with the subagent": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; b: start cli; 3: clear b; 4: clear a; 5: switch_back a;
        c: start cli; 6: answer x; 7: fail a; 8: switch_back c""",
    "a subagent comes to a session whose earlier process exited just before a /clear": """
        a: start cli; 1: prompt a; x: spawn a; y: spawn x; b: start cli; 2: clear b; 3: exit b; 4: answer a;
        5: clear a; 6: switch_back a; c: start cli; 7: answer x; 8: exit a; 9: switch_back c; 10: switch_back c""",
    "a notice stands in a session that began after the departure": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; 3: branch a; 4: switch_back a; 5: switch_back a;
        6: answer x; 7: send_message x; 8: accept_plan a; 9: answer x; 10: fail a""",
    "a branch writes totals that look like a third copy of those of a move": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; b: background a; 3: work x; 4: switch_back b;
        5: read x 30000; 6: branch b; 7: exit b; 8: look 7.0; c: resume a cli; 9: prompt c; 10: accept_plan c""",
    "a subagent launches a child in a resumed session, which a later process resumes too": """
        a: start cli; 1: prompt a; x: spawn a; b: start cli; 2: clear b; 3: exit b; 4: answer a; 5: clear a;
        6: switch_back a; c: start cli; y: spawn x; 7: exit a; 8: switch_back c; 9: switch_back c""",
    "a host starts just after the prompt of one that exits with a shell": """
        a: start sdk-py; 1: prompt a; b: resume a sdk-py; 2: start_shell a; c: resume b cli; 3: compact b;
        d: background c; 4: exit a""",
}

# The files tell what happened, though it looks like something else.
TOLD = {
    "two sessions read one failure of a child, and number its run differently": """
        a: start cli; 1: paste a 400000; x: spawn a; 2: answer a; 3: clear a; 4: switch_back a; b: background a;
        y: spawn x; 5: answer y; 6: send_message y; 7: clear b; 8: fail y""",
    "a child that is cut off in a second run does not spoil the first": """
        a: start sdk-py; 1: prompt a; x: spawn_in_foreground a; 2: answer x; 3: answer a; 4: kill a;
        b: resume a cli; 5: prompt b; 6: send_message x; y: spawn x; 7: exit b""",
    "a resume follows a move that a later process made": """
        a: start cli; 1: prompt a; 2: exit a; b: resume a sdk-py; 3: kill b; c: resume b cli; 4: exit c;
        d: resume c cli; e: background d; f: resume d cli; 5: prompt f; 6: exit f""",
    "two processes move one session, one after the other": """
        a: start cli; 1: prompt a; x: spawn a; 2: fail a; 3: branch a; b: background a; 4: stop x; c: resume a cli;
        d: background c""",
    "a subagent launches children after it has come back": """
        a: start cli; 1: paste a 400000; x: spawn a; 2: answer a; 3: clear a; 4: switch_back a; y: spawn x;
        5: fail y; z: spawn x""",
    "a process is killed as it is told of its shell's end": """
        a: start cli; 1: prompt a; 2: start_shell a; 3: answer a; 4: end_shell a; 5: kill a""",
    "a subagent's third run does not show that its second went on": """
        a: start cli; 1: prompt a; x: spawn a; 2: fail x; 3: send_message x; 4: exit a; b: fork a; 5: prompt b;
        6: answer b; c: resume a cli; 7: prompt c; 8: send_message x""",
    "a terminal's /clear takes no host's monitor along": """
        a: start sdk-py; 1: prompt a; 2: start_monitor a; 3: exit a; b: resume a cli; 4: clear b; 5: prompt b;
        6: answer b""",
    "a shell comes back to the middle one of three plans": """
        a: start cli; 1: clear a; b: background a; 2: prompt b; 3: accept_plan b; 4: accept_plan b; 5: start_shell b;
        6: answer b; 7: switch_back b; 8: prompt b""",
    "a later branch has copied the file of a subagent that ended in the background": """
        1: stay_away; a: start cli; 2: prompt a; x: spawn a; 3: interrupt a; b: background a; 4: exit b;
        c: resume a cli; 5: branch c; d: background c; 6: prompt d""",
    "a session is branched a second time": """
        a: start cli; 1: clear a; 2: branch a; 3: switch_back a; 4: exit a; b: resume a cli; 5: prompt b;
        x: spawn b; 6: answer b; 7: branch b; 8: exit b""",
    "a busy process comes back from the background and is killed": """
        a: start cli; 1: refuse_prompt a; b: background a; 2: prompt b; x: spawn b; 3: answer b; 4: switch_back b;
        5: kill b""",
    "a silent subagent comes back after two switches": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; 3: clear a; 4: branch a; 5: switch_back a""",
    "a terminal resumes a host's subagent and is killed": """
        a: start sdk-py; 1: prompt a; x: spawn_in_foreground a; 2: exit a; b: resume a cli; 3: prompt b;
        4: send_message x; 5: kill b""",
    "an exit is noticed only after another entrypoint's resume and a mark": """
        a: start cli; 1: look 0.1; 2: mark a; 3: prompt a; 4: exit a; b: resume a sdk-py; 5: mark b""",
    "a terminal resumes a host's subagent before the host's exit is certain": """
        a: start sdk-py; 1: prompt a; x: spawn_in_foreground a; 2: exit a; b: resume a cli; 3: prompt b;
        4: send_message x; 5: answer x; 6: stop_daemon; 7: look 0.0; 8: accept_plan b; 9: answer b""",
    "a subagent comes back from a session in the background that has no lines": """
        a: start cli; 1: prompt a; x: spawn a; 2: interrupt a; 3: branch a; b: background a; 4: switch_back b""",
    "a session in the background has copied an old notice": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer x; 3: answer a; b: background a; 4: prompt b;
        5: interrupt b; 6: switch_back b; 7: kill b; c: resume b sdk-py; 8: prompt c; 9: send_message x; 10: exit c""",
    "a subagent is stopped after it has come back from the background": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; b: background a; 3: switch_back b; 4: stop x""",
    "a plan answers a notice in the background": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; b: background a; 3: fail x; 4: look 3.0;
        5: accept_plan b""",
    "a child is launched between a return and a /clear": """
        a: start cli; 1: look 0.0; 2: prompt a; x: spawn a; y: spawn x; 3: answer a; 4: branch a; 5: switch_back a;
        z: spawn y; 6: clear a""",
    "a monitor holds a stretch that has been to a branch and back": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; 3: branch a; 4: switch_back a; 5: answer x;
        6: start_monitor a; 7: answer a""",
    "a shell ends after it has been to a branch and back": """
        a: start cli; 1: prompt a; 2: start_shell a; 3: answer a; 4: branch a; 5: switch_back a; 6: end_shell a""",
    "a subagent is stopped after a /clear and a return": """
        a: start cli; 1: prompt a; x: spawn a; 2: interrupt a; 3: clear a; 4: switch_back a; 5: stop x""",
    "the original session resumes a subagent of an earlier stretch than the one that moved": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer x; 3: interrupt a; 4: prompt a; y: spawn a; 5: answer a;
        b: background a; 6: fail y; c: resume a cli; 7: prompt c; 8: answer b; 9: send_message x""",
    "a branch copies a flag from before its subagent woke": """
        a: start cli; 1: prompt a; x: spawn a; 2: interrupt a; y: spawn x; 3: answer x; b: background a; 4: stop y;
        5: switch_back b; 6: branch b""",
    "the original session resumes a subagent after the move's process was killed": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer x; y: spawn a; 3: answer a; b: background a; z: spawn y;
        4: kill b; c: resume a cli; 5: look 0.0; 6: prompt c; 7: send_message x; 8: stop x""",
    "the original session resumes a subagent while the moved one owes a reply": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer x; y: spawn a; 3: answer a; b: background a; 4: fail y;
        5: look 3.0; c: resume a cli; 6: paste c 30000; 7: send_message x; 8: answer x""",
    "a mark is taken on a subagent after a chain of switches": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; b: background a; 3: switch_back b; 4: branch b;
        5: answer x; 6: answer b; 7: clear b; 8: mark x""",
    "a subagent comes back from the background and ends in a later turn": """
        a: start cli; 1: prompt a; x: spawn_in_foreground a; 2: answer x; 3: send_message x; 4: answer a;
        5: clear a; b: background a; 6: switch_back b; 7: prompt b; 8: answer x; 9: fail b""",
    "a subagent goes through a move, a /resume and a branch": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer a; b: background a; 3: switch_back b; 4: branch b;
        5: prompt b; 6: answer x; 7: answer b""",
    "a subagent goes through a branch, a /resume and a plan": """
        1: stay_away; a: start cli; 2: prompt a; x: spawn a; 3: answer a; 4: branch a; 5: switch_back a;
        6: prompt a; 7: accept_plan a; 8: attach; 9: stop x; 10: kill a""",
    "the original session resumes a subagent and is killed": """
        a: start cli; 1: prompt a; x: spawn a; 2: answer x; y: spawn a; 3: answer a; b: background a; 4: fail y;
        c: resume a cli; 5: paste c 30000; 6: answer b; 7: send_message x; 8: kill c""",
    "a second run begins just after a verdict that was told unconfirmed": """
        a: start cli; 1: prompt a; x: spawn a; y: spawn a; 2: answer a; b: background a; 3: stop y;
        4: send_message y; 5: halt y; 6: answer b; 7: clear b """,
    "a restarted daemon reads a moved run again in the session that it left": """
        1: stay_away; a: start cli; 2: prompt a; b: resume a cli; x: spawn a; y: spawn x; 3: prompt b; 4: answer x;
        5: fail a; c: background a; 6: attach; 7: answer y; 8: look 0.0; 9: stop_daemon""",
}

HISTORIES = DOUBTED | AWAITED | TOLD


@pytest.mark.parametrize("seed", [0, 3], ids=["quick", "slow machine"])
@pytest.mark.parametrize("name", HISTORIES)
@needs_posix("symlinks, which a move to the background makes")
def test_no_ending_is_falsely_confirmed_or_sent_twice_and_no_wait_hangs(name, seed):
    steps = [Step.parse(step) for step in HISTORIES[name].split(";")]
    _, error = attempt(seed, steps, all_of_them=True)
    if error:
        raise error
