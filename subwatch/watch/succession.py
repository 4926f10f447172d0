"""Share a session's files out among the processes that have held it, so that none judges another's work."""

from collections.abc import Iterable

from subwatch.watch import family, homes
from subwatch.watch.session import Session
from subwatch.watch.tenure import Tenure


def trace(session: Session, others: Iterable[Session]) -> None:
    """Learn the ids that its process had before we saw it, and after, if it exited while we were away."""
    session.traced = True
    if not (home := homes.home_of(session.claude, session.record.session_id)):
        return
    theirs = [tenure for other in others if other is not session for tenure in other.tenures]
    unseen_exit = session.note is not None and session.presence.gone in ("exited", "vanished")
    resumed = any(tenure.session_id == home.session_id and tenure.since > session.began for tenure in theirs)
    found = family.tenures(home, session.began, later=unseen_exit and not resumed)
    # From where it went to the background, the ids are its heir's, if we know of that one.
    handed = {tenure.session_id for tenure in theirs if tenure.handed_over_at}
    own = [tenure.session_id for tenure in found].index(home.session_id)
    last = next((n for n, tenure in enumerate(found) if n >= own and tenure.session_id in handed), len(found))
    session.join_family([*_between(session, found[0]), *found[: last + 1]])


def _between(session: Session, later: Tenure) -> list[Tenure]:
    """If it was cleared more than once while we were away, its ids from the last that we knew up to that one."""
    known = session.note.record.session_id if session.note else None
    if known is None or known in (later.session_id, session.record.session_id):
        return []
    until = next((tenure.since for tenure in session.tenures if tenure.session_id == later.session_id), later.since)
    home = homes.home_of(session.claude, known)
    chain = family.tenures(home, session.began, later=True) if home else []
    found = [tenure for tenure in chain if tenure.since < until - session.windows.flush]
    for tenure in found:
        tenure.end_by(until + session.windows.flush)
    return found


def bound(session: Session, others: Iterable[Session]) -> None:
    """Its process is gone. What was written once a later one took the session up is not its work."""
    latest = session.work.clock.latest if session.work else 0
    for tenure in session.tenures:
        for theirs in (t for other in others for t in other.tenures if t.session_id == tenure.session_id):
            if theirs.since > max(tenure.since, latest):
                tenure.end_by(theirs.since)


def heir_of(session: Session, others: Iterable[Session], named: str | None) -> Session | None:
    """The process that went on with it in the background."""
    own = session.record.session_id
    for other in others:
        moved = any(tenure.session_id == own and tenure.handed_over_at for tenure in other.tenures)
        if other is not session and other.role != "recalled" and (moved or other.record.session_id == named):
            return other
    return None


def twins_of(session: Session, others: Iterable[Session]) -> list[Session]:
    """Other live processes on the same session, as after `claude --resume` in a second terminal."""
    own = session.record.session_id
    twins = [other for other in others if other is not session and other.record.session_id == own and other.is_there]
    # If it went unseen, one that began later is taken to have followed it.
    return [twin for twin in twins if twin.began < session.began or session.gone_at or not session.presence.gone]
