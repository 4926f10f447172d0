"""Simulated subagents, and the ways in which a session or another subagent launches one."""

import json
from pathlib import Path

from subwatch.testing.disk import Disk, Json
from subwatch.testing.speaker import Speaker

SKILL_PROMPT = "Base directory for this skill: /home/dev/shop/.claude/skills/{name}\n\nDo the job."


class Parent(Speaker):
    """A session or a subagent."""

    def __init__(self, disk: Disk, subagents: "list[SimulatedSubagent]") -> None:
        super().__init__(disk)
        self._subagents = subagents
        """All that its process has launched, at any depth. They share this list."""

    def spawn(
        self, description: str = "Job", *, background: bool = True, agent_type: str = "general-purpose"
    ) -> "SimulatedSubagent":
        call_id = self.call("Agent", description=description, prompt=description, run_in_background=background)
        meta = {"agentType": agent_type, "description": description, "toolUseId": call_id}
        child = SimulatedSubagent(self, meta, background)
        child._begin(description)
        if background:
            text = f"Async agent launched successfully.\nagentId: {child.agent_id}"
            self._result(call_id, text, {"status": "async_launched", "agentId": child.agent_id})
        return child

    def fork_skill(self, name: str = "audit", *, background: bool = True) -> "SimulatedSubagent":
        """Call a skill that runs as a subagent. Its meta file names no call."""
        call_id = self.call("Skill", skill=name)
        child = _ForkedSkill(self, skill_meta(name, background), background)
        child.tool_use_id, child._skill = call_id, name
        child._begin(SKILL_PROMPT.format(name=name), isMeta=True)
        if background:
            result = f"Running in the background as @{name}"
            text = f'Skill "{name}" launched (forked execution, running in the background).\n\n{result}'
            self._result(call_id, text, child._details(result) | {"background": True})
        return child


def skill_meta(name: str, background: bool) -> Json:
    return {"agentType": "general-purpose"} | ({"description": f"/{name}", "name": name} if background else {})


