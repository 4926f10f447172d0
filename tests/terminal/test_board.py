import errno
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from subwatch.signals import Signal, Terminal
from subwatch.system.process import probe
from subwatch.terminal import Scanner
from subwatch.terminal import board as board_module
from subwatch.terminal.board import LINGER
from subwatch.terminal.publisher import INTERVAL, Publisher
from tests.systems import needs_posix

LIVE = Terminal(
    pid=os.getpid(),
    start=probe(os.getpid()).start,
    child_pid=2**22 + 1,
    command="claude",
    since=1.5,
    signal=Signal("blocked", "stated", "permission"),
    title="✳ Task",
)
GONE = replace(LIVE, start="1")


@pytest.fixture
def board(home):
    return home.board


def files(board):
    return list(Path(board.folder).iterdir())


def make_old(board):
    for file in files(board):
        os.utime(file, (time.time() - LINGER - 1,) * 2)


def test_reading_creates_nothing(home):
    assert home.board.read() == []
    assert not home.state_dir.exists()


@needs_posix("file modes")
def test_a_live_record_is_private_and_never_expires(home, board):
    board.post(LIVE)
    make_old(board)
    assert board.read() == [LIVE]
    modes = [os.stat(path).st_mode & 0o777 for path in (home.state_dir, board.folder, *files(board))]
    assert modes == [0o700, 0o700, 0o600]


def test_a_record_whose_pid_was_reused_is_cleared(board):
    board.post(GONE)
    assert (board.read(), files(board)) == ([], [])


def test_a_last_record_lingers(board):
    board.post(replace(GONE, exit_status=0))
    assert [terminal.exit_status for terminal in board.read()] == [0]
    make_old(board)
    assert (board.read(), files(board)) == ([], [])


def test_a_wrapper_that_exits_during_a_read_keeps_its_exit_status(board, monkeypatch):
    board.post(GONE)
    monkeypatch.setattr(board_module, "is_running", lambda *_: board.post(replace(GONE, exit_status=3)))
    assert [terminal.exit_status for terminal in board.read()] == [3]


@pytest.mark.parametrize("content", [b"", b"{", b"[]", b'{"pid": "x"}', b"\xff"])
def test_damaged_records_and_other_files_are_passed_over(board, content):
    board.post(LIVE)
    files(board)[0].write_bytes(content)
    Path(board.folder, "notes.json").write_bytes(content)
    assert (board.read(), len(files(board))) == ([], 2)


def test_a_program_that_has_gone_has_no_foreground(board):
    assert board.with_foreground(LIVE) == LIVE


def test_status_is_posted_at_once_and_mere_output_later(board, clock):
    scanner = Scanner(["claude"], clock=clock)
    publisher = Publisher(board, scanner, 1, clock)
    scanner.feed("\x1b]0;◐ Task\a".encode())
    assert (publisher.update(), board.read()[0].signal.status) == (None, "working")

    clock.time += INTERVAL / 4
    scanner.feed("text\x1b]0;◑ Task\a".encode())
    assert (publisher.update(), board.read()[0].title) == (INTERVAL * 3 / 4, "◐ Task")

    clock.time += INTERVAL * 3 / 4
    assert (publisher.update(), board.read()[0].title) == (None, "◑ Task")

    files(board)[0].unlink()
    clock.time += INTERVAL
    assert (publisher.update(), files(board)) == (None, [])


def test_the_package_leaves_the_posix_parts_unimported():
    code = "import sys, subwatch.terminal; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "subwatch.terminal.scanner" in modules
    assert not {"termios", "tty", "subwatch.terminal.wrapper", "subwatch.terminal.job"} & set(modules)


@pytest.mark.parametrize("look", ["names_in", "read_start"])
def test_running_out_of_descriptors_takes_no_terminal_away(board, monkeypatch, look):
    def fail(path):
        raise OSError(errno.EMFILE, "Too many open files")

    board.post(LIVE)
    board.post(replace(GONE, exit_status=0))
    before = board.read()
    with monkeypatch.context() as patch:
        patch.setattr(board_module, look, fail)
        assert board.read() == before
    assert len(board.read()) == 2
