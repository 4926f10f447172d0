"""A switch is a process leaving one conversation for another: by /clear, /branch or /resume, by accepting a plan
with a cleared context, or by a move to the background.

A witness shows one as it happens. Later, one is known by something that both sides name: a session's id, or that of a
subagent or a task. `successors.py` has the signs.
"""

import bisect
import math
import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from subwatch.sources.claude.files import paths
from subwatch.sources.claude.files.catalog import Catalog, linked_transcripts
from subwatch.sources.claude.files.origins import SWITCH_SLACK, Opening, Origins, Steps
from subwatch.sources.claude.files.paths import SessionFiles
from subwatch.sources.claude.lines.evidence import Arrival, Launch, Place
from subwatch.sources.claude.rules.departures import Departure
from subwatch.system.files import ignoring_unreadable, read_start

_MOST_KEPT = 1000
_ROOT = re.compile(rb'\{"parentUuid": ?null')


class Part(NamedTuple):
    """Some lines of a session's transcript, by their numbers."""

    session_id: str
    first: int
    last: int
    entrypoint: str | None = None
    """If set, the lines of any other entrypoint are left out."""


@dataclass(frozen=True, kw_only=True)
class Switch:
    """What a conversation has left to another. That one reads the `parts` as if they stood among its own lines."""

    before: str
    after: str
    at: float
    last_line_at: float
    """That of the last line before it."""
    standing: tuple[Launch, ...]
    since: float
    """When the work began that goes on. Infinity if none does."""
    parts: tuple[Part, ...]
    visited: tuple[str, ...]
    """The conversations that the stretch of those lines has been in, whether or not it wrote any there."""
    moves: tuple[float, ...]
    """Each time that the work has moved to a new process in the background, by this switch or an earlier one."""
    is_mixed: bool
    """Two processes may have written those lines, so the one that switched may not have that work."""
    has_plain_past: bool
    agents: frozenset[str]
    """The subagents of that work, finished or not."""
    agents_since: float
    """When the first of them began. That can be before `since`, if we took it for another stretch's."""
    holders: tuple[str, ...]
    """The sessions in whose folders their files lie, oldest first."""

    def joined_to(self, known: "Switch") -> "Switch":
        """Two readings of one conversation can differ on what left it. Whatever either let go must have an ending."""
        wider = self if self.since < known.since else known
        agents_since = min(self.agents_since, known.agents_since)
        return replace(wider, agents=self.agents | known.agents, agents_since=agents_since)

    @property
    def stands_at(self) -> float:
        """The other's lines from this time on come after it. Its first may be stamped a moment before the switch."""
        if self.is_return:
            return self.at
        is_move = self.at in self.moves
        return -math.inf if is_move else max(self.last_line_at, self.at - SWITCH_SLACK)

    @property
    def is_return(self) -> bool:
        """It brings work back to a conversation that the work had been in before."""
        return self.after in self.visited

    @property
    def began_in_receiver(self) -> bool:
        return bool(self.parts) and self.parts[0].session_id == self.after

    def is_before(self, departure: Departure) -> bool:
        """Did it bring the process that has since left?"""
        return self.last_line_at <= departure.last_line_at and self.at < departure.until

    def as_arrival(self) -> Arrival:
        return Arrival(
            place=Place("", None, self.at),
            since=min(self.since, self.at),
            standing=self.standing,
            is_return=self.is_return,
            moves=self.moves,
            is_mixed=self.is_mixed,
            has_plain_past=self.has_plain_past,
        )


