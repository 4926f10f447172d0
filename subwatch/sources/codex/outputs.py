"""What a call's output says of the work that the call began.

Outputs are most of a rollout's bytes, so each is searched as it lies there: in JSON, with its own quotes escaped.
"""

import re

_SHELL_IN_SCRIPT = re.compile(rb'wall_time_seconds\\":[^,]{1,30},\\"session_id\\":(\d+)')
_SHELL = re.compile(rb" seconds\\nProcess running with session ID (\d+)")
_CELL = re.compile(rb'"Script running with cell ID (\d+)')
_REFUSAL = re.compile(rb'rejected by user[\\") }\]]*$')
_GOAL_STATUS = re.compile(rb'"\{\\"goal\\":\{.*?\\"status\\":\\"(\w+)')
_AGENT_ID = re.compile(rb'agent_id\\":\\"([\w-]+)')
_HEADER = 200
"""What Codex itself says lies within this many bytes. The rest is what the command printed."""


def running_shells(output: bytes) -> list[str]:
    """A script shows one only if it printed the result of the command."""
    return [found.decode() for found in _SHELL_IN_SCRIPT.findall(output) or _SHELL.findall(output, 0, _HEADER)]


def running_cell(output: bytes) -> str | None:
    match = _CELL.search(output, 0, _HEADER)
    return match[1].decode() if match else None


def is_refusal(output: bytes) -> bool:
    """The refusal is the end of the output, since it stops the script."""
    return _REFUSAL.search(output, max(0, len(output) - _HEADER)) is not None


def goal_status(output: bytes) -> str | None:
    match = _GOAL_STATUS.search(output)
    return match[1].decode() if match else None


def agent_ids(output: bytes) -> list[str]:
    return [found.decode() for found in _AGENT_ID.findall(output)]
