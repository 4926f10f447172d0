import os
import tempfile
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from subwatch.sources import values
from subwatch.system import tail
from subwatch.system.tail import Tail
from tests.rig import append
from tests.systems import needs_posix


def drain(reader):
    return b"".join(chunk.data for chunk in reader.chunks())


@given(st.lists(st.binary(max_size=40) | st.just(b"\n")))
def test_whole_lines_come_once_however_they_are_appended(pieces):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "file")).touch()
        reader, read = Tail(str(path)), b""
        for piece in pieces:
            append(path, piece)
            read += drain(reader)
    written = b"".join(pieces)
    assert read == written[: written.rfind(b"\n") + 1]
    assert (reader.line, reader.rewinds) == (written.count(b"\n") + 1, 0)


def test_it_reads_in_bounded_chunks_and_numbers_the_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(tail, "CHUNK", 4)
    (path := tmp_path / "file").write_bytes(b"a\nb\nlong one\nc")
    chunks = [(chunk.first_line, chunk.data) for chunk in iter(Tail(str(path)).read, None) if chunk.data]
    assert chunks == [(1, b"a\nb\n"), (3, b"long one\n")]


def test_an_unchanged_file_is_not_opened(tmp_path, monkeypatch):
    (path := tmp_path / "file").write_bytes(b"one\n")
    drain(reader := Tail(str(path)))
    monkeypatch.delattr(tail, "read_at")
    assert reader.read() is None


def test_a_copy_goes_on_and_other_content_starts_over(tmp_path):
    (path := tmp_path / "file").write_bytes(b"one\n")
    drain(reader := Tail(str(path)))
    path.unlink()
    path.write_bytes(b"one\ntwo\n")
    assert drain(reader) == b"two\n"
    path.write_bytes(b"uno\ndos\ntres\n")
    assert (drain(reader), reader.rewinds) == (b"uno\ndos\ntres\n", 1)


def test_an_overlong_line_is_skipped_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(tail, "LONGEST_LINE", 1 << 20)
    (path := tmp_path / "file").write_bytes(b"one\n" + b"x" * (16 << 20) + b"\nthree\n")
    reader = Tail(str(path))
    tracemalloc.start()
    try:
        assert drain(reader) == b"one\n\nthree\n"
        assert tracemalloc.get_traced_memory()[1] < 3 << 20
    finally:
        tracemalloc.stop()
    assert reader.overlong == 1


def test_a_pass_ends_although_the_file_grows_faster_than_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(tail, "CHUNK", 4)
    (path := tmp_path / "file").write_bytes(b"one\ntwo\n")
    reader, lines = Tail(str(path)), []
    for chunk in reader.chunks():
        lines += chunk.lines()
        append(path, b"new\n\n")
        assert len(lines) <= 2
    assert lines == [(1, b"one\n"), (2, b"two\n")]
    assert [line for chunk in reader.chunks() for line in chunk.lines()] == [(3, b"new\n"), (5, b"new\n")]


@needs_posix("symlinks and FIFOs")
@pytest.mark.parametrize(
    "make",
    [
        lambda path: path.symlink_to("nowhere"),
        lambda path: path.symlink_to(path),
        lambda path: os.mkfifo(path),
        os.mkdir,
    ],
)
def test_what_cannot_be_read_is_not_taken_for_missing(tmp_path, make):
    reader = Tail(str(tmp_path / "file"))
    with pytest.raises(FileNotFoundError):
        drain(reader)
    make(tmp_path / "file")
    with pytest.raises(OSError, match="file") as raised:
        drain(reader)
    assert not isinstance(raised.value, FileNotFoundError | NotADirectoryError)


def test_a_line_that_memory_cannot_hold_is_passed_over_like_a_torn_one(monkeypatch):
    def run_out(text):
        raise MemoryError

    monkeypatch.setattr(values.json, "loads", run_out)
    assert values.decode_line(b'{"type":"user"}') == {}
