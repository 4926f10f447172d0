"""A simulated Claude folder."""

import os
from pathlib import Path
from typing import Self

from subwatch.testing.clock import ManualClock
from subwatch.testing.disk import Disk, Json
from subwatch.testing.session import SimulatedSession


class SimulatedClaude:
    """Writes what the CLI would write into `folder`. Leaving its `with` block kills its sessions.

    With a `seed`, it makes up the same ids each time.
    """

    def __init__(
        self, folder: str | os.PathLike[str], *, clock: ManualClock | None = None, seed: int | None = None
    ) -> None:
        self.folder = Path(folder)
        self.disk = Disk(clock, seed)
        self._sessions: list[SimulatedSession] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for session in self._sessions:
            session.kill()

    def start(
        self,
        *,
        session_id: str | None = None,
        name: str | None = None,
        cwd: str = "/home/dev/shop",
        entrypoint: str = "cli",
        states_status: bool = True,
        tmux: str | None = None,
    ) -> SimulatedSession:
        """Start a CLI process. The id of an earlier session resumes it. Older headless CLIs state no status."""
        fields = {"entrypoint": entrypoint, "name": name, "tmux": tmux}
        return self._start(session_id or self.disk.uuid(), cwd, fields, states_status)

    def resume(self, earlier: SimulatedSession, *, entrypoint: str | None = None) -> SimulatedSession:
        """`claude --resume`. If the earlier process is gone, the new one notes what it left unfinished."""
        fields = _carried_over(earlier) | ({"entrypoint": entrypoint} if entrypoint else {})
        session = self._start(earlier.session_id, earlier.cwd, fields)
        session._resume_from(earlier)
        return session

    def fork(self, original: SimulatedSession) -> SimulatedSession:
        """Start a process under a new id. Its first turn brings a copy of the other session's history."""
        fork = self.start(cwd=original.cwd, entrypoint=original._record["entrypoint"])
        fork._fork_from(original)
        return fork

    def send_to_background(self, session: SimulatedSession) -> SimulatedSession:
        """`/background`: the process exits, and a new one takes over its running subagents under a new id."""
        session._hand_over(session_id := self.disk.uuid())
        successor = self._start(session_id, session.cwd, _carried_over(session) | {"kind": "bg"})
        successor._take_over(session)
        return successor

    def _start(self, session_id: str, cwd: str, fields: Json, states_status: bool = True) -> SimulatedSession:
        fields = {name: value for name, value in fields.items() if value}
        session = SimulatedSession(self.folder, self.disk, session_id, cwd, fields, states_status)
        session._others = self._sessions
        self._sessions.append(session)
        return session


def _carried_over(session: SimulatedSession) -> Json:
    return {name: session._record.get(name) for name in ("entrypoint", "name")}
