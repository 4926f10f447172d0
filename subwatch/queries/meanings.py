"""The things that a local target can turn out to mean, and the `Match` of each. `LocalTarget` chooses among them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from subwatch.events import SessionEnded
from subwatch.loop.keys import Tracked
from subwatch.queries.knowledge import LocalKnowledge
from subwatch.queries.matching import Match, match_conversations, match_id, match_pid
from subwatch.queries.naming import Name, spellings
from subwatch.results.index import RunEvent, SessionResult
from subwatch.sources.witness import Witness


class Meaning(ABC):
    """One way to read a target's text."""

    @abstractmethod
    def match(self, known: LocalKnowledge) -> Match: ...

    def is_spent(self, known: LocalKnowledge) -> bool:
        """Has it no process left, and no result since the mark? Only then may a later namesake take its place."""
        match = self.match(known)
        return not match.live and all(result.ended_at.timestamp() <= known.mark for result in match.results)

    def gives_way_to(self, namesake: Witness) -> bool:
        """Once it is spent, does this process, which has the target as its name, take its place?"""
        return not namesake.gone


@dataclass
class ById(Meaning):
    """One conversation, named by its id or by the start of that."""

    session_id: str

    def match(self, known: LocalKnowledge) -> Match:
        return match_id(known, known.sessions_with_id(self.session_id))


@dataclass
class BySubagent(Meaning):
    """A subagent, named by its id or by that of the call that launched it."""

    runs: list[RunEvent]

    def match(self, known: LocalKnowledge) -> Match:
        latest = self.runs[-1]
        home = known.index.home(latest.agent_id)
        match = match_conversations(known, [home.session_id])
        match.runs = self.runs
        match.has_later_run = home.runs_handed_on.get(latest.agent_id, 0) > latest.run
        return match


@dataclass
class ByKey(Meaning):
    """The sessions that have a key of the host's, without what earlier attempts under that key did."""

    tracked: Tracked

    def match(self, known: LocalKnowledge) -> Match:
        tracked = self.tracked
        ids = [each for given in tracked.session_ids for each in spellings(given) if known.loop.followers_of(each)]
        witnesses = known.witnesses_of(ids)
        earlier = [witness for witness in witnesses if tracked.is_earlier_attempt(witness)]
        current = [witness for witness in witnesses if witness not in earlier]

        resumed = {witness.session_id for witness in current}
        meant = [each for each in ids if each in resumed or not tracked.earlier.had_session(each)]
        match = match_conversations(known, meant)

        earlier_pids = _pids(earlier) - _pids(current) - {None}  # In a container, each attempt may have the same pid.
        match.results = [
            result
            for result in match.results
            if result.ended_at.timestamp() > tracked.earlier.until and result.pid not in earlier_pids
        ]
        earlier_processes = known.processes_of(earlier)
        match.processes = [
            process
            for process in match.processes
            if process.activity.left_at > tracked.earlier.until and process not in earlier_processes
        ]
        return match


@dataclass
class ByProcess(Meaning):
    """A process, which is followed from one conversation to the next."""

    _itinerary: list[str] = field(default_factory=list, init=False)

    def add_itinerary(self, session_ids: list[str]) -> None:
        """The files show that it was in these conversations, while no watcher saw it switch."""
        self._itinerary += session_ids

    def _visited(self, witnesses: list[Witness]) -> list[str]:
        """The conversations that these have been in. The current one is last."""
        seen = [visit.session_id for witness in witnesses for visit in witness.visits]
        current = [witness.session_id for witness in witnesses if not witness.gone]
        return [*seen, *self._itinerary, *current]


@dataclass
class ByName(ByProcess):
    """The process that had the name when we first looked. It stays the one meant, even if it is renamed."""

    witness: Witness

    def match(self, known: LocalKnowledge) -> Match:
        return match_conversations(known, self._visited([self.witness]))

    def is_spent(self, known: LocalKnowledge) -> bool:
        return self.witness.gone is not None and super().is_spent(known)

    def gives_way_to(self, namesake: Witness) -> bool:
        return namesake.began > self.witness.began


@dataclass
class ByPid(ByProcess):
    """The process with a pid, and those that it has spawned."""

    name: Name
    tracked: Tracked

    def has_shown_session(self, known: LocalKnowledge) -> bool:
        return any(map(self.tracked.spawned, known.loop.witnesses))

    def match(self, known: LocalKnowledge) -> Match:
        witnesses = list(filter(self.tracked.spawned, known.loop.witnesses))
        live = [witness for witness in witnesses if not witness.gone]
        for pid in _pids(live):  # A launcher may have many children, but each must hold only one session.
            self.name.only(witness.session_id for witness in live if witness.sighting.pid == pid)
        pids = _pids(witnesses)
        began = min(witness.began for witness in witnesses)

        def is_own(result: SessionResult) -> bool:
            return result.pid in pids or (result.pid is None and result.ended_at.timestamp() > began)

        return match_pid(known, self._visited(witnesses), known.processes_of(witnesses), is_own)


@dataclass
class ByExitedProcess(ByProcess):
    """A name or a pid that no witness has. The journal, or what a kill left on disk, has said where it was."""

    session_id: str
    ended: SessionEnded | None
    """For a pid, the journal's `session.ended`, if it has one."""

    def match(self, known: LocalKnowledge) -> Match:
        session_ids = known.sessions_with_id(self.session_id)
        if self.session_id in self._itinerary:
            session_ids += self._itinerary
        if (ended := self.ended) is None:
            return match_id(known, session_ids)
        # Other processes may have had the session before and since.
        match = match_conversations(known, session_ids)
        match.results = [
            each for each in match.results if each.pid in (None, ended.pid) and each.ended_at <= ended.time
        ]
        match.processes = [process for process in match.processes if process.ended]
        return match

    def is_spent(self, known: LocalKnowledge) -> bool:
        return self.ended is None and super().is_spent(known)


def _pids(witnesses: list[Witness]) -> set[int | None]:
    return {witness.sighting.pid for witness in witnesses}
