"""The few fields of a transcript line that we need of every line.

Nearly all lines are a reply, a tool's result or something that we skip, and nearly all their bytes are text that no
verdict needs. Decoding only these fields steps over the rest. A line of a rarer kind is then parsed whole.
"""

import json
from typing import Annotated, Any

import msgspec
from msgspec import Raw, Struct

from subwatch.sources.values import MOST_STRUCTURE, Json, decode, decode_line, mapping, pruned, string, was_refused

Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 53)]
ABSENT = Raw()


class CacheWrites(Struct, gc=False):
    ephemeral_1h_input_tokens: Count = 0


class Tokens(Struct, gc=False, frozen=True):
    """What a reply used, or one of the requests that the server made for it."""

    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    cache_read_input_tokens: Count = 0
    cache_creation: CacheWrites | None = None
    iterations: "list[Tokens] | None" = None
    """Those requests. The CLI fills this in, if only with an empty list, when the reply's stream has ended."""
    type: str | None = None
    model: str | None = None

    @property
    def context(self) -> int:
        """The size of the request."""
        return self.input_tokens + self.cache_creation_input_tokens + self.cache_read_input_tokens


class Block(Struct, gc=False):
    type: str | None = None
    text: str | None = None
    id: str = ""
    name: str = "unknown"
    input: Raw = ABSENT
    tool_use_id: str = ""
    content: Raw = ABSENT
    is_error: bool | None = None


class Message(Struct, gc=False):
    id: str | None = None
    role: str | None = None
    model: str | None = None
    content: list[Block] | str | None = None
    stop_reason: str | None = None
    usage: Tokens | None = None


class Details(Struct, gc=False, rename="camel"):
    """The signs, in a tool's result, that the call goes on in the background."""

    background_task_id: Any = None
    detached_tool_call: Any = None


class Attachment(Struct, gc=False):
    type: str | None = None


class Fields(Struct, gc=False, rename="camel"):
    type: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    timestamp: str | None = None
    version: str | None = None
    entrypoint: str | None = None
    git_branch: str | None = None
    is_sidechain: bool = False
    message: Message | None = None
    attachment: Attachment | None = None
    permission_mode: str | None = None
    # Of a reply
    request_ref: str | None = None
    request_id: str | None = None
    request_session_id: str | None = None
    """Only a copy has this."""
    is_api_error_message: bool = False
    # Of a tool's result
    tool_use_result: Details | list[Raw] | str | None = None
    tool_denial_kind: str | None = None
    tool_call_ended: str | None = None
    tool_ends_turn: bool = False
    mcp_meta: Raw = ABSENT


_decode_fields = msgspec.json.Decoder(Fields).decode
_NESTED: dict[tuple[type[Struct], str], type[Struct]] = {
    (Fields, "message"): Message,
    (Message, "content"): Block,
    (Message, "usage"): Tokens,
}
_UNREADABLE = (msgspec.MsgspecError, ValueError, RecursionError)


def fields_of(data: bytes) -> Fields | None:
    """None if the line is too dense to parse. A field of the wrong type counts as absent."""
    if len(data) > MOST_STRUCTURE and was_refused(data):
        return None
    try:
        return _decode_fields(data)
    except _UNREADABLE:
        # It has such a field, or half an emoji, or it was cut off and has the next line glued to it.
        return _decode_fields(_encoded(_fitting(decode_line(data), Fields)))


def _fitting(fields: Json, struct: type[Struct]) -> Json:
    """Those of the fields that have the type that the struct gives them."""
    kept = {}
    for name in fields.keys() & struct.__struct_encode_fields__:
        value = fields[name]
        if (inner := _NESTED.get((struct, name))) and isinstance(value, dict):
            value = _fitting(value, inner)
        elif inner and isinstance(value, list):
            value = [_fitting(mapping(item), inner) for item in value]
        try:
            msgspec.json.decode(_encoded({name: value}), type=struct)
        except _UNREADABLE:
            continue
        kept[name] = value
    return kept


def _encoded(fields: Json) -> bytes:
    return (string(json.dumps(pruned(fields), ensure_ascii=False)) or "").encode()


def value_of(raw: Raw) -> object:
    """Parse a field that was stepped over."""
    try:
        return msgspec.json.decode(raw)
    except _UNREADABLE:  # It is absent, or holds a number too large for msgspec or bytes that are no UTF-8.
        return decode(bytes(raw))
