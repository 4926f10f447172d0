"""The loop: wait for a trigger, rescan the sessions that it concerns, send what their clocks found."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence

from subwatch.claude.paths import ClaudeDir
from subwatch.clock.windows import Windows
from subwatch.errors import SubwatchError
from subwatch.events import Event, WatcherReady, event_id, moment
from subwatch.signals import SignalSource, TerminalBoard
from subwatch.system.exits import Exits
from subwatch.system.time import Clock
from subwatch.watch.context import Context
from subwatch.watch.folder import Folder
from subwatch.watch.keys import Keys
from subwatch.watch.memory import KeyNote, Memory, recall
from subwatch.watch.outbox import Outbox
from subwatch.watch.queue import RescanQueue
from subwatch.watch.rescan import Rescan
from subwatch.watch.session import Session
from subwatch.watch.terminals import Terminals
from subwatch.watch.triggers import Triggers
from subwatch.watch.troubles import Troubles
from subwatch.watch.work import SLICE

_ENDED_KEPT = 32
_CLOCK_JUMP = 0.5
_LONGEST_TURN = 0.02
_CROWD, _BREATHER = 12, 0.03
"""When this many files change at once, let changes gather: one commit then serves more of them."""


class Loop:
    def __init__(
        self,
        claude_dirs: Sequence[str],
        *,
        clock: Clock,
        windows: Windows,
        memory: Memory | None,
        board: TerminalBoard | None,
        only_tracked: bool,
        results: bool,
    ) -> None:
        self._event_loop = asyncio.get_running_loop()
        self._alarm = asyncio.Event()
        exits = Exits()
        keys, queue = Keys(exits, self._process_exited), RescanQueue[Session](self.wake)
        self.context = context = Context(clock, windows, memory, Troubles(clock), queue, exits, keys)
        context.readers.append(lambda session: session.key is not None or not only_tracked)
        self.outbox = Outbox(context, only_tracked=only_tracked, results=results)
        self.folders = {path: Folder(ClaudeDir(path), context) for path in claude_dirs}
        self.terminals = Terminals(board, context, self.wake) if board else None
        self.ended: deque[Session] = deque()
        """The sessions that ended last. Earlier ones are read again from their files when asked for."""
        self.ready: WatcherReady | None = None
        self.failure: BaseException | None = None
        self._triggers = Triggers(clock, context.troubles, windows.tick, self.wake)
        self._wall_offset = clock.wall() - clock.now()
        self._look_asked = self._check_exits = self._failed = self._crowded = False
        self._asking: list[asyncio.Future[None]] = []
        self._answering: list[asyncio.Future[None]] = []

    @property
    def sessions(self) -> Iterator[Session]:
        return (session for folder in self.folders.values() for session in folder.sessions)

    @property
    def deadline(self) -> float:
        """When a timer of ours is next due. At rest, never."""
        return min(self.context.queue.deadline, self._triggers.tick_at)

    def wake(self) -> None:
        self._alarm.set()

    async def attach(self) -> None:
        """Watch first, then list, so that nothing falls between the two."""
        for note in recall(self.context.memory, "key/", KeyNote):
            self.context.keys.restore(note)
        for path in self.folders:
            self._triggers.check_mount(path)
        self._arm()
        await self._triggers.steady.wait()
        self._triggers.take_paths()
        for folder in self.folders.values():
            folder.attach()
        await self._turn()
        wall = self.context.clock.wall()
        self.ready = WatcherReady(
            id=event_id("ready", wall, id(self)), time=moment(wall), claude_dirs=tuple(self.folders)
        )
        self.outbox.add(self.ready)
        await self.outbox.flush(list(self.folders.values()))

    async def run(self) -> None:
        try:
            while True:
                timer = self.context.clock.wake_at(self.deadline, self._alarm) if self.deadline < math.inf else None
                try:
                    await self._alarm.wait()
                finally:
                    if timer:
                        timer.cancel()
                await asyncio.sleep(0)  # With work always waiting, the host would never get a turn.
                await self._turn()
                if self._crowded:
                    await asyncio.sleep(_BREATHER)
        except Exception as error:
            self.close(error)

    def close(self, error: BaseException | None = None) -> None:
        if self.failure:
            return
        self._failed = error is not None
        self.failure = error or SubwatchError("the watcher is closed")
        self._triggers.close()
        self.context.exits.close()
        self.outbox.subscribers.finish(error)
        self.outbox.tell_listeners({})
        self._answer(self._asking + self._answering)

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

    async def stored_events(self, since: int) -> AsyncIterator[Event]:
        """Events read from the journal, so that a reader can be as slow as it likes."""
        assert self.context.memory
        more = asyncio.Event()
        with self.outbox.listening(lambda _: more.set()):
            while True:
                more.clear()
                events = self.context.memory.read(since) if since != self.outbox.last_seq else []
                for event in events:
                    since = event.seq or since
                    yield self.outbox.screen(event)
                if events:
                    await asyncio.sleep(0)
                elif self.failure is None:
                    await more.wait()
                elif self._failed:
                    raise self.failure
                else:
                    return

    def attach_scanner(self, session: Session, scanner: SignalSource) -> Callable[[], None]:
        def look() -> None:
            if not self.failure and not session.over:
                self.context.signalled(session, scanner.signal)

        def changed() -> None:  # On whichever thread feeds the scanner.
            if not self.failure:
                self._event_loop.call_soon_threadsafe(look)

        def detach() -> None:
            stop_listening()
            session.scanners = [other for other in session.scanners if other is not scanner]
            changed()

        stop_listening = scanner.listen(changed)
        session.scanners.append(scanner)
        look()
        return detach

    def keys_changed(self) -> None:
        self._triggers.lively = self._check_exits = True
        for session in (*self.sessions, *self.ended):
            key = session.key
            self.context.keys.assign(session)
            if session.key != key:
                self.context.queue.request(session)
        self.wake()

    def _process_exited(self) -> None:
        self._check_exits = True
        self.wake()

    async def _turn(self) -> None:
        context, folders = self.context, list(self.folders.values())
        self._answering, self._asking = self._answering + self._asking, []
        self._follow_wall_clock()
        self._take_triggers(folders)
        await self._rescan_due()
        up_to_date = not context.queue.waiting and not self._check_exits and not any(f.behind for f in folders)
        if up_to_date:
            for folder in folders:
                folder.missed.advance(context.clock.wall())
            for ended in context.keys.take_ended(context.clock.wall()):
                if ended.key:
                    self.outbox.add(ended)
        for warning in context.troubles.take():
            self.outbox.add(warning)
        self._arm()
        await self.outbox.flush(folders)
        while len(self.ended) > _ENDED_KEPT:  # Only now have their waits been answered.
            self.ended.popleft()
        if up_to_date:
            self._answer(self._answering)
        else:
            self.wake()

    def _take_triggers(self, folders: list[Folder]) -> None:
        context, triggers, terminals = self.context, self._triggers, self.terminals
        look = triggers.take_tick(context.clock.now()) | self._look_asked
        check_exits, self._look_asked, self._check_exits = self._check_exits, False, False
        paths = triggers.take_paths()
        self._crowded = len(paths) >= _CROWD
        for path in paths:
            for folder in folders:
                triggers.lively |= folder.changed(path, crowded=self._crowded)
            if terminals:
                terminals.changed(path)
        if look or check_exits:
            context.exits.probe()
        for folder in folders:
            if look:
                folder.look()
            elif check_exits:
                folder.look_at_records()
            folder.step()
        if terminals and (
            look or terminals.stale or (terminals.current and any(s.told is None for s in self.sessions))
        ):
            for event in terminals.refresh(self.sessions):
                self.outbox.add(event)

    async def _rescan_due(self) -> None:
        queue = self.context.queue
        due = queue.take(self.context.clock.now())
        self._alarm.clear()
        began = paused = time.monotonic()
        # What has been found must not wait long for the rest.
        while due and not (self.ready and paused > began + _LONGEST_TURN):
            session = next(iter(due))
            self._rescan(session, due.pop(session))
            if time.monotonic() > paused + SLICE:
                await asyncio.sleep(0)
                paused = time.monotonic()
        queue.put_back(due)

    def _rescan(self, session: Session, everything: bool) -> None:
        folder = self.folders[session.claude.path]
        rescan, was_busy = Rescan(self.context, folder, session), session.was_busy
        if not session.over:
            try:
                rescan.run(everything)
            except SubwatchError:
                raise
            except Exception as error:
                self.context.troubles.crashed(f"session {session.record.session_id}", error)
                # What it was reading is lost, so it begins again. The outbox drops what it finds twice.
                session.work, self._triggers.lively = None, True
            if session.over:
                session.work = None
                if session.role != "missed" or session.story.settled or rescan.has_settled:
                    self.ended.append(session)
        session.was_busy = session.is_busy
        self.outbox.add_findings(folder, session, rescan.findings, changed=was_busy != session.was_busy)

    def _arm(self) -> None:
        context = self.context
        parts = [folder.watched for folder in self.folders.values()] + (
            [self.terminals.watched] if self.terminals else []
        )
        busy = [session for session in self.sessions if session.was_busy]
        working = context.keys.expecting or any(session.may_write for session in busy)
        self._triggers.arm(parts, context.clock.now(), working=working, unsettled=bool(busy))

    def _follow_wall_clock(self) -> None:
        clock = self.context.clock
        offset = clock.wall() - clock.now()
        set_back, self._wall_offset = self._wall_offset - offset, offset
        if set_back > _CLOCK_JUMP:
            for folder in self.folders.values():
                folder.missed.since -= set_back
            for session in self.sessions:
                session.set_back(set_back)

    def _answer(self, futures: list[asyncio.Future[None]]) -> None:
        for future in futures:
            if not future.done():
                future.set_result(None)
        futures.clear()
