"""A wait on a stream, with real daemons, gives what a wait on their machines would."""

import asyncio
import socket

import pytest

from subwatch import AmbiguousTarget, BlockingFleet, Fleet, SubwatchError, Watcher
from tests.fleet.machines import ask, begun, printed, shown, standing, with_status
from tests.systems import needs_posix


async def test_every_kind_of_target_gets_the_event_that_its_daemon_sent(server, machine):
    web = machine()
    session = web.working(name="shop")
    agent = session.spawn()
    sessions = (session.session_id, session.session_id.upper(), session.session_id[:13], "shop", session.pid)
    async with Fleet(server.url) as fleet:
        await shown(fleet, lambda snapshot: snapshot.sessions and snapshot.sessions[0].subagents)
        waiting = await begun(fleet, agent.agent_id, agent.tool_use_id, *sessions)
        agent.answer("Reviewed.")
        session.answer("Done.")
        live = await waiting
        session.exit()
        await with_status(fleet)
        late = await fleet.wait(agent.agent_id, agent.tool_use_id, *sessions)
    [run] = web.running.expect("subagent.completed")
    [stretch] = web.running.expect("session.settled")
    assert [event.id for event in live] == [run["id"]] * 2 + [stretch["id"]] * 5
    assert late == live
    assert {event.machine for event in live} == {"web-1"}


async def test_an_earlier_ending_does_not_count_while_a_later_one_is_due(server, machine):
    session = machine().working(name="shop")
    session.answer("First.")
    async with Fleet(server.url) as fleet:
        [first] = await fleet.wait("shop")
        session.prompt()
        agent = session.spawn()
        session.answer("Started.")
        agent.answer("Unreceipted.", receipt=False)
        session.set_status("idle")  # Its ending needs 30 s more, and no event says so.
        await shown(fleet, lambda now: [(each.status, len(each.subagents)) for each in now.sessions] == [("idle", 1)])
        assert await standing(fleet, "shop") == "pending, waiting for its work to end, on web-1"
    assert first.result == "First."


async def test_after_a_mark_the_first_ending_counts_however_late_the_question(server, machine):
    session = machine().working(name="shop")
    session.answer("Before.")
    async with Fleet(server.url) as fleet:
        await fleet.wait("shop")
        mark = await fleet.mark()
        assert (await standing(fleet, "shop", after=mark)).startswith("pending")
        for answer in ("After.", "Later."):
            latest = await fleet.mark()
            await asyncio.sleep(0.002)  # The CLI's timestamps are cut to milliseconds.
            session.prompt()
            session.answer(answer)
            assert (await fleet.wait("shop", after=latest))[0].result == answer
        assert (await fleet.wait("shop", after=mark))[0].result == "After."


@needs_posix("SIGTERM")
@pytest.mark.parametrize("leaves", [False, True])
async def test_what_a_daemon_catches_up_with_does_not_end_a_wait(server, machine, leaves):
    web = machine()
    session = web.working(name="shop")
    async with Fleet(server.url) as fleet:
        await with_status(fleet, "working")
        web.stop()
        session.answer("While it was down.")
        if leaves:
            session.exit()
        mark = await fleet.mark()
        web.boot()
        async for event in fleet.events(since=mark):
            if event.type == ("session.ended" if leaves else "session.settled"):
                break
        await with_status(fleet, *([] if leaves else ["idle"]))
        waiting = await begun(fleet, session.session_id, after=mark)
        session = web.claude.resume(session) if leaves else session
        session.prompt()
        session.answer("After the mark.")
        assert (await waiting)[0].result == "After the mark."


@pytest.mark.parametrize("how", ["clear", "background"])
async def test_work_that_moves_to_another_id_has_its_ending_there(server, machine, how):
    web = machine()
    session = web.working()
    old_id = session.session_id
    session.answer("An earlier ending.")
    async with Fleet(server.url) as fleet:
        await fleet.wait(old_id)
        session.prompt()
        agent = session.spawn()
        session.answer("Started.")
        await shown(fleet, lambda snapshot: snapshot.sessions and snapshot.sessions[0].subagents)
        early = await begun(fleet, old_id)
        if how == "clear":
            session.clear()
        else:
            session = web.claude.send_to_background(session)
        await shown(fleet, lambda snapshot: [each.session_id for each in snapshot.sessions] == [session.session_id])
        midway = await begun(fleet, old_id)
        agent.answer("Reviewed.")
        session.answer("The real one.")
        endings = [*await early, *await midway]
        session.exit()
        await with_status(fleet)
        endings += await fleet.wait(old_id)
    assert [(each.result, each.began_in) for each in endings] == [("The real one.", (old_id,))] * 3


async def test_after_a_mark_the_id_that_was_left_gets_the_command_or_the_exit(server, machine):
    session = machine().working()
    old_id = session.session_id
    session.answer("First.")
    async with Fleet(server.url) as fleet:
        await fleet.wait(old_id)
        mark = await fleet.mark()
        await asyncio.sleep(0.002)  # The CLI's timestamps are cut to milliseconds.
        session.clear()
        [command] = await fleet.wait(old_id, after=mark)
        session.exit()
        [ended] = await fleet.wait(old_id, after=mark, until="ended")
    assert (command.type, ended.type) == ("session.command", "session.ended")


