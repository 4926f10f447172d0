"""No event can stop the daemon, or give a reader a line that is not JSON."""

import contextlib
import functools
import json
import math
import sqlite3

import pytest

from subwatch import Journal
from subwatch.daemon.storable import DEEPEST
from subwatch.events import OpenCall
from tests.cli.made import blocked, completed, settled


def nested(depth):
    return functools.reduce(lambda inner, _: [inner], range(depth), 1)


def strictly(line):
    return json.loads(line, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ({"a": [math.inf, -math.inf, math.nan, "NaN"]}, {"a": [None, None, None, "NaN"]}),
        (nested(DEEPEST), nested(DEEPEST)),
        (nested(DEEPEST + 1), None),
        (nested(5000), None),
    ],
    ids=["not finite", "deep", "too deep", "deeper than the stack"],
)
async def test_a_models_json_is_stored_so_that_it_can_be_read(tmp_path, given, kept):
    with Journal(tmp_path) as journal:
        stored = await journal.append([settled(id="1", structured=given)])
        stored += await journal.append([blocked(OpenCall(tool="Bash", input=given))])
        assert journal.read(0) == stored
    assert (stored[0].structured, stored[1].calls[0].input) == (kept, kept)


async def test_an_event_that_could_not_be_read_back_is_stored_as_a_warning(tmp_path):
    with Journal(tmp_path) as journal:
        stored = await journal.append([settled(id="1", outcome="fine"), settled(id="2")])
        assert journal.read(0) == stored
    assert [(event.seq, event.type) for event in stored] == [(1, "watcher.warning"), (2, "session.settled")]


@pytest.mark.parametrize(
    ("value", "kind"),
    [("[Infinity]", "subagent.completed"), ("[" * 200_000 + "NaN" + "]" * 200_000, "watcher.warning")],
    ids=["not finite", "unreadable"],
)
async def test_a_journal_that_already_holds_one_opens_and_works(program, value, kind):
    with Journal(program.state) as journal:
        journal.cursor("exec")
        await journal.append([completed(id="1", structured="HERE"), completed(id="2")])
    with contextlib.closing(sqlite3.connect(journal.path)) as db, db:
        db.execute("UPDATE events SET json = replace(json, '\"HERE\"', ?)", (value,))
    printed = [strictly(line) for line in program.call("events").stdout.splitlines()]
    assert [(event["seq"], event["type"]) for event in printed] == [(1, kind), (2, "subagent.completed")]
    with Journal(program.state) as journal:
        assert [strictly(event.to_json()) for event in journal.read(0)] == printed
        assert journal.of_session(printed[1]["session_id"])[-1].id == "2"
