"""A scripted Messages API on loopback, so that the real CLI runs with no account and spends no tokens.

The last cue in a request says which part is asking, and each request takes that part's next reply.
"""

import contextlib
import json
import re
import threading
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from canary.replies import Call, Fail, Json, Reply, Say, Script, Together, cue
from canary.waiting import Gates

NOTED = "Noted."
"""The answer of a part that has no reply left."""

CUE = re.compile(r"@@([\w-]+)@@")
NOTIFICATION = re.compile(r"<task-notification>.*?</task-notification>", re.DOTALL)
"""It can quote another part's cue."""
SIDE_REQUEST = re.compile(r"\[SUGGESTION MODE|Describe your most recent action|create a detailed summary")
"""The CLI's own questions about a conversation. They come with all its tools and history."""
DEFERRED_TOOLS = re.compile(r"deferred tools are now available[^\n]*\n((?:[\w-]+(?:\n|$))+)")


@dataclass(frozen=True)
class Sent:
    part: str
    reply: Reply
    message_id: str
    model: str
    time: float

    @property
    def leaves_a_line(self) -> bool:
        """The CLI writes no message of the model's for an error or an empty reply."""
        return not isinstance(self.reply, Fail) and getattr(self.reply, "text", None) != ""


class Model(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, script: Script, gates: Gates) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = script
        self.gates = gates
        self.asked: Counter[str] = Counter()
        self.sent: list[Sent] = []
        self.tools: set[str] = set()
        """Every tool that the CLI has offered, loaded or not."""
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def reply_to(self, request: Json) -> tuple[str | None, Reply]:
        """The part that is asking, or None for a side request, and its reply."""
        messages = request.get("messages", [])
        heard = "\n".join(_texts(messages))
        part = (CUE.findall(NOTIFICATION.sub("", heard)) or [""])[-1]
        if not request.get("tools"):
            return None, Say("Untitled", input_tokens=0)
        if SIDE_REQUEST.search("\n".join(_texts(_since_last_reply(messages)))):
            return None, Say(f"<summary>{cue(part)}</summary>", input_tokens=0)
        with self._lock:
            self.tools.update(tool["name"] for tool in request["tools"])
            self.tools.update(*(names.split() for names in DEFERRED_TOOLS.findall(heard)))
            step = self.asked[part]
            self.asked[part] += 1
        replies = self.script.get(part, [])
        return part, replies[step] if step < len(replies) else Say(NOTED)

    def stand_at(self, gate: str | None) -> None:
        if gate:
            self.gates.arrive(gate)
            while not self.gates.is_open(gate):
                if self._closed.wait(0.03):
                    raise ConnectionAbortedError

    def close(self) -> None:
        self._closed.set()
        self.shutdown()
        self.server_close()


def _texts(messages: list[Json]) -> Iterator[str]:
    """What the model was told, but for tools' results, which can quote another part's cue."""
    for message in messages:
        if message["role"] != "assistant":
            content = message["content"]
            yield from [content] if isinstance(content, str) else (block.get("text", "") for block in content)


def _since_last_reply(messages: list[Json]) -> list[Json]:
    replies = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    return messages[replies[-1] + 1 :] if replies else messages


class _Handler(BaseHTTPRequestHandler):
    server: Model

    def handle(self) -> None:
        # A CLI that is killed hangs up, perhaps in the middle of its request.
        with contextlib.suppress(ConnectionError, json.JSONDecodeError):
            super().handle()

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "count_tokens" in self.path:
            return self._send_json(200, {"input_tokens": 100}, {})
        part, reply = self.server.reply_to(request)
        self.server.stand_at(reply.after)
        message_id = f"msg_{uuid.uuid4().hex}"
        if part is not None:
            self.server.sent.append(Sent(part, reply, message_id, request["model"], time.time()))
        if isinstance(reply, Fail):
            return self._fail(reply)
        return self._stream(reply, message_id, request)

    def _fail(self, reply: Fail) -> None:
        headers = {"x-should-retry": str(reply.retry).lower()}
        if reply.resets_in is not None:
            headers |= {
                "anthropic-ratelimit-unified-status": "rejected",
                "anthropic-ratelimit-unified-representative-claim": "five_hour",
                "anthropic-ratelimit-unified-reset": str(int(time.time()) + reply.resets_in),
            }
        kinds = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}
        error = {"type": kinds.get(reply.status, "api_error"), "message": "The script refuses."}
        self._send_json(reply.status, {"type": "error", "error": error}, headers)

    def _send_json(self, status: int, body: Json, headers: dict[str, str]) -> None:
        self._begin(status, headers | {"Content-Type": "application/json"})
        self.wfile.write(json.dumps(body).encode())

    def _begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _stream(self, reply: Reply, message_id: str, request: Json) -> None:
        self._begin(200, {"Content-Type": "text/event-stream"})
        message = {"id": message_id, "type": "message", "role": "assistant", "model": request["model"]}
        self._event("message_start", message=message | {"content": [], "stop_reason": None, "usage": reply.usage})
        for index, (opening, *deltas) in enumerate(_blocks(reply, request)):
            self._event("content_block_start", index=index, content_block=opening)
            for delta in deltas:
                self._event("content_block_delta", index=index, delta=delta)
            self._event("content_block_stop", index=index)
            self.server.stand_at(reply.pause)
        stop_reason = reply.stop_reason if isinstance(reply, Say) else "tool_use"
        self._event("message_delta", delta={"stop_reason": stop_reason}, usage=reply.usage)
        self._event("message_stop")

    def _event(self, kind: str, **fields: object) -> None:
        self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        """Keep the access log out of failure reports."""


def _blocks(reply: Reply, request: Json) -> Iterator[list[Json]]:
    """Each content block, as its opening and its deltas."""
    if reply.thinking:
        yield [
            {"type": "thinking", "thinking": "", "signature": ""},
            {"type": "thinking_delta", "thinking": "Let me see."},
            {"type": "signature_delta", "signature": "c2NyaXB0ZWQ="},
        ]
    if text := reply.text if isinstance(reply, Say) else reply.remark if isinstance(reply, Call) else "":
        yield [{"type": "text", "text": ""}, {"type": "text_delta", "text": text}]
    for call in reply.calls if isinstance(reply, Together) else [reply] if isinstance(reply, Call) else []:
        given = re.sub(r"\(\(([\w-]+)\)\)", lambda part: _agent_id(part[1], request), json.dumps(call.input))
        yield [
            {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": call.tool, "input": {}},
            {"type": "input_json_delta", "partial_json": given},
        ]


def _agent_id(part: str, request: Json) -> str:
    """The id that the CLI gave in answer to the call that launched `part`."""
    after_launch = json.dumps(request["messages"]).partition(f'"description": "{part}"')[2]
    found = re.search(r"agentId: (\w+)", after_launch)
    return found[1] if found else "unknown"