async def test_a_pid_leaves_out_what_a_later_process_did_in_its_session(server, machine):
    web = machine()
    session = web.working()
    async with Fleet(server.url) as fleet:
        await with_status(fleet, "working")
        session.answer("Mine.")
        await fleet.wait(session.session_id)
        session.exit()
        await with_status(fleet)
        resumed = web.claude.resume(session)
        resumed.prompt()
        await with_status(fleet, "working")
        resumed.answer("A later process's.")
        endings = [*await fleet.wait(session.session_id), *await fleet.wait(session.pid)]
    assert [ending.result for ending in endings] == ["A later process's.", "Mine."]


async def test_a_question_a_turn_and_an_exit_are_each_returned_when_asked_for(server, machine):
    session = machine().working(name="shop")
    async with Fleet(server.url) as fleet:
        session.ask_permission("Bash", command="git push")
        assert (await fleet.wait("shop", blocked=True))[0].calls[0].input == {"command": "git push"}
        session.tool_result()
        session.start_shell()
        session.answer("It is up.")
        assert (await fleet.wait("shop", until="turn"))[0].type == "session.answered"
        await with_status(fleet, "background")
        assert (await fleet.wait("shop", until="turn"))[0].result == "It is up."
        waiting = await begun(fleet, "shop", until="ended")
        session.kill()
        assert (await waiting)[0].type == "session.settled"


async def test_a_name_on_two_machines_is_ambiguous_and_their_ids_are_not(server, machine):
    first = machine("web-1").working(name="shop")
    second = machine("web-2").working(name="shop")
    async with Fleet(server.url) as fleet:
        await with_status(fleet, "working", "working")
        with pytest.raises(AmbiguousTarget, match=f"{second.session_id} on web-2"):
            await fleet.wait("shop")
        waiting = await begun(fleet, first.session_id, second.session_id, first=True)
        second.answer("Second.")
        assert [(each.machine, each.result) for each in await waiting] == [("web-2", "Second.")]


def test_the_commands_print_and_exit_as_they_do_locally(server, machine):
    web = machine()
    session = web.working(name="shop")
    session.fail()
    remote = ask(server, "wait", "shop")
    local = web.call("wait", "shop")
    assert (remote.returncode, remote.stdout, remote.stderr) == (1, local.stdout, "")
    mark = ask(server, "mark").stdout.strip()
    session.command("/compact")
    assert ask(server, "wait", "shop", "--after", mark).returncode == 5
    assert printed(ask(server, "events", "shop", "--outcome", "error")) == printed(local)
    assert ask(server, "list").stdout.startswith("shop @web-1  claude  idle")
    [theirs] = printed(ask(server, "list", "--json"))[0]["sessions"]
    [ours] = printed(web.call("list", "--json"))[0]["sessions"]
    assert (theirs["machine"], theirs["model"], theirs["usage"]) == ("web-1", ours["model"], ours["usage"])
    missed = ask(server, "wait", "nobody", "--timeout", "0")
    assert (missed.returncode, "nobody: never seen on the stream" in missed.stderr) == (124, True)


def test_a_mark_is_good_only_where_it_was_taken(server, program):
    local = program.call("mark").stdout.strip()
    remote = ask(server, "mark").stdout.strip()
    assert "not a stream's mark" in ask(server, "wait", "shop", "--after", local).stderr
    assert "needs a Fleet or --from" in program.call("wait", "shop", "--after", remote).stderr


def test_a_blocking_fleet_has_the_same_calls(server, machine):
    web = machine()
    with BlockingFleet(server.url) as fleet:
        mark = fleet.mark()
        events = fleet.events()
        session = web.working()
        session.answer("Done.")
        [ending] = fleet.wait(session.session_id, after=mark)
        assert next(event for event in events if event.type == "session.settled") == ending
        assert [each.machine for each in fleet.snapshot().machines] == ["web-1"]


async def test_closing_the_fleet_ends_what_reads_from_it(server):
    async with Fleet(server.url) as fleet:
        waiting = await begun(fleet, "nobody")
        reading = asyncio.ensure_future(anext(fleet.events(), None))
        await fleet.mark()
    assert await reading is None
    with pytest.raises(SubwatchError, match="closed"):
        await waiting


async def test_a_connection_that_is_made_as_the_fleet_closes_is_closed_too(server):
    has_closed = asyncio.Event()

    async def slow_to_connect():
        await has_closed.wait()
        return await client.ping()

    async with Fleet(server.url) as fleet:
        client = fleet._server.client
        asking = asyncio.ensure_future(fleet._reader.ask(slow_to_connect))
        await fleet.mark()
    has_closed.set()
    await asking
    assert not any(each.is_connected for each in client.connection_pool._available_connections)


async def test_a_watcher_names_its_machine(tmp_path):
    for given, expected in ((None, socket.gethostname()), ("box", "box")):
        async with Watcher(tmp_path, machine=given) as watcher:
            assert (await anext(watcher.events())).machine == expected
    with pytest.raises(ValueError, match="one line"):
        Watcher(tmp_path, machine="a\nb")
