"""Each row of the table for a subagent's run."""

import pytest

from subwatch import Error, Windows
from tests.rig import A_DAY, edit_json, no_flag, withheld
from tests.systems import spelt


@pytest.mark.parametrize("background", [True, False])
async def test_an_answer_and_a_receipt_are_success_at_once(rig, background):
    session = await rig.working(name="shop")
    agent = session.spawn("Review", background=background, agent_type="reviewer")
    agent.call("Bash")
    await rig.step(7)
    agent.answer("Looks good.")
    event = await rig.verdict_after(0)
    assert (event.outcome, event.result, event.confirmed, event.error) == ("success", "Looks good.", True, None)
    assert (event.agent_id, event.run, event.tool_use_id) == (agent.agent_id, 1, agent.tool_use_id)
    assert (event.agent_type, event.description, event.transcript) == ("reviewer", "Review", spelt(agent.transcript))
    assert (event.session_id, event.name, event.pid, event.cwd) == (
        session.session_id,
        "shop",
        session.pid,
        session.cwd,
    )
    assert event.duration == pytest.approx(7, abs=0.1)
    assert event.usage.output_tokens == 160
    assert (event.evidence[0].file, event.evidence[0].line) == (spelt(agent.transcript), 4)


async def test_the_meta_flag_is_a_receipt(rig):
    session = await rig.working()
    agent = session.spawn(background=False)
    with withheld(session.transcript):
        agent.answer("Done.")
    assert (await rig.verdict_after(0.4)).confirmed


async def test_an_answer_without_end_turn_stands_at_once_if_the_receipt_quotes_it(rig):
    agent = (await rig.working()).spawn()
    agent.answer("a < b\nand more", end_turn=False)
    assert (await rig.verdict_after(0)).result == "a < b\nand more"


async def test_a_tool_result_that_ends_the_turn_is_an_answer(rig):
    session = await rig.working()
    workflow = session.workflow()
    for tool, arguments in ("StructuredOutput", {"ok": True}), ("SubagentHandback", {"message": "Handed back."}):
        agent = workflow.spawn()
        agent._result(agent.call(tool, **arguments), "Provided.", {}, toolEndsTurn=True)
        agent.finish()
        await rig.verdict_after(0)
    assert rig.verdicts == [("success", '{"ok": true}'), ("success", "Handed back.")]


async def test_a_receipt_waits_for_the_last_lines(rig):
    agent = (await rig.working()).spawn()
    agent.say("Looking.")
    with withheld(agent.transcript) as land:
        agent.answer("if a < b")
    await rig.step(0.3)
    assert not rig.verdicts
    land()
    assert (await rig.verdict_after(0)).result == "if a < b"


@pytest.mark.parametrize("background", [True, False])
async def test_a_receipt_gives_the_answer_that_was_never_flushed(rig, background):
    agent = (await rig.working()).spawn(background=background)
    agent.say("Looking.")
    with withheld(agent.transcript):
        agent.answer("if a < b && c")
    event = await rig.verdict_after(0.4)
    assert (event.outcome, event.result) == ("success", "if a < b && c")


async def test_the_transcript_outranks_a_rewritten_receipt(rig):
    agent = (await rig.working()).spawn()
    agent.answer("<b>Done</b>", end_turn=False, receipt=False)
    agent._answer = "[note from the CLI]\n<\\b>Done<\\/b>"
    agent.finish()
    assert (await rig.verdict_after(0.4)).result == "<b>Done</b>"


async def test_a_failed_receipt_alone_is_an_error(rig):
    agent = (await rig.working()).spawn()
    with withheld(agent.transcript):
        agent.fail()
    event = await rig.verdict_after(0.4)
    assert (event.outcome, event.error.kind) == ("error", "unknown")


@pytest.mark.parametrize("background", [True, False])
async def test_a_turn_limit_is_incomplete(rig, background):
    (await rig.working()).spawn(background=background).hit_turn_limit()
    event = await rig.verdict_after(0.4)
    assert (event.outcome, event.result) == ("incomplete", None)


