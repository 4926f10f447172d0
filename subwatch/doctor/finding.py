"""What a check says."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "broken"]
    check: str
    message: str
    remedy: str | None = None
    """Each finding that is not `ok` has one."""
