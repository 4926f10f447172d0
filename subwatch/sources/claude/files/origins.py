"""How a session's transcript begins: afresh, with a /clear, or with a copy of another session's history."""

import contextlib
import math
import os
import re
from collections.abc import Collection, Generator, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from subwatch.sources.claude.files.catalog import Catalog, linked_transcripts
from subwatch.sources.claude.files.paths import SessionFiles
from subwatch.sources.claude.lines.fields import fields_of
from subwatch.sources.values import Json, decode_line, epoch, mapping, string, text_of, timestamp
from subwatch.sources.witness import Witnesses
from subwatch.system.files import ignoring_unreadable, signature, stat_of
from subwatch.system.tail import Tail

T = TypeVar("T")
Steps = Generator[None, None, T]
"""Work that can be paused wherever it yields."""

_OPENING_CHUNK = 32 << 10
_PLANS_ORIGIN = re.compile(r"([\w-]+)\.jsonl\b")
_SESSION_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{27}")
SWITCH_SLACK = 0.5
"""The two sides of a switch can be stamped this far out of order."""


@dataclass(frozen=True, slots=True)
class Opening:
    """What a transcript shows up to its first reply. A copy has the same `uid` as its original."""

    uid: str
    at: float
    cwd: str | None
    entrypoint: str | None
    came_from: str | None
    """The session that it names: the one that it was branched from, or whose plan it carries out."""
    teammate: str | None
    """Set if it is no session, but the transcript of a teammate in a pane of its own."""
    carries_out_plan: bool = False
    is_cleared: bool = False
    has_reply: bool = False
    started_as: str | None = None
    """The id with which the process of its first reply started. Older versions do not say."""
    copied_from: str | None = None
    """The session that asked for that reply, if this one has only a copy of it."""
    is_answered_at_once: bool = False
    """That reply is to its first prompt, so no other process can have written what stands before it."""
    counted_from: float | None = None
    """The start of its first totals, if they come before a reply. After a /clear, the old totals end at that time."""

    @property
    def shows_switch(self) -> bool:
        return self.is_cleared or self.came_from is not None


class Copy(NamedTuple):
    """The history that a fork or a branch took from other sessions. It is not news."""

    originals: tuple[str, ...] = ()
    uids: frozenset[str] = frozenset()
    until: float = -math.inf
    """None of its lines is later than this."""
    own_at: float = math.inf
    """The time of the first line after it."""
    entrypoint: str | None = None
    """That of the same line."""
    is_branch: bool = False
    """/branch made it. A later copy of a branch names the same origin, but is none itself."""

    @property
    def is_fork(self) -> bool:
        """A new process made it: a fork, or a session in the background."""
        return bool(self.originals) and not self.is_branch


class _Outline(NamedTuple):
    """A transcript's lines that have an id: the time of each, and how many lines without one came before it."""

    session_id: str
    opening: Opening
    times: dict[str, float]
    notes_before: dict[str, int]
    entrypoints: dict[str, str | None]
    copied_from: set[str]
    continued_in: set[str]

    def is_named_as_copy_of(self, other: "_Outline") -> bool:
        return other.session_id in (self.opening.came_from, *self.copied_from) or self.session_id in other.continued_in