@pytest.mark.parametrize("result", [None, "Looking."])
async def test_a_receipt_with_no_final_answer_is_incomplete(rig, result):
    agent = (await rig.working()).spawn()
    agent._message_id = "one"
    agent._calls.append("held")  # So that the remark and the call make one reply.
    agent._calls.append("too")
    agent.say("Looking.")
    agent.call()
    agent.tool_result()
    agent._end("completed", "finished", result)
    assert (await rig.verdict_after(0.4)).outcome == "incomplete"


async def test_a_bare_flag_waits_longer_for_the_last_lines(rig):
    session = await rig.working()
    agent = session.spawn()
    with withheld(agent.transcript), withheld(session.transcript):
        agent.answer("Done.")
    assert (await rig.verdict_after(1)).outcome == "incomplete"


async def test_an_interrupt_with_its_receipt_is_stopped_at_once(rig):
    (await rig.working()).spawn().stop()
    assert (await rig.verdict_after(0)).outcome == "stopped"


async def test_an_interrupt_alone_waits_for_a_receipt_that_may_say_why(rig):
    agent = (await rig.working()).spawn()
    agent.call()
    agent._interrupt()
    assert (await rig.verdict_after(0.4)).outcome == "stopped"


async def test_a_killed_receipt_waits_for_the_last_lines_and_later_stragglers_begin_no_run(rig):
    agent = (await rig.working()).spawn()
    with withheld(agent.transcript) as land:
        agent.call()
        agent.stop()
    assert (await rig.verdict_after(0.4)).outcome == "stopped"
    land()
    await rig.step(A_DAY / 100)
    assert len(rig.of("subagent.started")) == len(rig.verdicts) == 1


async def test_an_api_error_with_a_receipt_is_an_error_at_once(rig):
    (await rig.working()).spawn().fail("rate_limit")
    event = await rig.verdict_after(0)
    assert (event.outcome, event.result, event.confirmed) == ("error", None, True)
    assert event.error == Error("rate_limit", 429, "API Error: 429 rate_limit")


async def test_an_api_error_outranks_a_receipt_that_says_completed(rig):
    agent = (await rig.working()).spawn()
    agent.fail("server_error", receipt=False)
    agent._end("completed", "completed", "Something")
    assert (await rig.verdict_after(0)).outcome == "error"


async def test_an_api_error_with_no_receipt_needs_a_few_quiet_seconds(rig):
    (await rig.working()).spawn().fail(receipt=False)
    event = await rig.verdict_after(3)
    assert (event.outcome, event.confirmed) == ("error", False)


async def test_an_answer_with_no_receipt_stands_after_30_s_of_idle(rig):
    session = await rig.working()
    agent = session.spawn()
    agent.answer("Done.", receipt=False, end_turn=False)
    await rig.step(100)
    session.set_status("idle")
    event = await rig.verdict_after(30)
    assert (event.outcome, event.result, event.confirmed) == ("success", "Done.", False)


@pytest.mark.parametrize("states_status", [True, False])
async def test_end_turn_with_no_receipt_stands_only_after_10_minutes(rig, states_status):
    (await rig.working(states_status=states_status)).spawn().answer("Done.", receipt=False)
    event = await rig.verdict_after(600)
    assert (event.outcome, event.confirmed) == ("success", False)
    assert not rig.of("subagent.stalled")


async def test_a_stop_hook_can_send_a_subagent_back(rig):
    agent = (await rig.working()).spawn()
    agent.answer("I think so.", receipt=False)
    await rig.step(40)
    agent.send_back()
    await rig.step(5)
    agent.answer("Now it is.")
    event = await rig.verdict_after(0)
    assert (event.run, event.result) == (1, "Now it is.")


async def test_an_answer_that_a_hook_turned_down_is_not_paired_with_an_early_receipt(rig):
    agent = (await rig.working()).spawn()
    agent.answer("I think so.", receipt=False)
    await rig.step(40)
    with withheld(agent.transcript) as land:
        agent.send_back()
        agent.answer("Now it is.")
    await rig.step(0.1)
    land()
    await rig.step()
    assert rig.verdicts == [("success", "Now it is.")]


