"""Which of the journal's events a reader has asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from subwatch.queries.naming import SHORTEST_PREFIX, Label, Name

Stored = Mapping[str, Any]
"""An event's JSON, as it was stored."""


class TargetFilter:
    """Picks out the events of a session or a subagent. Show it every event in order: it learns from them who is meant.

    Its text is read as for a wait. But a wait must choose one session, and this takes every session that fits.
    """

    def __init__(self, text: str, *, shortest_prefix: int = SHORTEST_PREFIX) -> None:
        self.text = text
        self.seen = False
        """It has covered an event."""
        self._name = Name(text, shortest_prefix=shortest_prefix)
        self._agent_id = text
        self._processes: set[tuple[str | None, int | None]] = set()
        """Its sessions' live processes, by machine and pid. It follows them through a `/clear` or a new name."""

    def covers(self, event: Stored) -> bool:
        is_of_its_subagent = self._follow_subagent(event)
        is_of_its_session = self._follow_session(event)
        is_covered = is_of_its_subagent or is_of_its_session
        self.seen |= is_covered
        return is_covered

    def _follow_subagent(self, event: Stored) -> bool:
        if event.get("tool_use_id") == self.text:
            self._agent_id = event["agent_id"]
        return event.get("agent_id") == self._agent_id

    def _follow_session(self, event: Stored) -> bool:
        process = (event.get("machine"), event.get("pid"))
        if event["type"] == "session.started":
            self._processes.discard(process)  # A pid can be used again.
        is_meant = process in self._processes or self._names_session(event)
        if event["type"] == "session.ended":
            self._processes.discard(process)
        elif is_meant and event.get("pid") and event["type"].startswith(("session.", "subagent.")):
            self._processes.add(process)
        return is_meant

    def _names_session(self, event: Stored) -> bool:
        label = Label(event.get("session_id") or "", event.get("key"), event.get("name"), event.get("pid"))
        return self._name.fit(label) is not None


@dataclass(frozen=True)
class Selection:
    """The filters of `subwatch events`. An empty one admits everything."""

    targets: Sequence[TargetFilter]
    types: Sequence[str]
    outcomes: Sequence[str]

    def admits(self, event: Stored) -> bool:
        covered = [target.covers(event) for target in self.targets]  # Each must see the event, so none is skipped.
        if self.targets and not any(covered):
            return False
        return self.admits_kind(event["type"], event.get("outcome"))

    def admits_kind(self, kind: str, outcome: str | None) -> bool:
        if self.types and not any(fnmatchcase(kind, pattern) for pattern in self.types):
            return False
        if outcome:
            return not self.outcomes or outcome in self.outcomes
        # A type that was asked for by name is wanted, though it has no outcome.
        return not self.outcomes or bool(self.types)
