"""What the CLI has yet to give the model. While there is any, an `idle` may be only a flash between two turns."""

from collections import deque
from typing import NamedTuple

from subwatch.sources.claude.lines.evidence import Queued

_MOST_WAITING = 256


class _Expected(NamedTuple):
    names: tuple[str, ...]
    """What the notice may call the subagent."""
    since: float


class Inbox:
    """Prompts, commands and notices pass through one queue. Each is expected, queued, taken, and then written down.

    This errs on the side of holding something: that only costs the `idle` window.
    """

    def __init__(self) -> None:
        self._expected: list[_Expected] = []
        self._queued: deque[float] = deque(maxlen=_MOST_WAITING)
        """When each came."""
        self._is_taking = False

    @property
    def is_empty(self) -> bool:
        return not (self._expected or self._queued or self._is_taking)

    def expect_notice(self, names: tuple[str, ...], since: float) -> None:
        """A subagent has ended, and the CLI has yet to write its notice."""
        self._expected.append(_Expected(names, since))

    def note_notice(self, task: str) -> None:
        self._expected = [each for each in self._expected if task not in each.names]

    def note_queue(self, change: Queued) -> None:
        if change.what == "added":
            self._queued.append(change.place.at)
        elif self._queued:
            self._queued.pop()  # No line says which. Keep the oldest, which may be one that `forget` has to drop.
        self._is_taking |= change.what == "taken"

    def note_prompt(self) -> None:
        self._is_taking = False

    def forget(self, until: float) -> None:
        """A stretch has settled that ended then. What still seems to wait from before was lost, as in a kill."""
        self._expected = [each for each in self._expected if each.since > until]
        while self._queued and self._queued[0] <= until:
            self._queued.popleft()
