"""A simulated CLI process: its record, its session's transcript, and how it takes up another's work."""

import copy
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from subwatch.testing.disk import Disk, Json
from subwatch.testing.subagent import Parent, SimulatedSubagent

_UNFINISHED = "didn't finish before the previous session ended"


class Process(Parent):
    """One run of the CLI. It holds one session at a time."""

    def __init__(self, folder: Path, disk: Disk, session_id: str, cwd: str, fields: Json, states_status: bool) -> None:
        super().__init__(disk, [])
        self.session = self
        self.session_id = session_id
        self.cwd = cwd
        self.cost_usd = 0.0
        """The CLI's own total, which it writes as it exits."""
        self._first_id = session_id
        """Some fields go on naming the session that the process began with, whatever it switches to."""
        self._folder = folder
        self._states_status = states_status
        self._history: list[Json] = []
        """What a fork copies to its own transcript when its first turn begins."""
        self._cut_off: list[str] | None = None
        """If the transcript was taken up in mid-turn, the calls that were open."""
        self._titled: str | None = None
        self._others: Sequence[Process] = ()
        """All that have run in its folder, oldest first."""
        self._process = disk.stand_in(terminated=self.exit)
        self.pid = self._process.pid
        self._since = disk.milliseconds()
        identity = {"pid": self.pid, "startedAt": self._since, "procStart": _proc_start(self.pid)}
        self._record: Json = identity | {"version": "simulated", "kind": "interactive"} | fields
        self._load(self.transcript)
        self.set_status("idle")

    @property
    def record(self) -> Path:
        return self._folder / "sessions" / f"{self.pid}.json"

    @property
    def transcript(self) -> Path:
        return self._folder / "projects" / re.sub("[^A-Za-z0-9]", "-", self.cwd)[:200] / f"{self.session_id}.jsonl"

    def set_status(self, word: str, **fields: str) -> None:
        """Write one of the CLI's own words, whatever the session is doing."""
        self._record.pop("waitingFor", None)
        status = {"status": word, "statusUpdatedAt": self._disk.milliseconds(), **fields}
        self._save(**status if self._states_status else {})

    def block(self, reason: str = "permission prompt") -> None:
        """Ask a person, until `unblock`."""
        self.set_status("waiting", waitingFor=reason)

    def unblock(self) -> None:
        self._update_status()

    def enter_worktree(self, cwd: str) -> None:
        """Change folder, which moves the session's files to another project."""
        old, self.cwd = self.transcript, cwd
        self._save()
        for source, target in ((old, self.transcript), (old.with_suffix(""), self.transcript.with_suffix(""))):
            if source.exists():
                self._disk.move(source, target)

    def exit(self, *, writes_cost: bool = True) -> None:
        """Exit in order, as for `/exit`, a signal or a spent budget. Older CLIs write no cost."""
        if not self._process.is_gone and writes_cost and self._states_status:
            self._write_cost()
        self._disk.remove(self.record)
        self.kill()

    def kill(self) -> None:
        """Die as from SIGKILL, which leaves the record behind."""
        self._process.kill()

    # The record

    @property
    def _is_terminal(self) -> bool:
        return bool(self._record["entrypoint"] == "cli")

    def _save(self, **fields: object) -> None:
        self._record |= {"sessionId": self.session_id, "cwd": self.cwd, **fields}
        self._disk.rewrite(self.record, self._record)

    def _wake(self) -> None:
        self._update_status()

    def _update_status(self) -> None:
        """The record is rewritten only when the status changes."""
        asking = next((speaker._asking[0] for speaker in (self, *self._subagents) if speaker._asking), None)
        if asking and self._record.get("waitingFor") != asking:
            self.block(asking)
        elif not asking and self._record.get("status") != (word := self._natural_status()):
            self.set_status(word)

    def _natural_status(self) -> str:
        speakers = (self, *self._subagents)
        kinds = {kind for speaker in speakers for kind in speaker._tasks.values()}
        if kinds & {"workflow", "team"} or any(speaker._in_turn for speaker in speakers):
            return "busy"
        return "shell" if self._is_terminal and kinds & {"shell", "monitor"} else "idle"

    # The transcript

    def _own_fields(self) -> Json:
        return {"isSidechain": False}

    def _line_fields(self) -> Json:
        fields = {"entrypoint": self._record["entrypoint"], "cwd": self.cwd, "sessionId": self.session_id}
        fields |= {"version": "simulated", "gitBranch": "main"}
        return fields | ({"sessionKind": "bg"} if self._record["kind"] == "bg" else {})

    def _request_fields(self) -> Json:
        return {"session_id": self._first_id} if self._is_terminal else {}

    def _output_file(self, task: str) -> str:
        return f"/tmp/claude-1000/{self.transcript.parent.name}/{self._first_id}/tasks/{task}.output"

    def _note(self, kind: str, **fields: object) -> None:
        """A line that is no part of the conversation."""
        self._disk.append(self.transcript, {"type": kind, **fields, "sessionId": self.session_id})

    def _queue_operation(self, operation: str, **fields: object) -> None:
        self._note("queue-operation", operation=operation, timestamp=self._disk.timestamp(), **fields)

    def _write(self, kind: str, **fields: object) -> None:
        if "name" in self._record and self._titled != self.session_id:
            self._titled = self.session_id
            self._note("custom-title", customTitle=self._record["name"])
        history, self._history = self._history, []
        for line in history:
            self._append(line | self._line_fields())
        super()._write(kind, **fields)

    def _write_cost(self) -> int:
        """Returns the time. After a resume the totals run on, so the duration leaves out the time between."""
        now = self._disk.milliseconds()
        if self.transcript.exists() or self._record["kind"] == "bg":
            duration = self._totals.get("totalDuration", 0) + now - self._since
            began = self._totals.get("startTime", self._since)
            self._note("cost-state", totalCostUSD=self.cost_usd, totalDuration=duration, startTime=began)
        return now

    # Going on from another process

    def _load(self, transcript: Path) -> list[Json]:
        """Take up a conversation where it stands. Returns its lines."""
        lines = self._disk.lines(transcript)
        conversation = [line for line in lines if "uuid" in line]
        self._last_uuid = conversation[-1]["uuid"] if conversation else None
        self._totals: Json = next((line for line in reversed(lines) if "totalCostUSD" in line), {})
        self.cost_usd = self._totals.get("totalCostUSD", 0.0)
        return conversation

    def _switch_to(self, session_id: str) -> None:
        """The process leaves its session for another, and its running subagents go on in that one's folder."""
        self._since = self._write_cost()
        self.session_id = session_id
        self._history = []
        self._cut_off = None
        self._load(self.transcript)
        self._save(sessionSince=self._since)

    def _copy_history(self, other: "Process") -> None:
        self._history = [*(as_copy(line) for line in self._load(other.transcript)), *other._history]

    def _fork_from(self, other: "Process") -> None:
        self._copy_history(other)
        if self._history:
            self._cut_off = other._open_turn()

    def _resume_from(self, other: "Process") -> None:
        self._cut_off = other._open_turn()
        if other._process.is_gone:
            self._note_unfinished(other)

    def _open_turn(self) -> list[str] | None:
        """If its transcript stands in mid-turn, the calls that are open."""
        return list(self._calls) if self._in_turn else copy.copy(self._cut_off)

    def _close_cut_off_turn(self) -> None:
        if self._cut_off is not None:
            self._calls, self._cut_off = self._cut_off, None
            self._close_calls(is_error=True, toolDenialKind="interrupted", toolCallEnded="end_unknown")
            self._reply({"type": "text", "text": "No response requested."}, "stop_sequence", model="<synthetic>")

    def _adopt(self, other: "Process", subagents: list[SimulatedSubagent]) -> None:
        for subagent in subagents:
            other._subagents.remove(subagent)
            self._subagents.append(subagent)
            subagent.session, subagent._subagents = self, self._subagents
            if subagent._parent is other:
                subagent._parent = self

    def _note_unfinished(self, other: "Process") -> None:
        """That process is gone, and its work with it. The notices begin no turn."""
        orphans = list(other._subagents)
        self._adopt(other, orphans)
        for subagent in orphans:
            subagent._in_turn, subagent._asking = False, None
            for leftovers in (subagent._calls, subagent._tasks, subagent._queued):
                leftovers.clear()
        for kind, what in (("agent", "Background agent"), ("shell", "Background shell command")):
            if tasks := [task for task in other._tasks if other._tasks[task] == kind]:
                notice = self._enqueue_notice(tasks, status="stopped", summary=f"{what} {_UNFINISHED}")
                self._queue_operation("dequeue")
                self._user(notice, origin={"kind": "task-notification"}, queueTranscriptOnly=True)
        other._tasks.clear()

    def _hand_over(self, session_id: str) -> None:
        self._attach("session_cron_carry", tasks=[])
        self._write_cost()
        self.block("dialog open")
        for subagent in self._subagents:
            if subagent._in_turn:
                subagent._interrupt("cancelled")
        self._note("continued-in", timestamp=self._disk.timestamp(), continuedInSessionId=session_id)
        self.exit()

    def _take_over(self, other: "Process") -> None:
        self._copy_history(other)
        self._in_turn, self._calls, self._tasks = other._in_turn, other._calls, dict(other._tasks)
        other._tasks.clear()
        running = [subagent for subagent in other._subagents if subagent._is_running]
        targets = [subagent._last_file.resolve() for subagent in running]
        self._adopt(other, running)
        for subagent, target in zip(running, targets, strict=True):
            self._disk.link(subagent.transcript, target)
            subagent._write_meta()
        self._update_status()


def as_copy(line: Json) -> Json:
    """A copy of a reply names the session that asked for it."""
    return {"requestSessionId": line["sessionId"]} | line if line["type"] == "assistant" else line


def _proc_start(pid: int) -> str:
    if sys.platform == "linux":
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]
    if sys.platform == "win32":  # A FILETIME: tenths of a microsecond since 1601.
        return str(round((psutil.Process(pid).create_time() + 11_644_473_600) * 10**7))
    return time.asctime(time.gmtime(psutil.Process(pid).create_time()))
