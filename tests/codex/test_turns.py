"""How a session's turn ends, and what its ending says."""

import json
from datetime import timedelta

import pytest

from subwatch import Usage
from tests.rig import append
from tests.systems import WINDOWS, skip_on_windows

SETTLED = "session.settled"


def item(thread, kind, **fields):
    thread.write("event_msg", type="item_completed", item={"type": kind, **fields})


def complete(thread, message=None):
    thread._end("task_complete", last_agent_message=message)


async def test_an_answer_settles_at_once_with_every_field(rig):
    await rig.open()
    session = rig.codex.start(name="shop", entrypoint="codex_exec")
    session.prompt("Run the checks.")
    session.call(cmd="make")
    session.deny()
    session.answer("I may not.")
    ending = await rig.verdict_after(0, SETTLED)
    assert (ending.outcome, ending.result, ending.confirmed, ending.denials) == ("success", "I may not.", True, 1)
    assert (ending.cli, ending.claude_dir, ending.entrypoint) == ("codex", None, "codex_exec")
    assert ending.pid == (None if WINDOWS else session.pid)
    assert (ending.name, ending.cwd, ending.prompt) == ("shop", "/home/dev/shop", "Run the checks.")
    assert ending.usage == Usage(input_tokens=2000, output_tokens=160, cache_read_input_tokens=400)
    assert ending.model == "gpt-5.5"
    assert ending.estimated_cost_usd > 0
    [cited] = ending.evidence
    assert "task_complete" in session.transcript.read_text().splitlines()[cited.line - 1]
    session.exit()
    await rig.step()
    assert rig.types == ["watcher.ready", "session.started", SETTLED, "session.ended"]


def ends_on_a_remark(session):
    session.say("Looking.")
    complete(session, "Looking.")


def calls_after_its_text(session):
    session.say("Looking.", phase=None)
    session.call()
    session.tool_result()
    complete(session, "Looking.")


def is_sent_back_and_says_nothing(session):
    session.say("Done.", phase="final_answer")
    session.write("response_item", type="message", role="user", content=[{"text": "<hook_prompt>"}])
    complete(session, "Done.")


def plans(session):
    item(session, "Plan", text="Run the checks.")
    complete(session)


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (lambda session: session.answer(""), "no_answer"),
        (ends_on_a_remark, "no_answer"),
        (calls_after_its_text, "no_answer"),
        (is_sent_back_and_says_nothing, "no_answer"),
        (plans, "answered"),
        (lambda session: session.fail("other"), "api_error"),
        (lambda session: session.interrupt(), "interrupted"),
        (lambda session: session.kill(), "died"),
    ],
)
async def test_each_way_to_end_has_its_cause(rig, act, cause):
    if cause == "died":
        skip_on_windows("asking who holds a lock")
    act(await rig.working())
    ending = await rig.verdict_after(0, SETTLED)
    assert (ending.cause, ending.confirmed) == (cause, True)
    assert (ending.result is None) == (cause != "answered")
    await rig.agrees()


async def test_neither_a_final_answer_nor_silence_is_an_ending(rig):
    session = await rig.working()
    session.say("I think it is done.", phase="final_answer")
    await rig.step(3600)
    assert rig.settled == []
    session.answer("Now it is.")
    await rig.step()
    assert await rig.agrees() == [("success", "Now it is.")]


async def test_a_usage_limit_says_when_it_lifts(rig):
    (await rig.working()).fail(resets_in=3600)
    ending = await rig.verdict_after(0, SETTLED)
    assert ending.error.kind == "usage_limit_exceeded"
    assert abs(ending.error.resets_at - ending.ended_at - timedelta(hours=1)) < timedelta(seconds=2)


async def test_an_error_may_have_a_status(rig):
    (await rig.working()).fail({"http_connection_failed": {"http_status_code": 502}})
    error = (await rig.verdict_after(0, SETTLED)).error
    assert (error.kind, error.status, error.resets_at) == ("http_connection_failed", 502, None)


async def test_a_prompt_that_was_never_written_was_turned_away(rig):
    await rig.open()
    session = rig.codex.start()
    session.prompt(None)
    complete(session)
    ending = await rig.verdict_after(0, SETTLED)
    assert (ending.cause, ending.confirmed) == ("hook", False)


