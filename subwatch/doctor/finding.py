"""What a check says."""

from dataclasses import dataclass
from typing import Literal

from subwatch.events import WatcherWarning


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "broken"]
    check: str
    message: str
    remedy: str | None = None
    """Each finding that is not `ok` has one."""


def finding_of(warning: WatcherWarning) -> Finding:
    is_slight = warning.kind == "line_too_long"
    return Finding("warning" if is_slight else "broken", warning.kind, warning.message, warning.remedy)
