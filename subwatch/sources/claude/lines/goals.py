"""A session's `/goal`: a stop hook that judges each answer until the goal is met, given up or cleared."""

from collections.abc import Iterator

from subwatch.sources.claude.lines.evidence import GoalCheck, Halt, Place
from subwatch.sources.values import Json, mapping


class Goal:
    def __init__(self) -> None:
        self.is_set = False
        self._condition: object = None
        self._file = ""
        """Where it was set. `/clear` drops it."""
        self._is_judging = False
        self._refused = False
        """It has turned the last answer down."""

    def replied(self, place: Place) -> Iterator[GoalCheck]:
        """The model has written a line, which may end its answer."""
        self._refused = False
        self.is_set = self._is_judging = place.file == self._file
        if self.is_set:
            yield GoalCheck(place, met=False)

    def status(self, status: Json, place: Place) -> Iterator[GoalCheck | Halt]:
        """Read a `goal_status` attachment. A sentinel says that the goal was set or, if it is `met`, cleared."""
        is_over = status.get("met") is True or status.get("failed") is True
        self.is_set = not is_over
        self._condition = status.get("condition")
        self._file = place.file
        self._is_judging = self._refused = False
        if status.get("sentinel"):
            return
        if status.get("failed") is True:
            yield Halt(place, "goal_unmet")
        elif is_over:
            yield GoalCheck(place, met=True)
        else:
            self._refused = True

    def hooks_ran(self, hooks: object, place: Place) -> Iterator[Halt]:
        """The stop hooks are over. A check that gave no judgement broke, or was interrupted if it has no duration."""
        for hook in map(mapping, hooks if isinstance(hooks, list) else ()):
            if self._is_judging and hook.get("promptText") == self._condition:
                self._is_judging = False
                yield Halt(place, "goal_unmet" if "durationMs" in hook else "interrupted")

    def overridden(self, place: Place) -> Halt:
        """The CLI has ended the turn, though a stop hook went on objecting."""
        return Halt(place, "goal_unmet" if self._refused else "hook")
