"""How the files show that one session id came from another: by a /clear, a move to the background, or a fork."""

import functools
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

from subwatch.sources.claude.files.catalog import Catalog, agents_of, linked_transcripts, skill_transcripts
from subwatch.sources.claude.files.glance import JUST_AFTER, Closing, Opening, opening_of
from subwatch.sources.claude.files.paths import SessionFiles, session_holding
from subwatch.system.files import modified_at

_NEIGHBOURS = 200
"""How many sessions of a project are tried: those that were last written nearest to the time in question."""
_FLUSH = 0.5
_START_UP = 10.0
_ROUNDING = 0.0015


@dataclass(frozen=True, slots=True)
class Link:
    """The work of session `before` went on as session `after`."""

    before: str
    after: str
    at: float
    to_background: bool
    """Another process took it over. Otherwise it was a /clear, in the same process."""
    held_since: float = 0.0
    """When the process that left `before` had taken it up, or earlier."""
    delay: float = 0.0
    """How much later than `at` that process may have started."""
    lag: float = 0.0
    """How much earlier than `at` a record may date it."""
    entrypoint: str | None = "cli"
    """That of the process that left `before`. Only the terminal UI can go to the background."""


class Links:
    """Remembers what it has read, so make a new one for each search."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.opening = functools.cache(lambda files: opening_of(files.transcript) or _opening_of_skill(files))
        self.into = functools.cache(self._into)
        self.copied_until = functools.cache(self._copied_until)
        self._written_at = functools.cache(lambda files: modified_at(files.transcript) or modified_at(files.subagents))
        self._closing = functools.lru_cache(4)(lambda files: Closing(files.transcript, 0))
        self._totals = functools.cache(lambda files: self._closing(files).totals())
        self.family = functools.cache(self._family)
        self._agents = functools.cache(agents_of)

    def _family(self, files: SessionFiles, *, since: float = 0.0, onwards: bool = True) -> list[Link]:
        """The links that lead to this session and, with `onwards`, those from it to sessions made since that time."""
        links: dict[str, Link] = {}
        left, seen = [files], {files.session_id}
        while left:
            member = left.pop()
            for link in filter(None, (self.into(member), *(self._out_of(member, since) if onwards else ()))):
                if link.after not in links or link.after == member.session_id:  # The new side dates a move best.
                    links[link.after] = link
                left += filter(None, map(self._catalog.first, sorted({link.before, link.after} - seen)))
                seen |= {link.before, link.after}
        return list(links.values())

    def _copied_until(self, files: SessionFiles) -> float:
        """A fork begins with a copy of another session. This is the time just after the copy, or else zero."""
        ends = (self._closing(files).shared_until(self._closing(original)) for original in self._originals(files))
        return max((at + JUST_AFTER for at in ends), default=0.0)

    def _originals(self, files: SessionFiles) -> list[SessionFiles]:
        opening = self.opening(files)
        if opening is None or opening.is_original:
            return []
        named = [other for other in self._catalog.find(opening.started_as or "")[:1] if other != files]
        others = dict.fromkeys((*named, *self._neighbours(files, opening.at, written_since=opening.at - _FLUSH)))
        kin = (other for other in others if (its := self.opening(other)) and its.uid == opening.uid)
        return [other for other in kin if _is_copy(files, self._closing(files), other, self._closing(other))]

    def _into(self, files: SessionFiles) -> Link | None:
        return self._by_symlink(files) or self._by_name(files) or self._by_clear(files)

    def _out_of(self, files: SessionFiles, since: float) -> Iterator[Link]:
        opening = self.opening(files)
        since = max(since, opening.at if opening else 0.0)
        moves = {link.after: link for link in self._moves(files, since)}
        for other in self._catalog.sessions_in(files.project, created_since=since):
            is_candidate = (
                other != files and self._written_at(other) >= since - _FLUSH and self._may_follow(files, other)
            )
            if is_candidate and (link := self.into(other)) and link.before == files.session_id:
                moves.pop(other.session_id, None)
                yield link
        yield from moves.values()

    def _may_follow(self, files: SessionFiles, other: SessionFiles) -> bool:
        opening = self.opening(other)
        if opening and opening.cleared and self._ended_at_clear(files, other) < math.inf:
            return True
        return bool(self._agents(files) and self._agents(files) & self._agents(other))

    # A move to the background

    def _by_symlink(self, files: SessionFiles) -> Link | None:
        for path in linked_transcripts(files):
            real, made = os.path.realpath(path), os.lstat(path).st_mtime
            first = session_holding(real)
            if first and os.path.dirname(first.project) == os.path.realpath(self._catalog.claude.projects):
                # Where a subagent has moved more than once, each session since its first has a link to its file.
                earlier = (
                    (at, other.session_id)
                    for other in self._neighbours(files, made)
                    for theirs in linked_transcripts(other)
                    if os.path.realpath(theirs) == real and (at := os.lstat(theirs).st_mtime) < made
                )
                _, before = max(earlier, default=(0.0, first.session_id))
                moves = (link for other in self._catalog.find(before)[:1] for link in self._moves(other, 0))
                held_since = next((link.held_since for link in moves if link.after == files.session_id), 0.0)
                return Link(before, files.session_id, made, True, held_since)
        return None

    def _by_name(self, files: SessionFiles) -> Link | None:
        """With no subagent to take along, there is only the copy that it begins with, and a line in the original."""
        moves = (link for original in self._originals(files) for link in self._moves(original, 0))
        return next((link for link in moves if link.after == files.session_id), None)

    def _moves(self, files: SessionFiles, since: float) -> Iterator[Link]:
        for after, at, held_since in Closing(files.transcript, since).moves():
            # A fork's copy of that line, or the copy in the session that it names, tells of no move of its own.
            if after != files.session_id and at >= self.copied_until(files):
                yield Link(files.session_id, after, at, True, max(held_since, self.copied_until(files)), _START_UP)

    # A /clear

    def _by_clear(self, files: SessionFiles) -> Link | None:
        opening = self.opening(files)
        if opening is None or opening.cleared is None or self.copied_until(files):
            return None
        at = opening.cleared[1]
        began = {other: self._began(other) for other in self._neighbours(files, at)}
        earlier = [other for other in began if began[other] < opening.at]
        sharing = [other for other in earlier if self._agents(files) and self._agents(files) & self._agents(other)]
        fitting = [other for other in earlier if not sharing and self._ended_at_clear(other, files) < math.inf]
        before = max(sharing, key=began.__getitem__, default=None)
        before = before or min(fitting, key=lambda other: self._ended_at_clear(other, files), default=None)
        if before is None:
            return None
        # Its totals of that moment are the ones that are dated so, or else the last, if nothing was written since.
        totals, (first, last) = self._totals(before), opening.cleared
        exact = (n for n, each in enumerate(totals) if first - _ROUNDING <= each.at <= last + _ROUNDING)
        position = next(exact, len(totals) - 1 if self._written_at(before) < last + _FLUSH else -1)
        held_since = totals[position].held_since(first, totals[:position]) if position >= 0 else 0.0
        held_since = max(held_since, self.copied_until(before))
        lag = at - opening.cleared[0]
        return Link(before.session_id, files.session_id, at, False, held_since, lag=lag, entrypoint=opening.entrypoint)

    def _began(self, files: SessionFiles) -> float:
        moved, opening = self._by_symlink(files), self.opening(files)
        return moved.at if moved else opening.at if opening else 0.0

    def _ended_at_clear(self, before: SessionFiles, after: SessionFiles) -> float:
        """A /clear writes the old session's totals. How far these are from that moment; infinity if too far."""
        opening, written_at = self.opening(after), self._written_at(before)
        assert opening and opening.cleared
        first, last = opening.cleared
        if written_at < first - _ROUNDING or not (totals_at := [totals.at for totals in self._totals(before)]):
            return math.inf
        if any(first - _ROUNDING <= at <= last + _ROUNDING for at in totals_at):
            return 0.0
        # The totals of a resumed or forked session are dated too early, which leaves only the time of the file.
        theirs = self.opening(before)
        was_resumed = (
            len(totals_at) > 1 or totals_at[0] < written_at - _FLUSH or self.copied_until(before) or theirs is None
        )
        return abs(written_at - last) + _ROUNDING if was_resumed and written_at < last + _FLUSH else math.inf

    def _neighbours(self, files: SessionFiles, around: float, written_since: float = 0.0) -> list[SessionFiles]:
        # Entering a worktree moves a session's files, and leaves its neighbours in the project where it began.
        began_in = (opening := self.opening(files)) and opening.cwd and self._catalog.guess("", opening.cwd).project
        projects = dict.fromkeys((files.project, began_in or files.project))
        listed = (other for project in projects for other in self._catalog.sessions_in(project))
        others = (other for other in listed if other.session_id != files.session_id)
        recent = (other for other in others if self._written_at(other) >= written_since)
        return sorted(recent, key=lambda other: abs(self._written_at(other) - around))[:_NEIGHBOURS]


