"""Which subagents were at work when a process left? The ledger may hold their earlier and later runs too."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from subwatch.sources.claude.rules.breaks import Span
from subwatch.sources.claude.rules.ledger import Agent, Ledger
from subwatch.sources.claude.rules.receipts import FLAG
from subwatch.sources.claude.rules.session_log import SessionLog
from subwatch.sources.claude.rules.turn import Turn


class OpenRun(NamedTuple):
    agent: Agent
    first_index: int
    """Of its first turn, among the agent's."""
    last_turn: Turn
    has_receipt: bool

    @property
    def first_turn(self) -> Turn:
        return self.agent.turns[self.first_index]


class OpenRuns:
    def __init__(self, ledger: Ledger, log: SessionLog, stay: Span, heard_by: float) -> None:
        """The process's runs began within its `stay`. A receipt from after `heard_by` came when it had left."""
        self._ledger = ledger
        self._log = log
        self._stay = stay
        self._heard_by = heard_by

    def among(self, agents: Iterable[Agent]) -> list[OpenRun]:
        """Those whose last run has no receipt, and the parents that wait for them."""
        last_runs = {agent.id: run for agent in agents if (run := self._last_run(agent))}
        at_work = [agent_id for agent_id, run in last_runs.items() if not run.has_receipt]
        for agent_id in at_work:  # It grows, since a parent may have a parent.
            meta = last_runs[agent_id].agent.meta
            if meta and meta.parent_agent_id in last_runs and meta.parent_agent_id not in at_work:
                at_work.append(meta.parent_agent_id)
        return [last_runs[agent_id] for agent_id in at_work]

    def _last_run(self, agent: Agent) -> OpenRun | None:
        stay = self._stay
        own = (pair for pair in enumerate(agent.turns) if self._log.may_be_by(pair[1].first.entrypoint))
        began = [index for index, turn in own if stay.since <= turn.first.at < stay.until]
        if not began:
            return None
        first = began[-1]
        while first > began[0] and not (agent.turns[first - 1].finished or self._has_receipt(agent, first - 1)):
            first -= 1  # A message in mid-work begins a turn, but no run.
        return OpenRun(agent, first, agent.turns[began[-1]], self._has_receipt(agent, began[-1]))

    def _has_receipt(self, agent: Agent, index: int) -> bool:
        for heard in self._ledger.receipts_for(agent, index):
            receipt = heard.receipt
            is_ending = receipt.kind != FLAG and receipt.status not in ("waiting", "lost")
            came_later = self._heard_by < heard.at < math.inf and receipt.status != "exited"
            if is_ending and not came_later:
                return True
        return False
