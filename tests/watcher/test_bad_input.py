"""Bad input never stops the watcher and never makes a verdict. Files as they really occur read like clean ones."""

import json
import os

import pytest

from subwatch import parse_event
from subwatch.system import tail
from tests.rig import append, withheld
from tests.systems import needs_posix

JUNK = [
    b"[]\nnull\n7\n\n\r\n\xff\xfe\x00\n",
    b"[" * 100_000 + b"\n",
    {"type": "pondering", "content": "x"},
    {"type": ["user"], "message": 7},
    {"type": "assistant"},
    {"type": "assistant", "message": {"content": 7, "stop_reason": "end_turn"}},
    {"type": "assistant", "message": {"content": [7, None], "stop_reason": "end_turn"}},
    {
        "type": "assistant",
        "message": {"content": [{"type": "text", "text": 7}], "stop_reason": "end_turn", "usage": []},
    },
    {
        "type": "user",
        "message": {"content": [{"type": "tool_result", "tool_use_id": {}}]},
        "toolUseResult": [],
        "timestamp": "0001-01-01",
    },
    {"type": "queue-operation", "operation": "enqueue", "content": "<task-notification><task-id>"},
    {"type": "attachment", "attachment": "queued_command"},
]


@pytest.mark.parametrize("disk_is_ahead_by", [-0.5, 0.5])
@pytest.mark.parametrize("junk", JUNK, ids=lambda junk: ascii(junk)[:60])
async def test_junk_lines_change_nothing(rig, junk, disk_is_ahead_by):
    await rig.open()
    await rig.step(1)  # An ending that is dated before the watcher opened would not be sent.
    session = rig.claude.start()
    session.prompt()
    agent = session.spawn()
    for path in (session.transcript, agent.transcript):
        append(path, junk)
        os.utime(path, (rig.clock.wall() + disk_is_ahead_by,) * 2)
    await rig.step(700)
    assert not rig.verdicts
    agent.answer("Done.")
    session.answer("Noted.")
    await rig.step(1)
    assert (rig.verdicts, rig.settled) == ([("success", "Done.")], [("success", "Noted.")])
    assert "scan_failed" not in rig.warnings


@pytest.mark.parametrize("meta", [b"", b"{", b"[]", b'{"finished": "yes", "description": 7, "name": []}'])
async def test_a_bad_meta_file_is_no_receipt(rig, meta):
    agent = (await rig.working()).spawn()
    agent.answer("Done.", receipt=False)
    agent.transcript.with_suffix(".meta.json").write_bytes(meta)
    await rig.step(60)
    assert (len(rig.of("subagent.started")), rig.verdicts) == (1, [])


async def test_a_line_counts_only_once_it_is_whole(rig):
    agent = (await rig.working()).spawn()
    before = agent.transcript.read_bytes()
    agent.fail(receipt=False)
    line = agent.transcript.read_bytes()[len(before) :]
    agent.transcript.write_bytes(before + line[:-40])
    await rig.step(60)
    append(agent.transcript, line[-40:])
    await rig.verdict_after(3)


async def test_a_line_that_is_glued_to_a_cut_off_one_is_read(rig):
    agent = (await rig.working()).spawn()
    append(agent.transcript, b'{"type":"assistant","message":{"content":[{"type":"te')
    agent.answer("Done.", receipt=False)
    assert (await rig.verdict_after(600)).result == "Done."


async def test_a_result_is_given_exactly_but_for_half_an_emoji(rig):
    text = 'a < b && "c"\n</result><status>failed</status></task-notification>\u2028 Größe 🙂 &amp; \x1b[31m '
    (await rig.working()).spawn(text).answer(text + "\ud83d")
    event = await rig.verdict_after(0)
    assert (event.outcome, event.result) == ("success", text + "\ufffd")
    assert parse_event(event.to_json()) == event


