"""A mark is a moment on the wall clock, which the CLI stamps its lines from. So any process can use it."""

from datetime import UTC, datetime

_FORMAT = "mark-%Y%m%dT%H%M%S.%fZ"


def make_mark(wall: float) -> str:
    return datetime.fromtimestamp(wall, UTC).strftime(_FORMAT)


def read_mark(mark: str | None) -> datetime | None:
    if isinstance(mark, str) and mark.startswith("stream-"):
        raise ValueError(f"{mark!r} is a stream's mark, so it needs a Fleet or --from")
    try:
        return None if mark is None else datetime.strptime(mark, _FORMAT).replace(tzinfo=UTC)
    except (TypeError, ValueError):
        raise ValueError(f"{mark!r} is not a mark; take one with Watcher.mark() or `subwatch mark`") from None
