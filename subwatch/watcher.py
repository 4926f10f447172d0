"""`Watcher`: subwatch inside a host's event loop."""

import asyncio
import contextlib
import functools
import os
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from typing import Self

from subwatch.claude.paths import default_claude_dir
from subwatch.claude.values import is_id
from subwatch.clock.windows import Windows
from subwatch.errors import SubwatchError, UnknownTarget
from subwatch.events import Event, SubagentStarted, warning
from subwatch.marks import make_mark, read_mark
from subwatch.signals import SignalSource, TerminalBoard
from subwatch.system.files import real_path
from subwatch.system.time import Clock
from subwatch.views import Explanation, Snapshot
from subwatch.watch.explain import explain
from subwatch.watch.goal import Goal, Until
from subwatch.watch.loop import Loop
from subwatch.watch.memory import Memory
from subwatch.watch.snapshot import snapshot
from subwatch.watch.targets import NEVER_SEEN, Match, Target
from subwatch.watch.waiting import Progress, Wait, follow


class Watcher:
    """Watches Claude folders for as long as its `async with` block lasts.

    With no folder named, it watches `$CLAUDE_CONFIG_DIR`, else `~/.claude`. docs/library.md has the options.
    """

    def __init__(
        self,
        *claude_dirs: str | os.PathLike[str],
        journal: Memory | None = None,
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
            memory=journal,
            board=terminals,
            only_tracked=only_tracked,
            results=results,
        )
        self._running: Loop | None = None
        self._stack = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        if self._running:
            raise SubwatchError("this Watcher is already open")
        async with contextlib.AsyncExitStack() as stack:
            loop = self._new_loop()
            stack.callback(loop.close)
            await loop.attach()
            stack.enter_context(self._clock.driving(loop))
            stack.push_async_callback(_stop, asyncio.create_task(loop.run(), name="subwatch"))
            self._running, self._stack = loop, stack.pop_all()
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
            return loop.outbox.subscribers.subscribe(lambda: _opening(loop))
        if loop.context.memory is None:
            raise ValueError("`since` needs a journal: pass one to Watcher")
        loop.outbox.subscribers.forget_first()
        return loop.stored_events(since)

    def follow(self, session: str | int, *, after: str | None = None) -> AsyncIterator[Event]:
        """One session's events, from the start of its current work until it settles."""
        return follow(self._loop, session, Goal(after=read_mark(after)))

    async def warn(self, kind: str, message: str, remedy: str) -> None:
        """Put a `watcher.warning` of the host's own among the events."""
        self._loop.outbox.add(warning(kind, message, remedy, self._clock.wall()))
        await self._loop.catch_up(look=False)

    # Waiting

    def mark(self) -> str:
        """Take this before you send a prompt, and wait `after` it. It is good in any process on this machine."""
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
        return await Wait(self._loop, Goal(until, read_mark(after), blocked), first, progress).run(targets, timeout)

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
        loop.context.keys.track(key, session_id, pid, self._clock.wall(), (*loop.ended, *loop.sessions))
        self._loop.keys_changed()

    def untrack(self, key: str) -> None:
        self._loop.context.keys.untrack(key)
        self._loop.keys_changed()

    async def report_gone(self, session: str | int) -> None:
        """Say that a session's process is gone, where subwatch cannot see that for itself."""
        loop = self._loop
        with Target(loop, session) as target:
            await target.look_up()
            if not target.match().sessions and not target.tracked:
                raise UnknownTarget(f"{session}: {NEVER_SEEN}")
            for found in target.match().live:
                loop.folders[found.claude.path].declare_gone(found, "killed")
            if target.tracked and not target.tracked.ended:
                loop.context.keys.exit(target.tracked)
        await loop.catch_up(look=False)

    async def attach_terminal(self, session: str | int, scanner: SignalSource) -> Callable[[], None]:
        """Join a scanner's status to a live session's. Returns the function that detaches it."""
        live = (await self._find(session)).live
        if not live:
            raise UnknownTarget(f"{session} has ended")
        return self._loop.attach_scanner(live[-1], scanner)

    # Asking

    async def snapshot(self) -> Snapshot:
        """Each live session and its subagents, read just now."""
        await self._loop.catch_up()
        return snapshot(self._loop)

    async def explain(self, target: str | int) -> Explanation:
        """The evidence on a target, the rule that applies, and what the clock is still waiting for."""
        return explain(self._loop, await self._find(target))

    async def _find(self, given: str | int) -> Match:
        with Target(self._loop, given) as target:
            await target.look_up()
            if not (match := target.match()).sessions:
                raise UnknownTarget(f"{given}: {NEVER_SEEN}")
            return match


async def _stop(task: "asyncio.Task[None]") -> None:
    task.cancel()
    await asyncio.wait([task])


def _opening(loop: Loop) -> list[Event]:
    """What a watcher that attached now would send."""
    events: list[Event] = []
    for session in loop.sessions:
        story = session.story
        if session.published and story.started and story.status:
            events.append(
                replace(story.started, **session.stamp().who, status=story.status.status, reason=story.status.reason)
            )
            events += (
                run
                for run in story.runs.values()
                if isinstance(run, SubagentStarted) and session.has_announced(run.agent_id)
            )
    return [*events, loop.ready] if loop.ready else events
