"""The session watcher's guards."""

import json
import os

import pytest

from subwatch.loop.queue import RescanQueue
from subwatch.sources.claude.processes import records
from tests.rig import edit_json, eventually
from tests.systems import OTHER_START, needs_posix, spelt

FOREIGN = "linux:ffffffffffffffffffffffffffffffff:pid:[1]"
UNUSED_PID = 4_200_000


def make_foreign(session):
    session._record["pidDomain"] = FOREIGN
    session._save()


def busy_session(rig):
    session = rig.claude.start()
    session.prompt()
    session.spawn().call()
    return session


async def test_the_record_of_a_dead_process_is_no_session(rig):
    session = busy_session(rig)
    session.kill()
    await rig.open()
    session.set_status("idle")
    await rig.step(1000)
    assert rig.types == ["watcher.ready"]


@needs_posix("zombies")
async def test_a_zombie_is_dead(rig):
    import psutil

    session = busy_session(rig)
    os.kill(session.pid, 9)
    eventually(lambda: psutil.Process(session.pid).status() == "zombie")
    await rig.open()
    assert rig.types == ["watcher.ready"]


async def test_a_reused_pid_is_dead(rig):
    edit_json(busy_session(rig).record, procStart=OTHER_START, startedAt=1000)
    os.utime(next(rig.folder.glob("sessions/*")), (1, 1))
    await rig.open()
    assert rig.types == ["watcher.ready"]


async def test_a_start_time_that_cannot_be_compared_is_not_death(rig):
    edit_json(busy_session(rig).record, procStart="half past nine")
    await rig.open()
    assert len(rig.of("subagent.started")) == 1
    assert rig.warnings == ["pin.proc_start"]


async def test_a_new_process_in_the_same_file_is_a_first_sighting(rig):
    await rig.open()
    old = busy_session(rig)
    make_foreign(old)
    await rig.step()
    edit_json(old.record, procStart="77", sessionId="other", status="idle")
    await rig.step(1)
    assert [(event.session_id, event.status) for event in rig.of("session.started")][1:] == [("other", "idle")]
    assert (rig.verdicts, rig.statuses) == ([("lost", None)], [])


async def test_a_foreign_pid_says_nothing_and_nor_does_its_records_removal(rig):
    session = busy_session(rig)
    make_foreign(session)
    session.kill()
    await rig.open()
    await rig.step(100)
    assert rig.types == ["session.started", "subagent.started", "watcher.ready"]
    session.record.unlink()
    await rig.step(100)
    assert (rig.verdicts, rig.statuses) == ([], ["unknown"])
    await rig.watcher.report_gone(session.session_id)
    await rig.step()
    assert (rig.verdicts, rig.types[-1]) == ([("lost", None)], "session.ended")


async def test_a_foreign_sessions_last_lines_may_follow_its_records_removal(rig):
    await rig.open()
    session = rig.claude.start()
    make_foreign(session)
    session.prompt()
    await rig.step()
    session.record.unlink()
    await rig.step(0.2)
    session._final_text("Done.")
    session._write_cost()
    await rig.step()
    assert (rig.settled, rig.types[-1]) == ([("success", "Done.")], "session.ended")


async def test_a_live_session_outlasts_the_removal_of_its_record(rig):
    session = await rig.working()
    agent = session.spawn()
    session.record.unlink()
    await rig.step(20)
    agent.answer("Done.")
    session._final_text("Noted.")
    await rig.step(30)
    assert (rig.verdicts, rig.settled, rig.statuses) == ([("success", "Done.")], [("success", "Noted.")], ["unknown"])
    assert not rig.of("session.ended")


@pytest.mark.parametrize("data", [b"", b'{"pid": 1, "sess', b"[]", b"null", b"\xff\xfe", b"[" * 100_000])
async def test_a_bad_read_keeps_the_last_good_record(rig, data):
    session = await rig.working()
    session.spawn()
    session.record.write_bytes(data)
    await rig.step(100)
    assert (rig.verdicts, rig.statuses, rig.of("session.ended")) == ([], [], [])


