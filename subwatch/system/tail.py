"""Read the lines that are appended to a file: once each, in bounded pieces."""

import errno
import io
import os
from collections.abc import Iterator
from typing import NamedTuple

from subwatch.system.files import read_at, signature

CHUNK = 256 << 10
LONGEST_LINE = 64 << 20
_PROOF = 128


class Chunk(NamedTuple):
    """Whole lines, each with its newline."""

    data: bytes
    first_line: int
    written_at: float
    line_count: int

    def lines(self) -> list[tuple[int, bytes]]:
        """Each line that is not empty, with its number. It keeps its newline: `split` takes four times as long."""
        return [pair for pair in enumerate(io.BytesIO(self.data), self.first_line) if pair[1] != b"\n"]


class Tail:
    """A position in a file. It holds no descriptor, so `path` can be changed when the file moves."""

    __slots__ = (
        "_chunk_size",
        "_offset",
        "_partial",
        "_proof",
        "_seen",
        "_skipping",
        "line",
        "overlong",
        "path",
        "rewinds",
    )

    def __init__(self, path: str, chunk_size: int | None = None) -> None:
        self.path = path
        self._chunk_size = chunk_size or CHUNK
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

    def chunks(self) -> Iterator[Chunk]:
        """The pieces that the file holds now. What is written meanwhile cannot keep this from ending."""
        end = None
        while (end is None or self._offset < min(end, self._seen[1])) and (chunk := self.read()):
            end = self._seen[1] if end is None else end
            yield chunk

    def read(self) -> Chunk | None:
        """The next piece, which may hold no whole line; None at the end.

        Raises `FileNotFoundError` only if nothing is at the path, and another `OSError` for what cannot be read.
        """
        try:
            stat = os.stat(self.path)
        except (FileNotFoundError, NotADirectoryError):
            if os.path.islink(self.path):
                raise OSError(errno.ENOLINK, "It is a symlink to nothing", self.path) from None
            raise
        state = signature(stat)
        if state == self._seen and not self.unread:
            return None
        # Are the last bytes that we read still there? An inode cannot say: a copy is the same file to us.
        data = read_at(self.path, self._offset - len(self._proof), len(self._proof) + self._chunk_size)
        if not data.startswith(self._proof):
            self.rewinds += 1
            self._rewind()
            return self.read()
        start, self._proof = len(self._proof), data[-_PROOF:]
        self._offset += len(data) - start
        self._seen = state if len(data) > start else (stat.st_ino, self._offset, stat.st_mtime_ns)
        lines = self._whole_lines(data, start)
        chunk = Chunk(lines, self.line, stat.st_mtime, count_lines(lines))
        self.line += chunk.line_count
        return chunk

    def _whole_lines(self, data: bytes, start: int) -> bytes:
        first = data.find(b"\n", start)
        if not self._skipping and len(self._partial) + (len(data) if first < 0 else first) - start > LONGEST_LINE:
            self._partial, self._skipping = bytearray(), True
            self.overlong += 1
        if first < 0:
            if not self._skipping:
                self._partial += data[start:]
            return b""
        end = data.rfind(b"\n") + 1
        lines = b"".join((self._partial, memoryview(data)[first if self._skipping else start : end]))
        self._partial, self._skipping = bytearray(data[end:]), False
        return lines


def count_lines(data: bytes) -> int:
    return len(data) - len(data.replace(b"\n", b""))  # Ten times as fast as count(), on lines as long as these.
