"""What lines mean. A `Thread` takes those of one thread in order, and makes turns of them. It does no I/O."""

import re
from collections.abc import Callable
from typing import Literal

from subwatch.events import Citation, Error, Usage, moment
from subwatch.sources.codex.lines import Item, Limits, Line, Meta, Payload, Tokens, parse, text_in
from subwatch.sources.codex.paths import THREAD_ID
from subwatch.sources.codex.pins import Pin
from subwatch.sources.codex.turns import Call, Shell, Turn
from subwatch.sources.pins import Broken, Report
from subwatch.sources.values import count, epoch, mapping, string, timestamp
from subwatch.spending import spending_of
from subwatch.system.tail import Chunk

_PROMPT_START = 200
_GOAL_TURN = b'<codex_internal_context source=\\"goal\\"'
# What a call's output says. Each is searched for in the JSON of that output, so its own quotes are escaped.
_SHELL_RUNS = re.compile(
    rb'wall_time_seconds\\":[^,]{1,30},\\"session_id\\":(\d+)| seconds\\nProcess running with session ID (\d+)'
)
_CELL_RUNS = re.compile(rb'"Script running with cell ID (\d+)')
_REFUSED = re.compile(rb'(?:^"[\w ]{0,20}|Rejected\(\\+"[\w ]{0,20})rejected by user')
_GOAL_STATUS = re.compile(rb'"\{\\"goal\\":\{.*?\\"status\\":\\"(\w+)')
_SPAWNED = re.compile(rb'agent_id\\":\\"(' + THREAD_ID.pattern.encode() + rb")")
_OUTPUT_START = 1000
"""Bytes of an output that are searched, unless it may be a list of several commands' results."""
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
        self._total: Tokens | None = None
        self._has_usage_records = False
        self._limits: Limits | None = None

        # The line that is being read.
        self._path = ""
        self._number = 0
        self._at = 0.0
        self._seen = 0.0

    def read(self, chunk: Chunk, path: str, seen: float) -> None:
        self._path = path
        self._seen = seen
        self.written_at = chunk.written_at
        for self._number, data in chunk.lines():
            line = parse(data)
            if isinstance(line, Line):
                self._read_line(line)
            elif line in _IN_TURN or line in _ANY_TIME:
                self._broken(Pin.CODEX_LINE, f"a `{line}` line of another shape")

    def _read_line(self, line: Line) -> None:
        payload = line.payload
        kind = payload.type or line.type
        if self._is_in_copy and kind != "task_started":
            return
        self._at = timestamp(line.timestamp) or self._at
        if turn := self._turn:
            if kind != "task_started" and kind != "thread_settings_applied":  # Those may be a later process's.
                turn.at = self._at
                turn.seen = self._seen
            if read_in_turn := _IN_TURN.get(kind):
                read_in_turn(self, turn, payload)
        elif kind == "task_complete" and not self.turn_ids and not self.meta.forked_from_id:
            self._broken(Pin.CODEX_TURN, "a turn that ends and never began")
        if read := _ANY_TIME.get(kind):
            read(self, payload)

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
        self._turn = Turn(turn_id, len(self.turn_ids), self._at, self._at, self._seen, start, goal, self._next_prompt)
        self.turns.append(self._turn)
        if self._is_reviewing and THREAD_ID.fullmatch(turn_id):
            self.reviews.append(turn_id)
        self._next_prompt = None
        self._ended_shells.clear()
        self._has_usage_records = False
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
        """What the model is shown. After a stop hook's feedback, or any other input, it owes another answer."""
        if payload.role == "user":
            turn.answer = None
            if _GOAL_TURN in bytes(memoryview(payload.content)[:_OUTPUT_START]):
                self._goal = turn.goal = "active"

    def _prompted(self, turn: Turn, text: str) -> None:
        if turn.prompt is None:
            turn.prompt = text[:_PROMPT_START]

    def _said(self, turn: Turn, text: str | None, phase: object) -> None:
        if text and not text.isspace():
            # A review that found no end is followed by a note from Codex, in the model's name.
            is_answer = phase in (None, "final_answer") and not self._is_reviewing
            turn.answer = text if is_answer else None
            turn.last_text = text
            turn.spoke_at = self._at

    # Calls, and the work that they begin

    def _call(self, turn: Turn, payload: Payload) -> None:
        turn.answer = None
        turn.spoke_at = self._at
        if payload.call_id and payload.name:
            text = string(payload.input or payload.arguments) or ""
            turn.calls[payload.call_id] = Call(payload.call_id, payload.name, text)

    def _output(self, turn: Turn, payload: Payload) -> None:
        call = turn.calls.pop(payload.call_id or "", None)
        if call is None:
            return
        turn.answer = None
        output = bytes(payload.output)
        start = output[:_OUTPUT_START]
        if turn.untraceable:
            turn.untraceable.difference_update(_POLLED.findall(call.text))  # The output says if they still run.
        if cell := _CELL_RUNS.search(start):
            turn.untraceable.add(cell[1].decode())
        if b"session_id" in output or b"session ID" in start:
            for shell in _SHELL_RUNS.finditer(output):
                self._shell_runs(turn, (shell[1] or shell[2]).decode(), call.command)
        if b"rejected by user" in start and _REFUSED.search(start):
            turn.denials += 1
        if "_goal" in call.tool or "_goal" in call.text:
            if goal := _GOAL_STATUS.search(output):
                self._goal = turn.goal = goal[1].decode()
            elif "create_goal" in call.text:
                self._goal = turn.goal = "active"
        if self.meta.is_legacy and "spawn_agent" in call.tool + call.text:
            for spawned in _SPAWNED.finditer(output):
                self._launched(turn, spawned[1].decode(), call.id)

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
            self._has_usage_records = True
            turn.model = payload.model or turn.model
            self._spend(turn, payload.usage)

    def _token_count(self, payload: Payload) -> None:
        """Older versions have only this. It is repeated, and a fork's first may repeat its source's last."""
        self._limits = payload.rate_limits or self._limits
        info = payload.info
        if info is None or info.total_token_usage == self._total:
            return
        if (turn := self._turn) and not self._has_usage_records:
            is_inherited = self.meta.forked_from_id is not None and self._total is None and not turn.has_replied
            if not is_inherited:
                self._spend(turn, info.last_token_usage)
        self._total = info.total_token_usage

    def _spend(self, turn: Turn, tokens: Tokens) -> None:
        cache_read = count(tokens.cached_input_tokens)
        cache_written = count(tokens.cache_write_input_tokens)
        uncached = count(tokens.input_tokens - cache_read - cache_written)
        usage = Usage(uncached, count(tokens.output_tokens), cache_written, cache_read)
        turn.spending = turn.spending.plus(spending_of(turn.model, usage, at=self._at))
        turn.context_tokens = uncached + cache_read + cache_written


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
