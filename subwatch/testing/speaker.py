"""What a simulated session and a simulated subagent can both do, short of launching a subagent."""

from abc import abstractmethod

from subwatch.testing.disk import Disk, Json
from subwatch.testing.writer import Writer

_LONG_LINE = 100_000


class Speaker(Writer):
    def __init__(self, disk: Disk) -> None:
        super().__init__(disk)
        self._tasks: dict[str, str] = {}
        """Its background work that still runs, with the kind of each."""
        self._asking: tuple[str, str] | None = None
        """The record's word for what it is asking a person, and the id of that call."""
        self._remark: str | None = None

    @abstractmethod
    def _end_without_answer(self) -> None:
        """The CLI ends the turn, though the model's last word was no answer."""

    # Work

    def say(self, text: str) -> None:
        """A remark in mid-turn. In the file it looks just like an answer that lacks `end_turn`."""
        self._remark = text
        self._reply({"type": "text", "text": text}, None)

    def call(self, tool: str = "Bash", **arguments: object) -> str:
        """Call a tool, which runs until `tool_result`. Returns the tool-use id."""
        return self._call("toolu_" + self._disk.hex(24), tool, arguments)

    def tool_result(self, text: str = "") -> None:
        """The last tool that it called returns. If a person was being asked about it, they said yes."""
        self._result(self._last_call(), text, {"stdout": text})
        self.session._update_status()

    def read_files(self, size: int) -> None:
        """Make calls whose results add about `size` bytes to the transcript, in lines of up to 100 kB."""
        for start in range(0, size, _LONG_LINE):
            text = "x" * (min(_LONG_LINE, size - start) // 2)  # The line holds it twice.
            self._result(self.call("Read", file_path="shop.py"), text, {"type": "text", "file": {"content": text}})

    def break_off(self) -> None:
        """A reply breaks off after a call. The CLI writes an error line, and the model goes on."""
        self.call()
        self._api_error("server_error", stop_reason="tool_use")

    def ask_permission(self, tool: str = "Bash", **arguments: object) -> str:
        """Call a tool that a person must allow. `tool_result` or `deny` follows."""
        return self._ask("permission prompt", tool, arguments)

    def ask(self, question: str, *options: str) -> str:
        """Put a question to the person. `tool_result` gives their answer."""
        asked = {"question": question, "options": [{"label": option} for option in options]}
        return self._ask("input needed", "AskUserQuestion", {"questions": [asked]})

    def deny(self) -> None:
        """The last tool that it called is refused permission. The turn goes on."""
        text = "This command requires approval"
        fields = {"toolDenialKind": "user-rejected", "permissionDecision": {"decision": "reject"}}
        self._result(self._last_call(), text, f"Error: {text}", is_error=True, **fields)
        self.session._update_status()

    # Endings with no answer

    def halt(self, reason: str = "Not on a Friday.") -> None:
        """After a tool call, a hook says `continue: false`."""
        call_id = self._calls[-1] if self._calls else self.call()
        self._close_calls()
        self._attach("hook_stopped_continuation", message=reason, toolUseID=call_id, hookEvent="PostToolUse")
        self._end_without_answer()

    def answer_nothing(self) -> None:
        """After a tool call the model's reply is empty, and so is its second try."""
        if not self._calls:
            self.call()
        self._close_calls()
        nudge = "[Your previous response had no visible output. Please continue and produce a user-visible response.]"
        self._user(nudge, isMeta=True, turnCompanion=True)
        self._end_without_answer()

    # Work that outlives a turn. Its end wakes its owner.

    def start_shell(self, command: str = "npm run dev") -> str:
        """Start a background shell. Returns the id for `end_shell`."""
        shell = self._new_task("b", "shell")
        call_id = self.call("Bash", command=command, run_in_background=True)
        self._result(call_id, f"Command running in background with ID: {shell}.", {"backgroundTaskId": shell})
        return shell

    def end_shell(self, shell: str, *, notice: bool = True) -> None:
        """With no `notice`, only the session's status shows it, and no turn follows."""
        if notice:
            self._task_ended(shell, "completed", 'Background command "Run" completed (exit code 0)')
        else:
            del self._tasks[shell]
            self.session._update_status()

    def start_monitor(self, description: str = "Watch the build") -> str:
        """Returns the id for `monitor_event` and `end_monitor`."""
        monitor = self._new_task("b", "monitor")
        call_id = self.call("Monitor", description=description, command="tail -f log", timeout_ms=3_600_000)
        text = f"Monitor started (task {monitor}, expires in 1h unless the source ends first)."
        self._result(call_id, text, {"taskId": monitor, "timeoutMs": 3_600_000, "persistent": False})
        return monitor

    def monitor_event(self, monitor: str, text: str = "1") -> None:
        """The monitor reports something, and goes on."""
        self._notify(monitor, None, 'Monitor event: "Watch"', None, event=text)

    def end_monitor(self, monitor: str, *, expired: bool = False) -> None:
        if expired:
            del self._tasks[monitor]
            self.monitor_event(monitor, "[Monitor expired after 1h with no events delivered.]")
        else:
            self._task_ended(monitor, "completed", 'Monitor "Watch" stream ended')

    def start_mcp_call(self, server: str = "ci", tool: str = "build") -> str:
        """Call an MCP tool so slow that the CLI moves it to the background. Returns the id for `end_mcp_call`."""
        task = self._new_task("k", "mcp")
        text = (
            f'MCP tool "{server}/{tool}" is still running after 120s. '
            f"It was moved to the background as task {task} and keeps running."
        )
        self._result(self.call(f"mcp__{server}__{tool}"), text, [{"type": "text", "text": text}])
        return task

    def end_mcp_call(self, task: str, result: str = "Built.") -> None:
        self._task_ended(task, "completed", f"MCP task {task} completed.", result)

    def _new_task(self, letter: str, kind: str) -> str:
        self._tasks[task := letter + self._disk.hex(8)] = kind
        return task

    def _task_ended(self, task: str, status: str, summary: str, result: str | None = None) -> None:
        del self._tasks[task]
        self._notify(task, status, summary, result)

    def _call(self, call_id: str, tool: str, arguments: Json) -> str:
        self._calls.append(call_id)
        self._reply({"type": "tool_use", "id": call_id, "name": tool, "input": arguments}, "tool_use")
        return call_id

    def _last_call(self) -> str:
        if not self._calls:
            raise ValueError("no tool call is open")
        return self._calls[-1]

    def _ask(self, reason: str, tool: str, arguments: Json) -> str:
        self._asking = reason, (call_id := "toolu_" + self._disk.hex(24))
        self.session._update_status()  # The record changes before the call's line is written.
        return self._call(call_id, tool, arguments)

    def _result(self, call_id: str, text: str, details: object, *, is_error: bool = False, **fields: object) -> None:
        if self._asking and self._asking[1] == call_id:
            self._asking = None
        super()._result(call_id, text, details, is_error=is_error, **fields)

    def _structured_output(self, value: Json) -> None:
        self._close_calls()
        call_id = self._call("toolu_" + self._disk.hex(24), "StructuredOutput", value)
        self._attach("structured_output", data=value, toolUseID=call_id)
        text = "Structured output provided successfully"
        self._result(call_id, text, text, toolEndsTurn=True)
