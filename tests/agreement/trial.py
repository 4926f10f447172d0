"""Take steps in front of three watchers, and put every kind of question to each.

One watcher is there throughout. One has a journal, and is stopped and started, as a daemon is. One comes at the end.
In some trials the first two open halfway. What ended before that is never sent, but questions must still find it.
"""

import asyncio
import contextlib
import random
from dataclasses import dataclass
from datetime import UTC, datetime

from subwatch import Ending, Journal, Watcher
from subwatch.testing import ManualClock, SimulatedClaude
from tests.agreement.referee import Disagreement, Hang, Referee
from tests.agreement.truth import CUT_OFF, Agent, Conversation, Verdict
from tests.agreement.world import World

LONGER_THAN_ANY_WINDOW = 11
"""Of those that these steps can open."""
LONG_AGO = 60
SKEWED_FROM = 1_000_000
"""From this seed on, each history has weights of its own, and fewer processes at once."""


class SlowMachine(ManualClock):
    """Reading takes it so long that a watcher must break off anywhere, and go on later."""

    def __init__(self, seed):
        super().__init__(look=False)
        self._random = random.Random(seed)
        self._spent = 0.0

    def stopwatch(self):
        self._spent += self._random.choice([0, 0, 0, 0.01])
        return self._spent


@dataclass(eq=False)
class Mark:
    name: str
    subject: Agent | Conversation
    mark: str
    at: float
    live_wait: asyncio.Task


def target_of(subject):
    return subject.sim.agent_id if isinstance(subject, Agent) else subject.id


def work_of(subject):
    return subject.runs if isinstance(subject, Agent) else subject.stretches


async def _collect(events, into):
    async for event in events:
        into.append(event)


