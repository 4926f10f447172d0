"""What lines mean. A `Thread` takes those of one thread in order, and makes turns of them. It does no I/O."""

import re
from collections.abc import Callable
from typing import Literal

from subwatch.events import Citation, Error, moment
from subwatch.sources.codex import outputs
from subwatch.sources.codex.lines import Item, Limits, Line, Meta, Payload, Tokens, decode_line, recover, text_in
from subwatch.sources.codex.paths import THREAD_ID
from subwatch.sources.codex.pins import Pin
from subwatch.sources.codex.turns import Call, Shell, Turn
from subwatch.sources.pins import Broken, Report
from subwatch.sources.values import count, epoch, mapping, string, timestamp
from subwatch.system.tail import Chunk

_PROMPT_START = 200
_GOAL_TURN = b'"<codex_internal_context source=\\"goal\\"'
_HOOK_FEEDBACK = b'"<hook_prompt'
_MAY_BE_A_LATER_PROCESS = frozenset({"task_started", "thread_settings_applied"})
_POLLED = re.compile(r"(?:cell|session)_id\W+(\d+)")


class Thread:
    def __init__(self, meta: Meta, report: Report) -> None:
        self.meta = meta
        self._report = report
        self.turns: list[Turn] = []
        """Those that have no verdict yet. Whoever judges them takes them out."""
        self.turn_ids: set[str] = set()
        self.shells: dict[str, Shell] = {}
        """Those that still run."""
        self.launches: dict[str, str | None] = {}
        """Its subagents, each with the id of the call that launched it."""
        self.reviews: list[str] = []
        """The ids of reviewers' turns. No line names a reviewer's thread."""
        self.cwd = meta.cwd
        self.written_at = 0.0

        self._turn: Turn | None = None
        """The one that is open."""
        self._is_in_copy = False
        self._is_reviewing = False
        self._goal: str | None = None
        self._objective: str | None = None
        self._next_prompt: str | None = None
        self._ended_shells: set[str] = set()
        self._declined = 0
        """The refusals for which a call's output has yet to come."""
        self._total: Tokens | None = None
        self._limits: Limits | None = None

        # The line that is being read.
        self._path = ""
        self._number = 0
        self._stamp = ""
        self._seen = 0.0

    def read(self, chunk: Chunk, path: str, seen: float) -> None:
        self._path = path
        self._seen = seen
        self.written_at = chunk.written_at
        for number, data in enumerate(chunk.data.split(b"\n"), chunk.first_line):
            try:
                line: Line | None = decode_line(data)
            except (ValueError, RecursionError):
                line = self._recover(data) if data else None
            if line is None:
                continue
            payload = line.payload
            kind = payload.type or line.type
            if self._is_in_copy and kind != "task_started":
                continue
            self._number = number
            self._stamp = line.timestamp
            if turn := self._turn:
                if kind not in _MAY_BE_A_LATER_PROCESS:
                    turn.stamp = line.timestamp
                    turn.seen = seen
                if kind in _IN_TURN:
                    _IN_TURN[kind](self, turn, payload)
            elif kind == "task_complete" and not self.turn_ids and not self.meta.forked_from_id:
                self._broken(Pin.CODEX_TURN, "a turn that ends and never began")
            if kind in _ANY_TIME:
                _ANY_TIME[kind](self, payload)

    def _recover(self, data: bytes) -> Line | None:
        line = recover(data)
        if isinstance(line, Line):
            return line
        if line in _IN_TURN or line in _ANY_TIME:
            self._broken(Pin.CODEX_LINE, f"a `{line}` line of another shape")
        return None

    @property
    def _at(self) -> float:
        """Few lines need their time, so it is parsed only when it is asked for."""
        return timestamp(self._stamp) or self.written_at

    def _cite(self, what: str) -> Citation:
        return Citation(what, self._path, self._number)

    def _broken(self, pin: Pin, found: str) -> None:
        self._report(Broken(pin, found, self._path))
        if self._turn:
            self._turn.is_understood = False

    # A turn begins and ends

    def _task_started(self, payload: Payload) -> None:
        turn_id = payload.turn_id
        if not turn_id:
            return self._broken(Pin.CODEX_TURN, "no `turn_id`")
        # A fork or a subagent begins with a copy of another thread's turns, whose ids are older than its own.
        is_inherited = self.meta.forked_from_id is not None and not self.turn_ids and turn_id < self.meta.id
        self._is_in_copy = is_inherited or turn_id in self.turn_ids
        if self._is_in_copy:
            return None
        if self._turn:
            self._turn.ending = "abandoned"
            self.shells.clear()
        start = self._cite("the start of the turn")
        goal = "active" if self._goal == "active" else None
        self.turn_ids.add(turn_id)
        self._turn = Turn(turn_id, len(self.turn_ids), self._at, self._stamp, self._seen, start, goal)
        self._turn.prompt = self._next_prompt
        self._turn.is_for_goal = self._next_prompt is not None
        self.turns.append(self._turn)
        if self._is_reviewing and THREAD_ID.fullmatch(turn_id):
            self.reviews.append(turn_id)
        self._next_prompt = None
        self._ended_shells.clear()
        self._declined = 0
        return None

    def _task_complete(self, turn: Turn, payload: Payload) -> None:
        if payload.error is not None:
            turn.error = _error(payload.error, self._limits)
            self._goal = turn.goal = None  # An error blocks a goal, and no line says so.
        elif payload.last_agent_message and turn.last_text is None:
            self._broken(Pin.CODEX_ANSWER, "no such line")
        self._end(turn, "complete", "the end of the turn, with an error" if turn.error else "the end of the turn")

    def _turn_aborted(self, turn: Turn, payload: Payload) -> None:
        turn.goal = None
        self._end(turn, "aborted", "the turn was aborted")

    def _end(self, turn: Turn, ending: Literal["complete", "aborted"], what: str) -> None:
        turn.ending = ending
        turn.end = self._cite(what)
        turn.calls.clear()
        if turn.prompt is not None or turn.has_replied or turn.error:
            turn.command = None
        self._turn = None
        self._is_reviewing = False

    def _turn_context(self, turn: Turn, payload: Payload) -> None:
        turn.model = payload.model
        self.cwd = payload.cwd or self.cwd

    def _compacted(self, turn: Turn, payload: Payload) -> None:
        turn.command = "/compact"

    # What is said

    def _item_completed(self, turn: Turn, payload: Payload) -> None:
        if (item := payload.item) is None:
            return
        match item.type:
            case "UserMessage":
                self._prompted(turn, text_in(item.content))
            case "AgentMessage":
                self._said(turn, text_in(item.content), item.phase)
            case "Plan":
                self._said(turn, string(item.text), None)
            case "CommandExecution" if item.source == "user_shell":
                turn.command = "!"
            case "CommandExecution" | "FileChange" if item.status == "declined":
                self._declined += 1
            case "ExitedReviewMode" if item.review_output is not None:
                self._is_reviewing = False
            case "SubAgentActivity" if item.kind == "started":
                self._launched(turn, item.agent_thread_id, item.id)
            case "CollabAgentToolCall" if item.tool == "spawn_agent" and isinstance(item.receiver_thread_ids, list):
                for agent_id in item.receiver_thread_ids:
                    self._launched(turn, agent_id, item.id)

    def _user_message(self, turn: Turn, payload: Payload) -> None:
        self._prompted(turn, string(payload.message) or "")

    def _agent_message(self, turn: Turn, payload: Payload) -> None:
        if payload.message is not None:  # With none, it is another agent's message to this one.
            self._said(turn, string(payload.message), payload.phase)

    def _message(self, turn: Turn, payload: Payload) -> None:
        """Codex itself speaks to the model as a user."""
        start = bytes(memoryview(payload.content)[:100]) if payload.role == "user" else b""
        if _HOOK_FEEDBACK in start:
            turn.answer = None
        elif _GOAL_TURN in start:
            self._goal = turn.goal = "active"
            turn.is_for_goal = True

    def _prompted(self, turn: Turn, text: str) -> None:
        if turn.prompt is None:
            turn.prompt = text[:_PROMPT_START]

    def _said(self, turn: Turn, text: str | None, phase: object) -> None:
        if text and not text.isspace():
            # A review that found no end is followed by a note from Codex, in the model's name.
            is_answer = phase in (None, "final_answer") and not self._is_reviewing
            turn.answer = text if is_answer else None
            turn.last_text = text
            turn.answered_at = self._at
            turn.has_replied = True

    # Calls, and the work that they begin

    def _call(self, turn: Turn, payload: Payload) -> None:
        turn.answer = None
        turn.has_replied = True
        if payload.call_id and payload.name:
            text = payload.input or payload.arguments
            turn.calls[payload.call_id] = Call(payload.call_id, payload.name, text if isinstance(text, str) else "")

    def _output(self, turn: Turn, payload: Payload) -> None:
        call = turn.calls.pop(payload.call_id or "", None)
        if call is None:
            return
        turn.answer = None
        output = bytes(payload.output)
        if turn.untraceable:
            turn.untraceable.difference_update(_POLLED.findall(call.text))  # The output says if they still run.
        if cell_id := outputs.running_cell(output):
            turn.untraceable.add(cell_id)
        for shell_id in outputs.running_shells(output):
            self._shell_runs(turn, shell_id, call.command)
        turn.denials += self._declined or outputs.is_refusal(output)  # Older versions have no item for a refusal.
        self._declined = 0
        if call.uses("_goal") and (status := outputs.goal_status(output) or (call.uses("create_goal") and "active")):
            self._goal = turn.goal = status
        if self.meta.is_legacy and call.uses("spawn_agent"):
            for agent_id in outputs.agent_ids(output):
                self._launched(turn, agent_id, call.id)

    def _world_state(self, turn: Turn, payload: Payload) -> None:
        if payload.state and payload.state.command_sessions:
            for shell_id, shell in mapping(mapping(payload.state.command_sessions).get("sessions")).items():
                status = mapping(shell).get("status")
                if status == "Running":
                    self._shell_runs(turn, shell_id, None)
                elif status == "Exited":
                    turn.untraceable.discard(shell_id)

    def _shell_runs(self, turn: Turn, shell_id: str, command: str | None) -> None:
        if self.meta.is_legacy:
            turn.untraceable.add(shell_id)
        elif shell_id not in self.shells and shell_id not in self._ended_shells:
            self.shells[shell_id] = Shell(shell_id, command and command[:_PROMPT_START], self._at)
            turn.shells.append(self.shells[shell_id])

    def _sub_agent_activity(self, turn: Turn, payload: Payload) -> None:
        if payload.kind == "started":
            self._launched(turn, payload.agent_thread_id, payload.event_id)

    def _launched(self, turn: Turn, agent_id: object, call_id: object) -> None:
        if isinstance(agent_id, str) and THREAD_ID.fullmatch(agent_id):
            self.launches[agent_id] = string(call_id)
            turn.agent_ids.append(agent_id)

    def _exited_review_mode(self, turn: Turn, payload: Payload) -> None:
        self._is_reviewing = payload.review_output is None

    # Lines that may come between turns

    def _item_at_any_time(self, payload: Payload) -> None:
        item = payload.item
        if item and item.type == "CommandExecution":
            self._command_ended(item)
        elif item and item.type == "EnteredReviewMode":
            self._entered_review_mode(payload)

    def _command_ended(self, item: Item) -> None:
        shell_id = str(item.process_id)
        self._ended_shells.add(shell_id)  # The output that says that it runs may be yet to come.
        if shell := self.shells.pop(shell_id, None):
            shell.ended_at = self._at
            shell.exit_code = item.exit_code if isinstance(item.exit_code, int) else None
            shell.end = self._cite(f"a background command ended with the code {shell.exit_code}")

    def _entered_review_mode(self, payload: Payload) -> None:
        self._is_reviewing = True

    def _thread_goal_updated(self, payload: Payload) -> None:
        """Only a person's changes are written in this way. A new objective is the prompt of the turn that follows."""
        goal = mapping(payload.goal)
        self._goal = string(goal.get("status"))
        objective = string(goal.get("objective"))
        if self._turn:
            self._turn.goal = self._goal
        elif objective and objective != self._objective and self._goal == "active":
            self._next_prompt = objective[:_PROMPT_START]
        self._objective = objective

    # Usage

    def _token_usage_record(self, turn: Turn, payload: Payload) -> None:
        if payload.usage:
            turn.meter.has_records = True
            turn.model = payload.model or turn.model
            turn.meter.add(payload.usage, turn.model, turn.started_at)

    def _token_count(self, payload: Payload) -> None:
        """Older versions have only this. It is repeated, and a fork's first may repeat its source's last."""
        self._limits = payload.rate_limits or self._limits
        info = payload.info
        if info is None or info.total_token_usage == self._total:
            return
        if (turn := self._turn) and not turn.meter.has_records:
            is_inherited = self.meta.forked_from_id is not None and self._total is None and not turn.has_replied
            if not is_inherited:
                turn.meter.add(info.last_token_usage, turn.model, turn.started_at)
        self._total = info.total_token_usage


