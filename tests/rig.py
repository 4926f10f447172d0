"""A real watcher on a simulated Claude folder, with a clock that tests step."""

import asyncio
import contextlib
import json
import time

from subwatch import Journal, Watcher
from subwatch.testing import ManualClock, SimulatedClaude

A_DAY = 86400


class TriggeredClock(ManualClock):
    """With `looks` off, advancing runs only the watcher's own timers."""

    looks = True

    async def _catch_up(self, *, look):
        await super()._catch_up(look=look and self.looks)


class Rig:
    def __init__(self, tmp_path):
        self.folder, self.state = tmp_path / "claude", tmp_path / "state"
        self.clock = TriggeredClock()
        self.claude = SimulatedClaude(self.folder, clock=self.clock)
        self.events = []
        self._stack = contextlib.AsyncExitStack()

    async def open(self, *, journal=False, **options):
        self.clock.jump(0.01)
        if journal:
            self.journal = options["journal"] = self._stack.enter_context(Journal(self.state))
        watcher = Watcher(self.folder, clock=self.clock, **options)
        self._stack.push_async_callback(lambda: self._collecting)
        self.watcher = await self._stack.enter_async_context(watcher)
        self._collecting = asyncio.create_task(self._collect(watcher.events()))
        await self.step()
        return watcher

    async def _collect(self, events):
        async for event in events:
            self.events.append(event)

    async def close(self):
        await self._stack.aclose()

    async def restart(self):
        """Open a watcher on the journal, in place of any that is open, and let it catch up."""
        await self.close()
        await self.open(journal=True)
        await self.step(3)

    async def turn(self, session, answer):
        session.prompt()
        session.answer(answer)
        await self.step(3)

    async def working(self, **options):
        """Open the watcher, and start a session that has been prompted."""
        await self.open()
        session = self.claude.start(**options)
        session.prompt()
        await self.step()
        return session

    async def delegating(self, **options):
        """Start a session that has ended its turn, with a subagent at work in the background."""
        session = self.claude.start(**options)
        session.prompt()
        agent = session.spawn()
        session.answer("Started.")
        await self.step(3)
        return session, agent

    async def step(self, seconds=0):
        await self.clock.advance(seconds)

    async def task(self, coroutine):
        """Start a wait, and let it get as far as it can with no time passing."""
        task = asyncio.ensure_future(coroutine)
        for _ in range(4):
            await self.step()
        return task

    async def soon(self, coroutine, seconds=0):
        task = await self.task(coroutine)
        await self.step(seconds)
        assert task.done(), "still waiting"
        return task.result()

    def of(self, kind):
        return [event for event in self.events if event.type == kind]

    @property
    def types(self):
        return [event.type for event in self.events if event.type != "session.status"]

    @property
    def verdicts(self):
        return [(event.outcome, event.result) for event in self.of("subagent.completed")]

    @property
    def settled(self):
        return [(event.outcome, event.result) for event in self.of("session.settled")]

    @property
    def statuses(self):
        return [event.status for event in self.of("session.status")]

    @property
    def warnings(self):
        return [event.kind for event in self.of("watcher.warning")]

    async def verdict_after(self, seconds, kind="subagent.completed"):
        """The one verdict that comes in just that time, and not before."""
        before = len(self.of(kind))
        if seconds:
            await self.step(seconds - 0.01)
            assert len(self.of(kind)) == before, "it came early"
        await self.step(0.01 if seconds else 0)
        [event] = self.of(kind)[before:]
        return event


def is_waiting(task):
    """Also ends the wait."""
    return task.cancel()


def edit_json(path, **changes):
    """Set fields of a JSON file; `...` removes one."""
    fields = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({name: value for name, value in fields.items() if value is not ...}))


def append(path, data):
    with path.open("ab") as file:
        file.write(data if isinstance(data, bytes) else json.dumps(data).encode() + b"\n")


def lines_of(path):
    return [json.loads(line) for line in path.read_bytes().split(b"\n") if line]


@contextlib.contextmanager
def withheld(path):
    """Hold back what is written to a file. Yields the function that lets it land."""
    before, held = path.read_bytes(), []
    yield lambda: append(path, held[0])
    held.append(path.read_bytes()[len(before) :])
    path.write_bytes(before)


@contextlib.contextmanager
def no_flag(subagent):
    """As in CLI versions that write no flag in the meta file."""
    yield
    edit_json(subagent.transcript.with_suffix(".meta.json"), finished=..., stoppedByUser=...)


def eventually(condition, what="a condition"):
    deadline = time.monotonic() + 30
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return found


async def until(condition):
    while not (found := condition()):
        await asyncio.sleep(0.005)
    return found
