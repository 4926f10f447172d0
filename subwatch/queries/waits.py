"""Wait for targets, or follow one.

A wait asks the index, and asks again each time that the index has changed for one of its targets. So no ending can
fall between "has it finished?" and "tell me when it does".
"""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import replace

from subwatch.errors import SubwatchError, WaitTimeout
from subwatch.events import Event, SessionBlocked, SessionEnded, SessionEvent, SessionSettled
from subwatch.loop.loop import Loop
from subwatch.queries import grace, lookup
from subwatch.queries.conditions import WaitCondition
from subwatch.queries.explain import explain
from subwatch.queries.matching import Match
from subwatch.queries.misses import describe_miss
from subwatch.queries.scoreboard import NEVER_SEEN, SEARCHING, SHORT_SEARCH, Progress, Scoreboard
from subwatch.queries.targets import LocalTarget
from subwatch.results.publisher import Published
from subwatch.results.subscription import Subscription


class LocalWait:
    def __init__(self, loop: Loop, board: Scoreboard, condition: WaitCondition, progress: Progress | None) -> None:
        self._loop = loop
        self._condition = condition
        self._board = board
        self._progress = progress
        self._pending: list[LocalTarget] = []
        self._misses: dict[LocalTarget, str] = {}
        self._changed = asyncio.Event()
        self._failure: BaseException | None = None

    async def run(self) -> list[Event]:
        loop = self._loop
        with contextlib.ExitStack() as stack:
            is_timed_out = stack.enter_context(self._timer(self._board.timeout))
            targets = [
                stack.enter_context(LocalTarget(loop, name, self._condition.after)) for name in self._board.targets
            ]
            await lookup.look_up(loop, targets)
            self._pending = targets.copy()
            stack.enter_context(loop.publisher.listening(self._hear))
            self._hear(None)
            searching = asyncio.create_task(self._search(targets))
            stack.callback(searching.cancel)
            await self._until_over(is_timed_out)
            await asyncio.wait([searching], timeout=0 if self._is_over() else SHORT_SEARCH)
            is_too_late = stack.enter_context(self._timer(grace.seconds(loop)))
            await self._until_over(lambda: is_too_late() or not any(map(self._is_being_confirmed, self._pending)))
            if not self._is_over():
                never_seen = frozenset(each.name.given for each in self._pending if self._is_never_seen(each))
                raise WaitTimeout(self._board.finished, self._standings(), never_seen)
        return self._board.in_order

    @contextlib.contextmanager
    def _timer(self, seconds: float) -> Iterator[Callable[[], bool]]:
        """Yields a test of whether so much time has passed: in real time, or on a clock that is stepped by hand."""
        has_run_out = seconds <= 0

        def run_out() -> None:
            nonlocal has_run_out
            has_run_out = True
            self._changed.set()

        loop = self._loop
        handle = asyncio.get_running_loop().call_later(seconds, run_out) if 0 < seconds < math.inf else None
        loop.reminders.set(run_out, loop.clock.now() + seconds if handle else math.inf)
        try:
            yield lambda: has_run_out
        finally:
            loop.reminders.set(run_out, math.inf)
            if handle:
                handle.cancel()

    async def _search(self, targets: list[LocalTarget]) -> None:
        try:
            await lookup.search(self._loop, targets)
            self._hear(None)
            for target in [target for target in self._pending if not target.match()]:
                self._misses[target] = await describe_miss(self._loop, target)
        except Exception as error:
            self._failure = error
        self._hear(None)

    def _is_over(self) -> bool:
        if self._failure:
            raise self._failure
        return self._board.is_over

    async def _until_over(self, give_up: Callable[[], bool]) -> None:
        while True:
            self._changed.clear()
            if self._progress:
                self._progress(dict(self._board.finished), self._standings())
            if self._is_over() or give_up():
                return
            await self._changed.wait()

    def _hear(self, published: Published | None) -> None:
        """With None, ask about every target."""
        loop = self._loop
        try:
            for target in [each for each in self._pending if published is None or each.may_be_touched_by(published)]:
                match = target.match()
                if not match and target.was_searched and not target.tracked:
                    lookup.hold_live(loop, target)
                event = _met_by(loop, self._condition, match, published or {})
                if event:
                    self._board.finished[target.name.given] = event
                    self._pending.remove(target)
                if event or published is None or not published.keys().isdisjoint(match.session_ids):
                    self._changed.set()
        except SubwatchError as error:
            self._failure = error
        if self._pending and (failure := self._failure or loop.failure):
            self._failure = failure
            self._changed.set()

    def _is_being_confirmed(self, target: LocalTarget) -> bool:
        """Work that ended before we first looked still has a short window to sit out, whatever the timeout."""
        followers = (each for session_id in target.match().session_ids for each in self._loop.followers_of(session_id))
        return any(map(self._loop.is_being_confirmed, followers))

    def _is_never_seen(self, target: LocalTarget) -> bool:
        return target.was_searched and not target.match()

    def _standings(self) -> dict[str | int, str]:
        return {target.name.given: self._standing(target) for target in self._pending}

    def _standing(self, target: LocalTarget) -> str:
        if not (match := target.match()):
            return self._misses.get(target, NEVER_SEEN) if target.was_searched else SEARCHING
        otherwise = "its process to exit" if self._condition.until == "ended" and match.live else "a later ending"
        return f"pending, waiting for {explain(self._loop, match).waiting_for or otherwise}"


