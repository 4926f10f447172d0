"""Endings that the CLI records in a way of their own."""

from tests.endings.asking import completed, settled, verdict


async def test_a_skill_in_the_foreground_ends_with_its_calls_result(rig):
    skill = (await rig.working()).fork_skill(background=False)
    await rig.step()
    skill.answer("No findings.")
    event = await completed(rig, skill, within=0)
    assert (verdict(event), event.confirmed) == (("success", "answered", "No findings."), True)


async def test_a_monitor_that_expires_holds_its_session_no_longer(rig):
    session = await rig.working(entrypoint="sdk-py")
    monitor = session.start_monitor()
    session.answer("Watching.")
    await rig.step(5)
    session.end_monitor(monitor, expired=True)
    session.answer("The watch ran out.")
    assert (await settled(rig, session)).result == "The watch ran out."


async def test_a_teammate_in_tmux_is_a_subagent_and_its_lead_settles_though_it_stays_busy(rig):
    session = await rig.working()
    teammate = session.teammate("checker", pane=True)
    session.answer("Started.")
    teammate.call()
    await rig.step(60)
    assert [event.agent_id for event in rig.of("subagent.started")] == [teammate.agent_id]
    assert (len(rig.of("session.started")), rig.verdicts, rig.settled) == (1, [], [])

    teammate.answer("All checks pass.")
    session.answer("Noted.")
    await rig.step(3)
    assert rig.verdicts == [("success", "All checks pass.")]
    await rig.step(30)
    assert rig.settled == [("success", "Noted.")]
    assert await rig.soon(rig.watcher.wait(session.session_id)) == rig.of("session.settled")


async def test_a_subagents_skill_ends_with_a_result_that_names_no_subagent(rig):
    """Older versions leave the details out of a subagent's results, and flag no meta file."""
    session = await rig.working()
    caller, other = session.spawn(), session.spawn()
    skill, sibling, cousin = (parent.fork_skill(background=False) for parent in (caller, caller, other))
    skill.answer("No findings.", receipt=False)
    sibling.answer("Draft.", receipt=False)
    cousin.answer("No findings.", receipt=False)
    caller._result(skill.tool_use_id, 'Skill "audit" completed (forked execution).\n\nResult:\nNo findings.', None)
    event = await completed(rig, skill, within=1)
    assert (verdict(event), event.confirmed) == (("success", "answered", "No findings."), True)
    assert rig.of("subagent.completed") == [event]


async def test_a_lead_that_stays_busy_does_not_make_news_of_its_old_ending(rig):
    session = rig.claude.start()
    session.prompt()
    teammate = session.teammate("checker", pane=True)
    session.answer("Started.")
    teammate.answer("All checks pass.")
    session.answer("Noted.")
    rig.clock.stall(3600)
    await rig.open()
    await rig.step(60)
    assert (rig.verdicts, rig.settled) == ([], [])
    [ending] = await rig.soon(rig.watcher.wait(session.session_id), 5)
    assert ending.result == "Noted."


async def test_a_hooks_notice_begins_a_turn_and_is_no_broken_pin(rig):
    session = await rig.working()
    session.answer("I think it is done.")
    await rig.step(6)
    session.rewake()
    session.answer("All checks pass.")
    await rig.step(3)
    assert (rig.settled[-1], rig.warnings) == (("success", "All checks pass."), [])
