"""Which of its possible meanings does a target have, among a watcher's own folders?

The first that fits counts. It is asked afresh at each match, since a session may start at any time.

    1. a session's id       ById
    2. a subagent's id      BySubagent
    3. a key                ByKey
    4. the choice that was kept, if there is one
    5. a name               ByName       kept
    6. a pid                ByPid
    7. the start of an id   ById         kept

A choice is kept so that a wait stays with its session when another comes to fit. If none of these fits, `lookup.py`
searches the disk, and what it finds is kept too. A kept choice gives way only to a later process with that name.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Self

from subwatch.loop.keys import Tracked
from subwatch.loop.loop import Loop
from subwatch.queries.holds import Holds
from subwatch.queries.knowledge import LocalKnowledge
from subwatch.queries.matching import Match
from subwatch.queries.meanings import ById, ByKey, ByName, ByPid, BySubagent, Meaning
from subwatch.queries.naming import Fit, Label, Name, running_or_latest
from subwatch.sources.witness import Witness


class LocalTarget:
    """One target of a question. Use it in `with`: for that long, the loop reads and keeps what it means."""

    def __init__(self, loop: Loop, given: str | int, after: datetime | None = None) -> None:
        self.name = Name(given)
        self.holds = Holds(loop)
        self._loop = loop
        self._known = LocalKnowledge(loop, after)
        self._by_pid: ByPid | None = None
        """Set if the text could be a pid."""
        self._kept: Meaning | None = None
        self._was_searched = False
        self._last_matched: set[str] = set()

    def __enter__(self) -> Self:
        if self.name.pid and not self.key:
            self._by_pid = ByPid(self.name, self._loop.keys.follow_pid(self.name.pid))
        return self

    def __exit__(self, *_: object) -> None:
        self.holds.release_all()
        if self._by_pid:
            self._loop.keys.release(self._by_pid.tracked)

    # What the text can be

    @property
    def key(self) -> Tracked | None:
        return self._loop.keys.by_key.get(self.name.text)

    @property
    def is_live_pid(self) -> bool:
        """Then it is never a prefix, nor the pid of an older process."""
        return self._by_pid is not None and self._by_pid.tracked.start is not None

    @property
    def may_be_prefix(self) -> bool:
        return self.name.may_be_prefix and not self.is_live_pid

    @property
    def tracked(self) -> Tracked | None:
        """The key, or the pid, whose exit can end a wait."""
        if self._kept:
            return None
        return self.key or (self._by_pid.tracked if self._by_pid else None)

    # The search of the disk

    @property
    def needs_search(self) -> bool:
        """Could an old session, or one of its subagents, be what it means?"""
        is_accounted_for = self.match() or self._kept or self.key or self.is_live_pid
        return bool(self.name.text) and not is_accounted_for

    @property
    def was_searched(self) -> bool:
        """There is nowhere left to look. If it has no match now, it has never been seen."""
        return self._was_searched

    def keep(self, found: Meaning) -> None:
        self._kept = found

    def end_search(self) -> None:
        self._was_searched = True

    # Matching

    def match(self) -> Match:
        """What is known of it now. Any conversation that it has come to mean is held from here on."""
        meaning = self.meaning()
        match = meaning.match(self._known) if meaning else Match()
        held = {follower.session_id for follower in self.holds}
        for session_id in match.session_ids:
            if session_id not in held:
                self.holds.add_wherever_found(session_id)
        self._last_matched = set(match.session_ids)
        match.is_current = all(map(self._known.is_current, match.session_ids))
        if not match.runs and (tracked := self.tracked):
            match.awaits_process = bool(tracked.pid and not tracked.ended)
            match.process_ended = tracked.ended if self._was_searched else None
        return match

    @property
    def is_sought(self) -> bool:
        """It has meant nothing so far, and the search is still under way."""
        return not (self._was_searched or self._last_matched or self._kept or self.tracked)

    def may_be_touched_by(self, session_ids: Iterable[str]) -> bool:
        """A quick test of whether news of these conversations can change its match. It errs towards yes."""
        if self.is_sought:
            known = self._known
            is_known_id = known.sessions_with_id(self.name.text) or known.index.runs(self.name.text)
            return bool(is_known_id) or any(map(self._fit, known.witnesses_of(session_ids)))
        may_come_to_mean_another = self.tracked or self._kept or not self._last_matched
        return bool(may_come_to_mean_another) or not self._last_matched.isdisjoint(session_ids)

    def meaning(self) -> Meaning | None:
        """See the table at the top."""
        text = self.name.text
        if self._known.sessions_with_id(text):
            return ById(text)
        if runs := self._known.index.runs(text):
            return BySubagent(runs)
        if key := self.key:
            return ByKey(key)
        self._kept = self._choose_by_name() or self._kept
        if self._kept:
            return self._kept
        if self._by_pid and self._by_pid.has_shown_session(self._known):
            return self._by_pid
        self._kept = self._choose_by_prefix()
        return self._kept

    def _choose_by_name(self) -> ByName | None:
        """A process with this name, unless the choice that was kept still stands.

        Say `shop` has exited. A host takes a mark, starts a new `shop` and waits at once. The wait finds the old one
        first, which is spent, and so moves to the new one when that appears.
        """
        kept = self._kept
        if kept and not kept.is_spent(self._known):
            return None
        named = self._fitting(Fit.NAME) if self.name.text else []
        if not named or (kept and not kept.gives_way_to(named[-1])):
            return None
        if not isinstance(kept, ByName):
            self.name.only(witness.session_id for witness in (*named, *self._running_with_pid()))
        return ByName(named[-1])

    def _choose_by_prefix(self) -> ById | None:
        fitting = self._fitting(Fit.PREFIX) if self.may_be_prefix else []
        return ById(self.name.only(witness.session_id for witness in fitting)) if fitting else None

    def _fitting(self, fit: Fit) -> list[Witness]:
        """The running witnesses that it fits in this way, oldest first, or else the latest that has gone."""
        fitting = [witness for witness in self._loop.witnesses if self._fit(witness) is fit]
        fitting.sort(key=lambda witness: witness.began)
        return running_or_latest(fitting, is_running=lambda each: not each.gone, began=lambda each: each.began)

    def _fit(self, witness: Witness) -> Fit | None:
        return self.name.fit(Label(witness.session_id, name=witness.sighting.name))

    def _running_with_pid(self) -> list[Witness]:
        """A name such as `4242` is ambiguous while another session's process has that pid."""
        pid = self.name.pid
        return [witness for witness in self._loop.witnesses if pid and witness.sighting.pid == pid and not witness.gone]
