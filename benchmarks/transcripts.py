"""Transcripts in the shape of people's real ones: about 1.8 kB a line, 150 lines an ending and 2 MB a session.

The simulator writes a few turns once. They are then copied, a minute apart, with fresh ids.
"""

import functools
import itertools
import os
import random
import tempfile
import time
import uuid
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.lifelike import LifelikeDisk, code
from benchmarks.stencils import blank_ids, new_serial
from subwatch.testing import SimulatedClaude, SimulatedSession, SimulatedSubagent

USUAL = 2_000_000
LARGE = 50_000_000
ANSWER = "The checkout is mended, and the tests pass."
_PROJECT = "/home/dev/work"
_LEAST_TURN = 200_000

_Turn = dict[bytes, bytes]
"""What a turn adds to each file, by its path in the Claude folder. Ids and the minute are left blank."""


class _Recorder(LifelikeDisk):
    """It keeps what is written, on a clock that never leaves the first minute of 2000."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._projects = folder / "projects"
        self._written: dict[Path, bytes] = defaultdict(bytes)
        self._ticks = itertools.count()

    def milliseconds(self) -> int:
        return 946_684_800_000 + 100 * next(self._ticks)

    def change(self, path, data, how, modified) -> None:
        super().change(path, data, how, modified)
        if path.is_relative_to(self._projects):
            self._written[path] = self._written[path] + data if how == "append" else data

    def take_turn(self, session_id: str) -> _Turn:
        def blank(data: bytes) -> bytes:
            data = data.replace(session_id.encode(), b"@SESSION@").replace(b"2000-01-01T00:00", b"@MINUTE@")
            return blank_ids(data)

        turn = {
            blank(bytes(path.relative_to(self._projects.parent))): blank(data) for path, data in self._written.items()
        }
        self._written.clear()
        self._ticks = itertools.count()
        return turn


def _work(worker: SimulatedSession | SimulatedSubagent, calls: int, chance: random.Random) -> None:
    """Most results are short, and a few are whole files."""
    for _ in range(calls):
        if chance.random() < 0.4:
            worker.say(code(200))
        worker.call("Bash", command="make test", description="Run the tests")
        worker.tool_result(code(min(int(chance.lognormvariate(5.75, 1.4)), 30_000)))


@functools.cache
def _turns() -> list[_Turn]:
    """The first begins with the large lines of other types that recent CLIs write. Every third has a subagent."""
    chance = random.Random(0)
    turns = []
    with tempfile.TemporaryDirectory() as scratch, SimulatedClaude(scratch) as claude:
        claude.disk = recorder = _Recorder(claude.folder)
        session = claude.start(cwd=_PROJECT)
        for number in range(8):
            session.prompt("Mend the checkout, and run the tests.")
            if number == 0:
                session._attach("prompt_snapshot", systemPrompt=[code(28_000)])
                session._attach("skill_listing", content=code(14_000))
                session._note("api-request-shape", shape={"tools": [{"description": code(1000)}] * 30})
            if number % 3 == 1:
                agent = session.spawn("Find the fault")
                _work(agent, 25, chance)
                agent.answer("It is in the form.")
                _work(session, 35, chance)
            else:
                _work(session, 60, chance)
            session.answer(ANSWER)
            turns.append(recorder.take_turn(session.session_id))
    return turns


def _write(folder: Path, session_id: str, size: int, until: float) -> int:
    """Whole turns that end before `until`, to about `size` bytes with their subagents'. Returns how many."""
    first, *others = _turns()
    chosen = [first]
    for turn in itertools.cycle(others):
        size -= sum(map(len, chosen[-1].values()))
        if size < _LEAST_TURN:
            break
        chosen.append(turn)

    files = defaultdict(list)
    for number, turn in enumerate(chosen):
        minute = datetime.fromtimestamp(until - 60 * (len(chosen) - number), UTC).strftime("%Y-%m-%dT%H:%M").encode()
        serial = new_serial()
        for name, blank in turn.items():
            files[name.replace(b"@ID@", serial)].append(blank.replace(b"@ID@", serial).replace(b"@MINUTE@", minute))
    for name, parts in files.items():
        path = folder / name.decode().replace("@SESSION@", session_id)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.writelines(part.replace(b"@SESSION@", session_id.encode()) for part in parts)
        for touched in (path, path.parent, path.parent.parent):
            os.utime(touched, (until, until))
    return len(chosen)


def past_session(claude: SimulatedClaude, size: int, *, seconds_ago: float) -> int:
    """One whose process has gone. Returns its number of endings."""
    return _write(claude.folder, str(uuid.uuid4()), size, time.time() - seconds_ago)


def idle_session(claude: SimulatedClaude, size: int, *, seconds_ago: float) -> SimulatedSession:
    """One whose process still runs, and has been idle since its last answer."""
    claude.disk.seconds_ago = seconds_ago + 60 * (size // _LEAST_TURN + 3)
    session = claude.start(cwd=_PROJECT)
    until = time.time() - seconds_ago
    _write(claude.folder, session.session_id, size, until)
    claude.disk.seconds_ago = seconds_ago
    session.set_status("idle")
    os.utime(session.record, (until, until))
    claude.disk.seconds_ago = 0
    return session
