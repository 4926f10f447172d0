"""What other processes ask of a journal."""

import pytest

from subwatch import Journal
from subwatch.daemon.store import Store
from subwatch.events import SessionEnded, moment

NOW = 1_800_000_000


def ended(number, session_id, **fields):
    who = {"key": None, "name": None, "cwd": None, "entrypoint": None, "claude_dir": "/", "pid": None} | fields
    return SessionEnded(id=str(number), time=moment(NOW + number), session_id=session_id, **who)


EVENTS = [
    ended(10, "a", name="shop", pid=7),
    ended(30, "b", name="7"),
    ended(20, "c", name="shop"),
    ended(40, "a", name="shop", pid=8),
    ended(40.5, "d", name="job \U0001f600"),
]


@pytest.fixture
def store(tmp_path):
    with Journal(tmp_path) as journal, Store(tmp_path) as store:
        journal._append(EVENTS, {"key/a": 1, "key0": 2, "key/b": 3})
        yield store


@pytest.mark.parametrize(("seconds", "seq"), [(0, 0), (10, 0), (15, 1), (25, 1), (35, 3), (41, 5)])
def test_the_cursor_for_a_time_misses_nothing_since(store, seconds, seq):
    assert store.seq_before(moment(NOW + seconds)) == seq


def test_the_events_of_one_session(store):
    assert [event.seq for event in store.of_session("a")] == [1, 4]


def test_notes_by_the_start_of_their_name(store):
    assert store.notes("key/") == [1, 3]


@pytest.mark.parametrize(
    ("field", "value", "found"),
    [
        ("name", "shop", [4, 3]),
        ("name", "7", [2]),
        ("pid", 7, [1]),
        ("name", "job \U0001f600", [5]),
        ("name", "\udcff' OR 1", []),
        ("pid", 10**30, []),
    ],
)
def test_the_last_sessions_with_a_name_or_pid(store, field, value, found):
    assert [event.seq for event in store.last_sessions(field, value)] == found


@pytest.mark.parametrize(
    ("ask", "index"),
    [
        (lambda store: store.seq_before(moment(NOW)), "events_by_time"),
        (lambda store: store.of_session("a"), "events_by_session"),
        (lambda store: store.of_agent("a"), "events_by_agent"),
        (lambda store: store.last_sessions("name", "shop"), "ends_by_name"),
        (lambda store: store.last_sessions("pid", 7), "ends_by_pid"),
    ],
)
def test_no_question_reads_the_whole_journal(store, monkeypatch, ask, index):
    plans, rows = [], store.rows

    def explained(query, *values):
        plans.extend(step for *_, step in rows(f"EXPLAIN QUERY PLAN {query}", *values))
        return rows(query, *values)

    monkeypatch.setattr(store, "rows", explained)
    ask(store)
    assert any(step.startswith("SEARCH") and index in step for step in plans), plans
