"""Say which rule applied to a target, on what evidence, and what the clock still waits for."""

from dataclasses import replace

from subwatch.clock import MEANINGS, Assessment
from subwatch.events import Citation, Ending, SubagentCompleted
from subwatch.views import Explanation
from subwatch.watch.loop import Loop
from subwatch.watch.session import Session
from subwatch.watch.targets import Match


def explain(loop: Loop, match: Match) -> Explanation:
    session = next((s for s in match.live if s.is_busy), match.sessions[-1])
    work, now = session.work, loop.context.clock.now()
    if isinstance(match.run, SubagentCompleted):
        return replace(_given(match.run), agent_id=match.run.agent_id, run=match.run.run)
    presence = session.presence_for_clock()
    if match.run and work and (found := work.clock.assess_run(match.run.agent_id, presence, now)):
        return replace(_open(session, found), agent_id=match.run.agent_id)
    if work and (found := work.clock.assess_session(presence, now)):
        return _open(session, replace(found, evidence=found.evidence + _status(session)))
    if session.story.settled:
        return _given(session.story.settled)
    unprompted = Assessment(
        rule="unprompted", waiting_for="a prompt", expected=None, due_in=None, evidence=_status(session)
    )
    return _open(session, unprompted)


def _status(session: Session) -> tuple[Citation, ...]:
    path = session.stamp().record
    return (Citation(f"the status is {session.presence.status or 'not stated'}", path),) if path else ()


def _given(ending: Ending) -> Explanation:
    return Explanation(
        session_id=ending.session_id,
        agent_id=None,
        run=None,
        outcome=ending.outcome,
        confirmed=ending.confirmed,
        rule=ending.rule,
        meaning=MEANINGS.get(ending.rule, ""),
        waiting_for=None,
        expected=None,
        due_in=None,
        evidence=ending.evidence,
    )


def _open(session: Session, found: Assessment) -> Explanation:
    return Explanation(
        session_id=session.record.session_id,
        agent_id=None,
        run=found.run,
        outcome=None,
        confirmed=None,
        rule=found.rule,
        meaning=MEANINGS[found.rule],
        waiting_for=found.waiting_for,
        expected=found.expected,
        due_in=found.due_in,
        evidence=found.evidence,
    )
