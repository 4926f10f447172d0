"""What can be told of a transcript from a glance at one end, without reading it through."""

from collections.abc import Iterator
from dataclasses import dataclass

from subwatch.claude.values import Json, decode_line, mapping, string, text_of, timestamp

_GLANCE = 4


@dataclass(frozen=True, slots=True)
class Opening:
    """How a session's transcript begins. A fork begins with a copy, so it has the same `uid`."""

    uid: str
    at: float
    cwd: str | None
    entrypoint: str | None
    after_clear: bool
    copied: bool
    """Its lines name another session. Older versions leave no such trace in a fork."""


def _conversation(data: bytes) -> Iterator[Json]:
    return (line for raw in data.split(b"\n")[:-1] if (line := decode_line(raw)).get("type") in ("user", "assistant"))


def parse_opening(start: bytes) -> Opening | None:
    """Read the first bytes of a transcript. None until it has a line of conversation."""
    lines = [line for _, line in zip(range(_GLANCE), _conversation(start), strict=False)]
    if not lines:
        return None
    texts = (text_of(mapping(line.get("message")).get("content")) or "" for line in lines[:2])
    return Opening(
        uid=string(lines[0].get("uuid")) or "",
        at=timestamp(lines[0].get("timestamp")) or 0.0,
        cwd=string(lines[0].get("cwd")),
        entrypoint=string(lines[0].get("entrypoint")),
        after_clear=any(text.startswith("<command-name>/clear<") for text in texts),
        copied=any(line.get("session_id") not in (None, line.get("sessionId")) for line in lines),
    )


def line_times(data: bytes) -> dict[str, float]:
    """The timestamp of each line of conversation, by its id."""
    return {str(line.get("uuid")): timestamp(line.get("timestamp")) or 0.0 for line in _conversation(data)}


def last_time(data: bytes) -> float | None:
    """Of many whole lines, the timestamp of the last that has one."""
    if (found := data.rfind(b'"timestamp"')) < 0:
        return None
    return timestamp(decode_line(data[data.rfind(b"\n", 0, found) + 1 : data.index(b"\n", found)]).get("timestamp"))


def has_reply(data: bytes) -> bool:
    return data.rfind(b'"type":"assistant"') >= 0
