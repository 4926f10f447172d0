"""Find on disk the conversations that a target means, and have them read. A question reads only what it is about."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from subwatch.events import SessionEnded
from subwatch.loop.folder import Folder
from subwatch.loop.follower import Follower
from subwatch.loop.loop import Loop
from subwatch.queries.matching import Match
from subwatch.queries.meanings import ByExitedProcess, ById, ByKey, ByProcess
from subwatch.queries.naming import Fit, Label, Name, spellings
from subwatch.queries.slices import in_slices
from subwatch.queries.targets import LocalTarget

_SHAPE_OF_AN_ID = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"


async def find(loop: Loop, target: LocalTarget) -> Match:
    """Look up and search, for one target."""
    await look_up(loop, [target])
    await search(loop, [target])
    return target.match()


async def read(loop: Loop, targets: Sequence[LocalTarget]) -> None:
    """Read what these mean. That can show that they mean more, since a stretch can go on in another conversation."""
    done: set[Follower] = set()
    while True:
        for target in targets:
            target.match()  # This holds whatever it has come to mean.
        unread = {follower for target in targets for follower in target.holds} - done
        await loop.read(unread)
        if not unread:
            return
        done |= unread


# The quick part


async def look_up(loop: Loop, targets: Sequence[LocalTarget]) -> None:
    """Find every target that names its session, by any means but the prefix of an old one."""
    await loop.survey()
    for target in targets:
        key = target.key
        _hold_or_load(loop, target, key.session_ids if key else [target.name.text])
        may_have_exited = not (key or target.is_live_pid or target.match())
        if may_have_exited and (exited := _find_exited(loop, target.name)):
            target.keep(exited)
            _hold_or_load(loop, target, [exited.session_id])
        await _trace_switches(loop, target)
    await read(loop, targets)
    for target in targets:
        if not target.needs_search:
            target.end_search()


def _hold_or_load(loop: Loop, target: LocalTarget, given_ids: Iterable[str]) -> None:
    """Hold these sessions. If one's transcript has been deleted, load its results from the journal."""
    for session_id in [each for given in given_ids if given for each in spellings(given)]:
        is_on_disk = target.holds.add_wherever_found(session_id)
        if not is_on_disk and not loop.publisher.index.session(session_id):
            loop.publisher.load_stored(session_id)


class _Trace(NamedTuple):
    """A sign that a process was in a session."""

    at: float
    session_id: str
    ended: SessionEnded | None = None


def _find_exited(loop: Loop, name: Name) -> ByExitedProcess | None:
    """A name or a pid outlives its process, in what a kill leaves on disk and in the journal. The latest counts."""
    left_behind = [sighting for folder in loop.folders for sighting in folder.source.left_behind()]

    def latest_trace(fit: Fit, field: Literal["name", "pid"], value: str | int | None) -> _Trace | None:
        traces = [
            _Trace(each.status_at or each.started_at or 0, each.session_id)
            for each in left_behind
            if name.fit(Label(each.session_id, name=each.name, pid=each.pid)) is fit
        ]
        if value and (stored := loop.publisher.storage.last_session(field, value)):
            ended = stored if isinstance(stored, SessionEnded) else None
            traces.append(_Trace(stored.time.timestamp(), stored.session_id, ended))
        return max(traces, key=lambda trace: trace.at, default=None)

    if trace := latest_trace(Fit.NAME, "name", name.text):
        return ByExitedProcess(trace.session_id, ended=None)
    if trace := latest_trace(Fit.PID, "pid", name.pid):
        return ByExitedProcess(trace.session_id, trace.ended)
    return None


async def _trace_switches(loop: Loop, target: LocalTarget) -> None:
    """A process that began before this watcher did may have switched unseen. Ask the files where it has been."""
    session_ids = target.match().session_ids
    meaning = target.meaning()
    if not isinstance(meaning, ByKey | ByProcess):
        return
    traced: set[str] = set()
    for folder in loop.folders:
        for session_id in [each for each in session_ids if each in folder.followers]:
            itinerary = [] if session_id in traced else await _unseen_itinerary(loop, folder, session_id)
            if len(itinerary) < 2:
                continue
            traced.update(itinerary)
            if isinstance(meaning, ByProcess):
                meaning.add_itinerary(itinerary)
            else:
                for later in itinerary[itinerary.index(session_id) + 1 :]:
                    loop.keys.pass_on(session_id, later)
                    target.holds.add(folder, later)


async def _unseen_itinerary(loop: Loop, folder: Folder, session_id: str) -> list[str]:
    """The conversations that this one's latest process has been in. Empty if we have watched it from its start."""
    began = max((witness.began for witness in folder.witnesses.of(session_id)), default=None)
    if began and began > loop.opened_at:
        return []
    return [each async for each in in_slices(loop.clock, folder.source.itinerary(session_id, began))]


# The slow part


async def search(loop: Loop, targets: Sequence[LocalTarget]) -> None:
    """Go through the old sessions, for the targets that may be a prefix or a subagent."""

    def unmatched() -> list[LocalTarget]:
        return [target for target in targets if not target.was_searched and not target.match()]

    await _search_prefixes(loop, [target for target in unmatched() if _looks_like_prefix(target)])
    for folder in loop.folders:
        await _search_agents(loop, folder, unmatched())
    for target in targets:
        target.end_search()


def _looks_like_prefix(target: LocalTarget) -> bool:
    shape = re.sub("[0-9a-fA-F]", "x", target.name.text)
    return target.may_be_prefix and shape != _SHAPE_OF_AN_ID and _SHAPE_OF_AN_ID.startswith(shape)


async def _search_prefixes(loop: Loop, targets: list[LocalTarget]) -> None:
    if not targets:
        return
    ids = [each for folder in loop.folders async for each in in_slices(loop.clock, folder.source.written_since(0))]
    for target in targets:
        if fitting := [each for each in ids if target.name.fit(Label(each))]:
            session_id = target.name.only(fitting)
            target.keep(ById(session_id))
            target.holds.add_wherever_found(session_id)
    await read(loop, targets)


async def _search_agents(loop: Loop, folder: Folder, targets: list[LocalTarget]) -> None:
    """Read each session that mentions a wanted id, until all have been found."""
    wanted = [target for target in targets if folder.source.could_be_agent(target.name.text)]
    if not wanted:
        return
    async for text, session_id in in_slices(loop.clock, folder.source.find_agents({each.name.text for each in wanted})):
        if mentioned := [target for target in wanted if target.name.text == text and not target.match()]:
            for target in mentioned:
                target.holds.add(folder, session_id)
            await read(loop, mentioned)
        while wanted and wanted[-1].match():
            wanted.pop()
        if not wanted:
            return


def hold_live(loop: Loop, target: LocalTarget) -> None:
    """A subagent that does not exist yet could turn up in any running session."""
    for folder in loop.folders:
        if folder.source.could_be_agent(target.name.text):
            for witness in [witness for witness in folder.witnesses if not witness.gone]:
                target.holds.add(folder, witness.session_id)
