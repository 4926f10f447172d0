"""The wall clock is set back once, anywhere in a history. An ending may then be wrong only if it is unconfirmed."""

import asyncio
import random
from datetime import timedelta

import pytest

from subwatch import Ending, SessionSettled, SubagentCompleted
from tests.agreement.referee import Disagreement, FalseEnding, Referee, verdict_of
from tests.agreement.steps import CLOCK_STEPS, Step, draw
from tests.agreement.trial import Trial
from tests.systems import needs_posix

pytestmark = needs_posix("symlinks, which a move to the background makes")

HISTORIES = {
    "an answer is stamped before the failure that it follows": """
        a: start cli; 1: prompt a; x: spawn a; 2: fail x; 3: set_back 3600; 4: answer a""",
    "a shell is stamped before an earlier prompt": """
        a: start sdk-py; 1: prompt a; 2: answer a; 3: prompt a; 4: set_back 30; 5: start_shell a; 6: answer a""",
    "a prompt is stamped before the launch of a server that outlives its stretch": """
        a: start cli; 1: prompt a; 2: start_shell a; 3: answer a; 4: set_back 3600; 5: prompt a; 6: answer a""",
    "a step is only a little longer than the pause around it": """
        a: start sdk-py; 1: prompt a; x: spawn a; 2: set_back 0.2; 3: stall 0.1; 4: answer a; 5: prompt a""",
    "only a notice in the queue is stamped later than the next prompt": """
        a: start cli; 1: prompt a; x: spawn a; 2: stall 3; 3: answer x; 4: set_back 3; 5: fail a; 6: prompt a;
        7: interrupt a""",
    "a child's last lines, in a plan's folder, are stamped before its task": """
        a: start cli; 1: prompt a; x: spawn a; y: spawn x; 2: accept_plan a; 3: set_back 0.2; 4: halt y; 5: look 0.5;
        6: exit a""",
    "a subagent is stamped just before its process began": """
        1: stay_away; a: start cli; 2: prompt a; 3: set_back 0.2; x: spawn a; 4: attach; y: spawn x; 5: look 0.5;
        6: answer a; b: background a; 7: exit b""",
    "a second run is stamped before the receipt of the first": """
        a: start cli; 1: prompt a; x: spawn a; 2: fail x; 3: set_back 3; 4: send_message x""",
    "a child's second run is stamped before its parent's": """
        a: start cli; 1: prompt a; x: spawn_in_foreground a; y: spawn x; 2: answer y; 3: answer x; 4: set_back 3600;
        5: send_message x; 6: send_message y; 7: answer x""",
    "a child is stamped within the stretch before its own": """
        a: start cli; 1: prompt a; 2: stall 7; 3: answer a; 4: prompt a; x: spawn a; 5: set_back 0.2; y: spawn x;
        6: stall 0.5; 7: look 0; 8: exit a""",
    "a prompt with no reply is stamped within a subagent's run": """
        a: start cli; 1: prompt a; x: spawn a; 2: stall 7; 3: answer x; 4: answer a; 5: set_back 3;
        6: refuse_prompt a""",
    "a resume is stamped before the work that was killed": """
        a: start sdk-py; 1: prompt a; x: spawn a; 2: answer a; 3: kill a; 4: set_back 3600; b: resume a cli""",
    "a subagent is stamped before the branch in which it began": """
        a: start cli; 1: prompt a; 2: answer a; 3: branch a; 4: prompt a; 5: set_back 3; x: spawn a; 6: exit a""",
    "a fork's original was last written before its own first line": """
        a: start sdk-py; 1: prompt a; x: spawn a; 2: set_back 3; 3: answer a; 4: exit a; b: fork a; 5: prompt b""",
    "a switch is stamped before the work that it takes": """
        a: start cli; 1: clear a; b: background a; 2: prompt b; 3: look 7; 4: set_back 3600; x: spawn b; 5: fail b;
        6: switch_back b; 7: look 0; 8: exit b""",
    "a plan is stamped before the prompt that asked for it": """
        a: start cli; 1: look 0.1; 2: stall 0.5; 3: prompt a; 4: set_back 0.5; 5: accept_plan a; 6: answer a;
        7: exit a""",
    "only an API error shows the step": """
        a: start cli; 1: prompt a; 2: stall 3; x: spawn a; 3: set_back 0.2; 4: fail a; 5: branch a""",
    "a prompt is stamped before the end of a subagent, while a server runs": """
        a: start sdk-py; 1: prompt a; 2: start_shell a; x: spawn a; 3: stop x; 4: answer a; 5: set_back 3600;
        6: look 0; 7: prompt a; 8: answer a""",
    "the same, while the server's own stretch is still open": """
        1: stay_away; a: start sdk-py; 2: prompt a; x: spawn a; 3: answer x; 4: start_shell a; 5: set_back 3600;
        6: attach; 7: answer a; 8: prompt a; 9: halt a""",
    "a prompt is stamped just before the plan whose turn it follows": """
        a: start cli; 1: clear a; 2: exit a; b: resume a cli; 3: prompt b; 4: accept_plan b; 5: set_back 3;
        6: answer b; 7: prompt b; 8: exit b""",
    "only a later process's totals show the step": """
        a: start sdk-py; 1: prompt a; 2: kill a; 3: set_back 3600; b: resume a sdk-py; 4: exit b""",
    "only the totals of a later process's branch show the step": """
        a: start sdk-py; 1: prompt a; 2: set_back 3600; 3: kill a; b: resume a cli; 4: kill b; c: resume b cli;
        5: branch c""",
    "a server is stamped just before its process began": """
        a: start cli; 1: prompt a; 2: exit a; b: resume a cli; 3: look 0.1; 4: set_back 0.2; 5: prompt b;
        6: start_shell b; 7: look 7; 8: answer b; 9: prompt b; 10: answer b""",
    "a branch's original was last written before the first line of both": """
        a: start cli; 1: prompt a; 2: answer a; 3: set_back 30; 4: branch a; 5: prompt a; 6: start_shell a;
        7: answer a; 8: branch a; 9: end_shell a; 10: answer a; 11: branch a""",
    "a subagent is stamped before the history that its session copied": """
        a: start cli; 1: prompt a; 2: answer a; 3: set_back 3600; b: background a; 4: prompt b; x: spawn b;
        y: spawn x; 5: accept_plan b; 6: answer b; z: spawn y; 7: switch_back b; 8: look 0.1; 9: exit b""",
    "an earlier process's subagents are stamped between a later one's answer and its branch": """
        1: stay_away; a: start cli; 2: prompt a; x: spawn a; 3: answer x; y: spawn a; 4: exit a; 5: set_back 30;
        b: resume a cli; 6: prompt b; 7: answer b; 8: attach; 9: branch b""",
    "a subagent is stamped before an earlier move to the background": """
        a: start sdk-py; 1: prompt a; 2: kill a; b: resume a cli; c: background b; 3: switch_back c; d: background c;
        4: exit d; e: resume c cli; 5: set_back 3; 6: prompt e; x: spawn e; 7: exit e; f: resume e cli; 8: prompt f;
        9: accept_plan f; 10: exit f""",
    "a monitor is stamped before the branch that brought another": """
        a: start cli; 1: prompt a; 2: start_monitor a; 3: answer a; 4: branch a; 5: set_back 3600; 6: prompt a;
        7: start_monitor a; 8: answer a; 9: prompt a; 10: fail a""",
    "only the negative duration of a /clear's totals shows the step": """
        a: start cli; 1: prompt a; 2: look 0; x: spawn a; 3: interrupt a; 4: set_back 3; 5: clear a; 6: answer x;
        7: exit a; 8: stall 7""",
    "a plan's new session was last written before the plan was accepted": """
        1: stay_away; a: start cli; 2: prompt a; 3: attach; 4: accept_plan a; 5: interrupt a; 6: set_back 3;
        b: background a""",
    "only an interrupt shows the step": """
        a: start cli; 1: prompt a; x: spawn a; 2: set_back 3; 3: interrupt a; 4: kill a""",
    "an interrupt and a negative duration show the step": """
        a: start cli; 1: prompt a; x: spawn a; 2: stop x; y: spawn a; 3: set_back 3; 4: interrupt a; 5: clear a""",
    "a fork's process seems to have started before its original's first line": """
        a: start cli; 1: prompt a; 2: exit a; b: fork a; 3: prompt b; 4: kill b; 5: set_back 3600""",
    "only two lines of the queue show the step": """
        1: stay_away; a: start sdk-py; 2: prompt a; x: spawn a; 3: attach; 4: stop x; 5: set_back 0.5; 6: answer a""",
    "only a negative duration shows a short step": """
        a: start cli; 1: look 0.1; 2: prompt a; 3: start_monitor a; 4: set_back 0.5; 5: interrupt a; 6: exit a""",
    "each copy in a chain was last written before their shared first line": """
        a: start cli; 1: prompt a; 2: answer a; 3: set_back 30; b: background a; 4: prompt b; 5: fail b;
        c: background b; 6: prompt c; 7: start_shell c; 8: fail c; d: background c; 9: end_shell d; 10: answer d;
        11: clear d""",
}

