"""Each line names the one before it, as its own process knows the conversation. That can show a second process:

    prompt A ── call ──────────────── result      the result goes on from a line that prompt B had overtaken
                   └── prompt B ── answer

A person's prompt can go on from any earlier line, after a rewind. Nothing else does in a single process.
"""

from collections import deque
from collections.abc import Iterable, Sequence

from subwatch.sources.claude.lines.evidence import Crossing, Evidence, Line, Prompt, Resumed
from subwatch.sources.claude.lines.fields import Fields
from subwatch.sources.values import timestamp

_MOST_RECENT = 32
"""A process writes fewer lines than this ahead of its prompt."""
_MOST_OVERTAKEN = 256


class Chain:
    """The lines of one entrypoint."""

    def __init__(self) -> None:
        self._recent: deque[tuple[str | None, str | None]] = deque(maxlen=_MOST_RECENT)
        """The id and timestamp of each line since the last prompt."""
        self._overtaken: dict[str | None, str | None] = {}
        """The same for the lines before a prompt, and for those that have gone on from them."""
        self._notice_is_unanswered = False
        """Then the model is at work, and nobody can rewind."""

    def add(self, line: Fields, found: Sequence[Evidence]) -> Crossing | None:
        """`found` is what the line means."""
        crossing = self._go_on_from_overtaken(line, found) if line.parent_uuid in self._overtaken else None
        for evidence in found:
            if _begins_turn(evidence):
                self._notice_is_unanswered = not _may_follow_a_rewind(evidence)
                self._overtake(line)
            elif self._notice_is_unanswered and isinstance(evidence, Line):
                self._notice_is_unanswered = False
        self._recent.append((line.uuid, line.timestamp))
        if len(self._overtaken) > 2 * _MOST_OVERTAKEN:
            self._overtaken = dict(list(self._overtaken.items())[-_MOST_OVERTAKEN:])
        return crossing

    def add_copied(self, line: Fields) -> None:
        """A line that is not read, since it is taken for another session's."""
        self._recent.append((line.uuid, line.timestamp))

    def may_cross(self, lines: Iterable[Fields]) -> bool:
        return not self._overtaken.keys().isdisjoint([line.parent_uuid for line in lines])

    def _go_on_from_overtaken(self, line: Fields, found: Sequence[Evidence]) -> Crossing | None:
        since = self._overtaken[line.uuid] = self._overtaken[line.parent_uuid]
        work = next((each for each in found if isinstance(each, Line)), None)
        may_be_rewind = any(map(_may_follow_a_rewind, found)) and not self._notice_is_unanswered
        if work is None or may_be_rewind:
            return None
        return Crossing(work.place, timestamp(since) or work.place.at)

    def _overtake(self, prompt: Fields) -> None:
        self._overtaken.pop(prompt.uuid, None)
        self._overtaken.update(self._recent)
        self._recent.clear()


def _begins_turn(evidence: Evidence) -> bool:
    """An aside can come between two calls of one reply, whose results then go on from lines before it."""
    return type(evidence) is Resumed or (type(evidence) is Prompt and evidence.kind != "aside")


def _may_follow_a_rewind(evidence: Evidence) -> bool:
    return isinstance(evidence, Resumed) or (isinstance(evidence, Prompt) and evidence.kind in ("request", "skill"))
