"""Describe a job as the `Run` or `Stretch` that the clock is shown."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from subwatch.clock.rulings import NEVER, Run, Stretch, Who
from subwatch.events import OpenCall, Pending, Tally
from subwatch.sources.codex.lines import Meta
from subwatch.sources.codex.rules import Job, Prospect
from subwatch.sources.codex.turns import Shell, Turn
from subwatch.spending import Spending


def as_run(job: Job, prospect: Prospect, who: Who, *, tool_use_id: str | None, transcript: str | None) -> Run:
    [turn] = job.turns
    meta = job.meta
    return Run(
        **_in_common(job, prospect, who),
        spending=turn.meter.spending,
        denials=turn.denials,
        agent_id=meta.id,
        number=turn.number,
        name_in_ids=turn.id,
        seen=turn.seen,
        is_answered=turn.end is not None,
        agent_type=meta.agent_type,
        description=_description(meta, turn),
        parent_agent_id=None if meta.parent_id == meta.session_id else meta.parent_id,
        tool_use_id=tool_use_id,
        transcript=transcript,
    )


def as_stretch(job: Job, prospect: Prospect, who: Who, pending: Iterable[Shell]) -> Stretch:
    ended = [child for child in job.children if child.has_verdict]
    spending = Spending()
    denials = 0
    for turn in (*job.turns, *(child.turn for child in ended)):
        spending = spending.plus(turn.meter.spending)
        denials += turn.denials
    return Stretch(
        **_in_common(job, prospect, who),
        spending=spending,
        denials=denials,
        first_line=f"{job.meta.id}:{job.turns[0].id}",
        last_line=f"{job.meta.id}:{job.turns[-1].id}",
        position=job.turns[0].number,
        followed_at=job.followed_at,
        subagents=Tally(**Counter(str(child.prospect.ruling.outcome) for child in ended)),
        pending=tuple(Pending(kind="shell", id=shell.id, description=shell.command) for shell in pending),
    )


def open_calls(meta: Meta, turn: Turn) -> tuple[OpenCall, ...]:
    is_subagent = meta.role == "subagent"
    return tuple(
        OpenCall(
            id=call.id,
            agent_id=meta.id if is_subagent else None,
            description=_description(meta, turn) if is_subagent else None,
            tool=call.tool,
            input=call.input,
        )
        for call in turn.calls.values()
    )


def _in_common(job: Job, prospect: Prospect, who: Who) -> dict[str, Any]:
    first = job.turns[0]
    last = job.turns[-1]
    ended_at = last.at if prospect.ended_at == NEVER else prospect.ended_at
    if prospect.ruling.cause == "died" and job.died_at:
        ended_at = max(ended_at, job.died_at)
    latest_first = job.turns[::-1]
    return {
        "who": who,
        "started_at": first.started_at,
        "ended_at": ended_at,
        "goes_on": prospect.ended_at == NEVER or bool(prospect.shells),
        "evidence": prospect.evidence,
        "prompt": first.prompt,
        "calls": open_calls(job.meta, last),
        "last_text": _first(turn.last_text for turn in latest_first),
        "model": _first(turn.model for turn in latest_first),
        "context_tokens": _first(turn.meter.last_request for turn in latest_first),
        "branch": job.meta.branch,
    }


def _first(values: Iterable[object]) -> object:
    return next(filter(None, values), None)


def _description(meta: Meta, turn: Turn) -> str | None:
    """Under the newer protocol a task is encrypted, and only its name can be read."""
    return meta.agent_path or turn.prompt