KNOWN_FAULTS = {
    "a prompt is stamped before its process began, and a monitor's turn is confirmed on its own": """
        a: start cli; 1: refuse_prompt a; 2: exit a; b: resume a cli; 3: set_back 0.2; 4: prompt b; 5: start_monitor b;
        6: interrupt b; 7: look 0.1; 8: monitor_event b; 9: interrupt b""",
    "a wait hangs on a session with no reply that was forked and sent to the background": """
        a: start sdk-py; 1: prompt a; 2: exit a; b: fork a; 3: prompt b; 4: exit b; c: resume a cli; d: background c;
        5: set_back 3600""",
}


class RefereeWithNoClock(Referee):
    """Times no longer say which work an ending is of, so it goes by the subagent or the prompt."""

    def check_stream(self, who, events):
        endings = [event for event in events if isinstance(event, SubagentCompleted | SessionSettled)]
        if len({ending.id for ending in endings}) < len(endings):
            raise Disagreement(who, "an ending was sent twice")
        for ending in endings:
            self.check_answer(who, ending, None)
        return set()

    def check_all(self, who, events, owed):
        return self.check_stream(who, events)

    def check_answer(self, who, event, work):
        if isinstance(event, Ending) and event.confirmed:
            truths = [each.verdict for each in self._may_be_of(event)]
            if verdict_of(event) not in truths:
                raise FalseEnding(who, f"{verdict_of(event)} by {event.rule}, but the truth is among {truths}")

    def check_verdict(self, who, work, verdict, confirmed, session_id):
        if confirmed and verdict[:2] not in [each.verdict[:2] for each in self.world.all_work.values() if each.verdict]:
            raise FalseEnding(who, "no work ended so")

    def _may_be_of(self, ending):
        if isinstance(ending, SubagentCompleted):
            return next(agent.runs for agent in self.world.agents if agent.sim.agent_id == ending.agent_id)
        if ending.prompt:
            return [self.world.stretch_of[ending.prompt]]
        return [work for work in self.world.all_work.values() if work.is_stretch]


