"""One Codex session: its own thread and its subagents'. It reads them, and says who is there and in what status."""

from collections.abc import Iterator
from dataclasses import replace

from subwatch.clock.rulings import NEVER, Who
from subwatch.clock.stability import StabilityClock
from subwatch.events import OpenCall
from subwatch.signals import Status
from subwatch.sources.codex.jobs import Jobs
from subwatch.sources.codex.locks import Locks
from subwatch.sources.codex.paths import Names, Rollouts, created_at
from subwatch.sources.codex.reader import Reader
from subwatch.sources.codex.thread import Thread
from subwatch.sources.codex.turns import QUESTION, Turn
from subwatch.sources.codex.work import open_calls
from subwatch.sources.seam import Surroundings
from subwatch.sources.witness import Witness

_REVIEWER_STARTS_WITHIN = 300.0
"""Seconds from the making of a reviewer's thread to its turn."""


class CodexConversation:
    cost_usd = None

    def __init__(
        self, session_id: str, rollouts: Rollouts, locks: Locks, names: Names, surroundings: Surroundings
    ) -> None:
        self._id = session_id
        self._rollouts = rollouts
        self._locks = locks
        self._names = names
        self._surroundings = surroundings
        self._root = Reader(session_id, rollouts, locks, surroundings)
        self.readers = {session_id: self._root}
        self._unread = {session_id}
        self._jobs = Jobs(self._root, self.readers, self, surroundings.windows)

    @property
    def folders(self) -> dict[str, int]:
        """None of its own: the source watches those of all threads that have a lock file."""
        return {}

    @property
    def written_at(self) -> float:
        return self._root.thread.written_at if self._root.thread else 0.0

    @property
    def version(self) -> str | None:
        """Of the Codex that began it."""
        return self._root.thread.meta.version if self._root.thread else None

    # Reading

    def changed(self, thread_id: str) -> None:
        """This thread of the session's has a new line or another holder."""
        if thread_id not in self.readers:
            self.readers[thread_id] = Reader(thread_id, self._rollouts, self._locks, self._surroundings)
        self._unread.add(thread_id)

    def look(self, *, everything: bool) -> None:
        witnesses = self._surroundings.witnesses.of(self._id)
        if witnesses and all(witness.gone for witness in witnesses):
            self._locks.take_hosts_word(self._id, list(self.readers))
        for reader in self.readers.values():
            is_active = reader is self._root or reader.is_active
            if is_active or everything:
                self._unread.add(reader.id)
                reader.must_search |= is_active and everything

    def read(self, stop_at: float) -> bool:
        while self._unread:
            reader = self.readers[min(self._unread)]
            if not reader.read(stop_at):
                return False
            self._unread.discard(reader.id)
            for agent_id in self._named_by(reader.thread) if reader.thread else ():
                if agent_id not in self.readers:
                    self._locks.check([agent_id])
                    self.changed(agent_id)
            if self._unread and self._surroundings.clock.stopwatch() > stop_at:
                return False
        return True

    def _named_by(self, thread: Thread) -> Iterator[str]:
        yield from thread.launches
        while thread.reviews:
            began = created_at(thread.reviews.pop())
            for thread_id in self._rollouts.begun_between(began - _REVIEWER_STARTS_WITHIN, began):
                meta = self._rollouts.meta(thread_id)
                if meta and meta.role == "subagent" and meta.session_id == self._id:
                    yield thread_id

    def judge(self, clock: StabilityClock) -> Iterator[None]:
        self._names.read()
        self._jobs.judge(clock)
        yield
        for witness in self._surroundings.witnesses.of(self._id):
            if witness.gone is None:
                self._speak_for(witness, clock)

    # Who is there

    def judge_backlog(self, clock: StabilityClock) -> None:
        """Codex runs only a few subagents at a time, so no backlog of them builds up."""

    def who(self, witness: Witness | None) -> Who:
        thread = self._root.thread
        return Who(
            session_id=self._id,
            cli="codex",
            claude_dir=None,
            name=self._names.by_thread.get(self._id),
            cwd=thread.cwd if thread else witness.sighting.cwd if witness else None,
            entrypoint=thread.meta.originator if thread else None,
            pid=witness.sighting.pid if witness else None,
            witness_id=witness.id if witness else None,
        )

    def witness_of(self, turn: Turn, *, goes_on: bool) -> Witness | None:
        """The one that is there, if the turn goes on. Otherwise the last that was there for its last line."""
        for witness in reversed(self._surroundings.witnesses.of(self._id)):
            had_begun = witness.began <= turn.at or goes_on
            if had_begun and turn.started_at <= (witness.gone_at or NEVER):
                return witness
        return None

    def questions(self, witness: Witness) -> tuple[OpenCall, ...]:
        calls = [call for thread, turn in self._open_turns() for call in open_calls(thread.meta, turn)]
        return tuple(sorted(calls, key=_is_unlikely_to_ask))

    def _open_turns(self) -> Iterator[tuple[Thread, Turn]]:
        for reader in self.readers.values():
            thread = reader.thread
            if thread and thread.turns and thread.turns[-1].ending is None and reader.is_alive:
                yield thread, thread.turns[-1]

    def _speak_for(self, witness: Witness, clock: StabilityClock) -> None:
        """A Codex process states nothing of itself, so all that its witness says comes from the lines."""
        before = witness.sighting
        who = self.who(witness)
        status = self._status(witness, clock)
        status_at: float | None
        if before.status is None:
            is_at_work = status == "working" and clock.stretches
            status_at = max(clock.stretches[-1].work.started_at if is_at_work else self.written_at, witness.began)
        else:
            status_at = before.status_at if status == before.status else self._surroundings.clock.wall()
        sighting = replace(
            before,
            name=who.name,
            cwd=who.cwd,
            entrypoint=who.entrypoint,
            version=self.version,
            status=status,
            reason="question" if status == "blocked" else None,
            status_at=status_at,
            prompted=before.prompted or self._root.is_alive,
        )
        self._surroundings.witnesses.see(witness, sighting)

    def _status(self, witness: Witness, clock: StabilityClock) -> Status:
        turns = [turn for _, turn in self._open_turns()]
        if any(turn.is_asking for turn in turns):
            return "blocked"
        if witness.sighting.pid is None:
            return "unknown"
        if turns:
            return "working"
        rulings = [ruling for _, ruling in clock.stretches]
        if any(ruling.in_progress for ruling in rulings):
            return "background"
        return "working" if any(ruling.due > clock.now for ruling in rulings) else "idle"


def _is_unlikely_to_ask(call: OpenCall) -> bool:
    return call.tool != QUESTION and "require_escalated" not in str(call.input)
