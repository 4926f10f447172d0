"""An answer is no ending while work that it launched is still open."""

import pytest

from tests.endings.asking import A_WHILE, completed, settled, verdict

HOSTS = ["claude-desktop", "claude-vscode", "sdk-py", "one-that-is-new"]
WORK = {
    "shell": ("shell", lambda session: session.start_shell(), "end_shell"),
    "monitor": ("monitor", lambda session: session.start_monitor(), "end_monitor"),
    "MCP call": ("task", lambda session: session.start_mcp_call(), "end_mcp_call"),
    "wake-up": ("wakeup", lambda session: session.schedule_wakeup(A_WHILE), "fire"),
    "schedule": ("wakeup", lambda session: session.schedule(A_WHILE), "fire"),
}


@pytest.mark.parametrize("entrypoint", ["cli", *HOSTS])
async def test_a_subagent_that_waits_for_its_shell_has_not_finished(rig, entrypoint):
    session = await rig.working(entrypoint=entrypoint)
    agent = session.spawn()
    shell = agent.start_shell()
    agent.answer("The checks are running.")
    session.answer("Started.")
    await rig.step(A_WHILE)
    assert (rig.verdicts, rig.settled) == ([], [])

    agent.end_shell(shell)
    agent.answer("All checks pass.")
    assert verdict(await completed(rig, agent)) == ("success", "answered", "All checks pass.")


@pytest.mark.parametrize("entrypoint", ["cli", "sdk-py"])
@pytest.mark.parametrize("work", WORK)
async def test_a_session_settles_only_when_its_work_is_over(rig, work, entrypoint):
    kind, begin, end = WORK[work]
    session = await rig.working(entrypoint=entrypoint)
    task = begin(session)
    session.answer("It is running.")
    await rig.step(A_WHILE)
    [answered] = rig.of("session.answered")
    assert (answered.result, [pending.kind for pending in answered.pending]) == ("It is running.", [kind])
    assert (rig.settled, rig.statuses[-1]) == ([], "background")

    getattr(session, end)(task)
    session.answer("It passed.")
    assert verdict(await settled(rig, session)) == ("success", "answered", "It passed.")


async def test_a_session_that_will_continue_after_a_usage_limit_has_not_failed(rig):
    session = await rig.working()
    session.hit_usage_limit(A_WHILE)
    await rig.step(A_WHILE + 84)
    [answered] = rig.of("session.answered")
    assert (answered.error.kind, [pending.kind for pending in answered.pending]) == ("rate_limit", ["wakeup"])
    assert rig.settled == []

    session.reset_usage_limit()
    session.answer("Done.")
    assert verdict(await settled(rig, session)) == ("success", "answered", "Done.")


@pytest.mark.parametrize("in_turn", [False, True])
async def test_esc_in_the_terminal_calls_off_a_wake_up(rig, in_turn):
    session = await rig.working()
    session.schedule_wakeup(3600)
    session.answer("I will look again.")
    await rig.step(5)
    if in_turn:
        session.prompt()
    session.interrupt()
    assert verdict(await settled(rig, session)) == ("stopped", "interrupted", None)


async def test_a_subagent_has_not_finished_while_a_skill_that_it_forked_works(rig):
    session = await rig.working()
    agent = session.spawn()
    session.answer("Started.")
    skill = agent.fork_skill()
    agent.answer("The audit is running.")
    await rig.step(A_WHILE)
    assert rig.verdicts == []

    skill.answer("No findings.")
    agent.answer("The audit passed.")
    assert (await completed(rig, skill)).result == "No findings."
    assert (await completed(rig, agent)).result == "The audit passed."


async def test_a_subagent_that_nothing_wakes_has_its_verdict_only_after_its_child(rig):
    session = await rig.working(entrypoint="sdk-py")
    agent = session.spawn()
    child = agent.spawn()
    agent.answer("I started the migration.")
    session.answer("Noted.")
    await rig.step(A_WHILE)
    assert (rig.verdicts, rig.settled) == ([], [])

    child.answer("Migrated.")
    session.answer("It is done.")
    await rig.step(A_WHILE)
    assert rig.verdicts == [("success", "Migrated."), ("success", "I started the migration.")]
    assert rig.settled == [("success", "It is done.")]


async def test_a_monitors_event_does_not_end_it(rig):
    session = await rig.working(entrypoint="sdk-py")
    monitor = session.start_monitor()
    session.answer("Watching.")
    session.monitor_event(monitor)
    session.answer("Still watching.")
    await rig.step(A_WHILE)
    assert (rig.settled, rig.of("session.answered")[-1].result) == ([], "Still watching.")


@pytest.mark.parametrize("work", ["wake-up", "schedule"])
async def test_what_is_called_off_holds_nothing(rig, work):
    session = await rig.working()
    session.cancel(WORK[work][1](session))
    session.answer("No need.")
    assert (await settled(rig, session)).result == "No need."


async def test_a_wake_up_that_is_five_minutes_overdue_is_given_up(rig):
    session = await rig.working()
    session.schedule_wakeup(60)
    session.answer("I will look again.")
    await rig.step(350)
    assert rig.settled == []
    event = await settled(rig, session, within=20)
    assert (event.result, event.confirmed) == ("I will look again.", False)