class SteadyClock:
    """The truth goes by this one, which is never set back."""

    def __init__(self, clock):
        self._clock = clock
        self.stall = clock.stall
        self.lead = 0.0

    def wall(self):
        return self._clock.wall() + self.lead


class SetBackTrial(Trial):
    """It has one process at a time. A mark is a time on the wall clock, so it takes none."""

    def __init__(self, folder, seed):
        super().__init__(folder, seed)
        self.world.most_at_once = 1
        self.world.clock = SteadyClock(self.clock)
        self.referee = RefereeWithNoClock(self.world)
        self.began -= timedelta(days=1)

    def can_mark(self, _):
        return False

    async def set_back(self, _, seconds):
        self.clock.jump(-seconds)
        self.world.clock.lead += seconds

    def _is_over(self, subject):
        return all(work.verdict for work in self.world.all_work.values()) and super()._is_over(subject)


def with_a_set_back(steps, chance):
    position = chance.randint(3, 12)
    for number, step in enumerate(steps):
        yield step
        if number == position:
            yield Step("clock", "set_back", None, chance.choice(CLOCK_STEPS["set_back"].arguments))


@pytest.mark.parametrize("seed", [0, 3], ids=["quick", "slow machine"])
@pytest.mark.parametrize("name", HISTORIES)
def test_a_history_that_once_misled(tmp_path, name, seed):
    asyncio.run(SetBackTrial(tmp_path, seed).run(map(Step.parse, HISTORIES[name].split(";"))))


@pytest.mark.xfail(strict=True, raises=Disagreement, reason="docs/guarantees.md names these")
@pytest.mark.parametrize("name", KNOWN_FAULTS)
def test_a_history_that_still_misleads(tmp_path, name):
    asyncio.run(SetBackTrial(tmp_path, 0).run(map(Step.parse, KNOWN_FAULTS[name].split(";"))))


@pytest.mark.parametrize("seed", range(60))
def test_any_history(tmp_path, seed):
    trial = SetBackTrial(tmp_path, seed)
    asyncio.run(trial.run(with_a_set_back(draw(random.Random(seed), trial), random.Random(seed))))
