import os
import sys

import pytest

from subwatch.system import flocks
from subwatch.system.flocks import Holder, holder_among, holders_of, still_holds

fcntl = pytest.importorskip("fcntl")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc/locks")


@pytest.fixture
def locked(tmp_path, monkeypatch):
    monkeypatch.setattr(flocks, "_may_be_held_unseen", lambda folder: False)
    with open(tmp_path / "a.lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield file


def test_a_holder_is_known_until_it_lets_go(locked, tmp_path):
    (free := tmp_path / "free.lock").touch()
    holders = holders_of([locked.name, str(free), str(tmp_path / "missing.lock")])
    assert {path: holder.pid for path, holder in holders.items()} == {locked.name: os.getpid()}
    assert still_holds(holders[locked.name], locked.name)
    locked.close()
    assert not still_holds(holders[locked.name], locked.name)
    assert holders_of([locked.name]) == {}


@on_linux
def test_a_suspect_must_hold_the_lock_and_not_only_the_file(locked):
    assert holder_among(locked.name, [os.getppid(), os.getpid()]).pid == os.getpid()
    fcntl.flock(locked, fcntl.LOCK_UN)
    assert holder_among(locked.name, [os.getpid()]) is None


@on_linux
def test_a_lock_that_one_reading_skips_is_still_found(locked, monkeypatch):
    readings = iter([[], flocks._flocks()])
    monkeypatch.setattr(flocks, "_flocks", lambda: next(readings))
    assert holders_of([locked.name])[locked.name].pid == os.getpid()


@on_linux
def test_on_another_device_only_an_open_descriptor_makes_a_holder(locked, monkeypatch):
    inode = os.stat(locked.name).st_ino
    monkeypatch.setattr(flocks, "_flocks", lambda: [(os.getpid(), 12345, inode)])
    assert locked.name in holders_of([locked.name])
    locked.close()
    assert holders_of([locked.name]) == {}


def test_on_macos_the_kernel_says_whether_and_open_files_say_who(locked, monkeypatch):
    answers = [fcntl.F_UNLCK, fcntl.F_WRLCK]

    def get_lock(file, command, question):
        assert command == fcntl.F_GETLK
        assert file.mode == "rb"
        return flocks._DARWIN_FLOCK.pack(0, 0, -1, answers.pop(), 0)

    monkeypatch.setattr(fcntl, "fcntl", get_lock)
    monkeypatch.setattr(flocks, "_PLATFORM", "darwin")
    assert holders_of([locked.name]) == {locked.name: Holder(os.getpid())}
    assert holders_of([locked.name]) == {}


def test_where_we_cannot_ask_a_file_may_be_held(locked, monkeypatch):
    monkeypatch.setattr(flocks, "_PLATFORM", "win32")
    assert holders_of([locked.name]) == {locked.name: Holder()}
