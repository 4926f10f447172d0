"""Who is there, and where files lie."""

import asyncio
import json
import os
import signal
import subprocess
import sys

import pytest

from subwatch import AmbiguousTarget, UnknownTarget, Watcher
from subwatch.doctor.alone import standing_alone
from subwatch.sources.codex.source import CodexSource
from subwatch.system.mounts import mount_of
from tests.rig import A_DAY, is_waiting
from tests.systems import needs_posix, spelt

SETTLED = "session.settled"


@needs_posix("asking who holds a lock")
async def test_a_kill_loses_every_open_turn_and_a_resume_begins_anew(rig):
    session = await rig.working()
    session.spawn()
    await rig.step()
    session.kill()
    await rig.step()
    assert rig.verdicts == rig.settled == [("lost", None)]
    rig.codex.resume(session).prompt("Again.")
    session.answer("Two.")
    await rig.step()
    assert await rig.agrees() == [("lost", None), ("success", "Two.")]
    assert len({event.pid for event in rig.of(SETTLED)}) == 2


@needs_posix("asking who holds a lock")
async def test_reopening_a_killed_thread_does_not_revive_its_turn(rig):
    session = rig.codex.start()
    session.prompt()
    session.kill()
    rig.codex.resume(session)
    await rig.open()
    assert is_waiting(await rig.task(rig.watcher.wait(session.id))), "it may be about to be prompted"
    [ending] = await rig.soon(rig.watcher.wait(session.id), 10)
    assert ending.outcome == "lost"
    assert [view.status for view in (await rig.watcher.snapshot()).sessions] == ["idle"]


@needs_posix("asking who holds a lock")
async def test_a_kill_while_the_daemon_is_down_is_told_once(rig):
    session = rig.codex.start()
    session.prompt()
    await rig.restart()
    await rig.step(60)
    await rig.restart()
    await rig.close()
    session.kill()
    await rig.restart()
    await rig.restart()
    assert [kind for kind in rig.types if kind != "watcher.ready"] == ["session.started", SETTLED, "session.ended"]
    assert rig.settled == [("lost", None)]


async def test_a_restart_in_mid_turn_does_not_make_news_of_the_turn_before(rig):
    session = rig.codex.start()
    session.prompt()
    session.answer("Before the daemon.")
    await rig.restart()
    session.prompt()
    await rig.step()
    await rig.restart()
    session.answer("Two.")
    await rig.step()
    assert rig.settled == [("success", "Two.")]


@needs_posix("asking who holds a lock")
async def test_codex_exec_starts_with_its_first_line_and_is_always_about_to_work(rig, monkeypatch):
    monkeypatch.setattr("subwatch.sources.codex.locks.arguments_of", lambda pid: ["/bin/codex", "exec", "resume"])
    await rig.open()
    session = rig.codex.start(entrypoint="codex_exec")
    await rig.step()
    session.prompt()
    session.answer("One.")
    await rig.step()
    assert [event.cwd for event in rig.of("session.started")] == ["/home/dev/shop"]
    session.exit()
    await rig.step(1)
    rig.codex.resume(session)
    waiting = await rig.task(rig.watcher.wait(session.id))
    await rig.step(60)
    session.prompt()
    session.answer("Two.")
    await rig.step()
    assert [event.result for event in await waiting] == ["Two."]


def test_a_read_that_is_cut_short_still_asks_who_wrote_its_lines(rig):
    session = rig.codex.start()
    session.prompt()
    conversation = CodexSource(str(rig.codex.folder), standing_alone()).open(session.id)
    while not conversation.read(stop_at=0):
        pass
    assert conversation.readers[session.id].is_alive


@needs_posix("asking who holds a lock")
async def test_sigterm_is_an_orderly_exit(rig):
    os.kill((await rig.working()).pid, signal.SIGTERM)
    assert (await rig.verdict_after(0, SETTLED)).outcome == "stopped"


@needs_posix("asking who holds a lock")
async def test_a_host_tracks_a_session_by_the_pid_that_it_spawned(rig):
    await rig.open(only_tracked=True)
    other = rig.codex.start()
    other.prompt()
    session = rig.codex.start(entrypoint="codex_exec")
    rig.watcher.track("job", pid=session.pid)
    await rig.step()
    session.prompt()
    other.answer("Another's.")
    session.answer("Mine.")
    session.exit()
    [ending] = await rig.soon(rig.watcher.wait("job", until="ended"), 3)
    assert (ending.key, rig.settled) == ("job", [("success", "Mine.")])


