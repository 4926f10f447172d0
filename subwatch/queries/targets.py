"""Which processes, and which of their results, does a host mean by a target?"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from subwatch.errors import AmbiguousTarget
from subwatch.events import SessionEvent
from subwatch.loop.loop import Loop
from subwatch.results.index import Run, SessionResult
from subwatch.sessions.keys import Tracked
from subwatch.sessions.process import CliProcess, Phase
from subwatch.sources.claude.files.paths import is_session_id

SHORTEST_PREFIX = 4

NEVER_SEEN = (
    "never seen. Check the id for a typo, and that the CLI uses this Claude folder (CLAUDE_CONFIG_DIR). "
    "A session that has exited is found by its name or pid only if a journal has it. "
    "A CLI that has yet to start, inherits CLAUDE_CODE_CHILD_SESSION or has --no-session-persistence writes nothing"
)


@dataclass(frozen=True, slots=True)
class Match:
    processes: list[CliProcess] = field(default_factory=list)
    results: list[SessionResult] = field(default_factory=list)
    """Oldest first."""
    runs: list[Run] = field(default_factory=list)
    """Set if the target is a subagent."""

    def __bool__(self) -> bool:
        return bool(self.processes or self.results or self.runs)

    @property
    def live(self) -> list[CliProcess]:
        """Those that may have more to tell."""
        return [process for process in self.processes if process.phase is not Phase.ENDED]


class Target:
    """Use as a context manager: for that long, the loop reads and keeps the processes that it may mean."""

    def __init__(self, loop: Loop, given: str | int, after: datetime | None = None) -> None:
        if not isinstance(given, str | int) or given == "" or (isinstance(given, int) and not 0 < given < 2**31):
            raise ValueError(f"a target is an id, a name, a key or a pid, not {given!r}")
        self._loop, self._index, self.given = loop, loop.publisher.index, given
        self.since = after.timestamp() if after else math.inf
        self.text = given if isinstance(given, str) else ""
        self.pid = given if isinstance(given, int) else _as_pid(given)
        self.session_id: str | None = None
        """Once a name or a prefix has fitted a session it means that one, even if another comes to fit."""
        self.is_name = False
        """A name passes on, though, to a session that starts when that one has exited."""
        self.exited: SessionEvent | None = None
        """The journal's last word on the process, if it was found there by its pid."""
        self.was_searched = False
        self._process: Tracked | None = None

    def __enter__(self) -> Self:
        self._loop.questions[self] = None
        if self.pid and self.text not in self._loop.keys.by_key:
            self._process = self._loop.keys.follow_pid(self.pid)
        return self

    def __exit__(self, *_: object) -> None:
        del self._loop.questions[self]
        if self._process:
            self._loop.keys.release(self._process)

    @property
    def tracked(self) -> Tracked | None:
        """The key, or the pid, whose exit can end a wait."""
        return None if self.session_id else self._loop.keys.by_key.get(self.text) or self._process

    def means(self, process: CliProcess) -> bool:
        """A quick test, which errs towards yes."""
        if runs := self._index.runs(self.text):
            return runs[-1].session_id in process.session_ids or self._index.runner(runs[-1].agent_id) is process
        text = (self.session_id or self.text).lower()
        return (
            any(known.lower() == text or self.is_prefix_of(known) for known in process.session_ids)
            or self.text in (process.key, process.record.name)
            or (self._process is not None and self._process.spawned(process))
        )

    def may_mean(self, process: CliProcess) -> bool:
        """A subagent that has not been found could be in any session."""
        is_open = not (self.session_id or self.tracked or is_session_id(self.text) or self._index.runs(self.text))
        return is_open or self.means(process)

    def is_prefix_of(self, session_id: str) -> bool:
        return len(self.text) >= SHORTEST_PREFIX and session_id.lower().startswith(self.text.lower())

    def match(self) -> Match:
        """Real ids count first, then keys, names, pids and prefixes."""
        loop = self._loop
        if (found := self._session(self.session_id or self.text)) and not self._name_has_passed_on(found):
            return found
        if runs := self._index.runs(self.text):
            runner = self._index.runner(runs[-1].agent_id)
            # One that has moved to the background has no claims left. Its successor may not have been read yet.
            return Match([runner] if runner and runner.claims else self._holding(runs[-1].session_id), runs=runs)
        if self.session_id and not self._name_has_passed_on(found):
            return Match()
        if tracked := loop.keys.by_key.get(self.text):
            return self._attempt(tracked)
        if named := self._last_of(process for process in loop.processes if process.record.name == self.text):
            rivals = (each for each in loop.processes if each.record.pid == self.pid and not each.is_gone)
            self.is_name = True
            return self._choose([*named, *rivals])
        if self._process and (spawned := list(filter(self._process.spawned, loop.processes))):
            return Match(spawned, self._results_of(spawned))
        fitting = (process for process in loop.processes if any(map(self.is_prefix_of, process.session_ids)))
        return self._choose(self._last_of(fitting))

    def is_known(self) -> bool:
        """Does it fit a process that we know, other than as an ancestor's pid?"""
        match = self.match()
        return bool(
            match and (self.session_id or not self._process or self.pid in (p.record.pid for p in match.processes))
        )

    def only(self, session_ids: Iterable[str]) -> str:
        first, *others = fitting = sorted(set(session_ids))
        if others:
            raise AmbiguousTarget(f"{self.given!r} fits more than one session: {', '.join(fitting)}")
        return first

    def _name_has_passed_on(self, found: Match) -> bool:
        if not self.is_name or found.live or any(each.ended_at.timestamp() > self.since for each in found.results):
            return False
        began = max((process.began for process in found.processes), default=0)
        return any(each.record.name == self.text and each.began > began for each in self._loop.processes)

    def _choose(self, processes: list[CliProcess]) -> Match:
        if not processes:
            return Match()
        self.session_id = self.only(process.session_ids[-1] for process in processes)
        return self.match()

    def _last_of(self, processes: Iterable[CliProcess]) -> list[CliProcess]:
        """Those that run, or else the one that began last."""
        found = sorted(processes, key=lambda process: process.began)
        return [process for process in found if not process.is_gone] or found[-1:]

    def _holding(self, session_id: str) -> list[CliProcess]:
        return [process for registry in self._loop.registries.values() for process in registry.holders.of(session_id)]

    def _session(self, given_id: str) -> Match:
        processes = [process for session_id in spellings(given_id) for process in self._holding(session_id)]
        results = self._results_of(processes, spellings(given_id))
        if exited := self.exited:  # Others may have had the session before and since.
            ours = [each for each in results if each.pid in (None, exited.pid) and each.ended_at <= exited.time]
            return Match([process for process in processes if process.is_gone], ours)
        return Match(processes, results)

    def _attempt(self, tracked: Tracked) -> Match:
        """A key that has been tracked again no longer means what earlier attempts did."""
        keyed = [process for process in self._loop.processes if process.key == tracked.key]
        earlier = [process for process in keyed if tracked.is_earlier_attempt(process)]
        their_pids = {process.record.pid for process in earlier} - {None}

        def is_current(result: SessionResult) -> bool:
            return result.ended_at.timestamp() > tracked.since and result.pid not in their_pids

        current = [
            process
            for process in keyed
            if process not in earlier
            and (
                process.began >= tracked.since
                or self._index.of(process).activity.busy
                or any(map(is_current, self._index.in_process(process)))
            )
        ]
        return Match(current, list(filter(is_current, self._results_of(current))))

    def _results_of(self, processes: list[CliProcess], session_ids: Iterable[str] = ()) -> list[SessionResult]:
        found = [each for session_id in session_ids for each in self._index.in_session(session_id)]
        found += (each for process in processes for each in self._index.in_process(process))
        return sorted({each.id: each for each in found}.values(), key=lambda each: each.ended_at)


def spellings(session_id: str) -> list[str]:
    """`uuidgen` prints capitals on macOS."""
    return list(dict.fromkeys((session_id, session_id.lower(), session_id.upper())))


def _as_pid(text: str) -> int | None:
    """Eight digits or more are the start of a session id."""
    return int(text) if text.isascii() and text.isdigit() and len(text) < 8 and int(text) else None
