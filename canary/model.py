"""A scripted Messages API on loopback, so that the real CLI runs with no account and spends no tokens.

A script gives each part a list of replies. A prompt made by `cue` says which part is asking, and the
number of replies since that prompt says which one is due, so the order of requests does not matter.
"""

import contextlib
import json
import re
import threading
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Reply:
    block: Json
    status: int = 200
    after: threading.Event | None = None
    """Nothing is sent until this is set, so a test can order things without sleeping."""


def cue(part: str) -> str:
    return f"Play the part <<{part}>>"


def say(text: str, *, after: threading.Event | None = None) -> Reply:
    return Reply({"type": "text", "text": text}, after=after)


def call(tool: str, **arguments: object) -> Reply:
    return Reply({"type": "tool_use", "name": tool, "input": arguments})


def delegate(part: str, *, background: bool) -> Reply:
    """Start a subagent that plays `part`, and has it as its description."""
    return call(
        "Agent",
        description=part,
        prompt=cue(part),
        subagent_type="general-purpose",
        run_in_background=background,
    )


def refuse(message: str) -> Reply:
    """An API error of a kind that the CLI does not retry."""
    return Reply({"type": "invalid_request_error", "message": message}, status=400)


UNSCRIPTED = say("Noted.")


class Model(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script: dict[str, list[Reply]] = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reply_to(self, request: Json) -> Reply:
        if not request.get("tools"):  # A side request, such as the one for a session's title.
            return UNSCRIPTED
        part, step = _place(request["messages"])
        replies = self.script.get(part, [])
        return replies[step] if step < len(replies) else UNSCRIPTED

    def close(self) -> None:
        for replies in self.script.values():
            for reply in replies:
                if reply.after:
                    reply.after.set()
        self.shutdown()
        self.server_close()


def _place(messages: list[Json]) -> tuple[str, int]:
    """The part that was cued last, and how many replies it has had since."""
    step = 0
    for message in reversed(messages):
        if message["role"] == "assistant":
            step += 1
        elif parts := re.findall(r"<<([\w-]+)>>", json.dumps(message["content"])):
            return parts[-1], step
    return "", step


class _Handler(BaseHTTPRequestHandler):
    server: Model

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # A CLI that is killed hangs up mid-request.
            super().handle()

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.server.reply_to(request)
        if reply.after:
            reply.after.wait()
        if reply.status != 200:
            self._send(reply.status, "application/json", json.dumps({"type": "error", "error": reply.block}))
        else:
            events = _stream(reply.block, request.get("model"))
            body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
            self._send(200, "text/event-stream", body)

    def _send(self, status: int, content_type: str, body: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: object) -> None:
        """Keep the access log out of failure reports."""


def _stream(block: Json, model: str | None) -> Iterator[Json]:
    """The server-sent events of a message that has one content block."""
    serial = uuid.uuid4().hex
    if block["type"] == "text":
        opening = block | {"text": ""}
        delta = {"type": "text_delta", "text": block["text"]}
        stop_reason = "end_turn"
    else:
        opening = block | {"id": f"toolu_{serial}", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        stop_reason = "tool_use"
    usage = {"input_tokens": 10, "output_tokens": 5}
    message = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "model": model, "usage": usage}
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    yield {"type": "content_block_start", "index": 0, "content_block": opening}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}
    yield {"type": "message_stop"}
