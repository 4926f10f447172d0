"""One conversation's files, read in order into evidence."""

import contextlib
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

from subwatch.sessions.ownership import Span
from subwatch.sources.claude.files.glance import has_reply, last_time
from subwatch.sources.claude.lines import receipts, skim
from subwatch.sources.claude.lines.evidence import Evidence, Place, Receipt, Submitted, Totals
from subwatch.sources.claude.lines.meta import parse_meta
from subwatch.sources.claude.lines.pins import Broken
from subwatch.sources.claude.lines.transcript import TranscriptReader
from subwatch.sources.values import entrypoint_in
from subwatch.system.files import read_start, signature, stat_of
from subwatch.system.tail import Chunk, Tail, count_lines
from subwatch.warnings import Warnings

SKIM_BEYOND = 4 << 20
"""Of a session's history, all but this many last bytes are skimmed, and not parsed."""


@dataclass(slots=True)
class SpanFilter:
    """A span, as the readers of its files share it."""

    span: Span
    own_from: float
    """The session's own lines from before this are another process's, or a fork's copy."""
    last_taken: float = -math.inf
    has_dropped: bool = False
    """Something was passed over for being later than the span."""

    def admits(self, evidence: Evidence, *, main: bool) -> bool:
        """Of what came earlier we need the subagents' lines and the receipts, to number their runs, and the totals.

        A `claude -p` also queues its prompt a moment before its record says that it started.
        """
        at = evidence.place.at
        if self.span.until <= at < math.inf:
            self.has_dropped = True
            return False
        if self.last_taken < at < math.inf:
            self.last_taken = at
        return at >= self.own_from or not main or isinstance(evidence, Receipt | Totals | Submitted)


@dataclass(slots=True)
class _File:
    tail: Tail
    span_filter: SpanFilter
    repeats_until: float


