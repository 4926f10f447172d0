"""What a dashboard sees, what a miss says, and a timeout on a clock that is stepped by hand."""

import math

import pytest

from subwatch import UnknownTarget, WaitTimeout
from subwatch.queries.snapshot import INTERVAL
from subwatch.text import LONGEST_LAST_TEXT


async def at_work(rig, **options):
    await rig.open(**options)
    session = rig.claude.start(name="shop")
    session.prompt("Ship it.")
    agent = session.spawn("Test")
    agent.say("Running the suite.")
    agent.call("Bash", command="make test")
    session.say("Meanwhile, the docs.")
    session.call("Read", file_path="README.md")
    await rig.step()
    return session, agent


async def test_views_say_what_is_going_on(rig):
    await at_work(rig)
    [view] = (await rig.watcher.snapshot()).sessions
    [subagent] = view.subagents
    assert (view.prompt, view.last_text, view.call.input) == (
        "Ship it.",
        "Meanwhile, the docs.",
        {"file_path": "README.md"},
    )
    assert (subagent.last_text, subagent.call.input) == ("Running the suite.", {"command": "make test"})
    for each in (view, subagent):
        assert (each.model, each.branch, each.context_tokens) == ("claude-opus-4-5", "main", 1200)
    assert view.usage.total > subagent.usage.total == subagent.tokens > 0
    assert view.estimated_cost_usd > subagent.estimated_cost_usd > 0


async def test_a_view_that_has_settled_agrees_with_its_ending(rig):
    session, agent = await at_work(rig)
    agent.answer("All pass.")
    session.answer("x" * 2 * LONGEST_LAST_TEXT)
    session.answer("Which do you want, A or B? " + "x" * LONGEST_LAST_TEXT)
    await rig.step(3)
    [view] = (await rig.watcher.snapshot()).sessions
    [ending] = rig.of("session.settled")
    assert (view.last_text, view.usage, view.call) == (ending.last_text, ending.usage, None)
    assert view.estimated_cost_usd == ending.estimated_cost_usd
    assert ending.last_text == ending.result[:LONGEST_LAST_TEXT]
    assert (view.subagents[0].last_text, view.subagents[0].call) == ("All pass.", None)


async def test_an_ending_that_is_no_success_has_the_last_text(rig):
    session, _ = await at_work(rig)
    session.kill()
    await rig.step(3)
    assert [(e.outcome, e.last_text) for e in rig.of("session.settled")] == [("lost", "Meanwhile, the docs.")]


async def test_no_results_keeps_the_conversation_out_of_views(rig):
    await at_work(rig, results=False)
    [view] = (await rig.watcher.snapshot()).sessions
    for each in (view, *view.subagents):
        assert (each.prompt, each.last_text, each.call.input, each.call.description) == (None, None, None, None)
        assert each.call.tool and each.usage.total


async def test_snapshots_come_at_once_and_then_only_after_a_change(rig):
    _, agent = await at_work(rig)
    snapshots = rig.watcher.snapshots()
    await rig.soon(anext(snapshots))
    following = await rig.task(anext(snapshots))
    await rig.step(60)
    assert not following.done()
    agent.tool_result()
    agent.call("Edit")
    await rig.step(INTERVAL)
    assert following.result().sessions[0].subagents[0].tool == "Edit"
    await snapshots.aclose()


async def test_snapshots_are_spaced_and_a_slow_reader_gets_the_latest(rig):
    _, agent = await at_work(rig)
    snapshots = rig.watcher.snapshots()
    await rig.soon(anext(snapshots))
    following = await rig.task(anext(snapshots))
    for tool in ("Edit", "Grep", "Write"):
        agent.tool_result()
        agent.call(tool)
        await rig.step(INTERVAL / 4)
    assert not following.done()
    await rig.step(INTERVAL)
    assert following.result().sessions[0].subagents[0].tool == "Write"
    await snapshots.aclose()


async def test_snapshots_keep_no_timer_at_rest_and_end_with_the_watcher(rig):
    await rig.open()
    await rig.turn(rig.claude.start(), "Done.")

    async def count():
        return len([snapshot async for snapshot in rig.watcher.snapshots()])

    counting = await rig.task(count())
    await rig.step(30)
    assert rig.watcher._loop.deadline == math.inf
    await rig.close()
    assert await counting == 1


async def test_a_timeout_runs_out_when_a_manual_clock_passes_it(rig):
    session = await rig.working()
    waiting = await rig.task(rig.watcher.wait(session.session_id, timeout=3600))
    await rig.step(3599)
    assert not waiting.done()
    await rig.step(1)
    with pytest.raises(WaitTimeout) as caught:
        await rig.soon(waiting)
    assert (list(caught.value.pending), caught.value.never_seen) == ([session.session_id], frozenset())


async def test_a_miss_names_the_nearest_names(rig):
    await rig.open()
    for name in ("billing", "shop"):
        rig.claude.start(name=name)
    with pytest.raises(UnknownTarget, match=r"^biling: never seen\. Did you mean 'billing'\?$"):
        await rig.soon(rig.watcher.explain("biling"))


async def test_a_miss_names_the_exited_session_that_had_that_name(rig):
    session = rig.claude.start(name="billing")
    session.prompt()
    session.answer()
    session.exit()
    await rig.open()
    for asked in ("billing", "biling"):
        with pytest.raises(WaitTimeout, match=session.session_id):
            await rig.soon(rig.watcher.wait(asked, timeout=0))


async def test_a_server_that_outlives_a_clear_is_still_pending(rig):
    session = await rig.working()
    session.start_shell()
    session.answer()
    await rig.step(3)
    session.clear()
    await rig.step(3)
    [view] = (await rig.watcher.snapshot()).sessions
    assert (view.status, [each.kind for each in view.pending]) == ("background", ["shell"])
