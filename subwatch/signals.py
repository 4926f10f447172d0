"""What a terminal says about the program in it, and how that ranks beside a session's record."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol, get_args

Status = Literal["working", "blocked", "background", "idle", "unknown"]
Source = Literal["stated", "title", "progress", "guess"]
"""Where a status came from, the most trusted first. A session record and OSC 7501 are both `stated`."""

MENU = "dialog open"
"""The reason of a `blocked` status that no tool call has caused."""

_URGENCY = ("blocked", "working", "background", "idle")


@dataclass(frozen=True, slots=True)
class Signal:
    status: Status
    source: Source
    reason: str | None = None


def strongest(*signals: Signal | None) -> Signal | None:
    """The order of precedence: the better source wins, and between equals the more urgent status."""
    known = [signal for signal in signals if signal and signal.status != "unknown"]
    return min(known, key=lambda s: (get_args(Source).index(s.source), _URGENCY.index(s.status)), default=None)


class SignalSource(Protocol):
    """What a `Watcher` needs of a `subwatch.terminal.Scanner`."""

    @property
    def signal(self) -> Signal | None:
        """The strongest signal now."""

    @property
    def steady_in(self) -> float | None:
        """Seconds until a pending guess starts to count."""

    def listen(self, changed: Callable[[], None]) -> Callable[[], None]:
        """Call `changed` whenever input alters the two above. Returns the function that stops this."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Terminal:
    """What `subwatch wrap` publishes about its terminal. Times are seconds since 1970."""

    pid: int
    """The wrapper's pid."""
    start: str
    child_pid: int
    command: str | None
    """The command that runs now; None at a shell's prompt."""
    since: float
    """When that command, or the prompt, began."""
    program: str | None = None
    """The name of a known agent CLI."""
    process: str | None = None
    """The foreground process, where it differs from the command. Filled in only for a listing."""
    signal: Signal | None = None
    title: str | None = None
    output_at: float | None = None
    attention_at: float | None = None
    fullscreen: bool = False
    last_exit: int | None = None
    """How the shell's last command ended."""
    exit_status: int | None = None
    """How the wrapped program ended, once it has."""


class TerminalBoard(Protocol):
    """What a `Watcher` needs of a `subwatch.terminal.Board`."""

    @property
    def folder(self) -> str:
        """The folder whose changes call for a `read`."""

    def read(self) -> list[Terminal]:
        """The terminals whose wrapper runs, and those that have just exited."""

    def with_foreground(self, terminal: Terminal) -> Terminal:
        """Fill in `process` and `program` from the foreground process."""