async def test_each_prompt_gets_an_ending_unless_it_joins_a_turn(rig):
    session = await rig.working()
    session.prompt("And this.")
    session.answer("One.")
    session.prompt("Next.")
    session.answer("Two.")
    await rig.step()
    assert await rig.agrees() == [("success", "One."), ("success", "Two.")]
    assert [event.prompt for event in rig.of(SETTLED)] == ["Go.", "Next."]


async def test_a_command_is_no_ending_and_leaves_a_held_stretch_alone(rig):
    session = await rig.working()
    shell = session.start_shell()
    session.answer("Started.")
    session.prompt(None)
    await rig.step(1)
    session.write("compacted", message="A summary.")
    complete(session)
    session.prompt(None)
    item(session, "CommandExecution", source="user_shell", exit_code=0)
    complete(session)
    await rig.step(1)
    assert [event.command for event in rig.of("session.command")] == ["/compact", "!"]
    assert rig.settled == []
    session.end_shell(shell)
    await rig.step()
    assert await rig.agrees() == [("success", "Started.")]


async def test_a_question_blocks_and_the_view_shows_the_call(rig):
    session = await rig.working()
    session.say("Let me ask.")
    session.ask("Which database?", "SQLite", "Postgres")
    await rig.step(1)
    [blocked] = rig.of("session.blocked")
    assert blocked.calls[0].input["questions"][0]["question"] == "Which database?"
    session.tool_result()
    session.write("response_item", type="custom_tool_call", name="exec", call_id="c", input='run({cmd: "make"})')
    await rig.step()
    [view] = (await rig.watcher.snapshot()).sessions
    assert view.status == ("unknown" if WINDOWS else "working")
    assert (view.prompt, view.last_text, view.branch) == ("Go.", "Let me ask.", "main")
    assert (view.call.input["cmd"], view.context_tokens) == ("make", 1200)


async def test_a_turn_that_is_found_running_has_been_working_since_it_began(rig):
    session = rig.codex.start()
    session.prompt()
    await rig.step(60)
    session.call()
    await rig.open()
    snapshot = await rig.watcher.snapshot()
    assert round((snapshot.time - snapshot.sessions[0].status_since).total_seconds()) == 60


async def test_older_versions_repeat_their_running_total(rig):
    session = await rig.working()
    last = {"input_tokens": 100, "cached_input_tokens": 30, "output_tokens": 5}
    for replies in (1, 1, 2, 2):
        total = {name: tokens * replies for name, tokens in last.items()}
        session.write("event_msg", type="token_count", info={"total_token_usage": total, "last_token_usage": last})
    session.interrupt()
    assert (await rig.verdict_after(0, SETTLED)).usage == Usage(140, 10, 0, 60)


async def test_half_an_emoji_and_a_torn_line_lose_nothing(rig):
    session = await rig.working()
    append(session.transcript, b'{"timestamp":"2027-01-01T00:00:00Z","type":"resp')
    session.answer("Half: \ud83d")
    await rig.step()
    assert await rig.agrees() == [("success", "Half: \ufffd")]


async def test_lines_of_unknown_kinds_are_skipped_whatever_their_shape(rig):
    session = await rig.working()
    session.write("event_msg", type="new_kind", item="text", turn_id=7)
    for line in ([], 7, {"type": "other", "payload": None}, {"payload": {"type": ["x"]}}):
        append(session.transcript, json.dumps(line).encode() + b"\n")
    session.answer()
    assert (await rig.verdict_after(0, SETTLED)).confirmed
    assert rig.warnings == []


@pytest.mark.parametrize(
    ("act", "pin"),
    [
        (lambda session: session.write("event_msg", type="item_completed", item="text"), "pin.codex_line"),
        (lambda session: session.write("event_msg", type="task_started"), "pin.codex_turn"),
    ],
)
async def test_a_line_that_has_changed_is_reported_and_nothing_is_confirmed(rig, act, pin):
    session = await rig.working()
    act(session)
    session.answer()
    assert not (await rig.verdict_after(0, SETTLED)).confirmed
    assert rig.warnings == [pin]


async def test_an_answer_that_only_the_last_line_quotes_is_no_success(rig):
    complete(await rig.working(), "Done.")
    ending = await rig.verdict_after(0, SETTLED)
    assert (ending.outcome, ending.confirmed, rig.warnings) == ("incomplete", False, ["pin.codex_answer"])
