"""Record a release's daemon as it stops in mid-run, and what it tells when it is started again.

    PYTHONPATH=CHECKOUT python tests/conversations/upgrades/record.py COMMIT

It runs on that checkout's code, and writes COMMIT.json.gz. Add one for each release, and never change an old one.
"""

import asyncio
import contextlib
import gzip
import json
import sqlite3
import sys
import tempfile
from pathlib import Path

from subwatch import Journal, Watcher
from subwatch.events import event_id
from subwatch.testing import ManualClock, SimulatedClaude


def files_of(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): [path.stat().st_mtime, path.read_text()] for path in paths}


async def record(folder, state, clock, claude):
    def start(name, **options):
        session = claude.start(name=name, **options)
        session.prompt(f"Work on {name}.")
        return session

    with Journal(state) as journal:
        async with Watcher(folder, clock=clock, journal=journal) as watcher:
            # In another pid namespace, so that it is alive wherever this is played.
            running = claude.start(name="running")
            running._save(pidDomain=f"linux:{'f' * 32}:pid:[1]")
            running.prompt("Work on running.")
            watcher.track("job", session_id=running.session_id)
            exited = start("exited", entrypoint="sdk-cli")
            killed = start("killed")
            midway = start("midway")
            cleared = start("cleared")
            idle = start("idle")
            await clock.advance(1)
            helper = running.spawn("Helper")
            helper.answer("First run.")
            running.answer("First stretch.")
            exited.spawn("Failing").fail()
            exited.answer("It failed.")
            exited.exit()
            killed.spawn("Cut off").call()
            midway.spawn("Early").answer("Early.")
            survivor = cleared.spawn("Survivor")
            cleared.answer("Started.")
            idle.fail()
            await clock.advance(5)
            killed.kill()
            cleared.clear()
            running.prompt("Once more.")
            helper.resume()
            running.answer("Started.")
            await clock.advance(5)
        await journal.advance("exec", 7)
        if hasattr(journal, "set_aside"):
            await journal.keep_note("retry/exec/5", {"seq": 5, "failures": 4})
        stored = journal.read(0)
        set_aside = journal.set_aside("exec") if hasattr(journal, "set_aside") else {}
    with contextlib.closing(sqlite3.connect(state / "journal.sqlite")) as database:
        names = ("application_id", "user_version")
        pragmas = [f"PRAGMA {name} = {database.execute(f'PRAGMA {name}').fetchone()[0]};" for name in names]
        dump = "\n".join([*pragmas, *database.iterdump()])

    await clock.advance(5)
    midway.answer("Finished unseen.")
    midway.exit()
    survivor.answer("Survived.")
    cleared.answer("Finished after a clear.")
    cleared.exit()
    idle.exit()
    unseen = start("unseen", entrypoint="sdk-cli")
    unseen.answer("Came and went.")
    unseen.exit()
    await clock.advance(5)

    moments = [{"time": clock.wall(), "files": files_of(folder)}]
    with Journal(state) as journal:
        async with Watcher(folder, clock=clock, journal=journal):
            await clock.advance(20)
            helper.answer("Second run.")
            running.answer("Second stretch.")
            running.exit()
            moments.append({"time": clock.wall(), "files": files_of(folder)})
            await clock.advance(20)
        later = journal.read(len(stored))
    return {
        "journal": dump.replace(event_id(str(folder)), "@FOLDER_ID@").replace(str(folder), "@FOLDER@"),
        "stored": [event.id for event in stored],
        "set_aside": list(set_aside.items()),
        "moments": moments,
        "later": [
            [event.type, event.id, getattr(event, "result", None), getattr(event, "key", None)] for event in later
        ],
    }


if __name__ == "__main__":
    clock = ManualClock()
    with tempfile.TemporaryDirectory() as root, SimulatedClaude(Path(root, "claude"), clock=clock) as claude:
        recording = asyncio.run(record(claude.folder, Path(root, "state"), clock, claude))
    Path(__file__).with_name(f"{sys.argv[1]}.json.gz").write_bytes(gzip.compress(json.dumps(recording).encode()))
