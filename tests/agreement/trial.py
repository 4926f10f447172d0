"""Take steps in front of three watchers, and hold every answer of theirs to the truth and to each other's.

One watcher is there throughout. One has a journal, and is stopped and started, as a daemon is. One comes at the end.
In some trials the first two open halfway. What ended before that is never sent, but questions must still find it.
"""

import asyncio
import contextlib
import random
from dataclasses import dataclass
from datetime import UTC, datetime

from subwatch import Ending, Journal, SessionSettled, SubagentCompleted, Watcher
from subwatch.testing import ManualClock, SimulatedClaude
from tests.agreement.world import DIED, EXITED, Agent, Cli, Speaker, Verdict, World

LONGER_THAN_ANY_WINDOW = 11
"""Of those that these steps can open."""
LONG_AGO = 60

SAME_EVERYWHERE = ("id", "error", "started_at", "usage", "denials", "model", "subagents")


class SlowMachine(ManualClock):
    """Reading takes it so long that a watcher must break off anywhere, and go on later."""

    def __init__(self, seed):
        super().__init__(look=False)
        self._random, self._spent = random.Random(seed), 0.0

    def stopwatch(self):
        self._spent += self._random.choice([0, 0, 0, 0.01])
        return self._spent


class Disagreement(AssertionError):
    def __init__(self, who, what):
        super().__init__(f"{who}: {what}")
        self.who = who


def key_of(ending):
    return (ending.agent_id, ending.run) if isinstance(ending, SubagentCompleted) else ending.prompt


def verdict_of(ending):
    return Verdict(ending.outcome, ending.cause, ending.result if ending.outcome == "success" else None)


@dataclass
class Mark:
    subject: Speaker
    cli: Cli
    target: str
    mark: str
    position: int
    """The subagent's next run to end, or how long the process's log was."""
    was_open: bool
    """False for a subagent that was between runs."""
    live_wait: asyncio.Task


