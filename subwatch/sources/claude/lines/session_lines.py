"""What only a session's own transcript holds: its queue of prompts, its commands, and the CLI's system lines."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from subwatch.sources.claude.lines import receipts
from subwatch.sources.claude.lines.calls import AGENT_TOOLS, WAKE_UP, Result
from subwatch.sources.claude.lines.evidence import (
    FORKED_SKILL,
    Command,
    Evidence,
    Halt,
    Launch,
    Place,
    Prompt,
    Receipt,
    Resumed,
    Submitted,
    ToolResult,
)
from subwatch.sources.claude.lines.pins import Broken, Pin, Report, word
from subwatch.sources.claude.lines.resumes import ResumeSign
from subwatch.sources.claude.lines.schedules import Schedules
from subwatch.sources.values import Json, decode, mapping, string

CONTINUATION = "usage-limit"
"""The task id of the CLI's plan to go on when a usage limit lifts."""
PROMPT_STOPPED = "Operation stopped by hook"

_PROMPT_BLOCKED = "UserPromptSubmit operation blocked by hook"
_PROMPT_START = 200
_MOST_REMEMBERED = 256
_HEAD = 10_000
_COMMAND_PART = re.compile(r"<(local-command-\w+|command-name|bash-input|bash-std\w+)>")
_BARE_COMMAND = re.compile(r"/[\w:-]+(\s|$)")
_NO_SUCH_COMMAND = re.compile(r"Unknown command: (/[\w:-]{1,200})|(/[\w:-]{1,200}) isn't available")
_WILL_CONTINUE = re.compile(r"limit reached.{0,60}continu(e|ing) automatically", re.IGNORECASE)
_WILL_NOT_CONTINUE = re.compile(r"Automatic continue (cancelled|stopped|was)")


