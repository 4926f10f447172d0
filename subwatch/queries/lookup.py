"""Read from the files what a question needs and no running process has: the work of those that have exited."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from typing import Literal, TypeVar

from subwatch.events import SessionEnded, SessionEvent
from subwatch.loop.follower import SLICE
from subwatch.loop.loop import Loop
from subwatch.queries.targets import Match, Target, spellings
from subwatch.sessions.ownership import Span
from subwatch.sessions.process import CliProcess, Phase
from subwatch.sessions.registry import Registry
from subwatch.sources.claude.files.catalog import holds_agent
from subwatch.sources.claude.files.links import Links
from subwatch.sources.claude.files.paths import SessionFiles, is_session_id
from subwatch.sources.values import is_id
from subwatch.system.files import modified_at
from subwatch.system.time import Clock

T = TypeVar("T")


async def find(loop: Loop, target: Target) -> Match:
    """Catch up, look up and search, for one target."""
    await loop.catch_up()
    await look_up(loop, [target])
    await search(loop, [target])
    return target.match()


async def until_judged(loop: Loop, processes: Callable[[], Iterable[CliProcess]]) -> None:
    """Work that ended just before we looked has a short window to sit out. Give it the time."""
    changed = asyncio.Event()
    with loop.publisher.listening(lambda _: changed.set()), contextlib.suppress(TimeoutError):
        async with asyncio.timeout(loop.windows.api_error + 1):
            while not loop.failure and any(map(loop.is_being_confirmed, processes())):
                changed.clear()
                await changed.wait()


def was_found_at_rest(loop: Loop, process: CliProcess) -> bool:
    """Had it stopped working before this watcher opened? Then its verdict, or its question, is worth a short wait."""
    record, opened_at = process.record, loop.ready.time.timestamp() if loop.ready else math.inf
    is_at_rest = record.status in ("idle", "background", "blocked")
    return not process.is_gone and is_at_rest and (record.status_at or 0) < opened_at


async def look_up(loop: Loop, targets: Sequence[Target]) -> None:
    """The quick part: every target that names its session, by any means but a prefix."""
    for target in targets:
        if not target.session_id and target.text not in loop.keys.by_key:
            _find_exited(loop, target)
    for target in targets:
        target.match()  # A name or a prefix may now fit.
        for session_id in _session_ids(loop, target):
            _recall(loop, target, session_id)
    await loop.catch_up(look=False)
    for target in targets:
        is_beyond_search = target.text in loop.keys.by_key or not is_id(target.text) or is_session_id(target.text)
        target.was_searched = bool(target.match() or target.session_id or is_beyond_search)


async def search(loop: Loop, targets: Sequence[Target]) -> None:
    """The slow part: go through all old sessions, once, for the targets that may be a prefix or a subagent."""
    for registry in loop.registries.values():
        if left := [target for target in targets if not target.was_searched and not target.match()]:
            await _search_folder(loop, registry, left)
    for target in targets:
        target.was_searched = True


async def _search_folder(loop: Loop, registry: Registry, left: list[Target]) -> None:
    sessions = [
        (modified_at(files.transcript), files) async for files in in_slices(loop.clock, registry.catalog.sessions())
    ]
    for target in list(left):
        if fitting := [
            files.session_id for written, files in sessions if written and target.is_prefix_of(files.session_id)
        ]:
            target.session_id = target.only(fitting)
            _recall(loop, target, target.session_id)
            left.remove(target)
    async for _, files in in_slices(loop.clock, sorted(sessions, key=lambda pair: -pair[0])):
        if not left:
            break
        if found := [target for target in left if holds_agent(files, target.text)]:
            left = [target for target in left if target not in found]
            _recall_files(registry, files)
            await loop.catch_up(look=False)
    await loop.catch_up(look=False)


async def in_slices(clock: Clock, items: Iterable[T]) -> AsyncIterator[T]:
    """Let the host and the loop run between the items of a long search."""
    pause_at = clock.stopwatch() + SLICE
    for item in items:
        yield item
        if clock.stopwatch() > pause_at:
            await asyncio.sleep(0)
            pause_at = clock.stopwatch() + SLICE


def _find_exited(loop: Loop, target: Target) -> None:
    """A name or a pid outlives its process in the record that a kill leaves behind, and in the journal."""
    if target.is_known():
        return
    is_pid_free = target.pid and target.tracked and not target.tracked.start
    clues: dict[Literal["name", "pid"], str | int | None] = {
        "name": target.text,
        "pid": target.pid if is_pid_free else None,
    }
    for field, value in clues.items():
        records = (record for registry in loop.registries.values() for record in registry.records.all())
        found: list[tuple[float, str, SessionEvent | None]] = [
            (record.started_at or 0, record.session_id, None)
            for record in records
            if value and getattr(record, field) == value
        ]
        if value and (stored := loop.publisher.storage.last_session(field, value)):
            found.append((stored.time.timestamp(), stored.session_id, stored))
        if found:
            _, target.session_id, last = max(found, key=lambda each: each[0])
            target.is_name = field == "name"
            target.exited = last if field == "pid" and isinstance(last, SessionEnded) else None
            return


def _session_ids(loop: Loop, target: Target) -> list[str]:
    match, tracked = target.match(), target.tracked
    if match.runs:
        return [match.runs[-1].session_id] if target.since < math.inf else []
    if tracked and tracked.start and not tracked.exited and target.since == math.inf:
        return []  # Its own process has yet to say.
    unread = [each.session_ids[-1] for each in match.processes if each.phase is Phase.ENDED and not each.was_read]
    return [*(tracked.session_ids if tracked else [target.session_id or target.text]), *unread]


def _covers(span: Span, since: float) -> bool:
    return span.since <= since and math.inf in (span.until, since)


def _recall(loop: Loop, target: Target, given_id: str) -> None:
    match = target.match()
    has_only_left = not match.results and all(process.is_gone for process in match.processes)
    for registry in loop.registries.values():
        for session_id in filter(is_id, spellings(given_id)):
            spans = registry.holders.owned(session_id)
            # What followed a process that we know has been seen. Only what came before it can be missing.
            if not any(_covers(span, target.since) for span in spans) or target.exited or has_only_left:
                if files := registry.catalog.first(session_id):
                    _recall_files(registry, files)
                elif not spans:  # It wrote no transcript, or that has been deleted.
                    registry.recall(registry.catalog.guess(session_id, ""), Links(registry.catalog))
                    loop.publisher.load_stored(session_id)
            if spans and target.since < math.inf:
                loop.publisher.load_stored(session_id)


def _recall_files(registry: Registry, files: SessionFiles) -> None:
    registry.recall(registry.catalog.first(files.session_id) or files, Links(registry.catalog))