@needs_posix("asking who holds a lock")
async def test_a_pid_that_holds_several_sessions_is_ambiguous_and_so_is_a_short_prefix(rig):
    first = await rig.working()
    second = rig.codex.start(beside=first)
    second.prompt()
    await rig.step()
    for target in (first.pid, first.id[:6]):
        with pytest.raises(AmbiguousTarget):
            await rig.soon(rig.watcher.wait(target))
    second.unload()
    await rig.step()
    assert [event.session_id for event in rig.of("session.ended")] == [second.id]
    assert is_waiting(await rig.task(rig.watcher.wait(first.pid)))


async def test_a_helper_has_no_events_before_or_after_its_first_line(rig):
    session = await rig.working()
    guardian = rig.codex.start(beside=session)
    guardian._meta |= {"source": {"subagent": {"other": "guardian"}}, "session_id": session.id}
    await rig.step(30)
    guardian.prompt()
    guardian.answer()
    await rig.step(30)
    assert rig.types == ["watcher.ready", "session.started"]


@pytest.fixture
def unseen(monkeypatch):
    monkeypatch.setattr("subwatch.system.flocks._may_be_held_unseen", lambda folder: True)
    monkeypatch.setattr("subwatch.system.flocks._flocks", list)
    monkeypatch.setattr("subwatch.system.flocks._descriptor_of", lambda pid, file: None)
    monkeypatch.setattr("subwatch.system.flocks._is_locked_on_darwin", lambda path: False)


async def test_the_host_can_say_that_an_unseen_holder_has_gone(rig, unseen):
    session = await rig.working()
    session.spawn()
    session.kill()
    await rig.step(60)
    assert rig.settled == []
    await rig.soon(rig.watcher.report_gone(session.id))
    await rig.step(60)
    assert rig.verdicts == rig.settled == [("lost", None)]
    assert (await rig.watcher.snapshot()).sessions == ()


async def test_with_no_results_the_journal_has_no_name_since_that_quotes_the_prompt(rig):
    await rig.open(journal=True, results=False)
    session = rig.codex.start(name="A secret")
    session.prompt("A secret")
    session.answer("A secret")
    await rig.step(1)
    await rig.close()
    assert rig.settled == [("success", None)]
    assert not any(b"secret" in path.read_bytes() for path in rig.state.iterdir() if path.is_file())


async def test_a_holder_that_we_cannot_see_is_unknown_and_not_dead(rig, unseen):
    session = await rig.working()
    await rig.step(3600)
    [view] = (await rig.watcher.snapshot()).sessions
    assert (view.status, view.pid, rig.settled) == ("unknown", None, [])
    session.answer()
    session.exit()
    await rig.step()
    assert rig.types[-2:] == [SETTLED, "session.ended"]


@needs_posix("asking who holds a lock")
async def test_a_death_that_we_saw_counts_even_where_others_could_hide(rig, monkeypatch):
    monkeypatch.setattr("subwatch.system.flocks._may_be_held_unseen", lambda folder: True)
    (await rig.working()).kill()
    await rig.step(30)
    assert rig.settled == [("lost", None)]
    assert (await rig.watcher.snapshot()).sessions == ()


@needs_posix("asking who holds a lock")
async def test_a_lock_that_is_dropped_with_its_file_left_ends_the_session(rig):
    session = await rig.working()
    session._process.stand_in.toggle_lock(session.lock)
    await rig.step(5)
    assert rig.types[-2:] == [SETTLED, "session.ended"]


async def test_setting_the_clock_back_loses_no_turn(rig):
    await rig.open()
    session = rig.codex.start()
    await rig.step()
    rig.clock.jump(-3600)
    session.prompt()
    await rig.step(30)
    assert rig.settled == []


async def test_without_the_folder_of_locks_a_loss_is_unconfirmed(rig):
    session = rig.codex.start()
    session.prompt()
    session.lock.unlink()
    session.lock.parent.rmdir()
    [ending] = await rig.late()
    assert (ending.outcome, ending.confirmed) == ("lost", False)


@needs_posix("asking who holds a lock")
async def test_it_takes_no_lock_and_opens_neither_those_nor_the_credentials(rig, monkeypatch):
    monkeypatch.setattr("fcntl.flock", lambda *_: pytest.fail("it took a lock"))
    session = rig.codex.start()
    (rig.codex.folder / "auth.json").write_text("{}")
    opened = []
    is_listening = [True]
    sys.addaudithook(lambda event, details: event == "open" and is_listening and opened.append(str(details[0])))
    try:
        await rig.open()
        session.prompt()
        session.kill()
        await rig.step(10)
        assert await rig.agrees() == [("lost", None)]
    finally:
        is_listening.clear()
    assert str(session.transcript) in opened
    forbidden = ("auth.json", ".lock") if sys.platform == "linux" else "auth.json"
    assert [path for path in opened if path.endswith(forbidden)] == []


