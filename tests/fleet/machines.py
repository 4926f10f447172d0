"""Machines with real daemons, and entries that are made by hand."""

import asyncio
import contextlib
import itertools
import json
import subprocess
import sys
import time

from subwatch import SessionEnded, SessionSettled, SessionStarted, SessionStatus, Tally, WaitTimeout
from subwatch.events import moment
from tests.cli.program import Program

STREAM = "subwatch:events"
SESSION = "5e551011-9c1d-4f6a-8b1e-3d2a7c40f9b2"
_ids = itertools.count()


class Machine(Program):
    def __init__(self, folder, stack, url):
        folder.mkdir()
        super().__init__(folder, stack)
        self._arguments = ("--publish", url, "--machine", folder.name)
        self.boot()

    def boot(self):
        self.running = self.daemon(*self._arguments)

    def stop(self):
        self.running.process.terminate()
        assert self.running.process.wait() == 0


def ask(server, command, *arguments):
    argv = [sys.executable, "-m", "subwatch", command, "--from", server.url, *arguments]
    return subprocess.run(argv, capture_output=True, encoding="utf-8", timeout=60)


def printed(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


async def shown(fleet, condition):
    """The first snapshot that meets the condition."""
    async with contextlib.aclosing(fleet.snapshots()) as snapshots:
        async for snapshot in snapshots:
            if condition(snapshot):
                return snapshot
    raise AssertionError("the fleet has closed")


async def with_status(fleet, *statuses):
    return await shown(fleet, lambda snapshot: tuple(each.status for each in snapshot.sessions) == statuses)


async def begun(fleet, *targets, **options):
    """A wait that has read all that is there, and goes on."""
    has_read = asyncio.Event()
    waiting = asyncio.create_task(fleet.wait(*targets, progress=lambda *_: has_read.set(), **options))
    waiting.add_done_callback(lambda _: has_read.set())
    await has_read.wait()
    assert not waiting.done(), waiting.result()
    return waiting


async def standing(fleet, target, **options):
    try:
        [event] = await fleet.wait(target, timeout=0, **options)
    except WaitTimeout as timeout:
        return timeout.pending[target]
    raise AssertionError(f"it has finished: {event}")


def _common(at, fields):
    who = {"session_id": SESSION, "key": None, "name": "shop", "cwd": "/src", "entrypoint": "cli", "pid": 7}
    return {"id": f"made-{next(_ids)}", "time": moment(at or time.time()), "claude_dir": "/c"} | who | fields


def started(status="working", at=None, **fields):
    return SessionStarted(**_common(at, fields), status=status, reason=None)


def status(word, at=None, **fields):
    return SessionStatus(**_common(at, fields), status=word, reason=None)


def ended(at=None, **fields):
    return SessionEnded(**_common(at, fields))


def settled(result="Done.", at=None, **fields):
    verdict = {"outcome": "success", "result": result, "error": None, "confirmed": True, "rule": "idle", "evidence": ()}
    return SessionSettled(**_common(at, fields), **verdict, ended_at=moment(at or time.time()), subagents=Tally())


def store(server, *events, machine="old-1", entry_id="*", **more):
    """With no more fields, as version 0.2.0 stores them."""
    with server.client.pipeline() as together:
        for event in events:
            fields = {name: value for name, value in json.loads(event.to_json()).items() if name != "machine"}
            line = json.dumps(fields, separators=(",", ":"))
            entry = {"id": event.id, "type": event.type, "machine": machine, "event": line}
            together.xadd(STREAM, entry | more, id=entry_id)
        together.execute()
