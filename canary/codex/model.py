"""The scripted model as OpenAI's Responses API."""

import json
import re
import time
from collections.abc import Iterator

from canary.model import CUE, PLACEHOLDER, Handler, Model
from canary.replies import Call, Fail, Json, Remark, Reply, Say, Script, Together, cue
from canary.waiting import Gates


class CodexModel(Model):
    def __init__(self, script: Script, gates: Gates) -> None:
        super().__init__(script, gates, _Handler)
        self.parts: dict[str, str] = {}
        """The part that each thread played first, by the thread's id."""

    def reply_to(self, request: Json) -> tuple[str | None, Reply]:
        about = json.loads(request["client_metadata"]["x-codex-turn-metadata"])
        # A call of the model's own can hold another part's cue.
        heard = [item for item in request["input"] if not item.get("type", "").endswith("_call")]
        part = (CUE.findall(json.dumps(heard)) or [""])[-1]
        if about.get("request_kind") == "compaction":
            return None, Say(cue(part), input_tokens=0)
        if about.get("request_kind") != "turn" or about.get("thread_source") not in (None, "user", "subagent"):
            return None, Say('{"title": "Untitled"}', input_tokens=0)
        self.parts.setdefault(about["thread_id"], part)
        return part, self.next_reply(part)


class _Handler(Handler):
    server: CodexModel

    def fail(self, reply: Fail) -> None:
        error = {"type": "server_error", "message": "The script refuses."}
        headers = {}
        if reply.resets_in is not None:
            resets_at = int(time.time()) + reply.resets_in
            error |= {"type": "usage_limit_reached", "resets_at": resets_at}
            headers = {"x-codex-primary-used-percent": "100", "x-codex-primary-reset-at": str(resets_at)}
        self.send_json(reply.status, {"error": error}, headers)

    def stream(self, reply: Reply, message_id: str, request: Json) -> None:
        self.event("response.created", response={"id": message_id})
        for index, item in enumerate(_items(reply, message_id, request)):
            self.event("response.output_item.added", output_index=index, item=item)
            self.event("response.output_item.done", output_index=index, item=item)
            self.server.stand_at(reply.pause)
        if not reply.breaks:
            self.event("response.completed", response={"id": message_id, "usage": _usage(**reply.usage)})


def _usage(
    input_tokens: int, output_tokens: int, cache_creation_input_tokens: int, cache_read_input_tokens: int
) -> Json:
    """Here the input includes what was cached."""
    whole_input = input_tokens + cache_creation_input_tokens + cache_read_input_tokens
    return {
        "input_tokens": whole_input,
        "input_tokens_details": {
            "cached_tokens": cache_read_input_tokens,
            "cache_write_tokens": cache_creation_input_tokens,
        },
        "output_tokens": output_tokens,
        "total_tokens": whole_input + output_tokens,
    }


def _items(reply: Reply, message_id: str, request: Json) -> Iterator[Json]:
    if reply.thinking:
        yield {"type": "reasoning", "id": f"rs_{message_id}", "summary": [], "encrypted_content": "c2NyaXB0ZWQ="}
    if text := reply.remark if isinstance(reply, Call) else getattr(reply, "text", ""):
        yield {
            "type": "message",
            "id": message_id,
            "role": "assistant",
            "phase": "commentary" if isinstance(reply, Call | Remark) else "final_answer",
            "content": [{"type": "output_text", "text": text}],
        }
    calls = reply.calls if isinstance(reply, Together) else [reply] if isinstance(reply, Call) else []
    for index, call in enumerate(calls):
        yield _call(call, request) | {"call_id": f"call_{index}_{message_id}"}


def _call(call: Call, request: Json) -> Json:
    if call.tool == "exec":
        return {"type": "custom_tool_call", "name": "exec", "input": call.input["code"]}
    namespace, _, name = call.tool.rpartition(".")
    arguments = PLACEHOLDER.sub(lambda part: _agent_id(part[1], request), json.dumps(call.input))
    return {"type": "function_call", "namespace": namespace or None, "name": name, "arguments": arguments}


def _agent_id(part: str, request: Json) -> str:
    """The id that Codex gave in answer to the call that launched `part`."""
    after_launch = json.dumps(request["input"]).partition(cue(part))[2]
    found = re.search(r"agent_id\W+([\w-]+)", after_launch)
    return found[1] if found else "unknown"
