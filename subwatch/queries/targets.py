"""Which conversations, processes and results does a host mean by a target?

An id means one conversation, with the stretches that it handed on. A key, a name and a pid follow the process.
"""

import math
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Self

from subwatch.errors import AmbiguousTarget
from subwatch.events import SessionCommand, SessionEvent
from subwatch.loop.folder import Folder
from subwatch.loop.follower import Follower
from subwatch.loop.keys import Tracked
from subwatch.loop.loop import Loop
from subwatch.queries.conditions import Match
from subwatch.queries.naming import Fit, Label, Name, spellings
from subwatch.results.index import SessionResult
from subwatch.sources.witness import Witness


class Target:
    """Use as a context manager: for that long, the loop reads and keeps the conversations that it means."""

    def __init__(self, loop: Loop, given: str | int, after: datetime | None = None) -> None:
        self.name = Name(given)
        self.since = after.timestamp() if after else math.inf
        self.session_id: str | None = None
        """Once a prefix, or the journal, has named a session, it means that one even if another comes to fit."""
        self.exited: SessionEvent | None = None
        """The journal's last word on the process, if it was found there by its pid."""
        self.follows_process = False
        """It has turned out to be a key, a name or a pid."""
        self.itinerary: list[str] = []
        """The conversations that its process was in while no watcher saw it switch."""
        self.was_searched = False
        self.held: dict[Follower, None] = {}
        self._loop = loop
        self._index = loop.publisher.index
        self._named: Witness | None = None
        """The process that had this name."""
        self._process: Tracked | None = None
        self._meant: set[str] = set()

    def __enter__(self) -> Self:
        if self.name.pid and self.name.text not in self._loop.keys.by_key:
            self._process = self._loop.keys.follow_pid(self.name.pid)
            self.name.may_be_prefix &= not self.is_live_pid
        return self

    def __exit__(self, *_: object) -> None:
        for follower in self.held:
            follower.holds -= 1
        if self._process:
            self._loop.keys.release(self._process)

    @property
    def is_live_pid(self) -> bool:
        """Then it is never a prefix, nor the pid of an older process."""
        return self._process is not None and self._process.start is not None

    @property
    def tracked(self) -> Tracked | None:
        """The key, or the pid, whose exit can end a wait."""
        if self.session_id or self._named:
            return None
        return self._loop.keys.by_key.get(self.name.text) or self._process

    def may_be_touched_by(self, session_ids: Iterable[str]) -> bool:
        """A quick test of whether news of these conversations can change its match. It errs towards yes."""
        may_move = bool(self.tracked or self._named or self.session_id)
        return may_move or not self._meant or not self._meant.isdisjoint(session_ids)

    def hold(self, folder: Folder, session_id: str) -> None:
        """Have a conversation read, and kept open."""
        follower = folder.follower(session_id)
        if follower not in self.held:
            self.held[follower] = None
            follower.holds += 1
        if follower.reading is None:
            self._loop.queue.request(follower)

    def hold_session(self, session_id: str) -> bool:
        """Hold it in each folder that has it. Returns whether any does."""
        having = [
            folder
            for folder in self._loop.folders
            if session_id in folder.followers or folder.witnesses.of(session_id) or folder.source.has(session_id)
        ]
        for folder in having:
            self.hold(folder, session_id)
        return bool(having)

    def only(self, session_ids: Iterable[str]) -> str:
        first, *others = fitting = sorted(set(session_ids))
        if others:
            raise AmbiguousTarget(f"{self.name.given!r} fits more than one session: {', '.join(fitting)}")
        return first

    # Matching

    def match(self) -> Match:
        match = self._match()
        held = {follower.session_id for follower in self.held}
        for session_id in match.session_ids:
            if session_id not in held:
                self.hold_session(session_id)
        self._meant = set(match.session_ids)
        match.is_current = all(map(self._is_current, match.session_ids))
        if tracked := None if match.runs else self.tracked:
            match.awaits_process = bool(tracked.pid and not tracked.ended)
            match.process_ended = tracked.ended if self.was_searched else None
        return match

    def _is_current(self, session_id: str) -> bool:
        """A session that is known only from the journal has no follower, and nothing more to come."""
        session = self._index.session(session_id)
        followers = self._loop.followers_of(session_id)
        return not followers or bool(session and session.is_current and all(each.reading for each in followers))

    def _match(self) -> Match:
        """Real ids count first, then keys, names, pids and prefixes."""
        text = self.name.text
        if found := self._by_id(text):
            return found
        if runs := self._index.runs(text):
            home = self._index.home(runs[-1].agent_id)
            match = self._conversations([home.session_id])
            match.runs = runs
            match.has_later_run = home.runs_handed_on.get(runs[-1].agent_id, 0) > runs[-1].run
            return match
        is_key = text in self._loop.keys.by_key
        if self.session_id and not is_key and (self.exited or not self._is_name_of_later_session()):
            return self._by_id(self.session_id)
        if (found_by_process := self._by_process()) is not None:
            self.follows_process = True
            return found_by_process
        if fitting := _latest(self._fitting(Fit.PREFIX)):
            self.session_id = self.only(witness.session_id for witness in fitting)
            return self._by_id(self.session_id)
        return Match()

    def _by_process(self) -> Match | None:
        if tracked := self._loop.keys.by_key.get(self.name.text):
            return self._by_key(tracked)
        if named := self._find_named():
            return self._by_name(named)
        if self._process and (spawned := list(filter(self._process.spawned, self._loop.witnesses))):
            return self._by_pid(spawned)
        return None

    def _visited(self, witnesses: list[Witness]) -> list[str]:
        """The conversations that these have been in. The current one is last."""
        seen = [visit.session_id for witness in witnesses for visit in witness.visits]
        return [*seen, *self.itinerary, *(witness.session_id for witness in witnesses if not witness.gone)]

    def _witnesses_of(self, session_ids: Iterable[str]) -> list[Witness]:
        return [each for known in session_ids for folder in self._loop.folders for each in folder.witnesses.of(known)]

    def _fitting(self, fit: Fit) -> list[Witness]:
        labels = ((each, Label(each.session_id, name=each.sighting.name)) for each in self._loop.witnesses)
        return [witness for witness, label in labels if self.name.fit(label) is fit]

    def _by_id(self, given_id: str) -> Match:
        known = [each for each in spellings(given_id) if self._index.session(each) or self._loop.followers_of(each)]
        if given_id in self.itinerary and given_id == self.session_id:
            known += self.itinerary
        if exited := self.exited:  # Others may have had the session before and since.
            match = self._conversations(
                known, lambda each: each.pid in (None, exited.pid) and each.ended_at <= exited.time
            )
            match.processes = [process for process in match.processes if process.ended]
            return match
        match = self._conversations(known)
        if self.since < math.inf and not match.live:
            self._add_switch(match, known)
        return match

    def _add_switch(self, match: Match, session_ids: list[str]) -> None:
        """The process has left for another conversation since the mark. Its command, or its exit, ends the wait."""
        for witness in self._witnesses_of(session_ids):
            for left, entered in zip(witness.visits, witness.visits[1:], strict=False):
                if left.session_id in session_ids and left.until > self.since:
                    there = self._index.results(entered.session_id).events
                    match.results += [each for each in there if isinstance(each, SessionCommand)]
                    match.session_ids.insert(0, entered.session_id)
                    match.session_ids.insert(0, witness.session_id)
                    if (process := self._index.process(witness.id)) and process.ended:
                        match.processes.append(process)

    def _by_key(self, tracked: Tracked) -> Match:
        """A key that has been tracked again no longer means what earlier attempts did."""
        loop = self._loop
        ids = [each for known in tracked.session_ids for each in spellings(known) if loop.followers_of(each)]
        witnesses = self._witnesses_of(ids)
        earlier = [witness for witness in witnesses if tracked.is_earlier_attempt(witness)]
        later_pids = {witness.sighting.pid for witness in witnesses if witness not in earlier}
        # In a container, each attempt may have the same pid.
        their_pids = {witness.sighting.pid for witness in earlier} - {None, *later_pids}
        resumed = {witness.session_id for witness in witnesses if witness not in earlier}
        ids = [known for known in ids if known not in tracked.earlier or known in resumed]
        match = self._conversations(
            ids, lambda result: result.ended_at.timestamp() > tracked.since and result.pid not in their_pids
        )
        theirs = [self._index.process(witness.id) for witness in earlier]
        match.processes = [
            process
            for process in match.processes
            if all(process is not other for other in theirs) and process.activity.left_at > tracked.since
        ]
        return match

    def _by_pid(self, spawned: list[Witness]) -> Match:
        live = [witness for witness in spawned if not witness.gone]
        for pid in {witness.sighting.pid for witness in live}:
            self.only(witness.session_id for witness in live if witness.sighting.pid == pid)
        pids = {witness.sighting.pid for witness in spawned}
        began = min(witness.began for witness in spawned)
        visited = self._visited(spawned)

        def is_theirs(result: SessionResult) -> bool:
            was_handed_on = result.session_id not in visited
            return result.pid in pids or was_handed_on or (result.pid is None and result.ended_at.timestamp() > began)

        match = self._conversations(visited, is_theirs)
        own = [self._index.process(witness.id) for witness in spawned]
        match.processes = [
            process
            for process in match.processes
            if process.activity.session_id not in visited or any(process is each for each in own)
        ]
        return match

    def _find_named(self) -> Witness | None:
        """A name stays with its process. It passes on to a session that starts when that one has exited."""
        if self._named and not (self._named.gone and self._has_no_result(self._by_name(self._named))):
            return self._named
        named = _latest(self._fitting(Fit.NAME))
        if named and self._named is None:
            rivals = (each for each in self._loop.witnesses if self.name.fit(Label("", pid=each.sighting.pid)))
            self.only(each.session_id for each in (*named, *(rival for rival in rivals if not rival.gone)))
        if named and (self._named is None or named[-1].began > self._named.began):
            if self._named or self.session_id:
                self.itinerary = []  # It was the earlier process's.
            self._named = named[-1]
            self.session_id = None
        return self._named

    def _is_name_of_later_session(self) -> bool:
        """The name was found on a session that had exited. Has a running one got it since?"""
        running = [witness for witness in self._fitting(Fit.NAME) if not witness.gone]
        return bool(running) and self._has_no_result(self._by_id(self.session_id or ""))

    def _has_no_result(self, match: Match) -> bool:
        return not match.live and not any(each.ended_at.timestamp() > self.since for each in match.results)

    def _by_name(self, witness: Witness) -> Match:
        return self._conversations(self._visited([witness]))

    def _conversations(self, session_ids: list[str], is_meant: Callable[[SessionResult], bool] | None = None) -> Match:
        """These, and what became of the stretches that they handed on."""
        match = Match()
        results: dict[str, SessionResult] = {}
        asked = list(dict.fromkeys(reversed(session_ids)))[::-1]
        current = set(asked)
        for session_id in asked:
            found = self._index.results(session_id)
            results |= {each.id: each for each in found.events if is_meant is None or is_meant(each)}
            match.session_ids += [session_id, *found.successors]
            match.goes_on_elsewhere |= bool(found.awaited)
            current.update(found.awaited)
        match.results = list(results.values())
        if len(asked) > 1:  # Only timestamps can join one file to another.
            match.results.sort(key=lambda result: result.ended_at)
        for session in filter(None, map(self._index.session, current)):
            here = (each for each in session.processes.values() if each.activity.session_id == session.session_id)
            match.processes += here
        return match


def _latest(witnesses: list[Witness]) -> list[Witness]:
    """Those that run, or else the one that began last."""
    by_age = sorted(witnesses, key=lambda witness: witness.began)
    return [witness for witness in by_age if not witness.gone] or by_age[-1:]
