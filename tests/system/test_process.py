import errno
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from subwatch.system import mounts, process
from subwatch.system.process import ancestors, is_running, probe, same_start
from tests.systems import WINDOWS, needs_posix

JULY_2 = 1782966415  # 2026-07-02 04:26:55 UTC
FILETIME = str((JULY_2 + 11_644_473_600) * 10**7)


@pytest.mark.parametrize(
    ("platform", "token", "start", "same"),
    [
        ("linux", "4242", "4242", True),
        ("linux", "4243", "4242", False),
        ("linux", "Thu Jul  2 04:26:55 2026", "4242", None),
        ("linux", FILETIME, "4242", None),
        ("linux", "", "4242", None),
        ("darwin", "Thu Jul  2 04:26:55 2026", f"{JULY_2}.93", True),
        ("darwin", "Thu Jul  2 04:26:55 2026  ", f"{JULY_2}.0", True),
        ("darwin", "Thu Jul  2 04:26:50 2026", f"{JULY_2}.0", False),
        ("darwin", "Sun Jul 12 04:26:55 2026", f"{JULY_2}.0", False),
        ("darwin", "Do Jul  2 04:26:55 2026", f"{JULY_2}.0", None),
        ("darwin", "4242", f"{JULY_2}.0", None),
        ("win32", FILETIME, f"{JULY_2}.0001", True),
        ("win32", FILETIME, f"{JULY_2 + 5}.0", False),
        ("win32", "4242", f"{JULY_2}.0", None),
        ("win32", "9" * 5000, f"{JULY_2}.0", None),
    ],
)
def test_start_times_compare_by_their_shape(platform, token, start, same):
    assert same_start(token, start, platform) is same


@pytest.mark.parametrize(
    ("platform", "alive_at", "same"),
    [
        ("darwin", JULY_2 + 0.3, True),
        ("darwin", JULY_2 - 60, False),
        ("darwin", None, None),
        ("linux", JULY_2 - 60, None),
    ],
)
def test_with_no_start_time_a_process_that_began_after_the_record_is_another(platform, alive_at, same):
    assert same_start(None, f"{JULY_2}.0", platform, alive_at=alive_at) is same


@pytest.mark.skipif(psutil.version_info < (7, 1), reason="its create_time() did not move yet")
@needs_posix("a start time that is counted from the boot")
def test_the_start_that_psutil_gives_stays_when_the_clock_is_corrected(monkeypatch):
    before, created, booted = process._from_psutil(os.getpid()), psutil.Process().create_time(), psutil.boot_time()
    monkeypatch.setattr(psutil._psplatform, "boot_time", lambda: booted + 5)
    assert psutil.Process().create_time() != created
    assert process._from_psutil(os.getpid()) == before
    assert process._from_psutil(1).start != before.start


def test_a_process_is_its_pid_and_its_start(tmp_path):
    if WINDOWS:
        command = [sys.executable, "-c", "import sys; sys.stdin.read()"]
    else:
        command = [shutil.copy(shutil.which("sh"), tmp_path / "a) Z (b"), "-c", "read line"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as child:
        found = probe(child.pid)
        assert is_running(child.pid, found.start)
        assert not is_running(child.pid, "0")
        assert [process.pid for process in ancestors(child.pid)][:2] == [child.pid, os.getpid()]
    assert probe(child.pid) is None
    assert probe(2**31) is None


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("/net/a", "nfs4"),
        ("/net", "nfs4"),
        ("/network", None),
        ("/net/local/a", None),
        ("/far", "fuse.sshfs"),
        ("/win/a", "9p"),
        ("/share", "cifs"),
    ],
)
@needs_posix("mount points")
def test_mounts_that_give_no_events_are_recognised(monkeypatch, path, kind):
    table = {"/": "ext4", "/net": "nfs4", "/net/local": "tmpfs", "/far": "fuse.sshfs", "/win": "9p", "/share": "cifs"}
    partitions = [SimpleNamespace(mountpoint=point, fstype=fstype) for point, fstype in table.items()]
    monkeypatch.setattr(mounts.psutil, "disk_partitions", lambda all: partitions)
    assert mounts.silent_mount(path) == kind


@pytest.mark.parametrize("number", [errno.EACCES, errno.EMFILE])
def test_a_failed_look_says_nothing_about_a_process(monkeypatch, number):
    def fail(pid, **options):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(process, "probe", fail)
    monkeypatch.setattr(process, "_from_psutil", fail)
    assert is_running(os.getpid(), "1")
    with pytest.raises(OSError):
        ancestors(os.getpid())


def test_a_process_that_psutil_may_not_look_at_has_not_gone(monkeypatch):
    def deny(pid):
        raise psutil.AccessDenied(pid)

    monkeypatch.setattr(psutil, "Process", deny)
    with pytest.raises(PermissionError):
        process._from_psutil(os.getpid())
