"""`--exec`: run a command for each event. Event text reaches it as data, never as part of the command."""

import asyncio
import json
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from subwatch.daemon.delivery import DeliveryFailed
from subwatch.events import Ending, Event
from subwatch.system import shell

_FIELDS = (
    "type", "id", "seq", "time", "caught_up", "machine",
    "session_id", "key", "name", "cwd", "pid", "tmux", "status", "reason",
    "agent_id", "run", "agent_type", "description", "parent_agent_id", "tool_use_id", "transcript",
    "outcome", "cause", "confirmed", "error_kind", "resets_at", "prompt", "model", "duration", "denials", "cost_usd",
)  # fmt: skip
_SECRET = ("SUBWATCH_PUBLISH", "SUBWATCH_FROM")
_LONGEST_VALUE = 4096


@dataclass(frozen=True)
class Action:
    command: str
    types: Sequence[str]
    outcomes: Sequence[str]
    timeout: float
    name = "exec"
    quick_tries = 4

    async def open(self, watcher: object, journal: object) -> None:
        pass

    def wants(self, event: Event) -> bool:
        if self.outcomes and isinstance(event, Ending) and event.outcome not in self.outcomes:
            return False
        return any(fnmatchcase(event.type, pattern) for pattern in self.types)

    async def send(self, event: Event) -> None:
        try:
            status = await self._run(event.to_json())
        except TimeoutError:
            raise DeliveryFailed(f"it was killed after {self.timeout:g} s") from None
        except OSError as error:
            raise DeliveryFailed(f"it could not be started: {error}") from None
        if status:
            raise DeliveryFailed(f"it exited with status {status}")

    async def _run(self, line: str) -> int:
        # With a pipe for stdin, a command that does not read it could hold us up.
        with tempfile.TemporaryFile() as stdin:
            stdin.write(line.encode() + b"\n")
            stdin.seek(0)
            async with shell.running(self.command, stdin, _environment(line)) as process, asyncio.timeout(self.timeout):
                return await process.wait()

    async def close(self) -> None:
        """Nothing is kept between events."""


def _environment(line: str) -> dict[str, str]:
    fields = json.loads(line)
    error = fields.get("error") or {}
    fields |= {"error_kind": error.get("kind"), "resets_at": error.get("resets_at")}
    inherited = {name: value for name, value in os.environ.items() if name not in _SECRET}
    return inherited | {f"SUBWATCH_{name.upper()}": _as_variable(name, fields.get(name)) for name in _FIELDS}


def _as_variable(name: str, value: object) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value)
    return shell.as_variable(text[:_LONGEST_VALUE], is_path=name == "transcript")
