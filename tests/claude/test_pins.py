"""Each pin goes red on a folder that is edited to break it, for the doctor and for a running watcher alike."""

import os

import pytest

from subwatch.doctor import audit
from subwatch.sources.claude.files.paths import ClaudeDir
from subwatch.sources.claude.lines.pins import Pin
from tests.rig import edit_json
from tests.systems import spelt
from tests.watcher.test_records import OTHER_START


@pytest.fixture
def session(rig, monkeypatch):
    """One that does all that the simulator can do."""
    monkeypatch.setattr(audit, "_FLUSH", 0)
    rig.clock.jump(2)  # So that its process is older than its record, as a CLI's is.
    session = rig.claude.start()
    session.prompt("SECRET")
    session.spawn("SECRET", background=False).answer("SECRET")
    parent = session.spawn("SECRET")
    parent.spawn().stop()
    parent.end_shell(parent.start_shell())
    parent.answer("SECRET")
    parent.resume()
    parent.hit_turn_limit()
    session.spawn().fail()
    session.teammate("checker").answer("SECRET")
    workflow = session.workflow()
    workflow.spawn().answer("SECRET")
    workflow.finish()
    session.call()
    return session


def swap(pattern, old, new):
    def edit(session):
        paths = [path for path in session.record.parent.parent.rglob(pattern) if old in path.read_text()]
        assert paths
        for path in paths:
            written_at = path.stat().st_mtime  # On the simulator's clock, which is ahead of the real one.
            path.write_text(path.read_text().replace(old, new))
            os.utime(path, (written_at, written_at))

    return edit


def move_subagents(session):
    folder = session.transcript.with_suffix("")
    (folder / "subagents").rename(folder / "agents")


def launch_a_new_kind(session):
    call_id = session.call("Pipeline")
    session.tool_result("Started.")
    notice = f"<task-notification><task-id>p1</task-id><tool-use-id>{call_id}</tool-use-id><status>completed</status>"
    session._hear(notice, origin={"kind": "task-notification"})


BREAKS = [
    (Pin.RECORD_FIELDS, swap("*.json", '"sessionId"', '"session"'), "no valid `sessionId`"),
    (Pin.RECORD_FIELDS, swap("*.json", '"startedAt"', '"began"'), "no valid `startedAt`"),
    (Pin.RECORD_STATUS, swap("*.json", '"busy"', '"occupied"'), "'occupied'"),
    (Pin.RECORD_STATUS, swap("*.json", '"busy"', '"a SECRET sentence"'), "a value of type str"),
    (Pin.PROC_START, swap("*.json", '"procStart"', '"start"'), "no `procStart`"),
    (Pin.PROC_START, lambda session: edit_json(session.record, procStart=OTHER_START), "a `procStart` that differs"),
    (Pin.TRANSCRIPT_PATH, lambda session: session.transcript.rename(session.transcript.with_suffix(".ndjson")), "none"),
    (Pin.SUBAGENT_PATH, move_subagents, ""),
    (Pin.META, swap("*.meta.json", '"SECRET"', '["SECRET"]'), "`description` of type list"),
    (Pin.META_FLAG, swap("*.meta.json", '"finished":true', '"finished":"yes"'), "`finished` of type str"),
    (Pin.LINE_SHAPE, swap("*.jsonl", '"type":"assistant"', '"type":"model"'), "a message in a line of type 'model'"),
    (Pin.LINE_SHAPE, swap("agent-*.jsonl", '"content":[', '"parts":['), "no text or typed blocks"),
    (Pin.LINE_SHAPE, swap("*.jsonl", '"timestamp":"2', '"time":"2'), "no valid `timestamp`"),
    (Pin.API_ERROR, swap("*.jsonl", "isApiErrorMessage", "isError"), "an API error without that flag"),
    (Pin.TOOL_RECEIPT, swap("*.jsonl", '"status":"completed"', '"status":"done"'), "status 'done'"),
    (Pin.NOTIFICATION, swap("*.jsonl", "<status>completed", "<status>done"), "status 'done'"),
    (Pin.NOTIFICATION, swap("*.jsonl", "<task-notification>", "<task-event>"), "a <task-id> in another envelope"),
    (Pin.NOTIFICATION, swap("*.jsonl", "task-id>", "id>"), "no <task-id>"),
    (Pin.LAUNCH, launch_a_new_kind, "work that a call of 'Pipeline' left"),
    (Pin.WORKFLOW_JOURNAL, swap("journal.jsonl", "agentId", "agent"), "no `agentId`"),
    (Pin.TEAMMATE_MESSAGE, swap("*.jsonl", '\\"from\\"', '\\"sender\\"'), "no `from`"),
]


def test_every_pin_is_seen_to_break():
    assert {pin for pin, _, _ in BREAKS} == set(Pin)


async def test_the_simulators_files_break_none_and_nor_does_a_new_field(rig, session):
    edit_json(session.record, newField=1)
    swap("*.jsonl", '"isSidechain"', '"newField":[],"isSidechain"')(session)
    rig.claude.fork(session).prompt()
    found = audit.audit(ClaudeDir(os.fspath(rig.folder)))
    await rig.open()
    await rig.step(60)
    assert (found.warnings, found.transcripts, rig.warnings) == ([], 2, [])


@pytest.mark.parametrize(("pin", "edit", "found"), BREAKS, ids=[pin.name for pin, _, _ in BREAKS])
async def test_a_broken_pin_is_named_once_and_the_watcher_carries_on(rig, session, pin, edit, found):
    edit(session)
    message = audit.audit(ClaudeDir(spelt(rig.folder))).broken(pin)
    assert message.startswith(f"PINNED ASSUMPTION BROKEN: expected: {pin.expected}; found: {found}")
    assert f"stops working: {pin.stops}; file: {spelt(rig.folder)}/" in message
    assert message.endswith("CLI version: simulated")
    assert "SECRET" not in message

    await rig.open()
    await rig.step(60)
    sound = rig.claude.start()
    sound.prompt()
    sound.answer("Sound.")
    await rig.step(1)
    assert rig.warnings.count(pin.kind) == 1
    assert ("success", "Sound.") in rig.settled
