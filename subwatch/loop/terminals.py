"""Terminals under `subwatch wrap`: report their changes, and lend their status to the session inside."""

from collections.abc import Callable, Iterable

from subwatch.events import TerminalStatus, event_id, moment
from subwatch.signals import Terminal, TerminalBoard
from subwatch.system.exits import Exits
from subwatch.system.files import folders_to_watch


class Terminals:
    """The loop's copy of the board on which wrappers post. It is read again when it is `stale`."""

    def __init__(self, board: TerminalBoard, exits: Exits, wake: Callable[[], None]) -> None:
        self.board = board
        self._exits = exits
        self._wake = wake
        self.current: dict[int, Terminal] = {}
        """What a listing shows, by the wrapper's pid: those that run, and those that have just exited."""
        self.running: dict[int, Terminal] = {}
        self._read: list[Terminal] = []
        self.watched: dict[str, int] = {}
        self.stale = True
        self._told: dict[tuple[int, str], tuple[object, ...]] | None = None
        """Each terminal's state when we last told of changes, by its wrapper's pid and start. None until then."""

    def changed(self, paths: Iterable[str]) -> None:
        folder = self.board.folder + "/"
        self.stale |= any(path.startswith(folder) or folder.startswith(path + "/") for path in paths)

    def read(self) -> None:
        self.stale = False
        self.watched = folders_to_watch([self.board.folder])
        self._read = self.board.read()
        running = {terminal.pid: terminal for terminal in self._read if terminal.exit_status is None}
        for pid in running.keys() - self.running.keys():
            self._exits.follow(("wrapper", pid), pid, running[pid].start, self._wrapper_gone)
        self.running = running
        self.current = {terminal.pid: terminal for terminal in self._read} | running

    def changes(self, inside: dict[int, str], wall: float) -> list[TerminalStatus]:
        """What the last `read` has shown. `inside` has the session in each terminal."""
        changed = [terminal for terminal in self._read if self._is_news(terminal)]
        self._told = {(terminal.pid, terminal.start): _state(terminal) for terminal in self._read}
        return [_event(terminal, inside.get(terminal.pid), wall) for terminal in changed]

    def _is_news(self, terminal: Terminal) -> bool:
        if self._told is None:
            return terminal.exit_status is None  # One that exited before we first looked is history.
        return self._told.get((terminal.pid, terminal.start)) != _state(terminal)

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
