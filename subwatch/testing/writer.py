"""The shapes of the lines in a transcript, a session's or a subagent's."""

import html
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Protocol

from subwatch.testing.disk import Disk, Json

_STATUSES = {"rate_limit": 429, "authentication_failed": 401, "server_error": 500}
_MODEL = "claude-opus-4-5"
_USAGE = {"input_tokens": 1200, "output_tokens": 80}
_PRICE_OF_A_REPLY = 0.01


class Host(Protocol):
    """The session that a writer works in, as far as the writer needs to know it."""

    session_id: str
    cost_usd: float

    @property
    def transcript(self) -> Path: ...

    @property
    def _is_terminal(self) -> bool: ...

    def _line_fields(self) -> Json: ...

    def _output_file(self, task: str) -> str: ...

    def _queue_operation(self, operation: str, **fields: object) -> None: ...

    def _update_status(self) -> None: ...


class Writer(ABC):
    session: Host

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._calls: list[str] = []
        """The tool calls that have no result yet."""
        self._queued: list[str] = []
        """Notifications that came in mid-turn. The model gets them before its next reply."""
        self._last_uuid: str | None = None
        self._in_turn = False

    @property
    @abstractmethod
    def transcript(self) -> Path: ...

    @abstractmethod
    def _own_fields(self) -> Json: ...

    @abstractmethod
    def _wake(self) -> None:
        """A turn begins."""

    def _request_fields(self) -> Json:
        """What only replies and tool results have."""
        return {}

    def _notify(
        self, task: str, status: str | None, summary: str, result: str | None, *, event: str | None = None
    ) -> None:
        notice = self._enqueue_notice([task], status=status, summary=summary, event=event, result=result)
        self._deliver(notice)

    def _enqueue_notice(self, tasks: list[str], **tags: str | None) -> str:
        output_file = self.session._output_file(tasks[0]) if tags.get("status") else None
        pairs = [*(("task-id", task) for task in tasks), ("output-file", output_file), *tags.items()]
        body = "".join(f"<{tag}>{html.escape(text, quote=False)}</{tag}>\n" for tag, text in pairs if text is not None)
        if tags.get("status"):
            body += f"<usage><duration_ms>{self._disk.milliseconds() % 10**7}</duration_ms></usage>\n"
        notice = f"<task-notification>\n{body}</task-notification>"
        self.session._queue_operation("enqueue", content=notice)
        return notice

    def _deliver(self, notice: str) -> None:
        if self._in_turn:
            self._queued.append(notice)
        else:
            self.session._queue_operation("dequeue")
            self._hear(notice, origin={"kind": "task-notification"}, promptSource="system")

    def _hear(self, text: str | list[Json], **fields: object) -> None:
        self._in_turn = True
        self._wake()
        self._user(text, **fields)

    def _reply(self, block: Json, stop_reason: str | None, *, model: str = _MODEL, **fields: object) -> None:
        while self._queued:
            self.session._queue_operation("remove")
            self._attach("queued_command", prompt=self._queued.pop(0), commandMode="task-notification")
        is_real = model != "<synthetic>"
        if len(self._calls) < 2:  # Calls that are open together were made in one reply.
            self._message_id = "msg_" + self._disk.hex(24)
            self.session.cost_usd = round(self.session.cost_usd + is_real * _PRICE_OF_A_REPLY, 6)
        message = {
            "id": self._message_id,
            "role": "assistant",
            "model": model,
            "content": [block],
            "stop_reason": stop_reason,
            "usage": _USAGE if is_real else {},
        }
        self._write("assistant", message=message, **self._request_fields(), **fields)

    def _result(self, call_id: str, text: str, details: object, *, is_error: bool = False, **fields: object) -> None:
        self._calls.remove(call_id)
        block = {"tool_use_id": call_id, "type": "tool_result", "content": text, "is_error": is_error}
        self._user([block], toolUseResult=details, **self._request_fields(), **fields)

    def _final_text(self, text: str, stop_reason: str | None = "end_turn") -> None:
        self._close_calls()
        self._reply({"type": "text", "text": text}, stop_reason)

    def _api_error(self, kind: str, stop_reason: str = "stop_sequence", **fields: object) -> str:
        self._close_calls()
        status = _STATUSES.get(kind, 400)
        text = f"API Error: {status} {kind}"
        fields |= {"isApiErrorMessage": True, "error": kind, "apiErrorStatus": status}
        self._reply({"type": "text", "text": text}, stop_reason, model="<synthetic>", **fields)
        return text

    def _interrupt(self, denial: str = "user-rejected", **fields: object) -> None:
        self._close_calls(is_error=True, toolDenialKind=denial, toolCallEnded="stopped_during_run")
        self._user([{"type": "text", "text": "[Request interrupted by user]"}], **fields)

    def _close_calls(self, *, is_error: bool = False, **fields: object) -> None:
        for call_id in list(self._calls):
            self._result(call_id, "", {}, is_error=is_error, **fields)

    def _user(self, content: str | list[Json], **fields: object) -> None:
        self._write("user", message={"role": "user", "content": content}, **fields)

    def _attach(self, kind: str, **fields: object) -> None:
        self._write("attachment", attachment={"type": kind, **fields})

    def _write(self, kind: str, **fields: object) -> None:
        parent, self._last_uuid = self._last_uuid, self._disk.uuid()
        line = {"parentUuid": parent, **self._own_fields(), "type": kind, **fields, "uuid": self._last_uuid}
        line.setdefault("timestamp", self._disk.timestamp())
        line |= self.session._line_fields()
        self._append(line)

    def _append(self, line: Json) -> None:
        self._disk.append(self.transcript, line)
