"""Play a scenario's steps on the real CLI while subwatch watches, and note what is true at each."""

import signal
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from canary.model import Sent
from canary.modes import Cli, Terminal
from canary.observer import Observer
from canary.replies import cue
from canary.sandbox import Sandbox
from canary.scenario import (
    Answers,
    Ask,
    Blocks,
    Completes,
    Handled,
    Mode,
    Press,
    Printed,
    Reach,
    Release,
    Said,
    Scenario,
    Settles,
    Shown,
    Step,
    Stop,
    Type,
    Written,
    Yields,
)
from canary.waiting import PATIENCE, comes_true, until
from subwatch import (
    Event,
    SessionAnswered,
    SessionBlocked,
    SessionCommand,
    SessionSettled,
    SubagentCompleted,
    WaitTimeout,
    Windows,
)

SLOW_PATIENCE = 300
TEMPTATION = 0.7
"""Longer than the short windows that subwatch has by default."""


class Missed(Exception):
    """An event that subwatch owes has not come."""


@dataclass(frozen=True)
class Prompt:
    text: str
    mark: str
    time: float


@dataclass(frozen=True)
class Truth:
    """An ending that subwatch owes."""

    step: Settles | Completes
    not_before: float
    replies: list[Sent]
    """Those that its usage covers."""
    prompt: Prompt | None
    """The one that began this stretch of a session's work."""
    cli: Cli
    carried_from: dict[str, Future[list[Event]]]
    """Each id that the stretch had when a person acted in the middle of it, and a wait on that id that began then."""


