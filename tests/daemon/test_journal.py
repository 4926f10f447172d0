import asyncio
import contextlib
import os
import shutil
import sqlite3
import stat
from pathlib import Path

import pytest

from subwatch import CursorPruned, Journal, JournalError
from subwatch.daemon import lock, store, upkeep
from subwatch.events import event_id, warning
from tests.rig import A_DAY, until
from tests.systems import needs_posix, spelt

NOW = 1_800_000_000


def note(text, days_ago=0):
    return warning("test", text, "", NOW - days_ago * A_DAY)


def sql(journal_path, script):
    with contextlib.closing(sqlite3.connect(journal_path)) as db:
        db.executescript(script)


async def test_events_get_a_rising_seq_and_a_fact_is_stored_once(tmp_path):
    with Journal(tmp_path) as journal:
        stored = await journal.append([note("one"), note("two")])
    with Journal(tmp_path) as journal:
        stored += await journal.append([note("two"), note("three")])
        assert [(event.seq, event.message) for event in stored] == [(1, "one"), (2, "two"), (3, "three")]
        assert journal.read(1) == stored[1:]
        with pytest.raises(JournalError, match="past this journal's last event"):
            journal.read(4)


async def test_an_event_is_committed_before_anyone_is_told(rig, monkeypatch):
    await rig.open(journal=True)
    told_early = []

    async def append(events, notes, real=rig.journal.append):
        await rig_turns()
        told_early.extend({event.id for event in events} & {event.id for event in rig.events})
        return await real(events, notes)

    async def rig_turns():
        for _ in range(5):
            await asyncio.sleep(0)

    monkeypatch.setattr(rig.journal, "append", append)
    rig.claude.start()
    await rig.step()
    assert (rig.types, told_early) == (["watcher.ready", "session.started"], [])


@needs_posix("file modes")
async def test_it_is_private(tmp_path):
    with Journal(tmp_path / "state") as journal:
        await journal.append([note("one")])
        modes = {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "state").iterdir()}
    assert (stat.S_IMODE((tmp_path / "state").stat().st_mode), modes) == (0o700, {0o600})


def _overwrite_a_page(path):
    data = path.read_bytes()
    path.write_bytes(data[:4096] + b"\xff" * 4096 + data[8192:])


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path: sql(path, "PRAGMA user_version = 2"), "has format 2"),
        (lambda path: sql(path, "PRAGMA application_id = 0; PRAGMA user_version = 0"), "not a subwatch journal"),
        (lambda path: path.write_bytes(b"something else" * 100), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
        (_overwrite_a_page, "damaged"),
    ],
    ids=["newer", "foreign", "garbage", "cut off", "bad page"],
)
async def test_a_newer_or_damaged_journal_is_refused_and_left_as_it_is(tmp_path, spoil, words):
    with Journal(tmp_path) as journal:
        await journal.append([note("one")])
    spoil(journal.path)
    before = journal.path.read_bytes()
    for _ in range(2):  # The refusal lets the lock go.
        with pytest.raises(JournalError, match=words):
            Journal(tmp_path)
    assert journal.path.read_bytes() == before


async def test_a_stored_cursor_holds_its_events_until_it_is_forgotten(program):
    with Journal(program.state) as journal:
        journal.cursor("host")
        await journal.append([note(str(days), days) for days in (50, 45, 40, 29)])
        await journal.advance("host", 2)
    with Journal(program.state) as journal:  # Nobody has named the cursor yet.
        await journal.append([note("today")])
        assert [event.message for event in journal.read(2)] == ["40", "29", "today"]
        with pytest.raises(CursorPruned) as pruned:
            journal.read(1)
    assert pruned.value.oldest == 2
    with Journal(program.state) as journal:
        journal.forget("host")
        await journal.append([note("later")])
    assert [event["message"] for event in program.journal()] == ["29", "today", "later"]
    done = program.call("events", "--since", 1)
    assert (done.returncode, done.stdout) == (1, "")
    assert "events 2 to 3 have been pruned" in done.stderr


async def test_an_old_event_is_kept_while_a_younger_one_comes_before_it(tmp_path):
    with Journal(tmp_path) as journal:
        await journal.append([note("one", 40), note("two"), note("the clock was wrong", 400), note("four")])
        assert [event.seq for event in journal.read(1)] == [2, 3, 4]


def size_of(folder):
    return sum(path.stat().st_size for path in folder.glob("journal.*"))


