"""Subagents, background terminals and goals: what outlives a turn."""

import json

import pytest

from subwatch import Tally
from tests.systems import needs_posix, skip_on_windows

SETTLED = "session.settled"


async def test_each_turn_of_a_subagent_is_a_run(rig):
    session = await rig.working()
    agent = session.spawn("review")
    agent.answer("Fine.")
    agent.prompt(None)
    agent.fail()
    session.answer()
    await rig.step()
    first, second = rig.of("subagent.completed")
    assert (first.run, first.result, second.run, second.outcome) == (1, "Fine.", 2, "error")
    assert (first.agent_id, first.session_id, first.description) == (agent.id, session.id, "/root/review")
    [ending] = rig.of(SETTLED)
    assert (ending.outcome, ending.subagents) == ("success", Tally(success=1, error=1))
    assert ending.usage.output_tokens == 3 * 80
    assert len(rig.of("session.started")) == 1
    await rig.agrees()


async def test_a_late_wait_finds_a_subagent_by_its_id_or_its_call(rig):
    session = await rig.working()
    session.spawn().answer("Fine.")
    session.answer()
    session.exit()
    await rig.step()
    [live] = rig.of("subagent.completed")
    for target in (live.agent_id, live.tool_use_id):
        await rig.close()
        await rig.open()
        assert [event.id for event in await rig.soon(rig.watcher.wait(target), 3)] == [live.id]


@pytest.mark.parametrize(
    ("end", "ending"),
    [
        (lambda agent: agent.answer(), ("success", "Started.")),
        (lambda agent: agent.fail(), ("error", None)),
        (lambda agent: agent.interrupt(), ("stopped", None)),
    ],
)
async def test_a_child_that_ends_after_its_parents_answer_decides_the_outcome(rig, end, ending):
    session = await rig.working()
    child = session.spawn()
    grandchild = child.spawn()
    child.answer("Started too.")
    session.answer("Started.")
    await rig.step(60)
    assert rig.verdicts == rig.settled == []
    end(grandchild)
    await rig.verdict_after(2, SETTLED)
    assert [outcome for outcome, _ in rig.verdicts] == [ending[0]] * 2
    assert rig.of("subagent.completed")[0].parent_agent_id == child.id
    assert await rig.agrees() == [ending]


async def test_a_wake_up_goes_on_with_the_stretch(rig):
    session = await rig.working()
    agent = session.spawn()
    session.answer("Started.")
    agent.fail()
    await rig.step(0.2)
    session.prompt(None)
    await rig.step(5)
    session.answer("It failed, so I did it.")
    await rig.step()
    assert await rig.agrees() == [("success", "It failed, so I did it.")]


async def test_a_prompt_joins_only_while_a_subagent_works(rig):
    session = await rig.working()
    agent = session.spawn()
    session.answer("Started.")
    session.prompt("How is it going?")
    session.answer("It runs.")
    agent.answer()
    await rig.step(0.2)
    session.prompt(None)
    await rig.step()
    session.prompt("Next.")
    session.answer("Two.")
    await rig.step()
    assert await rig.agrees() == [("success", "It runs."), ("success", "Two.")]


async def test_a_subagent_that_has_yet_to_begin_holds_its_parent(rig):
    session = await rig.working()
    agent = session.spawn()
    lines = agent.transcript.read_bytes()
    agent.transcript.unlink()
    session.answer("Started.")
    await rig.step(20)
    assert rig.settled == []
    agent.transcript.write_bytes(lines)
    agent.fail()
    await rig.step(3)
    assert rig.settled == [("error", None)]


async def test_the_history_that_a_subagent_inherits_is_not_its_work(rig):
    session = await rig.working()
    session.answer("Before.")
    session.prompt()
    await rig.step()
    agent = session.spawn()
    first, own = agent.transcript.read_text().split("\n", 1)
    meta = json.loads(first)
    meta["payload"]["forked_from_id"] = session.id
    agent.transcript.write_text(f"{json.dumps(meta)}\n{session.transcript.read_text()}{own}")
    agent.answer("Mine.")
    await rig.step()
    [run] = rig.of("subagent.completed")
    assert (run.run, run.result, run.usage.output_tokens) == (1, "Mine.", 80)


async def test_an_exit_stops_a_child_even_if_the_sessions_lock_goes_first(rig):
    session = await rig.working()
    agent = session.spawn()
    session.answer("Started.")
    session.unload()
    await rig.step(1)
    assert rig.verdicts == rig.settled == []
    agent.exit()
    await rig.step()
    assert await rig.agrees() == [("stopped", None)]
    assert rig.types[-3:] == ["subagent.completed", SETTLED, "session.ended"]


