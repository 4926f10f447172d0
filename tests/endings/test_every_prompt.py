"""Every prompt gets one ending, whatever the gap to the next and whenever we looked."""

import pytest

from subwatch import SessionCommand
from tests.endings.asking import completed, late, settled, verdict


@pytest.mark.parametrize("entrypoint", ["cli", "sdk-py"])
@pytest.mark.parametrize("looks", [True, False])
async def test_turns_in_a_row_each_have_their_ending(rig, looks, entrypoint):
    await rig.open()
    session = rig.claude.start(entrypoint=entrypoint)
    await rig.step()
    for end in (lambda: session.answer("First."), session.fail, lambda: session.answer("Third.")):
        session.prompt()
        end()
        if looks:
            await rig.step(0.01)
    await rig.step(3)
    assert rig.settled == [("success", "First."), ("error", None), ("success", "Third.")]


async def test_a_host_that_blocks_its_loop_after_a_failed_turn_still_gets_the_failure(rig):
    await rig.open()
    session = rig.claude.start(entrypoint="sdk-py")
    mark = rig.watcher.mark()
    waiting = await rig.task(rig.watcher.wait(session.session_id, after=mark))
    session.prompt()
    session.fail()
    rig.clock.stall(1)
    session.prompt()
    session.answer()
    [event] = await rig.soon(waiting, 3)
    assert (event.outcome, event.id) == ("error", (await late(rig, session.session_id, after=mark)).id)


@pytest.mark.parametrize("entrypoint", ["cli", "sdk-py"])
async def test_a_prompt_that_was_queued_joins_the_turn_before_it(rig, entrypoint):
    session = await rig.working(entrypoint=entrypoint)
    session.queue_prompt()
    session.answer("First.")
    await rig.step(3)
    session.answer("Second.")
    assert (await settled(rig, session)).result == "Second."


@pytest.mark.parametrize("entrypoint", ["cli", "sdk-cli"])
async def test_a_prompt_that_a_hook_turns_away_is_stopped(rig, entrypoint):
    await rig.open()
    session = rig.claude.start(entrypoint=entrypoint)
    session.refuse_prompt()
    if entrypoint == "sdk-cli":
        session.exit()
    assert verdict(await settled(rig, session)) == ("stopped", "hook", None)


async def test_a_refused_resume_does_not_pass_for_the_success_before_it(rig):
    session = await rig.working(entrypoint="sdk-cli")
    session.answer("Earlier.")
    session.exit()
    await rig.step(3)
    resumed = rig.claude.resume(session)
    resumed.refuse_prompt()
    resumed.exit()
    await rig.step(10)
    [event] = await rig.soon(rig.watcher.wait(session.session_id))
    assert verdict(event) == verdict(await late(rig, session.session_id)) == ("stopped", "hook", None)


async def test_a_skill_that_serves_a_headless_prompt_gives_the_session_its_answer(rig):
    await rig.open()
    session = rig.claude.start(entrypoint="sdk-cli")
    skill = session.run_skill()
    await rig.step(1)
    skill.answer("No findings.")
    session.exit()
    assert (await completed(rig, skill)).confirmed
    assert verdict(await settled(rig, session)) == ("success", "answered", "No findings.")


@pytest.mark.parametrize(("how", "outcome", "cause"), [("exit", "stopped", "exited"), ("kill", "lost", "died")])
async def test_a_headless_skill_that_is_cut_off_ends_its_session_though_no_prompt_was_written(rig, how, outcome, cause):
    await rig.open()
    session = rig.claude.start(entrypoint="sdk-cli")
    skill = session.run_skill()
    skill.call()
    await rig.step(1)
    getattr(session, how)()
    assert verdict(await completed(rig, skill)) == (outcome, cause, None)
    ending = await settled(rig, session)
    assert (ending.outcome, ending.cause, ending.prompt) == (outcome, cause, "/audit")


async def test_a_shell_does_not_outlive_the_headless_skill_that_started_it(rig):
    await rig.open()
    session = rig.claude.start(entrypoint="sdk-py")
    skill = session.run_skill()
    skill.start_shell()
    skill._tasks.clear()  # The CLI drops it with no notice.
    skill.answer("No findings.")
    assert verdict(await settled(rig, session)) == ("success", "answered", "No findings.")


async def test_a_command_is_told_even_if_its_process_was_never_seen(rig):
    await rig.open()
    session = rig.claude.start(entrypoint="sdk-cli")
    session.command("/compact")
    session.exit()
    await rig.step(5)
    assert [(event.command, event.pid) for event in rig.of("session.command")] == [("/compact", None)]


async def test_a_skill_that_is_typed_in_a_terminal_holds_the_session_until_it_ends(rig):
    await rig.open()
    session = rig.claude.start()
    skill = session.run_skill()
    await rig.step(60)
    assert rig.settled == []
    skill.answer("No findings.")
    session.answer("Noted.")
    assert (await completed(rig, skill)).result == "No findings."
    assert (await settled(rig, session)).result == "Noted."


@pytest.mark.parametrize("name", ["/compact", "/model"])
async def test_a_local_command_ends_a_wait_with_a_mark_and_replaces_no_answer(rig, name):
    session = await rig.working()
    session.answer("Done.")
    await rig.step(3)
    mark = rig.watcher.mark()
    waiting = await rig.task(rig.watcher.wait(session.session_id, after=mark))
    session.command(name)
    [event] = await rig.soon(waiting, 3)
    assert isinstance(event, SessionCommand)
    assert (event.command, event.id) == (name, (await late(rig, session.session_id, after=mark)).id)
    assert (await settled(rig, session)).result == "Done."
