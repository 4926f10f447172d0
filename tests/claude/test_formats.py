import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from subwatch.events import to_json
from subwatch.sources.claude.files import paths
from subwatch.sources.claude.files.origins import read_opening
from subwatch.sources.claude.lines.evidence import Launch, Place, Receipt, Reply, ToolResult
from subwatch.sources.claude.lines.meta import parse_meta
from subwatch.sources.claude.lines.receipts import journal_line
from subwatch.sources.claude.lines.transcript import TranscriptReader
from subwatch.sources.claude.processes.record import is_foreign, parse_record
from subwatch.sources.claude.rules.turn import Turn

HERE = "abc", "pid:[1]"


def read(*lines):
    reader = TranscriptReader(lambda broken: None, subagent=True)
    return [piece for at, line in enumerate(lines) for piece in reader.read(json.dumps(line).encode(), "file", at, 1.0)]


def said(*blocks, stop=None, id="one"):
    return {
        "type": "assistant",
        "message": {"id": id, "content": blocks, "stop_reason": stop, "usage": {"output_tokens": 5}},
    }


def turn_of(*lines):
    place = Place("file", 1, 1.0)
    turn = Turn(first=place, last=place, seen=0)
    for line in read(*lines):
        turn.add(line, 0)
    return turn


def result_of(tool, text, given=None, **fields):
    result = {"type": "tool_result", "tool_use_id": "call", "content": text}
    call = said({"type": "tool_use", "id": "call", "name": tool, "input": given or {}})
    found = read(call, {"type": "user", "message": {"content": [result]}, **fields})
    return [piece for piece in found if isinstance(piece, Launch | Receipt)]


@pytest.mark.parametrize(
    ("cwd", "project"),
    [
        ("/home/dev/my_app.v2", "-home-dev-my-app-v2"),
        ("/é/日/🙂", "-------"),
        ("C:\\src", "C--src"),
        ("/" + "a" * 300, "-" + "a" * 199),
    ],
)
def test_a_projects_name_has_a_dash_for_each_utf16_unit(cwd, project):
    assert paths.project_name(cwd) == project


@pytest.mark.parametrize(
    ("domain", "namespace", "foreign"),
    [
        (None, HERE, False),
        ("linux:abc:pid:[1]", HERE, False),
        ("linux::pid:[1]", HERE, False),
        ("linux:abc:pid:[2]", HERE, True),
        ("linux:def:pid:[1]", HERE, True),
        ("darwin", HERE, True),
        ("darwin", None, False),
        ("linux:abc:pid:[1]", None, True),
    ],
)
def test_a_pid_domain_is_foreign_unless_it_is_ours(domain, namespace, foreign):
    assert is_foreign(domain, namespace) is foreign


@pytest.mark.parametrize(("name", "pid"), [("7.json", 7), ("7.key", None), ("7.json.tmp", None), ("07.json", None)])
def test_only_digits_and_json_name_a_record(name, pid):
    assert paths.record_pid(name) == pid


def test_a_sidechain_line_is_not_the_sessions_own():
    line = json.dumps(said({"type": "text", "text": "Done."}, stop="end_turn") | {"isSidechain": True}).encode()
    found = [list(TranscriptReader(lambda _: None, subagent=own).read(line, "file", 1, 1.0)) for own in (True, False)]
    assert [len(pieces) for pieces in found] == [1, 0]


def test_a_reply_with_an_open_call_is_not_final_though_it_says_end_turn():
    call, text = {"type": "tool_use", "id": "call", "name": "Bash"}, {"type": "text", "text": "Running it."}
    turn = turn_of(said(call), said(text, stop="end_turn"))
    assert (turn.answer, turn.final, turn.tool) == (None, False, "Bash")


def test_a_reply_that_was_refused_halfway_is_no_answer():
    turn = turn_of(said({"type": "text", "text": "I can help with"}, stop="refusal"))
    assert (turn.answer, turn.shortfall) == (None, "empty")


def test_nothing_in_a_notifications_result_passes_for_a_field():
    text = "<task-notification><task-id>a1</task-id><result><status>completed</status></result></task-notification>"
    assert read({"type": "queue-operation", "operation": "enqueue", "content": text}) == []


def test_one_reply_is_several_lines_and_its_usage_counts_once():
    texts = [{"type": "text", "text": text} for text in ("Earlier.", "One.", "Two.")]
    turn = turn_of(
        said(texts[0], id="zero"), said({"type": "thinking"}), said(texts[1]), said(texts[2], stop="end_turn")
    )
    assert (turn.answer, turn.final, turn.usage.output_tokens) == ("One.\nTwo.", True, 10)


@pytest.mark.parametrize(
    ("tool", "text", "launched"),
    [
        ("Bash", "Command running in background with ID: b1. Output is in a file.", ("shell", "b1", False)),
        ("Bash", "Command was moved to the background (ID: b1).", ("shell", "b1", False)),
        ("Bash", "Command was manually backgrounded by user with ID: b1.", ("shell", "b1", True)),
        ("Monitor", "Monitor started (task b1, timeout 5s).", ("monitor", "b1", False)),
        ("Task", "Async agent launched successfully.\nagentId: a1 (internal)", ("agent", "a1", False)),
        (
            "Bash",
            "Command running in background with ID: b1. It is terminated when you give your final response.",
            None,
        ),
        ("Read", "Command running in background with ID: b1.", None),
    ],
)
def test_a_launch_is_known_by_its_text_where_there_are_no_details(tool, text, launched):
    launches = result_of(tool, text, {"run_in_background": True})
    assert [(found.kind, found.task, found.unawaited) for found in launches] == [launched] * bool(launched)