@pytest.mark.parametrize(
    ("act", "waiting_on"),
    [
        (lambda agent: agent.call("Bash"), "the result of Bash"),
        (lambda agent: (agent.call(), agent.tool_result()), "the model"),
        (lambda agent: agent.say("The file comes next."), "the model"),
        (lambda agent: agent._reply({"type": "thinking", "thinking": "Hm"}, "end_turn"), "the model"),
        (lambda agent: agent._reply({"type": "text", "text": "It begins"}, "max_tokens"), "the model"),
        (lambda agent: agent._reply({"type": "text", "text": "No."}, "end_turn", model="<synthetic>"), "the model"),
    ],
    ids=["tool", "reply owed", "remark", "thinking", "max_tokens", "synthetic"],
)
async def test_silence_is_no_ending_and_stalls_once(rig, act, waiting_on):
    act((await rig.working()).spawn())
    assert (await rig.verdict_after(600, "subagent.stalled")).waiting_on == waiting_on
    await rig.step(1300)
    assert not rig.verdicts
    assert len(rig.of("subagent.stalled")) == 1


async def test_a_run_does_not_stall_while_a_person_is_asked(rig):
    session = await rig.working()
    session.spawn().call()
    session.block()
    await rig.step(700)
    session.unblock()
    await rig.verdict_after(600, "subagent.stalled")


async def test_lines_that_are_not_conversation_are_not_activity(rig):
    agent = (await rig.working()).spawn()
    agent.fail(receipt=False)
    await rig.step(2)
    rig.claude.disk.append(agent.transcript, {"type": "api-request-blob", "message": {"role": "user", "content": "x"}})
    await rig.verdict_after(1)


async def test_windows_are_settings(rig):
    await rig.open(windows=Windows(stop_hook=20))
    session = rig.claude.start()
    session.prompt()
    session.spawn().answer("Done.", receipt=False)
    await rig.verdict_after(20)
    with pytest.raises(ValueError, match="`idle` window"):
        Windows(idle=0)


class TestItsOwnBackgroundWork:
    async def test_a_child_holds_its_parent_until_that_wakes_and_answers(self, rig):
        parent = (await rig.working()).spawn("Parent")
        child = parent.spawn("Child")
        parent.answer("Waiting for my helper.")
        await rig.step(900)
        assert not rig.verdicts
        child.answer("Child done.")
        await rig.step(20)
        parent.answer("All done.")
        await rig.step()
        assert rig.verdicts == [("success", "Child done."), ("success", "All done.")]
        assert [event.parent_agent_id for event in rig.of("subagent.completed")] == [parent.agent_id, None]

    async def test_an_interim_receipt_does_not_end_the_work_after_the_wake_up(self, rig):
        agent = (await rig.working()).spawn()
        shell = agent.start_shell()
        agent.answer("Running.")
        await rig.step(900)
        agent.end_shell(shell)
        await rig.step(5)
        agent.answer("Passed.", receipt=False)
        await rig.step(5)
        assert not rig.verdicts
        agent.finish()
        event = await rig.verdict_after(0.4)
        assert (event.run, event.result) == (1, "Passed.")

    async def test_the_answer_stands_2_s_after_its_shell_ends_with_no_wake_up(self, rig):
        agent = (await rig.working()).spawn()
        shell = agent.start_shell()
        agent.answer("Running.")
        await rig.step(60)
        with withheld(agent.transcript):
            agent.end_shell(shell)
        assert (await rig.verdict_after(2)).result == "Running."

    async def test_the_answer_stands_once_the_session_has_been_idle_for_2_s(self, rig):
        session = await rig.working()
        agent = session.spawn()
        agent.start_shell()
        agent.answer("Running.")
        await rig.step(60)
        session.set_status("idle")
        assert (await rig.verdict_after(2)).confirmed

    async def test_a_shell_alone_holds_it_for_10_minutes_unless_the_cli_says_it_waits(self, rig):
        agent = (await rig.working()).spawn()
        agent.start_shell()
        agent.answer("Serving.", receipt=False)
        agent._end("completed", "finished", "Serving.")
        event = await rig.verdict_after(600)
        assert (event.outcome, event.confirmed) == ("success", False)

    async def test_a_shell_of_whose_end_it_was_told_does_not_hold_it(self, rig):
        agent = (await rig.working()).spawn()
        agent.end_shell(agent.start_shell())
        agent.answer("Done.")
        await rig.verdict_after(0)

    async def test_a_shell_that_it_stopped_does_not_hold_it(self, rig):
        agent = (await rig.working()).spawn()
        shell = agent.start_shell()
        agent._result(agent.call("TaskStop"), f'{{"task_id":"{shell}"}}', {})
        agent._tasks.clear()
        agent.answer("Done.")
        await rig.verdict_after(0)

    async def test_a_receipt_that_lands_before_the_interim_answer_is_held_too(self, rig):
        session = await rig.working()
        parent = session.spawn()
        parent.spawn()
        with withheld(parent.transcript):
            parent.answer("Waiting.")
        await rig.step(60)
        assert not rig.verdicts


