"""A scripted model on loopback, so that a real CLI runs with no account and spends no tokens.

The last cue in a request says which part is asking, and each request takes that part's next reply.
"""

import contextlib
import json
import re
import threading
import time
import uuid
from collections import Counter
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from canary.replies import Fail, Json, Reply, Say, Script
from canary.waiting import Gates

NOTED = "Noted."
"""The answer of a part that has no reply left."""

CUE = re.compile(r"@@([\w-]+)@@")
PLACEHOLDER = re.compile(r"\(\(([\w-]+)\)\)")
"""What `id_of` leaves in a call's input."""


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
    """Each CLI's subclass knows that CLI's requests, and its `Handler` the API's wire format."""

    request_queue_size = 64

    def __init__(self, script: Script, gates: Gates, handler: type["Handler"]) -> None:
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = script
        self.gates = gates
        self.asked: Counter[str] = Counter()
        self.sent: list[Sent] = []
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def reply_to(self, request: Json) -> tuple[str | None, Reply]:
        """The part that is asking, or None for a side request, and its reply."""
        raise NotImplementedError

    def next_reply(self, part: str) -> Reply:
        with self._lock:
            step = self.asked[part]
            self.asked[part] += 1
        replies = self.script.get(part, [])
        return replies[step] if step < len(replies) else Say(NOTED)

    def new_message_id(self) -> str:
        return f"msg_{uuid.uuid4().hex}"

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


class Handler(BaseHTTPRequestHandler):
    server: Model

    def handle(self) -> None:
        # A CLI that is killed hangs up, perhaps in the middle of its request.
        with contextlib.suppress(ConnectionError, json.JSONDecodeError):
            super().handle()

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        part, reply = self.server.reply_to(request)
        self.server.stand_at(reply.after)
        message_id = self.server.new_message_id()
        if part is not None:
            self.server.sent.append(Sent(part, reply, message_id, request["model"], time.time()))
        if isinstance(reply, Fail):
            self.fail(reply)
        else:
            self.begin(200, {"Content-Type": "text/event-stream"})
            self.stream(reply, message_id, request)

    def fail(self, reply: Fail) -> None:
        raise NotImplementedError

    def stream(self, reply: Reply, message_id: str, request: Json) -> None:
        raise NotImplementedError

    def send_json(self, status: int, body: Json, headers: dict[str, str]) -> None:
        self.begin(status, headers | {"Content-Type": "application/json"})
        self.wfile.write(json.dumps(body).encode())

    def begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def event(self, kind: str, **fields: object) -> None:
        self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        """Keep the access log out of failure reports."""
