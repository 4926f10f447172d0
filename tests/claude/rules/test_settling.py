"""When a session settles, and what its status says on the way."""

import pytest

from subwatch import Tally
from tests.rig import withheld

SETTLED = "session.settled"


async def test_it_settles_once(rig):
    session = await rig.working()
    session.spawn().answer("One.")
    session.spawn().fail()
    session.answer("Done.")
    event = await rig.verdict_after(0, SETTLED)
    assert (event.outcome, event.result, event.confirmed) == ("success", "Done.", True)
    assert event.subagents == Tally(success=1, error=1)
    await rig.step(100)
    session.exit()
    await rig.step()
    assert rig.types[1] == "session.started"
    assert rig.types[-3:] == ["subagent.completed", SETTLED, "session.ended"]


async def test_each_stretch_settles_with_its_own_id_and_tally(rig):
    session = await rig.working()
    session.spawn().answer("One.")
    session.answer("First.")
    await rig.step(1)
    session.prompt()
    session.answer("Second.")
    await rig.step(1)
    first, second = rig.of(SETTLED)
    assert (first.result, second.result, second.subagents) == ("First.", "Second.", Tally())
    assert first.id != second.id


async def test_an_idle_flash_before_a_queued_prompt_neither_settles_nor_is_sent(rig):
    session = await rig.working()
    session.queue_prompt()
    session.answer("First.")
    await rig.step(5)
    assert (rig.settled, rig.statuses) == ([], [])


async def test_a_prompt_after_a_finished_turn_settles_it_however_short_the_gap(rig):
    session = await rig.working()
    session._final_text("First.")
    session.set_status("idle")
    await rig.step(0.2)
    session.prompt()
    assert (await rig.verdict_after(0, SETTLED)).result == "First."
    session.answer("Second.")
    assert (await rig.verdict_after(0, SETTLED)).result == "Second."


@pytest.mark.parametrize(
    "line", ["/model", "<command-name>/cost</command-name>", "<local-command-stdout>Ok</local-command-stdout>"]
)
async def test_it_never_settles_before_a_prompt(rig, line):
    await rig.open()
    session = rig.claude.start()
    session._write("user", message={"role": "user", "content": line})
    session._write("user", message={"role": "user", "content": "A reminder."}, isMeta=True)
    await rig.step(100)
    session.exit()
    await rig.step()
    assert rig.types == ["watcher.ready", "session.started", "session.ended"]


@pytest.mark.parametrize(
    ("end", "outcome"),
    [
        (lambda session: session.fail("rate_limit"), "error"),
        (lambda session: session.interrupt(), "stopped"),
        (lambda session: session.set_status("idle"), "stopped"),
        (lambda session: (session.call(), session.tool_result(), session.set_status("idle")), "incomplete"),
    ],
    ids=["rate limit", "interrupt", "Esc before a reply", "no answer"],
)
async def test_the_outcome_is_the_last_turns(rig, end, outcome):
    end(await rig.working())
    await rig.step(2)
    assert rig.settled == [(outcome, None)]


async def test_idle_waits_for_the_turns_last_line(rig):
    session = await rig.working()
    with withheld(session.transcript) as land:
        session.answer("Late.")
    await rig.step(1.5)
    land()
    assert (await rig.verdict_after(0, SETTLED)).result == "Late."


async def test_an_open_run_holds_it_even_while_idle(rig):
    session = await rig.working()
    teammate = session.teammate("checker")
    session.answer("Started.")
    await rig.step(5)
    teammate.answer("Done.", receipt=False)
    session.set_status("idle")
    await rig.step(1)
    teammate.finish()
    session.answer("Noted.")
    assert (await rig.verdict_after(2, SETTLED)).result == "Noted."
    assert rig.statuses == ["idle"]


async def test_a_background_shell_holds_it(rig):
    session = await rig.working()
    shell = session.start_shell()
    session.answer("Serving.")
    await rig.step(1000)
    assert (rig.settled, rig.statuses) == ([], ["background"])
    assert [event.result for event in rig.of("session.answered")] == ["Serving."]
    session.end_shell(shell)
    session.answer("It ended.")
    assert (await rig.verdict_after(0, SETTLED)).result == "It ended."


async def test_a_lasting_idle_means_that_no_shell_runs(rig):
    session = await rig.working()
    session.start_shell()
    session.answer()
    session.set_status("idle")
    await rig.verdict_after(2, SETTLED)


async def test_a_workflow_holds_it_between_its_agents(rig):
    session = await rig.working(states_status=False)
    workflow = session.workflow()
    workflow.spawn().answer("One.")
    session.answer("Started.")
    await rig.step(100)
    assert not rig.settled
    workflow.finish()
    session.answer("Noted.")
    assert (await rig.verdict_after(30, SETTLED)).result == "Noted."


@pytest.mark.parametrize(("word", "status"), [("shell", "background"), ("pondering", "unknown")])
async def test_only_idle_is_idle(rig, word, status):
    session = await rig.working()
    session.answer()
    session.set_status(word)
    await rig.step(1000)
    assert (rig.settled, rig.statuses) == ([], [status])


async def test_blocked_is_sent_at_once_with_its_reason(rig):
    (await rig.working()).block("permission prompt")
    await rig.step()
    assert [(event.status, event.reason) for event in rig.of("session.status")] == [("blocked", "permission prompt")]


