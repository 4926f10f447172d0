"""Turn each trigger into a place in the rescan queue."""

import asyncio
from collections.abc import Callable, Iterator, Sequence

from subwatch.loop.attendance import Witnessed
from subwatch.loop.folder import Folder, Machinery
from subwatch.loop.keys import Tracked
from subwatch.loop.terminals import Terminals
from subwatch.loop.triggers import Triggers
from subwatch.signals import Signal, SignalSource
from subwatch.system.files import folders_to_watch


class Dispatcher:
    def __init__(
        self, folders: Sequence[Folder], triggers: Triggers, terminals: Terminals | None, parts: Machinery
    ) -> None:
        self._folders = folders
        self._triggers = triggers
        self._terminals = terminals
        self._parts = parts
        self._event_loop = asyncio.get_running_loop()

    def watch_folders(self) -> None:
        """Those whose events matter whichever conversations are open."""
        for folder in self._folders:
            self._triggers.want(folder, folder.source.folders)
        if self._terminals:
            self._triggers.want(self._terminals, folders_to_watch([self._terminals.board.folder]))

    def dispatch(self, *, survey: bool, look: bool) -> None:
        """Deal with the file events that have come, and with changes to the keys.

        A `survey` also finds out who is there, trusting no event. A `look` does that and queues everything.
        """
        paths = sorted(self._triggers.take_paths())
        keys_changed = self._parts.keys.take_changed()
        for folder in self._folders:
            if look:
                folder.look_at_everything()
            elif survey or keys_changed:
                folder.source.look()
            self._triggers.had_news |= folder.step(paths) or keys_changed
            if keys_changed:
                self._follow_keys(folder)
            self._triggers.want(folder, folder.source.folders)
        are_new = self.queue_changed()
        if terminals := self._terminals:
            terminals.changed(paths)
            if look or survey or terminals.stale or (are_new and terminals.current):
                self._refresh_terminals(terminals)

    def queue_changed(self) -> bool:
        """Returns whether any witness is new."""
        have_new = [folder.queue_changed() for folder in self._folders]
        return any(have_new)

    # Keys

    def _follow_keys(self, folder: Folder) -> None:
        keys = self._parts.keys
        for witness in folder.witnesses:
            keys.assign(witness)
        if keys.has_unseen_exit:
            folder.sweep.request()
        for tracked in keys.exited:
            self._end_unseen_children(folder, tracked)
        for session_id, follower in folder.followers.items():
            keys.inherit(session_id)
            if keys.key_of(session_id) and not self._parts.publisher.is_followed(session_id):
                self._parts.queue.request(follower)

    def _end_unseen_children(self, folder: Folder, launcher: Tracked) -> None:
        """We cannot see a process in a container go, so the exit of its launcher stands for that."""
        for session_id in launcher.session_ids:
            for witness in folder.witnesses.of(session_id):
                if witness.is_in(session_id) and not witness.lineage and launcher.is_launcher_of(witness):
                    folder.witnesses.lose(witness, "vanished")

    # Terminals

    def attach_scanner(self, folder: Folder, attendance: Witnessed, scanner: SignalSource) -> Callable[[], None]:
        status = attendance.status

        def look() -> None:
            if not attendance.witness.gone:
                folder.signal(attendance.witness, is_idle=_is_idle(scanner.signal))

        def changed() -> None:  # On whichever thread feeds the scanner.
            if not self._event_loop.is_closed():
                self._event_loop.call_soon_threadsafe(look)

        def detach() -> None:
            stop_listening()
            status.scanners = [other for other in status.scanners if other is not scanner]
            changed()

        stop_listening = scanner.listen(changed)
        status.scanners.append(scanner)
        look()
        return detach

    def _refresh_terminals(self, terminals: Terminals) -> None:
        terminals.read()
        inside: dict[int, str] = {}
        for folder, attendance in self._live():
            witness = attendance.witness
            terminal = folder.source.terminal_of(witness, terminals.running)
            if terminal:
                inside[terminal.pid] = witness.session_id
            signal = terminal.signal if terminal else None
            if signal != attendance.status.wrapped:
                attendance.status.wrapped = signal
                folder.signal(witness, is_idle=_is_idle(signal))
        for event in terminals.changes(inside, self._parts.clock.wall()):
            self._parts.publisher.add(event)
        self._triggers.want(terminals, terminals.watched)

    def _live(self) -> Iterator[tuple[Folder, Witnessed]]:
        for folder in self._folders:
            yield from ((folder, each) for each in folder.attendances.values() if not each.witness.gone)


def _is_idle(signal: Signal | None) -> bool:
    return signal is not None and signal.status == "idle"
