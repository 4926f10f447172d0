"""Streams as they really occur: repeats, strangers, trims, other clocks, and what 0.2.0 stored."""

import time
from datetime import UTC, datetime

import pytest

from subwatch import EntriesMissing, Fleet, StreamError
from subwatch.events import moment
from subwatch.fleet.reader import PAGE
from tests.fleet.machines import SESSION, STREAM, ask, begun, ended, printed, settled, standing, started, status, store

AN_HOUR = 3600


def others(count):
    return [status("idle", session_id="another", name="other", pid=8) for _ in range(count)]


@pytest.mark.parametrize("lead", [AN_HOUR, -AN_HOUR])
async def test_a_mark_holds_for_a_machine_whose_clock_is_wrong(server, lead):
    clock = {"daemon": "one", "offset": -lead}
    store(server, started(at=time.time() + lead - 9), **clock)
    async with Fleet(server.url) as fleet:
        before = time.time() + lead - 0.01
        mark = await fleet.mark()
        store(server, settled("Before, and delivered late.", before), ended(left_at=moment(before)), **clock)
        assert await standing(fleet, SESSION, after=mark) == "pending, waiting for a later ending"
        after = settled("After.", time.time() + lead)
        store(server, after, **clock)
        [ending] = await fleet.wait(SESSION, after=mark)
    assert (ending.result, ending.ended_at) == ("After.", after.ended_at)


async def test_what_was_stored_before_the_mark_never_counts(server):
    store(server, started(), early := settled(at=time.time() + AN_HOUR))
    async with Fleet(server.url) as fleet:
        mark = await fleet.mark()
        store(server, early)
        assert (await standing(fleet, SESSION, after=mark)).startswith("pending")


async def test_an_old_ending_that_is_delivered_during_a_wait_does_not_hide_the_work_after_it(server):
    store(server, started(at=time.time() - 9))
    async with Fleet(server.url) as fleet:
        waiting = await begun(fleet, "shop")
        store(server, settled("Old.", time.time() - 5), status("working"))
        store(server, settled("New."))
        assert (await waiting)[0].result == "New."


async def test_what_an_older_daemon_stored_is_read(server):
    store(server, started(), settled(), status("idle"), started(session_id="busy", name="other", pid=8))
    async with Fleet(server.url) as fleet:
        [ending] = await fleet.wait("shop")
        assert (ending.result, ending.machine) == ("Done.", "old-1")
        assert await standing(fleet, "other") == "pending, waiting for its work to end, on old-1"
        views = (await fleet.snapshot()).sessions
    assert [(each.name, each.status, each.last) for each in views] == [
        ("shop", "idle", ending),
        ("other", "working", None),
    ]


async def test_two_containers_with_one_name_and_pid_are_kept_apart(server):
    store(server, started(), daemon="one")
    store(server, started(session_id="b", name="other"), settled(session_id="b", name="other"), daemon="two")
    store(server, ended(session_id="b", name="other"), daemon="two")
    async with Fleet(server.url) as fleet:
        assert (await standing(fleet, "shop")).startswith("pending, waiting for its work to end")


async def test_an_ending_is_found_however_far_back_it_lies(server):
    store(server, started(), settled("First."), settled("Last."), ended(), *others(PAGE))
    store(server, started("idle", pid=9), ended(pid=9), *others(2 * PAGE))
    async with Fleet(server.url) as fleet:
        assert (await fleet.wait(SESSION))[0].result == "Last."


async def test_so_is_the_exit_of_a_process_that_had_left_for_another_id(server):
    cleared = {"session_id": "cleared", "name": None}
    store(server, started(), settled(), *others(PAGE), status("working", **cleared), ended(**cleared), daemon="one")
    store(server, *others(PAGE), daemon="one")
    async with Fleet(server.url) as fleet:
        assert (await fleet.wait(SESSION, timeout=10))[0].result == "Done."


