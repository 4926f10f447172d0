"""Find the session or subagent that a host means, among the live and, failing that, in the files."""

import asyncio
import itertools
from dataclasses import dataclass
from typing import Self

from subwatch.claude.paths import Home, is_session_id
from subwatch.claude.values import is_id
from subwatch.errors import AmbiguousTarget
from subwatch.events import SubagentCompleted, SubagentStarted
from subwatch.system.process import probe
from subwatch.watch import homes
from subwatch.watch.folder import Folder
from subwatch.watch.keys import Tracked
from subwatch.watch.loop import Loop
from subwatch.watch.session import Session

SHORTEST_PREFIX = 4
_SEARCH_STEP = 200

NEVER_SEEN = (
    "never seen. Check the id for a typo, and that the CLI uses this Claude folder (CLAUDE_CONFIG_DIR). "
    "A session that has exited is found only by its id. "
    "A CLI that has yet to start, inherits CLAUDE_CODE_CHILD_SESSION or has --no-session-persistence writes nothing"
)


@dataclass(frozen=True, slots=True)
class Match:
    sessions: list[Session]
    run: SubagentStarted | SubagentCompleted | None = None
    """Set if the target is a subagent."""

    @property
    def live(self) -> list[Session]:
        return [session for session in self.sessions if not session.story.ended]


class Target:
    """Use as a context manager: a pid is followed for as long as it is a target."""

    def __init__(self, loop: Loop, given: str | int) -> None:
        if not isinstance(given, str | int) or given == "" or (isinstance(given, int) and not 0 < given < 2**31):
            raise ValueError(f"a target is an id, a name, a key or a pid, not {given!r}")
        self._loop, self.given = loop, given
        self._text = given if isinstance(given, str) else ""
        self._pid = given if isinstance(given, int) else _as_pid(given)
        self._process: Tracked | None = None
        self.searched = False

    def __enter__(self) -> Self:
        context = self._loop.context
        context.readers.append(self._may_be_in)
        if self._pid and self._text not in context.keys.by_key and probe(self._pid):
            self._follow_pid()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.context.readers.remove(self._may_be_in)
        if self._process:
            self._loop.context.keys.release(self._process)

    def _follow_pid(self) -> None:
        assert self._pid
        self._process = self._loop.context.keys.follow_pid(self._pid)
        self._loop.keys_changed()

    @property
    def tracked(self) -> Tracked | None:
        return self._loop.context.keys.by_key.get(self._text) or self._process

    def _may_be_in(self, session: Session) -> bool:
        """A subagent could be in any session, but a session id or a pid spares us reading the others."""
        return not (self.tracked or is_session_id(self._text)) or bool(self.match([session]).sessions)

    def is_touched_by(self, changed: list[Session]) -> bool:
        return bool((self.tracked and self.tracked.ended) or (changed and self.match(changed).sessions))

    def match(self, among: list[Session] | None = None) -> Match:
        """Real ids count first, then keys, pids, names and prefixes."""
        text, process = self._text, self._process
        sessions = [*self._loop.ended, *self._loop.sessions] if among is None else among
        if exact := [session for session in sessions if text in session.session_ids]:
            return Match(exact)
        if runs := [(run, session) for session in sessions if (run := session.story.run_of(text))]:
            run, session = max(runs, key=lambda pair: (pair[0].run, isinstance(pair[0], SubagentCompleted)))
            return Match([session], run)
        if tracked := self._loop.context.keys.by_key.get(text):
            return Match([session for session in sessions if session.key == text and tracked.is_current(session)])
        if process:
            return Match([session for session in sessions if process.spawned(session)])
        loose = [session for session in sessions if self._fits_loosely(session)]
        if among is None and loose:
            loose = Match(loose).live or loose[-1:]
            # From here on it means this session, even if another one comes to fit.
            self._text = self._only({session.record.session_id for session in loose})
        return Match(loose)

    def _fits_loosely(self, session: Session) -> bool:
        record = session.record
        return (
            self._text == record.name
            or (self._pid or 0) == record.pid
            or any(map(self._is_prefix, session.session_ids))
        )

    def _is_prefix(self, session_id: str) -> bool:
        return len(self._text) >= SHORTEST_PREFIX and session_id.startswith(self._text)

    def _only(self, session_ids: set[str]) -> str:
        if len(session_ids) > 1:
            raise AmbiguousTarget(f"{self.given!r} fits more than one session: {', '.join(sorted(session_ids))}")
        return session_ids.pop()

    async def look_up(self) -> None:
        await self._loop.catch_up()
        await self.look_in_files()

    async def look_in_files(self) -> None:
        """Read the target from its files, if it was over before we came."""
        for folder in self._loop.folders.values():
            if not self.match().sessions and (home := await self._search(folder)):
                folder.recall(home)
                await self._loop.catch_up(look=False)
        if self._pid and not self.tracked and not self.match().sessions and len(self._text) < 8:
            self._follow_pid()  # It has gone and left nothing, which ends a wait.
            await self._loop.catch_up(look=False)
        self.searched = True

    async def _search(self, folder: Folder) -> Home | None:
        text, tracked = self._text, self.tracked
        if tracked and tracked.start and not tracked.exited:
            return None
        left = [r for r in folder.records.all() if r.name == text or (r.pid == self._pid and not probe(r.pid or 0))]
        ids = [*reversed(tracked.session_ids if tracked else ()), text]
        ids += [record.session_id for record in sorted(left, key=lambda record: -(record.started_at or 0))]
        for session_id in filter(is_id, ids):
            if known := homes.home_of(folder.claude, session_id):
                return known
        if tracked or not is_id(text) or is_session_id(text):
            return None
        found: list[tuple[Home, float]] = []
        listing = homes.sessions(folder.claude)
        while batch := list(itertools.islice(listing, _SEARCH_STEP)):
            found += batch
            await asyncio.sleep(0)
        if fitting := {
            home.session_id: home for home, written in found if written and self._is_prefix(home.session_id)
        }:
            return fitting[self._only(set(fitting))]
        for count, (home, _) in enumerate(sorted(found, key=lambda pair: -pair[1])):
            if homes.holds_agent(home, text):
                return homes.home_of(folder.claude, home.session_id)
            if count % 20 == 0:
                await asyncio.sleep(0)
        return None


def _as_pid(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 and int(text) else None
