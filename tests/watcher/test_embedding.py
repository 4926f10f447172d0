"""A watcher in a host's process."""

import asyncio
import dataclasses
import logging
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import subwatch
from subwatch import BlockingWatcher, FellBehind, SubagentCompleted, SubwatchError, Watcher, parse_event
from subwatch.results import subscription
from subwatch.testing import SimulatedClaude
from tests.rig import eventually, until
from tests.systems import WINDOWS, needs_posix, spelt


async def test_events_are_frozen_suit_match_and_parse_back(rig):
    session = await rig.working()
    session.spawn().fail()
    session.spawn()
    session.block()
    await rig.watcher.warn("host", "A message.", "A remedy.")
    await rig.step(1)
    session.kill()
    await rig.step()
    assert [parse_event(event.to_json()) for event in rig.events] == rig.events
    match rig.of("subagent.completed")[0]:
        case SubagentCompleted(outcome="error", error=subwatch.Error(kind=kind)) as event:
            assert kind == "rate_limit"
    with pytest.raises(dataclasses.FrozenInstanceError):
        event.outcome = "success"
    with pytest.raises(ValueError, match="born"):
        parse_event('{"type": "subagent.born"}')


async def test_the_first_subscriber_gets_what_came_before_it(rig):
    async with Watcher(rig.folder, clock=rig.clock) as watcher:
        session = rig.claude.start()
        session.prompt()
        session.spawn().answer("Done.")
        await rig.step()
        events = watcher.events()
    assert [event.type async for event in events] == [
        "watcher.ready",
        "session.started",
        "subagent.started",
        "subagent.completed",
    ]


async def test_a_later_subscriber_begins_with_what_is_live_and_then_gets_every_event(rig):
    session = await rig.working()
    session.spawn().answer("Over.")
    running = session.spawn()
    await rig.step()
    events, seen = rig.watcher.events(), len(rig.events)
    running.answer("Done.")
    await rig.step()
    await rig.close()
    later = [event async for event in events]
    assert [event.type for event in later[:3]] == ["session.started", "subagent.started", "watcher.ready"]
    assert later[1].agent_id == running.agent_id
    assert later[3:] == rig.events[seen:] != []


async def test_a_slow_subscriber_holds_nobody_up_and_is_told_what_it_lost(rig, monkeypatch):
    monkeypatch.setattr(subscription, "BACKLOG", 6)
    session = await rig.working()
    slow = rig.watcher.events()
    for _ in range(10):
        session.spawn().answer("Done.")
        await rig.step()
    assert len(rig.verdicts) == 10
    assert [await anext(slow) for _ in range(6)][2:] == rig.events[2:6]
    with pytest.raises(FellBehind):
        await anext(slow)


async def test_several_folders_are_watched_at_once(rig, tmp_path):
    with SimulatedClaude(tmp_path / "deep/second", clock=rig.clock) as second:
        async with Watcher(rig.folder, second.folder, rig.folder, clock=rig.clock) as watcher:
            sessions = [rig.claude.start(), second.start()]
            await rig.step()
            events = watcher.events()
    started = [(event.pid, event.claude_dir) async for event in events if event.type == "session.started"]
    assert sorted(started) == sorted([(sessions[0].pid, spelt(rig.folder)), (sessions[1].pid, spelt(second.folder))])


async def test_the_default_folder_is_the_clis(tmp_path, monkeypatch):
    monkeypatch.setenv("USERPROFILE" if WINDOWS else "HOME", str(tmp_path))
    for expected in (".claude", "other"):
        async with Watcher() as watcher:
            assert (await anext(watcher.events())).claude_dirs == (spelt(tmp_path / expected),)
        monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "other"))


@needs_posix("signals and descriptors")
async def test_it_leaves_its_host_alone(rig, capfd):
    def host_state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD)]
        return handlers, list(logging.root.handlers), logging.root.level

    me = psutil.Process()
    session = rig.claude.start()
    session.prompt()
    files = {path: path.stat().st_mtime_ns for path in rig.folder.rglob("*")}
    before, threads, descriptors = host_state(), threading.enumerate(), me.num_fds()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        await rig.open(journal=True)
        rig.watcher.track("child", pid=child.pid)
        child.kill()
        await until(lambda: rig.of("process.ended"))
        assert host_state() == before
        await rig.close()
    assert child.returncode == -signal.SIGKILL
    assert threading.enumerate() == threads
    eventually(lambda: me.num_fds() <= descriptors)
    assert {path: path.stat().st_mtime_ns for path in rig.folder.rglob("*")} == files
    assert capfd.readouterr() == ("", "")


async def test_a_long_read_lets_the_host_and_other_sessions_go_on(rig, monkeypatch):
    monkeypatch.setattr("subwatch.loop.reading.SLICE", 0)
    monkeypatch.setattr("subwatch.system.tail.CHUNK", 4096)
    big = await rig.working()
    slow = big.spawn()
    for _ in range(200):
        slow.say("x" * 4000)
    slow.answer("Big.")
    small = rig.claude.start()
    small.prompt()
    small.spawn().answer("Small.")
    await rig.step()
    assert rig.verdicts == [("success", "Small."), ("success", "Big.")]


async def test_it_must_be_open(rig):
    with pytest.raises(SubwatchError, match="async with"):
        Watcher(rig.folder).events()
    await rig.open()
    with pytest.raises(ValueError, match="journal"):
        rig.watcher.events(since=0)


class TestBlockingWatcher:
    def test_it_has_every_ability(self):
        abilities = [{name for name in vars(kind) if not name.startswith("_")} for kind in (Watcher, BlockingWatcher)]
        assert abilities[0] == abilities[1]

    def test_a_progress_callback_that_calls_it_is_refused_and_does_not_hang(self, rig):
        with BlockingWatcher(rig.folder) as watcher, pytest.raises(SubwatchError, match="own thread"):
            watcher.wait("nobody", progress=lambda *_: watcher.snapshot())

    def test_it_serves_several_threads_and_leaves_none_behind(self, rig):
        threads = threading.enumerate()
        with BlockingWatcher(rig.folder, clock=rig.clock) as watcher, ThreadPoolExecutor() as pool:
            events, sessions = watcher.events(), [rig.claude.start() for _ in range(4)]
            for index, session in enumerate(sessions):
                watcher.track(f"job {index}", pid=session.pid)
            waits = [pool.submit(watcher.wait, f"job {index}") for index in range(4)]
            for session in sessions:
                session.prompt()
                session.answer(session.session_id)
            asyncio.run(rig.clock.advance(1))
            assert [wait.result()[0].result for wait in waits] == [session.session_id for session in sessions]
            assert list(watcher.follow("job 0"))[-1].type == "session.settled"
            assert len(watcher.snapshot().sessions) == 4
        assert [event.type for event in events].count("session.settled") == 4
        assert threading.enumerate() == threads

    def test_closing_it_frees_the_threads_that_wait_on_it(self, rig):
        with ThreadPoolExecutor() as pool:
            with BlockingWatcher(rig.folder) as watcher:
                begun = threading.Event()
                waiting = pool.submit(watcher.wait, "nobody", progress=lambda *_: begun.set())
                reading = pool.submit(list, watcher.events())
                begun.wait()
            assert [event.type for event in reading.result()] == ["watcher.ready"]
            with pytest.raises(SubwatchError, match="closed"):
                waiting.result()
        with pytest.raises(SubwatchError, match="not open"):
            watcher.mark()
