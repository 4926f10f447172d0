"""Histories in which events, waits and late questions are apt to part ways."""

import json
import subprocess
import uuid

import pytest

from subwatch import AmbiguousTarget, BlockingWatcher, Journal, SessionBlocked
from subwatch.clock.stability import StabilityClock
from tests.systems import WAITS_FOR_INPUT


async def test_a_wait_on_a_subagent_outlasts_a_move_to_the_background_and_a_second_cli(rig):
    await rig.open()
    session, agent = await rig.delegating()
    waiting = await rig.task(rig.watcher.wait(agent.agent_id))
    successor = rig.claude.send_to_background(session)
    await rig.step(1)
    for earlier in (session, successor):
        second = rig.claude.start(session_id=earlier.session_id)
        await rig.step(6)
        second.exit()
        await rig.step(6)
    assert not waiting.done()

    agent.answer("Done.")
    await rig.step(1)
    assert rig.verdicts == [("success", "Done.")]
    assert await rig.soon(waiting) == rig.of("subagent.completed")


async def test_a_question_after_a_move_to_the_background_ends_a_wait_on_the_subagent(rig):
    await rig.open()
    session, agent = await rig.delegating()
    waiting = await rig.task(rig.watcher.wait(agent.agent_id, blocked=True))
    successor = rig.claude.send_to_background(session)
    await rig.step(1)
    assert not waiting.done()
    agent.ask_permission("Bash", command="make deploy")

    [event] = await rig.soon(waiting, 1)
    assert isinstance(event, SessionBlocked)
    assert (event.pid, [call.agent_id for call in event.calls]) == (successor.pid, [agent.agent_id])
    for target in (session.session_id, successor.session_id):
        assert (await rig.soon(rig.watcher.explain(target))).rule in ("blocked", "subagents-running")


async def test_a_turn_between_two_looks_is_read_after_a_second_cli_has_come_and_gone(rig):
    session = await rig.working()
    session.answer("First.")
    await rig.step(1)
    second = rig.claude.resume(session)
    await rig.step(5)
    second.exit()
    await rig.step(5)

    session.prompt()
    session.spawn().answer("Checked.")
    session.answer("Second.")
    await rig.step(1)
    assert rig.verdicts == [("success", "Checked.")]
    assert rig.settled == [("success", "First."), ("success", "Second.")]


async def test_a_wait_goes_on_after_a_rescan_raises_in_mid_turn(rig, monkeypatch):
    session = await rig.working()
    session.answer("First.")
    await rig.step(1)
    session.prompt()
    await rig.step(1)
    waiting = await rig.task(rig.watcher.wait(session.session_id))

    def fail_once(*_, **__):
        patch.undo()
        raise RuntimeError("once")

    with monkeypatch.context() as patch:
        patch.setattr(StabilityClock, "begin", fail_once)
        session.call()
        await rig.step(10)
    assert rig.warnings == ["scan_failed"]
    assert not waiting.done()

    session.answer("Second.")
    [event] = await rig.soon(waiting, 1)
    assert event.result == "Second."
    assert rig.settled == [("success", "First."), ("success", "Second.")]


async def test_the_first_ending_after_a_mark_counts_however_many_follow(rig):
    await rig.open()
    session = rig.claude.start()
    mark = rig.watcher.mark()
    session.prompt()
    session.fail()
    await rig.step(1)
    session.prompt()
    for _ in range(100):
        session.spawn().answer("Done.")
    session.answer("All done.")
    await rig.step(1)

    [event] = await rig.soon(rig.watcher.wait(session.session_id, after=mark))
    assert (event.outcome, event.id) == ("error", rig.of("session.settled")[0].id)


async def test_an_untracked_session_that_ran_at_attach_and_has_exited_has_its_ending(rig):
    session = rig.claude.start()
    session.prompt()
    await rig.open(only_tracked=True)
    session.answer("Done.")
    session.exit()
    await rig.step(10)

    [event] = await rig.soon(rig.watcher.wait(session.session_id), 3)
    assert (event.type, event.result) == ("session.settled", "Done.")


