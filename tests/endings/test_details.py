"""What an ending says beside its outcome. The simulator's replies each use the same tokens and cost 0.01."""

import pytest

from subwatch import Usage
from tests.endings.asking import completed, late, settled


def replies(count):
    return Usage(input_tokens=1200 * count, output_tokens=80 * count)


async def test_structured_output_is_given_as_a_value(rig):
    session = await rig.working(entrypoint="sdk-cli")
    agent = session.spawn(background=False)
    agent.answer_with({"findings": []})
    session.answer_with({"ok": True})
    assert (await completed(rig, agent)).structured == {"findings": []}
    event = await settled(rig, session)
    assert (event.outcome, event.structured) == ("success", {"ok": True})


async def test_structured_output_outlasts_a_later_turn_of_the_same_work(rig):
    session = await rig.working(entrypoint="sdk-cli")
    agent = session.spawn()
    session.answer_with({"ok": True})
    agent.answer("Done.")
    session.answer("Noted.")
    assert (await settled(rig, session)).structured == {"ok": True}


async def test_refused_calls_are_counted(rig):
    session = await rig.working()
    agent = session.spawn(background=False)
    agent.ask_permission()
    agent.deny()
    agent.answer("I need permission.")
    assert (await completed(rig, agent)).denials == 1

    other = rig.claude.start(entrypoint="sdk-cli")
    other.prompt()
    for _ in range(2):
        other.call()
        other.deny()
    other.answer("I need permission.")
    assert (await settled(rig, other)).denials == 2


async def test_a_call_that_an_interrupt_cuts_off_was_not_refused(rig):
    session = await rig.working()
    session.call()
    session.interrupt()
    assert (await settled(rig, session)).denials == 0


async def test_the_model_is_the_last_that_replied_and_not_the_clis_own_error(rig):
    session = await rig.working()
    session.call()
    session.fail()
    assert (await settled(rig, session)).model == "claude-opus-4-5"


async def test_a_sessions_usage_includes_its_subagents_with_each_reply_once(rig):
    session = await rig.working()
    agent = session.spawn()
    agent.call()
    agent.call()  # The same reply, on a second line.
    agent.answer("Done.")
    session.answer()
    assert (await completed(rig, agent)).usage == replies(2)
    assert (await settled(rig, session)).usage == replies(4)


async def test_each_stretch_has_its_own_prompt_duration_and_usage(rig):
    await rig.open()
    session = rig.claude.start()
    for prompt, seconds in (("Fix the bug.", 40), ("Now the docs.", 7)):
        session.prompt(prompt)
        await rig.step(seconds)
        session.answer()
        await rig.step(100)
    events = [*rig.of("session.settled"), await late(rig, session.session_id)]
    assert [(event.prompt, round(event.duration), event.usage) for event in events] == [
        ("Fix the bug.", 40, replies(1)),
        *[("Now the docs.", 7, replies(1))] * 2,
    ]
    assert [(e.ended_at - e.started_at).total_seconds() for e in events] == pytest.approx([e.duration for e in events])


async def test_the_cost_is_the_clis_own_total(rig):
    session = await rig.working(entrypoint="sdk-cli")
    session.call()
    session.answer()
    session.exit()
    event = await settled(rig, session)
    assert event.cost_usd == rig.of("session.ended")[0].cost_usd == session.cost_usd == 0.02
    assert (await late(rig, session.session_id)).cost_usd == 0.02


async def test_there_is_no_cost_where_the_cli_has_written_none(rig):
    session = await rig.working()
    session.answer()
    session.kill()
    assert (await settled(rig, session)).cost_usd is None
    assert rig.of("session.ended")[0].cost_usd is None


async def test_pending_work_has_its_id_its_description_and_when_it_is_due(rig):
    session = await rig.working()
    monitor = session.start_monitor("Watch the build")
    schedule = session.schedule(600)
    due = rig.clock.wall() + 600
    session.answer()
    await rig.step(3)
    pending = {work.id: work for work in rig.of("session.answered")[0].pending}
    assert (pending[monitor].kind, pending[monitor].description) == ("monitor", "Watch the build")
    assert (pending[schedule].kind, pending[schedule].due_at.timestamp()) == ("wakeup", pytest.approx(due, abs=1))


async def test_a_usage_limit_says_when_it_lifts(rig):
    session = await rig.working(entrypoint="sdk-cli")
    session.hit_usage_limit(3600, continues=False)
    lifts = rig.clock.wall() + 3600
    error = (await settled(rig, session)).error
    assert (error.kind, error.status, error.resets_at.timestamp()) == ("rate_limit", 429, pytest.approx(lifts, abs=2))


async def test_a_sessions_events_name_its_pane(rig):
    session = await rig.working(tmux="work:@1.%3")
    session.spawn().answer("Done.")
    session.answer()
    session.exit()
    await rig.step(3)
    assert {event.tmux for event in rig.events if event.type.startswith("session.")} == {"work:@1.%3"}


async def test_a_session_that_was_never_seen_alive_has_its_name_from_its_transcript(rig):
    session = rig.claude.start(name="billing")
    session.prompt()
    session.answer()
    session.exit()
    assert (await late(rig, session.session_id)).name == "billing"


async def test_a_session_found_long_idle_has_its_last_ending_at_once(rig):
    session = rig.claude.start()
    session.prompt()
    session.answer()
    await rig.step(60)
    watcher = await rig.open()
    [view] = (await watcher.snapshot()).sessions
    assert (view.last.outcome, (await watcher.explain(session.session_id)).outcome) == ("success", "success")
