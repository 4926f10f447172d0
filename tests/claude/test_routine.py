"""Summing routine work up is only for speed: the ledger must come out as it does when every line is read."""

import json
from dataclasses import asdict
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from subwatch.sources.claude.lines.evidence import Routine
from subwatch.sources.claude.lines.transcript import TranscriptReader
from subwatch.sources.claude.plan import Plan, PlannedInheritance
from subwatch.sources.claude.rules.ledger import Ledger
from tests.rig import append, lines_of

BEGAN = 1_800_000_000


def reply(name, block, stop="tool_use", model="claude-opus-4-5", **fields):
    usage = {"input_tokens": 1000 + 7 * name, "output_tokens": len(str(block))}
    message = {"id": f"m{name}", "model": model, "content": [block], "stop_reason": stop, "usage": usage}
    return {"type": "assistant", "requestId": f"r{name}", "message": message, **fields}


def call(name, tool="Bash", suffix="", **fields):
    return reply(name, {"type": "tool_use", "id": f"c{name}{suffix}", "name": tool, "input": {}}, **fields)


def text(name, said, stop=None, **fields):
    return reply(name, {"type": "text", "text": f"{said} {name}"}, stop, **fields)


def result(name, suffix="", is_error=False, **fields):
    block = {"type": "tool_result", "tool_use_id": f"c{name}{suffix}", "content": "Ok", "is_error": is_error}
    return {"type": "user", "message": {"content": [block]}, "toolUseResult": {}} | fields


def user(content, **fields):
    return {"type": "user", "message": {"content": content}, **fields}


def notice(name):
    body = f"<task-id>t</task-id><tool-use-id>c{name}</tool-use-id><status>completed</status>"
    return user(f"<task-notification>{body}</task-notification>", origin={"kind": "task-notification"})


def plain(name):
    return [call(name), result(name)]


ODD = {
    "a remark": lambda n: [text(n, "Look"), *plain(n)],
    "two remarks": lambda n: [text(n, "One"), text(n, "Two"), *plain(n)],
    "a remark alone": lambda n: [text(n, "Look")],
    "thinking": lambda n: [reply(n, {"type": "thinking"}), *plain(n)],
    "two calls": lambda n: [call(n), call(n, suffix="b"), result(n), result(n, suffix="b")],
    "a call after a result": lambda n: [*plain(n), call(n, suffix="b"), result(n, suffix="b")],
    "a gateway's one id": lambda n: [
        line | {"requestId": None} for line in (*plain(0), text(0, "Look"), call(0, suffix="b"), result(0, suffix="b"))
    ],
    "no result": lambda n: [call(n)],
    "a late result": lambda n: [result(n - 2, toolUseResult={"backgroundTaskId": f"s{n}"})],
    "a shell": lambda n: [call(n), result(n, toolUseResult={"backgroundTaskId": f"s{n}"})],
    "a monitor": lambda n: [call(n, "Monitor"), result(n, toolUseResult={"taskId": f"m{n}"})],
    "a denial": lambda n: [call(n), result(n, toolDenialKind="user")],
    "an error": lambda n: [call(n), result(n, is_error=True)],
    "a made-up result": lambda n: [call(n), result(n, toolCallEnded="end_unknown")],
    "a server's call": lambda n: [reply(n, {"type": "server_tool_use"}, "end_turn")],
    "a refusal": lambda n: [text(n, "No", "refusal")],
    "an API error": lambda n: [text(n, "API Error", "stop_sequence", isApiErrorMessage=True)],
    "a later process": lambda n: [
        reply(n, {"type": "text", "text": "No response requested."}, "stop_sequence", "<synthetic>")
    ],
    "a prompt": lambda n: [text(n, "Done", "end_turn"), user("Go on.")],
    "a notice": lambda n: [notice(n - 3)],
    "a goal": lambda n: [{"type": "attachment", "attachment": {"type": "goal_status", "sentinel": True}}],
    "totals": lambda n: [{"type": "cost-state", "totalCostUSD": n}],
    "other lines": lambda n: [{"type": "api-request"}, {"type": "attachment", "attachment": {"type": "todo"}}],
    "a fork's copy": lambda n: [{"type": "fork-context-ref"}, text(n, "Look")],
    "a sidechain": lambda n: [line | {"isSidechain": True} for line in plain(n)],
    "another entrypoint": lambda n: [line | {"entrypoint": "sdk-cli"} for line in plain(n)],
    "a second process": lambda n: [call(n, parentUuid="before"), result(n)],
    "a later repeat": lambda n: [user("Go on."), *ODD["a repeat"](n)],
    "a repeat": lambda n: [line | {"at": 10 * (n - 3) + at} for at, line in enumerate(plain(n - 3))],
}


