"""What is running now, as far as the evidence shows."""

import asyncio
import functools
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import replace
from typing import Any

from subwatch.clock.rulings import Run, Stretch, Work
from subwatch.clock.stability import StabilityClock
from subwatch.events import Pending, SessionSettled, SubagentCompleted, moment
from subwatch.loop.attendance import Witnessed
from subwatch.loop.folder import Folder
from subwatch.loop.loop import Loop
from subwatch.results.index import RunEvent, SessionResults
from subwatch.results.publisher import Published
from subwatch.signals import Status
from subwatch.spending import Spending
from subwatch.text import start_of
from subwatch.views import SessionView, Snapshot, SubagentView

INTERVAL = 0.4
"""The least time between two of `snapshots`."""


def snapshot(loop: Loop) -> Snapshot:
    """A terminal with a session inside is shown on that session. The others are listed apart."""
    terminals = loop.terminals
    unclaimed = {pid: terminals.board.with_foreground(t) for pid, t in terminals.current.items()} if terminals else {}
    live = [(folder, each) for folder in loop.folders for each in folder.attendances.values() if not each.has_gone]
    views = []
    for folder, attendance in sorted(live, key=lambda pair: pair[1].witness.began):
        if view := session_view(loop, folder, attendance):
            around = folder.source.terminal_of(attendance.witness, terminals.running) if terminals else None
            views.append(replace(view, terminal=unclaimed.pop(around.pid, None)) if around else view)
    return Snapshot(time=moment(loop.clock.wall()), sessions=tuple(views), terminals=tuple(unclaimed.values()))


async def snapshots(loop: Loop, first: Callable[[], Awaitable[Snapshot]]) -> AsyncIterator[Snapshot]:
    """Each is made when it is asked for, so a slow reader gets the latest, and nothing runs while nothing changes."""
    changed = asyncio.Event()
    rested = asyncio.Event()

    def hear(published: Published) -> None:
        if published or loop.failure or loop.terminals:
            changed.set()
        if loop.failure:
            rested.set()

    with loop.publisher.listening(hear):
        shown = await first()
        yield shown
        try:
            while not loop.failure:
                made_at = loop.clock.now()
                await changed.wait()
                if loop.clock.now() < made_at + INTERVAL and not loop.failure:
                    rested.clear()
                    loop.reminders.set(rested.set, made_at + INTERVAL)
                    loop.wake()
                    await rested.wait()
                changed.clear()
                if not loop.failure and _differ(latest := snapshot(loop), shown):
                    shown = latest
                    yield shown
        finally:
            loop.reminders.set(rested.set, math.inf)
    if loop.publisher.failure:
        raise loop.publisher.failure


def _differ(one: Snapshot, other: Snapshot) -> bool:
    return (one.sessions, one.terminals) != (other.sessions, other.terminals)


def session_view(loop: Loop, folder: Folder, attendance: Witnessed) -> SessionView | None:
    """It shows the open stretch, or else the last. None if the session is unread, or its events are not sent."""
    witness = attendance.witness
    publisher = loop.publisher
    follower = folder.followers.get(witness.session_id)
    session = publisher.index.session(witness.session_id)
    process = publisher.index.process(witness.id)
    if not (follower and follower.reading and session and process and publisher.sends(witness.session_id)):
        return None
    stability = follower.reading.stability
    last = _last_settled(loop, attendance)
    stretch = next((work for work, _ in stability.stretches if work.who.witness_id == witness.id), None)
    shown = stretch or (session.recent_work.get(last.id) if last else None)
    open_runs = (run.spending for run, _ in stability.runs.values()) if stretch else ()
    work = _work(loop, shown, functools.reduce(Spending.plus, open_runs, shown.spending)) if shown else {}
    pending = _pending(witness.sighting.status, stability, stretch, shown)
    if not publisher.keeps_conversation:
        pending = tuple(replace(each, description=None) for each in pending)
    status, reason = attendance.reported
    return SessionView(
        **follower.reading.conversation.who(witness).fields(loop.keys.key_of(witness.session_id)) | work,
        machine=publisher.machine,
        status=status,
        reason=reason,
        status_since=moment(attendance.status.since) if attendance.status.since else None,
        tool=stretch.calls[0].tool if stretch and stretch.calls else None,
        calls=process.blocked.calls if process.blocked else (),
        pending=pending,
        last=last,
        subagents=tuple(_tree(loop, session, stability)),
        terminal=None,
    )


