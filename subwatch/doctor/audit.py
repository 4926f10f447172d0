"""Run the watcher's own readers over a Claude folder, read-only, and collect the pins that they find broken."""

import heapq
import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeGuard

from subwatch.claude.paths import ClaudeDir, Home
from subwatch.claude.pins import NO_TRANSCRIPT, Broken, Pin
from subwatch.claude.values import is_id
from subwatch.events import WatcherWarning
from subwatch.evidence import Evidence, Launch, Record
from subwatch.system.time import Clock
from subwatch.watch import homes
from subwatch.watch.records import Records
from subwatch.watch.scan import Scan
from subwatch.watch.tenure import Tenure
from subwatch.watch.troubles import Troubles

RECENT = 20
"""How many sessions are read beside the live ones: those written last."""
_FLUSH = 1.0


@dataclass
class Audit:
    live: list[Record] = field(default_factory=list)
    foreign: list[Record] = field(default_factory=list)
    transcripts: int = 0
    versions: set[str] = field(default_factory=set)
    in_use: set[str] = field(default_factory=set)
    """The versions that run now, or else the one that ran last."""
    warnings: list[WatcherWarning] = field(default_factory=list)
    """What a running watcher would have said: one for each kind."""

    def broken(self, pin: Pin) -> str | None:
        return next((warning.message for warning in self.warnings if warning.kind == pin.kind), None)


def audit(claude: ClaudeDir) -> Audit:
    found, troubles = Audit(), Troubles(Clock())
    records = Records(claude, troubles)
    records.list_folder()
    while records.backlog:
        records.read_batch()
    for record in records.all():
        if (liveness := records.liveness(record)) != "dead":
            (found.foreign if liveness == "foreign" else found.live).append(record)
    _check_transcripts_exist(claude, found.live, troubles)
    recent = heapq.nlargest(RECENT, homes.sessions(claude), key=lambda pair: pair[1])
    by_id: dict[str, Record | None] = {home.session_id: None for home, _ in recent}
    for session_id, live in (by_id | {record.session_id: record for record in found.live}).items():
        scan = Scan(claude, [Tenure(session_id, 0)], None, troubles)
        launches = [each for piece in scan.read(math.inf) for each in piece.evidence if _is_launch(each)]
        _check_subagents_exist(claude, session_id, launches, live, scan.version, troubles)
        found.transcripts += scan.transcript is not None
        found.versions.update(filter(None, (scan.version, live.version if live else None)))
        found.in_use = found.in_use or set(found.versions)
    found.in_use = {record.version for record in found.live if record.version} or found.in_use
    found.warnings = troubles.take()
    return found


def _is_launch(evidence: Evidence) -> TypeGuard[Launch]:
    return isinstance(evidence, Launch) and evidence.kind == "agent" and is_id(evidence.task)


def _check_transcripts_exist(claude: ClaudeDir, live: list[Record], troubles: Troubles) -> None:
    def lacks_files(record: Record) -> bool:
        return not any(homes.has_conversation(home) for home in homes.homes_of(claude, record.session_id))

    if lacking := [
        record for record in live if (record.status == "working" or record.prompted) and lacks_files(record)
    ]:
        time.sleep(_FLUSH)  # The first prompt may be on its way to the disk.
    for record in filter(lacks_files, lacking):
        troubles.broken(Broken(Pin.TRANSCRIPT_PATH, NO_TRANSCRIPT, claude.record(record.pid or 0)), record.version)


def _check_subagents_exist(
    claude: ClaudeDir,
    session_id: str,
    launches: list[Launch],
    live: Record | None,
    version: str | None,
    troubles: Troubles,
) -> None:
    own = homes.homes_of(claude, session_id)
    known = {agent_id for home in own for agent_id in homes.agents_of(home)}
    for launch in [launch for launch in launches if launch.task not in known][-1:]:
        if stray := next(filter(None, (_stray_file(home, launch.task) for home in own)), None):
            troubles.broken(Broken(Pin.SUBAGENT_PATH, "its file elsewhere", stray), version)
        # A fork copies launches and not their files, so their absence counts only for what this process launched.
        elif live and launch.place.at >= (live.started_at or 0):
            troubles.broken(Broken(Pin.SUBAGENT_PATH, "none", launch.place.file), version)


def _stray_file(home: Home, agent_id: str) -> str | None:
    project = Path(home.project)
    strays = (*project.glob(f"*{agent_id}*"), *(project / home.session_id).rglob(f"*{agent_id}*.json*"))
    return str(strays[0]) if strays else None
