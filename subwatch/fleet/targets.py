"""Which of a stream's sessions and results does a target mean? As locally, a name or a pid follows its process."""

import json
from collections.abc import Sequence

from subwatch.errors import AmbiguousTarget
from subwatch.events import (
    AboutSession,
    SessionAnswered,
    SessionCommand,
    SessionEnded,
    SessionSettled,
    SubagentEvent,
)
from subwatch.fleet.daemons import Daemons
from subwatch.fleet.layout import Entry
from subwatch.fleet.reader import Mark, Reader
from subwatch.fleet.replay import Process, Replay, Reported, Who, label_of
from subwatch.queries.conditions import Match
from subwatch.queries.naming import Fit, Label, Name
from subwatch.results.index import SessionResult


class Trail:
    """The entries and reports that may bear on a target. Each can lead to more: a session, or a process."""

    def __init__(self, name: Name, reader: Reader) -> None:
        self._name = name
        self._reader = reader
        self.entries: dict[str, Entry] = {}
        """By the event's id, so a repeat is dropped."""
        self._session_ids: set[str] = set()
        self._pids: set[tuple[str, int]] = set()
        """Each with its daemon."""
        self._words = {_spelled(name.text or str(name.pid))}
        """An entry that has none of these in its JSON is not worth parsing."""

    @property
    def leads(self) -> int:
        """How many sessions and processes it follows."""
        return len(self._session_ids) + len(self._pids)

    def take(self, entries: Sequence[Entry]) -> bool:
        """They may come in any order. Returns whether any was new, and of interest."""
        known = len(self.entries)
        leads = None
        while leads != self.leads:
            leads = self.leads
            for entry in entries:
                if any(word in entry.lower_case for word in self._words):
                    self._consider(entry)
        return len(self.entries) > known

    def reported(self, daemons: Daemons) -> list[Reported]:
        found = []
        for name, daemon in daemons.by_id.items():
            for session in daemon.report.sessions if daemon.report else ():
                last = session.view.last
                linked = (*session.owes, *(_linked(last) if last else ()))
                is_meant = self._is_meant(session.view, name, linked) or any(map(self._is_its_run, session.running))
                if daemon.report and is_meant:
                    self._follow(session.view, name)
                    found.append(Reported(name, daemon.report, session))
        return found

    def _consider(self, entry: Entry) -> None:
        event = self._reader.event_of(entry)
        if not isinstance(event, AboutSession):
            return
        if self._is_meant(event, entry.daemon, _linked(event)) or self._is_its_run(event):
            self._follow(event, entry.daemon)
            if isinstance(event, SessionEnded) and event.goes_on_in:
                self._follow_session(event.goes_on_in)
            first = self.entries.setdefault(event.id, entry)
            if entry.position < first.position:
                self.entries[event.id] = entry

    def _is_meant(self, who: Who, daemon: str, linked: Sequence[str]) -> bool:
        is_followed = (daemon, who.pid) in self._pids or not self._session_ids.isdisjoint((who.session_id, *linked))
        return is_followed or any(map(self._name.fit, (label_of(who), *map(Label, linked))))

    def _is_its_run(self, event: AboutSession) -> bool:
        return isinstance(event, SubagentEvent) and self._name.text in (event.agent_id, event.tool_use_id)

    def _follow(self, who: Who, daemon: str) -> None:
        self._follow_session(who.session_id)
        if who.pid and who.cli == "claude":
            self._pids.add((daemon, who.pid))
            self._words.add(b'"pid":%d,' % who.pid)

    def _follow_session(self, session_id: str) -> None:
        self._session_ids.add(session_id)
        self._words.add(_spelled(session_id))


