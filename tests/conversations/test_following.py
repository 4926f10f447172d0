"""A key, a name and a pid follow the process, whether or not a watcher saw it switch."""

import pytest

from subwatch import WaitTimeout, Watcher
from subwatch.cli.asking import _AnothersJournal
from subwatch.daemon.store import Store
from tests.conversations.asking import answer_of, late_wait, outline, turn

every_naming_switch = pytest.mark.parametrize("switch", ["clear", "branch"])


async def ending_of(rig, target, **options):
    return outline(await answer_of(rig, rig.watcher.wait(target, **options)))[0]


@every_naming_switch
@pytest.mark.parametrize(("end", "outcome"), [("answer", "success"), ("fail", "error")])
async def test_a_switch_and_an_exit_while_the_daemon_is_down(rig, switch, end, outcome):
    await rig.open(journal=True)
    session = rig.claude.start(name="shop")
    rig.watcher.track("key", session_id=session.session_id, pid=session.pid)
    await rig.turn(session, "First.")
    await rig.close()
    getattr(session, switch)()
    await rig.step(3)
    session.prompt("Second")
    getattr(session, end)()
    await rig.step(3)
    session.exit()
    await rig.restart()
    for target in ("shop", session.pid, "key"):
        assert (await ending_of(rig, target))[:2] == ("Second", outcome)


async def test_a_kill_after_the_daemon_stopped_is_newer_than_its_journal(rig):
    await rig.open(journal=True)
    session = rig.claude.start(name="shop")
    await rig.turn(session, "First.")
    session.switch_to(rig.claude.start().session_id)
    await rig.step(3)
    session.prompt("Second")
    await rig.close()
    session.kill()
    await rig.step(3)
    with Store(rig.state) as store:
        async with Watcher(rig.folder, clock=rig.clock, journal=_AnothersJournal(store, ["shop"])) as watcher:
            [ending] = await answer_of(rig, watcher.wait("shop"))
    assert (ending.prompt, ending.outcome) == ("Second", "lost")


@pytest.mark.parametrize("later_jobs", [0, 1, 2])
async def test_a_late_wait_finds_the_job_before_a_clear(rig, later_jobs):
    await rig.open()
    session = rig.claude.start(name="shop")
    await rig.turn(session, "Earlier.")
    mark = rig.watcher.mark()
    await rig.step(1)
    await rig.turn(session, "Meant.")
    session.clear()
    for _ in range(later_jobs):
        await rig.turn(session, "Later.")
        session.clear()
    await rig.step(3)
    for target in ("shop", session.pid):
        assert (await late_wait(rig, target, after=mark)).result == "Meant."


async def test_a_name_does_not_follow_a_fork_or_another_process(rig):
    session = rig.claude.start(name="shop")
    first_id = session.session_id
    await rig.turn(session, "First.")
    session.clear()
    await rig.turn(session, "Mine.")
    await rig.turn(rig.claude.fork(session), "The fork's.")
    other = rig.claude.start()
    await rig.turn(other, "Another's.")
    other.clear()
    await rig.turn(other, "Another's too.")
    assert (await late_wait(rig, "shop")).result == "Mine."
    assert (await late_wait(rig, first_id)).result == "First."


async def test_a_key_follows_its_process_into_a_session_that_an_ended_key_had(rig):
    await rig.open()
    session = rig.claude.start()
    rig.watcher.track("new", session_id=session.session_id, pid=session.pid)
    old = rig.claude.start()
    rig.watcher.track("old", session_id=old.session_id, pid=old.pid)
    await rig.turn(old, "Old.")
    old.exit()
    await rig.turn(session, "First.")
    session.switch_to(old.session_id)
    await rig.step(1)
    turn(session, "Second", "Done.")
    await rig.step(3)
    session.exit()
    await rig.step(3)
    assert await ending_of(rig, "new") == ("Second", "success", "Done.")


async def test_a_new_key_that_is_given_only_a_pid_takes_a_resumed_session(rig):
    await rig.open()
    session = rig.claude.start()
    rig.watcher.track("first", pid=session.pid)
    await rig.turn(session, "First.")
    session.exit()
    await rig.step(1)
    resumed = rig.claude.resume(session)
    rig.watcher.track("second", pid=resumed.pid)
    await rig.turn(resumed, "Second.")
    assert (await ending_of(rig, "second"))[2] == "Second."