_IN_TURN: dict[str | None, Callable[[Thread, Turn, Payload], None]] = {
    "task_complete": Thread._task_complete,
    "turn_aborted": Thread._turn_aborted,
    "turn_context": Thread._turn_context,
    "compacted": Thread._compacted,
    "item_completed": Thread._item_completed,
    "message": Thread._message,
    "function_call": Thread._call,
    "custom_tool_call": Thread._call,
    "function_call_output": Thread._output,
    "custom_tool_call_output": Thread._output,
    "world_state": Thread._world_state,
    "token_usage_record": Thread._token_usage_record,
    # In a legacy rollout:
    "user_message": Thread._user_message,
    "agent_message": Thread._agent_message,
    "sub_agent_activity": Thread._sub_agent_activity,
    "exited_review_mode": Thread._exited_review_mode,
}
_ANY_TIME: dict[str | None, Callable[[Thread, Payload], None]] = {
    "task_started": Thread._task_started,
    "item_completed": Thread._item_at_any_time,
    "entered_review_mode": Thread._entered_review_mode,
    "thread_goal_updated": Thread._thread_goal_updated,
    "token_count": Thread._token_count,
}


def _error(value: object, limits: Limits | None) -> Error:
    """`codex_error_info` is a word, or an object such as `{"http_connection_failed": {"http_status_code": 502}}`."""
    info = mapping(value).get("codex_error_info")
    kind, details = next(iter(mapping(info).items()), (string(info) or "other", None))
    both = (limits.primary, limits.secondary) if limits else ()
    spent = [limit for limit in both if limit and limit.used_percent >= 100]
    resets_at = max((epoch(limit.resets_at) or 0 for limit in spent), default=0)
    return Error(
        kind=kind,
        status=count(mapping(details).get("http_status_code")) or None,
        message=string(mapping(value).get("message")),
        resets_at=moment(resets_at) if resets_at and kind == "usage_limit_exceeded" else None,
    )
