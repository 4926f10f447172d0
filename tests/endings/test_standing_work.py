"""A shell, a monitor or a recurring schedule holds only the stretch that launched it."""

import pytest

from tests.endings import raw_lines as raw
from tests.endings.asking import A_WHILE, all_settled, verdict

STANDING = {
    "shell": lambda session: session.start_shell(),
    "monitor": lambda session: session.start_monitor(),
    "wakeup": lambda session: session.schedule(3600, recurring=True),
}
NEWS = {"shell": "end_shell", "monitor": "monitor_event", "wakeup": "fire"}
any_kind = pytest.mark.parametrize("kind", STANDING)
any_host = pytest.mark.parametrize("entrypoint", ["cli", "sdk-py"])


async def serving(rig, kind="shell", entrypoint="cli"):
    session = await rig.working(entrypoint=entrypoint)
    task = STANDING[kind](session)
    session.answer("It runs.")
    await rig.step(5)
    assert rig.settled == []
    return session, task


@any_kind
@any_host
async def test_the_next_prompt_ends_the_stretch_and_later_ones_settle(rig, kind, entrypoint):
    session, task = await serving(rig, kind, entrypoint)
    await rig.turn(session, "Second.")
    await rig.turn(session, "Third.")
    endings = await all_settled(rig)
    assert [(each.result, each.confirmed) for each in endings] == [
        ("It runs.", False),
        ("Second.", True),
        ("Third.", True),
    ]
    assert [[(work.kind, work.id) for work in each.pending] for each in endings] == [[(kind, task)]] * 3
    assert len(rig.of("session.answered")) == 1


@any_kind
@any_host
@pytest.mark.parametrize("gap", [0, 1, 60])
async def test_a_turn_that_it_causes_later_is_a_stretch_with_no_prompt(rig, kind, entrypoint, gap):
    session, task = await serving(rig, kind, entrypoint)
    session.prompt("Delegate.")
    session.spawn(background=False).answer("Found.")
    session.answer("Second.")
    await rig.step(gap)
    getattr(session, NEWS[kind])(task)
    session.answer("News.")
    _, second, third = await all_settled(rig)
    assert (second.prompt, second.result, second.confirmed) == ("Delegate.", "Second.", True)
    assert (third.prompt, third.result, third.confirmed) == (None, "News.", True)
    assert len(third.pending) == (kind != "shell")


@pytest.mark.parametrize("kind", ["monitor", "wakeup"])
async def test_until_a_prompt_comes_its_turns_are_its_own_stretchs(rig, kind):
    session, task = await serving(rig, kind)
    getattr(session, NEWS[kind])(task)
    session.answer("News.")
    await rig.step(5)
    await rig.turn(session, "Second.")
    assert [(each.prompt, each.result) for each in await all_settled(rig)] == [("Go.", "News."), ("Go.", "Second.")]


@any_kind
@pytest.mark.parametrize("end", ["exit", "kill"])
async def test_the_end_of_the_process_spoils_no_later_answer(rig, kind, end):
    session, _ = await serving(rig, kind)
    session.prompt()
    session.answer("Second.")
    getattr(session, end)()
    assert [verdict(each)[0] for each in await all_settled(rig)] == ["success", "success"]


async def test_a_later_stretch_is_held_by_its_own_shell(rig):
    session, _ = await serving(rig)
    session.prompt()
    build = session.start_shell("make")
    session.answer("Building.")
    await rig.step(A_WHILE)
    assert rig.settled == [("success", "It runs.")]
    session.end_shell(build)
    session.answer("Built.")
    assert [each.result for each in await all_settled(rig)] == ["It runs.", "Built."]


async def test_a_shell_that_only_the_status_tells_of_holds_one_stretch(rig):
    session = await rig.working()
    for answer in ("First.", "Second."):
        session.answer(answer)
        session.set_status("shell")
        await rig.step(3)
        session.prompt()
    assert rig.settled == [("success", "First."), ("success", "Second.")]


async def test_a_websocket_monitor_holds_its_session_though_the_terminal_is_idle(rig):
    session = await rig.working()
    raw.reply(session, raw.call("Monitor", ws={"url": "wss://ci.example"}), stop="tool_use")
    raw.result(session, "Monitor started (task s1).", toolUseResult={"taskId": "s1"})
    session.answer("Listening.")
    await rig.step(A_WHILE)
    assert rig.settled == []
    assert [work.id for work in rig.of("session.answered")[0].pending] == ["s1"]