async def test_with_no_status_a_finished_turn_settles_after_30_s_unconfirmed(rig):
    session = await rig.working(states_status=False)
    session.call()
    await rig.step(100)
    session.answer("Done.")
    event = await rig.verdict_after(30, SETTLED)
    assert (event.outcome, event.confirmed) == ("success", False)


async def test_a_headless_run_settles_when_it_exits(rig):
    session = await rig.working(states_status=False)
    with withheld(session.transcript) as land:
        session.answer("Done.")
    session.record.unlink()
    await rig.step(0.1)
    land()
    session.kill()
    event = await rig.verdict_after(0, SETTLED)
    assert (event.outcome, event.result, event.confirmed) == ("success", "Done.", True)


async def test_an_answer_is_unconfirmed_if_the_process_was_killed_before_going_idle(rig):
    session = await rig.working()
    session._final_text("Done.")
    session.kill()
    event = await rig.verdict_after(0, SETTLED)
    assert (event.outcome, event.confirmed) == ("success", False)


async def test_a_headless_run_at_its_turn_limit_is_incomplete(rig):
    session = await rig.working()
    session.call()
    session.tool_result()
    session._write("attachment", attachment={"type": "max_turns_reached"})
    session.exit()
    assert (await rig.verdict_after(0, SETTLED)).outcome == "incomplete"


async def test_an_older_headless_run_that_leaves_a_shell_is_an_unconfirmed_success(rig):
    session = await rig.working(states_status=False, entrypoint="sdk-cli")
    session.start_shell()
    session.answer("Done.")
    session.exit()
    event = await rig.verdict_after(0, SETTLED)
    assert (event.outcome, event.confirmed) == ("success", False)


async def test_a_headless_session_that_says_idle_does_not_settle_while_its_shell_runs(rig):
    session = await rig.working(entrypoint="sdk-cli")
    shell = session.start_shell()
    session.answer("Building.")
    session.set_status("idle")
    await rig.step(60)
    assert ([event.result for event in rig.of("session.answered")], rig.settled) == (["Building."], [])
    session.end_shell(shell)
    session.answer("Built.")
    await rig.step(1)
    assert rig.settled == [("success", "Built.")]


async def test_a_headless_run_that_stays_busy_for_its_shell_has_answered_unconfirmed(rig):
    session = await rig.working(entrypoint="sdk-cli")
    session.start_shell()
    session._final_text("Serving.")
    await rig.step()
    event = await rig.verdict_after(30, "session.answered")
    assert (event.result, event.confirmed, rig.settled) == ("Serving.", False, [])


def _notice_unanswered(session):
    agent = session.spawn()
    session.answer()
    agent.answer("Done.")


def _notice_undelivered(session):
    agent = session.spawn()
    session.answer()
    session._in_turn = True
    agent.answer("Done.")


@pytest.mark.parametrize(
    "leave_open",
    [
        lambda session: session.call(),
        lambda session: (session.spawn(), session.answer()),
        lambda session: (session.start_shell(), session.answer()),
        lambda session: (session.workflow(), session.answer()),
        _notice_unanswered,
        _notice_undelivered,
    ],
    ids=["turn", "subagent", "shell", "workflow", "unanswered notice", "undelivered notice"],
)
@pytest.mark.parametrize(("go", "outcome"), [("kill", "lost"), ("exit", "stopped")])
async def test_with_work_open_it_ends_with_its_process(rig, leave_open, go, outcome):
    session = await rig.working()
    leave_open(session)
    await rig.step(1)
    getattr(session, go)()
    await rig.step()
    assert rig.settled == [(outcome, None)]
    assert rig.types[-2:] == [SETTLED, "session.ended"]


@pytest.mark.parametrize(("word", "status"), [("idle", "idle"), ("waiting", "blocked")])
async def test_a_stretch_that_was_over_at_attach_is_not_sent(rig, word, status):
    session = rig.claude.start()
    session.prompt()
    session.spawn().answer("Old.")
    session.spawn().hit_turn_limit()
    session.answer()
    session.set_status(word)
    await rig.step(1)
    await rig.open()
    await rig.step(100)
    session.unblock()
    await rig.step(100)
    assert rig.types == ["session.started", *["session.blocked"] * (status == "blocked"), "watcher.ready"]
    assert rig.events[0].status == status


async def test_a_stretch_that_was_open_at_attach_settles_though_nothing_more_is_written(rig):
    session = rig.claude.start()
    session.prompt()
    session.call()
    await rig.open()
    session.kill()
    await rig.step()
    assert rig.settled == [("lost", None)]


async def test_stretches_that_passed_between_two_looks_each_settle(rig):
    session = await rig.working()
    for text in ("First.", "Second."):
        session.spawn().answer("Part.")
        session.answer(text)
        rig.clock.jump(5)
        session.prompt()
    await rig.step(1)
    assert rig.settled == [("success", "First."), ("success", "Second.")]
    assert rig.types[2:] == ["subagent.started", "subagent.completed", SETTLED] * 2


@pytest.mark.parametrize("start", ["spawn", "start_mcp_call"])
async def test_a_prompt_while_finite_work_ran_begins_no_stretch(rig, start):
    session = await rig.working()
    task = getattr(session, start)()
    session.answer("Started.")
    rig.clock.jump(5)
    session.prompt()
    task.answer("Done.") if start == "spawn" else session.end_mcp_call(task)
    session.answer("All done.")
    await rig.step(1)
    assert rig.settled == [("success", "All done.")]
