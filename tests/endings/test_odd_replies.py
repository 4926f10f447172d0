"""Replies that break off, call a server's tool, end on a call, or come through a gateway."""

import pytest

from subwatch import Usage
from tests.endings import raw_lines as raw
from tests.endings.asking import A_WHILE, completed, settled, verdict

ADVISOR = {"type": "server_tool_use", "id": "srv", "name": "advisor", "input": {}}
ENDS_TURN = {"_meta": {"claude/endTurn": True}}


async def test_a_subagent_goes_on_from_a_reply_that_broke_off_after_a_call(rig):
    await rig.open()
    session, agent = await rig.delegating()
    raw.break_off(agent)
    await rig.step(A_WHILE)
    agent.answer("Found.")
    session.answer("Noted.")
    ending = await completed(rig, agent)
    assert (ending.result, ending.run, rig.settled) == ("Found.", 1, [("success", "Noted.")])


async def test_text_that_was_cut_off_is_no_answer(rig):
    session = await rig.working(entrypoint="sdk-cli")
    raw.reply(session, raw.text("The first half of"))
    session._user("Your response above was cut off mid-stream. Resume.", isMeta=True, turnCompanion=True)
    session.exit()
    assert verdict(await settled(rig, session)) == ("stopped", "exited", None)


async def test_a_remark_before_a_server_tool_is_no_part_of_the_answer_and_the_advisor_counts(rig):
    session = await rig.working()
    own = {"type": "message", "input_tokens": 50, "output_tokens": 5}
    advice = {"type": "advisor_message", "input_tokens": 9000, "output_tokens": 700, "model": "claude-haiku-4-5"}
    blocks = raw.text("I will ask."), ADVISOR, {"type": "advisor_tool_result"}, raw.text("Ship it.")
    raw.reply(session, *blocks, usage={"iterations": [own, advice, own]})
    raw.end_turn(session)
    ending = await settled(rig, session)
    assert (ending.result, ending.usage) == ("Ship it.", Usage(9100, 710))


async def test_a_reply_that_ends_on_a_server_tool_is_no_answer(rig):
    session = await rig.working(entrypoint="sdk-cli")
    raw.reply(session, raw.text("I will ask."), ADVISOR)
    session.exit()
    assert verdict(await settled(rig, session)) == ("incomplete", "no_answer", None)


@pytest.mark.parametrize(("remark", "answer"), [([raw.text("It passed.")], "It passed."), ([], "Built.")])
async def test_an_mcp_result_can_end_the_turn_though_another_result_follows(rig, remark, answer):
    session = await rig.working(entrypoint="sdk-cli")
    raw.reply(session, *remark, raw.call("mcp__ci__build"), raw.call("Read", id="other"), stop="tool_use")
    raw.result(session, "Built.", mcpMeta=ENDS_TURN)
    raw.result(session, id="other")
    session.exit()
    ending = await settled(rig, session)
    assert (ending.result, ending.confirmed) == (answer, True)


@pytest.mark.parametrize(("goes_on", "answer"), [(False, "The real answer."), (True, None)])
async def test_in_brief_mode_the_last_message_is_the_answer_unless_work_follows(rig, goes_on, answer):
    session = await rig.working(entrypoint="sdk-cli")
    raw.reply(session, raw.call("SendUserMessage", message="The real answer."), stop="tool_use")
    raw.result(session, "Message delivered to user.")
    if goes_on:
        session.call()
    session.exit()
    assert (await settled(rig, session)).result == answer


async def test_a_call_that_a_hook_defers_is_a_stop(rig):
    session = await rig.working(entrypoint="sdk-cli")
    session._attach("hook_deferred_tool", toolUseID=session.call())
    session.exit()
    assert verdict(await settled(rig, session)) == ("stopped", "hook", None)


@pytest.mark.parametrize("id", ["relay", None])
@pytest.mark.parametrize("names_requests", [True, False], ids=["recent", "older"])
async def test_a_gateways_message_ids_change_neither_usage_nor_answer(rig, id, names_requests):
    session = await rig.working()

    def reply(number, *blocks, stop):
        request = {"requestRef": f"request {number}"} if names_requests else {}
        raw.reply(session, *blocks, stop=stop, id=id, usage={"input_tokens": 100 * number}, **request)

    reply(1, raw.text("Looking."), raw.call(), stop="tool_use")
    raw.result(session)
    reply(2, raw.call(), stop="tool_use")
    raw.result(session)
    reply(3, raw.text("One."), raw.text("Two."), stop="end_turn")
    raw.end_turn(session)
    ending = await settled(rig, session)
    assert (ending.result, ending.usage) == ("One.\nTwo.", Usage(600, 30))


async def test_a_call_that_is_written_after_its_siblings_result_is_the_same_reply(rig):
    session = await rig.working()
    for call_id in ("first", "second"):
        raw.reply(session, raw.call(id=call_id), stop="tool_use", id="msg_1")
        raw.result(session, id=call_id)
    raw.reply(session, raw.text("Done."))
    raw.end_turn(session)
    assert (await settled(rig, session)).usage == Usage(200, 20)


async def test_with_no_stop_reason_a_reply_whose_stream_ended_is_confirmed(rig):
    session = await rig.working(entrypoint="sdk-cli")
    raw.reply(session, raw.text("Done."), stop=None, usage={"iterations": []})
    session.exit()
    ending = await settled(rig, session)
    assert (ending.result, ending.confirmed) == ("Done.", True)


async def test_so_is_one_whose_stream_never_said_so_if_the_totals_follow_it(rig):
    session = await rig.working(entrypoint="sdk-cli")
    raw.reply(session, raw.text("Done."), stop=None, requestRef="one")
    session.exit()
    ending = await settled(rig, session)
    assert (ending.result, ending.confirmed) == ("Done.", True)


async def test_a_remark_that_a_signal_flushes_after_the_totals_is_no_success(rig):
    session = await rig.working(entrypoint="sdk-cli")
    session._write_cost()
    raw.reply(session, raw.text("I will deploy next."), stop=None, requestRef="one")
    session.exit()
    assert (await settled(rig, session)).outcome == "stopped"


async def test_nor_is_a_remark_that_was_written_in_mid_stream(rig):
    session = await rig.working(entrypoint="sdk-cli")
    session.say("I will deploy next.")
    session.exit()
    assert verdict(await settled(rig, session)) == ("stopped", "exited", None)


@pytest.mark.parametrize("number", ["1e999", "NaN", "-Infinity"])
async def test_a_number_that_json_cannot_hold_is_null(rig, number):
    session = await rig.working()
    before = session.transcript.stat().st_size
    session.answer_with({"score": 12345.5})
    with session.transcript.open("r+b") as file:
        file.seek(before)
        changed = file.read().replace(b"12345.5", number.encode())
        file.seek(before)
        file.truncate()
        file.write(changed)
    ending = await settled(rig, session)
    assert (ending.structured, ending.result) == ({"score": None}, '{"score": null}')
