"""Wait for targets, or follow one.

A wait asks the index, and asks again each time that the index has changed for one of its targets. So no ending can
fall between "has it finished?" and "tell me when it does".
"""

import asyncio
import contextlib
import functools
import math
from collections.abc import AsyncIterator, Callable, Iterator, Sequence

from subwatch.errors import SubwatchError, WaitTimeout
from subwatch.events import Event, SessionBlocked, SessionEnded, SessionSettled
from subwatch.loop.loop import Loop
from subwatch.queries import lookup
from subwatch.queries.conditions import WaitCondition
from subwatch.queries.explain import explain
from subwatch.queries.targets import NEVER_SEEN, Target
from subwatch.results.publisher import Published
from subwatch.results.subscription import Subscription
from subwatch.sessions.process import CliProcess

Progress = Callable[[dict[str | int, Event], dict[str | int, str]], None]
"""Gets the finished targets with their events, and the pending ones with how they stand."""


_SHORT_SEARCH = 0.5
"""A search of old sessions may run this long past the timeout, so that a timeout of zero serves as a poll."""


class Wait:
    def __init__(self, loop: Loop, condition: WaitCondition, first: bool, progress: Progress | None) -> None:
        self._loop, self._condition, self._first, self._progress = loop, condition, first, progress
        self._pending: list[Target] = []
        self._finished: dict[str | int, Event] = {}
        self._changed = asyncio.Event()
        self._failure: BaseException | None = None

    async def run(self, given: Sequence[str | int], timeout: float | None) -> list[Event]:
        if not given:
            raise ValueError("name at least one target")
        if not isinstance(timeout, int | float | None):
            raise ValueError(f"`timeout` is a number of seconds, not {timeout!r}")
        loop, now = self._loop, asyncio.get_running_loop().time
        deadline = math.inf if timeout is None else now() + timeout
        with contextlib.ExitStack() as stack:
            targets = [stack.enter_context(Target(loop, name, self._condition.after)) for name in dict.fromkeys(given)]
            await loop.catch_up()
            # What is published while the files are searched may not be the first ending after a mark.
            heard: list[Published] = []
            with loop.publisher.listening(heard.append):
                await lookup.look_up(loop, targets)
            self._pending = targets.copy()
            stack.enter_context(_listening(loop, self._condition, self._hear))
            for published in (*heard, None):
                self._hear(published)
            searching = asyncio.create_task(self._search(targets))
            stack.callback(searching.cancel)
            await self._until_over(deadline)
            await asyncio.wait([searching], timeout=0 if self._is_over() else _SHORT_SEARCH)
            grace = now() + loop.windows.api_error + 1
            await self._until_over(grace, lambda: not any(map(self._is_being_confirmed, self._pending)))
            if not self._is_over():
                raise WaitTimeout(self._finished, self._standings())
        return [self._finished[name] for name in given if name in self._finished]

    async def _search(self, targets: list[Target]) -> None:
        try:
            await lookup.search(self._loop, targets)
        except Exception as error:
            self._failure = error
        self._hear(None)

    def _is_over(self) -> bool:
        if self._failure:
            raise self._failure
        blocked = any(isinstance(event, SessionBlocked) for event in self._finished.values())
        return not self._pending or blocked or (self._first and bool(self._finished))

    async def _until_over(self, deadline: float, give_up: Callable[[], bool] = lambda: False) -> None:
        while True:
            self._changed.clear()
            if self._progress:
                self._progress(dict(self._finished), self._standings())
            if self._is_over() or give_up():
                return
            try:
                async with asyncio.timeout_at(deadline if deadline < math.inf else None):
                    await self._changed.wait()
            except TimeoutError:
                return

    def _hear(self, published: Published | None) -> None:
        """With None, ask about every target."""
        loop = self._loop
        try:
            for target in [target for target in self._pending if published is None or _touches(target, published)]:
                self._changed.set()
                if event := self._condition.met_by(loop, target, published or {}):
                    self._finished[target.given] = event
                    self._pending.remove(target)
        except SubwatchError as error:
            self._failure = error
        if self._pending and (failure := self._failure or loop.failure):
            self._failure = failure
            self._changed.set()

    def _is_being_confirmed(self, target: Target) -> bool:
        """Work that ended before we first looked still has a short window to sit out, whatever the timeout."""
        loop, match = self._loop, target.match()
        if not match:
            return False
        if not match.live:
            return loop.clock.wall() < self._condition.resume_due and any(
                not each.seen_gone_at for each in match.processes
            )
        return any(map(loop.is_being_confirmed, match.live))

    def _standings(self) -> dict[str | int, str]:
        return {target.given: self._standing(target) for target in self._pending}

    def _standing(self, target: Target) -> str:
        if not (match := target.match()):
            return NEVER_SEEN if target.was_searched else "pending, looking among old sessions"
        otherwise = "its process to exit" if self._condition.until == "ended" and match.live else "a later ending"
        return f"pending, waiting for {explain(self._loop, match).waiting_for or otherwise}"


