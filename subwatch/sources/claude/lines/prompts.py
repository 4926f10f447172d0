"""The `user` lines that are no tool's result: prompts, notifications, messages and the CLI's own notes."""

import re
from collections.abc import Iterator

from subwatch.sources.claude.lines import receipts
from subwatch.sources.claude.lines.evidence import Evidence, Halt, Interrupt, Place, Prompt, Resumed, Shortfall
from subwatch.sources.claude.lines.pins import Report
from subwatch.sources.claude.lines.resumes import RESUME_NOTE
from subwatch.sources.claude.lines.session_lines import PROMPT_START, PROMPT_STOPPED, SessionLines
from subwatch.sources.values import Json, mapping, string, text_of

INTERRUPTED = "[Request interrupted by user"
FORK_BRIEF = "<fork-boilerplate>"

_TEAMMATE = ("<teammate-message ", "Another Claude session sent a message")
_OTHER_SESSION = "<cross-session-message "
_OBJECTIONS = ("Stop hook feedback", "Your response above was cut off")
_FRAME = re.compile(
    r"<fork-boilerplate>.{0,9999}?Your directive: "
    r"|\[Workflow harness . computed task\].{0,2000}?follows:\n"
    r"|<teammate-message [^\n]*\n"
    r"|The coordinator sent a message[^\n]*\n"
    r"|Base directory for this skill[^\n]*\n",
    re.DOTALL,
)
"""What the CLI puts in front of a subagent's task."""
_RELAYED_REQUEST = "[Workflow harness \u2014 user request]"


class Prompts:
    def __init__(self, report: Report, session: SessionLines | None) -> None:
        self._report = report
        self._session = session

    def read(self, line: Json, text: str, place: Place, writer: str | None) -> Iterator[Evidence]:
        """`writer` is the entrypoint of the process that wrote the line."""
        origin = _origin(line)
        if text.startswith(INTERRUPTED) and origin is None:
            yield Interrupt(place)
            if self._session and writer == "cli":
                yield from self._session.escaped(place)
        elif line.get("isCompactSummary"):
            return
        elif origin == "task-notification":
            yield from self._notification(text, place)
            if not line.get("queueTranscriptOnly"):
                # Older versions tell of a stopped subagent in plain words, with no envelope.
                is_alert = receipts.ENVELOPE in text and "<task-id>" not in text
                yield Prompt(place, "alert" if is_alert else "report", tasks=receipts.tasks_in(text))
        elif self._session and origin == "peer" and _OTHER_SESSION in text[:PROMPT_START]:
            body = string(mapping(line["origin"]).get("body")) or text
            yield from self._session.request(body, place, was_enqueued=True)
        elif origin in ("coordinator", "peer") or (origin != "human" and text.startswith(_TEAMMATE)):
            yield from receipts.idle_teammates(text, place, self._report)
            yield Prompt(place, "message", None if self._session else _task_in(text))
        elif self._session:
            yield from _in_session(self._session, line, text, place, writer)
        elif origin == "human":
            yield Prompt(place, "message", _task_in(text))
        else:
            is_task = not line.get("isMeta") or _FRAME.match(text)
            yield from _note(line, text, place, _task_in(text) if is_task else None)

    def absorbed(self, attachment: Json, place: Place) -> Iterator[Evidence]:
        """Read a `queued_command` attachment: something that came in mid-turn, and was given to that turn."""
        text = text_of(attachment.get("prompt")) or ""
        if "task-notification" in (attachment.get("commandMode"), _origin(attachment)):
            yield from self._notification(text, place)
        elif text.startswith(_TEAMMATE) and _origin(attachment) != "human":
            yield from receipts.idle_teammates(text, place, self._report)
        elif self._session:
            self._session.queue.withdraw(text)

    def _notification(self, text: str, place: Place) -> Iterator[Evidence]:
        yield from receipts.notifications(text, place, self._report, delivery=True)
        if self._session:
            yield from self._session.notified(text, place)


def _in_session(session: SessionLines, line: Json, text: str, place: Place, writer: str | None) -> Iterator[Evidence]:
    origin = _origin(line)
    if origin == "auto-continuation" or "scheduledTaskId" in line or "wakeupSource" in line:
        yield from session.continued(place) if origin == "auto-continuation" else session.woken(line, place)
        session.queue.withdraw(text)
        yield Prompt(place, "plan" if "planContent" in line else "aside", tasks=session.schedules.take_firing())
    elif session.is_command(line, text):
        yield from session.command(line, text, place)
    elif line.get("isMeta") and text == RESUME_NOTE:
        yield Resumed(place)
    elif line.get("turnCompanion") or (line.get("isMeta") and not _is_from_host(line)):
        yield from _note(line, text, place)
    elif text.startswith(PROMPT_STOPPED) and "promptSource" not in line:  # The oldest versions write only this.
        yield Halt(place)
    else:
        was_enqueued = line.get("promptSource") == "queued" or writer not in ("cli", None)
        yield from session.request(text, place, was_enqueued=was_enqueued)


def _note(line: Json, text: str, place: Place, task: str | None = None) -> Iterator[Evidence]:
    """What the CLI itself tells the model, or the task that a subagent is given."""
    start = text[:PROMPT_START]
    wants_schema = "You MUST call the StructuredOutput tool" in start and bool(line.get("isMeta"))
    if start.startswith("[Your previous response") and "no visible output" in start:
        yield Shortfall(place, "empty")
    elif wants_schema or start.startswith(_OBJECTIONS):
        yield Prompt(place, "objection")
    elif not line.get("turnCompanion"):
        yield Prompt(place, "aside", task)
    if wants_schema:
        yield Shortfall(place, "schema")


def _task_in(text: str) -> str | None:
    """How a subagent's task starts."""
    if text.startswith(_RELAYED_REQUEST):  # A workflow's agent is first told what the person asked of the session.
        return None
    if frame := _FRAME.match(text):
        text = text[frame.end() :].removesuffix("</teammate-message>").strip()
    return text[:PROMPT_START]


def _origin(line: Json) -> object:
    return mapping(line.get("origin")).get("kind")


def _is_from_host(line: Json) -> bool:
    """A host can send a prompt that no person typed. It is marked `isMeta`, like the CLI's own notes."""
    return line.get("promptSource") == "sdk" or _origin(line) in ("unclassified", "channel")
