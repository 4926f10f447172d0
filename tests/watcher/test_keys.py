import os
import signal
import subprocess
from unittest import mock

import pytest

from subwatch import ProcessEnded, UnknownTarget
from subwatch.sources.claude.files.transcript import Transcript
from tests.rig import edit_json, is_waiting
from tests.systems import FAILS_AT_ONCE, WAITS_FOR_INPUT, needs_posix, spelt
from tests.watcher.test_records import make_foreign


@pytest.fixture
def launcher():
    with subprocess.Popen(WAITS_FOR_INPUT, stdin=subprocess.PIPE) as process:
        yield process


def settled_keys(rig):
    return [event.key for event in rig.of("session.settled")]


async def a_turn(rig, session):
    session.prompt()
    session.answer()
    await rig.step(1)


@pytest.mark.parametrize("only_tracked", [False, True])
async def test_a_key_follows_its_session_through_clear_fork_and_resume(rig, only_tracked):
    await rig.open(only_tracked=only_tracked)
    session = rig.claude.start()
    rig.watcher.track("job", session_id=session.session_id)
    await a_turn(rig, session)
    session.clear()
    await a_turn(rig, session)
    session.exit()
    await a_turn(rig, rig.claude.fork(session))
    await a_turn(rig, rig.claude.start(session_id=session.session_id))
    assert settled_keys(rig) == ["job"] * 4


async def test_only_tracked_sends_and_reads_nothing_of_other_sessions(rig, monkeypatch):
    ours, theirs = rig.claude.start(), rig.claude.start()
    theirs.prompt()
    read = set()
    monkeypatch.setattr(
        Transcript,
        "offer",
        lambda self, path, *rest, offer=Transcript.offer: read.add(path) or offer(self, path, *rest),
    )
    await rig.open(only_tracked=True)
    rig.watcher.track("job", pid=ours.pid)
    for session in (ours, theirs):
        await a_turn(rig, session)
    assert {event.key for event in rig.events[1:]} == {"job"}
    assert rig.types[1:] == ["session.started", "session.settled"]
    assert read == {spelt(ours.transcript)}


async def test_a_pid_covers_its_descendants(rig):
    await rig.open()
    if os.getppid():  # Under wine we have no parent.
        rig.watcher.track("outer", pid=os.getppid())
    rig.watcher.track("job", pid=os.getpid())
    await a_turn(rig, rig.claude.start())
    assert settled_keys(rig) == ["job"]


async def test_a_cli_that_another_one_started_is_not_covered(rig):
    from subwatch.testing.process import _proc_start

    outer = rig.claude.start()
    edit_json(outer.record, pid=os.getpid(), procStart=_proc_start(os.getpid()))
    outer.record.rename(outer.record.with_name(f"{os.getpid()}.json"))
    await rig.open()
    rig.watcher.track("job", pid=os.getpid())
    await a_turn(rig, rig.claude.start())
    assert settled_keys(rig) == [None]


async def test_the_real_id_wins_over_the_pid(rig):
    await rig.open()
    session = rig.claude.start()
    rig.watcher.track("by id", session_id=session.session_id)
    rig.watcher.track("by pid", pid=session.pid)
    await a_turn(rig, session)
    assert settled_keys(rig) == ["by id"]


@pytest.mark.parametrize("by_key", [True, False])
async def test_an_exit_ends_the_wait_though_no_session_appeared(rig, launcher, by_key):
    await rig.open()
    if by_key:
        rig.watcher.track("job", pid=launcher.pid)
    waiting = await rig.task(rig.watcher.wait("job" if by_key else launcher.pid))
    assert not waiting.done()
    launcher.communicate()
    await rig.step()
    [event] = await waiting
    assert (type(event), event.pid) == (ProcessEnded, launcher.pid)
    assert rig.of("process.ended") == [event] * by_key


async def test_a_run_too_short_to_be_seen_is_found_by_its_id(rig, launcher):
    await rig.open(only_tracked=True)
    rig.watcher.track("job", pid=launcher.pid, session_id="short")
    waiting = await rig.task(rig.watcher.wait("job"))
    session = rig.claude.start(session_id="short")
    session.prompt()
    session.answer("Quick.")
    session.exit()
    launcher.communicate()
    await rig.step()
    assert [(event.key, event.result) for event in await waiting] == [("job", "Quick.")]
    assert rig.types[1:] == ["session.started", "session.settled", "session.ended", "process.ended"]


async def test_a_key_that_gets_a_new_process_no_longer_means_the_old_ending(rig, launcher):
    session = await rig.working()
    rig.watcher.track("job", pid=session.pid)
    session.fail()
    session.exit()
    assert (await rig.soon(rig.watcher.wait("job")))[0].outcome == "error"
    rig.watcher.track("job", pid=launcher.pid)
    retry = await rig.task(rig.watcher.wait("job"))
    launcher.communicate()
    await rig.step()
    assert isinstance((await retry)[0], ProcessEnded)


async def test_untrack_forgets_the_key(rig):
    session = await rig.working()
    rig.watcher.track("job", session_id=session.session_id)
    rig.watcher.untrack("job")
    session.answer()
    await rig.step(3)
    assert settled_keys(rig) == [None]


