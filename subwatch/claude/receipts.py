"""The ways in which the CLI records that work began or ended. (The meta file's flag is in meta.py.)"""

import html
import json
import math
import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace

from subwatch.claude.pins import Broken, Pin, Report, word
from subwatch.claude.values import Json, decode, decode_line, mapping, string, text_of, timestamp
from subwatch.evidence import Launch, Place, Receipt, ReceiptStatus

ENVELOPE = "<task-notification>"
AGENT_TOOLS = ("Agent", "Task")
NEEDLES = (ENVELOPE.encode(), b'"status":"completed"', b"idle_notification")
"""In a session's transcript, a line with none of these holds no receipt for a run that went well."""

_STATUSES: dict[str, ReceiptStatus] = {
    "completed": "completed",
    "failed": "failed",
    "killed": "stopped",
    "stopped": "stopped",
}
_IDLE_REASONS: dict[str, ReceiptStatus] = {"failed": "failed", "interrupted": "stopped"}
_TURN_LIMIT = re.compile(r"stopped at its \d+-turn limit")
_LIMIT_NOTE = re.compile(rf"NOTE: this agent {_TURN_LIMIT.pattern}")
_TRAILER = re.compile(r"\n(agentId: [^\n]*\n)?<usage>[^<]*</usage>\s*$")
_SHELL = re.compile(r"(?:Command [^\n]{0,120}?background[^\n]{0,60}?\bID:|Monitor started \(task) (\w+)")
_TEAMMATE_MESSAGE = re.compile(r'^<teammate-message [^\n]*\n(\{"type": ?"idle_notification"[^\n]*)', re.MULTILINE)


def notifications(text: str, place: Place, report: Report, *, delivery: bool) -> Iterator[Receipt]:
    """Read text that the CLI itself wrote as a notification. The same text anywhere else is a quotation."""
    if ENVELOPE not in text and "<task-id>" in text:
        report(Broken(Pin.NOTIFICATION, "a <task-id> in another envelope", place.file))
    for envelope in text.split(ENVELOPE)[1:]:  # Several can be joined in one line.
        # The result is the model's text: nothing in it may pass for a field.
        head, has_result, rest = envelope.partition("<result>")
        result, _, tail = rest.rpartition("</result>")
        task, said = _tag("task-id", head), _tag("status", head)
        if task and said is None and not has_result:
            continue  # A progress report, as from a monitor.
        if not task or said not in _STATUSES:
            found = f"status {word(said)}" if task else "no <task-id>"
            report(Broken(Pin.NOTIFICATION, found, place.file))
            continue
        status = _refine(_STATUSES[said], _tag("summary", head) or "", result)
        yield Receipt(
            place=place,
            task=task,
            kind="task notification",
            status=status,
            text=html.unescape(result) if result and status != "limit" else None,
            mark=f"{status} {_tag('tool-use-id', head)} {_tag('duration_ms', tail or head)}",
            delivery=delivery,
        )


def _tag(name: str, text: str) -> str | None:
    value, closed, _ = text.partition(f"<{name}>")[2].partition(f"</{name}>")
    return value.strip() if closed else None


def _refine(status: ReceiptStatus, summary: str, result: str) -> ReceiptStatus:
    """`completed` and `stopped` each stand for several things, and the summary says which."""
    remark = summary.rpartition('"')[2]  # What follows the description, which is the model's text.
    if status == "stopped" and ("previous session" in remark or summary.startswith("No completion record")):
        return "lost"
    if status == "completed" and "waiting on its own" in remark:
        return "waiting"
    if status == "completed" and (_TURN_LIMIT.search(remark) or _LIMIT_NOTE.match(result)):
        return "limit"
    if status == "completed" and result.startswith("API Error: "):
        return "failed"
    return status


def _unframed(text: str) -> str:
    _, framed, report = text.partition("The report follows:\n")
    return textwrap.dedent(report) if framed else text


