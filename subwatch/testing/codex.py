"""A simulated Codex folder."""

import json
import os
import time
from pathlib import Path
from typing import Self

from subwatch.testing.clock import ManualClock
from subwatch.testing.disk import Disk, Json
from subwatch.testing.stand_in import LockingStandIn

MODEL = "gpt-5.5"
_USAGE = {"input_tokens": 1200, "cached_input_tokens": 200, "output_tokens": 80}


class SimulatedCodex:
    """Writes what Codex would write into `folder`. Leaving its `with` block kills its processes."""

    def __init__(
        self, folder: str | os.PathLike[str], *, clock: ManualClock | None = None, seed: int | None = None
    ) -> None:
        self.folder = Path(folder)
        self.disk = Disk(clock, seed)
        self._clock = clock
        self._processes: list[_Process] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.stand_in.kill()

    def start(
        self,
        *,
        name: str | None = None,
        cwd: str = "/home/dev/shop",
        entrypoint: str = "codex-tui",
        beside: "SimulatedThread | None" = None,
    ) -> "SimulatedThread":
        """Start a session: in a new process, or in the one that holds `beside`, as an app-server does."""
        meta: Json = {"cwd": cwd, "originator": entrypoint, "source": "exec" if entrypoint == "codex_exec" else "cli"}
        session = SimulatedThread(self, meta)
        session._load(beside._process if beside else self._new_process())
        if name:
            session.rename(name)
        return session

    def resume(self, session: "SimulatedThread") -> "SimulatedThread":
        """`codex resume`. A new process loads the session, and writes nothing until its next prompt."""
        session._load(self._new_process())
        return session

    def _new_process(self) -> "_Process":
        for process in self._processes:
            for thread in process.threads if process.stand_in.is_gone else ():  # Codex sweeps stale locks away.
                if thread._process is process:
                    self.disk.remove(thread.lock)
        self._processes.append(process := _Process(self._clock))
        return process

    def _new_id(self) -> str:
        digits = f"{self.disk.milliseconds():012x}"
        return f"{digits[:8]}-{digits[8:]}-7{self.disk.hex(3)}-8{self.disk.hex(3)}-{self.disk.hex(12)}"


class _Process:
    def __init__(self, clock: ManualClock | None) -> None:
        self.threads: list[SimulatedThread] = []
        self.stand_in = LockingStandIn(clock, self.exit)

    def exit(self) -> None:
        for thread in list(self.threads) if not self.stand_in.is_gone else ():
            thread.unload()
        self.stand_in.kill()


