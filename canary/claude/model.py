"""The scripted model as Anthropic's Messages API."""

import base64
import hashlib
import json
import re
import time
import uuid
from collections.abc import Iterator

from canary.claude.calls import MODEL_ADDRESS, PLAN_FILE
from canary.model import CUE, PLACEHOLDER, Handler, Model
from canary.replies import Call, Fail, Json, Remark, Reply, Say, Script, Together, cue
from canary.scenario import Gateway
from canary.waiting import Gates

NOTIFICATION = re.compile(r"<task-notification>.*?</task-notification>", re.DOTALL)
"""It can quote another part's cue."""
SIDE_REQUEST = re.compile(r"\[SUGGESTION MODE|Describe your most recent action|create a detailed summary")
"""The CLI's own questions about a conversation. They come with all its tools and history."""
DEFERRED_TOOLS = re.compile(r"deferred tools are now available[^\n]*\n((?:[\w-]+(?:\n|$))+)")
GOAL_CHECK = re.compile(r"stopping condition")
WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
WEBSOCKET_CLOSE = b"\x88\x02\x03\xe8"
JUDGE = "judge"
"""The part that says whether a `/goal` has been met."""


class ClaudeModel(Model):
    def __init__(self, script: Script, gates: Gates) -> None:
        super().__init__(script, gates, _Handler)
        self.gateway: Gateway | None = None
        self.tools: set[str] = set()
        """Every tool that the CLI has offered, loaded or not."""

    def reply_to(self, request: Json) -> tuple[str | None, Reply]:
        messages = request.get("messages", [])
        heard = "\n".join(_texts(messages))
        latest = "\n".join(_texts(_since_last_reply(messages)))
        part = (CUE.findall(NOTIFICATION.sub("", heard)) or [""])[-1]
        if GOAL_CHECK.search(latest):
            return None, self.next_reply(JUDGE)
        if not request.get("tools"):
            return None, Say("Untitled", input_tokens=0)
        if SIDE_REQUEST.search(latest):
            return None, Say(f"<summary>{cue(part)}</summary>", input_tokens=0)
        self.tools.update([tool["name"] for tool in request["tools"]])
        self.tools.update(*(names.split() for names in DEFERRED_TOOLS.findall(heard)))
        return part, self.next_reply(part)

    def new_message_id(self) -> str:
        return {"one-id": "msg_relay", "no-id": ""}.get(self.gateway, super().new_message_id())


def _texts(messages: list[Json]) -> Iterator[str]:
    """What the model was told, but for tools' results, which can quote another part's cue."""
    for message in messages:
        if message["role"] != "assistant":
            content = message["content"]
            yield from [content] if isinstance(content, str) else (block.get("text", "") for block in content)


def _since_last_reply(messages: list[Json]) -> list[Json]:
    replies = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    return messages[replies[-1] + 1 :] if replies else messages


class _Handler(Handler):
    server: ClaudeModel

    def do_POST(self) -> None:
        if "count_tokens" in self.path:
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_json(200, {"input_tokens": 100}, {})
        else:
            super().do_POST()

    def do_GET(self) -> None:
        """The far end of a `socket_monitor`."""
        if not (key := self.headers["Sec-WebSocket-Key"]):
            self.send_error(404)
            return
        accept = base64.b64encode(hashlib.sha1((key + WEBSOCKET_GUID).encode()).digest()).decode()
        self.protocol_version = "HTTP/1.1"
        self.begin(101, {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Accept": accept})
        self.server.stand_at(self.path.removeprefix("/"))
        self.wfile.write(WEBSOCKET_CLOSE)

    def fail(self, reply: Fail) -> None:
        headers = {"x-should-retry": str(reply.retry).lower()}
        if reply.resets_in is not None:
            headers |= {
                "anthropic-ratelimit-unified-status": "rejected",
                "anthropic-ratelimit-unified-representative-claim": "five_hour",
                "anthropic-ratelimit-unified-reset": str(int(time.time()) + reply.resets_in),
            }
        kinds = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}
        error = {"type": kinds.get(reply.status, "api_error"), "message": "The script refuses."}
        self.send_json(reply.status, {"type": "error", "error": error}, headers)

    def stream(self, reply: Reply, message_id: str, request: Json) -> None:
        short, long = reply.cache_writes if reply.input_tokens else (0, 0)
        usage = reply.usage | {
            "cache_creation": {"ephemeral_5m_input_tokens": short, "ephemeral_1h_input_tokens": long}
        }
        message = {"type": "message", "role": "assistant", "model": request["model"], "content": []}
        if message_id:
            message["id"] = message_id
        self.event("message_start", message=message | {"stop_reason": None, "usage": usage})
        for index, (opening, *deltas) in enumerate(_blocks(reply, request, self.headers["Host"])):
            self.event("content_block_start", index=index, content_block=opening)
            for delta in deltas:
                self.event("content_block_delta", index=index, delta=delta)
            self.event("content_block_stop", index=index)
            self.server.stand_at(reply.pause)
        if reply.breaks == "error":
            self.event("error", error={"type": "api_error", "message": "The script breaks off."})
        elif not reply.breaks:
            self.event("message_delta", delta={"stop_reason": self._stop_reason(reply)}, usage=reply.usage)
            self.event("message_stop")

    def _stop_reason(self, reply: Reply) -> str | None:
        if self.server.gateway == "no-stop-reason":
            return None
        return "tool_use" if isinstance(reply, Call | Together) else getattr(reply, "stop_reason", "end_turn")


def _blocks(reply: Reply, request: Json, address: str) -> Iterator[list[Json]]:
    """Each content block, as its opening and its deltas."""
    if reply.thinking:
        yield [
            {"type": "thinking", "thinking": "", "signature": ""},
            {"type": "thinking_delta", "thinking": "Let me see."},
            {"type": "signature_delta", "signature": "c2NyaXB0ZWQ="},
        ]
    if text := reply.remark if isinstance(reply, Call) else getattr(reply, "text", ""):
        yield _text_block(text)
    if isinstance(reply, Remark):
        yield [{"type": "server_tool_use", "id": "srvtoolu_1", "name": "advisor", "input": {}}]
        if reply.answer:
            advice = {"type": "advisor_result", "text": "Ship it."}
            yield [{"type": "advisor_tool_result", "tool_use_id": "srvtoolu_1", "content": advice}]
            yield _text_block(reply.answer)
    for call in reply.calls if isinstance(reply, Together) else [reply] if isinstance(reply, Call) else []:
        given = PLACEHOLDER.sub(lambda part: _agent_id(part[1], request), json.dumps(call.input))
        given = given.replace(MODEL_ADDRESS, address)
        if PLAN_FILE in given:
            given = given.replace(PLAN_FILE, re.findall(r"/[^ \"]+/plans/[\w-]+\.md", json.dumps(request))[-1])
        yield [
            {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": call.tool, "input": {}},
            {"type": "input_json_delta", "partial_json": given},
        ]


def _text_block(text: str) -> list[Json]:
    return [{"type": "text", "text": ""}, {"type": "text_delta", "text": text}]


def _agent_id(part: str, request: Json) -> str:
    """The id that the CLI gave in answer to the call that launched `part`."""
    after_launch = json.dumps(request["messages"]).partition(f'"description": "{part}"')[2]
    found = re.search(r"agentId: (\w+)", after_launch)
    return found[1] if found else "unknown"
