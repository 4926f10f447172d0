"""The seam between one CLI and everything that is shared. To add a CLI, implement these two protocols.

A `Source` is one folder of one CLI. It says who is there, and opens a `Conversation` for a session id. The loop has
that read what is new, and then put its rulings before the stability clock. Watching live, catching up, a late wait
and `history` all go this one way, so a source never knows which of them it serves, or what is news.

Everything here runs on the host's event loop. Long work is cut into slices: an iterator yields None where it may be
paused.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from subwatch.clock.rulings import Who
from subwatch.clock.stability import StabilityClock
from subwatch.clock.windows import Windows
from subwatch.events import Cli, OpenCall, SubagentCompleted
from subwatch.signals import Terminal
from subwatch.sources.witness import Sighting, Witness, Witnesses
from subwatch.system.exits import Exits
from subwatch.system.time import Clock
from subwatch.warnings import Warnings


class Rescan(Protocol):
    def __call__(self, session_id: str, *, is_routine: bool = False) -> None:
        """Have a conversation read and judged, and opened first if need be.

        A change that `is_routine` cannot bring a verdict at once, so under a flood it may wait.
        """


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    """What a source is given."""

    clock: Clock
    windows: Windows
    warnings: Warnings
    exits: Exits
    witnesses: Witnesses
    """The source adds and changes these. The loop then rescans their conversations, and tells of their status."""
    rescan: Rescan
    wake: Callable[[], None]
    """Call this after changing a witness from a callback of the event loop's, such as one of `exits`."""
    sweep: Callable[[], None]
    """Say that a process may have come and gone unseen. The loop then opens all that was `written_since` it knew."""
    declared: Callable[[str], Sequence[SubagentCompleted]]
    """The verdicts on a subagent that can no longer be taken back, by its id."""


class Conversation(Protocol):
    """One session id: its transcript and its subagents' files, however many processes have held it."""

    @property
    def folders(self) -> dict[str, int]:
        """Those whose file events matter, with their inodes."""

    @property
    def written_at(self) -> float:
        """When its transcript was last written, on the wall clock. Zero if it has none."""

    @property
    def cost_usd(self) -> float | None:
        """The CLI's own total, if it writes one."""

    def look(self, *, everything: bool) -> None:
        """Have the next `read` go to every file that could overturn a verdict, whatever the file events have said.

        With `everything`, it also searches for files that have moved or never came.
        """

    def read(self, stop_at: float) -> bool:
        """Read what is new, until that time on the clock's stopwatch. True when it is up to date."""

    def judge(self, clock: StabilityClock) -> Iterator[None]:
        """Put the open runs and stretches before the clock, each with a ruling, and let go of those that it ends.

        It is paused only before it is first up to date. Nothing is read meanwhile, but witnesses may change.
        """

    def judge_backlog(self, clock: StabilityClock) -> None:
        """In the middle of a long `read`, put before the clock any runs whose state nothing unread can change."""

    def who(self, witness: Witness | None) -> Who:
        """Whose conversation it is: by this witness, and by the lines for whatever that leaves out."""

    def questions(self, witness: Witness) -> tuple[OpenCall, ...]:
        """The open calls about which a person may be being asked, the likeliest first."""


class Source(Protocol):
    """One folder of one CLI. It is made as `Source(folder, surroundings)`."""

    cli: Cli
    folder: str

    # Who is there

    @property
    def folders(self) -> dict[str, int]:
        """Those whose file events matter whichever conversations are open, with their inodes."""

    def restore(self, witness: Witness) -> None:
        """An earlier watcher saw this one. Add it to the witnesses, and find out whether it is still there."""

    def look(self) -> None:
        """Find out who is there, trusting no file event: at the start, on the settle tick, and before a question."""

    def changed(self, paths: Sequence[str]) -> bool:
        """Deal with file events. It gets those of every source, and returns whether any was its own.

        A folder is named when its watch has just begun, since something may have happened there unseen. While
        `is_behind`, this is called on each turn of the loop, with or without paths, to take the next step.
        """

    @property
    def is_behind(self) -> bool:
        """There are processes that it has yet to look at."""

    def has_seen_all(self) -> bool:
        """Is it sure that, just now, no process has come or gone without its having been told?"""

    def left_behind(self) -> Iterable[Sighting]:
        """What dead processes have left on disk. A name or a pid can be looked up there."""

    def terminal_of(self, witness: Witness, terminals: Mapping[int, Terminal]) -> Terminal | None:
        """Which of these wrapped terminals shows its conversation? They are given by the wrapper's pid."""

    def stop(self) -> None:
        """The watcher is closing. Let go of any descriptors."""

    # Which conversations there are

    def has(self, session_id: str) -> bool:
        """Is there a session with exactly this id? It is quick, and the text can be anything."""

    def written_since(self, at: float) -> Iterator[str | None]:
        """The ids of the sessions that may have done work since then. With zero, all."""

    def past_names(self) -> Iterator[tuple[str, str] | None]:
        """The name and id of recent sessions, newest first. They only serve as hints when a target fits nothing."""

    def could_be_agent(self, text: str) -> bool:
        """Has this the form of a subagent's id, or of a tool call's?"""

    def find_agents(self, targets: Collection[str]) -> Iterator[tuple[str, str] | None]:
        """Each of these that is a subagent's id or its launching call's, with its session's id. Likeliest first."""

    def kinship(self, session_id: str) -> Collection[str]:
        """Names that a session shares with those that it was forked or switched from. A key passes along them.

        Empty until it has written enough to tell.
        """

    def itinerary(self, session_id: str, since: float | None) -> Iterator[str | None]:
        """The conversations that its process has been in since then, in order, as far as the files tell.

        It is asked when no watcher saw the switches. With no time, it begins at this conversation's own start.
        """

    def open(self, session_id: str) -> Conversation:
        """It need not exist yet."""

    def close(self, session_id: str) -> None:
        """The loop has let go of this conversation."""
