"""The lines of a rollout, as far as we read them. All other fields are skipped unparsed, and they are most bytes."""

import json
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from subwatch.sources.values import decode, mapping, string

_LINE_START = b'{"timestamp":'


Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 53)]


class Tokens(msgspec.Struct, gc=False):
    """Under the names of `Usage`. What Codex calls `input_tokens` includes the two kinds of cached ones."""

    whole_input: Count = msgspec.field(default=0, name="input_tokens")
    cache_read_input_tokens: Count = msgspec.field(default=0, name="cached_input_tokens")
    cache_creation_input_tokens: Count = msgspec.field(default=0, name="cache_write_input_tokens")
    output_tokens: Count = 0

    @property
    def input_tokens(self) -> int:
        uncached = self.whole_input - self.cache_read_input_tokens - self.cache_creation_input_tokens
        return uncached if uncached > 0 else 0


class TokenCount(msgspec.Struct, gc=False):
    total_token_usage: Tokens
    last_token_usage: Tokens


class Limit(msgspec.Struct, gc=False):
    used_percent: float = 0
    resets_at: float | None = None


class Limits(msgspec.Struct, gc=False):
    primary: Limit | None = None
    secondary: Limit | None = None


class State(msgspec.Struct, gc=False):
    command_sessions: Any = None


class Item(msgspec.Struct, gc=False):
    """Something that a turn has completed. Which fields it has depends on its `type`."""

    type: str
    id: Any = None
    content: msgspec.Raw = msgspec.Raw()
    phase: Any = None
    text: Any = None
    status: Any = None
    source: Any = None
    process_id: Any = None
    exit_code: Any = None
    kind: Any = None
    agent_thread_id: Any = None
    tool: Any = None
    receiver_thread_ids: Any = None
    review_output: Any = None


class Payload(msgspec.Struct, gc=False):
    """Which fields it has depends on its `type`, or else on its line's."""

    type: str | None = None
    # Turns
    turn_id: str | None = None
    model: str | None = None
    cwd: str | None = None
    last_agent_message: str | None = None
    error: Any = None
    # Messages and calls
    role: str | None = None
    content: msgspec.Raw = msgspec.Raw()
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    input: Any = None
    output: msgspec.Raw = msgspec.Raw()
    # Usage
    usage: Tokens | None = None
    info: TokenCount | None = None
    rate_limits: Limits | None = None
    # Other work
    item: Item | None = None
    state: State | None = None
    goal: Any = None
    # A legacy rollout has events with these in place of most items.
    message: Any = None
    phase: Any = None
    kind: Any = None
    event_id: Any = None
    agent_thread_id: Any = None
    review_output: Any = None


class Line(msgspec.Struct, gc=False):
    timestamp: str
    type: str
    payload: Payload


decode_line = msgspec.json.Decoder(Line).decode


def recover(data: bytes) -> Line | str | None:
    """For what `decode_line` refuses: the line; or only its kind, if its shape has changed; or None, if it is torn."""
    # msgspec refuses half an emoji. And a line that a kill cut short has the next one glued to it.
    whole = mapping(decode(data) or decode(data[max(0, data.rfind(_LINE_START)) :]))
    if not whole:
        return None
    try:
        return decode_line(string(json.dumps(whole, ensure_ascii=False)) or "")
    except (ValueError, RecursionError):
        return string(mapping(whole.get("payload")).get("type") or whole.get("type"))


class Meta(NamedTuple):
    """What the first line of a rollout says of its thread."""

    id: str
    role: Literal["session", "subagent", "helper"]
    """A helper, such as the one that judges approvals, has no events."""
    session_id: str
    parent_id: str | None
    forked_from_id: str | None
    is_legacy: bool
    cwd: str | None
    originator: str | None
    version: str | None
    branch: str | None
    agent_type: str | None
    agent_path: str | None


def parse_meta(data: bytes) -> Meta | None:
    line = mapping(decode(data))
    payload = mapping(line.get("payload"))
    thread_id = string(payload.get("id"))
    if line.get("type") != "session_meta" or not thread_id:
        return None
    source = mapping(payload.get("source"))
    spawn = mapping(mapping(source.get("subagent")).get("thread_spawn"))
    is_reviewer = source.get("subagent") == "review"
    is_helper = "subagent" in source or "internal" in source
    session_id = string(payload.get("session_id")) if spawn or is_reviewer else thread_id
    if not session_id:
        return None
    return Meta(
        id=thread_id,
        role="subagent" if spawn or is_reviewer else "helper" if is_helper else "session",
        session_id=session_id,
        parent_id=string(spawn.get("parent_thread_id") or payload.get("parent_thread_id")),
        forked_from_id=string(payload.get("forked_from_id")),
        is_legacy=payload.get("history_mode") != "paginated",
        cwd=string(payload.get("cwd")),
        originator=string(payload.get("originator")),
        version=string(payload.get("cli_version")),
        branch=string(mapping(payload.get("git")).get("branch")),
        agent_type="review" if is_reviewer else string(spawn.get("agent_role")),
        agent_path=string(spawn.get("agent_path")),
    )


def text_in(content: msgspec.Raw) -> str:
    """Of a message or a call's output, which is either a string or a list of parts."""
    value = decode(bytes(content))
    parts = [mapping(part).get("text") for part in value] if isinstance(value, list) else [value]
    return "".join(filter(None, map(string, parts)))
