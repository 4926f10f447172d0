"""Find the conversations that a target means, and have them read. A question reads only what it is about."""

import asyncio
import contextlib
import math
import re
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from typing import Literal, TypeVar

from subwatch.events import SessionEnded, SessionEvent
from subwatch.loop.folder import Folder
from subwatch.loop.follower import Follower
from subwatch.loop.loop import Loop
from subwatch.loop.reading import SLICE
from subwatch.queries.conditions import Match
from subwatch.queries.naming import Fit, Label, spellings
from subwatch.queries.targets import Target
from subwatch.system.time import Clock

T = TypeVar("T")

_SESSION_ID = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"
_AT_REST = ("idle", "background", "blocked")


async def find(loop: Loop, target: Target) -> Match:
    """Look up and search, for one target."""
    await look_up(loop, [target])
    await search(loop, [target])
    return target.match()


async def look_up(loop: Loop, targets: Sequence[Target]) -> None:
    """The quick part: every target that names its session, by any means but the prefix of an old one."""
    await loop.survey()
    for target in targets:
        tracked = loop.keys.by_key.get(target.name.text)
        _hold_named(loop, target, tracked.session_ids if tracked else [target.name.text])
        if not tracked and not target.is_live_pid and not target.match() and _find_exited(loop, target):
            _hold_named(loop, target, [target.session_id or ""])
        await _trace_switches(loop, target)
    await read(loop, targets)
    for target in targets:
        is_known = target.match() or target.session_id or target.is_live_pid or target.name.text in loop.keys.by_key
        target.was_searched = bool(is_known) or not target.name.text


async def read(loop: Loop, targets: Sequence[Target]) -> None:
    """Read what these mean. That can show that they mean more, since a stretch can go on in another conversation."""
    done: set[Follower] = set()
    while True:
        for target in targets:
            target.match()
        unread = {follower for target in targets for follower in target.held} - done
        await loop.read(unread)
        if not unread:
            return
        done |= unread


async def _trace_switches(loop: Loop, target: Target) -> None:
    """A process that began before this watcher did may have switched unseen."""
    match = target.match()
    if not target.follows_process:
        return
    opened_at = loop.ready.time.timestamp() if loop.ready else math.inf
    tracked = loop.keys.by_key.get(target.name.text)
    for folder in loop.folders:
        for session_id in [each for each in match.session_ids if each in folder.followers]:
            began = max((witness.began for witness in folder.witnesses.of(session_id)), default=None)
            if session_id in target.itinerary or (began and began > opened_at):
                continue
            itinerary = [each async for each in in_slices(loop.clock, folder.source.itinerary(session_id, began))]
            if len(itinerary) > 1:
                target.itinerary += itinerary
            for later in itinerary[itinerary.index(session_id) + 1 :] if tracked and itinerary else ():
                loop.keys.pass_on(session_id, later)
                target.hold(folder, later)


def _hold_named(loop: Loop, target: Target, session_ids: Iterable[str]) -> None:
    for session_id in (each for given in list(session_ids) for each in spellings(given)):
        if session_id and not target.hold_session(session_id) and not loop.publisher.index.session(session_id):
            loop.publisher.load_stored(session_id)  # Its transcript may have been deleted.


def _find_exited(loop: Loop, target: Target) -> bool:
    """A name or a pid outlives its process in what a kill leaves behind, and in the journal."""
    name = target.name
    clues: list[tuple[Fit, Literal["name", "pid"], str | int | None]] = [
        (Fit.NAME, "name", name.text),
        (Fit.PID, "pid", name.pid),
    ]
    sightings = [sighting for folder in loop.folders for sighting in folder.source.left_behind()]
    for fit, field, value in clues:
        found: list[tuple[float, str, SessionEvent | None]] = [
            (each.status_at or each.started_at or 0, each.session_id, None)
            for each in sightings
            if name.fit(Label(each.session_id, name=each.name, pid=each.pid)) is fit
        ]
        if value and (stored := loop.publisher.storage.last_session(field, value)):
            found.append((stored.time.timestamp(), stored.session_id, stored))
        if found:
            _, target.session_id, last = max(found, key=lambda each: each[0])
            target.follows_process = True
            target.exited = last if fit is Fit.PID and isinstance(last, SessionEnded) else None
            return True
    return False


