"""A session's wake-ups and schedules, and which of them a firing is.

Only a recent terminal names the one that fired. Every version and host queues its prompt, so that is the usual sign.
"""

from collections.abc import Iterator
from dataclasses import replace

from subwatch.sources.claude.lines.calls import WAKE_UP
from subwatch.sources.claude.lines.evidence import Launch, Place, Receipt
from subwatch.sources.values import Json

_EARLIEST = 120.0
"""The CLI spreads firings out, and may bring one forward by less than this."""
_AT_ONCE = 1.0


class Schedules:
    def __init__(self) -> None:
        self._pending: dict[str, tuple[Launch, str]] = {}
        """Each with its prompt."""
        self._called_off: Launch | None = None
        self._fired_prompt = ""
        self.last_fired: tuple[str, ...] = ()
        """The id of the one whose prompt comes next, if any."""
        self._known_by_prompt = False
        """The firing whose lines are now coming has been counted."""

    def note(self, found: Launch | Receipt, prompt: str) -> None:
        """A call has made or ended some background work."""
        if isinstance(found, Receipt):
            self._pending.pop(found.task, None)
        elif found.kind == "wakeup":
            self._pending[found.task] = found, prompt

    def queued(self, text: str, place: Place) -> Iterator[Launch | Receipt]:
        """A prompt is queued. A person can send the same words, so it must also be time."""
        for launch, prompt in self._pending.values():
            if prompt == text and place.at > (launch.due_at or 0) - _EARLIEST:
                self._known_by_prompt = True
                yield self._fire(launch, place)
                return

    def fired(self, task: str | None, place: Place) -> Iterator[Launch | Receipt]:
        """A line says that one has fired. The CLI may have expanded its prompt, so that `queued` did not know it."""
        counted, self._known_by_prompt = self._known_by_prompt, False
        one_shots = (launch.task for launch, _ in self._pending.values() if launch.until is None)
        likeliest = WAKE_UP if task or WAKE_UP in self._pending else next(one_shots, None)
        if not counted and (known := self._pending.get(task or "") or self._pending.get(likeliest or "")):
            yield self._fire(known[0], place)

    def escaped(self, place: Place) -> Iterator[Receipt]:
        """Esc in the terminal calls off a wake-up, and leaves the schedules."""
        if wake_up := self._pending.pop(WAKE_UP, None):
            self._called_off = replace(wake_up[0], place=place)
            yield Receipt(place=place, task=WAKE_UP, kind="cancellation", status="stopped", delivery=True)

    def listed(self, plans: Json, place: Place) -> Iterator[Launch | Receipt]:
        """The CLI lists what is still planned. That is the only sign of an Esc between turns.

        `/exit` looks the same, but a second list follows at once, of what has `ended`. The wake-up was then still open.
        """
        called_off, self._called_off = self._called_off, None
        if plans.get("ended") and called_off and place.at < called_off.place.at + _AT_ONCE:
            yield replace(called_off, place=place)
        elif not plans.get("wakeup"):
            yield from self.escaped(place)

    def is_firing(self, text: str) -> bool:
        """Is this the prompt of the one that has just fired? A scheduled `/skill` looks like a person's prompt."""
        return bool(self.last_fired) and text == self._fired_prompt

    def take_firing(self) -> tuple[str, ...]:
        fired, self.last_fired = self.last_fired, ()
        return fired

    def turn_went_on(self) -> None:
        self._known_by_prompt = False

    def _fire(self, launch: Launch, place: Place) -> Launch | Receipt:
        self.last_fired = (launch.task,)
        self._fired_prompt = self._pending[launch.task][1]
        if launch.until:
            return replace(launch, place=place, due_at=None)
        del self._pending[launch.task]
        return Receipt(place=place, task=launch.task, kind="firing", status="completed", delivery=True)
