"""What a tool's result says about work that outlives the call.

A launch is known by the tool that was called and the form of its result: a to-do item has a `taskId` too, and a
command can print anything. Inside a subagent's transcript a result's details can be absent, leaving only its text.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

from subwatch.events import PendingKind
from subwatch.sources.claude.lines import receipts
from subwatch.sources.claude.lines.evidence import FORKED_SKILL, Call, Launch, Place, Receipt, ReceiptStatus
from subwatch.sources.claude.lines.fields import Block, Details, Fields, value_of
from subwatch.sources.claude.lines.pins import Broken, Pin, Report, word
from subwatch.sources.values import Json, decode, decode_line, epoch, mapping, string, text_of

WAKE_UP = "wake-up"
"""The task id of a `ScheduleWakeup`, which has none of its own. A session has one at a time."""
AGENT_TOOLS = ("Agent", "Task")
SHELL_TOOLS = ("Bash", "PowerShell")

_OTHER_WORK_TOOLS = frozenset({*AGENT_TOOLS, "SendMessage", "WebFetch", "WebSearch"})
_LONGEST_DESCRIPTION = 200
_A_MONTH = 30 * 86400
_TRAILER = re.compile(r"\n(agentId: [^\n]*\n)?<usage>[^<]*</usage>\s*$")
_LONGEST_TRAILER = 2000
_SHELL = re.compile(r"Command [^\n]{0,120}?background[^\n]{0,60}?\bID: (\w+)")
_MONITOR = re.compile(r"Monitor started \(task (\w+)")
_MCP_TASK = re.compile(r'MCP tool "[^\n]{0,300}? moved to the background as task (\w+)')
_SKILL_RETURNED = re.compile(r'Skill "[^\n]{0,300}?" completed \(forked execution\)\.\s+Result:\n')
_TASK_ENDS: dict[str, ReceiptStatus] = {"completed": "completed", "failed": "failed", "killed": "stopped"}


class Result:
    """A tool's result, with what is known of its call. Its large parts are parsed only if they are asked for."""

    def __init__(
        self, place: Place, call: Call | None, block: Block, line: Fields, data: bytes, report: Report
    ) -> None:
        self.place = place
        self.call_id = block.tool_use_id
        self.tool = call.tool if call else None
        """None if the call was not read."""
        self.is_error = block.is_error is True
        self.line = line
        self.report = report
        self._call = call
        self._block = block
        self._data = data

    @cached_property
    def given(self) -> object:
        """The call's input."""
        return self._call.input if self._call else None

    @property
    def input(self) -> Json:
        return mapping(self.given)

    @property
    def text(self) -> str:
        return text_of(value_of(self._block.content)) or ""

    @cached_property
    def details(self) -> Json:
        has_details = isinstance(self.line.tool_use_result, Details)
        return mapping(decode_line(self._data).get("toolUseResult")) if has_details else {}

    @property
    def is_detached(self) -> bool:
        """A person typed over this web call, which goes on."""
        details = self.line.tool_use_result
        return isinstance(details, Details) and bool(details.detached_tool_call)

    def detail(self, name: str) -> str | None:
        return string(self.details.get(name))

    def describe(self, *fields: str) -> str | None:
        """The first of these fields that the call was given, or else the tool's name."""
        given = next(filter(None, (string(self.input.get(field)) for field in fields)), self.tool)
        return given and given[:_LONGEST_DESCRIPTION]

    def launch(self, task: str, kind: PendingKind, *fields: str, due_at: float | None = None) -> Launch:
        return Launch(self.place, task, kind, self.call_id, self.describe(*fields), due_at=due_at)

    def receipt(self, task: str, status: ReceiptStatus, text: str | None = None) -> Receipt:
        return Receipt(place=self.place, task=task, kind="tool result", status=status, text=text, mark=self.call_id)

    def ends(self, task: str, status: ReceiptStatus) -> Receipt:
        """The call's owner has learnt from it that a task of its own is over."""
        return Receipt(place=self.place, task=task, kind="task result", status=status, mark=status, delivery=True)


Found = Iterator[Launch | Receipt]


def may_show_work(tool: str) -> bool:
    """Can this tool's result begin or end background work? That of a web call that was typed over comes twice."""
    return tool in _READERS or tool in _OTHER_WORK_TOOLS or tool.startswith("mcp__")


def work_in(result: Result) -> Found:
    tool = result.tool or _guess_tool(result)
    if tool in AGENT_TOOLS:
        yield from _agent(result)
    elif not result.is_error and (read := _mcp if tool.startswith("mcp__") else _READERS.get(tool)):
        yield from read(result)


def _guess_tool(result: Result) -> str:
    """For a result whose call lies in a part of the file that was not read."""
    details = result.details
    if not details:  # A command's result has some, so this is not what a command printed.
        return "mcp__" if _MCP_TASK.match(result.text) else ""
    if details.get("status") == "forked":
        return "Skill"
    if ("agentId" in details and "status" in details) or details.get("status") == "teammate_spawned":
        return "Agent"
    if "task_id" in details and "task_type" in details:
        return "TaskStop"
    return "Bash" if "backgroundTaskId" in details else ""


