"""The lines of a transcript, a session's or a subagent's."""

import math
from collections.abc import Collection, Iterator
from typing import Literal

from subwatch.events import Error, Usage, moment
from subwatch.sources.claude.lines import calls, receipts
from subwatch.sources.claude.lines.evidence import (
    ApiError,
    Call,
    Evidence,
    Halt,
    Interrupt,
    Moved,
    Named,
    Place,
    Prompt,
    Reply,
    Resumed,
    Shortfall,
    Structured,
    ToolResult,
    Totals,
    TurnLimit,
)
from subwatch.sources.claude.lines.pins import Broken, Pin, Report, word
from subwatch.sources.claude.lines.resumes import RESUME_NOTE, RESUME_REPLY, SETTINGS
from subwatch.sources.claude.lines.session_lines import PROMPT_STOPPED, SessionLines
from subwatch.sources.values import (
    Json,
    amount,
    blocks,
    count,
    decode_line,
    epoch,
    mapping,
    pruned,
    string,
    text_in,
    text_of,
    timestamp,
    was_refused,
)

_TEAMMATE = ("<teammate-message ", "Another Claude session sent a message")
_ROLES = ("user", "assistant")
_KINDS = (*_ROLES, "queue-operation", "attachment", "system", "continued-in", "cost-state", "custom-title")
_STOPS: dict[str, Literal["final", "more"]] = {
    **dict.fromkeys(("end_turn", "stop_sequence"), "final"),
    **dict.fromkeys(("tool_use", "max_tokens", "pause_turn", "refusal"), "more"),
}
_NO_DENIAL = (None, "interrupted", "cancelled")
_OUT_OF_ORDER = 2.0
_MOST_TIMES = 50_000


