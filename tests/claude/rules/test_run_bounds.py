"""Where one run ends and the next begins: the same for a live watcher and a late one."""

import pytest

from tests.rig import append, lines_of, no_flag, withheld


def runs(rig):
    return [(event.run, event.outcome, event.result) for event in rig.of("subagent.completed")]


@pytest.mark.parametrize("watched", [True, False], ids=["live", "at once"])
@pytest.mark.parametrize(
    ("end", "first"),
    [
        (lambda agent: agent.answer("One."), ("success", "One.")),
        (lambda agent: agent.fail(), ("error", None)),
        (lambda agent: agent.stop(), ("stopped", None)),
        (lambda agent: agent.hit_turn_limit(), ("incomplete", None)),
    ],
    ids=["answer", "error", "stop", "limit"],
)
async def test_a_message_after_an_ending_begins_the_next_run(rig, end, first, watched):
    agent = (await rig.working()).spawn()
    end(agent)
    if watched:
        await rig.step(1)
    agent.resume()
    agent.answer("Two.")
    await rig.step(1)
    assert runs(rig) == [(1, *first), (2, "success", "Two.")]
    assert [event.run for event in rig.of("subagent.started")] == [1, 2]
    assert len({event.id for event in rig.events}) == len(rig.events)


async def test_a_message_in_mid_work_begins_none(rig):
    agent = (await rig.working()).spawn()
    agent.call()
    agent.tool_result()
    agent.resume()
    await rig.step(1)
    agent.answer("Done.")
    await rig.step()
    assert runs(rig) == [(1, "success", "Done.")]
    assert rig.of("subagent.completed")[0].usage.output_tokens == 160


@pytest.mark.parametrize("start", ["spawn", "start_shell"])
async def test_a_message_after_an_interim_answer_begins_none(rig, start):
    agent = (await rig.working()).spawn()
    task = getattr(agent, start)()
    agent.answer("Waiting.")
    agent.resume()
    agent.answer("Still waiting.")
    await rig.step(60)
    assert not runs(rig)
    with withheld(agent.transcript) as wake:
        task.answer("Done.") if start == "spawn" else agent.end_shell(task)
    await rig.step(0.1)
    wake()
    agent.answer("All done.")
    await rig.step()
    assert [(e.run, e.result) for e in rig.of("subagent.completed") if e.agent_id == agent.agent_id] == [
        (1, "All done.")
    ]


async def test_work_after_a_verdict_is_the_next_run(rig):
    agent = (await rig.working()).spawn()
    agent.answer("I think so.", receipt=False)
    await rig.step(600)
    agent.send_back()
    agent.answer("Now it is.")
    await rig.step()
    assert runs(rig) == [(1, "success", "I think so."), (2, "success", "Now it is.")]


async def test_a_retry_after_an_unconfirmed_error_is_the_next_run(rig):
    agent = (await rig.working()).spawn()
    agent.fail(receipt=False)
    await rig.step(3)
    agent.answer("It worked.")
    await rig.step()
    assert runs(rig) == [(1, "error", None), (2, "success", "It worked.")]


async def test_a_late_delivery_of_an_old_receipt_does_not_end_the_next_run(rig):
    session = await rig.working()
    agent = session.spawn()
    agent.answer("One.")
    await rig.step(1)
    notices, session._queued = session._queued, []
    agent.resume()
    agent.call()
    await rig.step(15)
    session._queued = notices
    session.say("Noted.")
    await rig.step(60)
    assert runs(rig) == [(1, "success", "One.")]


async def test_a_receipt_that_lands_late_does_not_end_the_next_run(rig):
    session = await rig.working()
    agent = session.spawn()
    with withheld(session.transcript) as land:
        agent.answer("One.")
        agent.resume()
        agent.call()
    await rig.step(1)
    land()
    await rig.step(60)
    assert runs(rig) == [(1, "success", "One.")]


async def test_a_receipt_stamped_just_after_the_next_message_does_not_end_that_run(rig):
    session = await rig.working()
    agent = session.spawn()
    agent.answer("One.", receipt=False)
    agent.resume()
    session._notify(agent.agent_id, "completed", "finished", "One.")
    await rig.step(60)
    assert runs(rig) == [(1, "success", "One.")]


async def test_a_receipt_from_before_the_last_reply_ends_nothing(rig):
    session = await rig.working()
    agent = session.spawn()
    session._notify(agent.agent_id, "completed", "finished", None)
    rig.clock.jump(1)
    agent.call()
    await rig.step(60)
    assert not runs(rig)


async def test_a_delivery_is_a_receipt_where_the_enqueue_is_missing(rig):
    session = await rig.working()
    agent = session.spawn()
    session.answer()
    with no_flag(agent), withheld(session.transcript) as land:
        agent.answer("Done.")
    land()
    kept = [line for line in lines_of(session.transcript) if line["type"] != "queue-operation"]
    session.transcript.write_bytes(b"")
    for line in kept:
        append(session.transcript, line)
    assert (await rig.verdict_after(0)).confirmed


async def test_a_quoted_receipt_is_none(rig):
    session = await rig.working()
    agent = session.spawn()
    agent.call()
    quote = f"<task-notification>\n<task-id>{agent.agent_id}</task-id>\n<status>killed</status>\n</task-notification>"
    session.call()
    session.tool_result(quote)
    session.say(quote)
    session.prompt(quote)
    append(session.transcript, {"type": "queue-operation", "operation": "enqueue", "content": f"What is {quote}?"})
    append(session.transcript, {"type": "attachment", "attachment": {"type": "queued_command", "prompt": quote}})
    await rig.step(60)
    assert not runs(rig)


async def test_at_attach_runs_in_progress_are_announced_and_those_that_are_over_are_not(rig):
    session = rig.claude.start()
    session.prompt()
    session.spawn().answer("Old.")
    session.spawn().hit_turn_limit()
    session.spawn().fail(receipt=False)
    hooked, resumed = session.spawn("Hooked"), session.spawn("Resumed")
    hooked.answer("I think so.", receipt=False)
    resumed.answer("One.")
    resumed.resume()
    await rig.open()
    await rig.step(10)
    assert {(event.description, event.run) for event in rig.of("subagent.started")} == {("Hooked", 1), ("Resumed", 2)}
    assert not runs(rig)
    resumed.answer("Two.")
    await rig.step()
    assert runs(rig) == [(2, "success", "Two.")]
