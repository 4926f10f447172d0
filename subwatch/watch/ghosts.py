"""Sessions of which only files are left: those that came and went unseen, and those that a host asks about."""

import math
from collections.abc import Iterator, Sequence

from subwatch.claude.opening import Opening
from subwatch.claude.paths import ClaudeDir, Home
from subwatch.events import event_id
from subwatch.evidence import Record
from subwatch.system.files import modified_at
from subwatch.watch import family, homes
from subwatch.watch.context import Context
from subwatch.watch.session import Session
from subwatch.watch.tenure import Tenure


def missed(
    claude: ClaudeDir, context: Context, home: Home, opening: Opening, since: float, known: Sequence[Session]
) -> Session | None:
    """The process that wrote this transcript from `since` on, unless one that we know of accounts for it."""
    held = [span for s in known if s.role != "recalled" for span in _spans(s, home.session_id)]
    for began, until in sorted(held):
        if began <= max(since, opening.at):
            since = max(since, until)
    if since > modified_at(home.transcript):
        return None
    was_last = all(began <= since for began, _ in held)  # Or else the ids that followed were a later process's.
    ghost = _ghost(claude, context, family.tenures(home, since, later=was_last), opening, None)
    ghost.role, ghost.id = "missed", event_id(ghost.session_ids, since)
    return ghost


def _spans(session: Session, session_id: str) -> Iterator[tuple[float, float]]:
    """When it held that id. An heir is the first to hold its own, though the file opens with a copy of older lines."""
    is_heir = False
    for tenure in session.tenures:
        if tenure.session_id == session_id:
            yield 0 if is_heir else tenure.since, tenure.until or math.inf
        is_heir = tenure.handed_over_at is not None


def recalled(claude: ClaudeDir, context: Context, home: Home, records: Sequence[Record]) -> Session | None:
    """All of a session's history. A record that a kill left behind gives its name, pid and last status."""
    if not (opening := homes.opening_of(home.transcript)):
        return None
    tenures = family.tenures(home, 0, later=True)
    left = [record for record in records if record.session_id == tenures[-1].session_id]
    ghost = _ghost(claude, context, tenures, opening, max(left, key=lambda r: r.started_at or 0, default=None))
    ghost.role = "recalled"
    return ghost


def _ghost(
    claude: ClaudeDir, context: Context, tenures: list[Tenure], opening: Opening, left: Record | None
) -> Session:
    record = left or Record(session_id=tenures[-1].session_id, cwd=opening.cwd, entrypoint=opening.entrypoint)
    ghost = Session(claude, record, context.clock, context.windows)
    ghost.tenures, ghost.began, ghost.traced = tenures, tenures[0].since, True
    ghost.go("killed" if left else "vanished", watched=False)
    return ghost
