"""One conversation's files, read in order into evidence."""

import contextlib
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass

from subwatch.claude import receipts
from subwatch.claude.meta import parse_meta
from subwatch.claude.opening import has_reply, last_time
from subwatch.claude.pins import Broken
from subwatch.claude.transcript import TranscriptReader
from subwatch.evidence import Evidence, Place, Receipt
from subwatch.system.files import read_start, signature, stat_of
from subwatch.system.tail import Chunk, Tail, count_lines
from subwatch.watch.tenure import Tenure
from subwatch.watch.troubles import Troubles

SKIM_BEYOND = 4 << 20
"""Of a session's history, all but this many last bytes are searched for receipts, and not parsed."""


@dataclass(slots=True)
class _File:
    tail: Tail
    tenure: Tenure
    repeats_until: float = -math.inf


class Conversation:
    """A transcript can move, be replaced, or go on in a new file. Each line is given out once all the same."""

    __slots__ = ("_files", "_latest", "_metas", "_reader", "_troubles", "agent_id", "missing", "since", "skimming")

    def __init__(self, agent_id: str | None, since: float, troubles: Troubles) -> None:
        self.agent_id, self.since, self._troubles = agent_id, since, troubles
        self._reader = TranscriptReader(self._broken, subagent=agent_id is not None)
        self._files: list[_File] = []
        self._metas: dict[str, tuple[Tenure, tuple[int, int, int] | None]] = {}
        self._latest = -math.inf
        self.missing = False
        """Its newest file has gone from where it was."""
        self.skimming = False

    @property
    def paths(self) -> list[str]:
        return [file.tail.path for file in self._files]

    @property
    def version(self) -> str | None:
        return self._reader.version

    @property
    def has_long_history(self) -> bool:
        unread = (stat_of(file.tail.path) for file in self._files if file.tail.line == 1)
        return any(stat and stat.st_size > SKIM_BEYOND for stat in unread)

    def offer(self, path: str, tenure: Tenure) -> None:
        """Add a transcript that exists."""
        self.missing = False
        if known := next((file for file in self._files if file.tail.path == path), None):
            known.tenure = tenure
            return
        namesakes = [file for file in self._files if os.path.basename(file.tail.path) == os.path.basename(path)]
        if moved := next((file for file in namesakes if not os.path.exists(file.tail.path)), None):
            moved.tail.path = path
        else:  # A namesake that is still there was continued, or else copied.
            self._files.append(_File(Tail(path), tenure, self._latest if namesakes else -math.inf))

    def offer_meta(self, path: str, tenure: Tenure) -> None:
        self._metas.setdefault(path, (tenure, None))

    def keep_only(self, name: str) -> None:
        self._files = [file for file in self._files if os.path.basename(file.tail.path) == name]

    def read(self, history_until: float) -> Iterator[list[Evidence]]:
        """All that is new, in pieces of bounded cost."""
        for file in list(self._files):
            try:
                yield from self._read_file(file, history_until)
            except (FileNotFoundError, NotADirectoryError):
                self.missing = file is self._files[-1]
            except OSError as error:
                self._troubles.unreadable(file.tail.path, error)
        # After the transcript, so that a flag which a resume has cleared is never paired with newer lines.
        for path in list(self._metas):
            try:
                yield self._read_meta(path)
            except (FileNotFoundError, NotADirectoryError):
                pass  # Older versions write none after a /clear, and one that has moved is offered again.
            except OSError as error:
                self._troubles.unreadable(path, error)

    def _read_file(self, file: _File, history_until: float) -> Iterator[list[Evidence]]:
        tail, last_talk = file.tail, None
        rewinds, overlong = tail.rewinds, tail.overlong
        while chunk := tail.read():
            if tail.rewinds != rewinds:
                rewinds, file.repeats_until = tail.rewinds, self._latest
            far_from_end = self.agent_id is None and tail.unread > SKIM_BEYOND
            self.skimming = far_from_end and (last_time(chunk.data) or 0) < history_until
            if self.skimming:
                last_talk = chunk if has_reply(chunk.data) else last_talk
                yield self._fresh(file, self._skim(tail.path, chunk))
                continue
            if last_talk:  # The last turn may lie behind megabytes of other lines.
                yield self._fresh(file, self._parse(tail.path, last_talk))
                last_talk = None
            yield self._fresh(file, self._parse(tail.path, chunk))
            if not tail.unread:
                break
        if tail.overlong != overlong:
            self._troubles.overlong(tail.path)

    def _fresh(self, file: _File, found: Iterator[Evidence]) -> list[Evidence]:
        fresh = [e for e in found if e.place.at > file.repeats_until and file.tenure.admits(e, main=not self.agent_id)]
        if fresh:
            self._latest, file.repeats_until = fresh[-1].place.at, -math.inf
        return fresh

    def _parse(self, path: str, chunk: Chunk) -> Iterator[Evidence]:
        for number, line in enumerate(chunk.data.split(b"\n"), chunk.first_line):
            if line:
                yield from self._reader.read(line, path, number, chunk.written_at)

    def _skim(self, path: str, chunk: Chunk) -> Iterator[Evidence]:
        data, starts = chunk.data, set()
        for needle in receipts.NEEDLES:
            found = data.find(needle)
            while found >= 0:
                starts.add(data.rfind(b"\n", 0, found) + 1)
                found = data.find(needle, data.index(b"\n", found))
        number, counted = chunk.first_line, 0
        for start in sorted(starts):
            number, counted = number + count_lines(data[counted:start]), start
            evidence = self._reader.read(data[start : data.index(b"\n", start)], path, number, chunk.written_at)
            yield from (piece for piece in evidence if isinstance(piece, Receipt))

    def _read_meta(self, path: str) -> list[Evidence]:
        stat = os.stat(path)
        tenure, known = self._metas[path]
        if known == signature(stat):
            return []
        self._metas[path] = tenure, signature(stat)
        meta = parse_meta(read_start(path), Place(path, None, stat.st_mtime), self._broken)
        return [meta] if meta and tenure.admits(meta, main=False) else []

    def _broken(self, broken: Broken) -> None:
        self._troubles.broken(broken, self._reader.version)


class WorkflowJournal:
    agent_id, since, missing = None, 0.0, False

    def __init__(self, path: str, troubles: Troubles) -> None:
        self._tail, self._troubles = Tail(path), troubles

    def read(self, history_until: float) -> Iterator[list[Evidence]]:
        with contextlib.suppress(OSError):  # It has moved with its session, and is found again there.
            while chunk := self._tail.read():
                lines = enumerate(chunk.data.split(b"\n"), chunk.first_line)
                yield [
                    receipt
                    for number, line in lines
                    for receipt in receipts.journal_line(line, self._tail.path, number, self._broken)
                ]

    def _broken(self, broken: Broken) -> None:
        self._troubles.broken(broken, None)
