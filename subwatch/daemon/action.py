"""`--exec`: run a command for each event. Event text reaches it as data, never as part of the command."""

import asyncio
import contextlib
import json
import os
import signal
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from subwatch.daemon.delivery import DeliveryFailed
from subwatch.events import Event

_FIELDS = (
    "type", "id", "seq", "time", "caught_up", "session_id", "key", "name", "cwd", "pid", "status", "agent_id", "run",
    "agent_type", "description", "parent_agent_id", "tool_use_id", "transcript", "outcome", "confirmed", "error_kind",
)  # fmt: skip
_LONGEST_VALUE = 4096


@dataclass(frozen=True)
class Action:
    command: str
    types: Sequence[str]
    outcomes: Sequence[str]
    timeout: float
    name = "exec"
    attempts = 4

    def wants(self, event: Event) -> bool:
        fits = any(fnmatchcase(event.type, pattern) for pattern in self.types)
        return fits and (not self.outcomes or getattr(event, "outcome", None) in self.outcomes)

    async def send(self, event: Event) -> None:
        try:
            process = await self._start(event.to_json())
        except OSError as error:
            raise DeliveryFailed(f"it could not be started: {error}") from None
        try:
            async with asyncio.timeout(self.timeout):
                await process.wait()
        except TimeoutError:
            raise DeliveryFailed(f"it was killed after {self.timeout:g} s") from None
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
        if process.returncode:
            raise DeliveryFailed(f"it exited with status {process.returncode}")

    async def _start(self, line: str) -> asyncio.subprocess.Process:
        # With a pipe for stdin, a command that does not read it could hold us up.
        with tempfile.TemporaryFile() as stdin:
            stdin.write(line.encode() + b"\n")
            stdin.seek(0)
            return await asyncio.create_subprocess_shell(
                self.command, stdin=stdin, stdout=sys.__stderr__, env=_environment(line), start_new_session=True
            )

    async def close(self) -> None:
        """Nothing is kept between events."""


def _environment(line: str) -> dict[str, str]:
    fields = json.loads(line)
    fields["error_kind"] = (fields.get("error") or {}).get("kind")
    inherited = {name: value for name, value in os.environ.items() if name != "SUBWATCH_PUBLISH"}
    return inherited | {f"SUBWATCH_{name.upper()}": _as_variable(fields.get(name)) for name in _FIELDS}


def _as_variable(value: object) -> str:
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value)
    return text.replace("\0", "")[:_LONGEST_VALUE]
