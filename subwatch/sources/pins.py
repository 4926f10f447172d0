"""A pin is an assumption about a CLI's undocumented files. Each source lists its own.

A reader reports a pin at the spot where it relies on it. The watcher, `subwatch doctor` and the canary all run
those readers, so there is no second copy of a check to drift.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

UPGRADE = "upgrade subwatch; if it is current, report this message and use an earlier CLI meanwhile."


class Assumption(Enum):
    """Each member says what is expected, and what stops working if that does not hold."""

    def __init__(self, expected: str, stops: str) -> None:
        self.expected = expected
        self.stops = stops

    @property
    def kind(self) -> str:
        return "pin." + self.name.lower()

    @property
    def remedy(self) -> str:
        return f"The CLI has changed: {UPGRADE}"


@dataclass(frozen=True, slots=True)
class Broken:
    """A pin that does not hold. `found` never holds conversation text."""

    pin: Assumption
    found: str
    file: str

    def message(self, version: str | None) -> str:
        return (
            f"PINNED ASSUMPTION BROKEN: expected: {self.pin.expected}; found: {self.found}; "
            f"stops working: {self.pin.stops}; file: {self.file}; CLI version: {version or 'unknown'}"
        )


Report = Callable[[Broken], None]


def word(value: object) -> str:
    """Show a value that should be one of the CLI's keywords, or else only its type: it could be anything."""
    if value is None:
        return "nothing"
    if isinstance(value, str) and len(value) <= 32 and value.replace("-", "_").isidentifier():
        return repr(value)
    return f"a value of type {type(value).__name__}"
