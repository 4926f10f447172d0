"""The simulator's lines, with the bulk of real ones, and written at full speed."""

import time

from subwatch.testing.disk import Disk, Json

CODE = 'def handle(request):\n    return render(request, "page.html", {"user": user})  # → 200\n'
"""Text as tools return it: with line breaks and quotes, which JSON escapes, and a little that is not ASCII."""

_USAGE = {
    "input_tokens": 6,
    "cache_creation_input_tokens": 1800,
    "cache_read_input_tokens": 61_000,
    "output_tokens": 240,
    "output_tokens_details": {"thinking_tokens": 90},
    "server_tool_use": {"web_search_requests": 0, "web_fetch_requests": 0},
    "service_tier": "standard",
    "cache_creation": {"ephemeral_1h_input_tokens": 1800, "ephemeral_5m_input_tokens": 0},
    "inference_geo": "",
    "iterations": [],
    "speed": "standard",
}


def code(characters: int) -> str:
    return (CODE * (characters // len(CODE) + 1))[:characters]


class LifelikeDisk(Disk):
    def __init__(self) -> None:
        super().__init__(None)
        self.seconds_ago = 0.0
        """Set this to write as if it were the past."""

    def milliseconds(self) -> int:
        """The simulator gives each write its own millisecond, which would cap it at 1,000 lines a second."""
        return int((time.time() - self.seconds_ago) * 1000)

    def append(self, path, line) -> None:
        super().append(path, self._filled_out(line))

    def _filled_out(self, line: Json) -> Json:
        """With the fields that the CLI writes and no verdict needs, since they must be parsed all the same."""
        if line.get("type") == "user":
            return line | {"promptId": self.uuid(), "sourceToolAssistantUUID": self.uuid(), "userType": "external"}
        if line.get("type") == "assistant" and line["message"]["usage"]:
            message = line["message"] | {"type": "message", "stop_sequence": None, "usage": _USAGE}
            request = {"requestId": f"req_{self.hex(24)}", "requestedModel": message["model"], "effort": "medium"}
            return line | request | {"message": message, "userType": "external"}
        return line