class TranscriptReader:
    """Reads one conversation in order, even if it spans files. It remembers the calls that are open."""

    __slots__ = (
        "_alone",
        "_at",
        "_calls",
        "_is_copy",
        "_message_id",
        "_report",
        "_said",
        "_session",
        "_times",
        "_writer",
        "entrypoint",
        "refused",
        "version",
    )

    def __init__(self, report: Report, *, subagent: bool, entrypoint: str | None = None) -> None:
        self.entrypoint = entrypoint
        """If set, the lines of a process with another entrypoint are skipped."""
        self.version: str | None = None
        self.refused = 0
        """How many lines were too dense to parse."""
        self._report = report
        self._session = None if subagent else SessionLines(report)
        self._writer: object = None
        """The entrypoint of the last line that named one."""
        self._at = -math.inf
        """The time of the last line that had one."""
        self._times = None if subagent else _Times()
        self._is_copy = False
        """A forked subagent's transcript opens with its parent's reply."""
        self._message_id: str | None = None
        self._calls: dict[str, Call] = {}
        self._said: str | None = None
        self._alone = False
        """The current reply has just one call."""

    @property
    def open_calls(self) -> Collection[str]:
        """The ids of the last reply's calls that have no result yet."""
        return self._calls.keys()

    def read(self, data: bytes, file: str, number: int, written_at: float) -> Iterator[Evidence]:
        """`written_at` stands in for a timestamp that is missing."""
        line = decode_line(data)
        kind = line.get("type")
        if kind not in _KINDS:
            self.refused += not line and was_refused(data)
            self._is_copy |= kind == "fork-context-ref"
            if self._session and kind in SETTINGS:
                self._session.resume_sign.restated(line)
            if "uuid" in line and mapping(line.get("message")).get("role") in _ROLES:
                self._report(Broken(Pin.LINE_SHAPE, f"a message in a line of type {word(kind)}", file))
            return
        self.version = string(line.get("version")) or self.version
        self._writer = line.get("entrypoint") or self._writer
        if self.entrypoint and self._writer not in (None, self.entrypoint) and kind != "queue-operation":
            return
        if self._session and line.get("isSidechain") is True:
            return
        at = timestamp(line.get("timestamp"))
        self._at = at or self._at
        place = Place(file, number, at or written_at, string(line.get("uuid")) or f"{file}:{number}")
        if kind not in _ROLES:
            yield from self._aside(line, place)
        elif (content := blocks(mapping(line.get("message")).get("content"))) is None:
            self._report(Broken(Pin.LINE_SHAPE, "no text or typed blocks in `message.content`", file))
        elif not (at and self._times and self._times.repeats(at)):
            if at is None:
                self._report(Broken(Pin.LINE_SHAPE, "no valid `timestamp`", file))
            yield from self._user(line, content, place) if kind == "user" else self._assistant(line, content, place)

    def _aside(self, line: Json, place: Place) -> Iterator[Evidence]:
        kind, session = line["type"], self._session
        if kind == "attachment":
            yield from self._attachment(mapping(line.get("attachment")), place)
        elif kind == "queue-operation":
            text = text_of(line.get("content")) or ""
            if line.get("operation") != "enqueue":
                if session and text and line.get("operation") != "dequeue":
                    session.queue.withdraw(text)
            elif text.startswith(receipts.ENVELOPE):  # A person's prompt is queued too, and may quote one.
                yield from receipts.notifications(text, place, self._report, delivery=False)
            elif session:
                yield from session.enqueued(text, place)
        elif session is None:
            return
        elif kind == "system":
            yield from session.system(line, place)
        elif kind == "cost-state":
            began = epoch(line.get("startTime"), 1000) or 0.0
            cost = amount(line.get("totalCostUSD"))
            written_after = began + (epoch(line.get("totalDuration"), 1000) or 0.0)
            yield Totals(place._replace(at=max(self._at, began)), cost, began > self._at, written_after)
        elif title := string(line.get("customTitle")):
            yield Named(place._replace(at=self._at if self._at > 0 else place.at), title)
        elif successor := string(line.get("continuedInSessionId")):
            yield Moved(place, successor)

    def _attachment(self, attachment: Json, place: Place) -> Iterator[Evidence]:
        kind = attachment.get("type")
        if kind in ("hook_stopped_continuation", "hook_deferred_tool"):
            yield Halt(place)
        elif kind == "goal_status" and self._session:
            yield from self._session.goal.status(attachment, place)
        elif kind == "structured_output":
            yield Structured(place, pruned(attachment.get("data")))
        elif kind == "max_turns_reached" and self._session:
            yield TurnLimit(place)
        elif kind == "session_cron_carry" and self._session:
            yield from self._session.schedules.listed(attachment, place)
        elif kind == "queued_command":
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

    def _assistant(self, line: Json, content: list[Json], place: Place) -> Iterator[Evidence]:
        message, text = line["message"], text_in(content)
        if message.get("model") == "<synthetic>" and line.get("isApiErrorMessage") is not True:
            if (text or "").startswith("API Error"):
                self._report(Broken(Pin.API_ERROR, "an API error without that flag", place.file))
                yield ApiError(place, Error("unknown", None, text))
            elif text == RESUME_REPLY and self._session:
                yield Resumed(place)
            return
        if self._session:
            self._session.worked(place.at)
        if line.get("isApiErrorMessage") is True:
            if (
                message.get("stop_reason") != "tool_use"
            ):  # Or else the reply broke off after a call, and the turn goes on.
                yield ApiError(place, self._error(line, text))
            return
        if (message_id := string(message.get("id"))) != self._message_id:
            self._message_id, self._calls, self._said, self._alone = message_id, {}, None, False
        made = tuple(_call(block, place) for block in content if block["type"] == "tool_use")
        if made:
            self._alone = len(made) == 1 and not (self._alone or self._calls)
            self._calls.update((call.id, call) for call in made)
        if text and self._session:
            self._said = text
        stop = _STOPS.get(string(message.get("stop_reason")) or "")
        usage = _usage({} if self._is_copy else mapping(message.get("usage")))
        if self._session:
            yield from self._session.continued(place)
        yield Reply(place, message_id, text, made, stop or "unknown", usage, string(message.get("model")))
        if self._session and (check := self._session.goal.replied(place)):
            yield check
        if message.get("stop_reason") == "refusal":  # Its text breaks off, and the CLI tries once more.
            yield Shortfall(place, "empty")

    def _error(self, line: Json, text: str | None) -> Error:
        resets_at = epoch(mapping(line.get("quotaLimits")).get("resetsAt"))
        if self._session:
            self._session.resets_at = resets_at
            self._session.turn_ended()
        kind, status = string(line.get("error")) or "unknown", count(line.get("apiErrorStatus")) or None
        return Error(kind, status, text, moment(resets_at) if resets_at else None)

    def _user(self, line: Json, content: list[Json], place: Place) -> Iterator[Evidence]:
        self._is_copy = False
        results = [block for block in content if block["type"] == "tool_result"]
        for block in results:
            yield from self._result(line, block, place)
        text, origin = text_in(content) or "", _origin(line)
        if text.startswith("[Request interrupted by user") and origin is None:
            yield Interrupt(place)
            if self._session and self._writer == "cli":
                self._session.queue.worked_at = place.at
                self._session.turn_ended()
                yield from self._session.schedules.escaped(place)
        elif not results and not line.get("isCompactSummary"):
            yield from self._prompt(line, text, origin, place)

    def _prompt(self, line: Json, text: str, origin: object, place: Place) -> Iterator[Evidence]:
        session = self._session
        if origin == "task-notification":
            yield from self._notification(text, place)
            if not line.get("queueTranscriptOnly"):
                # Older versions tell of a stopped subagent in plain words, with no envelope.
                is_alert = receipts.ENVELOPE in text and "<task-id>" not in text
                yield Prompt(place, "alert" if is_alert else "report", tasks=receipts.tasks_in(text))
        elif origin in ("coordinator", "peer") or (origin != "human" and text.startswith(_TEAMMATE)):
            yield from receipts.idle_teammates(text, place, self._report)
            yield Prompt(place, "message")
        elif session and (origin == "auto-continuation" or "scheduledTaskId" in line or "wakeupSource" in line):
            yield from session.continued(place) if origin == "auto-continuation" else session.woken(line, place)
            session.queue.withdraw(text)
            yield Prompt(place, "aside", tasks=session.schedules.take_firing())
        elif session and session.is_command(line, text):
            yield from session.command(line, text, place)
        elif not session and origin == "human":
            yield Prompt(place, "message")
        elif session and line.get("isMeta") and text == RESUME_NOTE:
            yield Resumed(place)
        elif not session or line.get("turnCompanion") or (line.get("isMeta") and not _is_from_host(line)):
            yield from _note(line, text, place)
        elif text.startswith(PROMPT_STOPPED) and "promptSource" not in line:  # The oldest versions write only this.
            yield Halt(place)
        else:
            was_enqueued = line.get("promptSource") == "queued" or self._writer not in ("cli", None)
            yield from session.request(
                text, place, was_enqueued=was_enqueued, sent_at=epoch(line.get("sentAtMs"), 1000)
            )

    def _result(self, line: Json, block: Json, place: Place) -> Iterator[Evidence]:
        call_id = string(block.get("tool_use_id")) or ""
        call = self._calls.pop(call_id, None)
        if self._session and line.get("toolCallEnded") == "end_unknown":
            yield Resumed(place)
            return
        tool, given = (call.tool, call.input) if call else (None, None)
        details, is_error = mapping(line.get("toolUseResult")), block.get("is_error") is True
        result = calls.Result(
            place, call_id, tool, mapping(given), block.get("content"), details, is_error, self._report
        )
        found = list(calls.work_in(result))
        yield from found
        if self._session:
            self._session.worked(place.at)
            yield from self._session.returned(result, found)
        denied = line.get("toolDenialKind") not in _NO_DENIAL and "toolCallEnded" not in line
        yield ToolResult(place, call_id, self._answer(line, result, given), denied)
        if tool == "StructuredOutput":  # Older versions write no attachment for it.
            yield Shortfall(place, "schema") if is_error else Structured(place, pruned(given))

    def _answer(self, line: Json, result: calls.Result, given: object) -> str | None:
        """The answer, if this result ends the turn."""
        ends_turn = line.get("toolEndsTurn") is True
        if result.tool == "ScheduleWakeup":
            return self._said if ends_turn or (self._alone and result.details.get("endsTurnWhenAlone")) else None
        if not ends_turn:
            return None
        is_handback = result.tool == "SubagentHandback"
        return receipts.as_answer(result.input.get("message", given) if is_handback else given or {})


