"""A simulated Claude folder."""

import json
import os
import uuid
from pathlib import Path
from typing import Self

from subwatch.testing.clock import ManualClock
from subwatch.testing.disk import Disk
from subwatch.testing.session import SimulatedSession


class SimulatedClaude:
    """Writes what the CLI would write into `folder`. Leaving its `with` block kills its sessions."""

    def __init__(self, folder: str | os.PathLike[str], *, clock: ManualClock | None = None) -> None:
        self.folder = Path(folder)
        self.disk = Disk(clock)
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
    ) -> SimulatedSession:
        """Start a CLI process. The id of an earlier session resumes it. Older headless CLIs state no status."""
        fields = {"entrypoint": entrypoint} | ({"name": name} if name else {})
        session = SimulatedSession(self.folder, self.disk, session_id or str(uuid.uuid4()), cwd, fields, states_status)
        self._sessions.append(session)
        return session

    def fork(self, original: SimulatedSession) -> SimulatedSession:
        """Start a process under a new id, with a copy of another session's history."""
        fork = self.start(cwd=original.cwd)
        for line in map(json.loads, original.transcript.read_bytes().splitlines()):
            if line["type"] != "queue-operation":
                self.disk.append(fork.transcript, line | {"sessionId": fork.session_id})
        return fork

    def send_to_background(self, session: SimulatedSession) -> SimulatedSession:
        """`/background`: the process exits, and a new one takes over its running subagents under a new id."""
        running = [subagent for subagent in session._subagents if subagent._in_turn]
        session.block("dialog open")
        for subagent in running:
            subagent._interrupt()
        session.exit()
        heir = self.fork(session)
        heir._take_over(session, running)
        return heir
