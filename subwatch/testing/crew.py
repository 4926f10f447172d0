"""Subagents that only a session launches: teammates, the agents of a workflow, and a skill that a person types."""

import json
from collections.abc import Callable
from pathlib import Path

from subwatch.testing.disk import Json
from subwatch.testing.subagent import Parent, SimulatedSubagent


class Teammate(SimulatedSubagent):
    """Each of its turns is a run, and ends in a message to its lead."""

    def _begin(self, text: str, **fields: object) -> None:
        super()._begin(f'<teammate-message teammate_id="team-lead">\n{text}\n</teammate-message>')

    def _write_receipts(self, status: str, summary: str, result: str | None) -> None:
        del self._parent._tasks[self.agent_id]
        name = self._meta["name"]
        idle = {"type": "idle_notification", "from": name, "timestamp": self._disk.timestamp(), "result": result}
        self._parent._hear(f'<teammate-message teammate_id="{name}">\n{json.dumps(idle)}\n</teammate-message>')


class PaneTeammate(Teammate):
    """It runs in a tmux pane, with a transcript like a session's, and no record or meta file."""

    def __init__(self, lead: Parent, name: str) -> None:
        self.team = f"session-{lead.session.session_id[:8]}"
        super().__init__(lead, {"name": name}, True, agent_id=f"{name}@{self.team}")
        self._session_id = self._disk.uuid()

    @property
    def transcript(self) -> Path:
        return self.session.transcript.with_stem(self._session_id)

    def _write_meta(self, **flags: bool) -> None:
        return

    def _own_fields(self) -> Json:
        return {"isSidechain": False, "teamName": self.team, "agentName": self._meta["name"]}

    def _append(self, line: Json) -> None:
        super()._append(line | {"sessionId": self._session_id})

    def _request_fields(self) -> Json:
        return {"session_id": self._session_id}


class TypedSkill(SimulatedSubagent):
    """A skill that serves a prompt in the foreground, so that the session takes no turn."""

    def __init__(self, session: Parent, done: Callable[[str], None]) -> None:
        super().__init__(session, {"agentType": "general-purpose", "isWholeTurn": True}, False)
        self._done = done

    def _write_receipts(self, status: str, summary: str, result: str | None) -> None:
        self._done(result or summary)


class SimulatedWorkflow:
    """Made by `SimulatedSession.workflow`."""

    def __init__(self, session: Parent) -> None:
        self._session = session
        self._task = session._new_task("w", "workflow")
        self._run = "wf_" + session._disk.hex(12)
        details = {"status": "async_launched", "taskId": self._task, "runId": self._run}
        session._result(session.call("Workflow"), "Workflow launched in background.", details)

    def spawn(self, description: str = "Job") -> SimulatedSubagent:
        agent = _WorkflowAgent(self._session, self._run, description)
        agent._begin(description)
        return agent

    def finish(self) -> None:
        self._session._task_ended(self._task, "completed", 'Dynamic workflow "Run" completed')


class _WorkflowAgent(SimulatedSubagent):
    def __init__(self, session: Parent, run: str, description: str) -> None:
        super().__init__(session, {"agentType": "workflow-subagent", "description": description}, False)
        self._run = run

    @property
    def transcript(self) -> Path:
        usual = super().transcript
        return usual.parent / "workflows" / self._run / usual.name

    def _write_receipts(self, status: str, summary: str, result: str | None) -> None:
        entry = {"type": "result", "result": result} if status == "completed" else {"type": "failed"}
        self._disk.append(self.transcript.with_name("journal.jsonl"), entry | {"agentId": self.agent_id})