class Origins:
    def __init__(self, catalog: Catalog, witnesses: Witnesses) -> None:
        self._catalog = catalog
        self._witnesses = witnesses
        self._openings: dict[str, tuple[object, Opening | None]] = {}

    def opening(self, files: SessionFiles) -> Opening | None:
        """None until it has been given a prompt."""
        path = files.transcript
        state, opening = self._openings.get(path, (None, None))
        if not (opening and opening.has_reply) and (stat := stat_of(path)) and state != signature(stat):
            opening = read_opening(path)
            self._openings[path] = signature(stat), opening
        return opening

    def copy(self, files: SessionFiles) -> Steps[Copy]:
        opening = self.opening(files)
        if opening is None or self._is_original(files.session_id, opening):
            return Copy()
        kin: dict[SessionFiles, Opening] = {}
        neighbours = self._catalog.neighbours(files)
        # Its kin were written after their shared first line, unless the wall clock was set back in between.
        named = (other for other in neighbours if other.session_id in (opening.copied_from, opening.came_from))
        since = min([opening.at, *map(self._catalog.written_at, named)]) - SWITCH_SLACK
        for other in neighbours:
            if self._catalog.written_at(other) >= since:
                its = self.opening(other)
                if its and its.uid == opening.uid:
                    kin[other] = its
            yield
        if not kin:
            return Copy()
        ours = yield from _outline(files, opening)
        family = {}
        for other, its in kin.items():
            family[other.session_id] = yield from _outline(other, its)
        descendants = _descendants(ours, family.values())
        others = (theirs for name, theirs in family.items() if name not in descendants)
        originals = [theirs.session_id for theirs in others if self._is_copy(ours, theirs)]
        uids = {uid for name in originals for uid in family[name].times}
        copied = (at for uid, at in ours.times.items() if uid in uids)
        first_own = next((uid for uid in ours.times if uid not in uids), "")
        own_at = ours.times.get(first_own, math.inf)
        # A copy of a branch names the same origin, but also has lines that were the branch's own.
        origin = family[opening.came_from] if opening.came_from and opening.came_from in originals else None
        is_branch = origin is not None and all(uid in origin.times for uid in ours.times if uid in uids)
        # A branch copies the subagents' files too.
        until = own_at if is_branch and own_at < math.inf else max(copied, default=-math.inf)
        until = min(until, own_at)  # The wall clock may have been set back in between.
        return Copy(tuple(originals), frozenset(uids), until, own_at, ours.entrypoints.get(first_own), is_branch)

    def _is_copy(self, ours: _Outline, theirs: _Outline) -> bool:
        """Two transcripts begin alike, and nothing names the second as a copy. Is the first?"""
        if ours.is_named_as_copy_of(theirs) or self._is_original(theirs.session_id, theirs.opening):
            return True
        return _signs_of_copy(ours, theirs) > _signs_of_copy(theirs, ours)

    def _is_original(self, session_id: str, opening: Opening) -> bool:
        """With no reply, the lines may not tell a fork from its original. But a fork starts after its first line."""
        if opening.has_reply:
            return opening.is_answered_at_once and opening.started_as == session_id
        # A witness's visits move back with the wall clock, and the lines do not. Its record keeps the true start.
        earlier = (each for each in self._witnesses.of(session_id) if (each.sighting.started_at or 0) <= opening.at)
        visits = (visit for witness in earlier for visit in witness.visits)
        return any(visit.session_id == session_id and visit.since <= opening.at for visit in visits)

    def began_at(self, files: SessionFiles) -> Steps[float]:
        """When a process first came to this session."""
        # A session that was sent to the background has symlinks to the subagents that came along.
        if links := [os.lstat(path).st_mtime for path in linked_transcripts(files)]:
            return min(links)
        copy = yield from self.copy(files)
        opening = self.opening(files)
        began_at = copy.own_at if copy.originals else opening.at if opening else math.inf
        return min(began_at, self._catalog.written_at(files) if began_at == math.inf else math.inf)


def _descendants(ours: _Outline, family: Collection[_Outline]) -> set[str]:
    """The sessions that are named as copies of this one, or as copies of those."""
    found = [ours]
    for original in found:
        found += [each for each in family if each.is_named_as_copy_of(original) and each not in found]
    return {each.session_id for each in found}


