"""Each fault ends with the right verdicts and no others. Here only the watcher's own triggers make it look."""

import asyncio
import math
import os
import shutil
import sys

import pytest
import watchfiles

from subwatch.loop import triggers
from subwatch.sources.claude.rules.ledger import Ledger
from subwatch.system import exits, notify
from tests.rig import until
from tests.systems import deletes_a_watched_folder, spelt

HOURS = 3 * 3600


@pytest.fixture
def rig(rig):
    rig.clock.looks = False
    return rig


@pytest.fixture
def go_deaf(monkeypatch):
    return lambda: monkeypatch.setattr(notify.FileEvents, "on_changes", lambda *_: None)


async def started(rig):
    await rig.open()
    session = rig.claude.start()
    session.prompt()
    agent = session.spawn()
    agent.call()
    await until(lambda: rig.of("subagent.started"))
    await watches_armed(rig)
    return session, agent


async def watches_armed(rig):
    for _ in range(3):
        await rig.watcher._loop._triggers.steady.wait()
        await rig.step()


async def finish(rig, session, agent, *, within=0):
    agent.answer("Done.")
    session.answer("Noted.")
    if not within:
        await until(lambda: rig.verdicts)
    await rig.step(within + 6)
    assert (rig.verdicts, rig.settled) == ([("success", "Done.")], [("success", "Noted.")])
    assert len(rig.of("subagent.started")) == 1


async def test_file_events_alone_do_the_job_in_a_folder_that_did_not_exist(rig):
    assert not rig.folder.exists()
    await finish(rig, *await started(rig))
    assert not rig.warnings


async def test_the_tick_alone_does_the_job_when_file_events_stop(rig, go_deaf):
    session, agent = await started(rig)
    await rig.step(20)
    go_deaf()
    await finish(rig, session, agent, within=5)


async def test_the_files_are_looked_at_again_before_a_verdict(rig, go_deaf):
    _, agent = await started(rig)
    agent.fail(receipt=False)
    await rig.watcher.snapshot()
    go_deaf()
    await rig.step(2.9)
    agent.call()
    await rig.step(60)
    assert not rig.verdicts


async def test_the_record_is_looked_at_again_before_settling(rig, go_deaf):
    await rig.open()
    session = rig.claude.start()
    session.prompt()
    session._final_text("Done.")
    session.set_status("idle")
    await rig.watcher.snapshot()
    await watches_armed(rig)
    go_deaf()
    session.set_status("busy")
    await rig.step(60)
    assert not rig.settled


async def test_no_timer_is_armed_at_rest(rig):
    session, agent = await started(rig)
    assert rig.watcher._loop.deadline <= rig.clock.now() + 5
    await finish(rig, session, agent)
    await until_at_rest(rig)
    assert rig.watcher._loop._triggers._events._step == notify.REST_STEP


async def until_at_rest(rig):
    for _ in range(10):  # Each late file event is owed one more tick.
        await rig.step(5)
    assert rig.watcher._loop.deadline == math.inf


async def test_a_death_is_seen_with_no_tick(rig):
    session, _ = await started(rig)
    session.kill()
    await until(lambda: rig.of("session.ended"))
    assert rig.verdicts == [("lost", None)]


async def test_where_no_descriptor_tells_of_a_death_it_is_probed_for_even_at_rest(rig, monkeypatch):
    monkeypatch.setattr(exits, "exit_descriptor", lambda pid: None)
    session = rig.claude.start()
    await rig.open()
    await rig.step(60)
    session.kill()
    await until(lambda: rig.types[-1] == "session.ended")


async def test_a_mount_that_gives_no_events_is_polled_even_at_rest(rig, monkeypatch, go_deaf):
    monkeypatch.setattr(triggers, "silent_mount", lambda path: "nfs4")
    go_deaf()
    await rig.open()
    await rig.step(100)
    short = rig.claude.start()
    short.prompt()
    short.answer("Came and went.")
    short.exit()
    await rig.step(5)
    assert (rig.settled, rig.warnings) == ([("success", "Came and went.")], ["no_file_events"])


@pytest.mark.parametrize("error", [OSError("OS file watch limit reached."), RuntimeError("Too many open files")])
async def test_with_inotify_used_up_it_polls_and_later_recovers(rig, monkeypatch, error):
    def refuse(*paths, **options):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(watchfiles, "watch", refuse)
        await rig.open()
        await until(lambda: rig.warnings)
        session = rig.claude.start()
        session.prompt()
        agent = session.spawn()
        await rig.step(5)
        assert rig.of("subagent.started")
    await rig.step(5)
    await watches_armed(rig)
    await finish(rig, session, agent)
    assert rig.warnings == ["no_file_events"]


async def test_events_that_an_overflow_lost_at_rest_are_made_up_for(rig, go_deaf):
    session = rig.claude.start()
    await rig.open()
    await until_at_rest(rig)
    go_deaf()
    session.prompt()
    agent = session.spawn()
    rig.watcher._loop._triggers._changed({spelt(rig.folder / "sessions/1.json")})  # All that fitted in the queue.
    await rig.step()
    await finish(rig, session, agent, within=5)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
