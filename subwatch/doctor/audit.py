"""Run the watcher's own readers over a Claude folder, read-only, and collect the pins that they find broken."""

import heapq
import math
import time
from dataclasses import dataclass, field

from subwatch.doctor.alone import standing_alone
from subwatch.events import WatcherWarning
from subwatch.sources.claude.conversation import ClaudeConversation
from subwatch.sources.claude.files.catalog import Catalog, stray_file
from subwatch.sources.claude.files.paths import ClaudeDir
from subwatch.sources.claude.lines.pins import Broken, Pin
from subwatch.sources.claude.source import ClaudeSource
from subwatch.sources.witness import Sighting

RECENT = 20
"""How many sessions are read beside the live ones: those written last."""
_FLUSH = 1.0


@dataclass
class Audit:
    live: list[Sighting] = field(default_factory=list)
    foreign: list[Sighting] = field(default_factory=list)
    transcripts: int = 0
    versions: set[str] = field(default_factory=set)
    in_use: set[str] = field(default_factory=set)
    """The versions that run now, or else the one that ran last."""
    warnings: list[WatcherWarning] = field(default_factory=list)
    """What a running watcher would have said: one for each kind."""

    def broken(self, pin: Pin) -> str | None:
        return next((warning.message for warning in self.warnings if warning.kind == pin.kind), None)


def audit(claude: ClaudeDir) -> Audit:
    around = standing_alone()
    source = ClaudeSource(claude.path, around)
    source.look()
    while source.is_behind:
        source.changed(())
    live = [witness for witness in around.witnesses if not witness.gone]
    found = Audit(
        live=[witness.sighting for witness in live if witness.lineage],
        foreign=[witness.sighting for witness in live if not witness.lineage],
    )
    catalog = Catalog(claude, time.time)
    recent = heapq.nlargest(RECENT, catalog.sessions(), key=catalog.written_at)
    for session_id in dict.fromkeys((*(files.session_id for files in recent), *(each.session_id for each in live))):
        conversation = _read(source, session_id)
        strays = (
            stray_file(files, each) for each in conversation.missing_agents[-1:] for files in catalog.find(session_id)
        )
        if stray := next(filter(None, strays), None):
            around.warnings.broken(Broken(Pin.SUBAGENT_PATH, "its file elsewhere", stray), conversation.version)
        conversation.check_for_missing_files(math.inf)
        found.transcripts += conversation.written_at > 0
        found.versions.update(filter(None, [conversation.version]))
        found.in_use = found.in_use or set(found.versions)
        source.close(session_id)
    running = {sighting.version for sighting in found.live if sighting.version}
    found.versions |= running
    found.in_use = running or found.in_use
    found.warnings = around.warnings.take()
    return found


def _read(source: ClaudeSource, session_id: str) -> ClaudeConversation:
    conversation = source.open(session_id)
    conversation.look(everything=True)
    conversation.read(math.inf)
    if any(conversation.missing_files(math.inf)):
        time.sleep(_FLUSH)  # They may be on their way to the disk.
        source.look()
        conversation.look(everything=True)
        conversation.read(math.inf)
    return conversation
