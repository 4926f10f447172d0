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
from subwatch.events import Ending, Event

_FIELDS = (
    "type", "id", "seq", "time", "caught_up", "session_id", "key", "name", "cwd", "pid", "tmux", "status", "reason",
    "agent_id", "run", "agent_type", "description", "parent_agent_id", "tool_use_id", "transcript",
    "outcome", "cause", "confirmed", "error_kind", "resets_at", "prompt", "model", "duration", "denials", "cost_usd",
)  # fmt: skip
_LONGEST_VALUE = 4096


@dataclass(frozen=True)
class Action:
    command: str
    types: Sequence[str]
    outcomes: Sequence[str]
    timeout: float
    name = "exec"
    quick_tries = 4

    def wants(self, event: Event) -> bool:
        if self.outcomes and isinstance(event, Ending) and event.outcome not in self.outcomes:
            return False
        return any(fnmatchcase(event.type, pattern) for pattern in self.types)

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
                with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS denies a group of zombies.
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


def _environment(line: str) -> dict[bytes, bytes]:
    fields = json.loads(line)
    error = fields.get("error") or {}
    fields |= {"error_kind": error.get("kind"), "resets_at": error.get("resets_at")}
    inherited = {name: value for name, value in os.environb.items() if name != b"SUBWATCH_PUBLISH"}
    return inherited | {f"SUBWATCH_{name.upper()}".encode(): _as_variable(name, fields.get(name)) for name in _FIELDS}


def _as_variable(name: str, value: object) -> bytes:
    """Text is UTF-8, as the CLI wrote it, since the locale may have no way to spell it."""
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value)
    encoding = sys.getfilesystemencoding() if name == "transcript" else "utf-8"
    text = text.replace("\0", "")[:_LONGEST_VALUE]
    try:
        return text.encode(encoding, "surrogateescape")  # A file's name gets its own bytes back.
    except UnicodeEncodeError:
        return text.encode(errors="replace")
