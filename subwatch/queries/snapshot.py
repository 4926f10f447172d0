"""What is running now, as far as the evidence shows."""

from collections.abc import Iterator
from dataclasses import replace

from subwatch.events import SubagentCompleted, moment
from subwatch.loop.follower import Follower
from subwatch.loop.loop import Loop
from subwatch.results.index import Run
from subwatch.signals import Terminal
from subwatch.views import SessionView, Snapshot, SubagentView


def snapshot(loop: Loop) -> Snapshot:
    terminals = loop.terminals
    wrapped = {pid: terminals.board.with_foreground(t) for pid, t in terminals.current.items()} if terminals else {}
    views = []
    for process in sorted(loop.followers, key=lambda process: process.began):
        if loop.publisher.is_announced(process) and not process.is_gone:
            around = terminals and terminals.around(process)
            views.append(_session(loop, loop.followers[process], wrapped.pop(around.pid, None) if around else None))
    return Snapshot(time=moment(loop.clock.wall()), sessions=tuple(views), terminals=tuple(wrapped.values()))


def _session(loop: Loop, follower: Follower, terminal: Terminal | None) -> SessionView:
    index, judge = loop.publisher.index, follower.judge
    results = index.of(follower.process)
    status, reason = follower.status.reported or ("unknown", None)
    finished = {event.agent_id: event for event in results.stretch if isinstance(event, SubagentCompleted)}
    runs: list[Run] = sorted((finished | results.running).values(), key=lambda run: (run.started_at, run.agent_id))
    view = SessionView(
        **follower.stamp().who,
        status=status,
        reason=reason,
        status_since=moment(follower.status.since) if follower.status.since else None,
        tool=judge.tool if judge else None,
        calls=results.blocked.calls if results.blocked else (),
        pending=judge.pending(follower.presence) if judge else (),
        last=index.last_settled(follower.process),
        subagents=tuple(_tree(loop, follower, runs)),
        terminal=terminal,
    )
    if loop.publisher.keeps_conversation:
        return view
    return replace(view, pending=tuple(replace(work, description=None) for work in view.pending))


def _tree(loop: Loop, follower: Follower, runs: list[Run]) -> Iterator[SubagentView]:
    """Each joins its parent if that began before it, so parents that name each other make no loop."""
    children: dict[str | None, list[SubagentView]] = {}
    waiting = {run.agent_id for run in runs}
    for run in reversed(runs):
        waiting.remove(run.agent_id)
        view = replace(_subagent(loop, follower, run), children=tuple(reversed(children.pop(run.agent_id, []))))
        children.setdefault(run.parent_agent_id if run.parent_agent_id in waiting else None, []).append(view)
    return reversed(children.get(None, []))


def _subagent(loop: Loop, follower: Follower, run: Run) -> SubagentView:
    view = SubagentView(
        agent_id=run.agent_id,
        run=run.run,
        agent_type=run.agent_type,
        description=run.description,
        state="running",
        tool=None,
        elapsed=round(max(0.0, loop.clock.wall() - run.started_at.timestamp()), 3),
        tokens=0,
        children=(),
    )
    if isinstance(run, SubagentCompleted):
        return replace(view, state=run.outcome, elapsed=run.duration, tokens=run.usage.total)
    if found := follower.judge and follower.judge.assess_run(run.agent_id, follower.presence, loop.clock.now()):
        return replace(view, state=found.state, tool=found.tool, tokens=found.tokens)
    return view
