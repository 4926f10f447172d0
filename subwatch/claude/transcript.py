"""The lines of a transcript, a session's or a subagent's."""

import re
from collections.abc import Iterator

from subwatch.claude import receipts
from subwatch.claude.pins import Broken, Pin, Report, word
from subwatch.claude.values import Json, blocks, count, decode_line, mapping, string, text_in, text_of, timestamp
from subwatch.events import Error, Usage
from subwatch.evidence import ApiError, Evidence, Interrupt, Moved, Place, Prompt, Reply, ToolResult, TurnLimit

# What the CLI deals with itself, such as /model or !ls. If the model does reply, that reply begins a turn.
_LOCAL = re.compile(r"<(local-command-\w+|command-name|bash-input|bash-std\w+)>|/[\w:-]+(\s|$)")
_TEAMMATE = ("<teammate-message ", "Another Claude session sent a message")
_ROLES = ("user", "assistant")
_KINDS = (*_ROLES, "queue-operation", "attachment", "continued-in")


class TranscriptReader:
    """Reads one conversation in order, even if it spans files. It remembers the calls that are open."""

    def __init__(self, report: Report, *, subagent: bool) -> None:
        self._report, self._subagent = report, subagent
        self._calls: dict[str, Json] = {}
        self._message_id: str | None = None
        self.version: str | None = None

    def read(self, data: bytes, file: str, number: int, written_at: float) -> Iterator[Evidence]:
        """`written_at` stands in for a timestamp that is missing."""
        line = decode_line(data)
        kind, message = line.get("type"), mapping(line.get("message"))
        self.version = string(line.get("version")) or self.version
        if kind not in _KINDS:
            if message.get("role") in _ROLES and "uuid" in line:
                self._report(Broken(Pin.LINE_SHAPE, f"a message in a line of type {word(kind)}", file))
            return
        if line.get("isSidechain") is True and not self._subagent:
            return
        at = timestamp(line.get("timestamp"))
        place = Place(file, number, at or written_at, string(line.get("uuid")) or f"{file}:{number}")
        if kind not in _ROLES:
            yield from self._aside(line, place)
        elif (content := blocks(message.get("content"))) is None:
            self._report(Broken(Pin.LINE_SHAPE, "no text or typed blocks in `message.content`", file))
        else:
            if at is None:
                self._report(Broken(Pin.LINE_SHAPE, "no valid `timestamp`", file))
            yield from self._user(line, content, place) if kind == "user" else self._assistant(line, content, place)

    def _aside(self, line: Json, place: Place) -> Iterator[Evidence]:
        attachment = mapping(line.get("attachment"))
        if line.get("operation") == "enqueue":
            # A person's prompt is queued the same way, and may quote a notification.
            if (text := text_of(line.get("content")) or "").startswith(receipts.ENVELOPE):
                yield from receipts.notifications(text, place, self._report, delivery=False)
        elif successor := string(line.get("continuedInSessionId")):
            yield Moved(place, successor)
        elif attachment.get("type") == "max_turns_reached" and not self._subagent:
            yield TurnLimit(place)
        elif attachment.get("type") == "queued_command":
            text = text_of(attachment.get("prompt")) or ""
            if "task-notification" in (attachment.get("commandMode"), _origin(attachment)):
                yield from receipts.notifications(text, place, self._report, delivery=True)
            elif text.startswith(_TEAMMATE) and _origin(attachment) != "human":
                yield from receipts.idle_teammates(text, place, self._report)

    def _assistant(self, line: Json, content: list[Json], place: Place) -> Iterator[Evidence]:
        message, text = line["message"], text_in(content)
        if line.get("isApiErrorMessage") is True:
            kind, status = string(line.get("error")) or "unknown", count(line.get("apiErrorStatus")) or None
            yield ApiError(place, Error(kind, status, text))
            return
        if message.get("model") == "<synthetic>":  # Filler such as "No response requested."
            if (text or "").startswith("API Error"):
                self._report(Broken(Pin.API_ERROR, "an API error without that flag", place.file))
                yield ApiError(place, Error("unknown", None, text))
            return
        if (message_id := string(message.get("id"))) != self._message_id:
            self._message_id, self._calls = message_id, {}
        tool = None
        for block in content:
            if block["type"] == "tool_use":
                tool = string(block.get("name")) or "unknown"
                self._calls[str(block.get("id"))] = {"name": tool, "input": block.get("input")}
        reason = message.get("stop_reason")
        if reason in ("tool_use", "max_tokens", "pause_turn"):
            text = None  # More is to come, so this is no answer.
        final = reason in ("end_turn", "stop_sequence", "refusal") and not self._calls
        yield Reply(place, message_id, text, tool, final, _usage(mapping(message.get("usage"))))

    def _user(self, line: Json, content: list[Json], place: Place) -> Iterator[Evidence]:
        results = [block for block in content if block["type"] == "tool_result"]
        for block in results:
            yield from self._result(line, block, place)
        text, origin = text_in(content) or "", _origin(line)
        if text.startswith("[Request interrupted by user") and origin is None:
            yield Interrupt(place)
        elif results or line.get("isCompactSummary") or (origin is None and not self._subagent and _LOCAL.match(text)):
            return
        elif origin == "task-notification":
            yield from receipts.notifications(text, place, self._report, delivery=True)
            if not line.get("queueTranscriptOnly"):
                yield Prompt(place, "notice")
        elif origin in ("coordinator", "peer") or (origin != "human" and text.startswith(_TEAMMATE)):
            yield from receipts.idle_teammates(text, place, self._report)
            yield Prompt(place, "message")
        elif self._subagent and origin == "human":
            yield Prompt(place, "message")
        elif line.get("promptSource") == "queued" and not self._subagent:
            yield Prompt(place, "queued")
        elif not line.get("turnCompanion"):
            yield Prompt(place, "notice" if line.get("isMeta") or self._subagent else "request")

    def _result(self, line: Json, block: Json, place: Place) -> Iterator[Evidence]:
        call = self._calls.pop(str(block.get("tool_use_id")), {})
        tool, details = call.get("name"), mapping(line.get("toolUseResult"))
        if tool in receipts.AGENT_TOOLS or (tool is None and "agentId" in details and "status" in details):
            yield from receipts.agent_result(block, details, place, self._report)
        else:
            yield from receipts.task_result(tool, block, details, place)
        answer = None
        if line.get("toolEndsTurn") is True:
            given = call.get("input")
            answer = receipts.as_answer(
                mapping(given).get("message", given) if tool == "SubagentHandback" else given or {}
            )
        yield ToolResult(place, answer, next((other["name"] for other in self._calls.values()), None))


def _origin(line: Json) -> object:
    return mapping(line.get("origin")).get("kind")


def _usage(usage: Json) -> Usage:
    return Usage(
        count(usage.get("input_tokens")),
        count(usage.get("output_tokens")),
        count(usage.get("cache_creation_input_tokens")),
        count(usage.get("cache_read_input_tokens")),
    )
