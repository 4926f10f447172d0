"""`Watcher`: subwatch inside a host's event loop."""

import asyncio
import contextlib
import functools
import os
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Self

from subwatch.clock.windows import Windows
from subwatch.errors import SubwatchError, UnknownTarget
from subwatch.events import Event, SessionSettled, warning
from subwatch.loop.attendance import Witnessed
from subwatch.loop.folder import Folder
from subwatch.loop.loop import Loop
from subwatch.marks import make_mark, read_mark
from subwatch.queries import grace, lookup
from subwatch.queries.conditions import Until, WaitCondition
from subwatch.queries.explain import explain
from subwatch.queries.history import HistoryProgress, history
from subwatch.queries.matching import Match
from subwatch.queries.misses import describe_miss
from subwatch.queries.roster import Roster
from subwatch.queries.scoreboard import Progress, Scoreboard
from subwatch.queries.snapshot import snapshot, snapshots
from subwatch.queries.targets import LocalTarget
from subwatch.queries.waits import LocalWait, follow
from subwatch.results.storage import Storage
from subwatch.signals import SignalSource, TerminalBoard
from subwatch.sources.all import folders_meant, source_maker
from subwatch.sources.values import is_id
from subwatch.system.time import Clock
from subwatch.views import Explanation, Snapshot


class Watcher:
    """Watches the CLIs' folders for as long as its `async with` block lasts.

    With no folder named, it watches each CLI's usual one. docs/library.md has the options.
    """

    def __init__(
        self,
        *claude_dirs: str | os.PathLike[str],
        codex_dirs: Sequence[str | os.PathLike[str]] = (),
        journal: Storage | None = None,
        machine: str | None = None,
        only_tracked: bool = False,
        results: bool = True,
        terminals: TerminalBoard | None = None,
        windows: Windows | None = None,
        clock: Clock | None = None,
    ) -> None:
        if isinstance(codex_dirs, str | os.PathLike):
            raise ValueError(f"`codex_dirs` is a list of folders, not {codex_dirs!r}")
        if machine is not None and not (isinstance(machine, str) and machine.strip() and machine.isprintable()):
            raise ValueError(f"a machine's name is one line of text, not {machine!r}")
        folders = folders_meant({"claude": claude_dirs, "codex": codex_dirs})
        self._clock = clock or Clock()
        self._new_loop = functools.partial(
            Loop,
            [source_maker(cli, folder) for cli, folder in folders],
            clock=self._clock,
            windows=windows or Windows(),
            storage=journal or Storage(),
            board=terminals,
            machine=machine or socket.gethostname(),
            only_tracked=only_tracked,
            results=results,
        )
        self._running: Loop | None = None
        self._stack = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        if self._running:
            raise SubwatchError("this Watcher is already open")
        self._running = await self._stack.enter_async_context(_running(self._new_loop()))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._running = None
        await self._stack.aclose()

    @property
    def _loop(self) -> Loop:
        if self._running is None:
            raise SubwatchError("this Watcher is not open; use it in `async with`")
        if self._running.failure:
            raise self._running.failure
        return self._running

    # Events

    def events(self, *, since: int | None = None) -> AsyncIterator[Event]:
        """Every event, until the watcher closes. With a journal, `since` resumes after that `seq`."""
        loop = self._loop
        if since is None:
            return loop.publisher.subscribers.subscribe(lambda: _opening(loop))
        if not loop.publisher.storage.keeps_events:
            raise ValueError("`since` needs a journal: pass one to Watcher")
        loop.publisher.subscribers.forget_first()
        return loop.publisher.stored_events(since)

    def follow(self, session: str | int, *, after: str | None = None) -> AsyncIterator[Event]:
        """One session's events, from the start of its current work until it settles."""
        return follow(self._loop, session, WaitCondition(after=read_mark(after)))

    async def warn(self, kind: str, message: str, remedy: str) -> None:
        """Put a `watcher.warning` of the host's own among the events."""
        self._loop.publisher.add(warning(kind, message, remedy, self._clock.wall()))
        await self._loop.read(())

    async def catch_up(self) -> None:
        """Read everything now, and send the endings of all work that is already over. Call it before you stop."""
        loop = self._loop
        await loop.catch_up()
        await grace.until_judged(loop, lambda: [each for each in loop.followers if grace.is_not_working(each)])

    # Waiting

    def mark(self) -> str:
        """Take this before you send a prompt, and wait `after` it. It is good in any process on this machine."""
        if self._running:
            self._running.note_exits()
        return make_mark(self._clock.wall())

    async def wait(
        self,
        *targets: str | int,
        until: Until = "settled",
        after: str | None = None,
        first: bool = False,
        blocked: bool = False,
        timeout: float | None = None,
        progress: Progress | None = None,
    ) -> list[Event]:
        """The event that ended each target, in the order given. With `first`, return as soon as there is one."""
        condition = WaitCondition(until, read_mark(after), blocked)
        return await LocalWait(self._loop, Scoreboard(targets, first=first, timeout=timeout), condition, progress).run()

    # The host's own knowledge

    def track(self, key: str, *, session_id: str | None = None, pid: int | None = None) -> None:
        """Know a session under `key`, given its id, the pid that the host spawned for it, or both."""
        if not (isinstance(key, str) and key) or (session_id is None and pid is None):
            raise ValueError("track needs a string as its key, and a session_id or a pid")
        if session_id is not None and not (isinstance(session_id, str) and is_id(session_id)):
            raise ValueError(f"{session_id!r} is not a session id")
        if pid is not None and not (isinstance(pid, int) and 0 < pid < 2**31):
            raise ValueError(f"{pid!r} is not a pid")
        loop = self._loop
        known = loop.keys.by_key[key].session_ids if key in loop.keys.by_key else ()
        endings = (each.ended_at.timestamp() for held in known for each in loop.publisher.index.results(held).events)
        last_ended_at = max(endings, default=None)
        loop.keys.track(key, session_id, pid, now=self._clock.wall(), last_ended_at=last_ended_at, known=loop.witnesses)

    def untrack(self, key: str) -> None:
        self._loop.keys.untrack(key)

    async def report_gone(self, session: str | int) -> None:
        """Say that a session's process is gone, where subwatch cannot see that for itself."""
        loop = self._loop
        with LocalTarget(loop, session) as target:
            match = await lookup.find(loop, target)
            if not match and not target.tracked:
                raise await _unknown(loop, target)
            for folder, attendance in _live(loop, match):
                folder.witnesses.lose(attendance.witness, "killed")
            if target.tracked and not target.tracked.ended:
                loop.keys.exit(target.tracked)
            await lookup.read(loop, [target])

    async def attach_terminal(self, session: str | int, scanner: SignalSource) -> Callable[[], None]:
        """Join a scanner's status to a live session's. Returns the function that detaches it."""
        loop = self._loop
        with LocalTarget(loop, session) as target:
            if not (match := await lookup.find(loop, target)):
                raise await _unknown(loop, target)
            if not (live := _live(loop, match)):
                raise UnknownTarget(f"{session} has ended")
            return loop.dispatcher.attach_scanner(*live[-1], scanner)

    # Asking

    async def snapshot(self) -> Snapshot:
        """Each live session and its subagents, read just now."""
        loop = self._loop
        await loop.catch_up()
        await grace.until_judged(loop, lambda: [each for each in loop.followers if grace.was_at_rest(loop, each)])
        return snapshot(loop)

    def snapshots(self) -> AsyncIterator[Snapshot]:
        """A snapshot now, and another after each change, a few a second at most. A slow reader gets the latest."""
        return snapshots(self._loop, self.snapshot)

    async def explain(self, target: str | int) -> Explanation:
        """The evidence on a target, the rule that applies, and what the clock is still waiting for."""
        loop = self._loop
        with LocalTarget(loop, target) as asked:
            if not await lookup.find(loop, asked):
                raise await _unknown(loop, asked)
            await grace.until_judged(loop, lambda: [each for each in asked.holds if grace.has_stopped(loop, each)])
            return explain(loop, asked.match())

    async def history(self, since: datetime, *, progress: HistoryProgress | None = None) -> list[SessionSettled]:
        """Every stretch of work that has ended since then, oldest first, read from the CLI's files."""
        if not isinstance(since, datetime):
            raise ValueError(f"`since` is a datetime, not {since!r}")
        return await history(self._loop, since.astimezone(), progress)


