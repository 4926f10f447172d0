"""Say which rule applied to a target, on what evidence, and what the clock still waits for."""

from dataclasses import replace

from subwatch.clock.rules import MEANINGS, NEVER, Ruling
from subwatch.clock.runs import cite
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
    if match.run and work and (agent := work.clock.ledger.open.get(match.run.agent_id)):
        run, ruling = work.clock.runs.assess(agent, session.presence_for_clock())
        return replace(_open(session, ruling, cite(run), now), agent_id=agent.id, run=agent.run)
    if work and (assessed := work.clock.stretches.assess(session.presence_for_clock())):
        stretch, ruling = assessed
        runs = [
            agent.turns[-1].last.cite(f"subagent {agent.id} has no verdict")
            for agent in work.clock.ledger.open.values()
        ]
        tasks = [task.place.cite(f"launch of {task.kind} {task.task}") for task in stretch.running]
        return _open(session, ruling, (stretch.turn.cite(), *runs, *tasks, *_status(session)), now)
    if session.story.settled:
        return _given(session.story.settled)
    return _open(session, Ruling("unprompted", "a prompt"), _status(session), now)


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


def _open(session: Session, ruling: Ruling, evidence: tuple[Citation, ...], now: float) -> Explanation:
    in_view = ruling.due < NEVER and ruling.rule != "shell-running"
    return Explanation(
        session_id=session.record.session_id,
        agent_id=None,
        run=None,
        outcome=None,
        confirmed=None,
        rule=ruling.rule,
        meaning=MEANINGS[ruling.rule],
        waiting_for=ruling.waiting_for,
        expected=ruling.outcome if in_view else None,
        due_in=round(max(0.0, ruling.due - now), 1) if in_view else None,
        evidence=evidence,
    )
