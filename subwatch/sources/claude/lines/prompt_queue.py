"""Which prompts were sent during a turn, and so belong to that turn's stretch.

The CLI's own mark, `promptSource: "queued"`, does not say: hosts never set it, and the terminal also sets it on a
prompt that only waited for `/compact`. So we compare the time of sending with the time of the turn's last line.
"""

import math
from collections import deque
from typing import NamedTuple

_MOST_WAITING = 256


class _Sent(NamedTuple):
    digest: int
    at: float
    is_command: bool


class PromptQueue:
    def __init__(self) -> None:
        self._waiting: deque[_Sent] = deque(maxlen=_MOST_WAITING)
        self.worked_at = -math.inf
        """When a turn last went on."""

    @property
    def has_prompts(self) -> bool:
        """Will another turn follow this one?"""
        return not all(sent.is_command for sent in self._waiting)

    def add(self, text: str, at: float) -> None:
        """The text is empty for a prompt that has an image or several blocks."""
        self.worked_at = min(self.worked_at, at)  # That line stands before this one, even if the clock was set back.
        self._waiting.append(_Sent(hash(text), at, text.startswith("/")))

    def withdraw(self, text: str) -> None:
        """The turn has absorbed this prompt, or the person has taken it back."""
        if sent := self._newest_of(text):
            self._waiting.remove(sent)

    def take(self, text: str, *, was_enqueued: bool) -> bool:
        """A prompt begins its turn. Was it sent during the turn before?

        If it `was_enqueued`, it is in the queue even if no text there matches: the CLI expands pastes and commands.
        """
        sent = self._newest_of(text)
        if sent is None and was_enqueued and self._waiting:
            sent = self._waiting[-1]
        if sent:
            self._waiting.remove(sent)
            if sent.at < self.worked_at:
                return True
        # It did not have to wait, so whatever seems to have waited since that turn has left the queue unseen.
        while self._waiting and self._waiting[0].at < self.worked_at:
            self._waiting.popleft()
        return False

    def _newest_of(self, text: str) -> _Sent | None:
        digest = hash(text)
        return next((sent for sent in reversed(self._waiting) if sent.digest == digest), None)
