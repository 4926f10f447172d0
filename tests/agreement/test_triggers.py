"""The other tests here mean little unless `ManualClock(look=False)` leaves a watcher to its triggers."""

from subwatch.testing import SimulatedClaude


async def test_what_raises_no_file_event_is_found_only_by_the_tick(rig):
    session = await rig.working()
    with SimulatedClaude(rig.folder) as unheard:
        other = unheard.start()
        session.spawn().answer("Done.")
        await rig.step()
        assert rig.verdicts == [("success", "Done.")]
        assert [event.pid for event in rig.of("session.started")] == [session.pid]

        await rig.step(5)
        assert [event.pid for event in rig.of("session.started")] == [session.pid, other.pid]


async def test_a_stall_lets_no_timer_run(rig):
    session = await rig.working()
    session.spawn().fail(receipt=False)
    await rig.step()
    rig.clock.stall(4)
    assert rig.verdicts == []
    await rig.step()
    assert rig.verdicts == [("error", None)]
