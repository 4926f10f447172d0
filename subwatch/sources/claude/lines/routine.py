"""Most of a transcript is routine: the model calls a tool that leaves nothing running, gets the result, and goes on.

Each such *step* undoes what the one before did to its turn. All that lasts is what it used and what it said. So of
several steps in a row, only the first and the last are read in full:

    prompt  reply result  reply result  reply result  reply result  answer
            └── read ──┘  └─────── summed up ──────┘  └── read ──┘

This is only for speed, and changes no verdict. Whatever is not plainly routine ends the row.
"""

from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from subwatch.sources.claude.lines.evidence import NO_TOKENS
from subwatch.sources.claude.lines.exchange import is_routine_result, name_of_reply
from subwatch.sources.claude.lines.fields import Fields, Tokens
from subwatch.sources.values import timestamp

FEWEST_LINES = 6
"""Among fewer lines, it does not pay to look for a row."""


class Step(Struct, gc=False):
    """One reply, and the results of its calls. `start` is the index of its first line."""

    start: int
    name: object
    model: str | None = None
    tokens: Tokens = NO_TOKENS
    replied_at: float = 0.0
    said: str | None = None
    tools: dict[str, str] = {}
    """By the id of each call."""
    results: int = 0
    times: list[float] = []
    """Of each of its lines."""


def rows(lines: Sequence[Fields | None], is_ignored: Callable[[Fields], bool]) -> Iterator[list[Step]]:
    """Each row of three steps or more. Its last step may be unfinished."""
    row: list[Step] = []
    for index, line in enumerate(lines):
        if line is not None and (_extend(row, index, line) or (line.message is None and is_ignored(line))):
            continue
        if len(row) >= 3:
            yield row
        row = []
    if len(row) >= 3:
        yield row


def _extend(row: list[Step], index: int, line: Fields) -> bool:
    """Add a line to the row, and return whether it is routine."""
    message = line.message
    if message is None or type(message.content) is not list or len(message.content) != 1:
        return False
    block = message.content[0]
    at = timestamp(line.timestamp)
    step = row[-1] if row else None
    if at is None:
        return False

    if line.type == "user":
        if step is None or block.type != "tool_result" or (tool := step.tools.get(block.tool_use_id)) is None:
            return False
        step.times.append(at)
        step.results += 1
        went_well = not (block.is_error or line.tool_denial_kind or line.tool_call_ended)
        return went_well and is_routine_result(tool, line)

    if line.type != "assistant" or line.is_api_error_message or message.model == "<synthetic>":
        return False
    name = name_of_reply(line, message)
    if step is None or name != step.name:
        if step is not None and step.results != len(step.tools):
            return False
        row.append(step := Step(index, name))
    elif step.results:
        return False  # With some gateways that is a new reply, and with others the same one.
    step.times.append(at)
    step.model = message.model
    step.tokens = message.usage or NO_TOKENS
    step.replied_at = at
    if block.type == "tool_use":
        step.tools[block.id] = block.name
    elif block.type == "text" and step.said is None:
        step.said = block.text
    elif block.type != "thinking":
        return False
    return message.stop_reason != "refusal"
