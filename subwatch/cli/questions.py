"""The part of a tool call's input that tells a person what it does, or what they are being asked."""

import json

# The first of these that a call has says the most about it.
_TELLING = (
    "question",
    "plan",
    "command",
    "cmd",
    "file_path",
    "notebook_path",
    "url",
    "query",
    "pattern",
    "description",
)


def gist(tool_input: object) -> str:
    """A question's text, a command, a path or the like. The input of any other tool is given whole, as JSON."""
    if isinstance(tool_input, str):
        return tool_input
    if isinstance(tool_input, dict):
        if isinstance(questions := tool_input.get("questions"), list):
            return " ".join(map(gist, questions))
        for name in _TELLING:
            if isinstance(text := tool_input.get(name), str):
                return text
    return json.dumps(tool_input, ensure_ascii=False) if tool_input else ""
