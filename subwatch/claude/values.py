"""Take values out of JSON that may hold anything."""

import codecs
import json
import re
from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]

_SURROGATE = re.compile("[\ud800-\udfff]")
_ID = re.compile(r"[\w-][\w.@-]{0,199}")
# How the CLI begins a line. Inside a JSON string the quotes would be escaped.
_LINE_START = re.compile(rb'\{"(?:parentUuid|type)":')
_MOST_GLUE_TRIES = 64
LATEST_TIME = 1e11


def decode(data: bytes | str) -> object:
    """The JSON value, or None if it is torn. (pydantic's parser refuses the lone surrogates that Node writes.)"""
    try:
        return json.loads(
            data.removeprefix(codecs.BOM_UTF8).decode(errors="replace") if isinstance(data, bytes) else data
        )
    except (ValueError, RecursionError):
        return None


def decode_line(line: bytes) -> Json:
    """A transcript line. Where a cut-off line has the next one glued to it, that next one."""
    if (whole := decode(line)) is not None:
        return mapping(whole)
    for _, start in zip(range(_MOST_GLUE_TRIES), _LINE_START.finditer(line, 1), strict=False):
        if isinstance(glued := decode(line[start.start() :]), dict):
            return glued
    return {}


def mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def string(value: object) -> str | None:
    """A string that is safe to keep: half an emoji cannot be encoded."""
    if not isinstance(value, str):
        return None
    return value if value.isascii() else _SURROGATE.sub("\ufffd", value)


def count(value: object) -> int:
    return value if type(value) is int and 0 <= value < 1 << 53 else 0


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
