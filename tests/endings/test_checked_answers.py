"""An answer is a success only if what was to check it, a goal or a stop hook, accepted it."""

import pytest

from tests.endings import raw_lines as raw
from tests.endings.asking import A_WHILE, all_settled, completed, settled, verdict


async def answered_under_a_goal(rig, entrypoint="cli", **fields):
    await rig.open()
    session = rig.claude.start(entrypoint=entrypoint)
    raw.set_goal(session, **fields)
    raw.reply(session, raw.text("Done."))
    await rig.step(5)
    return session


@pytest.mark.parametrize("fields", [{"turnPosition": {}}, {}], ids=["recent", "older"])
async def test_a_goal_that_is_met_is_a_success_and_its_command_is_the_prompt(rig, fields):
    session = await answered_under_a_goal(rig, **fields)
    raw.judge_goal(session, met=True)
    raw.goal_hook_ran(session, durationMs=5)
    raw.end_turn(session)
    ending = await settled(rig, session)
    assert (ending.result, ending.confirmed, ending.prompt) == ("Done.", True, "/goal the tests pass")
    assert rig.of("session.command") == []


@pytest.mark.parametrize("entrypoint", ["cli", "sdk-py", "sdk-cli"])
@pytest.mark.parametrize("how", ["given up", "broken"])
async def test_a_goal_that_is_given_up_or_cannot_be_judged_is_unmet(rig, entrypoint, how):
    session = await answered_under_a_goal(rig, entrypoint)
    if how == "given up":
        raw.judge_goal(session, met=False, failed=True)
    raw.goal_hook_ran(session, durationMs=5)
    session.exit() if entrypoint == "sdk-cli" else raw.end_turn(session)
    assert verdict(await settled(rig, session)) == ("incomplete", "goal_unmet", None)


@pytest.mark.parametrize("leaves_a_summary", [True, False])
async def test_esc_while_the_goal_is_judged_is_a_stop(rig, leaves_a_summary):
    session = await answered_under_a_goal(rig)
    if leaves_a_summary:
        raw.goal_hook_ran(session)
    session._end_turn()
    assert verdict(await settled(rig, session)) == ("stopped", "interrupted", None)


@pytest.mark.parametrize(("end", "cause"), [("exit", "exited"), ("kill", "died")])
async def test_a_process_that_goes_while_the_goal_is_judged_has_not_succeeded(rig, end, cause):
    session = await answered_under_a_goal(rig, "sdk-cli")
    getattr(session, end)()
    assert (await settled(rig, session)).cause == cause


async def test_a_goal_that_is_over_judges_no_later_answer(rig):
    session = await answered_under_a_goal(rig, "sdk-py")
    raw.judge_goal(session, met=False, failed=True)
    raw.end_turn(session)
    await rig.turn(session, "Next.")
    assert [(each.cause, each.confirmed) for each in await all_settled(rig)] == [
        ("goal_unmet", True),
        ("answered", True),
    ]


async def test_a_goal_that_the_cli_will_try_again_holds_the_session(rig):
    session = await answered_under_a_goal(rig)
    raw.goal_hook_ran(session, durationMs=5)
    said = "Goal still active · the goal check could not complete · retrying in 1 min (1/3)"
    session._system("informational", content=said)
    raw.end_turn(session)
    await rig.step(60)
    assert rig.settled == []
    session._hear("Go on with the goal.", isMeta=True)
    raw.reply(session, raw.text("Now it is done."))
    raw.judge_goal(session, met=True)
    raw.end_turn(session)
    assert (await settled(rig, session)).result == "Now it is done."


async def test_a_goal_that_the_cli_overrides_is_unmet(rig):
    session = await answered_under_a_goal(rig)
    for _ in range(9):
        raw.turn_down(session)
        raw.judge_goal(session, met=False)
    session._system("informational", content=raw.OVERRIDDEN)
    raw.end_turn(session)
    assert (await settled(rig, session)).cause == "goal_unmet"


@pytest.mark.parametrize(("objections", "says_so"), [(3, True), (9, False)], ids=["recent", "older"])
async def test_a_stop_hook_that_the_cli_overrides_has_stopped_the_session(rig, objections, says_so):
    session = await rig.working(entrypoint="sdk-cli")
    for _ in range(objections):
        raw.turn_down(session)
    if says_so:
        session._system("informational", content=raw.OVERRIDDEN)
    session.exit()
    assert verdict(await settled(rig, session)) == ("stopped", "hook", None)


async def test_the_same_holds_for_a_subagent_whose_receipt_says_completed(rig):
    await rig.open()
    session, agent = await rig.delegating()
    for _ in range(9):
        raw.turn_down(agent)
    await rig.step(A_WHILE)
    assert rig.verdicts == []
    agent._user("Stop hook feedback:\n[check]: No.", isMeta=True)
    session._notify(agent.agent_id, "completed", 'Agent "Job" finished', "I think it is done.")
    assert verdict(await completed(rig, agent)) == ("stopped", "hook", None)
