"""/background: a new process takes over the running subagents, and each is still one run."""

import pytest

from tests.rig import is_waiting


async def with_running_subagent(rig):
    session = rig.claude.start()
    session.prompt()
    agent = session.spawn()
    session.answer("Started.")
    agent.call()
    await rig.step(3)
    return session, agent


async def test_background_then_long_thinking_does_not_end_a_wait(rig):
    await rig.open()
    session, agent = await with_running_subagent(rig)
    task = await rig.task(rig.watcher.wait(agent.agent_id))
    rig.claude.send_to_background(session)
    await rig.step(15)
    assert is_waiting(task)


async def test_background_then_long_thinking_is_one_run(rig):
    await rig.open()
    session, agent = await with_running_subagent(rig)
    rig.claude.send_to_background(session)
    await rig.step(15)
    agent.answer("Real.")
    await rig.step(3)
    assert [(e.type, e.run) for e in rig.events if e.type.startswith("subagent")] == [
        ("subagent.started", 1),
        ("subagent.completed", 1),
    ]


@pytest.mark.parametrize(("gap", "how"), [(2, "fail"), (15, "fail"), (2, "kill"), (2, "stop")])
async def test_background_then_an_ending_with_no_reply(rig, gap, how):
    await rig.open()
    session, agent = await with_running_subagent(rig)
    heir = rig.claude.send_to_background(session)
    await rig.step(gap)
    heir.kill() if how == "kill" else getattr(agent, how)()
    await rig.step(60)
    outcome = {"fail": "error", "kill": "lost", "stop": "stopped"}[how]
    assert [(e.run, e.outcome) for e in rig.of("subagent.completed")] == [(1, outcome)]


async def test_a_run_that_ended_before_background_while_down_is_reported(rig):
    await rig.restart()
    session, agent = await with_running_subagent(rig)
    other = session.spawn("Other")
    await rig.step(1)
    await rig.close()
    other.answer("Other's.")
    session.answer("Noted.")
    await rig.step(5)
    rig.claude.send_to_background(session)
    agent.call()
    await rig.step(5)
    await rig.restart()
    agent.answer("Real.")
    await rig.step(60)
    assert sorted(rig.verdicts) == [("success", "Other's."), ("success", "Real.")]


async def test_background_and_its_end_while_down_settle_once(rig):
    await rig.restart()
    session, agent = await with_running_subagent(rig)
    await rig.close()
    heir = rig.claude.send_to_background(session)
    await rig.step(3)
    agent.answer("Real.")
    heir.answer("Noted.")
    await rig.step(3)
    heir.exit()
    await rig.restart()
    await rig.step(60)
    assert (rig.verdicts, rig.settled) == ([("success", "Real.")], [("success", "Noted.")])


async def test_an_heir_that_is_found_on_a_restart_is_the_only_judge_of_its_work(rig):
    await rig.restart()
    session, _ = await with_running_subagent(rig)
    await rig.close()
    rig.claude.send_to_background(session).prompt()
    await rig.restart()
    await rig.step(60)
    assert (rig.verdicts, rig.settled) == ([], [])


async def test_a_clear_and_a_move_to_the_background_while_down(rig):
    await rig.restart()
    session, agent = await with_running_subagent(rig)
    await rig.close()
    session.clear()
    await rig.step(3)
    heir = rig.claude.send_to_background(session)
    await rig.step(3)
    agent.answer("Real.")
    await rig.step(3)
    heir.kill()
    await rig.restart()
    assert rig.verdicts == [("success", "Real.")]


async def test_an_heir_takes_on_nothing_from_before_the_process_that_it_follows(rig):
    await rig.restart()
    first, early = await with_running_subagent(rig)
    first.clear()
    early.answer("Early.")
    first.answer("Noted.")
    await rig.step(3)
    first.exit()
    await rig.step(3)
    second, agent = await rig.delegating(session_id=first.session_id)
    rig.claude.send_to_background(second)
    await rig.step(3)
    await rig.restart()
    agent.answer("Real.")
    await rig.step(3)
    assert rig.verdicts == [("success", "Early."), ("success", "Real.")]


async def test_the_record_of_a_killed_heir_is_not_judged_again_on_a_restart(rig):
    await rig.restart()
    session, agent = await with_running_subagent(rig)
    heir = rig.claude.send_to_background(session)
    await rig.step(3)
    agent.answer("Real.")
    heir.answer("Noted.")
    await rig.step(3)
    heir.prompt()
    await rig.step(1)
    heir.kill()
    await rig.step(1)
    await rig.restart()
    assert rig.settled == [("success", "Noted."), ("lost", None)]