class SessionLines:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._waiting: dict[str, float] = {}
        """When each prompt that has yet to be taken up was sent, by how it starts."""
        self._queued: set[str] = set()
        """Those of them after which the model went on with another turn."""
        self._command: str | None = None
        self._typed: Prompt | None = None
        """A bare `/name`. What follows says whether it is a skill's."""
        self.schedules = Schedules()
        self.resume_sign = ResumeSign()
        self._detached: set[str] = set()
        self._plain_calls: deque[tuple[str, str]] = deque(maxlen=_MOST_REMEMBERED)
        """The ids and tools of the last calls that seemed to leave no work."""
        self._continuing = False
        self.resets_at: float | None = None

    # Prompts

    def enqueued(self, text: str, place: Place) -> Iterator[Evidence]:
        if len(self._waiting) >= _MOST_REMEMBERED:
            self._take(next(iter(self._waiting)))
        self._take(text)  # One with the same words may have been absorbed by a turn, or withdrawn.
        self._waiting[key := text[:_PROMPT_START]] = place.at
        if _BARE_COMMAND.match(text):
            yield Submitted(place, key)
        for firing in self.schedules.queued(key, place):
            self._queued.add(key)  # A scheduled `/skill` looks like a person's prompt, and must join its stretch.
            yield firing

    def worked(self, at: float) -> None:
        """A turn went on at this time."""
        self.schedules.turn_went_on()
        self.resume_sign.turn_went_on()
        if self._waiting:
            self._queued.update(text for text, sent_at in self._waiting.items() if sent_at < at)

    def withdrawn(self, text: str) -> None:
        self._take(text)

    def _take(self, text: str) -> bool:
        """Whether this prompt had to wait for a turn."""
        key = text[:_PROMPT_START]
        queued = key in self._queued
        self._queued.discard(key)
        self._waiting.pop(key, None)
        return queued

    def request(self, text: str, place: Place, *, queued: bool = False) -> Iterator[Evidence]:
        if text.startswith("<command-message>"):  # A skill that runs in the session's own turn.
            text = f"{receipts.tag('command-name', text) or ''} {receipts.tag('command-args', text) or ''}".strip()
        queued = self._take(text) or queued
        if self.resume_sign.is_shown:
            yield Resumed(place)
        self.worked(place.at)
        yield from self.continued(place)
        yield Prompt(place, "queued" if queued else "request", text[:_PROMPT_START])

    def continued(self, place: Place) -> Iterator[Receipt]:
        """The wait for a usage limit to lift is over."""
        if self._continuing:
            self._continuing = False
            yield _over(CONTINUATION, place)

    # Commands

    @staticmethod
    def is_command(line: Json, text: str) -> bool:
        """A prompt can start with a slash too. Recent versions mark each line that begins a turn."""
        if _COMMAND_PART.match(text):
            return True
        return bool(_BARE_COMMAND.match(text)) and "turnPosition" not in line and "promptSource" not in line

    def command(self, line: Json, text: str, place: Place) -> Iterator[Evidence]:
        part = match[1] if (match := _COMMAND_PART.match(text)) else None
        if part is None:
            self._typed = Prompt(place, "queued" if self._take(text) else "skill", text[:_PROMPT_START])
        elif part == "command-name":
            self._command, self._typed = (receipts.tag(part, text) or "")[:_PROMPT_START], None
        elif part == "bash-input":
            self._command, self._typed = "!" + (receipts.tag(part, text) or "")[:_PROMPT_START], None
        elif part != "local-command-caveat":
            command, typed = self._command, self._typed
            self._command = self._typed = None
            if typed and (unknown := _NO_SUCH_COMMAND.match(receipts.tag(part, text) or "")):
                yield Command(place, unknown[1] or unknown[2])
            elif typed:
                yield from self._skill(typed, text, place)
            elif command and "turnPosition" in line:  # Recent versions have the model reply to a shell's output.
                yield from self.request(command, place)
            elif command:
                yield Command(place, "!" if command.startswith("!") else command)

    def _skill(self, typed: Prompt, text: str, place: Place) -> Iterator[Evidence]:
        """A skill that forks leaves only the command and its output, and in the foreground only once it is over."""
        output = receipts.tag("local-command-stdout", text)
        launched = mapping(decode(receipts.tag("forked-skill-launch", text) or ""))
        yield from self.continued(typed.place)
        if agent_id := string(launched.get("agentId")):
            yield typed._replace(kind="request") if typed.kind == "skill" else typed
            yield Launch(place, agent_id, "agent")
        else:
            yield typed
            receipt = Receipt(place=place, task=FORKED_SKILL, kind="command output", status="completed", mark=place.uid)
            yield replace(receipt, status="errored", text=_stderr(text)) if output is None else receipt
        yield ToolResult(place, answer=output or "")

    # System lines

    def system(self, line: Json, place: Place) -> Iterator[Evidence]:
        subtype, text = line.get("subtype"), string(line.get("content")) or ""
        if subtype == "local_command" and self.is_command({}, text):
            yield from self.command(line, text, place)
        elif subtype == "scheduled_task_fire":
            yield from self.schedules.fired(string(line.get("taskId")), place)
        elif subtype != "informational":
            return
        elif line.get("preventContinuation") is True or text.startswith(_PROMPT_BLOCKED):
            if not text.startswith(PROMPT_STOPPED):  # The prompt itself was not kept.
                yield from self.request(text.partition("Original prompt: ")[2], place)
            yield Halt(place)
        elif unknown := _NO_SUCH_COMMAND.match(text):
            yield Command(place, unknown[1] or unknown[2])
        elif _WILL_CONTINUE.search(text):
            self._continuing = True
            yield Launch(place, CONTINUATION, "wakeup", None, "Go on when the usage limit lifts", due_at=self.resets_at)
        elif _WILL_NOT_CONTINUE.match(text):
            yield from self.continued(place)

    def woken(self, line: Json, place: Place) -> Iterator[Evidence]:
        """A prompt is a wake-up's. Only the terminal has already said so in a system line."""
        if "scheduledTaskId" not in line:
            yield from self.schedules.fired(WAKE_UP if line.get("wakeupSource") == "loop_wakeup" else None, place)

    # Background work

    def returned(self, result: Result, found: list[Launch | Receipt]) -> Iterator[Evidence]:
        """A call has returned, and this is what its result showed."""
        for each in found:
            self.schedules.note(each, (string(result.input.get("prompt")) or "")[:_PROMPT_START])
        if result.call_id in self._detached:
            self._detached.remove(result.call_id)
            yield _over(result.call_id, result.place)
        elif result.details.get("detachedToolCall"):  # A person typed over a web call, which goes on.
            self._detached.add(result.call_id)
            yield result.launch(result.call_id, "task")
        elif not found and result.tool not in (None, "SendMessage", *AGENT_TOOLS) and not result.is_error:
            self._plain_calls.append((result.call_id, result.tool or ""))

    def notified(self, text: str, place: Place) -> Iterator[Evidence]:
        """The session is given a notification."""
        fields = text[:_HEAD].partition("<result>")[0]
        call_id = receipts.tag("tool-use-id", fields)
        if "<task-id>" not in fields:
            for ended in self._detached & {call_id} if call_id else set(self._detached):
                self._detached.remove(ended)
                yield _over(ended, place)
        elif tool := next((tool for known, tool in self._plain_calls if known == call_id), None):
            self._report(Broken(Pin.LAUNCH, f"work that a call of {word(tool)} left", place.file))


def _over(task: str, place: Place) -> Receipt:
    return Receipt(place=place, task=task, kind="system line", status="completed", delivery=True)


def _stderr(text: str) -> str | None:
    return receipts.tag("local-command-stderr", text)
