"""A verdict is a function of the lines. How many there are, and when they were read, does not change it."""

import pytest

from tests.conversations.asking import MB, answer_of, history, late_wait, outline, told, turn


async def test_a_prompt_may_be_stamped_before_its_process_began(rig):
    await rig.open()
    session = rig.claude.start(entrypoint="sdk-cli")
    await rig.step(0.1)
    rig.clock.jump(-0.13)
    session.prompt("Review the diff.")
    await rig.step(1)
    session.answer("Done.")
    session.exit()
    await rig.step(3)

    assert outline(rig.of("session.settled")) == [("Review the diff.", "success", "Done.")]
    assert outline([await late_wait(rig, session.session_id)]) == outline(rig.of("session.settled"))


@pytest.mark.parametrize("is_alive", [True, False])
async def test_much_work_after_a_kill_and_a_resume_ends_in_its_own_answer(rig, is_alive):
    first = rig.claude.start()
    first.prompt("First.")
    first.spawn().call()
    first.kill()
    second = rig.claude.resume(first)
    second.prompt("Second.")
    second.read_files(17 * MB)
    second.answer("Done.")
    if not is_alive:
        second.exit()
    await rig.step(5)

    assert outline([await late_wait(rig, first.session_id)]) == [("Second.", "success", "Done.")]
    assert outline(await history(rig)) == [("First.", "lost", None), ("Second.", "success", "Done.")]


async def test_a_first_prompt_may_hold_large_screenshots(rig):
    await rig.open(journal=True)
    await rig.close()
    session = rig.claude.start()
    session.prompt("What is wrong here?", image_size=5 * MB)
    session.answer("The margin.")
    turn(session, "Fix it.", "Fixed.")
    session.exit()
    await rig.restart()

    both = [("What is wrong here?", "success", "The margin."), ("Fix it.", "success", "Fixed.")]
    assert outline(rig.of("session.settled")) == both
    assert told(*await history(rig)) == told(*rig.of("session.settled"))
    assert outline([await late_wait(rig, session.session_id)]) == both[1:]
    assert (len(rig.of("session.started")), len(rig.of("session.ended"))) == (1, 1)


@pytest.mark.parametrize("size", [0, 17 * MB])
@pytest.mark.parametrize("is_alive", [True, False])
async def test_three_processes_in_turn_are_caught_up_with_in_order(rig, size, is_alive):
    await rig.open(journal=True)
    await rig.close()
    terminal = rig.claude.start()
    turn(terminal, "One.", "First.")
    terminal.exit()
    headless = rig.claude.resume(terminal, entrypoint="sdk-cli")
    turn(headless, "Two.", "Second.")
    headless.exit()
    terminal = rig.claude.resume(headless, entrypoint="cli")
    terminal.prompt("Three.")
    terminal.read_files(size)
    terminal.answer("Third.")
    if not is_alive:
        terminal.exit()
    await rig.restart()

    assert [event.result for event in rig.of("session.settled")] == ["First.", "Second.", "Third."]
    assert [event.entrypoint for event in rig.of("session.settled")] == ["cli", "sdk-cli", "cli"]
    assert told(*await history(rig)) == told(*rig.of("session.settled"))


async def test_a_shell_that_ends_with_no_notice_joins_no_prompts(rig):
    session = await rig.working()
    shell = session.start_shell()
    session.answer("First.")
    await rig.step(3)
    session.end_shell(shell, notice=False)
    await rig.step(3)
    await rig.turn(session, "Second.")
    await rig.turn(session, "Third.")
    session.exit()
    await rig.step(5)

    assert rig.settled == [("success", "First."), ("success", "Second."), ("success", "Third.")]
    assert told(*await history(rig)) == told(*rig.of("session.settled"))
    assert (await late_wait(rig, session.session_id)).result == "Third."


async def test_the_last_ending_is_the_last_in_the_file_though_the_clock_was_set_back(rig):
    session = await rig.working()
    session.answer("Done.")
    await rig.step(1)
    rig.clock.jump(-3600)
    session.prompt()
    session.fail("server_error")
    await rig.step(3)

    assert rig.settled == [("success", "Done."), ("error", None)]
    for _ in ("while it lives", "once it has gone"):
        [event] = await answer_of(rig, rig.watcher.wait(session.session_id))
        assert event.outcome == "error"
        assert (await late_wait(rig, session.session_id)).outcome == "error"
        session.exit()
        await rig.step(5)


async def test_a_hosts_prompt_has_its_own_ending_though_it_is_stamped_within_the_turn_before(rig):
    session = rig.claude.start(entrypoint="sdk-py")
    turn(session, "First", "One.")
    rig.clock.jump(-3)
    turn(session, "Second", "Two.")
    await rig.step(10)
    endings = await history(rig)
    assert outline(endings) == [("First", "success", "One."), ("Second", "success", "Two.")]
    assert all(ending.confirmed for ending in endings)


async def test_a_small_step_back_in_the_midst_of_work_leaves_its_ending_confirmed(rig):
    session = await rig.working()
    agent = session.spawn()
    await rig.step(10)
    agent.call()
    rig.clock.jump(-2)
    agent.tool_result()
    await rig.step(10)
    agent.answer("Done.")
    session.answer("Noted.")
    await rig.step(1)
    assert [ending.confirmed for ending in (*rig.of("subagent.completed"), *rig.of("session.settled"))] == [True, True]


@pytest.mark.parametrize("is_watched", [True, False])
@pytest.mark.parametrize("seconds", [0.5, 100])
async def test_work_goes_on_though_the_clock_is_set_back_to_before_its_process_began(rig, seconds, is_watched):
    if is_watched:
        await rig.open()
    session = rig.claude.start()
    session.prompt()
    agent = session.spawn()
    await rig.step()
    rig.clock.jump(-seconds)
    for speaker in (session, agent):
        speaker.call()
    await rig.step(200)
    if not is_watched:
        await rig.open()
    waits = [await rig.task(rig.watcher.wait(target)) for target in (agent.agent_id, session.session_id)]
    await rig.step(700)
    assert not any(wait.done() for wait in waits)

    for speaker in (agent, session):
        speaker.tool_result()
        speaker.answer("Done.")
    await rig.step(5)
    assert [wait.result()[0].outcome for wait in waits] == ["success", "success"]


async def test_an_exit_and_a_resume_while_the_daemon_is_down_leave_no_doubt(rig):
    await rig.open(journal=True)
    session = rig.claude.start(entrypoint="sdk-cli")
    session.prompt("First")
    await rig.step(1)
    await rig.close()
    session.answer("Done.")
    session.exit()
    await rig.step(1)
    resumed = rig.claude.resume(session, entrypoint="sdk-cli")
    await rig.step(1)  # A real CLI starts a little before its first line.
    resumed.prompt("Second")
    await rig.restart()
    assert [(ending.prompt, ending.confirmed) for ending in rig.of("session.settled")] == [("First", True)]
