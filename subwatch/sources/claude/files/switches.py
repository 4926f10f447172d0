"""A switch is a process leaving one conversation for another: by /clear, /branch or /resume, by accepting a plan
with a cleared context, or by a move to the background.

A witness shows one as it happens. Later, one is known by something that both sides name: a session's id, or that of a
subagent or a task. Times only say where to look.
"""

import math
import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from subwatch.sources.claude.files import paths
from subwatch.sources.claude.files.catalog import Catalog, exists, linked_transcripts
from subwatch.sources.claude.files.origins import Opening, Origins, Steps
from subwatch.sources.claude.files.paths import SessionFiles
from subwatch.sources.claude.lines.evidence import Launch
from subwatch.sources.claude.rules.departures import Departure
from subwatch.sources.witness import Witnesses
from subwatch.system.files import ignoring_unreadable, modified_at, read_start
from subwatch.system.tail import Tail

_SLACK = 0.5
_NEAR = 5.0
_MOST_KEPT = 1000
_NOT_LOST = rb"(?!.{0,1000}<status>stopped</status>[^<]{0,4}<summary>[^<]{0,1000}previous session)"
"""A notice that the work was lost comes from a later process, so it shows no switch."""
_ROOT = re.compile(rb'\{"parentUuid": ?null')


class Part(NamedTuple):
    """Some lines of a session's transcript, by their numbers."""

    session_id: str
    first: int
    last: int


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
    agents: frozenset[str]
    """The subagents of that work, finished or not."""
    holders: tuple[str, ...]
    """The sessions in whose folders their files lie, oldest first."""

    @property
    def stands_at(self) -> float:
        """The other's lines from this time on come after it. Its first may be stamped a moment before the switch."""
        return max(self.last_line_at, self.at - _SLACK)

    @property
    def is_return(self) -> bool:
        """It brings work back to a conversation that the work had been in before."""
        return any(part.session_id == self.after for part in self.parts)


class Found(NamedTuple):
    session_id: str
    at: float