def _agent(result: Result) -> Found:
    text, said, agent_id = result.text, result.details.get("status"), result.detail("agentId")
    trailer = None if result.details else _TRAILER.search(text, max(0, len(text) - _LONGEST_TRAILER))
    if result.is_error:
        yield result.receipt(agent_id or result.call_id, "errored", text)
    elif said == "teammate_spawned":
        yield Launch(
            result.place,
            result.detail("name") or result.call_id,
            "teammate",
            result.call_id,
            result.describe("description"),
            pane_agent_id=_pane_agent_id(result),
            agent_type=result.detail("agent_type"),
        )
    elif said == "async_launched" or (said is None and text.startswith("Async agent launched")):
        named = re.search(r"^agentId: ([\w-]+)", text, re.MULTILINE)
        yield Launch(result.place, agent_id or (named[1] if named else result.call_id), "agent", result.call_id)
    elif said == "completed" or trailer:
        answer = _unframed(text[: trailer.start()]) if trailer else text_of(result.details.get("content"))
        status = receipts.refine("completed", "", answer or "")
        yield result.receipt(agent_id or result.call_id, status, receipts.answer_in(answer, status))
    else:
        if result.details and said != "remote_launched":
            result.report(Broken(Pin.TOOL_RECEIPT, f"status {word(said)}", result.place.file))
        yield result.receipt(agent_id or result.call_id, "returned", text)


def _pane_agent_id(result: Result) -> str | None:
    """Older versions put an `@` in the id of an in-process teammate too."""
    agent_id = result.detail("agentId") or result.detail("agent_id") or ""
    return agent_id if "@" in agent_id and result.detail("tmux_pane_id") != "in-process" else None


def _unframed(text: str) -> str:
    _, framed, report = text.partition("The report follows:\n")
    return report.removeprefix("  ").replace("\n  ", "\n") if framed else text


def _skill(result: Result) -> Found:
    if not result.details and (said := _SKILL_RETURNED.match(result.text)):
        yield result.receipt(FORKED_SKILL, "returned", result.text[said.end() :])
    if result.details.get("status") != "forked" or not (agent_id := result.detail("agentId")):
        return
    if result.details.get("background") is True:
        yield Launch(result.place, agent_id, "agent", result.call_id)
    else:
        yield result.receipt(agent_id, "completed", receipts.answer_in(result.detail("result"), "completed"))


def _shell(result: Result) -> Found:
    shell = result.detail("backgroundTaskId") if result.details else _shell_in_text(result)
    if shell and "terminated when you give your final response" not in (text := result.text):
        description = result.describe("description", "command")
        yield Launch(result.place, shell, "shell", result.call_id, description, "manually backgrounded" in text)


def _shell_in_text(result: Result) -> str | None:
    """A command that was not started in the background can be moved there, and the CLI then names its output."""
    if not (said := _SHELL.match(text := result.text)):
        return None
    moved = not text.startswith("Command running") and f"{said[1]}.output" in text
    return said[1] if moved or result.input.get("run_in_background") else None


def _monitor(result: Result) -> Found:
    said = _MONITOR.match(result.text)
    if task := result.detail("taskId") or (said[1] if said else None):
        yield replace(result.launch(task, "monitor", "description", "command"), remote=bool(result.input.get("ws")))


def _mcp(result: Result) -> Found:
    if said := _MCP_TASK.match(result.text):
        yield result.launch(said[1], "task")


def _workflow(result: Result) -> Found:
    if result.details.get("status") == "async_launched" and (task := result.detail("taskId")):
        yield result.launch(task, "workflow", "description", "name")


def _wake_up(result: Result) -> Found:
    if due_at := epoch(result.details.get("scheduledFor"), 1000):
        yield result.launch(WAKE_UP, "wakeup", "reason", "prompt", due_at=due_at)
    else:
        yield result.ends(WAKE_UP, "completed")


def _schedule(result: Result) -> Found:
    if task := result.detail("id"):
        due_at = epoch(result.details.get("nextFireAt"), 1000)
        lasts = epoch(result.details.get("maxAgeMs"), 1000) or _A_MONTH
        until = result.place.at + lasts if result.details.get("recurring") is True else None
        yield Launch(result.place, task, "wakeup", result.call_id, result.describe("prompt"), True, due_at, until)


def _unschedule(result: Result) -> Found:
    if task := string(result.input.get("id")):
        yield result.ends(task, "completed")


def _stop(result: Result) -> Found:
    fields = result.details or mapping(decode(result.text))
    if task := string(fields.get("task_id") or fields.get("shell_id")):
        yield result.ends(task, "stopped")


def _output(result: Result) -> Found:
    """Older versions send no notification for a shell whose end the model has read for itself."""
    fields = result.text[:500].partition("<output>")[0]
    task, status = receipts.tag("task_id", fields), _TASK_ENDS.get(receipts.tag("status", fields) or "")
    if task and status and receipts.tag("task_type", fields) == "local_bash":
        yield result.ends(task, status)


_READERS: dict[str, Callable[[Result], Found]] = {
    "Bash": _shell,
    "PowerShell": _shell,
    "Monitor": _monitor,
    "Skill": _skill,
    "Workflow": _workflow,
    "ScheduleWakeup": _wake_up,
    "CronCreate": _schedule,
    "CronDelete": _unschedule,
    "TaskStop": _stop,
    "KillShell": _stop,
    "TaskOutput": _output,
}
