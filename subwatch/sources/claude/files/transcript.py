"""One transcript, a session's or a subagent's, read in order into evidence."""

import contextlib
import heapq
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from subwatch.sources.claude.lines import receipts
from subwatch.sources.claude.lines.evidence import Evidence, Place
from subwatch.sources.claude.lines.fields import Fields, fields_of
from subwatch.sources.claude.lines.meta import parse_meta
from subwatch.sources.claude.lines.pins import Broken
from subwatch.sources.claude.lines.routine import FEWEST_LINES
from subwatch.sources.claude.lines.transcript import TranscriptReader
from subwatch.sources.values import timestamp
from subwatch.system.files import ignoring_unreadable, is_shortage, read_start, signature
from subwatch.system.tail import Chunk, Tail
from subwatch.warnings import Warnings


@dataclass(slots=True)
class _File:
    tail: Tail
    repeats_until: float


class _DatedLine(NamedTuple):
    at: float
    uid: str
    data: bytes
    path: str
    number: int


def _dated_lines(tail: Tail) -> Iterator[_DatedLine]:
    """A file that cannot be read is left for the usual reading, which says why."""
    at = -math.inf
    with ignoring_unreadable():
        for chunk in tail.chunks():
            for number, data in chunk.lines():
                fields = fields_of(data) or Fields()
                at = timestamp(fields.timestamp) or (at if at > 0 else chunk.written_at)
                yield _DatedLine(at, fields.uuid or f"{tail.path}:{number}", data, tail.path, number)


class Transcript:
    """It can move, be replaced, or go on in a new file. Each line is given out once all the same."""

    __slots__ = (
        "_files",
        "_is_subagent",
        "_metas",
        "_read_before",
        "_reader",
        "_warnings",
        "is_in_full",
        "is_missing",
        "latest",
    )

    def __init__(self, warnings: Warnings, *, subagent: bool, read_before: float = -math.inf) -> None:
        """`read_before` is the `latest` of an earlier reader of the same files."""
        self._warnings = warnings
        self._is_subagent = subagent
        self._reader = TranscriptReader(self._broken, subagent=subagent)
        self._files: list[_File] = []
        self._metas: dict[str, tuple[int, int, int] | None] = {}
        self.latest = self._read_before = read_before
        self.is_in_full = False
        """Sum up no routine work, since something may end in the midst of it."""
        self.is_missing = False
        """Its newest file has gone from where it was."""

    @property
    def version(self) -> str | None:
        return self._reader.version

    def offer(self, path: str) -> None:
        """Add a file that exists."""
        self.is_missing = False
        if any(file.tail.path == path for file in self._files):
            return
        namesakes = [file for file in self._files if os.path.basename(file.tail.path) == os.path.basename(path)]
        if moved := next((file for file in namesakes if not os.path.exists(file.tail.path)), None):
            moved.tail.path = path
        else:  # A namesake that is still there was continued, or else copied. Which, its timestamps will show.
            self._files.append(_File(Tail(path), math.nan if namesakes else self._read_before))

    def offer_meta(self, path: str) -> None:
        self._metas.setdefault(path, None)

    def read(self) -> Iterator[Sequence[Evidence]]:
        """All that is new, in pieces of bounded cost."""
        if self._is_subagent and len(self._files) > 1 and self.latest == -math.inf:
            yield from self._read_merged()
        for file in list(self._files):
            try:
                yield from self._read_file(file)
            except (FileNotFoundError, NotADirectoryError):
                self.is_missing = file is self._files[-1]
            except OSError as error:
                self._failed(file.tail.path, error)
        # After the transcript, so that a flag which a resume has cleared is never paired with newer lines.
        for path in list(self._metas):
            try:
                yield self._read_meta(path)
            except (FileNotFoundError, NotADirectoryError):
                pass  # Older versions write none after a /clear, and one that has moved is offered again.
            except OSError as error:
                self._failed(path, error)

    def _read_merged(self) -> Iterator[Sequence[Evidence]]:
        """A subagent writes in the folder of whichever session its process is in, and that can go back and forth."""
        known: set[str] = set()
        for line in heapq.merge(*(_dated_lines(file.tail) for file in self._files), key=lambda line: line.at):
            if line.uid not in known:  # A /branch copies the files.
                known.add(line.uid)
                found = self._reader.read(line.data, line.path, line.number, line.at)
                self.latest = found[-1].place.at if found else self.latest
                yield found
        for file in self._files:
            file.repeats_until = -math.inf if file.tail.line > 1 else math.nan

    def _read_file(self, file: _File) -> Iterator[Sequence[Evidence]]:
        tail = file.tail
        rewinds = tail.rewinds
        skipped = tail.overlong + self._reader.refused
        for chunk in tail.chunks():
            if tail.rewinds != rewinds or math.isnan(file.repeats_until):
                rewinds = tail.rewinds
                file.repeats_until = self.latest
            for found in self._parse(chunk, tail.path, in_full=self.is_in_full or file.repeats_until > -math.inf):
                yield self._fresh(file, found)
        if tail.overlong + self._reader.refused > skipped:
            self._warnings.line_too_large(tail.path)

    def _parse(self, chunk: Chunk, path: str, *, in_full: bool) -> Iterator[list[Evidence]]:
        reader = self._reader
        if in_full or chunk.line_count < FEWEST_LINES:
            yield [each for number, line in chunk.lines() for each in reader.read(line, path, number, chunk.written_at)]
        else:
            yield reader.read_many(chunk.lines(), path, chunk.written_at)

    def _fresh(self, file: _File, found: list[Evidence]) -> list[Evidence]:
        if file.repeats_until > -math.inf:
            found = [each for each in found if each.place.at > file.repeats_until]
        if found:
            self.latest = found[-1].place.at
            file.repeats_until = -math.inf
        return found

    def _read_meta(self, path: str) -> list[Evidence]:
        stat = os.stat(path)
        if self._metas[path] == signature(stat):
            return []
        meta = parse_meta(read_start(path), Place(path, None, stat.st_mtime), self._broken)
        self._metas[path] = signature(stat)
        return [meta] if meta else []

    def _failed(self, path: str, error: OSError) -> None:
        if is_shortage(error):  # No verdict may be given without this file.
            raise error
        self._warnings.unreadable(path, error)

    def _broken(self, broken: Broken) -> None:
        self._warnings.broken(broken, self._reader.version)


class WorkflowJournal:
    def __init__(self, path: str, warnings: Warnings) -> None:
        self._tail = Tail(path)
        self._warnings = warnings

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