class Switches:
    """Those of one folder. Each is worked out by the conversation that was left, and kept for the one entered."""

    def __init__(self, catalog: Catalog, origins: Origins, witnesses: Witnesses) -> None:
        self._witnesses = witnesses
        self._catalog = catalog
        self._origins = origins
        self._into: dict[str, dict[tuple[str, float], Switch]] = {}
        self._examined: dict[str, set[str]] = {}
        """For each session, those that are known to have left it all that they will."""

    def add(self, switch: Switch) -> bool:
        """Returns whether it is new."""
        known = self._into.setdefault(switch.after, {})
        if len(self._into) > _MOST_KEPT:
            self.forget(next(iter(self._into)))
        return known.setdefault((switch.before, switch.last_line_at), switch) is switch

    def into(self, session_id: str) -> tuple[Switch, ...]:
        return tuple(sorted(self._into.get(session_id, {}).values(), key=lambda switch: switch.last_line_at))

    def note_examined(self, before: str, after: str) -> None:
        self._examined.setdefault(after, set()).add(before)

    def is_examined(self, before: str, after: str) -> bool:
        return before in self._examined.get(after, ())

    def forget(self, session_id: str) -> None:
        self._into.pop(session_id, None)
        self._examined.pop(session_id, None)

    # Looking back

    def earlier_holders(self, files: SessionFiles, agent_ids: Collection[str]) -> Steps[dict[str, frozenset[str]]]:
        """The sessions that had some of these subagents before this one did, oldest first."""
        holding = yield from self._holding(files, agent_ids)
        if not holding:
            return {}
        own = self._catalog.agents_of(files)
        began_at = yield from self._origins.began_at(files)
        earlier: list[tuple[float, str, frozenset[str]]] = []
        for other, shared in holding.items():
            if _was_moved_from(other, files):
                continue
            at = yield from self._origins.began_at(other)
            # After /resume a subagent can turn up in a session that is older than its own.
            if at < began_at or not shared <= own or _has_beginning(other, shared) > _has_beginning(files, shared):
                earlier.append((at, other.session_id, shared))
        return {session_id: shared for _, session_id, shared in sorted(earlier)}

    def of_the_same_process(self, files: SessionFiles, opening: Opening) -> Steps[list[str]]:
        """The earlier sessions whose replies name the same first id as this one's, oldest first."""
        found = []
        for other in self._catalog.neighbours(files) if opening.started_as else ():
            its = self._origins.opening(other)
            if its and its.at < opening.at and opening.started_as in (other.session_id, its.started_as):
                found.append((its.at, other.session_id))
            yield
        return [session_id for _, session_id in sorted(found)]

    def _holding(self, files: SessionFiles, agent_ids: Collection[str]) -> Steps[dict[SessionFiles, frozenset[str]]]:
        found = {}
        for other in self._catalog.neighbours(files) if agent_ids else ():
            if shared := self._catalog.agents_of(other).intersection(agent_ids):
                found[other] = frozenset(shared)
            yield
        return found

    # Looking forward

    def successor(self, files: SessionFiles, departure: Departure, came_at: float) -> Steps[Found | None]:
        """The conversation in which this process went on. `came_at` is when it last switched to this one."""
        if (moved := departure.moved_to) and moved.session_id != files.session_id:
            is_there = self._witnesses.of(moved.session_id) or any(map(exists, self._catalog.find(moved.session_id)))
            return Found(moved.session_id, moved.place.at) if is_there else None
        if departure.process.gone == "killed" and departure.process.status != "blocked":
            return None
        found = yield from self._new_successor(files, departure, came_at)
        return found or (yield from self._resumed_successor(files, departure))

    def _new_successor(self, files: SessionFiles, departure: Departure, came_at: float) -> Steps[Found | None]:
        candidates = []
        opening = self._origins.opening(files)
        came_at = max(came_at, opening.at if opening else -math.inf)  # Work does not go on in a session from before.
        for other in self._written_since(files, departure):
            if (yield from self._names_the_same(files, other, departure)):
                at = yield from self._origins.began_at(other)
                if departure.last_line_at - _SLACK <= at <= departure.until and at > came_at:
                    # One that was resumed began before the switch.
                    candidates.append(Found(other.session_id, max(at, departure.totals_at)))
            yield
        return min(candidates, key=lambda found: found.at, default=None)

    def _names_the_same(self, files: SessionFiles, other: SessionFiles, departure: Departure) -> Steps[bool]:
        opening = self._origins.opening(other)
        if opening and opening.came_from == files.session_id:
            return True
        if departure.agents and not self._catalog.agents_of(other).isdisjoint(departure.agents):
            came_from_there = _has_beginning(other, departure.agents) and not _has_beginning(files, departure.agents)
            return not came_from_there
        if not (opening and opening.is_cleared and self._is_near(files, departure, opening.at)):
            return False
        own = self._origins.opening(files)
        if opening.started_as and opening.started_as in (files.session_id, own and own.started_as):
            return True
        return (yield from _mentions(other, [*departure.agents, *departure.tasks]))

    def _resumed_successor(self, files: SessionFiles, departure: Departure) -> Steps[Found | None]:
        """After /resume, a subagent's later lines go to the resumed session's folder, or else only its notice does."""
        left_at = max(departure.totals_at, departure.last_line_at)
        holding = yield from self._holding(files, departure.agents if departure.totals_at else ())
        went_on = [
            (written_at, other.session_id)
            for other, shared in holding.items()
            for agent_id in shared
            if left_at < (written_at := modified_at(paths.agent_files(other.subagents, agent_id)[0])) <= departure.until
        ]
        if went_on:
            return Found(min(went_on)[1], left_at)
        for other in self._written_since(files, departure) if departure.lived_on else ():
            if (yield from _mentions(other, departure.lived_on)):
                return Found(other.session_id, left_at)
        return None

    def _written_since(self, files: SessionFiles, departure: Departure) -> list[SessionFiles]:
        since = departure.last_line_at - _SLACK
        return [other for other in self._catalog.neighbours(files) if self._catalog.written_at(other) >= since]

    def _is_near(self, files: SessionFiles, departure: Departure, at: float, within: float = _NEAR) -> bool:
        """The totals of a resumed session are dated too early, which leaves only the time of its file."""
        if not departure.last_line_at - _SLACK <= at <= departure.until:
            return False
        written_at = modified_at(files.transcript) if departure.until == math.inf else 0.0
        return not departure.totals_at or min(abs(at - departure.totals_at), abs(at - written_at)) < within


def _was_moved_from(files: SessionFiles, earlier: SessionFiles) -> bool:
    """A session in the background links to the subagents that came along. They tell of its own later ones."""
    holders = (paths.session_holding(os.path.realpath(link)) for link in linked_transcripts(files))
    return any(holder and holder.session_id == earlier.session_id for holder in holders)


def _has_beginning(files: SessionFiles, agent_ids: Iterable[str]) -> bool:
    """Does a transcript of one of these begin with the subagent's task?"""
    for agent_id in agent_ids:
        transcript, _ = paths.agent_files(files.subagents, agent_id)
        with ignoring_unreadable():
            if not os.path.islink(transcript) and _ROOT.match(read_start(transcript, 100)):
                return True
    return False


def _mentions(files: SessionFiles, task_ids: Collection[str]) -> Steps[bool]:
    """Has this session been given a notice about one of these?"""
    needles = [re.compile(re.escape(f"<task-id>{each}</task-id>".encode()) + _NOT_LOST) for each in task_ids]
    with ignoring_unreadable():
        for chunk in Tail(files.transcript).chunks() if needles else ():
            if any(needle.search(chunk.data) for needle in needles):
                return True
            yield
    return False
