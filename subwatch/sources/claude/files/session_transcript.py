"""A session's own transcript, less the history that it copied, and with the lines that a switch has brought."""

import math
import os
from collections import deque
from collections.abc import Iterator, Sequence

from subwatch.sources.claude.files import paths
from subwatch.sources.claude.files.catalog import Catalog
from subwatch.sources.claude.files.switches import Part, Switch
from subwatch.sources.claude.files.transcript import Transcript
from subwatch.sources.claude.lines.evidence import (
    Command,
    Evidence,
    Launch,
    Line,
    Moved,
    Named,
    Place,
    Resumed,
    Returned,
    Totals,
)
from subwatch.sources.claude.lines.fields import fields_of
from subwatch.sources.values import timestamp
from subwatch.system.files import ignoring_unreadable
from subwatch.system.tail import Chunk, Tail
from subwatch.warnings import Warnings

_LEFT_BEHIND = (Command, Moved, Named, Totals)
"""These are about the conversation in which they stand, and not about its work."""


class SessionTranscript(Transcript):
    def __init__(
        self, session_id: str, catalog: Catalog, copied: frozenset[str], arrivals: Sequence[Switch], warnings: Warnings
    ) -> None:
        """`copied` has the ids of the lines that are another session's."""
        super().__init__(warnings, subagent=False)
        self._session_id = session_id
        self._catalog = catalog
        self._copied = copied
        self._arrivals = deque(arrivals)
        """Those whose place among the lines has yet to be reached."""
        self._parts: list[Part] = []
        """What has been read, in order."""

    def read(self) -> Iterator[Sequence[Evidence]]:
        yield from super().read()
        yield from self._arrive(math.inf)

    def parts_between(self, first: Place, last: Place) -> tuple[Part, ...]:
        """The lines from one to the other, whichever transcripts they stand in."""
        start = self._part_with(first)
        end = self._part_with(last)
        if start is None or end is None:
            return ()
        parts = self._parts[start : end + 1]
        parts[0] = parts[0]._replace(first=first.line or 1)
        parts[-1] = parts[-1]._replace(last=last.line or 0)
        return tuple(part._replace(entrypoint=last.entrypoint) for part in parts)

    def _part_with(self, place: Place) -> int | None:
        session_id = paths.session_id_in(os.path.basename(place.file))
        holding = (
            index
            for index, part in enumerate(self._parts)
            if part.session_id == session_id and part.first <= (place.line or 0) <= part.last
        )
        return next(holding, None)

    def _parse(self, chunk: Chunk, path: str, *, in_full: bool) -> Iterator[list[Evidence]]:
        if not (self._copied or self._arrivals):
            self._note_read(chunk.first_line, chunk.first_line + chunk.line_count - 1)
            yield from super()._parse(chunk, path, in_full=in_full)
            return
        found: list[Evidence] = []
        for number, line in chunk.lines():
            fields = fields_of(line)
            if fields and fields.uuid in self._copied:
                self._reader.skip_copied(fields, path)
                continue
            at = (timestamp(fields.timestamp) if fields else None) or -math.inf
            if fields and fields.type == "cost-state" and number == chunk.first_line + chunk.line_count - 1:
                at = chunk.written_at  # It has no timestamp, but it may be that of a process which has arrived.
            if self._arrivals and self._arrivals[0].stands_at <= at:
                yield found
                yield from self._arrive(at)
                found = []
            self._note_read(number, number)
            found += self._reader.read(line, path, number, chunk.written_at)
        yield found

    def _note_read(self, first: int, last: int) -> None:
        if self._parts and self._parts[-1].session_id == self._session_id and self._parts[-1].last + 1 >= first:
            self._parts[-1] = self._parts[-1]._replace(last=max(last, self._parts[-1].last))
        else:
            self._parts.append(Part(self._session_id, first, last))

    def _arrive(self, until: float) -> Iterator[list[Evidence]]:
        while self._arrivals and self._arrivals[0].stands_at <= until:
            switch = self._arrivals.popleft()
            yield [switch.as_arrival()]
            # Work that has come back brings only what was written while it was away.
            for part in [part for part in switch.parts if not self._has_read(part)]:
                self._parts.append(part)
                yield from self._read_part(part)
            if switch.is_return:
                yield [Returned(Place("", None, switch.at))]

    def _has_read(self, part: Part) -> bool:
        return any(each.session_id == part.session_id and each.first <= part.first <= each.last for each in self._parts)

    def _read_part(self, part: Part) -> Iterator[list[Evidence]]:
        if (files := self._catalog.first(part.session_id)) is None:
            return
        with ignoring_unreadable():
            for chunk in Tail(files.transcript).chunks():
                if chunk.first_line > part.last:
                    break
                is_wanted = chunk.first_line + chunk.line_count > part.first
                lines = (pair for pair in chunk.lines() if part.first <= pair[0] <= part.last) if is_wanted else ()
                found = (
                    each for n, line in lines for each in self._reader.read(line, files.transcript, n, chunk.written_at)
                )
                yield [each for each in found if _comes_along(each, part)]


def _comes_along(evidence: Evidence, part: Part) -> bool:
    is_anothers = isinstance(evidence, Line | Launch | Resumed) and evidence.place.entrypoint != part.entrypoint
    return not (is_anothers or isinstance(evidence, _LEFT_BEHIND))