def _opening_of_skill(files: SessionFiles) -> Opening | None:
    """The prompt of `claude -p /skill` is written only when the skill is over. Until then its lines must serve."""
    opening = next(filter(None, map(opening_of, skill_transcripts(files))), None)
    return opening and replace(opening, is_original=True)


def _is_copy(files: SessionFiles, closing: Closing, other: SessionFiles, others_closing: Closing) -> bool:
    """Two transcripts begin alike. Is the first the fork?"""
    ours, theirs = closing.writers(), others_closing.writers()
    if (other.session_id in ours) != (files.session_id in theirs):
        return other.session_id in ours
    return _signs_of_copy(files, closing, others_closing) > _signs_of_copy(other, others_closing, closing)


def _signs_of_copy(files: SessionFiles, closing: Closing, others_closing: Closing) -> tuple[object, ...]:
    """What speaks for this one, where no reply names the original. The strongest sign comes first."""
    parted_at = closing.shared_until(others_closing) + JUST_AFTER
    was_moved_to = any(after == files.session_id for after, _, _ in others_closing.moves())
    # A fork goes on from the copy with a prompt of its own. It never finishes the original's turn.
    is_prompted = closing.next_prompt_at(parted_at, None) < math.inf
    begins_anew = is_prompted and closing.taken_up_at(parted_at, None) == parted_at
    # A session that began with a /clear is written under its process's first id, and a fork of it under its own.
    has_own_id = files.session_id in closing.writers()
    return was_moved_to, begins_anew, has_own_id, closing.written_at, files.session_id