def _pending(
    status: Status | None, stability: StabilityClock, stretch: Stretch | None, shown: Work | None
) -> tuple[Pending, ...]:
    """The work that holds an open stretch's answer, or else the standing work that the last stretch left."""
    pending: tuple[Pending, ...] = ()
    if stretch:
        pending = stretch.pending if stability.is_answered else ()
    elif isinstance(shown, Stretch) and status != "idle":  # If it is idle, that work may have ended since.
        pending = shown.pending
    if status == "background" and not pending:
        return (Pending(kind="shell"),)  # It was started in another conversation, or by an earlier stretch.
    return pending


def _last_settled(loop: Loop, attendance: Witnessed) -> SessionSettled | None:
    """The last ending in a conversation that this process has been in."""
    for visit in reversed(attendance.witness.visits):
        session = loop.publisher.index.session(visit.session_id)
        if session and session.last_settled:
            return session.last_settled
    return None


def _work(loop: Loop, work: Work, spending: Spending) -> dict[str, Any]:
    """The fields of a `WorkView`."""
    call = work.calls[0] if work.calls else None
    fields: dict[str, Any] = {
        "call": call,
        "model": work.model,
        "usage": spending.usage,
        "estimated_cost_usd": spending.cost_usd,
        "context_tokens": work.context_tokens,
        "branch": work.branch,
    }
    if loop.publisher.keeps_conversation:
        return fields | {"prompt": work.prompt, "last_text": start_of(work.last_text)}
    return fields | {"call": call and replace(call, description=None, input=None)}


def _tree(loop: Loop, session: SessionResults, stability: StabilityClock) -> Iterator[SubagentView]:
    """Each joins its parent if that began before it, so parents that name each other make no loop."""
    finished = {event.agent_id: event for event in session.recent if isinstance(event, SubagentCompleted)}
    runs: list[RunEvent] = sorted((finished | session.running).values(), key=lambda run: (run.started_at, run.agent_id))
    children: dict[str | None, list[SubagentView]] = {}
    earlier = {run.agent_id for run in runs}
    for run in reversed(runs):
        earlier.remove(run.agent_id)
        view = _subagent(loop, session, stability, run, tuple(reversed(children.pop(run.agent_id, []))))
        children.setdefault(run.parent_agent_id if run.parent_agent_id in earlier else None, []).append(view)
    return reversed(children.get(None, []))


def _subagent(
    loop: Loop, session: SessionResults, stability: StabilityClock, event: RunEvent, children: tuple[SubagentView, ...]
) -> SubagentView:
    state: Any = "running"
    elapsed = round(max(0.0, loop.clock.wall() - event.started_at.timestamp()), 3)
    work = session.recent_work.get(event.id)
    if isinstance(event, SubagentCompleted):
        state = event.outcome
        elapsed = event.duration
    elif open_run := stability.runs.get(event.agent_id):
        work = open_run.work
        state = _state(loop, stability, open_run.work, open_run.ruling.rule)
    fields = _work(loop, work, work.spending) if work else {}
    if isinstance(event, SubagentCompleted):
        fields["call"] = None
    return SubagentView(
        **fields,
        agent_id=event.agent_id,
        run=event.run,
        agent_type=event.agent_type,
        description=event.description,
        state=state,
        tool=fields["call"].tool if fields.get("call") else None,
        elapsed=elapsed,
        tokens=work.spending.usage.total if work else 0,
        children=children,
    )


def _state(loop: Loop, stability: StabilityClock, run: Run, rule: str) -> str:
    if rule == "held":
        return "waiting"
    if run.is_answered:
        return "answered"
    is_still_quiet = run.seen + loop.windows.stall <= loop.clock.now()
    return "stalled" if run.agent_id in stability.stalled and is_still_quiet else "running"
