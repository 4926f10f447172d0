"""Say which rule applied to a target, on what evidence, and what the clock still waits for."""

import math
from dataclasses import replace

from subwatch.clock.rulings import MEANINGS, Ruling, Work
from subwatch.events import Ending, OpenCall, SessionSettled, SubagentCompleted, SubagentStarted
from subwatch.loop.follower import Follower
from subwatch.loop.loop import Loop
from subwatch.queries.matching import Match
from subwatch.views import Explanation


def explain(loop: Loop, match: Match) -> Explanation:
    """Where a plain wait would return an ending, this gives that one."""
    followers = [follower for each in reversed(match.session_ids) for follower in loop.followers_of(each)]
    if match.runs:
        run = match.runs[-1]
        found = _given(run) if isinstance(run, SubagentCompleted) else _explain_run(loop, followers, run)
        return replace(found, agent_id=run.agent_id, run=run.run)
    settled = next((each for each in reversed(match.results) if isinstance(each, SessionSettled)), None)
    if settled and not match.has_moved_on(settled):
        return _given(settled)
    session_id = match.session_ids[-1]
    if at_work := _explain_session(loop, followers):
        return at_work
    if any(process.activity.busy for process in match.live):
        return _unless_asking(loop, followers, _bare(session_id, "working", "the prompt to be written"))
    return _unless_asking(loop, followers, _bare(session_id, "unprompted", "a prompt" if match.live else None))


def _explain_run(loop: Loop, followers: list[Follower], started: SubagentStarted) -> Explanation:
    for follower in followers:
        if follower.stability and (run := follower.stability.runs.get(started.agent_id)):
            return _unless_asking(loop, [follower], _open(loop, run.work, run.ruling), started.agent_id)
    return _bare(started.session_id, "working", "its files to be read")


def _explain_session(loop: Loop, followers: list[Follower]) -> Explanation | None:
    for follower in followers:
        if follower.stability and follower.stability.stretches:
            stretch, ruling = follower.stability.stretches[-1]
            found = _open(loop, stretch, replace(ruling, due=math.inf) if ruling.in_progress else ruling)
        elif follower.stability and follower.stability.runs:
            found = _bare(follower.session_id, "subagents-running", "its subagents")
        else:
            continue
        last_lines = ((run, run.evidence[0]) for run, _ in follower.stability.runs.values() if run.evidence)
        runs = [replace(line, what=f"subagent {run.agent_id} has no verdict") for run, line in last_lines]
        return _unless_asking(loop, [follower], replace(found, evidence=(*found.evidence, *runs)))
    return None


def _unless_asking(
    loop: Loop, followers: list[Follower], found: Explanation, agent_id: str | None = None
) -> Explanation:
    """Whatever else work waits for, that a person is needed matters most."""
    if found.expected is not None:
        return found
    for follower in followers:
        for attendance in follower.roll.present:
            status, reason = attendance.reported
            if status != "blocked" or attendance.witness.gone or not follower.reading:
                continue
            calls = follower.reading.conversation.questions(attendance.witness)
            own = [call for call in calls if agent_id in (None, call.agent_id)]
            asked = _question(reason, next(iter(own or calls), None), loop.publisher.keeps_conversation)
            if own or agent_id is None:
                return replace(found, rule="blocked", meaning=MEANINGS["blocked"], waiting_for=f"a person{asked}")
            return replace(found, waiting_for=f"{found.waiting_for}; its session needs a person{asked}")
    return found


def _question(reason: str | None, call: OpenCall | None, keeps_conversation: bool) -> str:
    """As in ` (permission prompt: Bash, for subagent Migrate)`."""
    about = call.tool if call else None
    if call and call.agent_id:
        about = f"{about}, for subagent {(keeps_conversation and call.description) or call.agent_id}"
    words = ": ".join(filter(None, (reason, about)))
    return f" ({words})" if words else ""


def _given(ending: Ending) -> Explanation:
    """For work that has its verdict."""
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


def _open(loop: Loop, work: Work, ruling: Ruling) -> Explanation:
    """For work that has none yet."""
    found = replace(_bare(work.who.session_id, ruling.rule, ruling.waiting_for), evidence=work.evidence)
    if ruling.due == math.inf:
        return found
    return replace(found, expected=ruling.outcome, due_in=round(max(0.0, ruling.due - loop.clock.now()), 1))


def _bare(session_id: str, rule: str, waiting_for: str | None) -> Explanation:
    return Explanation(session_id=session_id, rule=rule, meaning=MEANINGS[rule], waiting_for=waiting_for)