@pytest.mark.parametrize(
    "fault",
    [{"pid": True}, {"pid": "7"}, {"pid": 2**31}, {"pid": 1}, {"sessionId": 5}, {"sessionId": ...}]
    + [{"sessionId": bad} for bad in ("../../outside", "a/b", "..", "", "a\0b", "\ud83d", "x" * 300)],
    ids=ascii,
)
async def test_an_invalid_record_is_no_session(rig, fault):
    edit_json(busy_session(rig).record, **fault)
    await rig.open()
    assert not rig.of("session.started")
    assert rig.warnings == ["pin.record_fields"]


async def test_a_pid_that_is_written_as_text_is_invalid(rig):
    session = busy_session(rig)
    edit_json(session.record, pid=str(session.pid))
    await rig.open()
    assert (rig.of("session.started"), rig.warnings) == ([], ["pin.record_fields"])


async def test_a_process_is_sighted_only_once(rig):
    session = await rig.working()
    await rig.watcher.report_gone(session.session_id)
    await rig.step()
    await rig.turn(session, "Late.")
    assert rig.types == ["watcher.ready", "session.started", "session.settled", "session.ended"]


async def test_a_bad_detail_does_not_cost_the_session(rig):
    edit_json(busy_session(rig).record, name="half \ud83d", entrypoint=[], statusUpdatedAt=1e300, newField={})
    await rig.open()
    assert (rig.events[0].name, rig.events[0].entrypoint, rig.warnings) == ("half \ufffd", None, [])


@needs_posix("a newline in a file's name")
async def test_only_records_are_opened(rig, monkeypatch):
    session = busy_session(rig)
    for name in (f"pid-{session.pid}.json", f"{session.pid}.abc.key", f"{session.pid}.json.tmp", "٣.json", "7.json\n"):
        (rig.folder / "sessions" / name).write_bytes(session.record.read_bytes())
    opened = []
    monkeypatch.setattr(records, "read_start", lambda path, real=records.read_start: opened.append(path) or real(path))
    await rig.open()
    assert set(opened) == {spelt(session.record)}
    assert len(rig.of("session.started")) == 1


async def test_attach_reads_200_records_live_first_and_the_rest_later(rig, monkeypatch):
    live, foreign = busy_session(rig), busy_session(rig)
    make_foreign(foreign)
    foreign.kill()
    for old in (live, foreign):
        os.utime(old.record, (1, 1))
    for pid in range(UNUSED_PID, UNUSED_PID + 450):
        (path := rig.folder / f"sessions/{pid}.json").write_text(json.dumps({"pid": pid, "sessionId": f"s{pid}"}))
        os.utime(path, (pid, pid))
    batches = []
    read_batch = records.Records.read_batch
    monkeypatch.setattr(records.Records, "read_batch", lambda self: batches.append(read_batch(self)) or batches[-1])
    await rig.open()
    assert [change.pid for change in batches[0]] == [live.pid, *range(UNUSED_PID + 449, UNUSED_PID + 250, -1)]
    assert [event.pid for event in rig.of("session.started")] == [live.pid, foreign.pid]
    assert rig.types.index("watcher.ready") == 2


async def test_sessions_match_by_id_and_never_by_cwd(rig):
    one = await rig.working(cwd="/shop")
    other = rig.claude.start(cwd="/shop")
    other.prompt()
    one.spawn().call()
    await rig.step()
    other.answer("Other.")
    await rig.step(1)
    other.kill()
    await rig.step(1)
    assert [event.session_id for event in rig.of("session.settled")] == [other.session_id]
    assert not rig.verdicts


@pytest.mark.parametrize(("word", "edges"), [("idle", 1), ("waiting", 0), ("shell", 0), ("pondering", 0)])
async def test_only_an_edge_to_idle_asks_for_a_rescan(rig, monkeypatch, word, edges):
    asked = []
    monkeypatch.setattr(RescanQueue, "went_idle", lambda self, session, now: asked.append(session))
    await rig.open()
    session = rig.claude.start()
    for status in ("idle", "busy", word, word):
        session.set_status(status)
        await rig.step()
    assert len(asked) == edges
