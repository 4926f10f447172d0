"""The notices in which the CLI records that work ended. (Tool results are in calls.py, and the flag in meta.py.)"""

import itertools
import json
import math
import re
from collections.abc import Iterator
from dataclasses import replace

from subwatch.sources.claude.lines.evidence import Place, Receipt, ReceiptStatus
from subwatch.sources.claude.lines.pins import Broken, Pin, Report, word
from subwatch.sources.values import decode, decode_line, mapping, pruned, string, timestamp

ENVELOPE = "<task-notification>"

_STATUSES: dict[str, ReceiptStatus] = {
    "completed": "completed",
    "failed": "failed",
    "killed": "stopped",
    "stopped": "stopped",
}
_STILL_OPEN = ("blocked", "pending", "running")
_IDLE_REASONS: dict[str, ReceiptStatus] = {"failed": "failed", "interrupted": "stopped"}
_ENTITIES = (("&lt;", "<"), ("&gt;", ">"), ("&quot;", '"'), ("&apos;", "'"), ("&amp;", "&"))
_MOST_JOINED = 10_000
_LONGEST = 8 << 20
_TASK_ID = re.compile(r"<task-id>([^<]{1,200})</task-id>")
_MONITOR_OVER = re.compile(
    r"<event>\s*\[(Monitor (expired|timed out|stopped)|WebSocket closed)[^<]{0,1000}\]\s*</event>"
)
_TURN_LIMIT = re.compile(r"stopped at its \d+-turn limit")
_LIMIT_NOTE = re.compile(rf"NOTE: this agent {_TURN_LIMIT.pattern}")
_NO_OUTPUT = ("(Subagent completed but returned no output", "Skill execution completed")
_TEAMMATE_MESSAGE = re.compile(r'^<teammate-message [^\n]*\n(\{"type": ?"idle_notification"[^\n]*)', re.MULTILINE)


def notifications(text: str, place: Place, report: Report, *, delivery: bool) -> Iterator[Receipt]:
    """Read text that the CLI itself wrote as a notification. The same text anywhere else is a quotation."""
    if len(text) > _LONGEST:  # The transcript has the answer too, and copies of this one would be costly.
        text = text[:_LONGEST].partition("<result>")[0]
    return itertools.islice(_notifications(text, place, report, delivery), _MOST_JOINED)


def _notifications(text: str, place: Place, report: Report, delivery: bool) -> Iterator[Receipt]:
    if ENVELOPE not in text and "<task-id>" in text:
        report(Broken(Pin.NOTIFICATION, "a <task-id> in another envelope", place.file))
    for envelope in text.split(ENVELOPE, _MOST_JOINED)[1:]:  # Several can be joined in one line.
        # A result is the model's text, and an event a command's: nothing in them may pass for a field.
        head, has_result, rest = envelope.partition("<result>")
        fields = head.partition("<event>")[0]
        result, _, tail = rest.rpartition("</result>")
        tasks, said = _TASK_ID.findall(fields), tag("status", fields)
        if said is None and _MONITOR_OVER.search(head):
            said = "completed"
        if not tasks:
            # Hooks and plugins use the envelope too, with no task. So does a web call that was typed over.
            if said in _STATUSES and ("<output-file>" in fields or "<usage>" in envelope):
                report(Broken(Pin.NOTIFICATION, "no <task-id>", place.file))
        elif said in _STATUSES:
            summary = tag("summary", fields) or ""
            status = refine(_STATUSES[said], summary, result)
            receipt = Receipt(
                place=place,
                task="",
                kind="task notification",
                status=status,
                text=_unescaped(_reason(summary, result) if said == "failed" else answer_in(result, status)),
                mark=f"{status} {tag('tool-use-id', fields)} {tag('duration_ms', tail or fields)}",
                delivery=delivery,
            )
            yield from (replace(receipt, task=task.strip()) for task in tasks)
        elif said not in _STILL_OPEN and (said or has_result):  # With neither, it is a monitor's event.
            report(Broken(Pin.NOTIFICATION, f"status {word(said)}", place.file))


def tasks_in(text: str) -> tuple[str, ...]:
    """The tasks that a notification is about."""
    heads = (envelope.partition("<result>")[0] for envelope in text[:_LONGEST].split(ENVELOPE, _MOST_JOINED)[1:])
    return tuple(task.strip() for head in heads for task in _TASK_ID.findall(head.partition("<event>")[0]))


def tag(name: str, text: str) -> str | None:
    value, closed, _ = text.partition(f"<{name}>")[2].partition(f"</{name}>")
    return value.strip() if closed else None


def _unescaped(text: str | None) -> str | None:
    for entity, character in _ENTITIES:
        text = text and text.replace(entity, character)
    return text


def _reason(summary: str, result: str) -> str | None:
    """Why it failed. The result of a failed agent is only its last remark."""
    return summary.partition('" failed: ')[2] or summary or result or None


def answer_in(result: str | None, status: ReceiptStatus) -> str | None:
    """The result, unless it is a note of the CLI's own in place of one."""
    return None if not result or status == "limit" or result.startswith(_NO_OUTPUT) else result


def refine(status: ReceiptStatus, summary: str, result: str) -> ReceiptStatus:
    """`completed` and `stopped` each stand for several things, and the summary says which."""
    remark = summary.rpartition('"')[2]  # What follows the description, which is the model's text.
    unquoted = summary.partition('"')[0] + remark
    if status == "stopped" and ("previous session" in unquoted or summary.startswith("No completion record")):
        return "lost"
    if status == "completed" and "waiting on its own" in remark:
        return "waiting"
    if status == "completed" and (_TURN_LIMIT.search(remark) or _LIMIT_NOTE.match(result)):
        return "limit"
    if status == "completed" and result.startswith("API Error: "):
        return "doubtful"
    return status


def idle_teammates(text: str, place: Place, report: Report) -> Iterator[Receipt]:
    for match in itertools.islice(_TEAMMATE_MESSAGE.finditer(text), _MOST_JOINED):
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
            text=string(fields.get("failureReason")) or string(fields.get("result")),
            mark=str(at),
        )


def journal_line(data: bytes, file: str, number: int, report: Report) -> Iterator[Receipt]:
    """A line of a workflow's journal. It has no timestamp, and needs none: a workflow agent has one run."""
    fields, place = decode_line(data, journal=True), Place(file, number, math.inf)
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
    return string(value if isinstance(value, str) else json.dumps(pruned(value), ensure_ascii=False)) or ""
