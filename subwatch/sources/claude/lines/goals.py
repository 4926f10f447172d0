"""A session's `/goal`: a stop hook that judges each answer until the goal is met, given up or cleared."""

from collections.abc import Iterator

from subwatch.sources.claude.lines.evidence import GoalCheck, Halt, Place
from subwatch.sources.values import Json, mapping


class Goal:
    def __init__(self) -> None:
        self._condition: object = None
        """None while no goal is set."""
        self._file = ""
        """Where it was set. `/clear` drops it."""
        self._is_judging = False
        self._refused = False
        """It has turned the last answer down."""

    def replied(self, place: Place) -> GoalCheck | None:
        """The model has written a line, which may end its answer."""
        self._refused = False
        self._is_judging = self._condition is not None and place.file == self._file
        return GoalCheck(place, met=False) if self._is_judging else None

    def status(self, status: Json, place: Place) -> Iterator[GoalCheck | Halt]:
        """Read a `goal_status` attachment. A sentinel says that the goal was set or, if it is `met`, cleared."""
        is_over = status.get("met") is True or status.get("failed") is True
        self._condition = None if is_over else status.get("condition", "")
        self._file = place.file
        if status.get("sentinel"):
            return
        self._is_judging = False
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
