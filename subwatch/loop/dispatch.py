"""Turn each trigger into a change to a registry, or a place in the rescan queue."""

import asyncio
import os
from collections.abc import Callable, Sequence

from subwatch.loop.follower import Follower, Surroundings
from subwatch.loop.queue import RescanQueue
from subwatch.loop.terminals import Terminals
from subwatch.loop.triggers import Triggers
from subwatch.results.publisher import Publisher
from subwatch.sessions.keys import Keys
from subwatch.sessions.process import CliProcess
from subwatch.sessions.registry import Registry
from subwatch.signals import SignalSource
from subwatch.system.files import folders_to_watch
from subwatch.system.time import Clock

_CROWD = 12
_ROUTINE_DELAY = 2.0
"""When a crowd of files changes at once, routine writes are read together, at the latest after this."""


class Dispatcher:
    def __init__(
        self,
        folders: Sequence[Surroundings],
        triggers: Triggers,
        queue: RescanQueue[Follower],
        keys: Keys,
        publisher: Publisher,
        terminals: Terminals | None,
        clock: Clock,
    ) -> None:
        self._folders, self._triggers, self._queue, self._keys = folders, triggers, queue, keys
        self._publisher, self._terminals, self._clock = publisher, terminals, clock
        self._event_loop = asyncio.get_running_loop()
        self.followers: dict[CliProcess, Follower] = {}
        self.is_crowded = False

    def watch_folders(self) -> None:
        """Those whose events matter whichever processes there are."""
        for folder in self._folders:
            self._watch_folder(folder.registry)
        if self._terminals:
            self._triggers.want(self._terminals, folders_to_watch([self._terminals.board.folder]))

    def dispatch(self, *, look: bool) -> None:
        """Deal with the file events that have come, and with changes to the keys. With `look`, queue everything."""
        paths, keys_changed = sorted(self._triggers.take_paths()), self._keys.take_changed()
        self.is_crowded = len(paths) >= _CROWD
        for registry in (folder.registry for folder in self._folders):
            if look or paths or keys_changed or not self._queue:  # Otherwise this turn only goes on with the last.
                registry.catalog.expire()
            for path in paths:
                self._triggers.had_news |= self._file_changed(registry, path)
            if look:
                self._look(registry)
            if keys_changed:
                self._triggers.had_news = True
                registry.follow_keys()
            registry.step()
        are_new = self.queue_changed()
        if terminals := self._terminals:
            terminals.changed(paths)
            if look or terminals.stale or (are_new and terminals.current):
                self._refresh_terminals(terminals)

    def attach_scanner(self, follower: Follower, scanner: SignalSource) -> Callable[[], None]:
        def look() -> None:
            if self.followers.get(follower.process) is follower:
                self._signalled(follower, is_idle=bool(scanner.signal and scanner.signal.status == "idle"))

        def changed() -> None:  # On whichever thread feeds the scanner.
            if not self._event_loop.is_closed():
                self._event_loop.call_soon_threadsafe(look)

        def detach() -> None:
            stop_listening()
            follower.status.scanners = [other for other in follower.status.scanners if other is not scanner]
            changed()

        stop_listening = scanner.listen(changed)
        follower.status.scanners.append(scanner)
        look()
        return detach

    def _signalled(self, follower: Follower, *, is_idle: bool) -> None:
        self._queue.request(follower)
        if is_idle:
            self._queue.went_idle(follower, self._clock.now())

    def _file_changed(self, registry: Registry, path: str) -> bool:
        """Returns whether it was any concern of ours."""
        claude, (folder, name) = registry.claude, os.path.split(path)
        if files := claude.session_of(path):
            return self._note(list(map(self.followers.get, registry.holders.of(files.session_id))), path)
        if folder == claude.projects:  # Those whose project is yet to be made are watching the folder above it.
            return self._note([*self._triggers.wanted_by(path), *self._triggers.wanted_by(folder)], path)
        if folder == claude.sessions:
            return registry.record_changed(name)
        above = path.rstrip("/") + "/"
        if concerns_all := f"{claude.sessions}/".startswith(above) or f"{claude.projects}/".startswith(above):
            self._look(registry)
        return concerns_all

    def _note(self, followers: Sequence[object], path: str) -> bool:
        for follower in followers:
            if isinstance(follower, Follower) and follower.reading:
                follower.reading.note(path)
                if self.is_crowded and follower.reading.is_routine(path):
                    self._queue.request_by(follower, self._clock.now() + _ROUTINE_DELAY)
                else:
                    self._queue.request(follower)
        return any(isinstance(follower, Follower) for follower in followers)

    def _look(self, registry: Registry) -> None:
        self._watch_folder(registry)
        registry.look_at_records()
        for follower in filter(None, map(self.followers.get, registry.active)):
            self._queue.request_everything(follower)

    def _watch_folder(self, registry: Registry) -> None:
        claude = registry.claude
        self._triggers.want(registry, folders_to_watch((claude.path, claude.sessions, claude.projects)))

    def queue_changed(self) -> bool:
        """Queue the processes that the registries have changed. Returns whether any is new."""
        known = len(self.followers)
        for folder in self._folders:
            for process, went_idle in folder.registry.take_changed().items():
                if process not in self.followers:
                    self.followers[process] = Follower(process, folder)
                self._signalled(self.followers[process], is_idle=went_idle)
        return len(self.followers) > known

    def _refresh_terminals(self, terminals: Terminals) -> None:
        for event in terminals.refresh(self.followers, self._clock.wall()):
            self._publisher.add(event)
        self._triggers.want(terminals, terminals.watched)
        for process, follower in self.followers.items():
            signal = terminal.signal if (terminal := terminals.around(process)) else None
            if signal != follower.status.wrapped:
                follower.status.wrapped = signal
                self._signalled(follower, is_idle=bool(signal and signal.status == "idle"))
