"""What a conversation takes from others: the history that it copied, and the work that switches have brought."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from subwatch.sources.claude.files.catalog import Catalog
from subwatch.sources.claude.files.origins import Copy, Opening, Origins, Steps
from subwatch.sources.claude.files.paths import SessionFiles
from subwatch.sources.claude.files.switches import Switch, Switches
from subwatch.sources.claude.lines.evidence import Place, Prompt
from subwatch.sources.claude.processes.tracker import Tracker
from subwatch.sources.claude.rules.breaks import Onward
from subwatch.sources.claude.rules.departures import Departure
from subwatch.sources.claude.successors import Successors
from subwatch.sources.seam import Surroundings


@dataclass(frozen=True, kw_only=True)
class Home:
    """What the conversations of one Claude folder share."""

    around: Surroundings
    catalog: Catalog
    origins: Origins
    switches: Switches
    successors: Successors
    tracker: Tracker


class Relay(Protocol):
    """How a conversation learns what others have left to it, and says what it leaves to them."""

    def collect(self, session_id: str, earlier: Sequence[str]) -> Steps[None]:
        """Have `Home.switches` filled in with what those earlier conversations have left to this one."""

    def hand_on(self, switch: Switch) -> None: ...

    def note_all_handed_on(self, before: str, after: str) -> None:
        """The one conversation has left to the other all that it will, so nobody need collect that."""


@dataclass(frozen=True)
class Plan:
    """A conversation is read from its start again whenever this changes."""

    copy: Copy = Copy()  # noqa: RUF009
    arrivals: tuple[Switch, ...] = ()
    began_elsewhere: dict[str, frozenset[str]] = field(default_factory=dict)
    """The sessions that had some of its subagents before it did."""
    began_at: float = -math.inf

    @property
    def elsewhere(self) -> dict[str, frozenset[str]]:
        """Each other session whose folder it reads, with the subagents that it reads there."""
        found = dict(self.began_elsewhere)
        for switch in self.arrivals:
            for holder in switch.holders if switch.agents else ():
                found[holder] = found.get(holder, frozenset()) | switch.agents
        return found

    def visited_by(self, started_at: float) -> tuple[str, ...]:
        """The conversations that the stretch which started at this time has left."""
        return tuple({each: None for switch in self.arrivals if switch.since == started_at for each in switch.visited})

    def brings_back(self, departure: Departure, left_at: float) -> bool:
        """Has work that left here come back since? Then it has its ending here, or it would go round in a circle."""
        later = (switch for switch in self.arrivals if left_at < switch.at)
        return any(each.since <= departure.began_at or each.agents.intersection(departure.agent_ids) for each in later)


class PlannedInheritance:
    """Answers the rules' questions from a plan, and from the links that the scan has found."""

    def __init__(self, session_id: str, plan: Plan, linked: Collection[str]) -> None:
        self._session_id = session_id
        self._plan = plan
        self._linked = linked
        # Work can come back, and in its own folder a conversation reads every subagent.
        self.elsewhere = {other: agents for other, agents in plan.elsewhere.items() if other != session_id}
        self._borrowed = frozenset[str]().union(*self.elsewhere.values())

    def began_in(self, first: Place, last: Place) -> tuple[str, ...]:
        # With two processes here, lines that were brought can be joined to a turn of this conversation's own.
        times = (first.at,) if self._session_id in last.file else (first.at, last.at)
        arrivals = self._plan.arrivals
        bringing = (each for each in arrivals if any(each.since <= at <= each.last_line_at for at in times))
        return tuple(dict.fromkeys(part.session_id for switch in bringing for part in switch.parts))

    def own_since(self, agent_id: str) -> float:
        plan = self._plan
        if bringing := self._switches_with(agent_id):
            return min(plan.copy.until if switch.began_in_receiver else switch.agents_since for switch in bringing)
        if self.is_linked(agent_id):
            return -math.inf  # The link shows that it came along, though the old session cannot say who took it.
        if any(agent_id in agent_ids for agent_ids in plan.began_elsewhere.values()):
            return max(plan.began_at, plan.copy.until)
        return plan.copy.until

    def was_given_here(self, task: Prompt) -> bool:
        return task.session_id == self._session_id

    def is_linked(self, agent_id: str) -> bool:
        return agent_id in self._linked

    def is_borrowed(self, agent_id: str) -> bool:
        return agent_id in self._borrowed

    def is_left_behind(self, agent_id: str, place: Place) -> bool:
        if self._session_id in place.file or self.is_linked(agent_id):  # Each of a session's paths holds its id.
            return False
        switches = self._switches_with(agent_id) or self._plan.arrivals
        return place.at > max((switch.at for switch in switches), default=math.inf)

    def _switches_with(self, agent_id: str) -> list[Switch]:
        return [switch for switch in self._plan.arrivals if agent_id in switch.agents]


