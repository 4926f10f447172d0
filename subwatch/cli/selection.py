"""Which of the journal's events a reader has asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from subwatch.queries.naming import SHORTEST_PREFIX, Label, Name

Stored = Mapping[str, Any]
"""An event's JSON, as it was stored."""


class Target:
    """A session or a subagent, named as for `wait`. Show it every event in order: it learns from them who is meant."""

    def __init__(self, text: str, *, shortest_prefix: int = SHORTEST_PREFIX) -> None:
        self.text = text
        self.seen = False
        self._name = Name(text, shortest_prefix=shortest_prefix)
        self._agent_id = text
        self._pids: set[tuple[str | None, int | None]] = set()
        """Its session's live processes. They stay the target when `/clear` or a new name changes their events."""

    def covers(self, event: Stored) -> bool:
        if event.get("tool_use_id") == self.text:
            self._agent_id = event["agent_id"]
        pid = event.get("pid")
        process = event.get("machine"), pid
        if event["type"] == "session.started":
            self._pids.discard(process)  # A pid can be used again.
        is_session = process in self._pids or self._names_session(event)
        if is_session and pid and event["type"].startswith(("session.", "subagent.")):
            self._pids.add(process)
        if event["type"] == "session.ended":
            self._pids.discard(process)
        covered = is_session or event.get("agent_id") == self._agent_id
        self.seen |= covered
        return covered

    def _names_session(self, event: Stored) -> bool:
        label = Label(event.get("session_id") or "", event.get("key"), event.get("name"), event.get("pid"))
        return self._name.fit(label) is not None


@dataclass(frozen=True)
class Selection:
    targets: Sequence[Target]
    types: Sequence[str]
    outcomes: Sequence[str]

    def admits(self, event: Stored) -> bool:
        covered = [target.covers(event) for target in self.targets]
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