class Conversation:
    """A transcript can move, be replaced, or go on in a new file. Each line is given out once all the same."""

    __slots__ = (
        "_files",
        "_has_run_here",
        "_metas",
        "_passed_over_since",
        "_read_before",
        "_reader",
        "_warnings",
        "agent_id",
        "is_missing",
        "is_skimming",
        "latest",
        "since",
    )

    def __init__(self, agent_id: str | None, warnings: Warnings, read_before: float = -math.inf) -> None:
        """`read_before` is the `latest` of an earlier reader of the same files."""
        self.agent_id, self._warnings = agent_id, warnings
        self._reader = TranscriptReader(self._broken, subagent=agent_id is not None)
        self._files: list[_File] = []
        self._metas: dict[str, tuple[SpanFilter, tuple[int, int, int] | None]] = {}
        self.latest = self._read_before = read_before
        self.since = math.inf
        """When this process took up the first session in which it has a file."""
        self.is_missing = False
        """Its newest file has gone from where it was."""
        self.is_skimming = False
        self._passed_over_since = math.inf
        self._has_run_here = False

    @property
    def anothers_since(self) -> float:
        """When a process with another entrypoint took this subagent up. Minus infinity if this one never ran it."""
        return -math.inf if self._is_passing_over and not self._has_run_here else self._passed_over_since

    @property
    def _is_passing_over(self) -> bool:
        return self._passed_over_since < math.inf

    @property
    def version(self) -> str | None:
        return self._reader.version

    @property
    def has_long_history(self) -> bool:
        unread = (stat_of(file.tail.path) for file in self._files if file.tail.line == 1)
        return any(stat and stat.st_size > SKIM_BEYOND for stat in unread)

    @property
    def unread(self) -> int:
        """Bytes that were left when it last read."""
        return sum(file.tail.unread for file in self._files)

    def offer(self, path: str, span_filter: SpanFilter) -> None:
        """Add a transcript that exists."""
        self.is_missing, self.since = False, min(self.since, span_filter.span.since)
        if known := next((file for file in self._files if file.tail.path == path), None):
            known.span_filter = span_filter
            return
        namesakes = [file for file in self._files if os.path.basename(file.tail.path) == os.path.basename(path)]
        if moved := next((file for file in namesakes if not os.path.exists(file.tail.path)), None):
            moved.tail.path = path
        else:  # A namesake that is still there was continued, or else copied.
            self._files.append(_File(Tail(path), span_filter, self.latest if namesakes else self._read_before))

    def offer_meta(self, path: str, span_filter: SpanFilter) -> None:
        self.since = min(self.since, span_filter.span.since)
        self._metas.setdefault(path, (span_filter, None))

    def read(self, parse_from: float) -> Iterator[list[Evidence]]:
        """All that is new, in pieces of bounded cost. A long history from before `parse_from` is only skimmed."""
        for file in list(self._files):
            try:
                yield from self._read_file(file, parse_from)
            except (FileNotFoundError, NotADirectoryError):
                self.is_missing = file is self._files[-1]
            except OSError as error:
                self._warnings.unreadable(file.tail.path, error)
        # After the transcript, so that a flag which a resume has cleared is never paired with newer lines.
        for path in list(self._metas):
            try:
                yield self._read_meta(path)
            except (FileNotFoundError, NotADirectoryError):
                pass  # Older versions write none after a /clear, and one that has moved is offered again.
            except OSError as error:
                self._warnings.unreadable(path, error)

    def _read_file(self, file: _File, parse_from: float) -> Iterator[list[Evidence]]:
        tail, last_with_reply = file.tail, None
        rewinds, skipped = tail.rewinds, tail.overlong + self._reader.refused
        for chunk in tail.chunks():
            if tail.rewinds != rewinds:
                rewinds, file.repeats_until = tail.rewinds, self.latest
            far_from_end = self.agent_id is None and tail.unread > SKIM_BEYOND
            self.is_skimming = far_from_end and (last_time(chunk.data) or 0) < parse_from
            if self.is_skimming:
                last_with_reply = chunk if has_reply(chunk.data) else last_with_reply
                yield self._admitted(file, self._skim(file, chunk, parse_from))
                continue
            if last_with_reply:  # The last turn may lie behind megabytes of other lines.
                yield self._admitted(file, self._parse(file, last_with_reply))
                last_with_reply = None
            yield self._admitted(file, self._parse(file, chunk))
        if tail.overlong + self._reader.refused > skipped:
            self._warnings.line_too_large(tail.path)

    def _admitted(self, file: _File, found: Iterator[Evidence]) -> list[Evidence]:
        main = self.agent_id is None
        fresh = [
            each for each in found if each.place.at > file.repeats_until and file.span_filter.admits(each, main=main)
        ]
        if fresh:
            self.latest, file.repeats_until = fresh[-1].place.at, -math.inf
        return fresh

    def _parse(self, file: _File, chunk: Chunk) -> Iterator[Evidence]:
        span, path = file.span_filter.span, file.tail.path
        if self.agent_id is None:
            self._reader.entrypoint = span.entrypoint
        for number, line in chunk.lines():
            if self.agent_id and span.entrypoint and (entrypoint := entrypoint_in(line)):
                if entrypoint == span.entrypoint:
                    self._passed_over_since = math.inf
                    self._has_run_here = self._has_run_here or (last_time(line) or 0) >= span.since
                # An earlier process's lines are needed whatever its entrypoint, to number the runs.
                elif not self._is_passing_over and (at := last_time(line) or 0) >= span.since:
                    self._passed_over_since = at
            if not self._is_passing_over:
                yield from self._reader.read(line, path, number, chunk.written_at)

    def _skim(self, file: _File, chunk: Chunk, until: float) -> Iterator[Evidence]:
        number, counted = chunk.first_line, 0
        for start, line in skim.lines_worth_reading(chunk.data, self._reader.open_calls):
            number, counted = number + count_lines(chunk.data[counted:start]), start
            yield from skim.still_matters(self._reader.read(line, file.tail.path, number, chunk.written_at), until)

    def _read_meta(self, path: str) -> list[Evidence]:
        stat = os.stat(path)
        span_filter, known = self._metas[path]
        if known == signature(stat):
            return []
        self._metas[path] = span_filter, signature(stat)
        meta = parse_meta(read_start(path), Place(path, None, stat.st_mtime), self._broken)
        if meta and (self._is_passing_over or meta.place.at >= span_filter.span.until):
            # It still describes the runs that were ours, but its flag is about a later one.
            return [replace(meta, flag=None)] if min(self.latest, self.anothers_since) > -math.inf else []
        return [meta] if meta else []

    def _broken(self, broken: Broken) -> None:
        self._warnings.broken(broken, self._reader.version)


class WorkflowJournal:
    def __init__(self, path: str, warnings: Warnings) -> None:
        self._tail, self._warnings = Tail(path), warnings

    def read(self) -> Iterator[list[Evidence]]:
        with contextlib.suppress(OSError):  # It has moved with its session, and is found again there.
            for chunk in self._tail.chunks():
                yield [
                    receipt
                    for number, line in chunk.lines()
                    for receipt in receipts.journal_line(line, self._tail.path, number, self._broken)
                ]

    def _broken(self, broken: Broken) -> None:
        self._warnings.broken(broken, None)