async def search(loop: Loop, targets: Sequence[Target]) -> None:
    """The slow part: go through the old sessions for the targets that may be a prefix or a subagent."""

    def unmatched() -> list[Target]:
        return [target for target in targets if not target.was_searched and not target.match()]

    await _search_prefixes(loop, [target for target in unmatched() if _may_be_prefix(target)])
    for folder in loop.folders:
        await _search_agents(loop, folder, unmatched)
    for target in targets:
        target.was_searched = True


def _may_be_prefix(target: Target) -> bool:
    shape = re.sub("[0-9a-fA-F]", "x", target.name.text)
    return target.name.may_be_prefix and shape != _SESSION_ID and _SESSION_ID.startswith(shape)


async def _search_prefixes(loop: Loop, targets: list[Target]) -> None:
    if not targets:
        return
    ids = [each for folder in loop.folders async for each in in_slices(loop.clock, folder.source.written_since(0))]
    for target in targets:
        if fitting := [session_id for session_id in ids if target.name.fit(Label(session_id))]:
            target.session_id = target.only(fitting)
            target.hold_session(target.session_id)
    await read(loop, targets)


async def _search_agents(loop: Loop, folder: Folder, unmatched: Callable[[], list[Target]]) -> None:
    wanted = {target.name.text for target in unmatched() if folder.source.could_be_agent(target.name.text)}
    if not wanted:
        return
    async for text, session_id in in_slices(loop.clock, folder.source.find_agents(wanted.copy())):
        if holding := [target for target in unmatched() if target.name.text == text]:
            for target in holding:
                target.hold(folder, session_id)
            await read(loop, holding)
        if not any(target.name.text in wanted for target in unmatched()):
            return


def hold_live(loop: Loop, target: Target) -> None:
    """A subagent that does not exist yet could turn up in any running session."""
    for folder in loop.folders:
        if folder.source.could_be_agent(target.name.text):
            for witness in [witness for witness in folder.witnesses if not witness.gone]:
                target.hold(folder, witness.session_id)


def grace(loop: Loop) -> float:
    """How long a question waits for work that had already ended to be confirmed."""
    return loop.windows.api_error + 1


async def until_judged(loop: Loop, followers: Callable[[], Iterable[Follower]]) -> None:
    """Work that ended just before we looked has a short window to sit out. Give it the time."""
    changed = asyncio.Event()
    with loop.publisher.listening(lambda _: changed.set()), contextlib.suppress(TimeoutError):
        async with asyncio.timeout(grace(loop)):
            while not loop.failure and any(map(loop.is_being_confirmed, followers())):
                changed.clear()
                await changed.wait()


def was_at_rest(loop: Loop, follower: Follower) -> bool:
    """Had it stopped working before this watcher opened? Then its verdict, or its question, is worth a short wait."""
    opened_at = loop.ready.time.timestamp() if loop.ready else math.inf
    sightings = (each.witness.sighting for each in follower.roll.present if not each.witness.gone)
    return any(each.status in _AT_REST and (each.status_at or 0) < opened_at for each in sightings)


def has_stopped(loop: Loop, follower: Follower) -> bool:
    return follower.owes_verdict or was_at_rest(loop, follower)


def is_not_working(follower: Follower) -> bool:
    return not any(
        each.witness.sighting.status == "working" and not each.witness.gone for each in follower.roll.present
    )


async def in_slices(clock: Clock, items: Iterator[T | None]) -> AsyncIterator[T]:
    """Let the host and the loop run between the items of a long search. One that cannot go on has found all."""
    pause_at = clock.stopwatch() + SLICE
    with contextlib.suppress(OSError):
        for item in items:
            if item is not None:
                yield item
            if clock.stopwatch() > pause_at:
                await asyncio.sleep(0)
                pause_at = clock.stopwatch() + SLICE
