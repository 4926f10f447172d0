"""The loop: wait for a trigger, rescan the processes that it concerns, publish what their clocks found."""

import asyncio
import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from subwatch.clock.windows import Windows
from subwatch.errors import SubwatchError
from subwatch.events import WatcherReady, event_id, moment
from subwatch.loop.dispatch import Dispatcher
from subwatch.loop.follower import SLICE, Follower, Surroundings
from subwatch.loop.queue import Deadlines, RescanQueue
from subwatch.loop.terminals import Terminals
from subwatch.loop.triggers import Triggers
from subwatch.results.publisher import Publisher
from subwatch.results.storage import SavedSweep, Storage
from subwatch.sessions.keys import Keys, Tracked
from subwatch.sessions.process import CliProcess, Role
from subwatch.sessions.registry import Registry
from subwatch.sessions.sweep import Sweep
from subwatch.signals import TerminalBoard
from subwatch.sources.claude.files.catalog import Catalog
from subwatch.sources.claude.files.paths import ClaudeDir
from subwatch.system.exits import Exits
from subwatch.system.time import Clock
from subwatch.warnings import Warnings

_CLOCK_JUMP = 0.5
_LONGEST_TURN = 0.02
_BREATHER = 0.03
"""When a crowd of files changes at once, let changes gather for this long: one commit then serves more of them."""


class Question(Protocol):
    """A query that is open, as the loop sees it."""

    since: float
    """From when on it needs every line."""

    def means(self, process: CliProcess) -> bool:
        """If so, the process is kept after it has ended."""

    def may_mean(self, process: CliProcess) -> bool:
        """If so, its files are read even if it has no key."""


