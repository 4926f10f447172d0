"""How a transcript shows that a later process has resumed its session."""

from subwatch.sources.claude.lines.fields import Fields

RESUME_NOTE = "Continue from where you left off."
"""Older versions add this to a turn that they find unfinished."""
RESUME_REPLY = "No response requested."
"""The CLI itself closes such a turn with this."""
SETTINGS = ("last-prompt", "permission-mode")


class ResumeSign:
    """The only sign on the oldest versions, where the earlier process had finished its turn.

    Now and then the terminal restates its settings: a `last-prompt` line, and then `permission-mode`. It also does so
    before its first prompt, when it has no last prompt to name. So the same mode, restated alone, is a new process's.
    """

    def __init__(self) -> None:
        self._mode: str | None = None
        self._named_last_prompt = False
        self._has_worked = False
        self.is_shown = False
        """A prompt that comes now is a new process's first."""

    def restated(self, line: Fields) -> None:
        if line.type == "last-prompt":
            self._named_last_prompt = True
        elif mode := line.permission_mode:
            self.is_shown |= self._has_worked and mode == self._mode and not self._named_last_prompt
            self._mode = mode
            self._named_last_prompt = False

    def turn_went_on(self) -> None:
        """A new process begins with a prompt, so a sign that the model's work follows was none."""
        self._has_worked = True
        self.is_shown = False
