"""What is running on every machine, as each daemon last reported it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta

from subwatch.events import SessionSettled, SubagentStarted, moment
from subwatch.fleet.daemons import Daemon, Daemons
from subwatch.fleet.layout import DaemonReport, StreamEntry
from subwatch.fleet.reader import StreamReader
from subwatch.fleet.replay import RemoteProcess, Replay, fields_of
from subwatch.views import MachineView, SessionView, Snapshot, SubagentView

_REASONS = {"stopped": "its daemon has stopped", "silent": "its daemon is silent"}


async def snapshot(reader: StreamReader, *, patient: bool) -> Snapshot:
    daemons = Daemons(reader)
    end = (await reader.extent(patient=patient)).end
    # A daemon from before 0.3.0 makes no report, so its sessions are rebuilt from the latest entries.
    recent = await reader.recent(end.position, patient=patient)
    unreported = {entry.machine for entry in recent if not entry.has_reporting_daemon}
    entries = [entry for entry in recent if entry.machine in unreported and reader.event_of(entry)]
    daemons.note(entries)
    await daemons.refresh(patient=patient)

    found = [
        (daemon, _brought_up_to_date(session.view, daemon.report, daemons.now))
        for daemon in daemons.by_id.values()
        if daemon.report
        for session in daemon.report.sessions
    ]
    found += _from_events(entries, daemons)
    # One process can be in two reports: two daemons watch its folder, or a new one has replaced one that died.
    views: dict[tuple[str, int | None], SessionView] = {}
    heard = {view.session_id for daemon, view in found if daemons.state(daemon) == "running"}
    for daemon, view in sorted(found, key=lambda pair: pair[0].machine):
        if daemons.state(daemon) == "running":
            views.setdefault((view.session_id, view.pid), view)
        elif view.session_id not in heard:
            views.setdefault((view.session_id, view.pid), _unknown(view, daemon, daemons))
    machines = tuple(_machines(daemons))
    return Snapshot(time=moment(daemons.now), sessions=tuple(views.values()), terminals=(), machines=machines)


def _machines(daemons: Daemons) -> Iterator[MachineView]:
    """Of the daemons that have had one name, the one that was heard last speaks for it."""
    latest = {daemon.machine: daemon for daemon in sorted(daemons.by_id.values(), key=lambda each: each.heard_at)}
    for machine, daemon in sorted(latest.items()):
        yield MachineView(machine=machine, daemon=daemons.state(daemon), heard_at=moment(daemon.heard_at))


def _unknown(view: SessionView, daemon: Daemon, daemons: Daemons) -> SessionView:
    reason = _REASONS[daemons.state(daemon)]
    since = moment(daemon.heard_at)
    return replace(
        view,
        status="unknown",
        reason=reason,
        status_since=since,
        tool=None,
        call=None,
        calls=(),
        pending=(),
        subagents=(),
    )


def _brought_up_to_date(view: SessionView, report: DaemonReport, now: float) -> SessionView:
    since = view.status_since and view.status_since + timedelta(seconds=report.offset)
    return replace(view, status_since=since, subagents=_aged(view.subagents, max(0.0, now - report.at)))


def _aged(subagents: Sequence[SubagentView], seconds: float) -> tuple[SubagentView, ...]:
    def aged(agent: SubagentView) -> SubagentView:
        is_open = agent.state in ("running", "waiting", "answered", "stalled")
        elapsed = round(agent.elapsed + seconds, 3) if is_open else agent.elapsed
        return replace(agent, elapsed=elapsed, children=_aged(agent.children, seconds))

    return tuple(map(aged, subagents))


def _from_events(entries: list[StreamEntry], daemons: Daemons) -> Iterator[tuple[Daemon, SessionView]]:
    replay = Replay({entry.id: entry for entry in entries}.values(), (), daemons, None)
    for process in replay.processes:
        daemon = replay.daemon_of(process)
        if process.is_live and daemon.beat is None:
            yield daemon, _view_of(process, replay, daemons.now)


def _view_of(process: RemoteProcess, replay: Replay, now: float) -> SessionView:
    status = process.results.status
    session = replay.index.session(process.who.session_id)
    settled = (each for each in reversed(replay.results.values()) if isinstance(each, SessionSettled))
    return SessionView(
        **fields_of(process.who),  # type: ignore[arg-type]
        status=status.status if status else "unknown",
        reason=status.reason if status else None,
        status_since=status.time if status else None,
        calls=process.results.blocked.calls if process.results.blocked else (),
        last=next((each for each in settled if each.session_id in process.visited), None),
        subagents=tuple(_running(run, now) for run in (session.running.values() if session else ())),
        terminal=None,
    )


def _running(run: SubagentStarted, now: float) -> SubagentView:
    return SubagentView(
        agent_id=run.agent_id,
        run=run.run,
        agent_type=run.agent_type,
        description=run.description,
        state="running",
        tool=None,
        elapsed=round(max(0.0, now - run.started_at.timestamp()), 3),
        tokens=0,
        children=(),
    )