async def test_a_name_that_is_not_utf8(rig):
    session, agent = await started(rig)
    for folder in (session.record.parent, session.transcript.parent, agent.transcript.parent):
        with open(os.fsencode(folder) + b"/agent-\xff.jsonl", "wb") as file:
            file.write(agent.transcript.read_bytes())
    await finish(rig, session, agent)


@pytest.mark.parametrize("part", [".", "sessions", "projects", "projects/-home-dev-shop"])
@deletes_a_watched_folder
async def test_a_folder_is_deleted_and_made_again(rig, part):
    session, agent = await started(rig)
    shutil.rmtree(rig.folder / part)
    (rig.folder / part).mkdir()
    session.set_status("busy")
    agent.tool_result()
    await rig.watcher.snapshot()
    await watches_armed(rig)
    await finish(rig, session, agent)
    later = rig.claude.start()
    await until(lambda: rig.events[-1].pid == later.pid)


@pytest.mark.parametrize("how", ["emptied", "halved", "copied", "rewritten", "emptied, then refilled"])
async def test_a_transcript_is_truncated_or_replaced(rig, how):
    session, agent = await started(rig)
    agent.answer("One.")
    session.answer("First.")
    await rig.watcher.snapshot()
    await rig.step(1)
    session.prompt()
    agent.resume()
    await rig.watcher.snapshot()
    for path in (session.transcript, agent.transcript):
        data = path.read_bytes()
        half = data[: data.index(b"\n", len(data) // 2) + 1]
        path.unlink()
        path.write_bytes({"halved": half, "copied": data, "rewritten": b"{}\n" + data}.get(how, b""))
        await rig.step(6)
        if how.endswith("refilled"):
            path.write_bytes(data)
    await rig.step(6)
    agent.answer("Two.")
    session.answer("Second.")
    await rig.step(6)
    assert [(event.run, event.result) for event in rig.of("subagent.completed")] == [(1, "One."), (2, "Two.")]
    assert rig.settled == [("success", "First."), ("success", "Second.")]


async def test_the_watcher_is_stopped_for_a_minute(rig, go_deaf):
    session, agent = await started(rig)
    agent.fail(receipt=False)
    await rig.watcher.snapshot()
    go_deaf()
    agent.answer("Done.")
    session.answer("Noted.")
    short = rig.claude.start()
    short.prompt()
    short.answer("Short.")
    short.exit()
    rig.clock._now += 60  # Awake time passes, and no timer runs.
    await rig.step(1)
    assert rig.verdicts == [("success", "Done.")]
    assert sorted(rig.settled) == [("success", "Noted."), ("success", "Short.")]


@pytest.mark.parametrize("jump", [HOURS, -HOURS])
@pytest.mark.parametrize("when", range(5))
async def test_the_wall_clock_jumps(rig, jump, when):
    rig.clock.looks = True
    await rig.open()
    session, agents = rig.claude.start(), []
    steps = [
        lambda: (session.prompt(), agents.append(session.spawn()), agents[0].answer("Draft.", receipt=False)),
        lambda: (agents[0].send_back(), agents[0].answer("One."), session.answer("First.")),
        lambda: (session.prompt(), agents[0].resume()),
        lambda: agents[0].call(),
        lambda: (agents[0].answer("Two."), session.answer("Second.")),
    ]
    for index, step in enumerate(steps):
        await rig.step(20)
        if index == when:
            rig.clock.jump(jump)
            await rig.step()
        step()
    await rig.step(1)
    assert [(e.run, e.result, e.confirmed) for e in rig.of("subagent.completed")] == [
        (1, "One.", True),
        (2, "Two.", True),
    ]
    assert rig.settled == [("success", "First."), ("success", "Second.")]
    assert not rig.of("subagent.stalled")


async def test_an_exception_in_one_session_touches_no_other(rig, monkeypatch):
    rig.clock.looks = True
    broken = await rig.working()
    victim, session = broken.spawn(), rig.claude.start()
    await rig.step()
    add = Ledger.add_to_agent

    def explode(self, agent_id, *rest):
        if agent_id == victim.agent_id:
            raise ZeroDivisionError
        add(self, agent_id, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "add_to_agent", explode)
        victim.answer("Late.")
        session.prompt()
        session.spawn().answer("Done.")
        await rig.step(60)
        assert (rig.verdicts, rig.warnings) == ([("success", "Done.")], ["scan_failed"])
    await rig.step(5)
    assert rig.verdicts == [("success", "Done."), ("success", "Late.")]
    assert len(rig.of("subagent.started")) == 2


async def test_a_wait_on_a_session_that_cannot_be_read_tries_again_only_on_the_tick(rig, monkeypatch):
    session = rig.claude.start()
    session.prompt()
    session.answer("Done.")
    session.exit()
    await rig.step(60)
    await rig.open()
    tries = []

    def explode(*_):
        tries.append(rig.clock.now())
        if len(tries) == 100:
            monkeypatch.undo()  # It spins, and the clock would never get to move on.
        raise ZeroDivisionError

    monkeypatch.setattr(Ledger, "add", explode)
    wait = asyncio.ensure_future(rig.watcher.wait(session.session_id))
    await rig.step(12)
    monkeypatch.undo()
    assert 2 <= len(tries) <= 5
    await rig.step(6)
    assert wait.result()[0].result == "Done."
