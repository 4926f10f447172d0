"""Say which rule applied to a target, on what evidence, and what the clock still waits for."""

from dataclasses import replace

from subwatch.events import Citation, Ending, SessionSettled, SubagentCompleted
from subwatch.loop.follower import Follower
from subwatch.loop.loop import Loop
from subwatch.queries.conditions import has_moved_on
from subwatch.queries.targets import Match
from subwatch.sources.claude.rules import MEANINGS, Assessment
from subwatch.views import Explanation


def explain(loop: Loop, match: Match) -> Explanation:
    """Where a plain wait would return an ending, this gives that one."""
    now, index = loop.clock.now(), loop.publisher.index
    followers = list(filter(None, map(loop.followers.get, match.live)))
    if run := match.runs[-1] if match.runs else None:
        if isinstance(run, SubagentCompleted):
            return replace(_given(run), agent_id=run.agent_id, run=run.run)
        assessed = (each.judge.assess_run(run.agent_id, each.presence, now) for each in followers if each.judge)
        found = _open(run.session_id, next(filter(None, assessed), None), "working", "its files to be read")
        return replace(found, agent_id=run.agent_id, run=run.run)
    settled = next((each for each in reversed(match.results) if isinstance(each, SessionSettled)), None)
    if settled and not any(has_moved_on(process, settled, index) for process in match.live):
        return _given(settled)
    for follower in followers:
        if assessment := follower.judge and follower.judge.assess_session(follower.presence, now):
            found = _open(follower.process.session_ids[-1], assessment, "working", None)
            return replace(found, evidence=(*found.evidence, *_status(follower)))
    session_id = match.processes[-1].session_ids[-1] if match.processes else match.results[-1].session_id
    if busy := [each for each in followers if index.of(each.process).activity.busy]:
        return replace(_open(session_id, None, "working", "the prompt to be written"), evidence=_status(busy[-1]))
    found = _open(session_id, None, "unprompted", "a prompt" if followers else None)
    return replace(found, evidence=_status(followers[-1]) if followers else ())


def _status(follower: Follower) -> tuple[Citation, ...]:
    path = follower.process.record_path
    return (Citation(f"the status is {follower.presence.status or 'not stated'}", path),) if path else ()


def _given(ending: Ending) -> Explanation:
    return Explanation(
        session_id=ending.session_id,
        outcome=ending.outcome,
        cause=ending.cause,
        error=ending.error,
        confirmed=ending.confirmed,
        rule=ending.rule,
        meaning=MEANINGS.get(ending.rule, ""),
        evidence=ending.evidence,
    )


def _open(session_id: str, assessment: Assessment | None, rule: str, waiting_for: str | None) -> Explanation:
    """`rule` and `waiting_for` serve where the clock has nothing to assess."""
    if assessment is None:
        return Explanation(session_id=session_id, rule=rule, meaning=MEANINGS[rule], waiting_for=waiting_for)
    return Explanation(
        session_id=session_id,
        rule=assessment.rule,
        meaning=MEANINGS[assessment.rule],
        waiting_for=assessment.waiting_for,
        expected=assessment.expected,
        due_in=assessment.due_in,
        evidence=assessment.evidence,
    )
