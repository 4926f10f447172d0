"""`Watcher`: subwatch inside a host's event loop."""

import asyncio
import contextlib
import functools
import os
from collections.abc import AsyncIterator, Callable
from datetime import datetime
from typing import Self

from subwatch.clock.windows import Windows
from subwatch.errors import SubwatchError, UnknownTarget
from subwatch.events import Event, SessionSettled, warning
from subwatch.loop.loop import Loop
from subwatch.marks import make_mark, read_mark
from subwatch.queries import lookup
from subwatch.queries.conditions import Until, WaitCondition
from subwatch.queries.explain import explain
from subwatch.queries.history import History, HistoryProgress
from subwatch.queries.snapshot import snapshot
from subwatch.queries.targets import NEVER_SEEN, Match, Target
from subwatch.queries.waits import Progress, Wait, follow
from subwatch.results.storage import Storage
from subwatch.sessions.process import Phase
from subwatch.signals import SignalSource, TerminalBoard
from subwatch.sources.claude.files.paths import default_claude_dir
from subwatch.sources.values import is_id
from subwatch.system.files import real_path
from subwatch.system.time import Clock
from subwatch.views import Explanation, Snapshot


class Watcher:
    """Watches Claude folders for as long as its `async with` block lasts.

    With no folder named, it watches `$CLAUDE_CONFIG_DIR`, else `~/.claude`. docs/library.md has the options.
    """

    def __init__(
        self,
        *claude_dirs: str | os.PathLike[str],
        journal: Storage | None = None,
        only_tracked: bool = False,
        results: bool = True,
        terminals: TerminalBoard | None = None,
        windows: Windows | None = None,
        clock: Clock | None = None,
    ) -> None:
        given = claude_dirs or (default_claude_dir(),)
        folders = list(dict.fromkeys(real_path(os.path.expanduser(folder)) for folder in given))
        self._clock = clock or Clock()
        self._new_loop = functools.partial(
            Loop,
            folders,
            clock=self._clock,
            windows=windows or Windows(),
            storage=journal or Storage(),
            board=terminals,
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
        await self._loop.catch_up(look=False)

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
        return await Wait(self._loop, condition, first, progress).run(targets, timeout)

    # The host's own knowledge

    def track(self, key: str, *, session_id: str | None = None, pid: int | None = None) -> None:
        """Know a session under `key`, given its id, the pid that the host spawned for it, or both."""
        if not key or (session_id is None and pid is None):
            raise ValueError("track needs a key, and a session_id or a pid")
        if session_id is not None and not (isinstance(session_id, str) and is_id(session_id)):
            raise ValueError(f"{session_id!r} is not a session id")
        if pid is not None and not (isinstance(pid, int) and 0 < pid < 2**31):
            raise ValueError(f"{pid!r} is not a pid")
        loop = self._loop
        known = loop.keys.by_key[key].session_ids if key in loop.keys.by_key else ()
        endings = (each.ended_at.timestamp() for held in known for each in loop.publisher.index.in_session(held))
        loop.keys.track(
            key, session_id, pid, now=self._clock.wall(), last_ended_at=max(endings, default=None), known=loop.processes
        )

    def untrack(self, key: str) -> None:
        self._loop.keys.untrack(key)

    async def report_gone(self, session: str | int) -> None:
        """Say that a session's process is gone, where subwatch cannot see that for itself."""
        loop = self._loop
        with Target(loop, session) as target:
            if not (match := await lookup.find(loop, target)) and not target.tracked:
                raise UnknownTarget(f"{session}: {NEVER_SEEN}")
            for process in match.live:
                loop.registries[process.claude.path].declare_gone(process, Phase.KILLED)
            if target.tracked and not target.tracked.ended:
                loop.keys.exit(target.tracked)
        await loop.catch_up(look=False)

    async def attach_terminal(self, session: str | int, scanner: SignalSource) -> Callable[[], None]:
        """Join a scanner's status to a live session's. Returns the function that detaches it."""
        loop = self._loop
        with Target(loop, session) as target:
            if not (live := _known(await lookup.find(loop, target), session).live):
                raise UnknownTarget(f"{session} has ended")
            return loop.dispatcher.attach_scanner(loop.followers[live[-1]], scanner)

    # Asking

    async def snapshot(self) -> Snapshot:
        """Each live session and its subagents, read just now."""
        loop = self._loop
        await loop.catch_up()
        await lookup.until_judged(loop, lambda: [p for p in loop.followers if lookup.was_found_at_rest(loop, p)])
        return snapshot(loop)

    async def explain(self, target: str | int) -> Explanation:
        """The evidence on a target, the rule that applies, and what the clock is still waiting for."""
        loop = self._loop
        with Target(loop, target) as asked:
            _known(await lookup.find(loop, asked), target)
            await lookup.until_judged(
                loop, lambda: [p for p in asked.match().live if p.is_gone or lookup.was_found_at_rest(loop, p)]
            )
            return explain(loop, asked.match())

    async def history(self, since: datetime, *, progress: HistoryProgress | None = None) -> list[SessionSettled]:
        """Every stretch of work that has ended since then, oldest first, read from the CLI's files."""
        if not isinstance(since, datetime):
            raise ValueError(f"`since` is a datetime, not {since!r}")
        publisher, since = self._loop.publisher, since.astimezone()
        history = History(reader := self._new_loop(storage=Storage(), board=None, only_tracked=True), since)
        async with _running(reader):
            # We may have seen a kill, of which the files have no time.
            found = [*map(publisher.as_first_given, await history.read(progress)), *publisher.index.settlings()]
        endings = {ending.id: ending for ending in found if ending.ended_at >= since}
        return sorted(endings.values(), key=lambda ending: ending.ended_at)


def _known(match: Match, given: str | int) -> Match:
    if not match:
        raise UnknownTarget(f"{given}: {NEVER_SEEN}")
    return match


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
    return [
        *(event for process in loop.followers for event in loop.publisher.opening(process)),
        *filter(None, [loop.ready]),
    ]