class _Times:
    """Tells history that has been appended again, by its timestamps: a copy may have fresh uuids."""

    def __init__(self) -> None:
        self._seen: set[float] = set()
        self._newest = -math.inf

    def repeats(self, at: float) -> bool:
        if at < self._newest - _OUT_OF_ORDER:
            return at in self._seen
        if len(self._seen) >= _MOST_TIMES:
            self._seen.clear()
        self._seen.add(at)
        self._newest = max(self._newest, at)
        return False


def _note(line: Json, text: str, place: Place) -> Iterator[Evidence]:
    """What the CLI itself tells the model, or the task that a subagent is given."""
    start = text[:200]
    wants_schema = "You MUST call the StructuredOutput tool" in start and bool(line.get("isMeta"))
    if start.startswith("[Your previous response") and "no visible output" in start:
        yield Shortfall(place, "empty")
    elif wants_schema or start.startswith("Stop hook feedback"):
        yield Prompt(place, "objection")
    elif not line.get("turnCompanion"):
        yield Prompt(place, "aside")
    if wants_schema:
        yield Shortfall(place, "schema")


def title_in(data: bytes) -> str | None:
    """The last name that the session was given in these lines."""
    if (start := data.rfind(b'{"type":"custom-title"')) < 0:
        return None
    return string(decode_line(data[start:].partition(b"\n")[0]).get("customTitle"))


def teammate_in(data: bytes) -> str | None:
    """If these first lines of a top-level transcript are a teammate's in a tmux pane, its agent id."""
    if (found := data.find(b'"teamName"')) < 0:
        return None
    line = decode_line(data[data.rfind(b"\n", 0, found) + 1 :].partition(b"\n")[0])
    name, team = string(line.get("agentName")), string(line.get("teamName"))
    return f"{name}@{team}" if name and team else None


def _origin(line: Json) -> object:
    return mapping(line.get("origin")).get("kind")


def _is_from_host(line: Json) -> bool:
    """A host can send a prompt that no person typed. It is marked `isMeta`, like the CLI's own notes."""
    return line.get("promptSource") == "sdk" or _origin(line) in ("unclassified", "channel")


def _call(block: Json, place: Place) -> Call:
    return Call(string(block.get("id")) or "", string(block.get("name")) or "unknown", block.get("input"), place.at)


def _usage(usage: Json) -> Usage:
    return Usage(
        count(usage.get("input_tokens")),
        count(usage.get("output_tokens")),
        count(usage.get("cache_creation_input_tokens")),
        count(usage.get("cache_read_input_tokens")),
    )