class Trial:
    def __init__(self, folder, seed):
        self.folder = folder / "claude"
        self.state = folder / "state"
        self.clock = SlowMachine(seed) if seed % 4 == 3 else ManualClock(look=False)
        self.began = datetime.fromtimestamp(self.clock.wall(), UTC)
        self.is_skewed = seed >= SKEWED_FROM
        most_at_once = (1, 1, 2)[seed % 3] if self.is_skewed else 3
        self.world = World(SimulatedClaude(self.folder, clock=self.clock, seed=seed), self.clock, most_at_once)
        self.referee = Referee(self.world)
        self.comes_late = seed % 5 == 4
        self.live = None
        self.opened_at = None
        self.past = set()
        """The work that had ended when the watchers opened."""
        self.events = []
        self.marks = []
        self.taken = []
        self._daemon = None
        self._tasks = []
        self._stack = contextlib.AsyncExitStack()

    async def run(self, steps):
        async with self._stack:
            self._stack.enter_context(self.world.claude)
            for step in steps:
                if not self.taken and step.kind != "stay_away":
                    await self._open_watchers()
                await self._take(step)
            if not self.live:
                await self.attach(None)
            await self._compare()

    async def _open_watchers(self):
        self.opened_at = self.clock.wall()
        self.live = await self._stack.enter_async_context(Watcher(self.folder, clock=self.clock))
        self._stack.push_async_callback(self._close)
        self._begin(_collect(self.live.events(), self.events))
        await self.start_daemon(None)

    def can(self, kind, subject):
        if subject and subject not in self.world.named:
            return False
        check = getattr(self, f"can_{kind}", None) or getattr(self.world, f"can_{kind}")
        return check(self.world.named.get(subject))

    async def _take(self, step):
        self.taken.append(step)
        arguments = [self.world.named.get(step.subject), *([] if step.argument is None else [step.argument])]
        if hasattr(self, step.kind):
            await getattr(self, step.kind)(*arguments)
        else:
            self.world.take(step.label, step.kind, *arguments)

    # The host's steps. Watchers hear of writes only in `look`, so any number of other steps can pass unseen.

    def can_stay_away(self, _):
        return not self.taken

    async def stay_away(self, _):
        pass

    def can_attach(self, _):
        return self.taken and not self.live

    async def attach(self, _):
        self.clock.stall(LONG_AGO)
        self.past = {work for work in self.world.all_work.values() if work.verdict}
        await self._open_watchers()

    def can_look(self, _):
        return self.live

    async def look(self, _, seconds):
        await self.clock.advance(seconds)
        self.referee.check_stream("live events", self.events)

    can_stall = can_look

    async def stall(self, _, seconds):
        self.clock.stall(seconds)

    def can_start_daemon(self, _):
        return self.live and not self._daemon

    async def start_daemon(self, _):
        self._daemon = contextlib.AsyncExitStack()
        self.journal = self._daemon.enter_context(Journal(self.state))
        watcher = Watcher(self.folder, clock=self.clock, journal=self.journal)
        self.restarted = await self._daemon.enter_async_context(watcher)

    def can_stop_daemon(self, _):
        return self._daemon

    async def stop_daemon(self, _):
        await self._daemon.aclose()
        self._daemon = None

    def can_mark(self, subject):
        return self.live and (subject.cli if isinstance(subject, Agent) else subject).alive

    async def mark(self, subject):
        """Take a mark, and begin to wait after it."""
        subject = subject if isinstance(subject, Agent) else subject.conversation
        self.clock.jump(0.002)
        mark = self.live.mark()
        live_wait = self._begin(self.live.wait(target_of(subject), after=mark))
        self.marks.append(Mark(self.taken[-1].label, subject, mark, self.clock.wall(), live_wait))
        self.clock.jump(0.002)
        await asyncio.sleep(0)

    # The comparison

    async def _compare(self):
        if not self._daemon:
            await self.start_daemon(None)
        await self.clock.advance(LONGER_THAN_ANY_WINDOW)
        self._check_events("")
        async with Watcher(self.folder, clock=self.clock) as late:
            self._begin(_collect(late.events(), late_events := []))
            for who, watcher in {"the live": self.live, "the restarted": self.restarted, "a late": late}.items():
                await self._check_waits(f"{who} watcher's wait", watcher)
                await self._check_explanations(f"{who} watcher's explanation", watcher)
                waits = {
                    mark: self._begin(watcher.wait(target_of(mark.subject), after=mark.mark)) for mark in self.marks
                }
                await self._check_marks(f"{who} watcher's wait", waits)
            history = self._begin(late.history(self.began))
            await self._until_done({"history": history})
            stretches = [work for work in self.world.all_work.values() if work.is_stretch]
            self.referee.check_all("history", history.result(), stretches)
        self.referee.check_stream("a late watcher's events", late_events)
        await self._check_marks("a wait begun at once", {mark: mark.live_wait for mark in self.marks})
        self._check_events(", after all the questions")

    def _check_events(self, when):
        news = [work for work in self.world.all_work.values() if work.verdict and work.ended_at > self.opened_at]
        for who, events in {"live events": self.events, "the journal": self._journalled()}.items():
            for work in self.referee.check_all(who + when, events, news) & self.past:
                if not work.is_unclear:
                    raise Disagreement(who + when, f"{work.name} was sent, though it ended before the watchers came")

    async def _check_waits(self, who, watcher):
        """A plain wait means the latest work. It returns if all has ended, and not while that goes on."""
        waits = {subject: self._begin(watcher.wait(target_of(subject))) for subject in self._subjects()}
        await self._until_done({f"{who} for {one.name}": wait for one, wait in waits.items() if self._is_over(one)})
        await self.clock.advance(1)
        for subject, wait in waits.items():
            if wait.done():
                self.referee.check_answer(f"{who} for {subject.name}", *wait.result(), work_of(subject)[-1])
            wait.cancel()

    async def _check_explanations(self, who, watcher):
        for subject in filter(self._is_over, self._subjects()):
            question = self._begin(watcher.explain(target_of(subject)))
            await self._until_done({f"{who} of {subject.name}": question})
            said = question.result()
            work = work_of(subject)[-1]
            if not work.is_unclear and (said.outcome, said.cause) != work.verdict[:2]:
                what = f"{who} of {subject.name}: {said.outcome}, {said.cause} by {said.rule}"
                is_answer = [doubt for doubt in work.doubts if doubt[:2] == (said.outcome, said.cause)]
                verdict = is_answer[0] if is_answer else Verdict(said.outcome, said.cause)
                self.referee.check_verdict(what, work, verdict, said.confirmed, said.session_id)

    async def _check_marks(self, who, waits):
        """A wait with a mark means the first ending after it, and never returns one from before."""
        due = {mark: work for mark in waits if (work := self._first_ending_after(mark))}
        await self._until_done({f"{who} after {mark.name}": waits[mark] for mark in due})
        for mark, wait in waits.items():
            if mark in due:
                self.referee.check_answer(f"{who} after {mark.name}", *wait.result(), due[mark])
            elif wait.done() and isinstance(event := wait.result()[0], Ending):
                work = self.referee.check_ending(f"{who} after {mark.name}", event)
                if work and not work.is_unclear and work.ended_at < mark.at:
                    raise Disagreement(f"{who} after {mark.name}", f"{self.referee.show(event)} is from before it")
            wait.cancel()

    def _subjects(self):
        return [subject for subject in (*self.world.agents, *self.world.conversations) if work_of(subject)]

    def _is_over(self, subject):
        """A process that has been started on a session is waited for, though it has yet to be prompted."""
        holders = self.world.holders(subject) if isinstance(subject, Conversation) else []
        if holders and subject.is_unclear and not subject.has_turns:
            return False  # For all that its files show, a terminal has opened it and awaits the first prompt.
        is_unclear = any(work.is_unclear for work in work_of(subject))  # Then it may be taken for any other work.
        if not all(work.verdict for work in (self.world.all_work.values() if is_unclear else work_of(subject))):
            return False
        return not any(cli.began_at >= work_of(subject)[-1].ended_at for cli in holders)

    def _first_ending_after(self, mark):
        """None unless the files show that it came after the mark, and that nothing else ended the wait first."""
        later = [work for work in work_of(mark.subject) if not work.verdict or work.ended_at > mark.at]
        if not later or not later[0].verdict or later[0].is_unclear:
            return None
        work = later[0]
        is_undated = work.verdict in CUT_OFF and work.began_at < mark.at
        if isinstance(mark.subject, Agent):
            breaks = [at for run in mark.subject.runs for one in run.conversations for at in one.breaks]
        else:
            breaks = mark.subject.breaks
        is_cut_short = any(mark.at < at <= work.began_at for at in breaks) or work.conversations[0] is not (
            work.conversations[0] if isinstance(mark.subject, Agent) else mark.subject
        )
        return None if is_undated or is_cut_short else work

    def _journalled(self):
        events = []
        while page := self.journal.read(events[-1].seq if events else 0):
            events += page
        return events

    async def _until_done(self, tasks):
        """Let the clock run until each question has its answer."""
        for seconds in (0, 0, *[1] * 40):
            if all(task.done() for task in tasks.values()):
                return
            await self.clock.advance(seconds)
        raise Hang(next(who for who, task in tasks.items() if not task.done()), "it hangs")

    def _begin(self, awaitable):
        self._tasks.append(task := asyncio.ensure_future(awaitable))
        return task

    async def _close(self):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._daemon:
            await self.stop_daemon(None)
