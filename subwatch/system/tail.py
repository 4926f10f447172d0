"""Read the lines that are appended to a file: once each, in bounded pieces."""

import os
from typing import BinaryIO, NamedTuple

from subwatch.system.files import open_regular, signature

CHUNK = 256 << 10
LONGEST_LINE = 64 << 20
_PROOF = 128


class Chunk(NamedTuple):
    """Whole lines, each with its newline."""

    data: bytes
    first_line: int
    written_at: float


class Tail:
    """A position in a file. It holds no descriptor, so `path` can be changed when the file moves."""

    __slots__ = ("_offset", "_partial", "_proof", "_seen", "_skipping", "line", "overlong", "path", "rewinds")

    def __init__(self, path: str) -> None:
        self.path = path
        self.rewinds = 0
        """How often the file was truncated or replaced, and so read from its start again."""
        self.overlong = 0
        """How many lines were skipped for their length."""
        self._rewind()

    def _rewind(self) -> None:
        self._offset, self.line = 0, 1
        self._partial = bytearray()
        self._skipping = False
        self._proof = b""
        self._seen = (0, 0, 0)

    @property
    def unread(self) -> int:
        """Bytes that were left at the last `read`."""
        return max(0, self._seen[1] - self._offset)

    def read(self) -> Chunk | None:
        """The next piece, which may hold no whole line; None at the end. Raises `OSError`."""
        stat = os.stat(self.path)
        state = signature(stat)
        if state == self._seen and not self.unread:
            return None
        with open_regular(self.path) as file:
            if not self._continues(file):
                self.rewinds += 1
                self._rewind()
                file.seek(0)
            data = file.read(min(CHUNK, max(0, stat.st_size - self._offset)))
        self._offset += len(data)
        self._seen = state if data else (stat.st_ino, self._offset, stat.st_mtime_ns)
        self._proof = (self._proof + data[-_PROOF:])[-_PROOF:]
        lines = self._whole_lines(data)
        chunk = Chunk(lines, self.line, stat.st_mtime)
        self.line += lines.count(b"\n")
        return chunk

    def _continues(self, file: BinaryIO) -> bool:
        """Are the last bytes that we read still there? An inode cannot say: a copy is the same file to us."""
        file.seek(self._offset - len(self._proof))
        return file.read(len(self._proof)) == self._proof

    def _whole_lines(self, data: bytes) -> bytes:
        first = data.find(b"\n")
        if not self._skipping and len(self._partial) + (len(data) if first < 0 else first) > LONGEST_LINE:
            self._partial, self._skipping = bytearray(), True
            self.overlong += 1
        if first < 0:
            if not self._skipping:
                self._partial += data
            return b""
        start, end = first if self._skipping else 0, data.rfind(b"\n") + 1
        lines = b"".join((self._partial, memoryview(data)[start:end]))
        self._partial, self._skipping = bytearray(data[end:]), False
        return lines
