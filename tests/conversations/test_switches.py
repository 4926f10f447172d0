"""A process leaves one session id for another. Open work goes with it, and nothing else does."""

import sys

import pytest

from tests.conversations.asking import MB, history, late_wait, outline, told, turn


def clear(rig, session):
    session.clear()
    return session


def branch(rig, session):
    session.branch()
    return session


def resume_another(rig, session):
    session.switch_to(rig.spare_id)
    return session


def send_to_background(rig, session):
    return rig.claude.send_to_background(session)


every_switch = pytest.mark.parametrize("switch", [clear, branch, resume_another, send_to_background])


@pytest.fixture
def rig(rig):
    """It has an earlier session, in which no work was done, for `/resume` to go to."""
    spare = rig.claude.start()
    spare.command("/model")
    spare.exit()
    rig.spare_id = spare.session_id
    return rig


async def assert_all_agree(rig, *session_ids):
    """On the one ending that was sent."""
    [live] = rig.of("session.settled")
    assert set(session_ids) <= {live.session_id, *live.began_in}
    for session_id in session_ids:
        assert told(*await rig.soon(rig.watcher.wait(session_id), 1)) == told(live)
        assert told(await late_wait(rig, session_id)) == told(live)
    assert told(*await history(rig)) == told(live)


async def test_a_plan_that_is_accepted_with_a_cleared_context_has_one_ending(rig):
    session = await rig.working()
    old_id = session.session_id
    waiting = await rig.task(rig.watcher.wait(old_id))
    session.say("Here is the plan.")
    session.accept_plan()
    await rig.step(5)
    assert not waiting.done()
    session.answer("Carried out.")
    await rig.step(1)
    session.exit()
    await rig.step(5)

    assert outline(rig.of("session.settled")) == [("Go.", "success", "Carried out.")]
    assert waiting.result() == rig.of("session.settled")
    await assert_all_agree(rig, old_id, session.session_id)


@pytest.mark.parametrize("switch", [clear, send_to_background])
async def test_the_totals_of_a_switch_are_no_orderly_exit(rig, switch):
    session, _ = await rig.delegating()
    session = switch(rig, session)
    await rig.step(3)
    session.kill()
    session.record.unlink()
    await rig.step(60)
    endings = await history(rig)
    assert outline(endings) == [("Go.", "lost", None)]


@every_switch
async def test_a_stretch_with_a_subagent_at_work_goes_on_under_the_new_id(rig, switch):
    await rig.open()
    session, agent = await rig.delegating()
    old_id = session.session_id
    session = switch(rig, session)
    await rig.step(3)
    turn(session, "And this.", "An interim answer.")
    await rig.step(3)
    assert rig.settled == []
    agent.answer("Checked.")
    session.answer("All done.")
    await rig.step(3)
    session.exit()
    await rig.step(5)

    assert outline(rig.of("session.settled")) == [("Go.", "success", "All done.")]
    assert rig.verdicts == [("success", "Checked.")]
    await assert_all_agree(rig, old_id, session.session_id)
    assert told(await late_wait(rig, agent.agent_id)) == told(*rig.of("subagent.completed"))


@every_switch
async def test_a_subagent_that_ended_before_a_switch_is_found_late(rig, switch):
    session = await rig.working()
    agent = session.spawn()
    agent.answer("Checked.")
    session.answer("Done.")
    await rig.step(1)
    session = switch(rig, session)
    await rig.turn(session, "Something else.")
    session.exit()
    await rig.step(5)

    [live] = rig.of("subagent.completed")
    for target in (agent.agent_id, agent.tool_use_id):
        assert told(await late_wait(rig, target)) == told(live)


async def test_a_teammate_in_tmux_is_found_late(rig):
    session = await rig.working()
    teammate = session.teammate("checker", pane=True)
    session.answer("Started.")
    await rig.step(1)
    teammate.answer("Checked.")
    session.answer("Done.")
    await rig.step(40)
    session.exit()
    await rig.step(5)

    assert rig.verdicts == [("success", "Checked.")]
    assert told(await late_wait(rig, teammate.agent_id)) == told(*rig.of("subagent.completed"))