class Trial:
    def __init__(self, folder, seed):
        self.folder, self.state = folder / "claude", folder / "state"
        self.clock = SlowMachine(seed) if seed % 4 == 3 else ManualClock(look=False)
        self.began = datetime.fromtimestamp(self.clock.wall(), UTC)
        self.world = World(SimulatedClaude(self.folder, clock=self.clock, seed=seed), self.clock)
        self.comes_late = seed % 5 == 4
        self.live = None
        self.past = {}
        """By the key of each ending from before the watchers opened: the first answer that gave it, if any has."""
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
        self.live = await self._stack.enter_async_context(Watcher(self.folder, clock=self.clock))
        self._stack.push_async_callback(self._close)
        self._begin(self._collect(self.live.events()))
        await self.start_daemon(None)

    def can(self, kind, subject):
        if subject and subject not in self.world.named:
            return False
        check = getattr(self, f"can_{kind}", None) or getattr(self.world, f"can_{kind}")
        return check(self.world.named.get(subject))

    async def _take(self, step):
        self.taken.append(step)
        self.world.label = step.label
        arguments = [self.world.named.get(step.subject), *([] if step.argument is None else [step.argument])]
        if hasattr(self, step.kind):
            await getattr(self, step.kind)(*arguments)
        else:
            getattr(self.world, step.kind)(*arguments)

    # The host's steps. Watchers hear of writes only in `look`, so any number of other steps can pass unseen.

    def can_stay_away(self, _):
        return not self.taken

    async def stay_away(self, _):
        pass

    def can_attach(self, _):
        return self.taken and not self.live

    async def attach(self, _):
        self.clock.stall(LONG_AGO)
        self.past = dict.fromkeys(self.world.verdicts)
        await self._open_watchers()

    def can_look(self, _):
        return self.live

    async def look(self, _, seconds):
        await self.clock.advance(seconds)
        self._check_each("live events", self.events)

    can_stall = can_look

    async def stall(self, _, seconds):
        self.clock.stall(seconds)

    def can_start_daemon(self, _):
        return self.live and not self._daemon

    async def start_daemon(self, _):
        # The live watcher may learn of an exit meanwhile. How far it gets must not depend on the journal's thread.
        for _ in range(50):
            await asyncio.sleep(0)
        self._daemon = contextlib.AsyncExitStack()
        self.journal = self._daemon.enter_context(Journal(self.state))
        watcher = Watcher(self.folder, clock=self.clock, journal=self.journal)
        self.restarted = await self._daemon.enter_async_context(watcher)

    def can_stop_daemon(self, _):
        """One that is stopped before its first look at work that has a past owes nothing on it."""
        kinds = [step.kind for step in self.taken]
        return self._daemon and ("attach" not in kinds or "look" in kinds)

    async def stop_daemon(self, _):
        daemon, self._daemon = self._daemon, None
        await daemon.aclose()

    def can_mark(self, subject):
        return self.live and (subject.cli.alive if isinstance(subject, Agent) else subject.alive)

    async def mark(self, subject):
        """Take a mark, and begin to wait after it."""
        if isinstance(subject, Agent):
            cli, target, position = subject.cli, subject.sim.agent_id, subject.run + (not subject.running)
        else:
            cli, target, position = subject, subject.session_id, len(subject.log)
        self.clock.jump(0.002)
        mark = self.live.mark()
        live_wait = self._begin(self.live.wait(target, after=mark))
        self.marks.append(Mark(subject, cli, target, mark, position, getattr(subject, "running", True), live_wait))
        self.clock.jump(0.002)
        await asyncio.sleep(0)

    # The comparison

    async def _compare(self):
        if not self._daemon:
            await self.start_daemon(None)
        await self.clock.advance(LONGER_THAN_ANY_WINDOW)
        self._check_all("live events", self.events)
        self._check_all("the journal", self._journalled())
        async with Watcher(self.folder, clock=self.clock) as late:
            for who, watcher in {"the live": self.live, "the restarted": self.restarted, "a late": late}.items():
                await self._check_questions(f"{who} watcher", watcher)
            [history] = await self._answers({"history": late.history(self.began)})
            self._check_all("history", history, only=SessionSettled)
        await self._check_marks("a wait begun at its mark", lambda mark: mark.live_wait)
        self._check_all("live events, after all the questions", self.events)
        self._check_all("the journal, after all the questions", self._journalled())

    async def _check_questions(self, who, watcher):
        latest = self._latest_endings()
        waits = await self._answers({f"{who}'s wait for {self._name(it)}": watcher.wait(it) for it in latest})
        for (target, key), [event] in zip(latest.items(), waits, strict=True):
            self._check_one(f"{who}'s wait for {self._name(target)}", event, key)
        explanations = await self._answers({f"{who} explains {self._name(it)}": watcher.explain(it) for it in latest})
        for (target, key), said in zip(latest.items(), explanations, strict=True):
            if (said.outcome, said.cause) != self.world.verdicts[key][:2]:
                what = f"{said.outcome}, {said.cause} by {said.rule}, not {self.world.verdicts[key]}"
                raise Disagreement(f"{who} explains {self._name(target)}", what)
        waits = {id(mark): self._begin(watcher.wait(mark.target, after=mark.mark)) for mark in self.marks}
        await self._check_marks(f"{who}'s wait after a mark", lambda mark: waits[id(mark)])
        await self._check_open_work(who, watcher)

    async def _check_marks(self, who, wait_of):
        due = [(mark, key) for mark in self.marks if (key := self._first_ending_after(mark))]
        events = await self._answers({f"{who} {mark.mark} on {mark.subject.name}": wait_of(mark) for mark, _ in due})
        for (mark, key), [event] in zip(due, events, strict=True):
            self._check_one(f"{who} on {mark.subject.name}", event, key)

    async def _check_open_work(self, who, watcher):
        working = [agent.sim.agent_id for agent in self.world.agents if agent.running]
        working += [cli.session_id for cli in self.world.clis if cli.stretch and self._is_alone(cli)]
        waits = {target: self._begin(watcher.wait(target)) for target in working}
        await self.clock.advance(1 if waits else 0)
        for target, wait in waits.items():
            if wait.done():
                raise Disagreement(f"{who}'s wait for {self._name(target)}", f"it works on, but got {wait.result()}")
            wait.cancel()

    def _journalled(self):
        events = []
        while page := self.journal.read(events[-1].seq if events else 0):
            events += page
        return events

    def _latest_endings(self):
        """For each target that has finished, the key of the ending that a plain wait means."""
        latest = {
            agent.sim.agent_id: (agent.sim.agent_id, agent.run) for agent in self.world.agents if not agent.running
        }
        for cli in self.world.clis:
            log, last = self._log_from(cli, 0)
            prompts = [entry for entry in log if entry in self.world.verdicts]
            if prompts and not last.stretch and self._is_alone(cli):
                latest |= dict.fromkeys(cli.ids, prompts[-1])
        return latest

    def _first_ending_after(self, mark):
        if isinstance(mark.subject, Agent):
            key = mark.target, mark.position
        else:
            log, _ = self._log_from(mark.subject, mark.position)
            # Until its successor is prompted, nothing shows that a session which was resumed has moved on.
            is_hidden = mark.subject.successor and not mark.subject.is_first
            key = log[0] if log and not is_hidden and self._is_alone(mark.subject, later_ones=False) else None
        # A kill leaves no time, and only a session's first process dates its exit. So where another process has the
        # session, those may as well have come before the mark.
        verdict = self.world.verdicts.get(key)
        is_undated = verdict == DIED or (verdict == EXITED and not (mark.cli.is_first and not mark.cli.successor))
        # A wait for a subagent's next run ends with its process, even if a later one resumes it.
        return key if verdict and ((mark.was_open and not is_undated) or self._is_alone(mark.cli)) else None

    def _log_from(self, cli, position):
        """What it and its successors in the background have logged, and the last of those processes."""
        log = cli.log[position:]
        while cli.successor:
            cli = cli.successor
            log += cli.log
        return log, cli

    def _is_alone(self, cli, *, later_ones=True):
        """Its ids mean it: no other process held one beside it, or, if `later_ones` count, after it."""
        for other in self.world.clis:
            if other is not cli and set(other.ids) & set(cli.ids):
                came_later = self.world.clis.index(other) > self.world.clis.index(cli)
                if other in cli.overlaps or (later_ones and came_later):
                    return False
        return not cli.successor or self._is_alone(cli.successor, later_ones=later_ones)

    def _check_one(self, who, event, key):
        """It is the very ending that was sent live, or that other questions about the past got."""
        if key in self.past and not self.past[key]:
            if not isinstance(event, Ending) or (key_of(event), verdict_of(event)) != (key, self.world.verdicts[key]):
                raise Disagreement(who, f"{self._show(event)}, not {self._name(key)} {self.world.verdicts[key]}")
            self.past[key] = event
        live = self.past.get(key) or next(sent for sent in _endings(self.events) if key_of(sent) == key)
        if not isinstance(event, Ending) or (key_of(event), verdict_of(event)) != (key, verdict_of(live)):
            raise Disagreement(who, f"{self._show(event)}, not {self._show(live)}")
        for name in SAME_EVERYWHERE:
            if (here := getattr(event, name, None)) != (there := getattr(live, name, None)):
                raise Disagreement(who, f"{self._show(event)} has {name} {here}, but live it had {there}")

    def _check_each(self, who, events):
        """None of them is false, early or told twice."""
        seen = set()
        for event in _endings(events):
            true = self.world.verdicts.get(key_of(event))
            if verdict_of(event) != true or key_of(event) in seen:
                why = "twice" if key_of(event) in seen else f"but the truth is {true or 'no ending'}"
                raise Disagreement(who, f"{self._show(event)}, {why}")
            seen.add(key_of(event))
        if warnings := [event.message for event in events if event.type == "watcher.warning"]:
            raise Disagreement(who, warnings[0])
        return seen

    def _check_all(self, who, events, only=None):
        seen = self._check_each(who, events)
        for key, verdict in self.world.verdicts.items():
            if key in self.past and not only:
                if key in seen:
                    raise Disagreement(who, f"{self._name(key)} was sent, though it ended before the watchers came")
            elif key not in seen and (not only or isinstance(key, str)):
                raise Disagreement(who, f"no ending for {self._name(key)}, whose truth is {verdict}")
        for event in _endings(events):
            self._check_one(who, event, key_of(event))

    async def _answers(self, questions):
        """Let the clock run until each has returned."""
        tasks = {who: self._begin(question) for who, question in questions.items()}
        for seconds in (0, 0, *[1] * 30):
            if all(task.done() for task in tasks.values()):
                return [task.result() for task in tasks.values()]
            await self.clock.advance(seconds)
        raise Disagreement(next(who for who, task in tasks.items() if not task.done()), "it hangs")

    def _name(self, what):
        """An id or a key, by the label of the step that made it."""
        if isinstance(what, tuple):
            return f"{self._name(what[0])} run {what[1]}"
        names = {agent.sim.agent_id: agent.name for agent in self.world.agents}
        names |= {id_: f"id {number} of {cli.name}" for cli in self.world.clis for number, id_ in enumerate(cli.ids, 1)}
        return names.get(what, repr(what))

    def _show(self, event):
        if not isinstance(event, Ending):
            return event.type
        return f"{self._name(key_of(event))} {tuple(verdict_of(event))} by {event.rule}"

    def _begin(self, awaitable):
        self._tasks.append(task := asyncio.ensure_future(awaitable))
        return task

    async def _collect(self, events):
        async for event in events:
            self.events.append(event)

    async def _close(self):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._daemon:
            await self.stop_daemon(None)


def _endings(events):
    return [event for event in events if isinstance(event, SubagentCompleted | SessionSettled)]