async def test_triggers_alone_find_a_first_session_an_old_one_and_one_too_short_to_see(rig):
    rig.clock._look = False
    await rig.open()
    session = rig.codex.start()
    await rig.step()
    session.prompt()
    session.answer("One.")
    session.exit()
    await rig.step()
    assert rig.settled == [("success", "One.")]
    await rig.step(60)
    assert rig.watcher._loop.deadline == float("inf")

    rig.clock.jump(400 * A_DAY)
    rig.codex.resume(session)
    await rig.step()
    session.prompt()
    agent = session.spawn()
    await rig.step()
    agent.answer("Fine.")
    await rig.step()
    assert rig.verdicts == [("success", "Fine.")]

    short = rig.codex.start()
    short.prompt()
    short.answer("Brief.")
    short.exit()
    await rig.step()
    assert rig.settled[-1] == ("success", "Brief.")


async def test_a_thread_goes_on_after_it_is_archived_and_after_a_revert_days_later(rig):
    session = await rig.working()
    session.answer("One.")
    archived = rig.codex.folder / "archived_sessions" / session.transcript.name
    rig.codex.disk.move(session.transcript, archived)
    await rig.step()
    assert await rig.agrees() == [("success", "One.")]
    rig.codex.disk.move(archived, session.transcript)

    rig.clock.jump(30 * A_DAY)
    later = rig.codex.start(beside=session)
    session.transcript = later.transcript.with_name(later.transcript.name.replace(later.id, f"{session.id}_{later.id}"))
    session.prompt()
    session.answer("Two.")
    await rig.step()
    rig.clock.jump(30 * A_DAY)
    assert await rig.agrees() == [("success", "One."), ("success", "Two.")]


async def test_a_file_that_is_rewritten_tells_nothing_twice(rig):
    session = await rig.working()
    agent = session.spawn()
    agent.answer("One.")
    await rig.step()
    agent.transcript.write_text(agent.transcript.read_text().replace('"type":', '"type": '))
    agent.prompt(None)
    agent.answer("Two.")
    await rig.step()
    assert [(run.run, run.result) for run in rig.of("subagent.completed")] == [(1, "One."), (2, "Two.")]


async def test_one_wait_covers_both_clis(rig):
    codex = await rig.working(name="docs")
    claude = rig.claude.start(name="shop")
    claude.prompt()
    await rig.step()
    waiting = await rig.task(rig.watcher.wait("docs", "shop"))
    codex.answer("From Codex.")
    claude.answer("From Claude.")
    await rig.step(1)
    assert {(event.cli, event.result) for event in await waiting} == {
        ("codex", "From Codex."),
        ("claude", "From Claude."),
    }
    for odd in ("ffffffff-ffff-7fff-8fff-ffffffffffff", "../auth", "call_nothing"):
        with pytest.raises(UnknownTarget):
            await rig.soon(rig.watcher.explain(odd), 3)


async def test_with_no_folder_named_both_defaults_are_watched(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))

    async def ready(*claude_dirs, **others):
        async with Watcher(*claude_dirs, **others) as watcher:
            event = await asyncio.wait_for(anext(aiter(watcher.events())), 10)
            return len(event.claude_dirs), event.codex_dirs

    assert await ready() == (1, (spelt(tmp_path),))
    assert await ready(codex_dirs=[tmp_path / "other"]) == (0, (spelt(tmp_path / "other"),))
    assert await ready(tmp_path) == (1, ())


def test_from_another_pid_namespace_a_live_turn_has_no_ending(rig):
    apart = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if sys.platform != "linux" or subprocess.run([*apart, "true"], capture_output=True).returncode:
        pytest.skip("there are no pid namespaces here")
    if mount_of(str(rig.codex.folder)) == ("/", "overlay"):
        pytest.skip("a container's own files are taken to be shared with nobody")
    session = rig.codex.start()
    session.prompt()
    command = [sys.executable, "-m", "subwatch", "explain", "--json", session.id, f"--codex-dir={rig.codex.folder}"]
    assert json.loads(subprocess.run([*apart, *command], capture_output=True).stdout)["rule"] == "working"