def _met_by(loop: Loop, condition: WaitCondition, match: Match, published: Published) -> Event | None:
    entries = (entry for session_id in match.session_ids for entry in published.get(session_id, ()))
    event = condition.met_by(
        match, {entry.event.id for entry in entries if entry.is_news and not entry.event.caught_up}
    )
    if isinstance(event, SessionEvent) and event.key is None:
        return replace(event, key=loop.keys.key_of(event.session_id))  # It may have been tracked since.
    return event


async def follow(loop: Loop, given: str | int, condition: WaitCondition) -> AsyncIterator[Event]:
    """A session's events: those of its current stretch of work so far, then the rest until it settles."""
    stream = Subscription()
    sent: set[str] = set()

    def send(events: list[Event], match: Match, published: Published) -> None:
        if last := _met_by(loop, condition, match, published):
            position = next((n for n, event in enumerate(events) if event.id == last.id), len(events))
            events[position:] = [last]
        stream.put([event for event in events if event.id not in sent or event is last])
        sent.update(event.id for event in events)
        if last:
            stream.finish(None)

    def hear(published: Published) -> None:
        try:
            if loop.failure:
                stream.finish(loop.failure)
            elif target.may_be_touched_by(published):
                match = target.match()
                entries = (entry for each in dict.fromkeys(match.session_ids) for entry in published.get(each, ()))
                send([entry.event for entry in entries if entry.is_news], match, published)
        except SubwatchError as error:
            stream.finish(error)

    with LocalTarget(loop, given, condition.after) as target:
        if (match := await lookup.find(loop, target)).runs:
            raise ValueError(f"{given!r} is a subagent; wait for it, or follow its session")
        with loop.publisher.listening(hear):
            send(_so_far(loop, match, condition), match, {})
            async for event in stream:
                yield event


def _so_far(loop: Loop, match: Match, condition: WaitCondition) -> list[Event]:
    processes = match.live or match.processes[-1:]
    events: list[Event] = [process.started for process in processes if process.started]
    session = loop.publisher.index.session(match.session_ids[-1]) if match else None
    if session is None:
        return events
    settlings = [each for each in match.results if isinstance(each, SessionSettled)]
    first = next(filter(condition.counts, settlings), None)
    if condition.after and first and first not in session.recent:
        return events  # A later stretch has begun, and of the one that is meant only the ending is left.
    is_busy = any(process.activity.busy for process in match.live)
    is_earlier = settlings and (not condition.counts(settlings[-1]) or (is_busy and not condition.after))
    if session.stretch_is_over and is_earlier:
        return events
    for event in session.recent:
        was_asked_before = isinstance(event, SessionBlocked) and condition.after and event.time <= condition.after
        if not was_asked_before and not (settlings and isinstance(event, SessionEnded)):
            events.append(event)
    return events
