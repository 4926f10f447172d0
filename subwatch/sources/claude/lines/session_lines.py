"""What only a session's own transcript holds: its prompts, its commands, and the CLI's system lines."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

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
    PromptKind,
    Receipt,
    Resumed,
    Submitted,
    ToolResult,
    Totals,
    TurnOver,
)
from subwatch.sources.claude.lines.goals import Goal
from subwatch.sources.claude.lines.pins import Broken, Pin, Report, word
from subwatch.sources.claude.lines.prompt_queue import PromptQueue
from subwatch.sources.claude.lines.resumes import ResumeSign
from subwatch.sources.claude.lines.schedules import Schedules
from subwatch.sources.values import Json, decode, mapping, string

CONTINUATION = "usage-limit"
"""The task id of the CLI's plan to go on when a usage limit lifts, or to try a goal again."""
PROMPT_STOPPED = "Operation stopped by hook"

_PROMPT_BLOCKED = "UserPromptSubmit operation blocked by hook"
PROMPT_START = 200
_MOST_REMEMBERED = 256
_HEAD = 10_000
_COMMAND_PART = re.compile(r"<(local-command-\w+|command-name|bash-input|bash-std\w+)>")
_BARE_COMMAND = re.compile(r"/[\w:-]+(\s|$)")
_NO_SUCH_COMMAND = re.compile(r"Unknown command: (/[\w:-]{1,200})|(/[\w:-]{1,200}) isn't available")
_WILL_CONTINUE = re.compile(r"limit reached.{0,60}continu(e|ing) automatically", re.IGNORECASE)
_WILL_NOT_CONTINUE = re.compile(r"Automatic continue (cancelled|stopped|was)")
_WILL_RETRY_GOAL = re.compile(r"Goal still active.{0,200}retrying in (\d{1,4}) ?([smh])")
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600}
_OVERRIDDEN = re.compile(r"A hook blocked the turn from ending|Goal paused.{0,10}goal checks kept finding it unmet")
_SYNTHETIC = "[MESSAGE FROM NON-USER SOURCE - NOT USER INPUT]\n"
_NOTE = re.compile(r"\s*<(ide_\w{1,50}|system-reminder)>")
_PENDING_COUNTS = ("pendingBackgroundAgentCount", "pendingWorkflowCount")
_FORKED = re.compile("\u2442 forked ")
_FORK_LEAD = 0.05
"""A fork's subagent starts before its command is written, by less than this."""


class _Typed(NamedTuple):
    """A command whose output has yet to come."""

    name: str
    text: str
    begins_turn: bool


