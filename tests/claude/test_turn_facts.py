"""What a turn knows beside its verdict, and lines that only the slower, lenient parser can read."""

import json

import pytest

from subwatch.events import Usage
from subwatch.sources.claude.lines.evidence import Place
from subwatch.sources.claude.lines.transcript import TranscriptReader
from subwatch.sources.claude.rules.turn import Turn
from subwatch.spending import spending_of

AT = 1_790_000_000.0
STAMP = "2026-09-21T14:13:20Z"
SONNET = "claude-sonnet-4-5"
HAIKU = "claude-haiku-4-5"


def turn_of(*lines):
    reader = TranscriptReader(pytest.fail, subagent=True)
    place = Place("file", 0, AT)
    turn = Turn(first=place, last=place, seen=0)
    for number, line in enumerate(lines):
        for evidence in reader.read(line, "file", number, AT):
            turn.add(evidence, 0)
    return turn


def user(content, **fields):
    return json.dumps({"type": "user", "timestamp": STAMP, "message": {"content": content}, **fields}).encode()


def reply(id="one", model=SONNET, text="Done.", branch="main", **usage):
    message = {"id": id, "model": model, "content": [{"type": "text", "text": text}], "usage": usage}
    line = {"parentUuid": None, "type": "assistant", "timestamp": STAMP, "message": message, "gitBranch": branch}
    return json.dumps(line, separators=(",", ":")).encode()


def price(model, *counts, **options):
    return spending_of(model, Usage(*counts), at=AT, **options).cost_usd


def test_each_reply_is_priced_by_its_own_model_size_and_kind_of_cache():
    hour = {"ephemeral_1h_input_tokens": 600}
    turn = turn_of(
        reply("one", input_tokens=150_000),
        reply("two", input_tokens=150_000),
        reply("three", HAIKU, cache_creation_input_tokens=1000, cache_creation=hour),
    )
    expected = 2 * price(SONNET, 150_000) + price(HAIKU, 0, 0, 1000, hour_cache_tokens=600)
    assert turn.spending == (Usage(300_000, 0, 1000), pytest.approx(expected))


def test_an_advisor_is_priced_as_its_own_model_and_is_no_part_of_the_context():
    requests = [
        {"type": "message", "input_tokens": 100},
        {"type": "advisor_message", "input_tokens": 9000, "model": HAIKU},
        {"type": "message", "input_tokens": 20, "cache_read_input_tokens": 100},
    ]
    turn = turn_of(reply(input_tokens=120, cache_read_input_tokens=100, iterations=requests))
    assert turn.spending.cost_usd == pytest.approx(price(SONNET, 120, 0, 0, 100) + price(HAIKU, 9000))
    assert turn.context_tokens == 120


def test_one_model_with_no_price_leaves_the_sum_unknown():
    assert turn_of(reply("one", "homemade", input_tokens=1), reply("two", input_tokens=1)).spending.cost_usd is None


def test_a_joined_turn_has_the_sum_and_the_latest_facts_and_leaves_its_parts_alone():
    first = turn_of(user("Find it."), reply(input_tokens=10, cache_read_input_tokens=5))
    second = turn_of(user("And this.", gitBranch="fix", origin={"kind": "human"}))
    joined = second.joined_to(first)
    assert (joined.prompt, joined.branch, joined.context_tokens) == ("Find it.", "fix", 15)
    assert (joined.spending, second.usage) == (first.spending, Usage())


@pytest.mark.parametrize(
    "lines",
    [
        [user("Find it.")],
        [user('<teammate-message teammate_id="lead">\nFind it.\n</teammate-message>')],
        [user("Base directory for this skill: /skills/find\n\nFind it.", isMeta=True)],
        [user("The coordinator sent a message:\nFind it.", isMeta=True, origin={"kind": "coordinator"})],
        [
            user("[Workflow harness — user request] Go."),
            user("[Workflow harness — computed task] It follows:\n  Find it."),
        ],
        [
            user(
                [
                    {"type": "tool_result", "tool_use_id": "call", "content": "Fork started."},
                    {"type": "text", "text": "<fork-boilerplate></fork-boilerplate>\n\nYour directive: Find it."},
                ]
            )
        ],
    ],
)
def test_a_subagents_prompt_is_its_task_without_the_frame(lines):
    assert turn_of(*lines, user("Stop hook feedback: No.", isMeta=True)).prompt == "Find it."


def test_a_long_task_is_cut():
    assert turn_of(user("x" * 999)).prompt == "x" * 200


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (reply(text="Half \ud83d", output_tokens=7), "Half \ufffd"),
        (reply(output_tokens=7).replace(b"Done.", b"Bad \xff"), "Bad \ufffd"),
        (reply(output_tokens=7, input_tokens="many", iterations=3, cache_creation=[]), "Done."),
        (reply(output_tokens=7, input_tokens=-1, branch=5, id={}), "Done."),
        (reply(text="Torn")[:-40] + reply(output_tokens=7), "Done."),
    ],
    ids=["half an emoji", "no UTF-8", "odd usage", "odd fields", "glued"],
)
def test_an_odd_line_is_still_read(line, said):
    turn = turn_of(line)
    assert (turn.last_said, turn.usage) == (said, Usage(0, 7))
