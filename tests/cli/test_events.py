"""`events`, `schema`, and the Node program that uses them."""

import asyncio
import dataclasses
import json
import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import get_args

import jsonschema
import pytest
from click.testing import CliRunner

from subwatch import Journal, events
from subwatch.cli import main
from tests.cli.made import NOW, WHO, blocked, completed, event, settled, snapshot, terminal
from tests.rig import eventually
from tests.systems import needs_posix

OTHER = {"session_id": "cafe0000-0000-4000-8000-000000000000", "name": "billing", "pid": 77, "key": "job-2"}
CLEARED = {"session_id": "c1ea7ed0-0000-4000-8000-000000000000", "name": None}
STORY = [
    event(events.SessionStarted, status="working", reason=None),
    completed(),
    settled(outcome="error", error=events.Error("rate_limit", resets_at=NOW), **OTHER),
    blocked(events.OpenCall(tool="Bash", input={"command": "ls"})),
    completed(run=2, tool_use_id="toolu_2", outcome="lost"),
    settled(structured={"ok": [1]}, **CLEARED),
    event(events.SessionEnded, **CLEARED),
    event(events.SessionStarted, status="idle", reason=None, session_id="5e0000", name="a stranger with its pid"),
]


def store(program, *new):
    with Journal(program.state) as journal:
        numbered = [dataclasses.replace(one, id=str(journal.last_seq + index)) for index, one in enumerate(new)]
        asyncio.run(journal.append(numbered, {}))


def ask(program, *arguments):
    return CliRunner().invoke(main, program.argv("events", *arguments)[3:])


def chosen(program, *arguments):
    done = ask(program, *arguments)
    assert done.exit_code == 0, done.output
    return [json.loads(line)["seq"] for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    ("arguments", "seqs"),
    [
        ("--since 6", [7, 8]),
        ("--type *.completed --type *.ended", [2, 5, 7]),
        ("--outcome error --outcome lost", [3, 5]),
        ("--outcome error --type session.settled --type session.blocked", [3, 4]),
        ("a1", [2, 5]),
        ("toolu_1", [2, 5]),
        ("billing a1", [2, 3, 5]),
        ("job-2", [3]),
        ("77", [3]),
        ("CAFE", [3]),
        ("caf", []),
        ("--session ca", [3]),
        ("--session billing", [3]),
        (WHO["session_id"].upper(), [1, 2, 4, 5, 6, 7]),
        ("shop --since 5", [6, 7]),
    ],
)
def test_filters(program, arguments, seqs):
    store(program, *STORY)
    assert chosen(program, *arguments.split()) == seqs


def test_since_takes_a_time(program):
    store(program, *(settled(time=datetime.now(UTC) - timedelta(hours=hours)) for hours in (50, 20, 2)))
    assert [chosen(program, "--since", since) for since in ("7d", "1d", "3h", "30m")] == [[1, 2, 3], [2, 3], [3], []]


@pytest.mark.parametrize("arguments", [[""], ["--since", "soon"], ["--since", "2999-01-01"], ["--outcome", "fine"]])
def test_wrong_usage_is_refused(program, arguments):
    assert ask(program, *arguments).exit_code == 2


def test_what_is_not_there_is_said(program):
    missing = ask(program)
    assert (missing.exit_code, "no journal" in missing.stderr) == (1, True)
    store(program, *STORY)
    assert program.on_terminal("events", "shpo") == ["The journal has no event about shpo."]
    past_the_end = ask(program, "shop", "--since", 9)
    assert (past_the_end.exit_code, "past this journal's last event" in past_the_end.stderr) == (1, True)


def test_a_terminal_gets_words_under_their_date(program):
    store(program, *STORY[:2])
    assert program.on_terminal("events") == [
        "Mon 2026-06-15",
        "12:00:00 claude shop       started in /src/shop, working",
        "12:00:00 claude shop         Review: success after 5s",
    ]
    assert [json.loads(line)["seq"] for line in program.on_terminal("events", "--json")] == [1, 2]


def test_follow_waits_for_the_journal_and_for_its_events(program):
    follower = program.start("events", "--follow", "--type", "session.started")
    program.daemon()
    session = program.working()
    assert json.loads(follower.stdout.readline())["pid"] == session.pid


@needs_posix("moving an open database")
def test_follow_goes_on_with_a_journal_that_replaces_the_old_one(program):
    store(program, *STORY[:2])
    follower = program.start("events", "--follow", "--since", 1)
    assert json.loads(follower.stdout.readline())["seq"] == 2
    program.state.rename(program.scratch / "aside")
    store(program, STORY[2])
    assert json.loads(follower.stdout.readline())["name"] == "billing"
    assert "was replaced" in follower.stderr.readline()


class TestSchema:
    @pytest.fixture
    def validator(self):
        schema = json.loads(CliRunner().invoke(main, ["schema"]).stdout)
        jsonschema.Draft202012Validator.check_schema(schema)
        return jsonschema.Draft202012Validator(schema)

    def test_it_has_every_type_and_field(self, validator):
        for kind in get_args(events.Event):
            assert {"$ref": f"#/$defs/{kind.__name__}"} in validator.schema["oneOf"]
            described = validator.schema["$defs"][kind.__name__]["properties"]
            assert set(described) == {field.name for field in dataclasses.fields(kind)}

    def test_events_fit_it(self, validator, program):
        daemon = program.daemon()
        session = program.working()
        session.spawn().fail()
        session.kill()
        daemon.expect("session.ended")
        for one in (*daemon.events, *(json.loads(made.to_json()) for made in STORY)):
            validator.validate(one)

    def test_snapshots_fit_it_and_are_no_events(self, validator, program):
        program.working().answer()
        session = program.working()
        session.spawn().spawn().ask_permission("Bash", command="ls")
        listed = json.loads(program.call("list", "--json").stdout)
        validator.validate(listed)
        validator.validate(json.loads(events.to_json(snapshot(terminals=(terminal(1),)))))
        assert not validator.evolve(schema={"$ref": "#/$defs/Event"}).is_valid(listed)
        listed["sessions"][0]["status"] = "fine"
        assert not validator.is_valid(listed)

    @pytest.mark.parametrize(
        ("field", "value"), [("outcome", "fine"), ("type", "session.over"), ("type", ...), ("confirmed", ...)]
    )
    def test_what_is_no_event_does_not(self, validator, field, value):
        wrong = json.loads(completed().to_json()) | {field: value}
        assert not validator.is_valid({name: kept for name, kept in wrong.items() if kept is not ...})


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_the_node_example_goes_on_from_its_cursor(program, tmp_path):
    (tmp_path / "subwatch").write_text(f"#!/bin/sh\nexec '{sys.executable}' -m subwatch \"$@\"\n")
    (tmp_path / "subwatch").chmod(0o755)
    cursor = tmp_path / "cursor"
    command = ["node", Path(__file__).parents[2] / "examples/follow.mjs", cursor, f"--state-dir={program.state}"]
    env = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}

    def follow_to(seq):
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as node:
            try:
                eventually(lambda: cursor.exists() and cursor.read_text() == str(seq))
            finally:
                node.terminate()
            return node.stdout.read().splitlines()

    store(program, *STORY[:2])
    assert follow_to(2) == ['2 subagent.completed "Review" success']
    store(program, *STORY[2:4])
    assert follow_to(4) == ['3 session.settled "billing" error']
