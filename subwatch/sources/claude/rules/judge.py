"""The way into the rules: one judgement of a conversation's ledger."""

import math
from collections.abc import Generator, Hashable, Iterable, Iterator

from subwatch.clock.stability import StabilityClock
from subwatch.clock.windows import Windows
from subwatch.events import OpenCall
from subwatch.sources.claude.rules.common import as_open_call
from subwatch.sources.claude.rules.departures import Departure, Departures, Handover
from subwatch.sources.claude.rules.ledger import Ledger
from subwatch.sources.claude.rules.presence import PresenceOf, Presences
from subwatch.sources.claude.rules.reconcile import heed_witnesses, question_exits
from subwatch.sources.claude.rules.runs import Runs
from subwatch.sources.claude.rules.session_log import SessionLog
from subwatch.sources.claude.rules.stretches import Stretches


class Judge:
    def __init__(self, ledger: Ledger, windows: Windows) -> None:
        self._departures = Departures(ledger)
        self._ledger = ledger
        self._windows = windows
        self._runs = Runs(ledger, windows)
        self._stretches: dict[SessionLog, Stretches] = {}
        self._handovers: list[Handover] = []
        self._processes: object = None

    def find_departures(self, witnessed: PresenceOf) -> Iterator[Departure]:
        """Each that has yet to be looked into, oldest first. Deal with one before asking for the next."""
        heed_witnesses(self._ledger, witnessed)
        return self._departures.find(witnessed)

    def record_switch(self, departure: Departure, session_id: str, at: float) -> None:
        """That departure was a switch to this other conversation."""
        if handover := self._departures.record_switch(departure, session_id, at):
            self._handovers.append(handover)

    def judge(
        self, witnessed: PresenceOf, witnesses_state: Hashable, clock: StabilityClock
    ) -> Generator[None, None, list[Handover]]:
        """Put the runs and then the stretches before the clock. Returns what has gone on in other conversations."""
        ledger = self._ledger
        handovers = self._handovers
        self._handovers = []
        clock.drop_runs([agent_id for agent_id in clock.runs if agent_id not in ledger.open])
        presences = Presences(ledger, witnessed, self._windows, clock.now, clock.wall)
        heed_witnesses(ledger, witnessed)
        if clock.has_looked:
            question_exits(ledger, witnessed)
        processes = witnesses_state, [(len(log.breaks), log.mixed[-1:], log.totals) for log in ledger.logs]
        yield from self._runs.judge(presences, clock, processes_changed=processes != self._processes)
        self._processes = processes
        for log in ledger.logs:
            if log not in self._stretches:
                self._stretches[log] = Stretches(ledger, log, self._runs, self._windows)
            handovers += yield from self._stretches[log].judge(presences, clock)
        clock.look_again(presences.look_again)
        return handovers

    def judge_backlog(self, agent_ids: Iterable[str], witnessed: PresenceOf, clock: StabilityClock) -> None:
        self._runs.judge_proved(
            agent_ids, Presences(self._ledger, witnessed, self._windows, clock.now, clock.wall), clock
        )

    def announce(self, agent_ids: Iterable[str], witnessed: PresenceOf, clock: StabilityClock) -> None:
        self._runs.announce(agent_ids, Presences(self._ledger, witnessed, self._windows, clock.now, clock.wall), clock)

    def is_routine(self, agent_id: str, path: str) -> bool:
        """Is it the transcript of a run with no receipt? Then no line in it can bring a verdict at once."""
        agent = self._ledger.open.get(agent_id)
        return agent is not None and agent.transcript == path and not self._ledger.receipts_about(agent)

    def questions(self, entrypoint: str | None, asked_at: float | None) -> tuple[OpenCall, ...]:
        """The likeliest first. A call that is only waiting for its subagent is left out.

        Questions are put in the order of their calls. A call from well before the asking began is more likely a tool
        at work, though a slow hook can hold a question up.
        """
        too_early = asked_at - self._windows.last_lines if asked_at else -math.inf
        logs = [log for log in self._ledger.logs if log.may_be_by(entrypoint)]
        agents = [agent for log in logs for agent in self._ledger.open_in(log)]
        delegated = {agent.meta.tool_use_id for agent in agents if agent.meta}
        own = [(call.at, as_open_call(call)) for log in logs if log.current for call in log.current.calls.values()]
        of_agents = [
            (call.at, as_open_call(call, agent.id, agent.meta.description if agent.meta else None))
            for agent in agents
            for call in agent.turns[-1].calls.values()
        ]
        ordered = sorted([*own, *of_agents], key=lambda found: (found[0] < too_early, found[0]))
        return tuple(call for _, call in ordered if call.id not in delegated)