def transcript(makers):
    lines = []
    for name, make in enumerate([lambda n: [{"type": "system", "uuid": "before"}, user("Go.")], *makers], 4):
        for at, line in enumerate(make(name)):
            stamp = datetime.fromtimestamp(BEGAN + line.get("at", 10 * name + at), UTC).isoformat()
            lines.append({"uuid": f"{name}.{at}", "timestamp": stamp, "entrypoint": "cli"} | line)
    return [(number, json.dumps(line).encode()) for number, line in enumerate(lines, 1)]


def outcome(lines, *, is_summed_up, subagent):
    broken = []
    reader = TranscriptReader(broken.append, subagent=subagent)
    if is_summed_up:
        found = reader.read_many(lines, "file", 0.0)
    else:
        found = [each for number, line in lines for each in reader.read(line, "file", number, 0.0)]
    ledger = Ledger(2, PlannedInheritance("s", Plan(), linked=()), declared=lambda agent_id: ())
    for each in found:
        ledger.add_to_agent("a", each, 0.0) if subagent else ledger.add(each, 0.0)
    turns = [turn for owner in (*ledger.logs, *ledger.agents.values()) for turn in owner.turns]
    tasks = [task.launch for log in ledger.logs for task in log.tasks]
    return [asdict(turn) for turn in turns], tasks, ledger.cost_usd, broken


def assert_is_same(makers, subagent):
    lines = transcript(makers)
    assert outcome(lines, is_summed_up=True, subagent=subagent) == outcome(lines, is_summed_up=False, subagent=subagent)


def test_only_the_first_and_the_last_step_are_read_in_full():
    lines = transcript([plain, ODD["a remark"], ODD["two calls"], ODD["other lines"], ODD["thinking"], plain])
    found = TranscriptReader(pytest.fail, subagent=False).read_many(lines, "file", 0.0)
    assert [type(each).__name__ for each in found] == [
        "Prompt",
        "Reply",
        "ToolResult",
        "Routine",
        "Reply",
        "ToolResult",
    ]
    assert [len(each.steps) for each in found if isinstance(each, Routine)] == [3]


@pytest.mark.parametrize("subagent", [False, True], ids=["session", "subagent"])
@pytest.mark.parametrize("odd", ODD)
def test_nothing_is_lost_in_the_midst_of_routine(odd, subagent):
    assert_is_same([*[plain] * 5, ODD[odd], plain, plain, ODD["a notice"], *[plain] * 3], subagent)


@settings(max_examples=150)
@given(st.lists(st.just(plain) | st.just(plain) | st.sampled_from(list(ODD.values())), max_size=16), st.booleans())
def test_nor_in_any_mixture(makers, subagent):
    assert_is_same(makers, subagent)


def work(agent, steps):
    for _ in range(steps):
        agent.call()
        agent.tool_result()


async def test_a_verdict_that_was_told_in_the_midst_of_routine_still_ends_its_run(rig):
    await rig.restart()
    session = rig.claude.start()
    session.prompt()
    agent = session.spawn()
    work(agent, 4)
    await rig.step(1)
    await rig.close()
    session.kill()
    session.record.unlink()
    await rig.restart()
    work(agent, 4)
    agent.answer("Done after all.")
    await rig.restart()
    assert [(event.run, event.outcome, event.usage.output_tokens) for event in rig.of("subagent.completed")] == [
        (1, "lost", 4 * 80),
        (2, "success", 5 * 80),
    ]


async def test_a_file_that_is_replaced_counts_no_step_twice(rig):
    agent = (await rig.working()).spawn()
    work(agent, 4)
    await rig.step(1)
    work(agent, 4)
    lines = lines_of(agent.transcript)
    agent.transcript.write_bytes(b"")
    for line in lines:
        append(agent.transcript, line | {"rewritten": True})
    agent.answer("Done.")
    assert (await rig.verdict_after(0)).usage.output_tokens == 9 * 80
