"""Ways to stop with no final answer. None is a success, and only a death is `lost`."""

import pytest

from tests.endings.asking import completed, late, settled, verdict

NO_ANSWER = {
    "halt": ("stopped", "hook", None),
    "answer_nothing": ("incomplete", "no_answer", None),
    "hit_turn_limit": ("incomplete", "turn_limit", None),
    "fail": ("error", "api_error", None),
}


@pytest.mark.parametrize("background", [True, False])
@pytest.mark.parametrize("how", NO_ANSWER)
async def test_a_subagents_remark_is_not_its_answer(rig, how, background):
    agent = (await rig.working()).spawn(background=background)
    agent.say("Deploying.")
    getattr(agent, how)()
    assert verdict(await completed(rig, agent)) == NO_ANSWER[how]


@pytest.mark.parametrize("entrypoint", ["cli", "sdk-py"])
@pytest.mark.parametrize("how", NO_ANSWER)
async def test_a_sessions_remark_is_not_its_answer(rig, how, entrypoint):
    session = await rig.working(entrypoint=entrypoint)
    session.say("Deploying.")
    getattr(session, how)()
    assert verdict(await settled(rig, session)) == NO_ANSWER[how]


async def test_an_interim_answer_does_not_stand_when_its_work_is_stopped(rig):
    await rig.open()
    session, agent = await rig.delegating(entrypoint="sdk-py")
    session.interrupt()
    assert verdict(await completed(rig, agent)) == ("stopped", "interrupted", None)
    assert verdict(await settled(rig, session)) == ("stopped", "interrupted", None)


@pytest.mark.parametrize("how", NO_ANSWER)
async def test_a_subagent_that_never_hears_from_its_child_takes_the_childs_ending(rig, how):
    parent = (await rig.working(entrypoint="sdk-py")).spawn(background=True)
    child = parent.spawn(background=True)
    parent.answer("Started.")
    await rig.step()
    getattr(child, how)()
    await rig.step(60)
    of_child, of_parent = rig.of("subagent.completed")
    assert verdict(of_parent) == NO_ANSWER[how]
    assert of_parent.error == of_child.error


@pytest.mark.parametrize("idle_is_seen", [True, False])
async def test_an_orderly_exit_in_mid_turn_is_a_stop_whether_or_not_idle_was_seen(rig, idle_is_seen):
    session = await rig.working(entrypoint="sdk-cli")
    session.say("Looking.")
    session.call()
    if idle_is_seen:
        session.set_status("idle")
        await rig.step(0.05)
    session.exit()
    assert verdict(await settled(rig, session)) == ("stopped", "exited", None)


async def test_a_hook_that_halts_a_headless_run_is_the_cause_and_not_the_exit(rig):
    session = await rig.working(entrypoint="sdk-cli")
    session.halt()
    session.exit()
    assert verdict(await settled(rig, session)) == ("stopped", "hook", None)


@pytest.mark.parametrize("background", [True, False])
@pytest.mark.parametrize(("end", "expected"), [("exit", ("stopped", "exited")), ("kill", ("lost", "died"))])
async def test_open_subagents_end_as_their_process_did(rig, end, expected, background):
    session = await rig.working()
    agent = session.spawn(background=background)
    agent.call()
    await rig.step()
    getattr(session, end)()
    assert verdict(await completed(rig, agent)) == verdict(await settled(rig, session)) == (*expected, None)


async def test_an_unseen_exit_of_an_older_cli_leaves_no_sign_and_is_unconfirmed(rig):
    session = rig.claude.start()
    session.prompt()
    session.call()
    session.exit(writes_cost=False)
    event = await late(rig, session.session_id)
    assert (event.outcome, event.confirmed) == ("lost", False)


async def test_a_stalled_subagent_has_failed_though_it_was_interrupted(rig):
    agent = (await rig.working()).spawn()
    agent.say("Looking.")
    agent.stall()
    event = await completed(rig, agent)
    assert verdict(event) == ("error", "failed", None)
    assert "no progress" in event.error.message


async def test_one_notice_of_unfinished_work_ends_every_subagent_that_it_names(rig):
    session = await rig.working()
    agents = [session.spawn(), session.spawn()]
    session.answer("Started.")
    await rig.step(1)
    session.kill()
    await rig.step(1)
    rig.claude.resume(session)
    for agent in agents:
        assert verdict(await completed(rig, agent)) == ("lost", "died", None)