@pytest.mark.parametrize("as_released", [False, True])
@pytest.mark.parametrize(("young", "left"), [(1, [1001, 1]), (600, [*range(1600, 599, -100)])], ids=["few", "many"])
async def test_a_backlog_is_pruned_between_writes_and_the_disk_comes_back(
    tmp_path, monkeypatch, as_released, young, left
):
    with Journal(tmp_path) as journal:
        await journal.append([note(f"{number:<16000}", 40) for number in range(1000)])
        await journal.keep_note("kept", 1)
    if as_released:
        indexes = "".join(f"DROP INDEX {name};" for name in store.INDEXES if name != "events_by_agent")
        sql(journal.path, indexes + "PRAGMA auto_vacuum = NONE; VACUUM")
    before, seen, steps, done = size_of(tmp_path), [], upkeep.steps, []

    def watched_steps(db, expiry):
        for step in steps(db, expiry):
            seen.append(db.execute("SELECT count(*), (SELECT seq FROM pruned) FROM events").fetchone())
            journal._writer.submit(seen.append, "a write")
            yield step
        done.append(True)

    monkeypatch.setattr(upkeep, "SLICE", 100)
    monkeypatch.setattr(upkeep, "steps", watched_steps)
    with Journal(tmp_path) as journal, store.Store(tmp_path) as reader:
        stored = await journal.append([note(f"{number:<3000}") for number in range(young)])
        await until(lambda: done)
        assert size_of(tmp_path) < before / 4
        assert {*store.INDEXES} <= {name for (name,) in reader.rows("SELECT name FROM sqlite_master")}
        assert (journal.read(1000), reader.notes("kept")) == (stored[:200], [1])
        reader.check_integrity()
    assert list(dict.fromkeys(count for count, _ in seen[::2])) == left
    assert {pruned for _, pruned in seen[::2]} == {0, 1000}
    assert set(seen[1::2]) == {"a write"}


def test_a_large_journal_is_not_read_through_at_the_start(tmp_path, monkeypatch):
    Journal(tmp_path).close()
    monkeypatch.setattr("subwatch.daemon.journal.CHECKED_UP_TO", 4096)
    monkeypatch.delattr(store.Store, "check_integrity")
    with Journal(tmp_path) as journal:
        assert journal.last_seq == 0


def test_a_commit_asks_a_mac_to_reach_the_disk(tmp_path):
    with Journal(tmp_path) as journal:
        assert journal._db.execute("PRAGMA fullfsync").fetchone() == (1,)


@pytest.mark.parametrize("deleted", [".", "journal.sqlite", "journal.lock"])
@needs_posix("deleting an open database")
async def test_a_journal_that_was_deleted_is_not_written_into_thin_air(tmp_path, deleted):
    with Journal(state := tmp_path / "state") as journal:
        (shutil.rmtree if deleted == "." else Path.unlink)(state / deleted)
        with pytest.raises(JournalError, match="deleted or replaced"):
            await journal.append([note("one")])


@needs_posix("deleting an open database")
async def test_a_writer_whose_folder_was_deleted_leaves_its_successor_alone(tmp_path):
    first = Journal(state := tmp_path / "state")
    await first.append([note("lost with the folder")])
    shutil.rmtree(state)
    with Journal(state) as second:
        await second.append([note("one")])
        with first, pytest.raises(JournalError, match="deleted or replaced"):
            await first.append([note("two")])
        assert lock.holder(state) == os.getpid()
        with store.Store(state) as reader:
            assert [event.message for event in reader.read(0)] == ["one"]
    assert lock.holder(state) is None


async def test_a_journal_of_format_1_opens_whole(rig):
    """What users have stored must open in every release. If this fails, add a migration; keep the sample."""
    rig.state.mkdir()
    sample = Path(__file__).with_name("format-1.sql").read_text()
    sql(rig.state / store.FILE, sample.replace("@FOLDER@", event_id(spelt(rig.folder))))
    with Journal(rig.state) as journal:
        stored = journal.read(0)
    assert len(stored) == sample.count('INSERT INTO "events"')
    assert len({event.type for event in stored}) == 12
    await rig.open(journal=True)
    assert [(event.type, event.key, event.caught_up) for event in rig.of("session.ended")] == [
        ("session.ended", "job", True)
    ]
    assert rig.journal.cursor("exec") == 2


@needs_posix("flock")
def test_the_lock_is_the_one_that_earlier_releases_take(tmp_path):
    import fcntl

    with open(tmp_path / lock.FILE, "wb", buffering=0) as theirs:
        with Journal(tmp_path), pytest.raises(BlockingIOError):
            fcntl.flock(theirs, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(theirs, fcntl.LOCK_EX | fcntl.LOCK_NB)
        theirs.write(b"4242 17\n")
        with pytest.raises(JournalError, match="pid 4242,"):
            Journal(tmp_path)