def roster_of(watcher: Watcher) -> Roster:
    """For `subwatch run --publish`, which reports the live sessions. It is no method, since hosts want `snapshot`."""
    return Roster(watcher._loop)


async def _unknown(loop: Loop, target: LocalTarget) -> UnknownTarget:
    return UnknownTarget(f"{target.name.given}: {await describe_miss(loop, target)}")


def _live(loop: Loop, match: Match) -> list[tuple[Folder, Witnessed]]:
    return [
        (folder, attendance)
        for folder in loop.folders
        for attendance in folder.attendances.values()
        if not attendance.witness.gone and any(loop.publisher.index.process(attendance.id) is it for it in match.live)
    ]


@contextlib.asynccontextmanager
async def _running(loop: Loop) -> AsyncIterator[Loop]:
    try:
        await loop.attach()
        with loop.clock.driving(loop):
            task = asyncio.create_task(loop.run(), name="subwatch")
            try:
                yield loop
            finally:
                task.cancel()
                await asyncio.wait([task])
    finally:
        loop.close()


def _opening(loop: Loop) -> list[Event]:
    """What a watcher that attached now would send."""
    publisher = loop.publisher
    events: list[Event] = []
    for follower in loop.followers:
        session = publisher.index.session(follower.session_id)
        if not (session and follower.reading and publisher.sends(follower.session_id)):
            continue
        processes = [(each, publisher.index.process(each.id)) for each in follower.roll.present if each.is_announced]
        for attendance, process in processes:
            if process and process.started and process.status:
                who = follower.reading.conversation.who(attendance.witness)
                status, reason = attendance.reported
                fields = who.fields(loop.keys.key_of(follower.session_id))
                events.append(replace(process.started, **fields, status=status, reason=reason))
        events += filter(publisher.was_sent, session.running.values())
        events += (process.blocked for _, process in processes if process and process.blocked)
    return [*events, *filter(None, [loop.ready])]
