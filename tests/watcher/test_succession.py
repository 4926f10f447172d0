"""A session can have several processes, in turn or at once. None is judged by another's work."""

import pytest

from subwatch.marks import make_mark
from tests.rig import is_waiting


@pytest.mark.parametrize("end", ["exit", "kill"])
async def test_two_processes_in_turn_while_down(rig, end):
    await rig.restart()
    await rig.close()
    first = rig.claude.start()
    first.prompt()
    first.spawn(background=False).answer("Work.")
    first.answer("First.")
    first.exit()
    await rig.step(5)
    second = rig.claude.start(session_id=first.session_id)
    await rig.turn(second, "Second.")
    getattr(second, end)()
    await rig.restart()
    assert (rig.verdicts, sorted(rig.settled)) == (
        [("success", "Work.")],
        [("success", "First."), ("success", "Second.")],
    )


async def test_a_retry_while_down_does_not_rewrite_the_killed_attempt(rig):
    await rig.restart()
    first = rig.claude.start()
    first.prompt()
    first.call()
    await rig.step(3)
    await rig.close()
    first.kill()
    await rig.step(5)
    second = rig.claude.start(session_id=first.session_id)
    await rig.turn(second, "Second.")
    second.exit()
    await rig.restart()
    assert ("success", first.pid) not in [(e.outcome, e.pid) for e in rig.of("session.settled")]


@pytest.mark.parametrize("restart", [False, True])
async def test_a_cleared_process_does_not_lose_the_work_of_one_that_resumed_its_old_id(rig, restart):
    await rig.restart()
    first = rig.claude.start()
    await rig.turn(first, "First.")
    old = first.session_id
    first.clear()
    await rig.step(10)
    second = rig.claude.start(session_id=old)
    second.prompt()
    agent = second.spawn()
    agent.call()
    await rig.step(3)
    if restart:
        await rig.restart()
    first.exit()
    await rig.step(3)
    assert (rig.verdicts, rig.settled) == ([], [("success", "First.")])


@pytest.mark.parametrize("restart", [False, True])
async def test_an_idle_twin_does_not_settle_the_working_ones_turn(rig, restart):
    await rig.restart()
    first = rig.claude.start()
    await rig.turn(first, "First.")
    if restart:
        await rig.close()
    second = rig.claude.start(session_id=first.session_id)
    await rig.step(1)
    second.prompt()
    second.call()
    if restart:
        await rig.restart()
    await rig.step(10)
    assert rig.settled == [("success", "First.")]


async def test_a_late_wait_with_a_mark_beside_an_idle_twin(rig):
    first = rig.claude.start()
    await rig.turn(first, "First.")
    mark = make_mark(rig.clock.wall())
    second = rig.claude.start(session_id=first.session_id, entrypoint="sdk-cli")
    second.prompt()
    second.call()
    watcher = await rig.open()
    task = await rig.task(watcher.wait(first.session_id, after=mark))
    await rig.step(10)
    assert is_waiting(task)


@pytest.mark.parametrize("late", [False, True])
async def test_slash_resume_of_a_session_killed_since_this_process_began(rig, late):
    if not late:
        await rig.open()
    mine = rig.claude.start()
    await rig.step(60)
    other = rig.claude.start()
    other.prompt()
    other.spawn().call()
    await rig.step(3)
    other.kill()
    await rig.step(60)
    mine.session_id = other.session_id
    mine._save(sessionSince=rig.claude.disk.milliseconds())
    await rig.step(10)
    if late:
        await rig.open()
    await rig.turn(mine, "After.")
    await rig.step(700)
    assert ("success", "After.") in rig.settled


async def test_a_resume_and_a_clear_while_down_lose_no_running_subagent(rig):
    await rig.restart()
    first = rig.claude.start()
    await rig.turn(first, "First.")
    await rig.close()
    first.exit()
    await rig.step(5)
    second, agent = await rig.delegating(session_id=first.session_id)
    second.clear()
    agent.call()
    await rig.restart()
    agent.answer("Real.")
    await rig.step(3)
    assert rig.verdicts == [("success", "Real.")]


@pytest.mark.parametrize("end", ["alive", "kill"])
async def test_a_clear_and_a_resume_while_down(rig, end):
    await rig.restart()
    await rig.close()
    first, agent = await rig.delegating()
    first.clear()
    agent.answer("Real.")
    first.answer("Noted.")
    await rig.step(3)
    first.exit()
    await rig.step(3)
    second = rig.claude.start(session_id=first.session_id)
    second.prompt()
    if end == "kill":
        second.kill()
    await rig.restart()
    assert rig.verdicts == [("success", "Real.")]


async def test_a_turn_that_ended_while_down_is_reported_though_the_session_has_been_resumed(rig):
    await rig.restart()
    first = rig.claude.start()
    await rig.turn(first, "First.")
    await rig.close()
    await rig.turn(first, "Second.")
    first.exit()
    await rig.step(3)
    rig.claude.start(session_id=first.session_id).prompt()
    await rig.restart()
    assert rig.settled == [("success", "First."), ("success", "Second.")]


async def test_an_unseen_process_is_not_given_the_ids_of_the_one_that_resumed_its_session(rig):
    await rig.restart()
    await rig.close()
    first = rig.claude.start()
    await rig.turn(first, "First.")
    first.exit()
    await rig.step(3)
    second, agent = await rig.delegating(session_id=first.session_id)
    second.clear()
    agent.call()
    await rig.restart()
    assert (rig.verdicts, rig.settled) == ([], [("success", "First.")])


async def test_a_killed_attempt_is_not_blamed_on_the_retry(rig):
    first = await rig.working()
    first.spawn().call()
    await rig.step(1)
    first.kill()
    await rig.step(0.1)
    retry = rig.claude.start(session_id=first.session_id)
    await rig.turn(retry, "Fine.")
    retry.exit()
    [event] = await rig.soon(rig.watcher.wait(first.session_id), 3)
    assert (event.outcome, event.result) == ("success", "Fine.")


async def test_a_subagent_that_ended_between_two_clears_while_down_holds_nothing_up(rig):
    await rig.restart()
    session, agent = await rig.delegating()
    await rig.close()
    session.clear()
    agent.answer("Real.")
    session.answer("Noted.")
    await rig.step(3)
    session.clear()
    await rig.restart()
    await rig.turn(session, "After.")
    assert (rig.verdicts, rig.settled) == ([("success", "Real.")], [("success", "Noted."), ("success", "After.")])