class Switches:
    """Those of one folder. Each is worked out by the conversation that was left, and kept for the one entered."""

    def __init__(self, catalog: Catalog, origins: Origins) -> None:
        self._catalog = catalog
        self._origins = origins
        self._into: dict[str, list[Switch]] = {}
        self._examined: dict[str, set[str]] = {}
        """For each session, those that are known to have left it all that they will."""

    def add(self, switch: Switch) -> bool:
        """Returns whether it is new."""
        if self.has(switch):
            return False
        into = self._into.setdefault(switch.after, [])
        if known := self._known_as(switch):
            into.remove(known)
            switch = switch.joined_to(known)
        bisect.insort(into, switch, key=lambda each: each.at)
        if len(self._into) > _MOST_KEPT:
            self.forget(next(iter(self._into)))
        return True

    def has(self, switch: Switch) -> bool:
        known = self._known_as(switch)
        return known is not None and switch.joined_to(known) == known

    def _known_as(self, switch: Switch) -> Switch | None:
        """Readings date a switch differently. But work that came back between the two times has left twice."""
        for known in self.into(switch.after):
            earlier, later = sorted((known.at, switch.at))
            is_alike = (known.before, known.last_line_at) == (switch.before, switch.last_line_at)
            if is_alike and not any(earlier < back.at < later for back in self.into(switch.before)):
                return known
        return None

    def into(self, session_id: str) -> tuple[Switch, ...]:
        """Oldest first."""
        return tuple(self._into.get(session_id, ()))

    def receivers_of(self, agent_id: str) -> list[str]:
        """The sessions to which this subagent is known to have gone on."""
        return [after for after, switches in self._into.items() if any(agent_id in each.agents for each in switches)]

    def note_examined(self, before: str, after: str) -> None:
        self._examined.setdefault(after, set()).add(before)

    def is_examined(self, before: str, after: str) -> bool:
        return before in self._examined.get(after, ())

    def note_stray(self, agent_ids: frozenset[str], before: str, after: str) -> None:
        """These subagents were in the one session before the other. If no known switch took them, there is another."""
        if agent_ids.difference(*(switch.agents for switch in self.into(after))):
            self._examined.get(after, set()).discard(before)

    def forget(self, session_id: str) -> None:
        self._into.pop(session_id, None)
        self._examined.pop(session_id, None)

    def earlier_holders(self, files: SessionFiles, agent_ids: Collection[str]) -> Steps[dict[str, frozenset[str]]]:
        """The sessions that had some of these subagents before this one did, oldest first."""
        holding = yield from self._catalog.holding(files, agent_ids)
        if not holding:
            return {}
        own = self._catalog.agents_of(files)
        began_at = yield from self._origins.began_at(files)
        earlier: list[tuple[float, str, frozenset[str]]] = []
        for other, shared in holding.items():
            at = yield from self._origins.began_at(other)
            # After /resume a subagent can turn up in a session that is older than its own.
            began_there = has_beginning(other, shared & own) > has_beginning(files, shared & own)
            if began_there or ((at < began_at or not shared <= own) and not _was_moved_from(other, files)):
                earlier.append((at, other.session_id, shared))
        return {session_id: shared for _, session_id, shared in sorted(earlier)}

    def last_written_near(self, files: SessionFiles, at: float) -> list[str]:
        """The other sessions that a process may have left at this time."""
        others = self._catalog.neighbours(files)
        return [other.session_id for other in others if abs(self._catalog.written_at(other) - at) < SWITCH_SLACK]

    def of_the_same_process(self, files: SessionFiles, opening: Opening) -> Steps[list[str]]:
        """The earlier sessions whose replies name the same first id as this one's, oldest first."""
        found = []
        for other in self._catalog.neighbours(files) if opening.started_as else ():
            its = self._origins.opening(other)
            if its and its.at < opening.at and opening.started_as in (other.session_id, its.started_as):
                found.append((its.at, other.session_id))
            yield
        return [session_id for _, session_id in sorted(found)]


def _was_moved_from(files: SessionFiles, earlier: SessionFiles) -> bool:
    """A session in the background links to the subagents that came along. They tell of its own later ones."""
    holders = (paths.session_holding(os.path.realpath(link)) for link in linked_transcripts(files))
    return any(holder and holder.session_id == earlier.session_id for holder in holders)


def has_beginning(files: SessionFiles, agent_ids: Iterable[str]) -> bool:
    """Does a transcript of one of these begin with the subagent's task?"""
    for agent_id in agent_ids:
        transcript, _ = paths.agent_files(files.subagents, agent_id)
        with ignoring_unreadable():
            if not os.path.islink(transcript) and _ROOT.match(read_start(transcript, 100)):
                return True
    return False