async def test_a_host_can_report_that_a_process_is_gone(rig):
    await rig.open()
    session = rig.claude.start()
    make_foreign(session)
    rig.watcher.track("container", session_id=session.session_id)
    session.prompt()
    session.spawn().call()
    session.spawn().answer("Done.", receipt=False)
    await rig.watcher.report_gone("container")
    await rig.step(60)
    assert (rig.verdicts, rig.settled) == ([("success", "Done."), ("lost", None)], [("lost", None)])
    assert rig.types[-2:] == ["session.ended", "process.ended"]
    with pytest.raises(UnknownTarget):
        await rig.watcher.report_gone("nobody")


@pytest.mark.parametrize("arguments", [{}, {"session_id": "../up"}, {"pid": 0}, {"pid": 2**31}])
async def test_track_refuses_what_names_no_session(rig, arguments):
    await rig.open()
    with pytest.raises(ValueError, match=r"needs|is not"):
        rig.watcher.track("job", **arguments)


async def test_a_key_for_a_process_that_is_long_gone_is_answered_from_the_files(rig):
    session = rig.claude.start()
    session.prompt()
    session.answer("Earlier.")
    session.exit()
    await rig.open()
    rig.watcher.track("job", session_id=session.session_id, pid=session.pid)
    assert [(event.key, event.result) for event in await rig.watcher.wait("job")] == [("job", "Earlier.")]


async def test_a_key_given_a_new_session_id_forgets_the_last_attempt(rig):
    watcher = await rig.open()
    first = rig.claude.start()
    watcher.track("job", session_id=first.session_id)
    await rig.turn(first, "First.")
    first.exit()
    await rig.step(3)
    watcher.track("job", session_id="11111111-2222-4333-8444-555555555555")
    assert is_waiting(await rig.task(watcher.wait("job")))


async def test_a_retry_that_dies_before_it_is_tracked_is_not_the_last_attempt(rig):
    watcher = await rig.open()
    first = rig.claude.start()
    watcher.track("job", pid=first.pid)
    await rig.turn(first, "First.")
    first.exit()
    await rig.step(3)
    retry = subprocess.Popen(FAILS_AT_ONCE)
    retry.wait()
    watcher.track("job", pid=retry.pid)
    [event] = await rig.soon(watcher.wait("job"), 3)
    assert event.type == "process.ended"


@pytest.mark.parametrize("late", [False, True])
@needs_posix("sh")
async def test_a_cli_started_by_a_tool_call_does_not_end_a_wait_on_its_parent(rig, late):
    shell = subprocess.Popen(["sh", "-c", "sleep 50 & echo $!; wait"], stdout=subprocess.PIPE)
    child_pid = int(shell.stdout.readline())
    try:
        if not late:
            await rig.open()
        with mock.patch("subwatch.testing.disk.StandIn", return_value=mock.Mock(pid=shell.pid)):
            outer = rig.claude.start()
        outer.prompt()
        outer.call("Bash", command="claude -p hello")
        await rig.step(1)
        with mock.patch("subwatch.testing.disk.StandIn", return_value=mock.Mock(pid=child_pid)):
            inner = rig.claude.start(entrypoint="sdk-cli")
        inner.prompt()
        if late:
            await rig.open()
        task = await rig.task(rig.watcher.wait(outer.pid))
        inner.answer("The inner one's answer.")
        await rig.step(3)
        assert is_waiting(task)
    finally:
        os.kill(child_pid, signal.SIGKILL)
        shell.communicate()


async def test_a_run_whose_record_was_only_ever_read_empty_is_found(rig):
    await rig.open()
    rig.clock.looks = False
    session = rig.claude.start()
    session.record.write_bytes(b"")
    rig.watcher._loop._triggers._changed({spelt(session.record)})
    await rig.step()
    session.prompt()
    session.answer("Quick.")
    session.exit()
    rig.watcher._loop._triggers._changed({spelt(session.record)})
    await rig.step(3)
    assert rig.settled == [("success", "Quick.")]


async def test_a_session_id_is_matched_in_either_letter_case(rig):
    session = await rig.working()
    rig.watcher.track("job", session_id=session.session_id.upper())
    session.answer("Done.")
    await rig.step(1)
    session.exit()
    await rig.close()
    await rig.open()
    [late] = await rig.soon(rig.watcher.wait(session.session_id.upper()), 1)
    assert (settled_keys(rig), late.result) == (["job"], "Done.")


async def test_an_earlier_attempt_that_works_on_does_not_end_the_wait_for_the_retry(rig):
    await rig.restart()
    first = rig.claude.start()
    rig.watcher.track("job", session_id=first.session_id, pid=first.pid)
    first.prompt()
    await rig.step(1)
    retry = rig.claude.start()
    rig.watcher.track("job", session_id=retry.session_id, pid=retry.pid)
    retry.prompt()
    await rig.step(1)
    await rig.restart()
    waiting = await rig.task(rig.watcher.wait("job"))
    first.answer("First.")
    await rig.step(1)
    retry.answer("Retry.")
    await rig.step(1)
    assert waiting.result()[0].result == "Retry."


@pytest.mark.parametrize("resumes", [False, True])
async def test_an_attempt_that_was_killed_just_now_does_not_end_the_wait_for_the_retry(rig, resumes):
    first = await rig.working()
    rig.watcher.track("job", session_id=first.session_id, pid=first.pid)
    await rig.step(1)
    first.kill()
    retry = rig.claude.resume(first) if resumes else rig.claude.start()
    rig.watcher.track("job", session_id=retry.session_id, pid=retry.pid)
    waiting = await rig.task(rig.watcher.wait("job"))
    await rig.turn(retry, "Retry.")
    assert waiting.result()[0].result == "Retry."
