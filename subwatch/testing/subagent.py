"""Simulated subagents: foreground, background, teammates and those of a workflow."""

import json
import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Any

from subwatch.testing.speaker import Speaker

if TYPE_CHECKING:
    from subwatch.testing.session import SimulatedSession


class SimulatedSubagent(Speaker):
    """Made by `spawn` or `teammate`. It works until it is told how it ends."""

    def __init__(self, parent: Speaker, meta: dict[str, Any], background: bool, workflow: str | None = None) -> None:
        super().__init__(parent._disk)
        self.session, self._parent, self._background, self._workflow = (parent.session, parent, background, workflow)
        self._name: str | None = meta.get("name")
        self.agent_id = f"a{self._name}-{secrets.token_hex(8)}" if self._name else "a" + secrets.token_hex(8)
        self.tool_use_id: str | None = meta.get("toolUseId")
        self._meta = meta | ({"parentAgentId": parent.agent_id} if isinstance(parent, SimulatedSubagent) else {})
        self._answer: str | None = None
        self.session._subagents.append(self)
        self._begin(meta["description"])

    @property
    def transcript(self) -> Path:
        folder = self.session.transcript.with_suffix("") / "subagents"
        return (folder / "workflows" / self._workflow if self._workflow else folder) / f"agent-{self.agent_id}.jsonl"

    def answer(self, text: str, *, receipt: bool = True, end_turn: bool = True) -> None:
        """Give a final answer. With no `receipt` a stop hook is checking it: `finish` or `send_back` follows."""
        self._final_text(text, "end_turn" if end_turn else None)
        self._answer = text
        if receipt:
            self.finish()

    def finish(self) -> None:
        """The CLI writes its receipts for the last answer."""
        if not self._tasks:
            self._end("completed", "finished", self._answer)
            return
        self._in_turn = False
        self._write_meta(finished=True)
        if "agent" not in self._tasks.values():
            self._parent._notify(
                self.agent_id, "completed", self._summary("is waiting on its own background work"), self._answer
            )

    def send_back(self, feedback: str = "Not yet.") -> None:
        """A stop hook turns the answer down."""
        self._hear(f"Stop hook feedback:\n{feedback}", isMeta=True)

    def fail(self, kind: str = "rate_limit", *, receipt: bool = True) -> None:
        """End on an API error."""
        text = self._api_error(kind)
        if receipt:
            self._end("failed", f"failed: {text}", None)

    def stop(self) -> None:
        """Be stopped on purpose."""
        self._interrupt()
        self._end("killed", "was stopped", None)

    def hit_turn_limit(self) -> None:
        self.call("Read")
        self._close_calls()
        self._end(
            "completed", "stopped at its 2-turn limit", "NOTE: this agent stopped at its 2-turn limit before finishing."
        )

    def resume(self, message: str = "One more thing.") -> None:
        """Its parent sends it a message. After an ending, that begins its next run."""
        call_id = self._parent.call("SendMessage", to=self.agent_id, message=message)
        self._parent._result(call_id, "Sent.", {"success": True, "resumedAgentId": self.agent_id})
        self._background = True
        self._begin(message, isMeta=True, origin={"kind": "coordinator"})

    def _begin(self, text: str, **fields: object) -> None:
        if self._background and not self._workflow:
            self._parent._tasks[self.agent_id] = "agent"
        if self._name:
            text, fields = f'<teammate-message teammate_id="team-lead">\n{text}\n</teammate-message>', {}
        self._hear(text, **fields)

    def _end(self, status: str, summary: str, result: str | None) -> None:
        self._in_turn = False
        if self._workflow:
            entry = {"type": "result", "result": result} if status == "completed" else {"type": "failed"}
            self._disk.append(self.transcript.with_name("journal.jsonl"), entry | {"agentId": self.agent_id})
        elif self._name:
            del self._parent._tasks[self.agent_id]
            idle = json.dumps({"type": "idle_notification", "from": self._name, "timestamp": self._disk.timestamp()})
            self._parent._hear(f'<teammate-message teammate_id="{self._name}">\n{idle}\n</teammate-message>')
        else:
            self._write_meta(**{"stoppedByUser" if status == "killed" else "finished": True})
            self._tell_parent(status, summary, result)

    def _tell_parent(self, status: str, summary: str, result: str | None) -> None:
        if self._background:
            self._parent._task_ended(self.agent_id, status, self._summary(summary), result)
            return
        details = {"status": "completed", "agentId": self.agent_id, "content": [{"type": "text", "text": result}]}
        failed = status != "completed"
        self._parent._result(self.tool_use_id or "", result or summary, summary if failed else details, is_error=failed)

    def _summary(self, how: str) -> str:
        return f'Agent "{self._meta["description"]}" {how}'

    def _wake(self) -> None:
        self._write_meta()

    def _write_meta(self, **flags: bool) -> None:
        self._disk.replace(self.transcript.with_suffix(".meta.json"), self._meta | flags)

    def _own_fields(self) -> dict[str, Any]:
        return {"isSidechain": True, "agentId": self.agent_id}


class SimulatedWorkflow:
    """Made by `SimulatedSession.workflow`."""

    def __init__(self, session: "SimulatedSession") -> None:
        self._session, self._task, self._run = (session, "w" + secrets.token_hex(4), "wf_" + secrets.token_hex(6))
        session._tasks[self._task] = "workflow"
        details = {"status": "async_launched", "taskId": self._task, "runId": self._run}
        session._result(session.call("Workflow"), "Workflow launched in background.", details)

    def spawn(self, description: str = "Job") -> SimulatedSubagent:
        return SimulatedSubagent(
            self._session, {"agentType": "workflow-subagent", "description": description}, True, self._run
        )

    def finish(self) -> None:
        self._session._task_ended(self._task, "completed", 'Dynamic workflow "Run" completed')
