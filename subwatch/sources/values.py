"""Take values out of JSON that may hold anything."""

import codecs
import json
import math
import re
from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]

_SURROGATE = re.compile("[\ud800-\udfff]")
_ID = re.compile(r"[\w-][\w.@-]{0,199}")
# How the lines that matter begin. Inside a JSON string the quotes would be escaped.
_LINE_STARTS = (b'{"parentUuid":', b'{"type":"queue-operation"', b'{"type":"cost-state"')
_JOURNAL_STARTS = (b'{"type":"result"', b'{"type":"failed"')
_REQUEST_LOG = b'{"type":"api-request'
MOST_STRUCTURE = 2 << 20
"""Bytes of a line that may lie outside its strings. Parsed, `{},` takes 25 times its size; text costs little."""
LATEST_TIME = 3e10
"""The year 2920. Windows cannot turn a time after 3000 into a date."""


def decode(data: bytes | str) -> object:
    """The JSON value, or None if it is torn or too dense.

    pydantic's parser is not used, since it refuses the lone surrogates that Node writes.
    """
    if len(data) > MOST_STRUCTURE and _is_too_dense(data if isinstance(data, bytes) else data.encode(errors="replace")):
        return None
    try:
        return json.loads(
            data.removeprefix(codecs.BOM_UTF8).decode(errors="replace") if isinstance(data, bytes) else data
        )
    except (ValueError, RecursionError, MemoryError):  # One emoji makes each character of a line take four bytes.
        return None


def _is_too_dense(data: bytes) -> bool:
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    if unescaped.count(b'"') > MOST_STRUCTURE // 2:
        return True
    return sum(map(len, unescaped.split(b'"')[::2])) > MOST_STRUCTURE


def decode_line(line: bytes, *, journal: bool = False) -> Json:
    """A transcript line. Where a cut-off line has the next one glued to it, that next one."""
    # The log of requests is a third of all bytes, and only repeats the conversation.
    if not line.startswith(_REQUEST_LOG) and (whole := decode(line)) is not None:
        return mapping(whole)
    start = max(line.rfind(start) for start in (_JOURNAL_STARTS if journal else _LINE_STARTS))
    return mapping(decode(line[start:])) if start > 0 else {}


def was_refused(line: bytes) -> bool:
    """For a line of which `decode_line` gave nothing: was that because it is too dense?"""
    return len(line) > MOST_STRUCTURE and not line.startswith(_REQUEST_LOG) and _is_too_dense(line)


def mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def string(value: object) -> str | None:
    """A string that is safe to keep: half an emoji cannot be encoded."""
    if not isinstance(value, str):
        return None
    return value if value.isascii() else _SURROGATE.sub("\ufffd", value)


def count(value: object) -> int:
    return value if type(value) is int and 0 <= value < 1 << 53 else 0


def amount(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < 1 << 53 else None


def epoch(value: object, per_second: int = 1) -> float | None:
    """A time that is given as a number. The CLI writes zero for none."""
    seconds = (amount(value) or 0) / per_second
    return seconds if 0 < seconds < LATEST_TIME else None


def duration(value: object, per_second: int = 1) -> float:
    """In seconds. It is negative if the wall clock was set back by more than had passed."""
    return value / per_second if isinstance(value, int | float) and abs(value) < LATEST_TIME * per_second else 0.0


def timestamp(value: object) -> float | None:
    try:
        parsed = datetime.fromisoformat(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    seconds = (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()
    return seconds if 0 <= seconds < LATEST_TIME else None


def is_id(value: str) -> bool:
    """Can this be put in a path without leading anywhere else?"""
    return _ID.fullmatch(value) is not None


def blocks(content: object) -> list[Json] | None:
    """A message's content as typed blocks, or None if it is no such thing."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    if not isinstance(content, list):
        return None
    for block in content:
        if not isinstance(block, dict) or not isinstance(block.get("type"), str):
            return None
    return content


def text_in(content: list[Json]) -> str | None:
    texts = [block["text"] for block in content if block["type"] == "text" and isinstance(block.get("text"), str)]
    return string("\n".join(texts)) if texts else None


def text_of(content: object) -> str | None:
    return string(content) if isinstance(content, str) else text_in(blocks(content) or [])


def pruned(value: object, depth: int = 64) -> object:
    """A JSON value that can be written out again: what is nested deeper than this, or not finite, becomes null."""
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if not isinstance(value, dict | list):
        return value
    if not depth:
        return None
    if isinstance(value, list):
        return [pruned(item, depth - 1) for item in value]
    return {key: pruned(item, depth - 1) for key, item in value.items()}