def test_the_command_knows_that_a_key_was_tracked_again_for_a_retry_that_died(program):
    with Journal(program.state) as journal, BlockingWatcher(program.folder, journal=journal) as watcher:
        first = program.working()
        watcher.track("job", session_id=first.session_id, pid=first.pid)
        first.answer("First try.")
        first.exit()
        assert watcher.wait("job", until="ended", timeout=60)[0].result == "First try."
        with subprocess.Popen(WAITS_FOR_INPUT, stdin=subprocess.PIPE) as retry:
            watcher.track("job", session_id=str(uuid.uuid4()), pid=retry.pid)
        [event] = watcher.wait("job", timeout=60)
    assert event.type == "process.ended"

    asked = program.call("wait", "job", "--json")
    assert asked.returncode != 0
    assert (json.loads(asked.stdout)["type"], json.loads(asked.stdout)["pid"]) == ("process.ended", retry.pid)


async def test_a_name_that_is_a_number_is_not_taken_for_another_sessions_pid(rig):
    await rig.open()
    other = rig.claude.start()
    named = rig.claude.start(name=str(other.pid))
    await rig.turn(other, "The other's.")
    await rig.turn(named, "Mine.")
    with pytest.raises(AmbiguousTarget):
        await rig.soon(rig.watcher.wait(str(other.pid)))


async def test_a_name_may_be_a_number(rig):
    await rig.open()
    await rig.turn(rig.claude.start(name="1"), "Mine.")  # Every process descends from pid 1.
    await rig.turn(rig.claude.start(), "The other's.")
    [event] = await rig.soon(rig.watcher.wait("1"))
    assert event.result == "Mine."


@pytest.mark.parametrize("seen_alive", [True, False])
@pytest.mark.parametrize(("answers", "end", "outcome"), [(True, "exit", "success"), (False, "kill", "lost")])
async def test_explain_gives_a_dead_session_the_verdict_that_wait_gives(rig, seen_alive, answers, end, outcome):
    if seen_alive:
        await rig.open()
    session = rig.claude.start()
    session.prompt()
    session.answer("Done.") if answers else session.say("Looking.")
    await rig.step(1)
    getattr(session, end)()
    await rig.step(10)
    if not seen_alive:
        await rig.open()

    said = await rig.soon(rig.watcher.explain(session.session_id), 3)
    [event] = await rig.soon(rig.watcher.wait(session.session_id), 3)
    assert (said.outcome, said.rule, said.confirmed) == (event.outcome, event.rule, event.confirmed)
    assert (said.outcome, said.expected, said.waiting_for) == (outcome, None, None)


@pytest.mark.parametrize("by", ["name", "pid"])
def test_the_command_finds_a_finished_session_by_the_name_or_pid_in_the_journal(program, by):
    with Journal(program.state) as journal, BlockingWatcher(program.folder, journal=journal) as watcher:
        session = program.working(name="billing")
        assert len(watcher.snapshot().sessions) == 1
        session.answer("Done.")
        session.exit()
        [live] = watcher.wait(session.session_id, until="ended", timeout=60)

    asked = program.call("wait", {"name": "billing", "pid": session.pid}[by], "--json")
    assert (asked.returncode, json.loads(asked.stdout)["id"]) == (0, live.id)


async def test_a_wait_with_a_mark_that_begins_after_a_kill_that_was_seen_returns(rig):
    session = await rig.working()
    session.call()
    await rig.step(1)
    mark = rig.watcher.mark()
    await rig.step(1)
    session.kill()
    await rig.step(10)

    [event] = await rig.soon(rig.watcher.wait(session.session_id, after=mark), 3)
    assert (event.outcome, event.cause) == ("lost", "died")


@pytest.mark.parametrize("seen_alive", [True, False])
async def test_a_wait_with_a_mark_that_begins_after_an_idle_resume_has_come_and_gone_returns(rig, seen_alive):
    session = await rig.working()
    session.answer("Earlier.")
    session.exit()
    await rig.step(10)
    mark = rig.watcher.mark()
    await rig.step(1)
    resumed = rig.claude.resume(session)
    if seen_alive:
        await rig.step(1)
    resumed.exit()
    await rig.step(10)

    [event] = await rig.soon(rig.watcher.wait(session.session_id, after=mark), 3)
    assert event.type == "session.ended"
