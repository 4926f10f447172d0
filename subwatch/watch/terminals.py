"""Terminals under `subwatch wrap`: report their changes, and lend their status to the session inside."""

from collections.abc import Callable, Iterable

from subwatch.events import TerminalStatus, event_id, moment
from subwatch.signals import Terminal, TerminalBoard
from subwatch.system.files import folders_to_watch
from subwatch.watch.context import Context
from subwatch.watch.session import Session


class Terminals:
    def __init__(self, board: TerminalBoard, context: Context, wake: Callable[[], None]) -> None:
        self.board, self._context, self._wake = board, context, wake
        self.current: dict[int, Terminal] = {}
        """What a listing shows, by the wrapper's pid: those that run, and those that have just exited."""
        self._running: dict[int, Terminal] = {}
        self.watched: dict[str, int] = {}
        self.stale = True
        self._told: dict[tuple[int, str], tuple[object, ...]] | None = None

    def changed(self, path: str) -> None:
        folder = self.board.folder + "/"
        self.stale |= path.startswith(folder) or folder.startswith(path + "/")

    def refresh(self, sessions: Iterable[Session]) -> list[TerminalStatus]:
        self.stale = False
        self.watched = folders_to_watch([self.board.folder])
        terminals = self.board.read()
        running = {terminal.pid: terminal for terminal in terminals if terminal.exit_status is None}
        for pid in running.keys() - self._running.keys():
            self._context.exits.follow(("wrapper", pid), pid, running[pid].start, self._wrapper_gone)
        self._running = running
        self.current = {terminal.pid: terminal for terminal in terminals} | running
        inside = {}
        for session in sessions:
            terminal = self.around(session)
            if terminal:
                inside[terminal.pid] = session.record.session_id
            if (signal := terminal.signal if terminal else None) != session.wrapped:
                session.wrapped = signal
                self._context.signalled(session, signal)
        return self._changes(terminals, inside)

    def around(self, session: Session) -> Terminal | None:
        """The terminal whose program the session is. A script in a terminal can start many that are not."""
        terminal = next((self._running[p.pid] for p in session.lineage if p.pid in self._running), None)
        if terminal is None or terminal.command is None:
            return None
        interactive = session.record.entrypoint == "cli" and session.began >= terminal.since - 1
        return (
            terminal
            if interactive or terminal.program == "Claude Code" or terminal.child_pid == session.record.pid
            else None
        )

    def _changes(self, terminals: list[Terminal], inside: dict[int, str]) -> list[TerminalStatus]:
        told, wall = self._told, self._context.clock.wall()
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