class Target:
    def __init__(self, given: str | int, reader: Reader, daemons: Daemons, mark: Mark | None) -> None:
        self.name = Name(given)
        self.trail = Trail(self.name, reader)
        self.processes: list[Process] = []
        """Those of the last match."""
        self._daemons = daemons
        self._mark = mark
        self._chosen: tuple[Fit, str] | None = None
        """Once a name, a pid or a prefix has meant a live session, it stays with it even if another comes to fit."""

    def match(self) -> tuple[Match, Replay]:
        replay = Replay(self.trail.entries.values(), self.trail.reported(self._daemons), self._daemons, self._mark)
        if runs := replay.index.runs(self.name.text):
            match = self._conversations(replay, [runs[-1].session_id])
            match.runs = runs
            return match, replay
        return self._sessions(replay), replay

    def _sessions(self, replay: Replay) -> Match:
        known = [each for process in replay.processes for each in (*process.visited, *process.holds)]
        known += [each for result in replay.results.values() for each in _linked(result)]
        by_id = [each for each in dict.fromkeys(known) if self.name.fit(Label(each)) is Fit.ID]
        if by_id:
            return self._by_id(replay, by_id[0])
        if (chosen := self._choose(replay)) is None:
            return self._conversations(replay, [])
        fit, session_id, process = chosen
        if fit is Fit.PREFIX:
            return self._by_id(replay, session_id)
        match = self._conversations(replay, list(process.visited))
        if fit is Fit.PID:  # Others may have had its sessions before and since.
            others = [each for each in self.processes if each is not process and each.holds & process.visited.keys()]
            self.processes = [each for each in self.processes if each not in others]
            match.processes = [each.results for each in self.processes]
            match.results = [
                each
                for each in match.results
                if each.pid in (None, self.name.pid) or each.session_id not in process.visited
            ]
        return match

    def _choose(self, replay: Replay) -> tuple[Fit, str, Process] | None:
        """The best kind of fit. Of those, the sessions that are heard from, or else the one that began last."""
        fitting = [
            (fit, label.session_id, process)
            for process in replay.processes
            for label in sorted(process.labels, key=lambda label: list(process.visited).index(label.session_id))
            if (fit := self.name.fit(label))
        ]
        if kept := [each for each in fitting if each[:2] == self._chosen]:
            return kept[-1]
        if not fitting:
            return None
        best = min(fit for fit, _, _ in fitting)
        fitting = [each for each in fitting if each[0] is best]
        heard = [each for each in fitting if each[2].is_live and not self.is_unheard(replay, each[2])]
        rivals = sorted({f"{process.who.session_id} on {process.who.machine}" for _, _, process in heard})
        if len(rivals) > 1:
            raise AmbiguousTarget(f"{self.name.given!r} fits more than one session: {', '.join(rivals)}")
        if heard:
            self._chosen = heard[-1][:2]
            return heard[-1]
        return max(reversed(fitting), key=lambda each: (each[2].results.activity.began, each[2].first_seen))

    def is_unheard(self, replay: Replay, process: Process) -> bool:
        return process.is_live and self._daemons.is_given_up(replay.daemon_of(process))

    def _by_id(self, replay: Replay, session_id: str) -> Match:
        match = self._conversations(replay, [session_id])
        if self._mark and not match.live:  # If its process has switched, that one's command or exit ends the wait.
            for process in (each for each in replay.processes if session_id in each.visited):
                visited = list(process.visited)
                entered = visited[visited.index(session_id) + 1 :][:1]
                commands = (each for each in replay.results.values() if isinstance(each, SessionCommand))
                match.results += [each for each in commands if each.session_id in entered]
                if entered and not process.is_live:
                    match.processes.append(process.results)
        return match

    def _conversations(self, replay: Replay, session_ids: list[str]) -> Match:
        """These, and what became of the stretches that they handed on."""
        asked = set(session_ids)
        results = [each for each in replay.results.values() if not asked.isdisjoint(_linked(each))]
        if any(each.session_id != results[0].session_id for each in results):
            results.sort(key=lambda result: result.ended_at)  # Only timestamps can join one file to another.
        awaited = _awaited(replay, asked, results)
        holding = [process for process in replay.processes if process.holds & (asked | awaited)]
        self.processes = [process for process in holding if not self._is_replaced(replay, process, holding)]
        return Match(
            session_ids=session_ids,
            processes=[process.results for process in self.processes],
            results=results,
            goes_on_elsewhere=bool(awaited),
        )

    def _is_replaced(self, replay: Replay, process: Process, others: list[Process]) -> bool:
        """Nobody will ever tell of its end, and the session has been taken up since, as by a retry elsewhere."""
        later = (other for other in others if other.first_seen > process.first_seen and other.holds & process.holds)
        return self.is_unheard(replay, process) and any(later)


def _awaited(replay: Replay, asked: set[str], results: list[SessionResult]) -> set[str]:
    """The conversations to which processes have left the work of those asked about, while that has no ending."""
    settled = {each for result in results if isinstance(result, SessionSettled) for each in result.began_in}
    awaited: set[str] = set()
    for ended in filter(None, (process.results.ended for process in replay.processes)):
        if ended.goes_on_in and ended.session_id in (asked | awaited) - settled:
            awaited.add(ended.goes_on_in)
    return awaited


def _linked(event: AboutSession) -> tuple[str, ...]:
    """The sessions that it is an event of."""
    began_in = event.began_in if isinstance(event, SessionSettled | SessionAnswered) else ()
    return event.session_id, *began_in


def _spelled(text: str) -> bytes:
    return json.dumps(text)[1:-1].lower().encode()