def _touches(target: Target, published: Published) -> bool:
    return bool(target.tracked and target.tracked.ended) or any(map(target.means, published))


@contextlib.contextmanager
def _listening(loop: Loop, condition: WaitCondition, hear: Callable[[Published | None], None]) -> Iterator[None]:
    hear_all = functools.partial(hear, None)

    def hear_all_once_caught_up(published: Published) -> None:
        if condition.after and loop.is_behind:
            loop.reminders.set(hear_all, loop.clock.now())
        hear(published)

    remind = functools.partial(hear, None)
    if (delay := condition.resume_due - loop.clock.wall()) > 0:
        loop.reminders.set(remind, loop.clock.now() + delay + 1e-3)
        loop.wake()
    if loop.is_behind:
        loop.reminders.set(hear_all, loop.clock.now())
    try:
        with loop.publisher.listening(hear_all_once_caught_up):
            yield
    finally:
        loop.reminders.set(remind, math.inf)
        loop.reminders.set(hear_all, math.inf)


async def follow(loop: Loop, given: str | int, condition: WaitCondition) -> AsyncIterator[Event]:
    """A session's events: those of its current stretch of work so far, then the rest until it settles."""
    stream = Subscription()

    def send(events: list[Event], published: Published) -> None:
        if last := condition.met_by(loop, target, published):
            position = next((n for n, event in enumerate(events) if event.id == last.id), len(events))
            events[position:] = [last]
        stream.put(events)
        if last:
            stream.finish(None)

    def hear(published: Published | None) -> None:
        try:
            if loop.failure:
                stream.finish(loop.failure)
            elif published is None:
                send([], {})
            elif _touches(target, published):
                processes = target.match().processes
                send([found.event for process in processes for found in published.get(process, ())], published)
        except SubwatchError as error:
            stream.finish(error)

    with Target(loop, given, condition.after) as target:
        if (match := await lookup.find(loop, target)).runs:
            raise ValueError(f"{given!r} is a subagent; wait for it, or follow its session")
        with _listening(loop, condition, hear):
            current = match.live or match.processes[-1:]
            send([event for process in current for event in _so_far(loop, process, condition)], {})
            async for event in stream:
                yield event


def _so_far(loop: Loop, process: CliProcess, condition: WaitCondition) -> list[Event]:
    index = loop.publisher.index
    results, settled = index.of(process), index.last_settled(process)
    events: list[Event] = [results.started] if results.started else []
    meant = (each for each in index.in_process(process) if isinstance(each, SessionSettled) and condition.counts(each))
    first = min(meant, key=lambda each: each.ended_at, default=None)
    if condition.after and first and first not in results.stretch:
        return events  # A later stretch has begun, and of the one that is meant only the ending is left.
    is_earlier = settled and (not condition.counts(settled) or (results.activity.busy and not condition.after))
    if results.stretch_is_over and is_earlier:
        return events
    for event in results.stretch:
        was_asked_before = isinstance(event, SessionBlocked) and condition.after and event.time <= condition.after
        if not was_asked_before and not (settled and isinstance(event, SessionEnded)):
            events.append(event)
    return events