class SessionLines:
    def __init__(self, report: Report) -> None:
        self._report = report
        self.queue = PromptQueue()
        self.goal = Goal()
        self._mid_turn = False
        self._ends_on_unmarked_reply = False
        self._wrote_totals = False
        """Since the last prompt."""
        self._command: _Typed | None = None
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
        self.queue.add(text, place.at)
        if _BARE_COMMAND.match(text):
            yield Submitted(place, text[:PROMPT_START])
        yield from self.schedules.queued(text[:PROMPT_START], place)

    def worked(self, at: float) -> None:
        """A turn went on at this time."""
        self.queue.worked_at = at
        self._mid_turn = True
        self._ends_on_unmarked_reply = False
        self.schedules.turn_went_on()
        self.resume_sign.turn_went_on()

    def turn_ended(self) -> None:
        self._mid_turn = False

    def escaped(self, place: Place) -> Iterator[Evidence]:
        """Esc in the terminal has ended the turn."""
        self.queue.worked_at = place.at
        self.turn_ended()
        yield from self.schedules.escaped(place)

    def summed_up(self, totals: Totals) -> Iterator[Evidence]:
        """A reply that a signal cuts off is written after the totals, or not at all. So one before them was whole."""
        is_first = not (self._wrote_totals or totals.by_later_process)
        if self._ends_on_unmarked_reply and is_first and not self.goal.is_set:
            yield TurnOver(totals.place)
        self._wrote_totals = True
        yield totals

    def replied(self, found: list[Evidence], place: Place, is_unmarked: bool) -> None:
        """Add to a reply's evidence what else it means. It `is_unmarked` if a recent CLI gave it no stop reason."""
        self.worked(place.at)
        self._ends_on_unmarked_reply = is_unmarked
        if self._continuing:
            found.extend(self.continued(place))
        if self.goal.is_set:
            found.extend(self.goal.replied(place))

    def request(self, text: str, place: Place, *, was_enqueued: bool = False) -> Iterator[Evidence]:
        text = _as_typed(text)
        had_to_wait = self.queue.take(text, was_enqueued=was_enqueued)
        prompt = self._firing(text, place) or Prompt(place, "queued" if had_to_wait else "request", text[:PROMPT_START])
        if self.resume_sign.is_shown:
            yield Resumed(place)
        self.worked(place.at)
        self._wrote_totals = False
        yield from self.continued(place)
        yield prompt

    def _firing(self, text: str, place: Place) -> Prompt | None:
        """A schedule's prompt stays with the work that made the schedule, as if it had been sent in that turn."""
        if not self.schedules.is_firing(text[:PROMPT_START]):
            return None
        return Prompt(place, "queued", tasks=self.schedules.take_firing())

    def continued(self, place: Place) -> Iterator[Receipt]:
        """The wait for a usage limit to lift, or for a goal's next try, is over."""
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
        begins_turn = "turnPosition" in line
        if part is None:
            kind: PromptKind = "queued" if self.queue.take(text, was_enqueued=False) else "skill"
            self._typed = self._firing(text, place) or Prompt(place, kind, text[:PROMPT_START])
        elif part == "command-name":
            self._typed = None
            self._command = _Typed((receipts.tag(part, text) or "")[:PROMPT_START], _command_line(text), begins_turn)
        elif part == "bash-input":
            self._typed = None
            self._command = _Typed("!", "!" + (receipts.tag(part, text) or ""), begins_turn)
        elif part != "local-command-caveat":
            command, typed = self._command, self._typed
            self._command = self._typed = None
            output = receipts.tag(part, text) or ""
            if typed and (unknown := _NO_SUCH_COMMAND.match(output)):
                yield Command(place, unknown[1] or unknown[2])
            elif typed:
                yield from self._skill(typed, text, place)
            elif command and (begins_turn or command.begins_turn or _sets_model_to_work(command, output)):
                yield from self.request(command.text, place)
            elif command:
                yield from self._local(command, output, place)

    def _local(self, command: _Typed, output: str, place: Place) -> Iterator[Evidence]:
        """A command to which the model does not reply."""
        if not _FORKED.match(output):
            self.queue.withdraw(command.text)
            yield from self.continued(place) if output.startswith("Goal cleared") else ()
            yield Command(place, command.name)
        elif not self._mid_turn:  # `/subtask`. In mid-turn, its subagent is part of that turn's work.
            yield from self.request(command.text, place._replace(at=place.at - _FORK_LEAD))
            yield ToolResult(place, answer=output)
            self.turn_ended()
        if command.name in ("/exit", "/quit"):  # Older versions write this in place of their totals.
            yield TurnOver(place)
            yield Totals(place, None, written_after=place.at)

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
        elif subtype == "stop_hook_summary":
            self.queue.worked_at = place.at
            yield from self.goal.hooks_ran(line.get("hookInfos"), place)
        elif subtype == "turn_duration":
            self.queue.worked_at = place.at
            self.turn_ended()
            if not self.queue.has_prompts:
                leaves_nothing = not any(line.get(name) for name in _PENDING_COUNTS)
                yield TurnOver(place, leaves_nothing, leaves_agents=bool(line.get("pendingBackgroundAgentCount")))
        elif subtype != "informational":
            return
        elif _OVERRIDDEN.match(text):
            yield self.goal.overridden(place)
        elif retry := _WILL_RETRY_GOAL.match(text):
            self._continuing = True
            due_at = place.at + int(retry[1]) * _SECONDS_IN[retry[2]]
            yield Launch(place, CONTINUATION, "wakeup", None, "Try the goal again", due_at=due_at)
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
            self.schedules.note(each, (string(result.input.get("prompt")) or "")[:PROMPT_START])
        if result.call_id in self._detached:
            self._detached.remove(result.call_id)
            yield _over(result.call_id, result.place)
        elif result.is_detached:
            self._detached.add(result.call_id)
            yield result.launch(result.call_id, "task")
        elif not found and result.tool not in (None, "SendMessage", *AGENT_TOOLS) and not result.is_error:
            self.left_no_work([(result.call_id, result.tool or "")])

    def left_no_work(self, calls: Iterable[tuple[str, str]]) -> None:
        self._plain_calls.extend(calls)

    def notified(self, text: str, place: Place) -> Iterator[Evidence]:
        """The session is given a notification."""
        fields = text[:_HEAD].partition("<result>")[0]
        call_id = receipts.tag("tool-use-id", fields)
        if "<task-id>" not in fields:
            for ended in self._detached & {call_id} if call_id else set(self._detached):
                self._detached.remove(ended)
                yield _over(ended, place)
        elif tool := dict(self._plain_calls).get(call_id or ""):
            self._report(Broken(Pin.LAUNCH, f"work that a call of {word(tool)} left", place.file))


def _over(task: str, place: Place) -> Receipt:
    return Receipt(place=place, task=task, kind="system line", status="completed", delivery=True)


def _stderr(text: str) -> str | None:
    return receipts.tag("local-command-stderr", text)


def _command_line(text: str) -> str:
    return f"{receipts.tag('command-name', text) or ''} {receipts.tag('command-args', text) or ''}".strip()


def _as_typed(text: str) -> str:
    """A prompt without what the CLI or an editor has put in front of it."""
    if text.startswith("<command-message>"):  # A skill that runs in the session's own turn.
        return _command_line(text)
    text = text.removeprefix(_SYNTHETIC)
    start = 0
    while (note := _NOTE.match(text, start)) and (end := text.find(closing := f"</{note[1]}>", note.end())) > 0:
        start = end + len(closing)
    return text[start:].lstrip() or text if start else text


def _sets_model_to_work(command: _Typed, output: str) -> bool:
    """For older versions, which do not mark the line that begins a turn."""
    if command.name == "/plan":
        return command.text not in ("/plan", "/plan open") and output.endswith("plan mode")
    return command.name == "/goal" and output.startswith("Goal set")
