"""A wait returns nothing that is not its own, and says when a person is needed."""

import subprocess

import pytest

from subwatch import WaitTimeout, Watcher
from tests.conversations.asking import answer_of, turn
from tests.rig import edit_json, is_waiting
from tests.systems import OTHER_START, WAITS_FOR_INPUT


@pytest.fixture
def starting():
    """A live process that has written no record yet."""
    with subprocess.Popen(WAITS_FOR_INPUT, stdin=subprocess.PIPE) as process:
        yield process


async def test_a_live_pid_is_not_the_prefix_of_a_session_id(rig, starting):
    old = rig.claude.start(session_id=f"{starting.pid:a<8}-0000-4000-8000-000000000000")
    turn(old, "Go.", "An old answer.")
    old.exit()
    await rig.open()
    waiting = await rig.task(rig.watcher.wait(str(starting.pid)))
    await rig.step(10)
    assert is_waiting(waiting)


async def test_a_live_pid_is_not_that_of_an_older_session(rig, starting):
    old = rig.claude.start()
    turn(old, "Go.", "An old answer.")
    old.kill()
    edit_json(old.record, pid=starting.pid, procStart=OTHER_START)
    old.record.rename(old.record.with_stem(str(starting.pid)))
    await rig.open()
    waiting = await rig.task(rig.watcher.wait(str(starting.pid)))
    await rig.step(10)
    assert is_waiting(waiting)


@pytest.mark.parametrize("kill_is_seen", [True, False])
@pytest.mark.parametrize("delay", [0, 6, 120])
async def test_a_kill_before_the_mark_does_not_end_the_wait_for_a_resume(rig, kill_is_seen, delay):
    killed = rig.claude.start()
    killed.prompt()
    await rig.open()
    if not kill_is_seen:
        await rig.close()
    killed.kill()
    await rig.step(0.1)
    mark = Watcher(rig.folder, clock=rig.clock).mark()
    await rig.step(0.5)
    if not kill_is_seen:
        await rig.open()
    waiting = await rig.task(rig.watcher.wait(killed.session_id, after=mark))
    await rig.step(delay)
    await rig.turn(rig.claude.resume(killed), "Done at last.")
    assert [event.result for event in waiting.result()] == ["Done at last."]


async def test_a_marked_wait_is_for_the_new_prompt_though_a_server_held_the_last(rig):
    session = await rig.working()
    session.start_shell("npm run dev")
    session.answer("It is up.")
    await rig.step(3)
    waiting = await rig.task(rig.watcher.wait(session.session_id, after=rig.watcher.mark()))
    await rig.turn(session, "Fixed.")
    assert [event.result for event in waiting.result()] == ["Fixed."]


@pytest.mark.parametrize("target", ["session", "subagent"])
async def test_all_say_that_a_subagent_needs_a_person_and_for_what(rig, target):
    await rig.open()
    session, agent = await rig.delegating()
    agent.ask_permission("Bash", command="make deploy")
    await rig.step(1)
    target = session.session_id if target == "session" else agent.agent_id

    progress = []
    with pytest.raises(WaitTimeout) as timeout:
        await rig.watcher.wait(target, timeout=0, progress=lambda _, pending: progress.append(pending[target]))
    explained = await answer_of(rig, rig.watcher.explain(target))
    for words in (progress[-1], timeout.value.pending[target], str(timeout.value), explained.waiting_for):
        assert "permission" in words
        assert "Bash" in words


@pytest.mark.parametrize(("entrypoint", "gives_up"), [("cli", True), ("sdk-py", True), ("sdk-cli", False)])
async def test_a_process_that_resumes_a_session_has_half_a_minute_to_be_prompted(rig, entrypoint, gives_up):
    first = await rig.working()
    first.answer("Done.")
    await rig.step(1)
    first.exit()
    await rig.step(1)
    rig.claude.resume(first, entrypoint=entrypoint)
    await rig.step()
    rig.clock.looks = False
    waiting = await rig.task(rig.watcher.wait(first.session_id))
    await rig.step(29)
    assert not waiting.done()
    await rig.step(2)
    assert is_waiting(waiting) is not gives_up
    assert not gives_up or [ending.result for ending in waiting.result()] == ["Done."]
