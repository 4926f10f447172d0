"""Run the watcher's own readers over a Claude folder, read-only, and collect the pins that they find broken."""

import heapq
import math
import time
from dataclasses import dataclass, field
from typing import TypeGuard

from subwatch.events import WatcherWarning
from subwatch.sessions.ownership import Span
from subwatch.sources.claude.files.catalog import Catalog, agents_of, has_conversation, stray_file
from subwatch.sources.claude.files.paths import ClaudeDir
from subwatch.sources.claude.files.scan import Scan
from subwatch.sources.claude.lines.evidence import Evidence, Launch, Record
from subwatch.sources.claude.lines.pins import NO_TRANSCRIPT, Broken, Pin
from subwatch.sources.claude.processes.records import Records
from subwatch.sources.values import is_id
from subwatch.system.files import modified_at
from subwatch.system.time import Clock
from subwatch.warnings import Warnings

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
    found, warnings, catalog = Audit(), Warnings(Clock()), Catalog(claude, time.time)
    records = Records(claude, warnings)
    records.list_folder()
    while records.backlog:
        records.read_batch()
    for record in records.all():
        if (liveness := records.liveness(record)) != "dead":
            (found.foreign if liveness == "foreign" else found.live).append(record)
    _check_transcripts_exist(catalog, found.live, warnings)
    recent = heapq.nlargest(RECENT, catalog.sessions(), key=lambda files: modified_at(files.transcript))
    by_id: dict[str, Record | None] = {files.session_id: None for files in recent}
    for session_id, live in (by_id | {record.session_id: record for record in found.live}).items():
        scan = Scan(catalog, [Span(session_id, 0)], None, warnings)
        launches = [each for piece in scan.read(math.inf) for each in piece.evidence if _is_launch(each)]
        _check_subagents_exist(catalog, session_id, launches, live, scan.version, warnings)
        found.transcripts += scan.transcript is not None
        found.versions.update(filter(None, (scan.version, live.version if live else None)))
        found.in_use = found.in_use or set(found.versions)
    found.in_use = {record.version for record in found.live if record.version} or found.in_use
    found.warnings = warnings.take()
    return found


def _is_launch(evidence: Evidence) -> TypeGuard[Launch]:
    return isinstance(evidence, Launch) and evidence.kind == "agent" and is_id(evidence.task)


def _check_transcripts_exist(catalog: Catalog, live: list[Record], warnings: Warnings) -> None:
    def lacks_files(record: Record) -> bool:
        return not any(map(has_conversation, catalog.find(record.session_id)))

    if lacking := [
        record for record in live if (record.status == "working" or record.prompted) and lacks_files(record)
    ]:
        time.sleep(_FLUSH)  # The first prompt may be on its way to the disk.
        catalog.expire()
    for record in filter(lacks_files, lacking):
        warnings.broken(
            Broken(Pin.TRANSCRIPT_PATH, NO_TRANSCRIPT, catalog.claude.record(record.pid or 0)), record.version
        )


def _check_subagents_exist(
    catalog: Catalog,
    session_id: str,
    launches: list[Launch],
    live: Record | None,
    version: str | None,
    warnings: Warnings,
) -> None:
    own = catalog.find(session_id)
    known = {agent_id for files in own for agent_id in agents_of(files)}
    for launch in [launch for launch in launches if launch.task not in known][-1:]:
        if stray := next(filter(None, (stray_file(files, launch.task) for files in own)), None):
            warnings.broken(Broken(Pin.SUBAGENT_PATH, "its file elsewhere", stray), version)
        # A fork copies launches and not their files, so their absence counts only for what this process launched.
        elif live and launch.place.at >= (live.started_at or 0):
            warnings.broken(Broken(Pin.SUBAGENT_PATH, "none", launch.place.file), version)
