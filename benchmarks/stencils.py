"""Cheap load: have the simulator write something once, then write copies with fresh ids and times.

The generator shares its cores with the daemon, and a copy costs a fraction of what the simulator does.
"""

import itertools
import os
import re
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.harness import Verdict, success
from subwatch.testing import SimulatedSession, SimulatedSubagent

_ID = re.compile(rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<![0-9a-f])[0-9a-f]{16,}")
_TIME = re.compile(rb"\d{4}-\d\d-\d\dT[\d:.]+Z")
_serials = itertools.count()


def blank_ids(data: bytes, kept: bytes = b"") -> bytes:
    """Leave a gap at the end of each id, but for those that stand in `kept`."""
    return _ID.sub(lambda found: found[0] if found[0] in kept else found[0][:-8] + b"@ID@", data)


def _blank(data: bytes, keep: Path) -> bytes:
    """Leave a gap for each time too."""
    return _TIME.sub(b"@TIME@", blank_ids(data, bytes(keep)))


def new_serial() -> bytes:
    return b"%08x" % next(_serials)


def _append(path: bytes, blank: bytes, serial: bytes) -> None:
    now = datetime.now(UTC).isoformat(timespec="milliseconds").encode().replace(b"+00:00", b"Z")
    descriptor = os.open(path.replace(b"@ID@", serial), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    os.write(descriptor, blank.replace(b"@ID@", serial).replace(b"@TIME@", now))
    os.close(descriptor)


class ToolCalls:
    """A subagent calls a tool again and again, one line at a time."""

    def __init__(self, agent: SimulatedSubagent, output: str) -> None:
        self.agent, path = agent, agent.transcript
        start = path.stat().st_size
        agent.call()
        agent.tool_result(output)
        self._path = bytes(path)
        self._call, self._result = _blank(path.read_bytes()[start:], path).splitlines(keepends=True)
        self._open: bytes | None = None

    def write_line(self) -> None:
        if self._open:
            self.close_call()
        else:
            self._open = new_serial()
            _append(self._path, self._call, self._open)

    def close_call(self) -> None:
        if self._open:
            _append(self._path, self._result, self._open)
            self._open = None


class Runs:
    """A session in mid-turn launches one subagent after another, and each answers at once with its own id."""

    def __init__(self, session: SimulatedSession, truth: dict[str, Verdict]) -> None:
        """This writes the first run. Each run's true verdict goes into `truth`."""
        self._truth, parent = truth, session.transcript
        start = parent.stat().st_size
        agent = session.spawn()
        truth[agent.agent_id] = success(agent.agent_id)
        agent.answer(agent.agent_id)
        session.say("Noted.")
        self._agent_id = _blank(agent.agent_id.encode(), parent)
        files = {agent.transcript.with_suffix(".meta.json"): 0, agent.transcript: 0, parent: start}
        self._files = [
            (bytes(path.parent) + b"/" + _blank(path.name.encode(), parent), _blank(path.read_bytes()[offset:], parent))
            for path, offset in files.items()
        ]

    def write(self, count: int) -> None:
        for _ in range(count):
            serial = new_serial()
            agent_id = self._agent_id.replace(b"@ID@", serial).decode()
            self._truth[agent_id] = success(agent_id)
            for path, blank in self._files:
                _append(path, blank, serial)
