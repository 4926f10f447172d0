"""What is running now, as far as the evidence shows."""

from collections.abc import Iterator
from dataclasses import replace

from subwatch.events import SubagentCompleted, SubagentStarted, moment
from subwatch.signals import Terminal
from subwatch.views import SessionView, Snapshot, SubagentView
from subwatch.watch.loop import Loop
from subwatch.watch.session import Session


def snapshot(loop: Loop) -> Snapshot:
    wall, terminals = loop.context.clock.wall(), loop.terminals
    wrapped = {pid: terminals.board.with_foreground(t) for pid, t in terminals.current.items()} if terminals else {}
    views = []
    for session in sorted(loop.sessions, key=lambda session: session.began):
        if session.published and not session.presence.gone:
            around = terminals and terminals.around(session)
            views.append(_session(session, wrapped.pop(around.pid, None) if around else None, wall))
    return Snapshot(time=moment(wall), sessions=tuple(views), terminals=tuple(wrapped.values()))


def _session(session: Session, terminal: Terminal | None, wall: float) -> SessionView:
    status, reason = session.told or ("unknown", None)
    shown = {event.agent_id for event in session.story.stretch if isinstance(event, SubagentCompleted)}
    runs = [run for run in session.story.runs.values() if isinstance(run, SubagentStarted) or run.agent_id in shown]
    return SessionView(
        **session.stamp().who,
        status=status,
        reason=reason,
        status_since=moment(session.status_at) if session.status_at else None,
        subagents=tuple(_tree(session, sorted(runs, key=lambda run: (run.started_at, run.agent_id)), wall)),
        terminal=terminal,
    )


def _tree(session: Session, runs: list[SubagentStarted | SubagentCompleted], wall: float) -> Iterator[SubagentView]:
    """Each joins its parent if that began before it, so parents that name each other make no loop."""
    children: dict[str | None, list[SubagentView]] = {}
    waiting = {run.agent_id for run in runs}
    for run in reversed(runs):
        waiting.remove(run.agent_id)
        view = replace(_subagent(session, run, wall), children=tuple(reversed(children.pop(run.agent_id, []))))
        children.setdefault(run.parent_agent_id if run.parent_agent_id in waiting else None, []).append(view)
    return reversed(children.get(None, []))


def _subagent(session: Session, run: SubagentStarted | SubagentCompleted, wall: float) -> SubagentView:
    view = SubagentView(
        agent_id=run.agent_id,
        run=run.run,
        agent_type=run.agent_type,
        description=run.description,
        state="running",
        tool=None,
        elapsed=round(max(0.0, wall - run.started_at.timestamp()), 3),
        tokens=0,
        children=(),
    )
    if isinstance(run, SubagentCompleted):
        return replace(view, state=run.outcome, elapsed=run.duration, tokens=run.usage.total)
    found = session.work and session.work.clock.assess_run(
        run.agent_id, session.presence_for_clock(), session.stamp().now
    )
    return replace(view, state=found.state, tool=found.tool, tokens=found.tokens) if found else view
