"""We cannot see a process in another pid namespace die, so the exit of its tracked launcher stands for that."""

import subprocess
import sys

import pytest

from tests.conversations.test_doubt import start_in_a_container
from tests.rig import is_waiting


@pytest.fixture
def launcher():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as it:
        yield it


def verdict(ending):
    return ending.outcome, ending.cause, ending.confirmed


async def launch(rig, launcher, **options):
    await rig.open(**options)
    session = start_in_a_container(rig, 1)
    rig.watcher.track("job", session_id=session.session_id, pid=launcher.pid)
    session.prompt()
    return session


@pytest.mark.parametrize("seen_for", [0, 10])
async def test_its_exit_loses_the_open_work_unconfirmed(rig, launcher, seen_for):
    session = await launch(rig, launcher)
    session.spawn().call()
    if seen_for:
        await rig.step(seen_for)
    launcher.communicate()
    [ending] = await rig.soon(rig.watcher.wait("job"), 2)
    assert verdict(ending) == verdict(*rig.of("subagent.completed")) == ("lost", "died", False)
    await rig.step(60)
    assert rig.types[-3:] == ["session.settled", "session.ended", "process.ended"]
    assert (await rig.soon(rig.watcher.snapshot())).sessions == ()


@pytest.mark.parametrize(("answers", "expected"), [(True, ("success", "answered")), (False, ("stopped", "exited"))])
async def test_an_orderly_exit_just_before_it_is_confirmed(rig, launcher, answers, expected):
    session = await launch(rig, launcher)
    await rig.step(1)
    if answers:
        session.answer("Done.")
    session.exit()
    launcher.communicate()
    [ending] = await rig.soon(rig.watcher.wait("job"), 2)
    assert verdict(ending) == (*expected, True)


async def test_a_container_that_outlives_it_still_gets_its_true_ending(rig, launcher):
    session = await launch(rig, launcher)
    await rig.step(1)
    launcher.communicate()
    await rig.step(5)
    session.answer("It lived.")
    await rig.step(5)
    assert rig.settled == [("lost", None), ("success", "It lived.")]


async def test_an_exit_while_the_watcher_was_down_counts_too(rig, launcher):
    await launch(rig, launcher, journal=True)
    await rig.step(1)
    await rig.close()
    launcher.communicate()
    await rig.restart()
    assert verdict(*rig.of("session.settled")) == ("lost", "died", False)


async def test_a_later_watcher_does_not_bring_it_back_to_life(rig, launcher):
    await launch(rig, launcher, journal=True)
    await rig.step(1)
    launcher.communicate()
    await rig.step(5)
    await rig.restart()
    assert verdict(*await rig.soon(rig.watcher.wait("job"), 2)) == ("lost", "died", False)
    assert (await rig.soon(rig.watcher.snapshot())).sessions == ()
    assert len(rig.of("session.settled")) == 1


async def test_a_process_that_we_can_see_outlives_its_launcher(rig, launcher):
    session = await rig.working()
    rig.watcher.track("job", session_id=session.session_id, pid=launcher.pid)
    await rig.step(1)
    launcher.communicate()
    waiting = await rig.task(rig.watcher.wait("job"))
    await rig.step(60)
    assert is_waiting(waiting)


async def test_a_retry_is_not_ended_by_the_first_launcher(rig, launcher):
    first = await launch(rig, launcher)
    await rig.step(1)
    launcher.communicate()
    await rig.step(5)
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as again:
        rig.watcher.track("job", session_id=first.session_id, pid=again.pid)
        second = rig.claude.resume(first)
        rig.claude.disk.remove(second.record)
        second.pid = 1
        second._save(pid=1, pidDomain=f"linux:{'f' * 32}:pid:[2]")
        second.prompt()
        waiting = await rig.task(rig.watcher.wait("job"))
        await rig.step(10)
        second.answer("At last.")
        await rig.step(2)
    assert waiting.result()[0].result == "At last."