class SimulatedThread:
    """A session or a subagent. `id` is its `session_id` or its `agent_id`."""

    _process: _Process

    def __init__(self, codex: SimulatedCodex, meta: Json, parent: "SimulatedThread | None" = None) -> None:
        self._codex = codex
        self._disk = codex.disk
        self.id = codex._new_id()
        self.session_id: str = parent.session_id if parent else self.id
        self.lock = codex.folder / "thread-writer-locks" / f"{self.id}.lock"
        began = time.localtime(int(self.id[:13].replace("-", ""), 16) / 1000)
        self.transcript = codex.folder / time.strftime(f"sessions/%Y/%m/%d/rollout-%FT%H-%M-%S-{self.id}.jsonl", began)
        self._meta = meta | {"id": self.id, "session_id": self.session_id}
        self._meta |= {"cli_version": "simulated", "history_mode": "paginated", "git": {"branch": "main"}}
        self._turn_id: str | None = None
        self._calls: list[str] = []
        self._shells: list[str] = []

    @property
    def pid(self) -> int:
        return self._process.stand_in.pid

    # A turn

    def prompt(self, text: str | None = "Go.") -> None:
        """Begin a turn, or add to the one that is open. With None it is Codex that begins one, as for a goal."""
        if self._turn_id is None:
            self._turn_id = self._codex._new_id()
            self._event("task_started", turn_id=self._turn_id)
            self.write("turn_context", turn_id=self._turn_id, model=MODEL, cwd=self._meta["cwd"])
        if text is not None:
            self.write("response_item", type="message", role="user", content=[{"type": "input_text", "text": text}])
            self._item("UserMessage", content=[{"type": "text", "text": text}])

    def say(self, text: str, *, phase: str = "commentary") -> None:
        self._item("AgentMessage", content=[{"type": "Text", "text": text}], phase=phase)
        content = [{"type": "output_text", "text": text}]
        self.write("response_item", type="message", role="assistant", content=content, phase=phase)

    def call(self, tool: str = "exec_command", **arguments: object) -> str:
        """Returns the call's id."""
        call_id = f"call_{self._disk.hex(24)}"
        self._calls.append(call_id)
        self.write("response_item", type="function_call", name=tool, arguments=json.dumps(arguments), call_id=call_id)
        self._spend()
        return call_id

    def tool_result(self, text: str = "ok") -> None:
        self.write("response_item", type="function_call_output", output=text, call_id=self._calls.pop())

    def deny(self) -> None:
        self.tool_result('exec_command failed: CreateProcess { message: "Rejected(\\"rejected by user\\")" }')

    def ask(self, question: str, *options: str) -> None:
        """Ask a person, until `tool_result`."""
        labels = [{"label": option} for option in options]
        self.call("request_user_input", questions=[{"question": question, "options": labels}])

    def answer(self, text: str = "Done.") -> None:
        """End the turn. With no text, the reply is empty."""
        if text:
            self.say(text, phase="final_answer")
        self._spend()
        self._end("task_complete", last_agent_message=text or None)

    def fail(self, kind: str = "usage_limit_exceeded", *, resets_in: float | None = None) -> None:
        if resets_in is not None:
            limit = {"used_percent": 100, "resets_at": int(self._disk.milliseconds() / 1000 + resets_in)}
            self._event("token_count", info=None, rate_limits={"primary": limit})
        self._end("task_complete", error={"message": "The request failed.", "codex_error_info": kind})

    def interrupt(self) -> None:
        self._end("turn_aborted", reason="interrupted")

    # Work that outlives a turn

    def spawn(self, name: str = "task") -> "SimulatedThread":
        """Launch a subagent. Its next run begins with its `prompt`."""
        call_id = self.call("spawn_agent", task_name=name)
        path = f"{self._meta.get('agent_path', '/root')}/{name}"
        source = {"subagent": {"thread_spawn": {"parent_thread_id": self.id, "agent_path": path}}}
        agent = SimulatedThread(self._codex, self._meta | {"source": source, "agent_path": path}, self)
        agent._load(self._process)
        self._item("SubAgentActivity", id=call_id, kind="started", agent_thread_id=agent.id)
        self.tool_result(json.dumps({"task_name": path}))
        agent.prompt(None)
        return agent

    def start_shell(self, command: str = "npm run dev") -> str:
        self.call(cmd=command)
        self._shells.append(shell := str(int(self._disk.hex(4), 16)))
        self.tool_result(f"Wall time: 0.5 seconds\nProcess running with session ID {shell}\nOutput:\n")
        return shell

    def end_shell(self, shell: str, exit_code: int = 0) -> None:
        """The model is not woken."""
        self._shells.remove(shell)
        self._item("CommandExecution", process_id=shell, source="unified_exec_startup", exit_code=exit_code)

    def set_goal(self, objective: str) -> None:
        """`/goal`, and its first turn."""
        self._event("thread_goal_updated", goal={"objective": objective, "status": "active"})
        self.prompt(None)

    # Its process

    def rename(self, name: str) -> None:
        self._disk.append(self._codex.folder / "session_index.jsonl", {"id": self.id, "thread_name": name})

    def unload(self) -> None:
        """Its process lets go of it in order, which stops its turn and its shells."""
        if self._turn_id:
            self.interrupt()
        for shell in list(self._shells):
            self.end_shell(shell, -1)
        self._process.threads.remove(self)
        self._process.stand_in.toggle_lock(self.lock)
        self._disk.remove(self.lock)

    def exit(self) -> None:
        """Its process unloads all its threads, and exits. So it does on SIGTERM."""
        self._process.exit()

    def kill(self) -> None:
        """Its process dies as from SIGKILL, which leaves turns open and lock files behind."""
        self._process.stand_in.kill()

    def _load(self, process: _Process) -> None:
        self._process = process
        self._turn_id = None
        self._calls.clear()
        self._shells.clear()
        process.threads.append(self)
        self._disk.create(self.lock, lambda: process.stand_in.toggle_lock(self.lock))

    # Lines

    def write(self, kind: str, /, **payload: object) -> None:
        """Append any line to its rollout."""
        if not self.transcript.exists():
            first = {"timestamp": self._disk.timestamp(), "type": "session_meta", "payload": self._meta}
            self._disk.append(self.transcript, first)
        self._disk.append(self.transcript, {"timestamp": self._disk.timestamp(), "type": kind, "payload": payload})

    def _event(self, kind: str, /, **fields: object) -> None:
        self.write("event_msg", type=kind, **fields)

    def _item(self, kind: str, /, **fields: object) -> None:
        self._event("item_completed", turn_id=self._turn_id, item={"type": kind, **fields})

    def _spend(self) -> None:
        self.write("token_usage_record", turn_id=self._turn_id, model=MODEL, usage=_USAGE)

    def _end(self, kind: str, /, **fields: object) -> None:
        self._event(kind, turn_id=self._turn_id, **fields)
        self._turn_id = None
        self._calls.clear()
