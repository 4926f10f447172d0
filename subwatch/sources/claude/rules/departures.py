"""What a process left open as it went from this conversation. It may only have switched, and taken that along."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from subwatch.sources.claude.lines.evidence import Launch, Moved, Place
from subwatch.sources.claude.rules.ledger import Agent, Ledger
from subwatch.sources.claude.rules.presence import Presence, PresenceOf
from subwatch.sources.claude.rules.receipts import FLAG
from subwatch.sources.claude.rules.session_log import Break, Onward, SessionLog, SessionTurn

_JUST_AFTER = 1e-4


@dataclass(frozen=True, kw_only=True)
class Departure:
    log: SessionLog
    between: Break | None
    """None if no process has written since."""
    process: Presence
    last_line_at: float
    totals_at: float
    """When its totals were written, or earlier. Zero if it wrote none."""
    until: float
    """When the next process wrote here."""
    moved_to: Moved | None
    is_mid_turn: bool
    agents: dict[str, int]
    """The subagents that were at work, each with the index of its open run's first turn."""
    lived_on: tuple[str, ...]
    """Those of them that wrote after the totals."""
    tasks: tuple[str, ...]


class Handover(NamedTuple):
    """What a stretch leaves to the conversation that its process has switched to."""

    onward: Onward
    last_line_at: float
    standing: tuple[Launch, ...]
    since: float = math.inf
    """When the work began that goes on there. Infinity if none does."""
    lines: tuple[Place, Place] | None = None
    """The first and the last of that work, in the session's own transcript."""


class Departures:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._examined: set[Break] = set()

    def find(self, witnessed: PresenceOf) -> Iterator[Departure]:
        """Each that has yet to be looked into, oldest first. Deal with one before asking for the next."""
        for log in self._ledger.logs:
            came_at = -math.inf
            for between in list(log.breaks):
                if between not in self._examined:
                    self._examined.add(between)
                    turn = next((turn for turn in log.turns if turn.ended_by is between), None)
                    yield from self._departure(log, between, turn, came_at, witnessed)
                came_at = between.until
            yield from self._departure(log, None, log.current, came_at, witnessed)

    def go_on(self, departure: Departure, session_id: str, at: float) -> Handover | None:
        """It was a switch. With no stretch of the session's to wait for, what it hands over is known at once."""
        log = departure.log
        between = departure.between or log.add_break(max(at, log.worked_at + _JUST_AFTER), "orderly")
        self._examined.add(between)
        agents = [(self._ledger.agents[agent_id], first_turn) for agent_id, first_turn in departure.agents.items()]
        since = min((agent.turns[first_turn].first.at for agent, first_turn in agents), default=math.inf)
        between.onward = Onward(session_id, at, tuple(departure.agents), since, departure.is_mid_turn)
        for agent, first_turn in agents:
            self._ledger.let_go(agent, first_turn)
        if any(turn.ended_by is between for turn in log.turns):
            return None
        standing = tuple(task.launch for task in log.open_tasks.values() if task.launch.task in departure.tasks)
        return Handover(between.onward, departure.last_line_at, standing, since)

    def _departure(
        self, log: SessionLog, between: Break | None, turn: SessionTurn | None, came_at: float, witnessed: PresenceOf
    ) -> Iterator[Departure]:
        open_agents = self._ledger.open_in(log)
        last = turn or next((agent.turns[-1] for agent in open_agents), None) or log.last_settled
        if last is None or not (process := witnessed(last, log)).gone:
            return
        until = between.until if between else math.inf
        totals_at = between.exited_at if between else log.exited_at
        moved_to = between.moved_to if between else log.moved_to
        agents = self._at_work(open_agents, came_at, min(until, moved_to.place.at) if moved_to else until)
        tasks = [name for name, task in log.open_tasks.items() if _was_open(task.launch, task.is_old, came_at, until)]
        is_mid_turn = turn is not None and not turn.finished and bool(turn.calls or moved_to)
        if agents or tasks or is_mid_turn or (turn and (process.entered or moved_to)):
            last_turns = ((agent_id, self._ledger.agents[agent_id].turns[-1]) for agent_id in agents)
            yield Departure(
                log=log,
                between=between,
                process=process,
                last_line_at=between.since if between else log.worked_at,
                totals_at=totals_at,
                until=until,
                moved_to=moved_to,
                is_mid_turn=is_mid_turn,
                agents=agents,
                lived_on=tuple(name for name, its in last_turns if 0 < totals_at < its.last.at and not its.interrupted),
                tasks=tuple(tasks),
            )

    def _at_work(self, agents: Iterable[Agent], came_at: float, until: float) -> dict[str, int]:
        """Those whose last run from that time has no receipt here, and the parents that wait for them."""
        runs = {agent.id: run for agent in agents if (run := self._last_run(agent, came_at, until))}
        at_work = [agent_id for agent_id, (_, has_ended) in runs.items() if not has_ended]
        for agent_id in at_work:
            meta = self._ledger.agents[agent_id].meta
            if meta and meta.parent_agent_id in runs and meta.parent_agent_id not in at_work:
                at_work.append(meta.parent_agent_id)
        return {agent_id: runs[agent_id][0] for agent_id in at_work}

    def _last_run(self, agent: Agent, came_at: float, until: float) -> tuple[int, bool] | None:
        """The first turn of the last run that began between those times, and whether the CLI has said that it ended."""
        began = [index for index, turn in enumerate(agent.turns) if came_at <= turn.first.at < until]
        if not began:
            return None
        first = last = began[-1]
        while first > began[0] and not (agent.turns[first - 1].finished or self._has_ended(agent, first - 1)):
            first -= 1
        return first, self._has_ended(agent, last)

    def _has_ended(self, agent: Agent, index: int) -> bool:
        receipts = (heard.receipt for heard in self._ledger.receipts_for(agent, index))
        return any(each.kind != FLAG and each.status not in ("waiting", "lost") for each in receipts)


def _was_open(launch: Launch, is_old: bool, came_at: float, until: float) -> bool:
    return launch.place.at < until and (is_old or launch.place.at >= came_at)
