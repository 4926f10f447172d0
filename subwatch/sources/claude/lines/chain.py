"""Each line names the one before it, as its own process knows the conversation. That can show a second process."""

from collections import deque
from collections.abc import Iterable

from subwatch.sources.claude.lines.fields import Fields

_MOST_REMEMBERED = 16


class Chain:
    def __init__(self) -> None:
        self._last: str | None = None
        self._before_last: str | None = None
        self._loose_ends: deque[str | None] = deque(maxlen=_MOST_REMEMBERED)
        """The lines after which another process may have taken over."""

    def add(self, line: Fields) -> bool:
        """Returns whether it is work that goes on from a loose end. A prompt may do that too, after a rewind."""
        self._before_last = self._last
        self._last = line.uuid
        parent = line.parent_uuid
        if parent == self._before_last or parent is None or parent not in self._loose_ends:
            return False
        self.may_change_hands()
        return line.type == "assistant" or line.tool_use_result is not None

    def may_cross(self, lines: Iterable[Fields]) -> bool:
        """Does any of these go on from a loose end?"""
        return not {line.parent_uuid for line in lines}.isdisjoint(filter(None, self._loose_ends))

    def may_change_hands(self) -> None:
        """The last line could be another process's first."""
        self._loose_ends.append(self._before_last)