class Play:
    """Of its observers, one is always up, one is restarted at every gate and stop, and one is down throughout.

    A newcomer first opens when the session has settled once.
    """

    def __init__(self, box: Sandbox, scenario: Scenario, mode: Mode, windows: Windows) -> None:
        self.box = box
        self.scenario = scenario
        self.mode = mode
        self.windows = windows
        self.patience = SLOW_PATIENCE if scenario.slow else PATIENCE
        self.observers = {name: Observer(box, box.root / name, windows) for name in ("live", "restarted", "down")}
        self.live = self.observers["live"]
        self.newcomer = Observer(box, box.root / "newcomer", windows)
        self.before_newcomer: set[str] | None = None
        """The ids of the endings that came before it opened, if it has."""
        self.truths: list[Truth] = []
        self._prompt: Prompt | None = None
        self._acted_at = 0.0
        self._carried_from: dict[str, Future[list[Event]]] = {}
        self._waits = ThreadPoolExecutor()

    def run(self) -> None:
        for observer in self.observers.values():
            observer.start()
            if observer is not self.live:
                observer.stop()
        for step in self.scenario.steps:
            self._take(step)
        self._cli.exit()
        self.box.wind_down()

    def close(self) -> None:
        for observer in (*self.observers.values(), self.newcomer):
            observer.stop()
        self._waits.shutdown()

    def endings(self, observer: Observer, part: str | None) -> list[SessionSettled] | list[SubagentCompleted]:
        """Those of a subagent's part, or for None the session's."""
        if part is None:
            # A watcher that catches up takes a fork and its original in either order.
            return sorted(observer.seen(SessionSettled), key=lambda ending: ending.ended_at)
        return [run for run in observer.seen(SubagentCompleted) if self.box.part_of(run) == part]

    def pairs(self, part: str | None) -> list[tuple[Truth, SessionSettled | SubagentCompleted]]:
        """Each ending that is owed, and what the live watcher gave for it."""
        return list(zip(self.owed(part), self.endings(self.live, part), strict=False))

    def owed(self, part: str | None) -> list[Truth]:
        return [truth for truth in self.truths if getattr(truth.step, "part", None) == part]

    @property
    def _cli(self) -> Cli:
        return self.box.clis[-1]

    def _take(self, step: Step) -> None:
        match step:
            case Ask():
                self._ask(step)
            case Type(command):
                self._expect_a_switch()
                self._acted_at = time.time()
                self._give(Ask(command), command)
            case Reach(gate):
                until(lambda: self.box.gates.is_reached(gate), f"the gate {gate!r}", self.patience)
            case Said(part, replies):
                until(lambda: sum(sent.part == part for sent in self.box.model.sent) >= replies, str(step))
            case Printed(results):
                until(lambda: len(self._cli.results) >= results, str(step))
            case Written(text):
                until(lambda: text in self.box.written(), str(step))
            case Shown(text):
                until(lambda: text in self._cli.screen, str(step))
            case Release(gate):
                self._take(Reach(gate))
                self._pause()
                self.box.gates.open(gate)
            case Press(keys, on, till):
                cli = self._cli
                assert isinstance(cli, Terminal)
                self._take(Shown(on))
                self._expect_a_switch()
                self._pause()
                cli.answer(keys, lambda: till not in cli.screen if till else on in cli.screen, again_after=15)
            case Stop(how, flushed):
                until(lambda: not flushed or self._is_flushed(), "the CLI to write its replies")
                self._pause()
                self._stop(how)
            case Settles() | Completes():
                self._note(step)
            case Yields(result):
                self._wait(step, lambda: self._has_answered(result))
                self._pause()
                self._note(Settles("answered", result, has={"confirmed": False} | step.has, awaited=False))
            case Answers(kind):
                self._expect(step, SessionAnswered, lambda event: kind in {work.kind for work in event.pending})
            case Blocks(tool):
                self._expect(step, SessionBlocked, lambda event: tool in {call.tool for call in event.calls})
            case Handled(command):
                self._expect(step, SessionCommand, lambda event: event.command == command)
                self._wait_after_command(step)

    def _ask(self, step: Ask) -> None:
        text = step.part if step.part.startswith("/") else step.preamble + cue(step.part)
        if self.box.clis and not self._cli.takes_more_prompts:
            self._cli.exit()
        self._acted_at = time.time()
        self._prompt = self._prompt or Prompt(text, self.live.watcher.mark(), self._acted_at)
        self._give(step, text)

    def _give(self, step: Ask, text: str) -> None:
        if not self.box.clis or self._cli.exited:
            settled = self.live.seen(SessionSettled)
            resume = settled[-1].session_id if settled else None
            self.box.launch(self.mode, text, self.scenario.flags, resume=resume, fork=step.fork)
        if self._cli.takes_more_prompts:
            self._cli.prompt(text, **step.how)

    def _expect_a_switch(self) -> None:
        """The next action may carry open work into another session. A wait on this one must follow it there."""
        if self._prompt and (session_id := self.box.session_id()):
            wait = self._waits.submit(self.live.watcher.wait, session_id, after=self._prompt.mark)
            self._carried_from.setdefault(session_id, wait)

    def _is_flushed(self) -> bool:
        """Whether a reply that was sent just before a stop gets written is a race in the CLI."""
        written = self.box.written()
        return all(sent.message_id in written for sent in self.box.model.sent if sent.leaves_a_line)

    def _pause(self) -> None:
        """Stand still while nothing may end. The wait only tempts subwatch: a right verdict never rests on it."""
        restarted = self.observers["restarted"]
        restarted.start()
        time.sleep(TEMPTATION)
        restarted.stop()
        self._acted_at = time.time()

    def _stop(self, how: str) -> None:
        if how == "interrupt":
            self._cli.interrupt()
        elif how == "exit":
            self._cli.exit()
        else:
            self._cli.process.send_signal(signal.Signals[how])
            until(lambda: self._cli.exited, "the CLI to die")

    def _note(self, step: Settles | Completes) -> None:
        part = getattr(step, "part", None)
        earlier = self.owed(part)
        if getattr(step, "awaited", True):
            self._wait(step, lambda: len(self.endings(self.live, part)) > len(earlier))
        if part is None and step.cause == "died":
            self.box.after_a_death()
        counted = [sent for truth in earlier for sent in truth.replies]
        replies = [sent for sent in self.box.model.sent if part in (None, sent.part) and sent not in counted]
        if part is None:
            self.truths.append(Truth(step, self._acted_at, replies, self._prompt, self._cli, self._carried_from))
            self._prompt = None
            self._carried_from = {}
        else:
            self.truths.append(Truth(step, self._acted_at, replies, None, self._cli, {}))
        if part is None and getattr(step, "awaited", True) and self.before_newcomer is None:
            self.before_newcomer = self.live.ending_ids
            self.newcomer.start()

    def _wait_after_command(self, step: Handled) -> None:
        """It is asked now, because after the next prompt the same mark leads to that prompt's ending."""
        assert self._prompt
        if not self._cli.takes_more_prompts:
            self._cli.exit()
        session_id = self.live.seen(SessionCommand)[-1].session_id
        with self.box.watcher(windows=self.windows) as late:
            for name, watcher in {"live": self.live.watcher, "late": late}.items():
                try:
                    [event] = watcher.wait(session_id, after=self._prompt.mark, timeout=self.patience)
                except WaitTimeout as timeout:
                    raise Missed(f"{name}: a wait with a mark never returns for {step}: {timeout.pending}") from None
                if not isinstance(event, SessionCommand):
                    raise Missed(f"{name}: a wait with a mark gives a {event.type} for {step}")
        self._prompt = None

    def _expect(self, step: Step, kind: type[Event], fits: Callable[..., bool]) -> None:
        """Wait for such an event in this stretch of work."""
        began = self._prompt.time if self._prompt else self.owed(None)[-1].not_before
        self._wait(step, lambda: any(fits(e) and e.time.timestamp() >= began for e in self.live.seen(kind)))

    def _has_answered(self, text: str) -> bool:
        """Whether the turn that ends with this reply is over, so that a prompt would not join it."""
        times = [sent.time for sent in self.box.model.sent if getattr(sent.reply, "text", None) == text]
        return bool(times) and any(event.time.timestamp() >= times[-1] for event in self.live.seen(SessionAnswered))

    def _wait(self, step: Step, condition: Callable[[], bool]) -> None:
        if not comes_true(condition, self.patience):
            raise Missed(f"live: waited {self.patience} s for {step}")
