"""The loop: wait for a trigger, rescan the conversations that it concerns, publish what their clocks found."""

import asyncio
import contextlib
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, get_args

from subwatch.clock.windows import Windows
from subwatch.errors import SubwatchError
from subwatch.events import Cli, WatcherReady, event_id, moment
from subwatch.loop.dispatch import Dispatcher
from subwatch.loop.folder import Folder, Machinery, MakeSource
from subwatch.loop.follower import Follower
from subwatch.loop.keys import Keys, Tracked
from subwatch.loop.queue import Deadlines, RescanQueue
from subwatch.loop.reading import SLICE
from subwatch.loop.terminals import Terminals
from subwatch.loop.triggers import Triggers
from subwatch.results.publisher import Publisher
from subwatch.results.storage import Storage
from subwatch.signals import TerminalBoard
from subwatch.sources.witness import Witness
from subwatch.system.exits import Exits
from subwatch.system.files import is_shortage
from subwatch.system.time import Clock
from subwatch.warnings import Warnings

_CLOCK_JUMP = 0.5
_LONGEST_TURN = 0.02
_LONG_QUEUE = 200
_BREATHER = 0.03
"""When a crowd of files changes at once, let changes gather for this long: one commit then serves more of them."""


class _Waiter(NamedTuple):
    is_met: Callable[[], bool]
    done: asyncio.Future[None]


