"""One Codex session: its own thread and its subagents'. It cuts their turns into jobs, for the rules to judge."""

import bisect
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from subwatch.clock.rulings import NEVER, Run, Stretch, Who
from subwatch.clock.stability import StabilityClock
from subwatch.events import OpenCall, Pending, Tally
from subwatch.signals import Status
from subwatch.sources.codex.locks import Locks
from subwatch.sources.codex.paths import Names, Rollouts, created_at
from subwatch.sources.codex.reader import Reader
from subwatch.sources.codex.rules import Child, Job, Prospect, joins, rule_on
from subwatch.sources.codex.thread import Thread
from subwatch.sources.codex.turns import QUESTION, Shell, Turn
from subwatch.sources.seam import Surroundings
from subwatch.sources.witness import Witness
from subwatch.spending import Spending

_REVIEWER_STARTS_WITHIN = 300.0
"""Seconds from the making of a reviewer's thread to its turn."""


class CodexConversation:
    folders: dict[str, int] = {}  # noqa: RUF012
    """None of its own: the source watches those of all threads that have a lock file."""
    cost_usd = None

    def __init__(
        self, session_id: str, rollouts: Rollouts, locks: Locks, names: Names, surroundings: Surroundings
    ) -> None:
        self._id = session_id
        self._rollouts = rollouts
        self._locks = locks
        self._names = names
        self._surroundings = surroundings
        self._windows = surroundings.windows
        self._root = Reader(session_id, rollouts, locks, surroundings)
        self.readers = {session_id: self._root}
        self._unread = {session_id}
        self._ended: list[Child] = []
        """The runs that have a verdict, and whose stretch has none yet, in the order of their starts."""
        self._open: list[Child] = []

    @property
    def written_at(self) -> float:
        return self._root.thread.written_at if self._root.thread else 0.0

    # Reading

    def changed(self, thread_id: str) -> None:
        """This thread of the session's has a new line or another holder."""
        if thread_id not in self.readers:
            self.readers[thread_id] = Reader(thread_id, self._rollouts, self._locks, self._surroundings)
        self._unread.add(thread_id)

    def look(self, *, everything: bool) -> None:
        for reader in self.readers.values():
            is_active = reader is self._root or reader.hold or (reader.thread and reader.thread.turns)
            if is_active or everything or reader.id in self._locks.holds:
                self._unread.add(reader.id)
                reader.must_search |= everything and bool(is_active)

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
        return True

    def _named_by(self, thread: Thread) -> Iterator[str]:
        yield from thread.launches
        while thread.reviews:
            began = created_at(thread.reviews.pop())
            for thread_id in self._rollouts.begun_between(began - _REVIEWER_STARTS_WITHIN, began):
                meta = self._rollouts.meta(thread_id)
                if meta and meta.role == "subagent" and meta.session_id == self._id:
                    yield thread_id

    # Judging

    def judge(self, clock: StabilityClock) -> None:
        self._names.read()
        self._open = []
        for thread_id in sorted(self.readers, reverse=True):  # A subagent is younger than its parent.
            reader = self.readers[thread_id]
            if reader.thread and reader.thread.turns and reader is not self._root:
                self._judge_runs(reader, reader.thread, clock)
        if thread := self._root.thread:
            for turn in [turn for turn in thread.turns if turn.command and turn.end]:
                clock.note_command(self._who_at(turn.at), f"{self._id}:{turn.id}", turn.command or "", turn.at)
            thread.turns = [turn for turn in thread.turns if not (turn.command and turn.end)]
            self._judge_stretches(thread, clock)
        self._show_status(clock)

    def _judge_runs(self, reader: Reader, thread: Thread, clock: StabilityClock) -> None:
        while thread.turns:
            turn = thread.turns[0]
            followed_at = thread.turns[1].started_at if len(thread.turns) > 1 else NEVER
            children = [c for c in self._children(turn.started_at, followed_at) if c.parent_id == reader.id]
            job = self._job(reader, [turn], children, followed_at)
            if turn.shells:
                job = replace(job, shells_hold_until=min(followed_at, self._run_lets_go_at(turn)))
            prospect = rule_on(job, self._windows)
            if not clock.rule_on_run(self._run(reader, thread, turn, prospect), prospect.ruling):
                self._open.append(Child(turn, thread.meta.parent_id, prospect))
                return
            ended = Child(turn, thread.meta.parent_id, prospect._replace(shells=()))
            bisect.insort(self._ended, ended, key=_started_at)
            del thread.turns[0]

    def _run_lets_go_at(self, turn: Turn) -> float:
        """A subagent's shell holds its run until the session's next prompt, and not for longer than the window."""
        session_turns = self._root.thread.turns if self._root.thread else []
        times = [each.started_at for each in session_turns if each.prompt is not None and each.started_at > turn.at]
        deadline = turn.at + self._windows.stop_hook
        if any(deadline < shell.ended_at < NEVER for shell in turn.shells):
            times.append(deadline)
        return min(times, default=NEVER)

    def _judge_stretches(self, thread: Thread, clock: StabilityClock) -> None:
        settled = 0
        while settled < len(thread.turns):
            turns = self._stretch_from(thread.turns, settled)
            after = settled + len(turns)
            followed_at = thread.turns[after].started_at if after < len(thread.turns) else NEVER
            children = self._children(turns[0].started_at, followed_at)
            job = self._job(self._root, turns, children, followed_at)
            prospect = rule_on(job, self._windows)
            if not clock.rule_on_stretch(self._stretch(thread, job, prospect), prospect.ruling):
                break
            del self._ended[: bisect.bisect_left(self._ended, followed_at, key=_started_at)]
            settled = after
        del thread.turns[:settled]

    def _stretch_from(self, turns: list[Turn], first: int) -> list[Turn]:
        own = [turns[first]]
        for index in range(first + 1, len(turns)):
            turn = turns[index]
            # Until its prompt is written it may be a command, which leaves a stretch that a shell holds as it is.
            may_be_command = turn.ending is None and turn.prompt is None and not turn.has_replied
            is_held = may_be_command and self._root.is_alive and any(s.end is None for t in own for s in t.shells)
            if not is_held and not joins(
                own[-1], turn, self._children(own[0].started_at, turn.started_at), self._windows
            ):
                break
            own.append(turn)
        return own

    def _children(self, since: float, until: float) -> list[Child]:
        """The runs that began in this span of time."""
        first = bisect.bisect_left(self._ended, since, key=_started_at)
        last = bisect.bisect_left(self._ended, until, key=_started_at)
        return self._ended[first:last] + [child for child in self._open if since <= _started_at(child) < until]

    def _job(self, reader: Reader, turns: list[Turn], children: list[Child], followed_at: float) -> Job:
        launched = (self.readers[agent_id] for turn in turns for agent_id in turn.agent_ids)
        unbegun = [agent for agent in launched if not (agent.thread and agent.thread.turn_ids)]
        return Job(
            thread_id=reader.id,
            is_session=reader is self._root,
            turns=turns,
            children=children,
            is_alive=reader.is_alive,
            died_at=next((at for at in reader.released_at if turns[-1].started_at <= at < followed_at), None),
            is_launching=followed_at == NEVER and any(agent.hold for agent in unbegun),
            misses_child=bool(unbegun),
            followed_at=followed_at,
            shells_hold_until=followed_at,
        )

    # What the clock is shown

    def _work(self, thread: Thread, turns: list[Turn], prospect: Prospect) -> dict[str, Any]:
        last = turns[-1]
        goes_on = prospect.ended_at == NEVER or bool(prospect.shells)
        return {
            "who": self._who_at(turns[0].started_at, last.at),
            "started_at": turns[0].started_at,
            "ended_at": last.at if prospect.ended_at == NEVER else prospect.ended_at,
            "goes_on": goes_on,
            "evidence": prospect.evidence,
            "prompt": turns[0].prompt,
            "calls": self._calls(thread, last),
            "last_text": _latest(turns, lambda turn: turn.last_text),
            "model": _latest(turns, lambda turn: turn.model),
            "context_tokens": _latest(turns, lambda turn: turn.context_tokens),
            "branch": thread.meta.branch,
        }

    def _run(self, reader: Reader, thread: Thread, turn: Turn, prospect: Prospect) -> Run:
        meta = thread.meta
        parent = self.readers.get(meta.parent_id or "")
        return Run(
            **self._work(thread, [turn], prospect),
            spending=turn.spending,
            denials=turn.denials,
            agent_id=meta.id,
            number=turn.number,
            name_in_ids=turn.id,
            seen=turn.seen,
            is_answered=turn.end is not None,
            agent_type=meta.agent_type,
            description=_description(thread, turn),
            parent_agent_id=None if meta.parent_id == self._id else meta.parent_id,
            tool_use_id=parent.thread.launches.get(meta.id) if parent and parent.thread else None,
            transcript=reader.path,
        )

    def _stretch(self, thread: Thread, job: Job, prospect: Prospect) -> Stretch:
        ended = [child for child in job.children if not any(child is other for other in self._open)]
        spending = Spending()
        denials = 0
        for turn in (*job.turns, *(child.turn for child in ended)):
            spending = spending.plus(turn.spending)
            denials += turn.denials
        shells = prospect.shells or self._standing_shells(prospect.ended_at)
        return Stretch(
            **self._work(thread, job.turns, prospect),
            spending=spending,
            denials=denials,
            first_line=f"{self._id}:{job.turns[0].id}",
            last_line=f"{self._id}:{job.turns[-1].id}",
            position=job.turns[0].number,
            followed_at=job.followed_at,
            subagents=Tally(**Counter(str(child.prospect.ruling.outcome) for child in ended)),
            pending=tuple(Pending(kind="shell", id=shell.id, description=shell.command) for shell in shells),
        )

    def _standing_shells(self, at: float) -> list[Shell]:
        """Those that were running by then, and still are. Any that an earlier holder began died with it."""
        return [
            shell
            for reader in self.readers.values()
            if reader.thread and reader.hold
            for shell in reader.thread.shells.values()
            if reader.hold.since <= shell.started_at <= at < NEVER
        ]

    def _calls(self, thread: Thread, turn: Turn) -> tuple[OpenCall, ...]:
        is_own = thread is self._root.thread
        return tuple(
            OpenCall(
                id=call.id,
                agent_id=None if is_own else thread.meta.id,
                description=None if is_own else _description(thread, turn),
                tool=call.tool,
                input=call.input,
            )
            for call in turn.calls.values()
        )

    # Who is there

    def who(self, witness: Witness | None) -> Who:
        thread = self._root.thread
        return Who(
            session_id=self._id,
            cli="codex",
            claude_dir=None,
            name=self._names.by_thread.get(self._id),
            cwd=thread.cwd if thread else None,
            entrypoint=thread.meta.originator if thread else None,
            pid=witness.sighting.pid if witness else None,
            witness_id=witness.id if witness else None,
        )

    def _who_at(self, since: float, until: float | None = None) -> Who:
        """By the last witness that was there at some time in that span."""
        there = (
            witness
            for witness in reversed(self._surroundings.witnesses.of(self._id))
            if witness.began <= (until or since) + self._windows.flush and since <= (witness.gone_at or NEVER)
        )
        return self.who(next(there, None))

    def questions(self, witness: Witness) -> tuple[OpenCall, ...]:
        calls = [call for thread, turn in self._open_turns() for call in self._calls(thread, turn)]
        return tuple(
            sorted(calls, key=lambda call: (call.tool != QUESTION, "require_escalated" not in str(call.input)))
        )

    def _open_turns(self) -> Iterator[tuple[Thread, Turn]]:
        for reader in self.readers.values():
            thread = reader.thread
            if thread and thread.turns and thread.turns[-1].ending is None and reader.is_alive:
                yield thread, thread.turns[-1]

    def _show_status(self, clock: StabilityClock) -> None:
        """Codex states no status, so its lines are put in the witness's mouth."""
        witnesses = self._surroundings.witnesses
        for witness in (witness for witness in witnesses.of(self._id) if witness.gone is None):
            before = witness.sighting
            status = self._status(clock, witness)
            who = self.who(witness)
            changed_at = self._surroundings.clock.wall() if before.status else self.written_at or before.started_at
            now = replace(
                before,
                name=who.name,
                cwd=who.cwd,
                entrypoint=who.entrypoint,
                version=self._root.thread.meta.version if self._root.thread else None,
                status=status,
                reason="question" if status == "blocked" else None,
                status_at=before.status_at if status == before.status else changed_at,
                prompted=before.prompted or self._root.is_alive,
            )
            witnesses.see(witness, now)

    def _status(self, clock: StabilityClock, witness: Witness) -> Status:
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


def _started_at(child: Child) -> float:
    return child.turn.started_at


def _latest(turns: list[Turn], value_of: Callable[[Turn], object]) -> object:
    return next(filter(None, map(value_of, reversed(turns))), None)


def _description(thread: Thread, turn: Turn) -> str | None:
    """Under the newer protocol a task is encrypted, and only its name can be read."""
    return thread.meta.agent_path or turn.prompt
