"""What a simulated session and a simulated subagent can both do."""

import html
import secrets
import uuid
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from subwatch.testing.disk import Disk

if TYPE_CHECKING:
    from subwatch.testing.session import SimulatedSession
    from subwatch.testing.subagent import SimulatedSubagent

_STATUSES = {"rate_limit": 429, "authentication_failed": 401, "server_error": 500}


class Speaker(ABC):
    session: "SimulatedSession"

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._calls: list[str] = []
        self._queued: list[str] = []
        self._last_uuid: str | None = None
        self._tasks: dict[str, str] = {}
        """Its background work that still runs, with the kind of each."""
        self._in_turn = False

    @property
    @abstractmethod
    def transcript(self) -> Path: ...

    @abstractmethod
    def _own_fields(self) -> dict[str, Any]: ...

    @abstractmethod
    def _wake(self) -> None:
        """A turn begins."""

    def say(self, text: str) -> None:
        """A remark in mid-turn. In the file it looks just like an answer that lacks `end_turn`."""
        self._reply({"type": "text", "text": text}, None)

    def call(self, tool: str = "Bash", **arguments: object) -> str:
        """Call a tool, which runs until `tool_result`. Returns the tool-use id."""
        self._calls.append(call_id := "toolu_" + secrets.token_hex(12))
        self._reply({"type": "tool_use", "id": call_id, "name": tool, "input": arguments}, "tool_use")
        return call_id

    def tool_result(self, text: str = "") -> None:
        """The last tool that it called returns."""
        if not self._calls:
            raise ValueError("no tool call is open")
        self._result(self._calls[-1], text, {"stdout": text})

    def spawn(
        self, description: str = "Job", *, background: bool = True, agent_type: str = "general-purpose"
    ) -> "SimulatedSubagent":
        from subwatch.testing.subagent import SimulatedSubagent

        call_id = self.call("Agent", description=description, prompt=description, run_in_background=background)
        child = SimulatedSubagent(
            self, {"agentType": agent_type, "description": description, "toolUseId": call_id}, background
        )
        if background:
            text = f"Async agent launched successfully.\nagentId: {child.agent_id}"
            self._result(call_id, text, {"status": "async_launched", "agentId": child.agent_id})
        return child

    def start_shell(self, command: str = "npm run dev") -> str:
        """Start a background shell. Returns the id for `end_shell`."""
        shell = "b" + secrets.token_hex(4)
        self._tasks[shell] = "shell"
        call_id = self.call("Bash", command=command, run_in_background=True)
        self._result(call_id, f"Command running in background with ID: {shell}.", {"backgroundTaskId": shell})
        return shell

    def end_shell(self, shell: str) -> None:
        """The shell exits, which wakes its owner."""
        self._task_ended(shell, "completed", 'Background command "Run" completed (exit code 0)')

    def _task_ended(self, task: str, status: str, summary: str, result: str | None = None) -> None:
        del self._tasks[task]
        self._notify(task, status, summary, result)

    def _notify(self, task: str, status: str, summary: str, result: str | None) -> None:
        tags = {"task-id": task, "status": status, "summary": summary, "result": result}
        body = "".join(
            f"<{tag}>{html.escape(text, quote=False)}</{tag}>\n" for tag, text in tags.items() if text is not None
        )
        usage = f"<usage><duration_ms>{self._disk.milliseconds() % 10**7}</duration_ms></usage>\n"
        notice = f"<task-notification>\n{body}{usage}</task-notification>"
        line = {
            "type": "queue-operation",
            "operation": "enqueue",
            "timestamp": self._disk.timestamp(),
            "content": notice,
        }
        self._disk.append(self.session.transcript, line | {"sessionId": self.session.session_id})
        if self._in_turn:
            self._queued.append(notice)
        else:
            self._hear(notice, origin={"kind": "task-notification"})

    def _hear(self, text: str, **fields: object) -> None:
        self._in_turn = True
        self._wake()
        self._write("user", message={"role": "user", "content": text}, **fields)

    def _reply(
        self, block: dict[str, Any], stop_reason: str | None, *, model: str = "claude-simulated", **fields: object
    ) -> None:
        while self._queued:
            self._write(
                "attachment",
                attachment={
                    "type": "queued_command",
                    "prompt": self._queued.pop(0),
                    "commandMode": "task-notification",
                },
            )
        if len(self._calls) < 2:  # Calls that are open together were made in one reply.
            self._message_id = "msg_" + secrets.token_hex(12)
        tokens = {"input_tokens": 1200, "output_tokens": 80} if model != "<synthetic>" else {}
        message = {
            "id": self._message_id,
            "role": "assistant",
            "model": model,
            "content": [block],
            "stop_reason": stop_reason,
            "usage": tokens,
        }
        self._write("assistant", message=message, session_id=self.session.session_id, **fields)

    def _result(self, call_id: str, text: str, details: object, *, is_error: bool = False, **fields: object) -> None:
        self._calls.remove(call_id)
        block = {"tool_use_id": call_id, "type": "tool_result", "content": text, "is_error": is_error}
        self._write("user", message={"role": "user", "content": [block]}, toolUseResult=details, **fields)

    def _final_text(self, text: str, stop_reason: str | None = "end_turn") -> None:
        self._close_calls()
        self._reply({"type": "text", "text": text}, stop_reason)

    def _api_error(self, kind: str) -> str:
        self._close_calls()
        status = _STATUSES.get(kind, 400)
        text = f"API Error: {status} {kind}"
        self._reply(
            {"type": "text", "text": text},
            "stop_sequence",
            model="<synthetic>",
            isApiErrorMessage=True,
            error=kind,
            apiErrorStatus=status,
        )
        return text

    def _interrupt(self) -> None:
        self._close_calls(is_error=True)
        self._write(
            "user", message={"role": "user", "content": [{"type": "text", "text": "[Request interrupted by user]"}]}
        )

    def _close_calls(self, *, is_error: bool = False) -> None:
        for call_id in list(self._calls):
            self._result(call_id, "", {}, is_error=is_error)

    def _write(self, kind: str, **fields: object) -> None:
        parent, self._last_uuid = self._last_uuid, str(uuid.uuid4())
        line = {"parentUuid": parent, **self._own_fields(), "type": kind, **fields, "uuid": self._last_uuid}
        self._disk.append(self.transcript, line | {"timestamp": self._disk.timestamp(), **self.session._line_fields()})