@every_switch
async def test_with_no_work_open_each_id_keeps_its_own_ending(rig, switch):
    session = await rig.working(name="shop")
    old_id = session.session_id
    rig.watcher.track("job", session_id=old_id)
    session.fail("server_error")
    await rig.step(1)
    session = switch(rig, session)
    await rig.step(1)
    await rig.turn(session, "Another job is done.")

    failed, succeeded = rig.of("session.settled")
    assert (failed.outcome, succeeded.outcome) == ("error", "success")
    for follows_the_process in ("job", "shop", str(session.pid)):
        assert told(*await rig.soon(rig.watcher.wait(follows_the_process))) == told(succeeded)
    for _ in ("while it lives", "once it has gone"):
        assert told(*await rig.soon(rig.watcher.wait(old_id), 1)) == told(failed)
        assert told(await late_wait(rig, old_id)) == told(failed)
        assert told(await late_wait(rig, session.session_id)) == told(succeeded)
        session.exit()
        await rig.step(5)


@every_switch
async def test_a_switch_ends_a_stretch_that_only_a_server_holds(rig, switch):
    session = await rig.working()
    old_id = session.session_id
    session.start_shell("npm run dev")
    session.answer("It is up.")
    await rig.step(3)
    session = switch(rig, session)
    await rig.step(3)
    assert [(event.result, event.confirmed) for event in rig.of("session.settled")] == [("It is up.", False)]
    await assert_all_agree(rig, old_id)


@pytest.mark.parametrize("clears", [1, 2])
async def test_a_server_from_before_a_clear_does_not_hold_a_late_wait(rig, clears):
    session = await rig.working()
    session.start_shell("npm run dev")
    session.answer("It is up.")
    for number in range(clears):
        await rig.step(10)
        session.clear()
        await rig.step(10)
        await rig.turn(session, f"Job {number} is done.")

    assert told(await late_wait(rig, session.session_id)) == told(rig.of("session.settled")[-1])


async def test_a_subagent_is_followed_into_a_resumed_session_that_has_work_of_its_own(rig):
    session = await rig.working()
    first_id = session.session_id
    session.answer("First.")
    await rig.step(10)
    session.clear()
    old_id = session.session_id
    session.prompt("Delegate.")
    agent = session.spawn(background=True)
    session.answer("Started.")
    await rig.step(10)
    session.switch_to(first_id)
    await rig.step(3)
    agent.answer("Checked.")
    session.answer("All done.")
    await rig.step(3)
    session.exit()
    await rig.step(5)

    live = rig.of("session.settled")
    assert outline(live) == [("Go.", "success", "First."), ("Delegate.", "success", "All done.")]
    assert told(*await history(rig)) == told(*live)
    for session_id in (old_id, first_id):
        assert told(await late_wait(rig, session_id)) == told(live[-1])


@every_switch
async def test_a_watcher_that_comes_after_a_switch_is_not_held_by_the_old_server(rig, switch):
    session = rig.claude.start()
    session.prompt()
    session.start_shell("npm run dev")
    session.answer("It is up.")
    await rig.step(60)
    session = switch(rig, session)
    await rig.step(60)
    await rig.open()
    await rig.turn(session, "Fixed.")
    assert rig.settled == [("success", "Fixed.")]


async def test_a_session_that_writes_much_in_the_background_has_one_ending(rig):
    await rig.open()
    session, agent = await rig.delegating()
    successor = rig.claude.send_to_background(session)
    await rig.step(1)
    agent.answer("Checked.")
    successor.read_files(17 * MB)
    successor.answer("All done.")
    await rig.step(3)
    successor.exit()
    await rig.step(5)

    assert rig.settled == [("success", "All done.")]
    await assert_all_agree(rig, session.session_id, successor.session_id)


async def calls_made(awaitable):
    """A measure of work that does not depend on the machine's load."""
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        await awaitable
    finally:
        sys.setprofile(None)
    return calls


async def test_a_clear_costs_no_more_for_all_those_before_it(rig):
    await rig.open()
    session = rig.claude.start()
    costs = []
    for number in range(42):
        turn(session, "Go.", f"Answer {number}.")
        await rig.step(1)
        session.clear()
        costs.append(await calls_made(rig.step(5)))

    assert rig.settled == [("success", f"Answer {number}.") for number in range(42)]
    assert max(costs[-3:]) < 2 * max(costs[1:4])
