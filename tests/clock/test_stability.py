"""The clock that every CLI shares, given rulings by hand."""

import pytest

from subwatch import Windows
from subwatch.clock.rulings import AT_ONCE, NEVER, Ruling, Run, Stretch, Who
from subwatch.clock.stability import StabilityClock

WHO = Who("s", "claude", None, None, None, None)
WORKING = Ruling("working", "the model")
STALL = Windows().stall


def run(agent_id="a", at=1.0, **fields):
    usual = {"who": WHO, "started_at": at, "ended_at": at, "goes_on": False, "evidence": (), "seen": 0.0}
    return Run(agent_id=agent_id, number=1, name_in_ids="", **usual | fields)


def stretch(last_line="one", at=1.0, position=1):
    usual = {"who": WHO, "started_at": at, "ended_at": at, "goes_on": False, "evidence": ()}
    return Stretch(first_line=last_line, last_line=last_line, position=position, **usual)


def answered(due=AT_ONCE, result="Done.", **fields):
    return Ruling("idle", cause="answered", due=due, result=result, **fields)


@pytest.fixture
def clock():
    return StabilityClock(Windows())


def judge(clock, now, *rulings, has_looked=True, is_blocked=False):
    clock.begin(now, now, has_looked=has_looked)
    for work, ruling in rulings:
        put = clock.rule_on_run if isinstance(work, Run) else clock.rule_on_stretch
        put(work, ruling)
    return clock.finish(is_blocked=is_blocked)


def types(judgement):
    return [found.event.type for found in judgement.findings]


@pytest.mark.parametrize(("work", "ending"), [(run(), "subagent.completed"), (stretch(), "session.settled")])
class TestAnEnding:
    def test_comes_when_it_is_due_and_no_sooner(self, clock, work, ending):
        early = judge(clock, 9.99, (work, answered(due=10)))
        assert (ending in types(early), early.deadline, clock.open_work) == (False, 10, [work])
        due = judge(clock, 10, (work, answered(due=10)))
        assert (types(due), due.deadline, clock.open_work) == ([ending], NEVER, [])

    def test_waits_for_the_last_look_and_so_does_all_that_was_found_with_it(self, clock, work, ending):
        rulings = (run("other", at=2.0), WORKING), (work, answered(due=10))
        unlooked = judge(clock, 10, *rulings, has_looked=False)
        assert (unlooked.findings, unlooked.deadline) == ([], 10)
        assert types(judge(clock, 10, *rulings))[-2:] == [ending, "subagent.started"]

    def test_is_not_declared_if_the_last_look_overturns_it(self, clock, work, ending):
        judge(clock, 10, (work, answered(due=10)), has_looked=False)
        assert ending not in types(judge(clock, 10, (work, WORKING)))


def test_a_stretch_in_progress_is_answered_once_for_each_answer(clock):
    held = answered(due=5, in_progress=True)
    assert (types(judge(clock, 4, (stretch(), held))), clock.is_answered) == ([], False)
    assert (types(judge(clock, 5, (stretch(), held))), clock.is_answered) == (["session.answered"], True)
    again = judge(clock, 6, (stretch(), held))
    assert (again.findings, again.deadline) == ([], NEVER)
    judge(clock, 7, (stretch("two"), WORKING))
    assert not clock.is_answered
    assert types(judge(clock, 8, (stretch("three"), held))) == ["session.answered"]


def test_a_silent_run_stalls_once(clock):
    assert judge(clock, 0, (run(), WORKING)).deadline == STALL
    [stalled] = judge(clock, STALL).findings
    assert (stalled.event.type, stalled.event.waiting_on) == ("subagent.stalled", "the model")
    assert judge(clock, 3 * STALL).findings == []


def test_the_time_in_which_a_person_is_asked_is_no_silence(clock):
    judge(clock, 0, (run(), WORKING))
    assert judge(clock, 2 * STALL, is_blocked=True).findings == []
    assert judge(clock, 2 * STALL).deadline == 3 * STALL


def test_a_start_is_found_again_only_if_a_run_that_seemed_over_goes_on(clock):
    assert types(judge(clock, 0, (run(), WORKING))) == ["subagent.started"]
    assert types(judge(clock, 1, (run(), WORKING))) == []
    [again] = judge(clock, 2, (run(goes_on=True), WORKING)).findings
    assert again.lasts_until == NEVER


class TestTheOrder:
    def test_is_that_of_the_timestamps(self, clock):
        rulings = (run("late", at=3.0), answered(result="C")), (run("early"), answered(result="A"))
        findings = judge(clock, 9, *rulings, (stretch(at=2.0), answered(result="B"))).findings
        assert [found.event.result for found in findings if found.work] == ["A", "B", "C"]

    def test_of_a_sessions_endings_is_its_files_though_time_ran_backwards(self, clock):
        first = stretch("one", at=5.0, position=1), answered(result="First.")
        second = stretch("two", at=2.0, position=2), answered(result="Second.")
        assert [found.event.result for found in judge(clock, 9, first, second).findings] == ["First.", "Second."]

    def test_puts_a_start_before_its_ending_though_time_ran_backwards(self, clock):
        backwards = run(started_at=5.0, ended_at=2.0), answered()
        found = types(judge(clock, 9, backwards, (stretch(at=3.0), answered())))
        assert found == ["subagent.started", "subagent.completed", "session.settled"]
