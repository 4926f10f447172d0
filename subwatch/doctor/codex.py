"""Run the watcher's own readers over a Codex folder, read-only, and say what they find."""

import itertools
import math
from collections.abc import Iterator

from subwatch.doctor.alone import standing_alone
from subwatch.doctor.audit import RECENT
from subwatch.doctor.finding import Finding, finding_of
from subwatch.sources.claude.lines.versions import parse_version
from subwatch.sources.codex.pins import OLDEST_SUPPORTED, Pin
from subwatch.sources.codex.source import CodexSource
from subwatch.sources.pins import Broken


def examine_codex(folder: str) -> Iterator[Finding]:
    around = standing_alone()
    source = CodexSource(folder, around)
    source.look()
    live = [witness.sighting for witness in around.witnesses if not witness.gone]
    recent = list(itertools.islice(filter(None, source.written_since(0)), RECENT))
    versions: list[str] = []
    """Newest session first."""
    for session_id in dict.fromkeys((*recent, *(each.session_id for each in live))):
        conversation = source.open(session_id)
        conversation.read(math.inf)
        versions += filter(None, [conversation.version])
        source.close(session_id)

    latest = parse_version(versions[0]) if versions else None
    if latest and latest < OLDEST_SUPPORTED:
        oldest = ".".join(map(str, OLDEST_SUPPORTED))
        message = f"Codex {versions[0]} is older than {oldest}, the oldest that is supported. Its work may look lost."
        yield Finding("warning", "version", message, "Upgrade Codex.")
    elif versions and not source.locks_are_in_use:
        around.warnings.broken(Broken(Pin.CODEX_LOCK, "no such folder", folder), versions[0])
    warnings = around.warnings.take()
    yield from map(finding_of, warnings)
    if not any(warning.kind.startswith("pin.") for warning in warnings):
        written_by = f" from Codex {', '.join(sorted(set(versions)))}" if versions else ""
        read = f"{len(live)} live sessions and {len(versions)} rollouts{written_by}"
        yield Finding("ok", "pins", f"Codex's files are as subwatch expects, in {read}.")
    if unseen := sum(each.pid is None for each in live):
        message = f"It cannot be seen who holds {unseen} Codex sessions, if anyone does, so a kill goes unnoticed."
        yield Finding("warning", "pid_namespace", message, "Run subwatch in the pid namespace in which Codex runs.")
