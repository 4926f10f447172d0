"""Daemons that are there, have stopped or are silent, and a server that comes and goes."""

import asyncio
import json
import time

import pytest

from subwatch import EntriesMissing, Fleet, StreamError
from subwatch.daemon.server_clock import ServerClock
from subwatch.events import to_json
from subwatch.fleet import daemons
from subwatch.fleet.layout import Beat
from subwatch.fleet.server import Server
from tests.fleet.machines import STREAM, ask, begun, printed, shown, standing, with_status
from tests.rig import eventually, until
from tests.server import ENCODED
from tests.systems import needs_posix


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(daemons, "SILENT_AFTER", 5.0)


@needs_posix("SIGTERM")
def test_a_daemon_that_stops_says_so_and_its_work_may_go_on(server, machine):
    web = machine()
    session = web.working(name="shop")
    web.running.expect("session.started")
    web.stop()
    done = ask(server, "wait", "shop")
    [event] = printed(done)
    assert (done.returncode, event["type"], event["daemon"]) == (6, "session.unheard", "stopped")
    assert "unknown" in ask(server, "list").stdout
    web.boot()
    session.answer("It went on.")
    web.running.expect("session.settled")
    eventually(lambda: "session.settled" in [entry["type"] for entry in server.entries()])
    assert printed(ask(server, "wait", "shop"))[0]["result"] == "It went on."
    assert len(server.client.hkeys(f"{STREAM}:daemons")) == 1


async def test_one_that_is_killed_falls_silent_and_one_at_rest_does_not(server, machine, impatient):
    killed = machine("killed")
    lost = killed.working(name="lost")
    agent = lost.spawn()
    machine("resting").working(name="quiet")
    async with Fleet(server.url) as fleet:
        await shown(fleet, lambda now: [len(each.subagents) for each in now.sessions] == [1, 0])
        stored = server.entries()
        mark = await fleet.mark()
        waiting = await begun(fleet, "lost", agent.agent_id, after=mark)
        killed.running.close()
        assert [(each.type, each.daemon) for each in await waiting] == [("session.unheard", "silent")] * 2
        snapshot = await fleet.snapshot()
        assert [(each.name, each.status) for each in snapshot.sessions] == [("lost", "unknown"), ("quiet", "working")]
        assert [each.daemon for each in snapshot.machines] == ["silent", "running"]
        assert server.entries() == stored

        machine("retry").claude.start(session_id=lost.session_id, name="lost").prompt()
        await with_status(fleet, "working", "working")
        assert (await standing(fleet, lost.session_id, after=mark)).endswith("on retry")


async def test_a_wait_outlasts_a_server_that_is_away_for_longer_than_a_daemon_may_be(server, machine, impatient):
    web = machine()
    session = web.working(name="shop")
    warnings = []
    async with Fleet(server.url, on_warning=warnings.append) as fleet:
        await with_status(fleet, "working")
        waiting = await begun(fleet, "shop")
        reading = asyncio.ensure_future(_first(fleet.events(), "session.settled"))
        server.kill()
        await asyncio.sleep(daemons.SILENT_AFTER)
        session.answer("During the outage.")
        server.start()
        async with Fleet(server.url) as newcomer:
            endings = [*await newcomer.wait("shop"), *await waiting, await reading]
    assert [each.result for each in endings] == ["During the outage."] * 3
    assert {each.kind for each in warnings} == {"stream_unreachable"}


async def _first(events, kind):
    return await anext(event async for event in events if event.type == kind)


async def test_a_server_that_loses_everything_is_found_out_and_told_again(server, machine):
    machine().working(name="shop")
    async with Fleet(server.url) as fleet:
        await with_status(fleet, "working")
        waiting = await begun(fleet, "shop")
        server.client.flushall()
        with pytest.raises(EntriesMissing):
            await waiting
        await with_status(fleet, "working")


async def test_no_results_keeps_conversation_text_out_of_the_reports_too(server, program):
    program.daemon("--publish", server.url, "--no-results")
    session = program.claude.start()
    async with Fleet(server.url) as fleet:
        session.prompt("secret")
        session.answer("secret")
        await fleet.wait(session.session_id)
        session.prompt("secret")
        session.spawn("secret").ask_permission("Bash", command="secret")
        await shown(fleet, lambda now: now.sessions and now.sessions[0].calls and now.sessions[0].subagents)
    assert "secret" not in str([server.entries(), server.client.hgetall(f"{STREAM}:sessions")])


def test_a_user_who_may_only_append_still_publishes(server, program):
    server.client.execute_command("ACL", "SETUSER", "sender", "on", ">word", f"~{STREAM}", "+xadd", "+@connection")
    daemon = program.daemon("--publish", f"redis://sender:word@127.0.0.1:{server.port}")
    assert daemon.expect("watcher.warning")[0]["kind"] == "heartbeat_refused"
    eventually(lambda: [json.loads(entry["event"]) for entry in server.entries()] == daemon.events)


async def test_daemons_that_went_long_ago_are_forgotten(server, machine):
    for name, age, sessions in (("a", 90_000, 1), ("b", 700, 0), ("kept", 700, 1)):
        beat = Beat(machine=name, at=time.time() - age, has_stopped=True, is_behind=False, sessions=sessions, report="")
        server.client.hset(f"{STREAM}:daemons", name, to_json(beat))
        server.client.hset(f"{STREAM}:sessions", name, "{}")
    machine()
    await until(lambda: not server.client.hexists(f"{STREAM}:daemons", "a"))
    for key in ("daemons", "sessions"):
        assert {"a", "b", "kept"} & set(server.client.hkeys(f"{STREAM}:{key}")) == {"kept"}


async def test_the_offset_follows_a_step_of_our_clock_and_errs_low(server, monkeypatch):
    connection = Server(server.url, STREAM)
    clock = ServerClock(connection)
    real = time.time
    try:
        assert -1 < await clock.offset() <= 0
        monkeypatch.setattr(time, "time", lambda: real() + 3600)
        assert -3601 < await clock.offset() <= -3600
    finally:
        await connection.client.aclose()


async def test_a_server_that_cannot_be_read_is_no_verdict_and_gives_no_password_away(server):
    server.url = server.url.replace(ENCODED, "hunter-wrong")
    with pytest.raises(StreamError, match="invalid username-password"):
        await Fleet(server.url).__aenter__()
    server.kill()
    done = ask(server, "wait", "shop")
    assert (done.returncode, "cannot read the stream" in done.stderr, "hunter" in done.stderr) == (6, True, False)
    assert ask(server, "list").returncode == 1
