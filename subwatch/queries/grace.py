"""Work that ended just before a question has a short window to sit out. The question gives it that time."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable, Iterator

from subwatch.loop.follower import Follower
from subwatch.loop.loop import Loop
from subwatch.sources.witness import Sighting

_AT_REST = ("idle", "background", "blocked")


def seconds(loop: Loop) -> float:
    """How long a question waits, at most, for work that had already ended to be confirmed."""
    return loop.windows.api_error + 1


async def until_judged(loop: Loop, followers: Callable[[], Iterable[Follower]]) -> None:
    """Return when none of these has a verdict that is being confirmed, or when the time is up."""
    changed = asyncio.Event()
    with loop.publisher.listening(lambda _: changed.set()), contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds(loop)):
            while not loop.failure and any(map(loop.is_being_confirmed, followers())):
                changed.clear()
                await changed.wait()


# Which conversations are worth that wait


def was_at_rest(loop: Loop, follower: Follower) -> bool:
    """Had it stopped working before this watcher opened?"""
    return any(each.status in _AT_REST and (each.status_at or 0) < loop.opened_at for each in _live(follower))


def has_stopped(loop: Loop, follower: Follower) -> bool:
    return follower.owes_verdict or was_at_rest(loop, follower)


def is_not_working(follower: Follower) -> bool:
    return all(each.status != "working" for each in _live(follower))


def _live(follower: Follower) -> Iterator[Sighting]:
    return (each.witness.sighting for each in follower.roll.present if not each.witness.gone)
