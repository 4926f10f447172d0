"""The model's replies and the results of its calls, which are nearly all of a conversation's lines."""

from typing import Literal

from subwatch.sources.claude.lines import calls, receipts
from subwatch.sources.claude.lines.evidence import (
    NO_TOKENS,
    Call,
    Evidence,
    Place,
    Prompt,
    Reply,
    Shortfall,
    Structured,
    ToolResult,
)
from subwatch.sources.claude.lines.fields import Block, Details, Fields, Message, Tokens, value_of
from subwatch.sources.claude.lines.pins import Report
from subwatch.sources.claude.lines.session_lines import SessionLines
from subwatch.sources.values import mapping, pruned, string

_Stop = Literal["final", "more", "unknown"]
_STOPS: dict[str | None, _Stop] = {
    **dict.fromkeys(("end_turn", "stop_sequence"), "final"),
    **dict.fromkeys(("tool_use", "max_tokens", "pause_turn", "refusal"), "more"),
}
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
_NO_DENIAL = (None, "interrupted", "cancelled")
_MAY_ANSWER = frozenset({"SendUserMessage", "StructuredOutput"})


def name_of_reply(line: Fields, message: Message) -> object:
    """Lines with different names are of different replies."""
    return line.request_ref or (line.request_id, message.id)


def is_routine_result(tool: str, line: Fields) -> bool:
    """Can we tell without reading it that the result neither bears on background work nor ends the turn?"""
    if line.tool_ends_turn or line.mcp_meta or tool in _MAY_ANSWER:
        return False
    details = line.tool_use_result
    if type(details) is not Details:
        return not calls.may_show_work(tool)
    if details.background_task_id or details.detached_tool_call:
        return False
    return tool in calls.SHELL_TOOLS or not calls.may_show_work(tool)


class Exchange:
    """Groups lines into replies, and matches each result to its call."""

    __slots__ = (
        "_alone",
        "_calls",
        "_ending",
        "_has_results",
        "_name",
        "_reply",
        "_report",
        "_said",
        "_session",
        "_tokens",
        "is_copy",
    )

    def __init__(self, report: Report, session: SessionLines | None) -> None:
        self.is_copy = False
        """A forked subagent's transcript opens with its parent's reply, whose tokens are the parent's."""
        self._report = report
        self._session = session
        self._name: object = None
        """What the lines call the current reply. None once a prompt has followed it."""
        self._reply = ""
        """The id of its first line, which no other reply shares."""
        self._tokens = NO_TOKENS
        self._calls: dict[str, Call] = {}
        self._said: str | None = None
        self._alone = False
        """It has just one call."""
        self._has_results = False
        self._ending: str | None = None
        """The answer, if one of its calls has ended the turn."""

    def prompted(self, prompt: Prompt) -> None:
        """What the model writes next is a new reply. An aside, though, can come between two calls of one."""
        if prompt.kind != "aside" or not self._has_results:
            self._name = None

    # Replies

    def reply(self, line: Fields, message: Message, content: list[Block], place: Place) -> list[Evidence]:
        text = None
        made: tuple[Call, ...] = ()
        calls_server = False
        for block in content:
            if block.type == "tool_use":
                made += (Call(block.id, block.name, block.input, place.at),)
            elif block.type == "text" and block.text is not None:
                text = block.text if text is None else f"{text}\n{block.text}"
            elif block.type in _SERVER_CALLS:
                calls_server = True
        tokens = NO_TOKENS if self.is_copy else message.usage or NO_TOKENS
        name = name_of_reply(line, message)
        if name != self._name or (self._has_results and not self._can_follow_results(line, message, tokens, made)):
            self._begin(name, place)
        self._tokens = tokens
        self._said = text or self._said
        if made:
            self._alone = len(made) == 1 and not (self._alone or self._calls)
            for call in made:
                self._calls[call.id] = call

        # Some gateways give no reason for the stop. The reply is over all the same if its stream has ended.
        has_ended = message.stop_reason is None and tokens.iterations is not None
        stop = "final" if has_ended else _STOPS.get(message.stop_reason, "unknown")
        ends_on_server_call = calls_server and stop == "final" and content[-1].type != "text"
        if ends_on_server_call or (calls_server and text is None):
            stop = "more"  # The text before it was a remark.
        elif calls_server:
            text = content[-1].text
        found: list[Evidence] = [Reply(place, self._reply, text, made, stop, tokens, message.model, line.git_branch)]
        if ends_on_server_call or message.stop_reason == "refusal":  # A refused reply's text breaks off.
            found.append(Shortfall(place, "empty"))
        return found

    def _can_follow_results(self, line: Fields, message: Message, tokens: Tokens, made: tuple[Call, ...]) -> bool:
        """A reply's later calls can be written after the results of its first. Is this line one of those?

        A gateway may give all replies one id, or none. Then only a call that answers the same request is.
        """
        if line.request_ref or (line.request_id and message.id):
            return True
        return bool(made and message.id) and tokens.context == self._tokens.context

    def _begin(self, name: object, place: Place) -> None:
        self._name = name
        self._reply = place.uid
        self._calls = {}
        self._said = self._ending = None
        self._alone = self._has_results = False

    # Results

    def result(self, line: Fields, block: Block, place: Place, data: bytes) -> list[Evidence]:
        """`data` is the whole line, for the few results of which more must be read."""
        call = self._calls.pop(block.tool_use_id, None)
        denied = line.tool_denial_kind not in _NO_DENIAL and line.tool_call_ended is None
        self._has_results = True
        if call is None or not is_routine_result(call.tool, line):
            return self._read_result(calls.Result(place, call, block, line, data, self._report), denied)
        if self._session and not block.is_error:
            self._session.left_no_work([(call.id, call.tool)])
        return [ToolResult(place, call.id, None if self._calls else self._ending, denied)]

    def _read_result(self, result: calls.Result, denied: bool) -> list[Evidence]:
        work = list(calls.work_in(result))
        found: list[Evidence] = [*work, *(self._session.returned(result, work) if self._session else ())]
        if (ending := self._answer_if_it_ends_turn(result)) is not None:
            self._ending = ending
        answer = None if self._calls else self._ending
        # In brief mode the model answers with this tool, and the empty reply that follows leaves no line.
        is_brief = result.tool == "SendUserMessage" and answer is None and not (self._calls or result.is_error)
        if is_brief:
            answer = string(result.input.get("message"))
        found.append(ToolResult(result.place, result.call_id, answer, denied, may_go_on=is_brief))
        if result.tool == "StructuredOutput":  # Older versions write no attachment for it.
            place = result.place
            found.append(Shortfall(place, "schema") if result.is_error else Structured(place, pruned(result.given)))
        return found

    def _answer_if_it_ends_turn(self, result: calls.Result) -> str | None:
        line = result.line
        if result.tool == "ScheduleWakeup":
            ends_turn = line.tool_ends_turn or (self._alone and result.details.get("endsTurnWhenAlone"))
            return self._said if ends_turn and self._session else None
        if line.mcp_meta and mapping(mapping(value_of(line.mcp_meta)).get("_meta")).get("claude/endTurn") is True:
            return None if result.is_error else self._said or result.text
        if not line.tool_ends_turn:
            return None
        if result.tool in ("SubagentHandback", "SendUserMessage"):
            return receipts.as_answer(result.input.get("message", result.given))
        return receipts.as_answer(result.given or {})
