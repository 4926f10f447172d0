"""Wait for targets, or follow one.

What a session has done and what it does next both come from its story, in one step of the loop. So no
ending can fall between "has it finished?" and "tell me when it does".
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence

from subwatch.clock.findings import Finding
from subwatch.errors import SubwatchError, WaitTimeout
from subwatch.events import Event, SessionEnded, SessionStarted, SessionStatus
from subwatch.watch.explain import explain
from subwatch.watch.goal import Goal
from subwatch.watch.loop import Loop
from subwatch.watch.session import Session
from subwatch.watch.subscription import Subscription
from subwatch.watch.targets import NEVER_SEEN, Target

Progress = Callable[[dict[str | int, Event], dict[str | int, str]], None]
"""Gets the finished targets with their events, and the pending ones with how they stand."""


class Wait:
    def __init__(self, loop: Loop, goal: Goal, first: bool, progress: Progress | None) -> None:
        self._loop, self._goal, self._first, self._progress = loop, goal, first, progress
        self._pending: list[Target] = []
        self._finished: dict[str | int, Event] = {}
        self._changed = asyncio.Event()
        self._failure: BaseException | None = None

    async def run(self, given: Sequence[str | int], timeout: float | None) -> list[Event]:
        if not given:
            raise ValueError("name at least one target")
        deadline = None if timeout is None else asyncio.get_running_loop().time() + timeout
        with contextlib.ExitStack() as stack:
            self._pending = [stack.enter_context(Target(self._loop, name)) for name in given]
            self._pending = list({target.given: target for target in self._pending}.values())
            await self._loop.catch_up()
            stack.enter_context(self._loop.outbox.listening(self._hear))
            self._check(self._pending, {})
            for target in list(self._pending):
                if not self._is_over():
                    await target.look_in_files()
            self._check(self._pending, {})
            await self._until_over(deadline)
            if any(map(self._is_being_confirmed, self._pending)):
                await self._until_over(asyncio.get_running_loop().time() + self._loop.context.windows.api_error + 1)
            if not self._is_over():
                raise WaitTimeout(self._finished, self._standings())
        return [self._finished[name] for name in given if name in self._finished]

    def _is_over(self) -> bool:
        if self._failure:
            raise self._failure
        blocked = any(isinstance(event, SessionStarted | SessionStatus) for event in self._finished.values())
        return not self._pending or blocked or (self._first and bool(self._finished))

    async def _until_over(self, deadline: float | None) -> None:
        while True:
            self._changed.clear()
            if self._progress:
                self._progress(dict(self._finished), self._standings())
            if self._is_over():
                return
            try:
                async with asyncio.timeout_at(deadline):
                    await self._changed.wait()
            except TimeoutError:
                return

    def _hear(self, changes: dict[Session, list[Finding]]) -> None:
        try:
            self._check([target for target in self._pending if target.is_touched_by(list(changes))], changes)
        except SubwatchError as error:
            self._failure = error
        if self._pending and (failure := self._failure or self._loop.failure):
            self._failure = failure
            self._changed.set()

    def _check(self, targets: list[Target], changes: dict[Session, list[Finding]]) -> None:
        for target in list(targets):
            self._changed.set()
            if event := self._goal.reached(target, changes):
                self._finished[target.given] = event
                self._pending.remove(target)

    def _is_being_confirmed(self, target: Target) -> bool:
        """Work that ended before we first looked still has a short window to sit out, whatever the timeout."""
        context = self._loop.context
        soon = context.clock.now() + context.windows.api_error
        return any(session.is_new and context.queue.deadline_of(session) <= soon for session in target.match().live)

    def _standings(self) -> dict[str | int, str]:
        return {target.given: self._standing(target) for target in self._pending}

    def _standing(self, target: Target) -> str:
        if not (match := target.match()).sessions:
            return NEVER_SEEN
        return f"pending, waiting for {explain(self._loop, match).waiting_for or 'a later ending'}"


async def follow(loop: Loop, given: str | int, goal: Goal) -> AsyncIterator[Event]:
    """A session's events: those of its current stretch of work so far, then the rest until it settles."""
    stream = Subscription()

    def send(events: list[Event], changes: dict[Session, list[Finding]]) -> None:
        if last := goal.reached(target, changes):
            index = next((i for i, event in enumerate(events) if event.id == last.id), len(events))
            events[index:] = [last]
        stream.put(events)
        if last:
            stream.finish(None)

    def hear(changes: dict[Session, list[Finding]]) -> None:
        try:
            if loop.failure:
                stream.finish(loop.failure)
            elif target.is_touched_by(list(changes)):
                send(
                    [found.event for session in target.match().sessions for found in changes.get(session, ())], changes
                )
        except SubwatchError as error:
            stream.finish(error)

    with Target(loop, given) as target:
        await target.look_up()
        if (match := target.match()).run:
            raise ValueError(f"{given!r} is a subagent; wait for it, or follow its session")
        with loop.outbox.listening(hear):
            send([event for session in match.live or match.sessions[-1:] for event in _so_far(session, goal)], {})
            async for event in stream:
                yield event


def _so_far(session: Session, goal: Goal) -> list[Event]:
    story, settled = session.story, session.story.settled
    events: list[Event] = [story.started] if story.started else []
    if settled and story.is_closed and (not goal.counts(settled) or (session.is_busy and not goal.after)):
        return events  # That stretch is not the one that is meant.
    return events + [event for event in story.stretch if not (settled and isinstance(event, SessionEnded))]