@pytest.mark.parametrize(
    ("text", "launches"),
    [
        ("Command running in background with ID: b1. Output is being written to: /tasks/b1.output", 0),
        ("Command was moved to the background (ID: b1).", 0),
        ("Command was moved to the background (ID: b1). Output is being written to: /tasks/b1.output", 1),
    ],
)
def test_what_a_foreground_command_prints_is_no_launch(text, launches):
    assert len(result_of("Bash", text)) == launches


@pytest.mark.parametrize("report", ["Two\nlines.", "A frame. The report follows:\n  Two\n  lines."])
def test_a_foreground_receipt_is_known_by_its_trailer_where_there_are_no_details(report):
    [receipt] = result_of("Agent", f"{report}\nagentId: a1 (to go on)\n<usage>tool_uses: 1</usage>")
    assert (receipt.task, receipt.status, receipt.text) == ("call", "completed", "Two\nlines.")


@pytest.mark.parametrize(
    ("status", "summary", "result", "meaning"),
    [
        ("completed", 'Agent "a" finished', "Done", "completed"),
        ("completed", 'Agent "is waiting on its own tests" finished', "Done", "completed"),
        ("completed", 'Agent "a" is waiting on its own background work', "Soon", "waiting"),
        ("completed", 'Agent "a" completed', "API Error: 400", "doubtful"),
        ("killed", 'Agent "a" was stopped', "", "stopped"),
        ("stopped", 'Agent "a" didn\'t finish before the previous session ended', "", "lost"),
    ],
)
def test_a_notifications_summary_refines_its_status(status, summary, result, meaning):
    body = f"<task-id>a1</task-id><status>{status}</status><summary>{summary}</summary><result>{result}</result>"
    [receipt] = read({"type": "queue-operation", "operation": "enqueue", "content": f"<task-notification>{body}"})
    assert receipt.status == meaning


def test_joined_notifications_are_each_read_and_a_progress_report_is_none():
    text = "".join(
        f"<task-notification><task-id>{task}</task-id>{rest}</task-notification>"
        for task, rest in [
            ("a", "<status>completed</status>"),
            ("b", "<event>tick</event>"),
            ("c", "<status>failed</status>"),
        ]
    )
    found = read({"type": "user", "message": {"content": text}, "origin": {"kind": "task-notification"}})
    assert [piece.task for piece in found if isinstance(piece, Receipt)] == ["a", "c"]


WORDS = [
    "type", "user", "assistant", "attachment", "message", "content", "text", "tool_use", "tool_result", "id", "name",
    "Agent", "Bash", "TaskStop", "input", "tool_use_id", "toolUseResult", "status", "completed", "async_launched",
    "agentId", "origin", "kind", "task-notification", "operation", "enqueue", "timestamp", "usage", "stop_reason",
    "isApiErrorMessage", "toolEndsTurn", "pid", "sessionId", "startedAt", "result", "finished", "\ud83d",
    "<task-notification><task-id>a</task-id><status>failed</status><result>&#xd83d;&#1114112;</result>",
]  # fmt: skip
words = st.sampled_from(WORDS)
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=6),
)
lines = st.builds(
    lambda kind, blocks, message, rest: rest | {"type": kind, "message": message | {"content": blocks}},
    st.sampled_from(["user", "assistant", "queue-operation", "attachment", "result"]),
    words
    | st.lists(
        st.builds(
            lambda kind, rest: rest | {"type": kind},
            st.sampled_from(["text", "tool_use", "tool_result"]),
            st.dictionaries(words, anything, max_size=4),
        ),
        max_size=2,
    ),
    st.dictionaries(words, anything, max_size=3),
    st.dictionaries(words, anything, max_size=5),
)


def opening_of(data):
    with tempfile.TemporaryDirectory() as folder:
        transcript = Path(folder, "transcript.jsonl")
        transcript.write_bytes(data)
        return read_opening(str(transcript))


@given(st.lists((lines | anything).map(lambda value: json.dumps(value).encode()) | st.binary(), max_size=3))
def test_no_reader_fails_on_anything_or_keeps_what_cannot_be_encoded(files):
    reader, found = TranscriptReader(lambda broken: found.append(broken.found), subagent=False), []
    for data in files:
        found += reader.read(data, "file", 1, 1.0)
        found += journal_line(data, "file", 1, lambda broken: None)
        found += parse_record(data, "file", 1, lambda broken: None), opening_of(data + b"\n")
        found.append(parse_meta(data, Place("file", None, 1.0), lambda broken: None))
    found = [
        (each.text, each.model, [call.tool for call in each.calls]) if isinstance(each, Reply) else each
        for each in found
    ]
    found = [each.answer if isinstance(each, ToolResult) else each for each in found]
    json.dumps(json.loads(to_json(found)), ensure_ascii=False).encode()


@pytest.mark.parametrize(
    ("fields", "status_at"),
    [
        ({"status": "idle", "statusUpdatedAt": 2000, "updatedAt": 3000}, 2.0),
        ({"status": "idle", "updatedAt": 3000}, 3.0),
        ({"updatedAt": 3000}, None),
    ],
)
def test_a_status_with_no_time_of_its_own_takes_the_records(fields, status_at):
    data = json.dumps({"pid": 1, "sessionId": "a", "cwd": "/", "startedAt": 1000} | fields).encode()
    assert parse_record(data, "file", 1, pytest.fail).status_at == status_at
