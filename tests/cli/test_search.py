"""`events` finds the same with the journal's search indexes as by reading every event, and reads far fewer."""

import contextlib
import random
import sqlite3

import pytest

from subwatch import CursorPruned, events
from subwatch.daemon.search import DEFINITIONS, Search
from subwatch.daemon.store import FILE, Store
from tests.cli.made import completed, event, settled
from tests.cli.test_events import chosen, store

IDS = ["CAFE0000-0000", "cafe0000-1111", "5e551011-0000", "77770000-0000"]
NAMES = ["shop", "shop 2", "77", "half \ud83d", None]
TARGETS = ["shop", "77", "78", "cafe", "cafe0000-1", "job", "a1", "toolu_1", "half \ud83d", "nobody"]


def sql(program, script):
    with contextlib.closing(sqlite3.connect(program.state / FILE)) as journal:
        journal.executescript(script)


def any_event(chance):
    who = {
        "session_id": chance.choice(IDS),
        "name": chance.choice(NAMES),
        "key": chance.choice(["job", None, None, None]),
        "pid": chance.choice([77, 78, 79, 80, None]),
    }
    outcome = chance.choice(["success", "lost"])
    run = {"agent_id": f"a{chance.randrange(3)}", "tool_use_id": f"toolu_{chance.randrange(9)}"}
    return chance.choice(
        [
            event(events.SessionStarted, status="idle", reason=None, **who),
            event(events.SessionEnded, **who),
            settled(outcome=outcome, **who),
            completed(outcome=outcome, **run, **who),
            completed(outcome=outcome, **run, **who),
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_indexes_change_no_answer(program, seed):
    chance = random.Random(seed)
    store(program, *(any_event(chance) for _ in range(80)))
    filters = [[target] for target in TARGETS] + [["--outcome=lost"], ["--type=*.ended"], ["shop", "--outcome=lost"]]
    questions = [[*each, f"--since={since}"] for each in filters for since in (0, 30, 70)]
    searched = [chosen(program, *question) for question in questions]
    sql(program, "".join(f"DROP INDEX {name};" for name in DEFINITIONS))
    assert searched == [chosen(program, *question) for question in questions]
    assert sum(map(bool, searched)) > len(questions) / 2


def test_a_search_passes_over_other_sessions_and_the_targets_own_past(program):
    other = {"session_id": IDS[0], "name": "billing", "pid": 77}
    store(program, *[completed(), settled(outcome="lost", **other)] * 50)
    with Store(program.state) as journal:
        search = Search(journal.rows, 96)
        assert search.about("shop") == {95, 97, 99}
        assert search.of_kinds(lambda kind, outcome: outcome == "lost") == {98, 100}


def test_every_query_of_a_search_uses_an_index(program):
    store(program, completed(key="shop", agent_id="shop", tool_use_id="shop"))
    with Store(program.state) as journal:
        steps = []

        def rows(query, *values):
            steps.extend(step for *_, step in journal.rows(f"EXPLAIN QUERY PLAN {query}", *values))
            return journal.rows(query, *values)

        search = Search(rows, 0)
        assert search.about("shop") == search.about("4293") == search.about("5e55") == {1}
        assert search.of_kinds(lambda kind, outcome: True) == {1}
    slow = [step for step in steps if "TEMP B-TREE" in step or "rowid>" in step or "rowid<" in step]
    assert [step for step in slow if "INDEX" not in step] == []
    assert {step for step in steps if step.startswith("SCAN events")} <= {
        "SCAN events USING INDEX search_not_json",
        "SCAN events USING COVERING INDEX search_not_json",
    }


def test_an_event_that_sqlite_cannot_parse_is_found_too(program):
    store(program, completed(structured=123456789, outcome="lost"), settled(name="billing", pid=77))
    sql(program, "UPDATE events SET json = replace(json, ':123456789', ':Infinity')")
    assert chosen(program, "shop") == chosen(program, "--outcome=lost") == [1]


def test_events_that_are_pruned_after_the_search_are_not_passed_over_in_silence(program):
    store(program, settled(), settled())
    sql(program, "UPDATE pruned SET seq = 1; DELETE FROM events WHERE seq = 1")
    with Store(program.state) as journal, pytest.raises(CursorPruned):
        list(journal.pick([1, 2]))
