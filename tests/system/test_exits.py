import asyncio
import contextlib
import errno
import os
import subprocess
import sys

import pytest

from subwatch.system import exits
from subwatch.system.exits import Exits
from subwatch.system.process import exit_descriptor, probe
from tests.rig import until
from tests.systems import WINDOWS


@contextlib.contextmanager
def following(count):
    """Yields the follower, the children, and the indexes of those that it has reported gone."""
    with contextlib.ExitStack() as stack:
        follower, children, gone = stack.enter_context(contextlib.closing(Exits())), [], []
        for index in range(count):
            children.append(
                child := stack.enter_context(
                    subprocess.Popen(
                        [sys.executable, "-S", "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE
                    )
                )
            )
            follower.follow(index, child.pid, probe(child.pid).start, lambda index=index: gone.append(index))
        yield follower, children, gone


async def test_a_kill_is_reported_once_and_the_status_is_left_for_the_parent():
    with following(2) as (follower, children, gone):
        children[1].kill()
        await until(lambda: gone)
        follower.probe()
        assert (gone, children[1].wait()) == ([1], 1 if WINDOWS else -9)


async def test_with_no_descriptor_a_kill_is_probed_for_within_a_second(monkeypatch):
    monkeypatch.setattr(exits, "exit_descriptor", lambda pid: None)
    with following(2) as (follower, children, gone):
        for index, child in enumerate(children):
            assert follower._timer.when() - asyncio.get_running_loop().time() < 1
            child.kill()
            await until(lambda index=index: index in gone)
        await until(lambda: follower._timer is None)


async def test_a_probe_never_overrules_an_open_descriptor(monkeypatch):
    if (descriptor := exit_descriptor(os.getpid())) is None:
        pytest.skip("this Python has no exit descriptors")
    os.close(descriptor)
    with following(1) as (follower, [child], gone):
        assert follower._timer is None
        monkeypatch.setattr(exits, "is_running", lambda pid, start: False)
        follower.probe()
        assert gone == []
        child.kill()
        child.wait()
        follower.probe()
        assert gone == [0]


async def test_beyond_its_share_of_descriptors_it_probes(monkeypatch):
    monkeypatch.setattr(os, "sysconf", lambda name: 8, raising=False)
    with following(5) as (follower, children, gone):
        assert len(follower._descriptors) <= 2
        for child in children:
            child.kill()
        await until(lambda: sorted(gone) == [0, 1, 2, 3, 4])


async def test_running_out_of_descriptors_is_no_death(monkeypatch):
    def refuse(pid, **options):
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(exits, "exit_descriptor", lambda pid: None)
    monkeypatch.setattr("subwatch.system.process.probe", refuse)
    with following(1) as (follower, _, gone):
        monkeypatch.setattr("subwatch.system.process._from_psutil", refuse)
        follower.probe()
        assert gone == []


async def test_a_pid_that_has_changed_hands_is_gone_at_once():
    with following(0) as (follower, _, gone):
        follower.follow("key", os.getpid(), "another start", lambda: gone.append("key"))
        assert gone == ["key"]
