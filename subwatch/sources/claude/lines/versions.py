"""What is known of the CLI's versions. It is for advice only: the readers test for fields, never for versions."""

import re

Version = tuple[int, int, int]

OLDEST_SUPPORTED: Version = (2, 1, 150)
NEWEST_WITHOUT_SDK_STATUS: Version = (2, 1, 241)
"""The newest that is known to state no status in a `claude -p` or SDK session. Older ones state none either."""

_VERSION = re.compile(r"([0-9]{1,9})\.([0-9]{1,9})\.([0-9]{1,9})")


def parse_version(text: str | None) -> Version | None:
    match = _VERSION.match(text or "")
    return (int(match[1]), int(match[2]), int(match[3])) if match else None
