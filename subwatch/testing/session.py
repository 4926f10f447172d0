"""A simulated CLI process."""

import re
import subprocess
import sys
import time
import uuid
from pathlib import Path
from typing import Any

import psutil

from subwatch.testing.disk import Disk
from subwatch.testing.speaker import Speaker
from subwatch.testing.subagent import SimulatedSubagent, SimulatedWorkflow


class SimulatedSession(Speaker):
    """Made by `SimulatedClaude.start`. A real, idle process stands in for the CLI, so its pid can be probed."""

    def __init__(
        self, folder: Path, disk: Disk, session_id: str, cwd: str, fields: dict[str, Any], states_status: bool
    ) -> None:
        super().__init__(disk)
        self.session, self.session_id, self.cwd = self, session_id, cwd
        self._folder, self._states_status = folder, states_status
        self._subagents: list[SimulatedSubagent] = []
        # It ends when its stdin closes, so it cannot outlive the test.
        self._process = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        self.pid = self._process.pid
        identity = {"pid": self.pid, "startedAt": disk.milliseconds(), "procStart": _proc_start(self.pid)}
        self._record: dict[str, Any] = identity | {"version": "simulated", "kind": "interactive"} | fields
        self.set_status("idle")

    @property
    def record(self) -> Path:
        return self._folder / "sessions" / f"{self.pid}.json"

    @property
    def transcript(self) -> Path:
        return self._folder / "projects" / re.sub("[^A-Za-z0-9]", "-", self.cwd)[:200] / f"{self.session_id}.jsonl"

    def prompt(self, text: str = "Go.") -> None:
        self._hear(text, origin={"kind": "human"})

    def answer(self, text: str = "Done.") -> None:
        """End the turn. Each background task that ends begins another, which needs its own answer."""
        self._final_text(text)
        self._end_turn()

    def fail(self, kind: str = "rate_limit") -> None:
        """End the turn on an API error."""
        self._api_error(kind)
        self._end_turn()

    def interrupt(self) -> None:
        self._interrupt()
        self._end_turn()

    def block(self, reason: str = "permission prompt") -> None:
        """Ask a person, until `unblock`."""
        self.set_status("waiting", waitingFor=reason)

    def unblock(self) -> None:
        self.set_status(self._natural_status())

    def teammate(self, name: str, description: str = "Job") -> SimulatedSubagent:
        call_id = self.call("Agent", description=description, name=name)
        meta = {"agentType": name, "description": description, "name": name, "taskKind": "in_process_teammate"}
        teammate = SimulatedSubagent(self, meta, background=True)
        self._result(call_id, "Spawned successfully.", {"status": "teammate_spawned", "name": name})
        return teammate

    def workflow(self) -> SimulatedWorkflow:
        return SimulatedWorkflow(self)

    def clear(self) -> None:
        """`/clear`: the process gets a new session id, and running subagents go on in new files."""
        self.session_id, self._last_uuid = str(uuid.uuid4()), None
        self._save(sessionSince=self._disk.milliseconds())
        self._write("user", message={"role": "user", "content": "<command-name>/clear</command-name>"})
        for subagent in self._subagents:
            if subagent._in_turn:
                subagent._write_meta()

    def enter_worktree(self, cwd: str) -> None:
        """Change folder, which moves the session's files to another project."""
        old, self.cwd = self.transcript, cwd
        self._save()
        self.transcript.parent.mkdir(parents=True, exist_ok=True)
        for source, target in ((old, self.transcript), (old.with_suffix(""), self.transcript.with_suffix(""))):
            if source.exists():
                source.rename(target)

    def exit(self) -> None:
        """Exit cleanly, which removes the record."""
        self.record.unlink(missing_ok=True)
        self.kill()

    def kill(self) -> None:
        """Die as from SIGKILL, which leaves the record behind."""
        self._process.kill()
        self._process.wait()
        if self._process.stdin:
            self._process.stdin.close()

    def set_status(self, word: str, **fields: str) -> None:
        """Write one of the CLI's own words, whatever the session is doing."""
        self._record.pop("waitingFor", None)
        status = {"status": word, "statusUpdatedAt": self._disk.milliseconds(), **fields}
        self._save(**status if self._states_status else {})

    def _take_over(self, other: "SimulatedSession", subagents: list[SimulatedSubagent]) -> None:
        self._subagents, self._tasks = subagents, other._tasks
        for subagent in subagents:
            target, subagent.session = subagent.transcript, self
            subagent._parent = self if subagent._parent is other else subagent._parent
            subagent._write_meta()
            self._disk.link(subagent.transcript, target.resolve())
        self.unblock()

    def _save(self, **fields: object) -> None:
        self._record |= {"sessionId": self.session_id, "cwd": self.cwd, **fields}
        self._disk.rewrite(self.record, self._record)

    def _end_turn(self) -> None:
        self._in_turn = False
        self.unblock()

    def _natural_status(self) -> str:
        kinds = {kind for speaker in (self, *self._subagents) for kind in speaker._tasks.values()}
        if self._in_turn or "workflow" in kinds or any(subagent._in_turn for subagent in self._subagents):
            return "busy"
        return "shell" if "shell" in kinds else "idle"

    def _wake(self) -> None:
        self.set_status("busy")

    def _own_fields(self) -> dict[str, Any]:
        return {"isSidechain": False}

    def _line_fields(self) -> dict[str, Any]:
        return {
            "entrypoint": self._record["entrypoint"],
            "cwd": self.cwd,
            "sessionId": self.session_id,
            "version": "simulated",
        }


def _proc_start(pid: int) -> str:
    if sys.platform == "linux":
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]
    return time.asctime(time.gmtime(psutil.Process(pid).create_time()))