class Loop:
    def __init__(
        self,
        claude_dirs: Sequence[str],
        *,
        clock: Clock,
        windows: Windows,
        storage: Storage,
        board: TerminalBoard | None,
        only_tracked: bool,
        results: bool,
    ) -> None:
        self.clock, self.windows, self._only_tracked = clock, windows, only_tracked
        self._event_loop = asyncio.get_running_loop()
        self._alarm = asyncio.Event()
        self._exits = Exits()
        self._warnings = Warnings(clock)
        self._triggers = Triggers(clock, self._warnings, windows.tick, self.wake)
        self._began = clock.now()
        self.keys = Keys(self._exits, self.wake)
        self.publisher = Publisher(storage, only_tracked=only_tracked, results=results)
        self.queue = RescanQueue[Follower](self.wake)
        self.reminders = Deadlines[Callable[[], None]]()
        """Functions to call at a time on the clock, after everything has been published."""
        self.questions: dict[Question, None] = {}
        self._folders = {path: self._open_folder(path) for path in claude_dirs}
        self.registries = {path: folder.registry for path, folder in self._folders.items()}
        self.terminals = Terminals(board, self._exits, self.wake) if board else None
        self.dispatcher = Dispatcher(
            [*self._folders.values()], self._triggers, self.queue, self.keys, self.publisher, self.terminals, clock
        )
        self.followers = self.dispatcher.followers
        self.ready: WatcherReady | None = None
        self.failure: BaseException | None = None
        self._busy: set[Follower] = set()
        self._writing: set[Follower] = set()
        self._over: list[Follower] = []
        self._wall_offset = clock.wall() - clock.now()
        self._look_asked = False
        self._asking: list[asyncio.Future[None]] = []
        self._answering: list[asyncio.Future[None]] = []

    def _open_folder(self, path: str) -> Surroundings:
        clock, saved = self.clock, self.publisher.storage.saved_sweep(path)
        catalog = Catalog(ClaudeDir(path), clock.wall)
        seen_until = min(saved.seen_until, clock.wall()) if saved else clock.wall()
        sweep = Sweep(catalog, seen_until, saved.read_until if saved else {}, wanted=saved is not None)
        registry = Registry(catalog, sweep, self.keys, self._exits, self._warnings, clock, self.wake)

        def down_until() -> float:
            return clock.wall() - (clock.now() - self._began) if saved else -math.inf

        return Surroundings(
            registry, self.publisher, self._warnings, clock, self.windows, self._wanted_since, down_until
        )

    @property
    def processes(self) -> Iterator[CliProcess]:
        """The ended ones that are kept, then the others."""
        for registry in self.registries.values():
            yield from registry.ended
            yield from registry.active

    @property
    def deadline(self) -> float:
        """When a timer of ours is next due. At rest, never."""
        return min(self.queue.deadline, self.reminders.first, self._triggers.tick_at)

    @property
    def is_behind(self) -> bool:
        """There may be processes that we do not know of yet."""
        return any(registry.is_behind for registry in self.registries.values())

    def is_being_confirmed(self, process: CliProcess) -> bool:
        """Has it a verdict in view that only waits because we have just begun to read it, or it has just gone?"""
        follower, now, soon = self.followers.get(process), self.clock.now(), self.windows.api_error
        if follower is None or not self.publisher.index.of(process).activity.busy:
            return False
        is_fresh = process.is_gone or now < follower.read_from + 2 * soon
        return is_fresh and (follower in self.queue or self.queue.deadline_of(follower) <= now + soon)

    def wake(self) -> None:
        self._alarm.set()

    def note_exits(self) -> None:
        """An exit is dated when we notice it. A host that kills a process may take a mark before we get a turn."""
        with contextlib.suppress(RuntimeError):  # On another thread, the host is not keeping us from our turn.
            if asyncio.get_running_loop() is self._event_loop:
                self._exits.probe()

    # Its life

    async def attach(self) -> None:
        """Watch first, then list, so that nothing falls between the two."""
        storage = self.publisher.storage
        for key in storage.saved_keys():
            self.keys.restore(key)
        for path in self.registries:
            self._triggers.check_mount(path)
        self.dispatcher.watch_folders()
        self._arm()
        await self._triggers.steady.wait()
        self._triggers.take_paths()
        for path, folder in self._folders.items():
            for saved in storage.saved_processes(path):
                process = folder.registry.restore(saved.id, saved.record, saved.began, saved.claims, saved.key)
                self.followers[process] = Follower(process, folder, saved)
            folder.registry.records.list_folder()
        await self._turn()
        wall = self.clock.wall()
        self.ready = WatcherReady(
            id=event_id("ready", wall, id(self)), time=moment(wall), claude_dirs=(*self._folders,)
        )
        self.publisher.add(self.ready)
        await self._publish()

    async def run(self) -> None:
        try:
            while True:
                timer = self.clock.wake_at(self.deadline, self._alarm) if self.deadline < math.inf else None
                try:
                    await self._alarm.wait()
                finally:
                    if timer:
                        timer.cancel()
                await asyncio.sleep(0)  # With work always waiting, the host would never get a turn.
                await self._turn()
                if self.dispatcher.is_crowded and not self.queue:
                    await self.clock.breathe(_BREATHER)
        except Exception as error:
            self.close(error)

    def close(self, error: BaseException | None = None) -> None:
        if self.failure:
            return
        self.failure = error or SubwatchError("the watcher is closed")
        self._triggers.close()
        self._exits.close()
        self.publisher.close(error)
        _answer(self._asking + self._answering)

    async def catch_up(self, *, look: bool = True) -> None:
        """Return once all that is due has been sent. With `look`, read everything first. From any event loop."""
        if asyncio.get_running_loop() is not self._event_loop:
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self.catch_up(look=look), self._event_loop))
            return
        if not self.failure:
            self._look_asked |= look
            self._asking.append(done := self._event_loop.create_future())
            self.wake()
            await done
        if self.failure:
            raise self.failure

    def _wanted_since(self, process: CliProcess) -> float | None:
        always = [math.inf] if process.key or not self._only_tracked or process.role is Role.RECALLED else []
        return min([*always, *(asked.since for asked in self.questions if asked.may_mean(process))], default=None)

    # One turn: triggers, rescans, publishing

    async def _turn(self) -> None:
        self._answering, self._asking = self._answering + self._asking, []
        self._follow_wall_clock()
        look, self._look_asked = self._triggers.take_tick(self.clock.now()) | self._look_asked, False
        if look or self._answering or self.keys.have_changed:
            self._exits.probe()
        else:
            self._exits.read_descriptors()
        self.dispatcher.dispatch(look=look)
        await self._rescan_due()
        registries = self.registries.values()
        up_to_date = not (self.queue or self._over or self.keys.have_changed or self.is_behind)
        if up_to_date:
            for registry in registries:
                registry.note_up_to_date()
            for ended in self.keys.take_ended(self.clock.wall(), self._has_more_to_tell):
                if ended.key:
                    self.publisher.add(ended)
        for warning in self._warnings.take():
            self.publisher.add(warning)
        self._arm()
        await self._publish()
        if up_to_date:
            for remind in self.reminders.take(self.clock.now()):
                remind()
            _answer(self._answering)
        else:
            self.wake()

    async def _rescan_due(self) -> None:
        self.queue.advance(self.clock.now())
        self._alarm.clear()
        began = paused = self.clock.stopwatch()
        for _ in range(len(self.queue)):
            if self.ready and paused > began + _LONGEST_TURN:
                break  # What has been found must not wait long for the rest.
            self._rescan(*self.queue.take())
            if self.clock.stopwatch() > paused + SLICE:
                await asyncio.sleep(0)
                paused = self.clock.stopwatch()
        self.dispatcher.queue_changed()

    def _rescan(self, follower: Follower, everything: bool) -> None:
        if follower.is_over:
            return
        try:
            deadline = follower.rescan(everything=everything)
        except SubwatchError:
            raise
        except Exception as error:
            self._warnings.crashed(f"session {follower.process.record.session_id}", error)
            follower.recover()
            deadline = math.inf  # It stays busy, so the tick tries again.
        if follower.is_over:
            self._over.append(follower)
            self.registries[follower.process.claude.path].mark_read(follower.process)
        elif deadline is None:
            self.queue.put_back(follower, urgent=follower.judge is not None)
        else:
            self.queue.schedule(follower, deadline)
        is_busy = self.publisher.activity(follower.process).busy
        _put(self._busy, follower, is_busy)
        _put(self._writing, follower, is_busy and follower.may_write)
        self._triggers.want(follower, follower.folders)

    async def _publish(self) -> None:
        publisher, over, self._over = self.publisher, self._over, []
        publisher.changes.keys |= self.keys.take_unsaved()
        if publisher.has_news:
            for path, sweep in ((path, registry.sweep) for path, registry in self.registries.items()):
                publisher.changes.sweeps[path] = SavedSweep(
                    seen_until=sweep.seen_until, read_until={**sweep.read_until}
                )
        published = await publisher.publish()
        for follower in over:
            self.registries[follower.process.claude.path].end(follower.process)
            self.queue.forget(self.followers.pop(follower.process))
        self.dispatcher.queue_changed()
        publisher.tell_listeners(published)
        for registry in self.registries.values():
            for process, session_ids in registry.forget_ended(self._is_asked_about):
                publisher.forget(process, session_ids)

    def _is_asked_about(self, process: CliProcess) -> bool:
        return any(question.means(process) for question in self.questions)

    def _has_more_to_tell(self, tracked: Tracked) -> bool:
        ours = (each for each in self.followers if each.is_gone)
        return any((tracked.key and each.key == tracked.key) or tracked.spawned(each) for each in ours)

    def _arm(self) -> None:
        working = self.keys.is_expecting or bool(self._writing)
        self._triggers.arm(self.clock.now(), working=working, unsettled=bool(self._busy))

    def _follow_wall_clock(self) -> None:
        offset = self.clock.wall() - self.clock.now()
        set_back, self._wall_offset = self._wall_offset - offset, offset
        if set_back > _CLOCK_JUMP:
            for registry in self.registries.values():
                registry.sweep.seen_until -= set_back
            for follower in self.followers.values():
                follower.set_back(set_back)


def _put(group: set[Follower], follower: Follower, belongs: bool) -> None:
    if belongs:
        group.add(follower)
    else:
        group.discard(follower)


def _answer(futures: list[asyncio.Future[None]]) -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)
    futures.clear()
