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
from subwatch.results.index import SessionResults
from subwatch.results.publisher import Published
from subwatch.results.subscription import Subscription


class LocalWait:
    """One call of `Watcher.wait`. It lasts until the scoreboard is complete, or the time is up."""

    def __init__(self, loop: Loop, board: Scoreboard, condition: WaitCondition, progress: Progress | None) -> None:
        self._loop = loop
        self._condition = condition
        self._board = board
        self._progress = progress
        self._pending: list[LocalTarget] = []
        self._misses: dict[LocalTarget, str] = {}
        """What to say of each target that was never seen."""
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

            # If the time is up, still let a short search finish, and work that had already ended be confirmed.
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
        """Judge the targets that this news may concern. With None, judge them all."""
        try:
            for target in [each for each in self._pending if published is None or each.may_be_touched_by(published)]:
                self._judge(target, published)
        except SubwatchError as error:
            self._failure = error
        if self._pending and (failure := self._failure or self._loop.failure):
            self._failure = failure
            self._changed.set()

    def _judge(self, target: LocalTarget, published: Published | None) -> None:
        match = target.match()
        may_be_future_subagent = not match and target.was_searched and not target.tracked
        if may_be_future_subagent:
            lookup.hold_live(self._loop, target)
        event = _met_by(self._loop, self._condition, match, published or {})
        if event:
            self._board.finished[target.name.given] = event
            self._pending.remove(target)
        may_stand_differently = published is None or not published.keys().isdisjoint(match.session_ids)
        if event or may_stand_differently:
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
        if target.is_sought or not (match := target.match()):
            return self._misses.get(target, NEVER_SEEN) if target.was_searched else SEARCHING
        otherwise = "its process to exit" if self._condition.until == "ended" and match.live else "a later ending"
        return f"pending, waiting for {explain(self._loop, match).waiting_for or otherwise}"


def _met_by(loop: Loop, condition: WaitCondition, match: Match, published: Published) -> Event | None:
    fresh = {event.id for event in _news_of(match, published) if not event.caught_up}
    event = condition.met_by(match, fresh)
    if isinstance(event, SessionEvent) and event.key is None:
        return replace(event, key=loop.keys.key_of(event.session_id))  # It may have been tracked since.
    return event


def _news_of(match: Match, published: Published) -> list[Event]:
    """The events that have just been sent about its conversations."""
    entries = (entry for session_id in dict.fromkeys(match.session_ids) for entry in published.get(session_id, ()))
    return [entry.event for entry in entries if entry.is_news]


async def follow(loop: Loop, given: str | int, condition: WaitCondition) -> AsyncIterator[Event]:
    """A session's events: those of its current stretch of work so far, then the rest until it settles."""
    stream = Subscription()
    sent: set[str] = set()

    def send(events: list[Event], match: Match, published: Published) -> None:
        """If the wait is over, the event that ends it is sent last, and nothing that came after it is sent."""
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
                send(_news_of(match, published), match, published)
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
    """What a follower has missed: the start of the process, and the events of the stretch that is meant."""
    processes = match.live or match.processes[-1:]
    events: list[Event] = [process.started for process in processes if process.started]
    session = loop.publisher.index.session(match.session_ids[-1]) if match else None
    settlings = [each for each in match.results if isinstance(each, SessionSettled)]
    if session is None or not _is_latest_stretch_meant(session, settlings, match, condition):
        return events
    for event in session.recent:
        was_asked_before_mark = isinstance(event, SessionBlocked) and condition.after and event.time <= condition.after
        is_needless_exit = isinstance(event, SessionEnded) and settlings  # An ending is the last word, if there is one.
        if not (was_asked_before_mark or is_needless_exit):
            events.append(event)
    return events


def _is_latest_stretch_meant(
    session: SessionResults, settlings: list[SessionSettled], match: Match, condition: WaitCondition
) -> bool:
    """The index keeps the events of the latest stretch alone. The one that is meant may be earlier, or yet to come."""
    first = next(filter(condition.counts, settlings), None)
    if condition.after and first and first not in session.recent:
        return False  # A later stretch has begun, and of the one that is meant only the ending is left.
    if not (session.stretch_is_over and settlings):
        return True
    if condition.after:
        return condition.counts(settlings[-1])
    return not any(process.activity.busy for process in match.live)
