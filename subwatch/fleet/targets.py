"""Which of a stream's sessions does a target mean? `queries/matching.py` then says which results those have."""

from typing import NamedTuple

from subwatch.fleet.daemons import Daemons
from subwatch.fleet.reader import Mark, StreamReader
from subwatch.fleet.replay import RemoteProcess, Replay
from subwatch.fleet.trail import Trail
from subwatch.queries.matching import Match, match_conversations, match_id, match_pid
from subwatch.queries.naming import Fit, Label, Name, running_or_latest


class _Candidate(NamedTuple):
    """A process that a target fits, and the session that it was in when it did."""

    fit: Fit
    session_id: str
    process: RemoteProcess


class StreamTarget:
    """One target of a wait on a stream. A key is only a label here, since the host that tracks it is elsewhere."""

    def __init__(self, given: str | int, reader: StreamReader, daemons: Daemons, mark: Mark | None) -> None:
        self.name = Name(given)
        self.trail = Trail(self.name, reader)
        self._daemons = daemons
        self._mark = mark
        self._kept: tuple[Fit, str] | None = None
        """Once it has meant a live session, it stays with that even if another comes to fit."""

    def replay(self) -> Replay:
        """All that its trail shows now."""
        return Replay(self.trail.entries.values(), self.trail.take_reports(self._daemons), self._daemons, self._mark)

    def match(self, replay: Replay) -> Match:
        if runs := replay.index.runs(self.name.text):
            match = match_conversations(replay, [runs[-1].session_id])
            match.runs = runs
            return match
        for session_id in replay.session_ids:
            if self.name.fit(Label(session_id)) is Fit.ID:
                return match_id(replay, [session_id])
        if (chosen := self._choose(replay)) is None:
            return Match()
        if chosen.fit is Fit.PREFIX:
            return match_id(replay, [chosen.session_id])
        visited = list(chosen.process.visited)
        if chosen.fit is Fit.PID:
            return match_pid(replay, visited, [chosen.process.results], lambda each: each.pid in (None, self.name.pid))
        return match_conversations(replay, visited)

    def _choose(self, replay: Replay) -> _Candidate | None:
        """The choice that was kept, or else one of the best kind of fit."""
        candidates = self._candidates(replay)
        if kept := [each for each in candidates if (each.fit, each.session_id) == self._kept]:
            return kept[-1]
        if not candidates:
            return None

        def is_running(candidate: _Candidate) -> bool:
            return candidate.process.is_live and not replay.is_unheard(candidate.process)

        best_fit = min(each.fit for each in candidates)
        best = [each for each in candidates if each.fit is best_fit]
        best = running_or_latest(best, is_running=is_running, began=lambda each: each.process.results.activity.began)
        self.name.only(f"{each.process.who.session_id} on {each.process.who.machine}" for each in best)
        chosen = best[-1]
        if is_running(chosen):
            self._kept = (chosen.fit, chosen.session_id)
        return chosen

    def _candidates(self, replay: Replay) -> list[_Candidate]:
        """In the order in which the stream showed the processes, and each process's sessions."""
        return [
            _Candidate(fit, label.session_id, process)
            for process in replay.processes
            for label in sorted(process.labels, key=lambda label: list(process.visited).index(label.session_id))
            if (fit := self.name.fit(label))
        ]
