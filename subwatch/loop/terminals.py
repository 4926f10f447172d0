"""Terminals under `subwatch wrap`: report their changes, and lend their status to the session inside."""

from collections.abc import Callable, Iterable

from subwatch.events import TerminalStatus, event_id, moment
from subwatch.sessions.process import CliProcess
from subwatch.signals import Terminal, TerminalBoard
from subwatch.system.exits import Exits
from subwatch.system.files import folders_to_watch


class Terminals:
    def __init__(self, board: TerminalBoard, exits: Exits, wake: Callable[[], None]) -> None:
        self.board, self._exits, self._wake = board, exits, wake
        self.current: dict[int, Terminal] = {}
        """What a listing shows, by the wrapper's pid: those that run, and those that have just exited."""
        self._running: dict[int, Terminal] = {}
        self.watched: dict[str, int] = {}
        self.stale = True
        self._told: dict[tuple[int, str], tuple[object, ...]] | None = None

    def changed(self, paths: Iterable[str]) -> None:
        folder = self.board.folder + "/"
        self.stale |= any(path.startswith(folder) or folder.startswith(path + "/") for path in paths)

    def refresh(self, processes: Iterable[CliProcess], wall: float) -> list[TerminalStatus]:
        self.stale = False
        self.watched = folders_to_watch([self.board.folder])
        terminals = self.board.read()
        running = {terminal.pid: terminal for terminal in terminals if terminal.exit_status is None}
        for pid in running.keys() - self._running.keys():
            self._exits.follow(("wrapper", pid), pid, running[pid].start, self._wrapper_gone)
        self._running = running
        self.current = {terminal.pid: terminal for terminal in terminals} | running
        inside = {around.pid: each.record.session_id for each in processes if (around := self.around(each))}
        return self._changes(terminals, inside, wall)

    def around(self, process: CliProcess) -> Terminal | None:
        """The terminal whose program this CLI is. A script in a terminal can start many that are not."""
        terminal = next((self._running[p.pid] for p in process.lineage if p.pid in self._running), None)
        if terminal is None or terminal.command is None:
            return None
        interactive = process.record.entrypoint == "cli" and process.began >= terminal.since - 1
        return (
            terminal
            if interactive or terminal.program == "Claude Code" or terminal.child_pid == process.record.pid
            else None
        )

    def _changes(self, terminals: list[Terminal], inside: dict[int, str], wall: float) -> list[TerminalStatus]:
        told = self._told
        self._told = {(t.pid, t.start): _state(t) for t in terminals}
        return [
            _event(terminal, inside.get(terminal.pid), wall)
            for terminal in terminals
            if (
                terminal.exit_status is None
                if told is None
                else told.get((terminal.pid, terminal.start)) != _state(terminal)
            )
        ]

    def _wrapper_gone(self) -> None:
        self.stale = True
        self._wake()


def _state(terminal: Terminal) -> tuple[object, ...]:
    """A title is left out: a spinner changes it many times a second."""
    return (terminal.command, terminal.since, terminal.signal, terminal.attention_at is not None, terminal.exit_status)


def _event(terminal: Terminal, session_id: str | None, wall: float) -> TerminalStatus:
    signal = terminal.signal
    return TerminalStatus(
        id=event_id("terminal", terminal.pid, terminal.start, _state(terminal), wall),
        time=moment(wall),
        pid=terminal.pid,
        session_id=session_id,
        command=terminal.command,
        program=terminal.program,
        status=signal.status if signal else "unknown",
        source=signal.source if signal else None,
        reason=signal.reason if signal else None,
        title=terminal.title,
        needs_attention=terminal.attention_at is not None,
        last_exit=terminal.last_exit,
        exit_status=terminal.exit_status,
    )