class Loop:
    def __init__(
        self,
        sources: Sequence[MakeSource],
        *,
        clock: Clock,
        windows: Windows,
        storage: Storage,
        board: TerminalBoard | None,
        machine: str,
        only_tracked: bool,
        results: bool,
    ) -> None:
        self.clock = clock
        self.windows = windows
        self._event_loop = asyncio.get_running_loop()
        self._alarm = asyncio.Event()
        self._exits = Exits()
        self._warnings = Warnings(clock)
        self._triggers = Triggers(clock, self._warnings, windows.tick, self.wake)
        self.keys = Keys(self._exits, self.wake, self._kinship)
        self.publisher = Publisher(
            storage, self.keys.key_of, machine=machine, only_tracked=only_tracked, results=results
        )
        self.queue = RescanQueue[Follower](self.wake)
        self.reminders = Deadlines[Callable[[], None]]()
        """Functions to call at a time on the clock, at the end of a turn."""
        parts = Machinery(
            clock=clock,
            windows=windows,
            warnings=self._warnings,
            exits=self._exits,
            keys=self.keys,
            publisher=self.publisher,
            queue=self.queue,
            wake=self.wake,
        )
        self.folders = [Folder(make_source, parts) for make_source in sources]
        self.terminals = Terminals(board, self._exits, self.wake) if board else None
        self.dispatcher = Dispatcher(self.folders, self._triggers, self.terminals, parts)
        self.ready: WatcherReady | None = None
        self.failure: BaseException | None = None
        self._pace = _Pace()
        self._wall_offset = clock.wall() - clock.now()
        self._look_asked = self._survey_asked = False
        self._asking: list[_Waiter] = []
        """Those that came during this turn. The turn may have missed what they asked for."""
        self._waiters: list[_Waiter] = []

    # What it knows

    @property
    def followers(self) -> Iterator[Follower]:
        return (follower for folder in self.folders for follower in folder.followers.values())

    @property
    def witnesses(self) -> Iterator[Witness]:
        return (witness for folder in self.folders for witness in folder.witnesses)

    def followers_of(self, session_id: str) -> list[Follower]:
        return [folder.followers[session_id] for folder in self.folders if session_id in folder.followers]

    @property
    def opened_at(self) -> float:
        """When watching began, on the wall clock. Infinity until it has."""
        return self.ready.time.timestamp() if self.ready else math.inf

    @property
    def deadline(self) -> float:
        """When a timer of ours is next due. At rest, never."""
        return min(self.queue.deadline, self.reminders.first, self._triggers.tick_at)

    def is_being_confirmed(self, follower: Follower) -> bool:
        """Has it a verdict in view that only waits because we have just begun to read it, or its process has gone?"""
        if follower.reading is None or follower.is_dormant or not (follower.is_busy or follower.roll.unseen):
            return False
        now = self.clock.now()
        soon = self.windows.api_error
        is_fresh = follower.owes_verdict or now < follower.reading.began + 2 * soon
        return is_fresh and (follower in self.queue or self.queue.deadline_of(follower) <= now + soon)

    def _kinship(self, session_id: str) -> Collection[str]:
        return next(filter(None, (folder.source.kinship(session_id) for folder in self.folders)), ())

    # What questions ask of it

    def wake(self) -> None:
        self._alarm.set()

    def note_exits(self) -> None:
        """An exit is dated when we notice it. A host that kills a process may take a mark before we get a turn."""
        with contextlib.suppress(RuntimeError):  # On another thread, the host is not keeping us from our turn.
            if asyncio.get_running_loop() is self._event_loop:
                self._exits.probe()

    async def catch_up(self, *, look: bool = True) -> None:
        """Return once all that is due has been sent. With `look`, read everything first. From any event loop."""
        if asyncio.get_running_loop() is not self._event_loop:
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self.catch_up(look=look), self._event_loop))
            return
        self._look_asked |= look
        await self._until(lambda: self._is_up_to_date)

    async def survey(self) -> None:
        """Return once it is known which processes are there."""
        self._survey_asked = True
        await self._until(lambda: not self._is_behind)

    async def read(self, followers: Iterable[Follower]) -> None:
        """Return once these have been read, judged and published, however much the others have left to read."""
        left = list(followers)
        for follower in left:
            self.queue.request_everything(follower)
            self.queue.request(follower)

        def are_read() -> bool:
            left[:] = [follower for follower in left if follower in self.queue]
            return not left

        await self._until(are_read)

    async def _until(self, is_met: Callable[[], bool]) -> None:
        if not self.failure:
            self._asking.append(waiter := _Waiter(is_met, self._event_loop.create_future()))
            self.wake()
            await waiter.done
        if self.failure:
            raise self.failure

    # Its life

    async def attach(self) -> None:
        """Watch first, then list, so that nothing falls between the two."""
        for key in self.publisher.storage.saved_keys():
            self.keys.restore(key)
        for folder in self.folders:
            self._triggers.check_mount(folder.source.folder)
        self.dispatcher.watch_folders()
        self._arm()
        await self._triggers.steady.wait()
        self._triggers.take_paths()
        for folder in self.folders:
            folder.restore()
        self._survey_asked = True
        await self._turn()
        wall = self.clock.wall()
        watched: dict[str, Any] = {
            f"{cli}_dirs": tuple(folder.source.folder for folder in self.folders if folder.source.cli == cli)
            for cli in get_args(Cli)
        }
        fact = event_id("ready", wall, id(self))
        self.ready = WatcherReady(id=fact, time=moment(wall), machine=self.publisher.machine, **watched)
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
                if not self.queue and any(folder.is_crowded for folder in self.folders):
                    await self.clock.breathe(_BREATHER)
        except Exception as error:
            self.close(error)

    def close(self, error: BaseException | None = None) -> None:
        if self.failure:
            return
        self.failure = error or SubwatchError("the watcher is closed")
        self._triggers.close()
        self._exits.close()
        for folder in self.folders:
            folder.source.stop()
        self.publisher.close(error)
        for waiter in (*self._asking, *self._waiters):
            if not waiter.done.done():
                waiter.done.set_result(None)

    # One turn: triggers, rescans, publishing

    @property
    def _is_behind(self) -> bool:
        """There may be processes that we do not know of yet."""
        return any(folder.is_behind for folder in self.folders)

    @property
    def _is_up_to_date(self) -> bool:
        return not (self.queue or self.keys.have_changed or self._is_behind)

    async def _turn(self) -> None:
        self._waiters += self._asking
        self._asking = []
        self._follow_wall_clock()
        look = self._triggers.take_tick(self.clock.now()) or self._look_asked
        survey = self._survey_asked
        self._look_asked = self._survey_asked = False
        if look or self._waiters or self.keys.have_changed:
            self._exits.probe()
        else:
            self._exits.read_descriptors()
        self.dispatcher.dispatch(survey=survey, look=look)
        await self._rescan_due()
        if self._is_up_to_date and not self._pace.owing:
            for folder in self.folders:
                folder.sweep.advance(folder.source, self.clock.wall())
        for tracked in [tracked for tracked in self.keys.exited if self._has_told_all(tracked)]:
            ended = self.keys.end(tracked, self.clock.wall(), self.publisher.machine)
            if ended.key:
                self.publisher.add(ended)
        for warning in self._warnings.take():
            self.publisher.add(warning)
        self._arm()
        await self._publish()
        for remind in self.reminders.take(self.clock.now()):
            remind()
        self._answer_waiters()
        if not self._is_up_to_date:
            self.wake()

    async def _rescan_due(self) -> None:
        self.queue.advance(self.clock.now())
        self._alarm.clear()
        if self._asking:
            self.wake()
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
        folder = next(folder for folder in self.folders if folder.source is follower.shared.source)
        try:
            deadline = follower.rescan(everything=everything)
        except SubwatchError:
            raise
        except Exception as error:
            if isinstance(error, OSError) and is_shortage(error):
                self._warnings.unreadable(error.filename or folder.source.folder, error)
            else:
                self._warnings.crashed(f"session {follower.session_id}", error)
            follower.recover()
            deadline = math.inf  # It stays busy, so the tick tries again.
        if deadline is None or deadline <= self.clock.now():
            self.queue.put_back(follower, urgent=follower.stability is not None or follower.holds > 0)
        else:
            self.queue.schedule(follower, deadline)
        folder.note_rescanned(follower)
        self._pace.note(follower)
        self._triggers.want(follower, follower.folders)

    def _has_told_all(self, tracked: Tracked) -> bool:
        """Have the sessions of a process that has exited sent their last events?"""
        if self.keys.have_changed or self._is_behind:
            return False
        spawned = (witness.session_id for witness in self.witnesses if tracked.spawned(witness))
        followers = [each for session_id in (*tracked.session_ids, *spawned) for each in self.followers_of(session_id)]
        return not any(follower in self.queue or follower.owes_verdict for follower in followers)

    async def _publish(self) -> None:
        publisher = self.publisher
        publisher.changes.keys |= self.keys.take_unsaved()
        if publisher.has_news:
            publisher.changes.horizons = {folder.source.folder: folder.sweep.horizon for folder in self.folders}
        publisher.tell_listeners(await publisher.publish())
        for folder in self.folders:
            for session_id in folder.close_dormant():
                if not self.followers_of(session_id):
                    publisher.forget(session_id)

    def _answer_waiters(self) -> None:
        for waiter in self._waiters:
            if not waiter.done.done() and waiter.is_met():
                waiter.done.set_result(None)
        self._waiters = [waiter for waiter in self._waiters if not waiter.done.done()]

    def _arm(self) -> None:
        working = self.keys.is_expecting or bool(self._pace.writing)
        unsettled = bool(self._pace.busy) or any(folder.sweep.has_failed for folder in self.folders)
        attaching = self._is_behind or len(self.queue) > _LONG_QUEUE
        self._triggers.arm(self.clock.now(), working=working, unsettled=unsettled, attaching=attaching)

    def _follow_wall_clock(self) -> None:
        offset = self.clock.wall() - self.clock.now()
        set_back = self._wall_offset - offset
        self._wall_offset = offset
        if set_back > _CLOCK_JUMP:
            for folder in self.folders:
                folder.set_back(set_back)


class _Pace:
    """Which followers keep the loop from resting."""

    def __init__(self) -> None:
        self.busy: set[Follower] = set()
        """They need the settle tick."""
        self.writing: set[Follower] = set()
        """They need prompt file events."""
        self.owing: set[Follower] = set()
        """A restart must find them again, so the horizon stays where it is."""

    def note(self, follower: Follower) -> None:
        is_writing = follower.is_busy and follower.may_write
        for group, belongs in (
            (self.busy, follower.is_busy),
            (self.writing, is_writing),
            (self.owing, follower.owes_verdict),
        ):
            if belongs:
                group.add(follower)
            else:
                group.discard(follower)