async def test_a_key_keeps_its_ending_beside_a_process_that_lives_on(rig):
    await rig.open()
    terminal = rig.claude.start()
    rig.watcher.track("terminal", pid=terminal.pid)
    await rig.turn(terminal, "First.")
    headless = rig.claude.resume(terminal, entrypoint="sdk-cli")
    rig.watcher.track("headless", session_id=headless.session_id, pid=headless.pid)
    await rig.turn(headless, "Second.")
    headless.exit()
    await rig.step(3)
    rig.watcher.track("unrelated", pid=rig.claude.start().pid)
    await rig.step(3)
    assert (await ending_of(rig, "headless"))[2] == "Second."


async def test_a_retry_that_is_tracked_after_it_has_exited_has_its_ending(rig):
    await rig.open()
    session = rig.claude.start(entrypoint="sdk-cli")
    rig.watcher.track("job", session_id=session.session_id, pid=session.pid)
    session.prompt()
    session.fail()
    session.exit()
    await rig.step(3)
    retry = rig.claude.resume(session)
    turn(retry, "Again", "Done.")
    retry.exit()
    await rig.step(3)
    rig.watcher.track("job", session_id=retry.session_id, pid=retry.pid)
    assert await ending_of(rig, "job") == ("Again", "success", "Done.")


@pytest.mark.parametrize("kill_is_seen", [True, False])
async def test_a_key_that_is_tracked_again_by_id_forgets_the_attempt_that_was_killed(rig, kill_is_seen):
    session = await rig.working()
    rig.watcher.track("job", session_id=session.session_id)
    session.kill()
    if kill_is_seen:
        await rig.step(1)
    rig.watcher.track("job", session_id=session.session_id)
    await rig.step(3)
    with pytest.raises(WaitTimeout):
        await rig.soon(rig.watcher.wait("job", timeout=0))
    await rig.turn(rig.claude.resume(session), "Done.")
    assert (await ending_of(rig, "job"))[2] == "Done."


async def test_a_key_is_a_string(rig):
    await rig.open()
    with pytest.raises(ValueError, match="a string"):
        rig.watcher.track(42, pid=1)


async def test_a_file_keeps_its_order_among_those_of_a_process_though_the_clock_was_set_back(rig):
    await rig.open()
    session = rig.claude.start(name="shop")
    rig.watcher.track("key", session_id=session.session_id, pid=session.pid)
    await rig.turn(session, "First.")
    session.clear()
    await rig.turn(session, "Second.")
    rig.clock.jump(-3600)
    session.prompt("Third")
    session.fail("server_error")
    await rig.step(3)
    session.exit()
    await rig.step(3)
    for target in ("shop", session.pid, "key"):
        assert (await ending_of(rig, target))[:2] == ("Third", "error")


async def test_after_a_mark_the_id_that_was_left_gets_the_command_or_the_exit_and_no_later_job(rig):
    await rig.open()
    session = rig.claude.start()
    old_id = session.session_id
    await rig.turn(session, "First.")
    mark = rig.watcher.mark()
    await rig.step(1)
    session.clear()
    await rig.step(3)
    later_mark = rig.watcher.mark()
    await rig.turn(session, "Another job.")
    [command] = await answer_of(rig, rig.watcher.wait(old_id, after=mark))
    session.exit()
    [ended] = await answer_of(rig, rig.watcher.wait(old_id, after=mark, until="ended"))
    assert (command.type, ended.type) == ("session.command", "session.ended")
    with pytest.raises(WaitTimeout):
        await answer_of(rig, rig.watcher.wait(old_id, after=later_mark, timeout=0))


async def test_a_pid_from_the_journal_leaves_out_what_a_later_process_did(rig):
    await rig.open(journal=True)
    session = rig.claude.start()
    await rig.turn(session, "Mine.")
    session.exit()
    await rig.step(3)
    await rig.turn(rig.claude.resume(session), "A later process's.")
    await rig.restart()
    assert (await ending_of(rig, session.pid))[2] == "Mine."


async def test_a_name_from_the_journal_follows_a_switch_that_nobody_saw(rig):
    await rig.open(journal=True)
    session = rig.claude.start(name="shop")
    await rig.turn(session, "First.")
    await rig.close()
    session.clear()
    turn(session, "Second", "Done.")
    await rig.step(3)
    session.exit()
    with Store(rig.state) as store:
        async with Watcher(rig.folder, clock=rig.clock, journal=_AnothersJournal(store, ["shop"])) as watcher:
            [ending] = await answer_of(rig, watcher.wait("shop"))
    assert ending.prompt == "Second"