async def test_two_daemons_that_share_a_folder_tell_of_one_process(server):
    for event, machine in zip((started(), status("idle"), settled(), ended()), "abba", strict=True):
        store(server, event, machine=machine, daemon=f"daemon-{machine}")
    async with Fleet(server.url) as fleet:
        assert (await fleet.wait(SESSION, timeout=10))[0].result == "Done."


def test_repeats_are_dropped_and_strangers_get_one_warning(server):
    first = started()
    last = settled()
    store(server, first, first)
    server.client.xadd(STREAM, {"order": 7})
    server.client.xadd(STREAM, {"id": "x", "machine": "m", "event": b"\xff" + SESSION.encode()})
    server.client.xadd(STREAM, {"id": "y", "machine": "m", "event": f'{{"type":"later","session_id":"{SESSION}"}}'})
    server.client.xadd(STREAM, {"id": "z", "machine": "m", "event": first.to_json(), "offset": "nan"})
    store(server, last, status("idle"), first, last)
    for arguments, count in ((["events"], 3), (["wait", SESSION], 1), (["list", "--json"], 1)):
        done = ask(server, *arguments)
        assert (done.returncode, len(printed(done)), done.stderr.count("warning")) == (0, count, 1)


async def test_a_trim_matters_only_if_it_takes_what_came_after_the_mark(server):
    store(server, started(), *others(5))
    async with Fleet(server.url) as fleet:
        mark = await fleet.mark()
        store(server, settled("First."), settled("Second."))
        server.client.xtrim(STREAM, maxlen=2, approximate=False)
        assert (await fleet.wait(SESSION, after=mark))[0].result == "First."
        assert "6 older entries have been trimmed" in await standing(fleet, "nobody")
        server.client.xtrim(STREAM, maxlen=1, approximate=False)
        with pytest.raises(EntriesMissing, match="trimmed"):
            await fleet.wait(SESSION, after=mark)
    assert ask(server, "wait", SESSION, "--after", mark).returncode == 6
    assert "trimmed" in ask(server, "events", "--since", "1h").stderr


async def test_a_reader_that_a_trim_overtakes_is_told(server):
    store(server, *others(2 * PAGE))
    async with Fleet(server.url) as fleet:
        events = fleet.events(since=moment(0), follow=False)
        await anext(events)
        server.client.xtrim(STREAM, maxlen=PAGE - 1, approximate=False)
        with pytest.raises(EntriesMissing):
            [event async for event in events]


async def test_events_begin_at_a_time(server):
    for hour in (1, 2, 3):
        store(server, settled(str(hour)), entry_id=f"{hour * AN_HOUR * 1000}-0")
    async with Fleet(server.url) as fleet:
        for hour, expected in ((0, "123"), (2, "23"), (4, "")):
            events = fleet.events(since=datetime(1970, 1, 1, hour, tzinfo=UTC), follow=False)
            assert "".join([event.result async for event in events]) == expected


async def test_a_key_that_is_no_stream_is_named(server):
    server.client.set(STREAM, "text")
    with pytest.raises(StreamError, match="is not a stream"):
        await Fleet(server.url).__aenter__()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [(["events", "--since", "5"], "give a time"), (["list", "--claude-dir", "x"], "takes no folder")],
)
def test_what_makes_no_sense_on_a_stream_is_refused(server, arguments, said):
    done = ask(server, *arguments)
    assert (done.returncode, said in done.stderr) == (2, True)


@pytest.mark.parametrize("arguments", [["mark"], ["list"], ["wait", "shop", "--timeout=0"]])
def test_a_command_with_no_stream_imports_none_of_this(program, monkeypatch, arguments):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    imported = program.call(*arguments).stderr
    assert ("subwatch.cli.remote" in imported, "subwatch.fleet" in imported, "redis" in imported) == (
        True,
        False,
        False,
    )


async def test_one_fleet_serves_more_waits_than_a_usual_pool_has_connections(server):
    async with Fleet(server.url) as fleet:
        waits = [await begun(fleet, f"job-{number}") for number in range(120)]
        store(server, *(settled(str(number), session_id=f"job-{number}", pid=None) for number in range(120)))
        assert [(await each)[0].result for each in waits] == list(map(str, range(120)))