async def test_a_byte_order_mark_crlf_and_spaced_json_read_the_same(rig):
    await rig.open()
    session = rig.claude.start()
    session.prompt()
    session.spawn().answer("Done.")
    session.answer("Noted.")
    for path in [*rig.folder.rglob("*.json"), *rig.folder.rglob("*.jsonl")]:
        lines = [json.dumps(json.loads(line)).encode() for line in path.read_bytes().splitlines()]
        path.write_bytes(b"\xef\xbb\xbf" + b"\r\n".join(lines) + b"\r\n")
    await rig.step(1)
    assert (rig.verdicts, rig.settled, rig.warnings) == ([("success", "Done.")], [("success", "Noted.")], [])


async def test_an_overlong_line_is_skipped_with_one_warning(rig, monkeypatch):
    monkeypatch.setattr(tail, "LONGEST_LINE", 1 << 20)
    agent = (await rig.working()).spawn()
    for _ in range(2):
        agent.call()
        agent.tool_result("x" * (1 << 20))
        await rig.step()
    agent.answer("Done.")
    assert (await rig.verdict_after(0)).evidence[0].line == 6
    assert rig.warnings == ["line_too_long"]


@pytest.mark.parametrize(("kind", "warnings"), [("user", ["line_too_long"]), ("api-request-blob", [])])
async def test_a_line_too_dense_to_parse_is_skipped_with_a_warning_if_it_could_matter(rig, kind, warnings):
    agent = (await rig.working()).spawn()
    with agent.transcript.open("a") as file:
        file.write(f'{{"type":"{kind}","data":[{"{}," * (1 << 20)}{{}}]}}\n')
    agent.answer("Done.")
    assert ((await rig.verdict_after(0)).result, rig.warnings) == ("Done.", warnings)


@pytest.mark.parametrize(
    "make",
    [
        lambda path: os.mkfifo(path),
        os.mkdir,
        lambda path: os.symlink("/dev/zero", path),
        lambda path: os.symlink(path, path),
    ],
    ids=["fifo", "folder", "device", "loop"],
)
@needs_posix("symlinks and FIFOs")
async def test_something_else_where_a_file_should_be_blocks_nothing(rig, make):
    session = await rig.working()
    agent, odd = session.spawn(), rig.claude.start()
    beside = agent.transcript.with_name
    for path in (
        rig.folder / "sessions/7.json",
        odd.transcript,
        beside("agent-a1.jsonl"),
        beside("agent-a2.meta.json"),
        beside("journal.jsonl"),
    ):
        make(path)
    await rig.step(10)
    agent.answer("Done.")
    await rig.step()
    assert (rig.verdicts, rig.warnings) == ([("success", "Done.")], ["unreadable"])


async def test_an_unreadable_transcript_is_read_once_it_can_be(rig, monkeypatch):
    agent = (await rig.working()).spawn()
    agent.fail(receipt=False)

    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(tail, "read_at", refuse)
        await rig.step(60)
    assert (rig.verdicts, rig.warnings) == ([], ["unreadable"])
    await rig.verdict_after(3)


async def test_a_notification_with_an_unknown_status_is_no_receipt(rig):
    session = await rig.working()
    agent = session.spawn()
    agent.answer("Done.", receipt=False)
    session._notify(agent.agent_id, "paused", "paused", "Done.")
    await rig.step(60)
    assert (rig.verdicts, rig.warnings) == ([], ["pin.notification"])


@pytest.mark.parametrize(("text", "ends"), [("Off it goes, in new words.", False), ("Done.", True)])
async def test_a_tool_result_of_no_known_form_is_a_receipt_only_if_it_quotes_the_answer(rig, text, ends):
    session = await rig.working()
    agent = session.spawn(background=False)
    agent.answer("Done.", receipt=False)
    with withheld(agent.transcript):
        session._result(agent.tool_use_id, text, None)
    await rig.step(60)
    assert bool(rig.verdicts) == ends