class TestTheProcessIsGone:
    @pytest.mark.parametrize(("how", "outcome"), [("kill", "lost"), ("exit", "stopped")])
    async def test_an_open_run_ends_with_it(self, rig, how, outcome):
        session = await rig.working()
        session.spawn().say("This looks like an answer.")
        await rig.step()
        getattr(session, how)()
        event = await rig.verdict_after(0)
        assert (event.outcome, event.result, event.confirmed) == (outcome, None, True)

    @pytest.mark.parametrize("receipt", [True, False])
    async def test_an_ending_that_it_wrote_stands(self, rig, receipt):
        session = await rig.working()
        agent = session.spawn()
        await rig.step()
        agent.answer("Done.", receipt=receipt)
        session.kill()
        event = await rig.verdict_after(0)
        assert (event.outcome, event.confirmed) == ("success", receipt)

    @pytest.mark.parametrize("start", ["spawn", "start_shell"])
    async def test_an_answer_is_lost_if_its_own_work_was_still_running(self, rig, start):
        session = await rig.working()
        agent = session.spawn()
        getattr(agent, start)()
        agent.answer("Waiting.", receipt=False)
        session.kill()
        await rig.step()
        assert {outcome for outcome, _ in rig.verdicts} == {"lost"}

    async def test_a_flag_with_no_answer_is_lost(self, rig):
        session = await rig.working()
        agent = session.spawn()
        agent.call()
        edit_json(agent.transcript.with_suffix(".meta.json"), finished=True)
        session.kill()
        assert (await rig.verdict_after(0)).outcome == "lost"

    async def test_a_run_from_before_this_process_is_not_its_work(self, rig):
        first = rig.claude.start()
        first.prompt()
        first.spawn().call()
        first.kill()
        second = rig.claude.start(session_id=first.session_id)
        await rig.open()
        second.prompt()
        second.answer("Hello again.")
        await rig.step(1)
        assert rig.types == ["session.started", "watcher.ready", "session.settled"]
        assert rig.settled == [("success", "Hello again.")]


class TestOtherKinds:
    async def test_each_turn_of_a_teammate_is_a_run(self, rig):
        session = await rig.working()
        teammate = session.teammate("checker")
        teammate.answer("One.")
        await rig.step(1)
        teammate.resume()
        teammate.answer("Two.", receipt=False)
        await rig.step(1)
        assert len(rig.verdicts) == 1
        teammate.finish()
        await rig.step(0.4)
        assert [(e.run, e.result, e.confirmed) for e in rig.of("subagent.completed")] == [
            (1, "One.", True),
            (2, "Two.", True),
        ]
        assert rig.of("subagent.completed")[0].tool_use_id.startswith("toolu_")

    async def test_a_workflows_journal_holds_its_receipts(self, rig):
        workflow = (await rig.working()).workflow()
        workflow.spawn().answer("Done.")
        workflow.spawn().fail()
        await rig.step()
        assert [(e.outcome, e.confirmed) for e in rig.of("subagent.completed")] == [("success", True), ("error", True)]

    async def test_a_nested_foreground_subagents_receipt_is_in_its_parents_transcript(self, rig):
        child = (await rig.working()).spawn().spawn(background=False)
        with no_flag(child):
            child.answer("Done.")
        assert (await rig.verdict_after(0)).confirmed