def agent_result(block: Json, details: Json, place: Place, report: Report) -> Iterator[Launch | Receipt]:
    """The result of an Agent call. Inside a subagent's transcript `details` can be empty."""
    call_id, text = string(block.get("tool_use_id")) or "", text_of(block.get("content")) or ""
    said, agent_id = details.get("status"), string(details.get("agentId"))
    trailer = None if details else _TRAILER.search(text)
    receipt = Receipt(place=place, task=agent_id or call_id, kind="tool result", status="completed", mark=call_id)
    if block.get("is_error") is True:
        yield replace(receipt, status="failed", text=text)
    elif said == "teammate_spawned":
        yield Launch(place, string(details.get("name")) or call_id, "teammate", call_id)
    elif said == "async_launched" or (said is None and text.startswith("Async agent launched")):
        named = re.search(r"^agentId: ([\w-]+)", text, re.MULTILINE)
        yield Launch(place, agent_id or (named[1] if named else call_id), "agent", call_id)
    elif said == "completed" or trailer:
        result = _unframed(text[: trailer.start()]) if trailer else text_of(details.get("content"))
        status = _refine("completed", "", result or "")
        yield replace(receipt, status=status, text=None if status == "limit" else result)
    else:
        if details and said != "remote_launched":
            report(Broken(Pin.TOOL_RECEIPT, f"status {word(said)}", place.file))
        yield replace(receipt, status="returned", text=text)


def task_result(tool: str | None, block: Json, details: Json, place: Place) -> Iterator[Launch | Receipt]:
    """The result of any other call, which may have begun or stopped background work."""
    call_id, text = string(block.get("tool_use_id")), text_of(block.get("content")) or ""
    if block.get("is_error") is True:
        return
    said = _SHELL.match(text) if not details and tool in ("Bash", "PowerShell", "Monitor", None) else None
    monitor = details.get("taskId") if tool == "Monitor" else None
    if shell := string(details.get("backgroundTaskId") or monitor) or (said[1] if said else None):
        if "terminated when you give your final response" not in text:
            yield Launch(place, shell, "shell", call_id, adopted="manually backgrounded" in text)
    elif details.get("status") == "async_launched" and (task := string(details.get("taskId"))):
        yield Launch(place, task, "workflow", call_id)
    elif tool in ("TaskStop", "KillShell") and (task := string(mapping(decode(text)).get("task_id"))):
        yield Receipt(place=place, task=task, kind="stop result", status="stopped", mark="stop", delivery=True)


def idle_teammates(text: str, place: Place, report: Report) -> Iterator[Receipt]:
    for match in _TEAMMATE_MESSAGE.finditer(text):
        fields = mapping(decode(match[1]))
        if not (name := string(fields.get("from"))):
            report(Broken(Pin.TEAMMATE_MESSAGE, "no `from`", place.file))
            continue
        # It is delivered late, perhaps after the teammate's next turn began. Its own time says which it ends.
        at = timestamp(fields.get("timestamp")) or place.at
        yield Receipt(
            place=place._replace(at=at),
            task=name,
            kind="teammate message",
            status=_IDLE_REASONS.get(str(fields.get("idleReason")), "completed"),
            text=string(fields.get("result")),
            mark=str(at),
        )


def journal_line(data: bytes, file: str, number: int, report: Report) -> Iterator[Receipt]:
    """A line of a workflow's journal. It has no timestamp, and needs none: a workflow agent has one run."""
    fields, place = decode_line(data), Place(file, number, math.inf)
    if fields.get("type") not in ("result", "failed"):
        return
    if not (agent_id := string(fields.get("agentId"))):
        report(Broken(Pin.WORKFLOW_JOURNAL, "no `agentId`", place.file))
        return
    status: ReceiptStatus = "failed" if fields["type"] == "failed" else "completed"
    text = None if fields.get("result") is None else as_answer(fields["result"])
    yield Receipt(place=place, task=agent_id, kind="workflow journal", status=status, text=text)


def as_answer(value: object) -> str:
    """A structured answer is given as JSON."""
    return string(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)) or ""