class Planner:
    """Follows up each sign that a conversation came from another, once."""

    def __init__(self, session_id: str, home: Home, relay: Relay) -> None:
        self._session_id = session_id
        self._home = home
        self._relay = relay
        self.opening: Opening | None = None
        self._copy = Copy()
        self._began_elsewhere: dict[str, frozenset[str]] = {}
        self._began_at = -math.inf
        self._traced: set[str] = set()
        self._sought: set[float] = set()
        self._round_trips: set[Onward] = set()
        self._entered: list[str] = []

    @property
    def is_teammate(self) -> bool:
        """Then it is no session, but the transcript of a teammate in a pane of its own."""
        return self.opening is not None and self.opening.teammate is not None

    @property
    def is_continuation(self) -> bool:
        """Did it begin with a switch, or as a copy?"""
        opening = self.opening
        return bool(self._copy.originals or (opening and opening.shows_switch))

    @property
    def has_leads(self) -> bool:
        """Is there something to look for among the other sessions' files?"""
        return self.opening is None or bool(self._busy_arrivals() - self._sought)

    def note_round_trip(self, onward: Onward) -> None:
        """A process left by this switch, and one has been here since. It may have brought the work back."""
        if onward not in self._round_trips:
            self._round_trips.add(onward)
            self._entered.append(onward.session_id)

    def plan(self, files: SessionFiles | None, strangers: Iterable[str]) -> Steps[Plan]:
        """`strangers` are the subagents whose beginning is not in its files."""
        home = self._home
        earlier = self._left_for_this()
        if files and self.opening is None and (opening := home.origins.opening(files)):
            self._copy = yield from home.origins.copy(files)
            self.opening = opening
            earlier += [*self._copy.originals, *filter(None, [opening.came_from])]
            if opening.is_cleared and self._has_a_shell():  # It may be a server from before the /clear.
                earlier += yield from home.switches.of_the_same_process(files, opening)
        if files:
            for came_at in self._busy_arrivals() - self._sought:
                self._sought.add(came_at)
                earlier += home.switches.last_written_near(files, came_at)
        if files and (untraced := set(strangers) - self._traced):
            holders = yield from home.switches.earlier_holders(files, untraced)
            self._traced |= untraced
            earlier += holders
            for holder, agent_ids in holders.items():
                home.switches.note_stray(agent_ids, holder, self._session_id)
            if holders:
                self._began_at = yield from home.origins.began_at(files)
                known = self._began_elsewhere
                self._began_elsewhere = known | {each: known.get(each, frozenset()) | holders[each] for each in holders}
        yield from self._collect(earlier)
        return Plan(self._copy, home.switches.into(self._session_id), self._began_elsewhere, self._began_at)

    def _collect(self, earlier: list[str]) -> Steps[None]:
        others = (each for each in (*earlier, *self._entered) if each != self._session_id)
        unexamined = [each for each in others if not self._home.switches.is_examined(each, self._session_id)]
        # After a round trip, read this session on the side too: what comes back depends on what it handed over.
        own = [self._session_id] if self._entered else []
        self._entered = []
        if unexamined:
            yield from self._relay.collect(self._session_id, [*unexamined, *own])

    def _has_a_shell(self) -> bool:
        witnesses = self._home.around.witnesses.of(self._session_id)
        return any(witness.sighting.status == "background" for witness in witnesses)

    def _busy_arrivals(self) -> set[float]:
        """When processes came here that were busy throughout, and so have brought work, from we know not where."""
        witnesses = self._home.around.witnesses.of(self._session_id)
        sightings = (each.sighting for each in witnesses if each.sighting.session_id == self._session_id)
        return {
            each.session_since
            for each in sightings
            if each.session_since and each.status == "working" and (each.status_at or math.inf) < each.session_since
        }

    def _left_for_this(self) -> list[str]:
        """The conversations from which a witness came here."""
        return [
            left.session_id
            for witness in self._home.around.witnesses.of(self._session_id)
            for left, entered in zip(witness.visits, witness.visits[1:], strict=False)
            if entered.session_id == self._session_id
        ]
