"""The one sign of a `--resume` in the oldest CLIs, which write no note about the earlier process.

Now and then the terminal restates its settings: a `last-prompt` line, and then `permission-mode`. It also does so just
before its first prompt, when it has no last prompt to name. So the same mode, restated alone, is a new process's.
"""

from subwatch.claude.values import Json, string

SETTINGS = ("last-prompt", "permission-mode")


class ResumeSign:
    def __init__(self) -> None:
        self._mode: str | None = None
        self._named_last_prompt = False
        self._has_worked = False
        self.is_shown = False
        """A prompt that comes now is a new process's first."""

    def restated(self, line: Json) -> None:
        if line["type"] == "last-prompt":
            self._named_last_prompt = True
        elif mode := string(line.get("permissionMode")):
            self.is_shown |= self._has_worked and mode == self._mode and not self._named_last_prompt
            self._mode = mode
            self._named_last_prompt = False

    def turn_went_on(self) -> None:
        """A new process begins with a prompt, so a sign that the model's work follows was none."""
        self._has_worked = True
        self.is_shown = False
