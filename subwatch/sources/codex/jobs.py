"""Cut a session's turns into jobs, put each before the clock with its ruling, and let go of those that end.

Nothing is decided here until the clock has declared it. Each judgement starts again from the turns that are left, so
it comes out the same however many lines were read at a time.
"""

import bisect
from collections.abc import Mapping
from typing import Protocol

from subwatch.clock.rulings import NEVER, Who
from subwatch.clock.stability import StabilityClock
from subwatch.clock.windows import Windows
from subwatch.sources.codex.reader import Reader
from subwatch.sources.codex.rules import Child, Job, joins, rule_on
from subwatch.sources.codex.thread import Thread
from subwatch.sources.codex.turns import Shell, Turn
from subwatch.sources.codex.work import as_run, as_stretch
from subwatch.sources.witness import Witness


class Presence(Protocol):
    def who(self, witness: Witness | None) -> Who: ...

    def witness_of(self, turn: Turn, *, goes_on: bool) -> Witness | None: ...


class Jobs:
    def __init__(self, root: Reader, readers: Mapping[str, Reader], presence: Presence, windows: Windows) -> None:
        self._root = root
        self._readers = readers
        self._presence = presence
        self._windows = windows
        self._ended: list[Child] = []
        """The runs that have a verdict, and whose stretch has none yet, in the order of their starts."""
        self._open: list[Child] = []

    def judge(self, clock: StabilityClock) -> None:
        self._open = []
        for thread_id in sorted(self._readers, reverse=True):  # A subagent is younger than its parent.
            reader = self._readers[thread_id]
            if reader.thread and reader is not self._root:
                self._judge_runs(reader, reader.thread, clock)
        if thread := self._root.thread:
            self._take_out_commands(thread, clock)
            self._judge_stretches(thread, clock)

    def _judge_runs(self, reader: Reader, thread: Thread, clock: StabilityClock) -> None:
        while thread.turns:
            turn = thread.turns[0]
            followed_at = thread.turns[1].started_at if len(thread.turns) > 1 else NEVER
            meanwhile = self._runs_begun(turn.started_at, followed_at) if thread.launches else []
            children = [child for child in meanwhile if child.parent_id == reader.id]
            job = self._job(reader, thread, [turn], children, followed_at)
            prospect = rule_on(job, self._windows)
            parent = self._readers.get(thread.meta.parent_id or "")
            call_id = parent.thread.launches.get(reader.id) if parent and parent.thread else None
            run = as_run(job, prospect, self._who(reader, turn), tool_use_id=call_id, transcript=reader.path)
            has_verdict = clock.rule_on_run(run, prospect.ruling) is not None
            child = Child(turn, thread.meta.parent_id, prospect, has_verdict)
            if not has_verdict:
                self._open.append(child)
                return
            bisect.insort(self._ended, child, key=_started_at)
            del thread.turns[0]

    def _take_out_commands(self, thread: Thread, clock: StabilityClock) -> None:
        """Codex runs `/compact` and `!command` as turns, but they are no work of the model's."""
        work = []
        for turn in thread.turns:
            if turn.command and turn.end:
                clock.note_command(self._who(self._root, turn), f"{thread.meta.id}:{turn.id}", turn.command, turn.at)
            else:
                work.append(turn)
        thread.turns = work

    def _judge_stretches(self, thread: Thread, clock: StabilityClock) -> None:
        settled = 0
        while settled < len(thread.turns):
            turns = self._stretch_from(thread.turns, settled)
            after = settled + len(turns)
            followed_at = thread.turns[after].started_at if after < len(thread.turns) else NEVER
            job = self._job(self._root, thread, turns, self._runs_begun(turns[0].started_at, followed_at), followed_at)
            prospect = rule_on(job, self._windows)
            pending = prospect.shells or self._standing_shells(prospect.ended_at)
            stretch = as_stretch(job, prospect, self._who(self._root, turns[-1]), pending)
            if not clock.rule_on_stretch(stretch, prospect.ruling):
                break
            del self._ended[: bisect.bisect_left(self._ended, followed_at, key=_started_at)]
            settled = after
        del thread.turns[:settled]

    def _stretch_from(self, turns: list[Turn], first: int) -> list[Turn]:
        own = [turns[first]]
        for turn in (turns[index] for index in range(first + 1, len(turns))):
            runs = self._runs_begun(own[0].started_at, turn.started_at)
            # Until its prompt is written it may be a command, which must leave a stretch that a shell holds alone.
            may_be_command = turn.ending is None and turn.prompt is None and not turn.has_replied
            must_wait = may_be_command and self._root.is_alive and self._has_shell(own, runs)
            if not (must_wait or joins(own[-1], turn, runs, self._windows)):
                break
            own.append(turn)
        return own

    def _has_shell(self, turns: list[Turn], runs: list[Child]) -> bool:
        is_held_by_own = any(shell.end is None for turn in turns for shell in turn.shells)
        return is_held_by_own or any(run.prospect.shells and not run.has_verdict for run in runs)

    def _runs_begun(self, since: float, until: float) -> list[Child]:
        first = bisect.bisect_left(self._ended, since, key=_started_at)
        last = bisect.bisect_left(self._ended, until, key=_started_at)
        return self._ended[first:last] + [child for child in self._open if since <= _started_at(child) < until]

    def _job(self, reader: Reader, thread: Thread, turns: list[Turn], children: list[Child], followed_at: float) -> Job:
        launched = (self._readers[agent_id] for turn in turns for agent_id in turn.agent_ids)
        unbegun = [agent for agent in launched if not (agent.thread and agent.thread.turn_ids)]
        witness = self._witness_of(reader, turns[-1])
        return Job(
            meta=thread.meta,
            turns=turns,
            children=children,
            is_alive=reader.is_alive,
            died_at=witness.gone_at if witness else None,
            has_locks=reader.has_locks,
            is_launching=followed_at == NEVER and any(agent.hold for agent in unbegun),
            misses_child=bool(unbegun),
            followed_at=followed_at,
            shells_hold_until=followed_at if reader is self._root else min(followed_at, self._lets_go_at(turns[0])),
        )

    def _lets_go_at(self, turn: Turn) -> float:
        """A subagent's shell holds its run until the session's next prompt, and not for longer than the window."""
        if not turn.shells or not self._root.thread:
            return NEVER
        prompted = (each.started_at for each in self._root.thread.turns if each.prompt is not None)
        times = [at for at in prompted if at > turn.at]
        deadline = turn.at + self._windows.stop_hook
        if any(deadline < shell.ended_at < NEVER for shell in turn.shells):
            times.append(deadline)
        return min(times, default=NEVER)

    def _standing_shells(self, at: float) -> list[Shell]:
        """Those that were running by then, and still are. Any that an earlier holder began died with it."""
        return [
            shell
            for reader in self._readers.values()
            if reader.thread and reader.hold
            for shell in reader.thread.shells.values()
            if reader.hold.since <= shell.started_at <= at < NEVER
        ]

    def _witness_of(self, reader: Reader, turn: Turn) -> Witness | None:
        return self._presence.witness_of(turn, goes_on=turn.ending is None and reader.is_alive)

    def _who(self, reader: Reader, turn: Turn) -> Who:
        return self._presence.who(self._witness_of(reader, turn))


def _started_at(child: Child) -> float:
    return child.turn.started_at