class SimulatedSubagent(Parent):
    """It works until it is told how it ends."""

    def __init__(self, parent: Parent, meta: Json, background: bool, *, agent_id: str | None = None) -> None:
        super().__init__(parent._disk, parent._subagents)
        self.session = parent.session
        self.agent_id = agent_id or "a" + self._disk.hex(16)
        self.tool_use_id: str | None = meta.get("toolUseId")
        self._parent = parent
        self._background = background
        self._meta = meta | ({"parentAgentId": parent.agent_id} if isinstance(parent, SimulatedSubagent) else {})
        self._answer: str | None = None
        self._has_meta = True
        """It loses its meta file if its process resumes another session."""
        self._subagents.append(self)

    @property
    def transcript(self) -> Path:
        return self.session.transcript.with_suffix("") / "subagents" / f"agent-{self.agent_id}.jsonl"

    def answer(self, text: str, *, receipt: bool = True, end_turn: bool = True) -> None:
        """Give a final answer. With no `receipt` a stop hook is checking it: `finish` or `send_back` follows."""
        self._final_text(text, "end_turn" if end_turn else None)
        self._answer = text
        if receipt:
            self.finish()

    def answer_with(self, value: Json) -> None:
        """End on structured output."""
        self._structured_output(value)
        self._answer = json.dumps(value)
        self.finish()

    def finish(self) -> None:
        """The CLI writes its receipts for the last answer."""
        if not self.session._is_terminal:
            self._leave_children()
        if not self._tasks:
            self._end("completed", "finished", self._answer)
            return
        self._in_turn = False
        self._write_meta(finished=True)
        if "agent" not in self._tasks.values():
            summary = self._summary("is waiting on its own background work")
            self._parent._notify(self.agent_id, "completed", summary, self._answer)

    def send_back(self, feedback: str = "Not yet.") -> None:
        """A stop hook turns the answer down."""
        self._hear(f"Stop hook feedback:\n{feedback}", isMeta=True)

    def fail(self, kind: str = "rate_limit", *, receipt: bool = True) -> None:
        """End on an API error."""
        text = self._api_error(kind)
        if receipt:
            self._end("failed", f"failed: {text}", None)

    def stall(self) -> None:
        """The CLI's watchdog gives up on it. That leaves the marker of an interrupt, and a receipt that says failed."""
        self._close_calls()
        self._interrupt(interruptedBySystem=True)
        self._end("failed", "failed: Agent stalled: no progress for 600s", self._remark)

    def stop(self) -> None:
        """Be stopped on purpose."""
        self._interrupt()
        self._end("killed", "was stopped", None)

    def hit_turn_limit(self) -> None:
        self.call("Read")
        self._close_calls()
        limit = "stopped at its 2-turn limit"
        self._end("completed", limit, f"NOTE: this agent {limit} before finishing.")

    def resume(self, message: str = "One more thing.") -> None:
        """Its parent sends it a message. After an ending, that begins its next run."""
        call_id = self._parent.call("SendMessage", to=self.agent_id, message=message)
        self._parent._result(call_id, "Sent.", {"success": True, "resumedAgentId": self.agent_id})
        self._background = True
        self._begin(message, isMeta=True, origin={"kind": "coordinator"})

    @property
    def _is_running(self) -> bool:
        return self._in_turn or bool(self._tasks)

    def _begin(self, text: str, **fields: object) -> None:
        self._remark = None
        self._has_meta = True
        if self._background:
            self._parent._tasks[self.agent_id] = "agent"
        self._hear(text, **fields)

    def _leave_children(self) -> None:
        """Outside a terminal nothing wakes it for a child. The child's notice goes to the session."""
        session = self._parent
        while isinstance(session, SimulatedSubagent):
            session = session._parent
        for child in self._subagents:
            if child._parent is self and child.agent_id in self._tasks:
                child._parent = session
                session._tasks[child.agent_id] = self._tasks.pop(child.agent_id)

    def _end_without_answer(self) -> None:
        self._end("completed", "finished", self._remark)

    def _end(self, status: str, summary: str, result: str | None) -> None:
        self._in_turn = False
        self._write_receipts(status, summary, result)

    def _write_receipts(self, status: str, summary: str, result: str | None) -> None:
        self._write_meta(**{"stoppedByUser" if status == "killed" else "finished": True})
        if self._background:
            self._parent._task_ended(self.agent_id, status, self._summary(summary), result)
        elif status == "completed":
            details = {"status": status, "agentId": self.agent_id, "content": [{"type": "text", "text": result}]}
            self._parent._result(self.tool_use_id or "", result or summary, details)
        else:
            self._parent._result(self.tool_use_id or "", summary, summary, is_error=True)

    def _summary(self, how: str) -> str:
        return f'Agent "{self._meta.get("description")}" {how}'

    def _wake(self) -> None:
        self._write_meta()

    def _write_meta(self, **flags: bool) -> None:
        if self._has_meta:
            self._disk.replace(self.transcript.with_suffix(".meta.json"), self._meta | flags)

    def _append(self, line: Json) -> None:
        self._last_file = self.transcript
        super()._append(line)

    def _own_fields(self) -> Json:
        return {"isSidechain": True, "agentId": self.agent_id}


class _ForkedSkill(SimulatedSubagent):
    """In the foreground, its only receipt is the result of the Skill call."""

    _skill: str

    def _details(self, result: str) -> Json:
        details = {"success": True, "commandName": self._skill, "status": "forked"}
        return details | {"agentId": self.agent_id, "result": result}

    def _write_receipts(self, status: str, summary: str, result: str | None) -> None:
        if self._background:
            super()._write_receipts(status, summary, result)
            return
        text = f'Skill "{self._skill}" completed (forked execution).\n\nResult:\n{result or summary}'
        self._parent._result(self.tool_use_id or "", text, self._details(result or summary))