def _signs_of_copy(outline: _Outline, other: _Outline) -> tuple[int, bool, float]:
    """A copy leaves out the CLI's notes between the lines. Its process and its own lines come after its original's."""
    shared = [uid for uid in outline.times if uid in other.times]
    notes = outline.notes_before[shared[-1]] - outline.notes_before[shared[0]] if shared else 0
    may_have_come_later = (outline.opening.counted_from or math.inf) > outline.opening.at
    own_at = next((at for uid, at in outline.times.items() if uid not in other.times), -math.inf)
    return -notes, may_have_come_later, own_at


def _outline(files: SessionFiles, opening: Opening) -> Steps[_Outline]:
    outline = _Outline(files.session_id, opening, {}, {}, {}, set(), set())
    notes = 0
    with ignoring_unreadable():
        for chunk in Tail(files.transcript).chunks():
            for _, data in chunk.lines():
                line = fields_of(data)
                if line and line.uuid and (at := timestamp(line.timestamp)):
                    outline.times.setdefault(line.uuid, at)
                    outline.notes_before.setdefault(line.uuid, notes)
                    outline.entrypoints.setdefault(line.uuid, line.entrypoint)
                else:
                    notes += 1
                if line and line.request_session_id:
                    outline.copied_from.add(line.request_session_id)
                elif line and line.type == "continued-in":
                    outline.continued_in.add(string(decode_line(data).get("continuedInSessionId")) or "")
                elif line and line.type == "system" and b'"commandRun"' in data:
                    outline.copied_from.update(_sides_of_branch(decode_line(data)))
            yield
    return outline


def _sides_of_branch(line: Json) -> list[str]:
    """The output of /branch names both sessions. Any other that holds this line has copied it."""
    is_its_output = mapping(line.get("commandRun")).get("command") == "branch"
    return _SESSION_ID.findall(string(line.get("content")) or "") if is_its_output else []


def read_opening(transcript: str) -> Opening | None:
    opening = None
    lines_before_reply = 0
    with ignoring_unreadable(), contextlib.closing(_conversation(transcript)) as lines:
        for number, line in enumerate(lines):
            if line["type"] == "cost-state":
                if opening and not opening.counted_from:
                    opening = replace(opening, counted_from=epoch(line.get("startTime"), 1000))
                continue
            message = mapping(line.get("message"))
            text = text_of(message.get("content")) or ""
            opening = opening or _begin(line, text)
            if number < 2 and text.startswith("<command-name>/clear<"):  # A caveat stands before it.
                opening = replace(opening, is_cleared=True)
            if line["type"] == "assistant" and message.get("model") != "<synthetic>":
                opening = replace(opening, has_reply=True, is_answered_at_once=lines_before_reply == 1)
                copied_from = string(line.get("requestSessionId"))
                return replace(opening, started_as=string(line.get("session_id")), copied_from=copied_from)
            lines_before_reply += not line.get("isMeta")
    return opening


def _conversation(transcript: str) -> Generator[Json, None, None]:
    """A prompt that a hook turned away leaves only a system line, so those count too."""
    for data in _lines(transcript):
        if (line := fields_of(data)) and line.type in ("user", "assistant", "system", "cost-state"):
            yield decode_line(data)


def _lines(transcript: str) -> Iterator[bytes]:
    return (line for chunk in Tail(transcript, _OPENING_CHUNK).chunks() for _, line in chunk.lines())


def _begin(line: Json, text: str) -> Opening:
    plan_origins = _PLANS_ORIGIN.findall(text[-2000:]) if "planContent" in line else []
    name = string(line.get("agentName"))
    team = string(line.get("teamName"))
    return Opening(
        uid=string(line.get("uuid")) or "",
        at=timestamp(line.get("timestamp")) or 0.0,
        cwd=string(line.get("cwd")),
        entrypoint=string(line.get("entrypoint")),
        came_from=string(mapping(line.get("forkedFrom")).get("sessionId")) or next(reversed(plan_origins), None),
        carries_out_plan=bool(plan_origins) and "forkedFrom" not in line,
        teammate=f"{name}@{team}" if name and team else None,
    )