@pytest.mark.parametrize(
    ("end", "cause"),
    [
        (lambda session, shell: session.end_shell(shell), "answered"),
        (lambda session, shell: session.end_shell(shell, 3), "failed"),
        (lambda session, shell: session.exit(), "exited"),
        (lambda session, shell: session.kill(), "died"),
    ],
)
async def test_a_shell_holds_its_stretch_and_decides_it(rig, end, cause):
    if cause == "died":
        skip_on_windows("asking who holds a lock")
    session = await rig.working()
    shell = session.start_shell("make")
    session.answer("Started.")
    await rig.step(60)
    [answered] = rig.of("session.answered")
    assert [(work.kind, work.description) for work in answered.pending] == [("shell", "make")]
    assert (rig.statuses[-1], rig.settled) == ("background", [])
    end(session, shell)
    assert (await rig.verdict_after(0, SETTLED)).cause == cause
    await rig.agrees()


async def test_a_shell_that_failed_before_the_answer_does_not_spoil_it(rig):
    session = await rig.working()
    session.end_shell(session.start_shell(), 1)
    session.answer("The build fails.")
    assert (await rig.verdict_after(0, SETTLED)).outcome == "success"


async def test_a_server_holds_only_the_stretch_that_launched_it(rig):
    session = await rig.working()
    shell = session.start_shell()
    session.answer("It is up.")
    await rig.step(5)
    session.prompt("Next.")
    session.answer("Two.")
    await rig.step()
    first, second = rig.of(SETTLED)
    assert (first.confirmed, second.confirmed, [work.id for work in second.pending]) == (False, True, [shell])
    session.end_shell(shell, 1)
    await rig.step()
    assert await rig.agrees() == [("success", "It is up."), ("success", "Two.")]


@pytest.mark.parametrize("is_prompted", [True, False])
async def test_a_subagents_server_holds_it_until_the_next_prompt_or_ten_minutes(rig, is_prompted):
    session = await rig.working()
    agent = session.spawn()
    shell = agent.start_shell()
    agent.answer("It is up.")
    session.answer("One.")
    await rig.step(590)
    assert (rig.verdicts, len(rig.of("session.answered"))) == ([], 1)
    if is_prompted:
        session.prompt()
    await rig.step(0 if is_prompted else 11)
    [run] = rig.of("subagent.completed")
    assert (run.result, run.confirmed) == ("It is up.", False)
    agent.end_shell(shell, 1)
    await rig.step()
    assert await rig.agrees() == [("success", "One.")]


@pytest.mark.parametrize("is_awaited", [True, False])
async def test_an_answer_is_unconfirmed_while_a_cell_may_run(rig, is_awaited):
    session = await rig.working()
    session.call("exec")
    session.tool_result("Script running with cell ID 1\n")
    if is_awaited:
        session.call("wait", cell_id="1")
        session.tool_result("Script completed\n")
    session.answer()
    assert (await rig.verdict_after(0, SETTLED)).confirmed == is_awaited


async def test_a_legacy_rollout_never_waits_for_a_shell(rig):
    await rig.open()
    session = rig.codex.start()
    session._meta["history_mode"] = "legacy"
    session.prompt()
    session.start_shell()
    session.answer()
    assert not (await rig.verdict_after(0, SETTLED)).confirmed


@pytest.mark.parametrize(
    ("status", "seconds", "cause", "confirmed"),
    [("complete", 0, "answered", True), ("blocked", 0, "goal_unmet", True), (None, 2, "answered", False)],
)
async def test_a_goals_turns_have_one_ending(rig, status, seconds, cause, confirmed):
    await rig.open()
    session = rig.codex.start()
    session.set_goal("Finish it.")
    session.answer("A start.")
    await rig.step(0.2)
    session.prompt(None)
    await rig.step(5)
    if status:
        session.call("update_goal", status=status)
        session.tool_result(json.dumps({"goal": {"status": status}}, separators=(",", ":")))
    session.answer("The end.")
    ending = await rig.verdict_after(seconds, SETTLED)
    assert (ending.cause, ending.confirmed, ending.prompt) == (cause, confirmed, "Finish it.")
    assert len(await rig.agrees()) == 1


async def test_an_error_ends_a_goal(rig):
    await rig.open()
    session = rig.codex.start()
    session.set_goal("Finish it.")
    session.fail()
    await rig.verdict_after(0, SETTLED)
    session.prompt()
    session.answer()
    assert (await rig.verdict_after(0, SETTLED)).confirmed


@needs_posix("asking who holds a lock")
async def test_a_child_that_was_silent_when_it_was_killed_spoils_the_answer(rig):
    session = await rig.working()
    session.spawn().call()
    session.answer("Started.")
    await rig.step(60)
    session.kill()
    await rig.step()
    assert rig.types[-3:] == ["subagent.completed", SETTLED, "session.ended"]
    rig.codex.resume(session).prompt()
    session.answer("Two.")
    await rig.step()
    assert await rig.agrees() == [("lost", None), ("success", "Two.")]
