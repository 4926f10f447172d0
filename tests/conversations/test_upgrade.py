"""A daemon that is upgraded in mid-run goes on just as the old one would have. upgrades/record.py made the samples."""

import contextlib
import gzip
import json
import sqlite3
from collections import Counter
from pathlib import Path

import pytest

from subwatch import Ending, Journal
from subwatch.events import event_id
from tests.systems import needs_posix

LAST_EXIT = ("session.ended", "job")


def restore_journal(rig, dump):
    rig.state.mkdir()
    with contextlib.closing(sqlite3.connect(rig.state / "journal.sqlite")) as database:
        database.executescript(
            dump.replace("@FOLDER_ID@", event_id(str(rig.folder))).replace("@FOLDER@", str(rig.folder))
        )


def go_to(rig, moment):
    """Make the clock and the folder what they were then."""
    rig.clock.jump(moment["time"] - rig.clock.wall())
    for name, (modified, text) in moment["files"].items():
        path = rig.folder / name
        if not path.exists() or path.read_text() != text:
            rig.claude.disk.change(path, text.encode(), "rewrite", modified)
    for record in rig.folder.glob("sessions/*.json"):
        if f"sessions/{record.name}" not in moment["files"]:
            rig.claude.disk.remove(record)


@pytest.mark.parametrize("release", ["e0940ed", "16c148b"])
@needs_posix("the older releases, whose samples hold Linux's processes")
async def test_an_older_journal_opens_whole_and_nothing_is_told_twice(rig, release):
    old = json.loads(gzip.decompress(Path(__file__).with_name("upgrades").joinpath(f"{release}.json.gz").read_bytes()))
    restore_journal(rig, old["journal"])
    at_the_upgrade, afterwards = old["moments"]
    go_to(rig, at_the_upgrade)
    with Journal(rig.state) as journal:
        assert [event.id for event in journal.read(0)] == old["stored"]

    await rig.open(journal=True)
    await rig.step(20)
    waiting = await rig.task(rig.watcher.wait("job"))
    go_to(rig, afterwards)
    await rig.step(40)
    assert [event.result for event in waiting.result()] == ["Second stretch."]
    await rig.restart()

    later = rig.journal.read(len(old["stored"]))
    endings = [[event.type, event.id, event.result, event.key] for event in later if isinstance(event, Ending)]
    assert sorted(endings) == sorted(event for event in old["later"] if event[2])
    # The tracked one is in another pid namespace, where the older sample has no totals to show its exit.
    counts = Counter(event.type for event in later if (event.type, getattr(event, "key", None)) != LAST_EXIT)
    old_counts = Counter(kind for kind, _, _, key in old["later"] if (kind, key) != LAST_EXIT)
    for kind in ("session.started", "session.ended", "subagent.started", "watcher.warning"):
        assert (kind, counts[kind]) == (kind, old_counts[kind])
    assert rig.journal.cursor("exec") == 7
    assert rig.journal.set_aside("exec") == dict(old["set_aside"])
