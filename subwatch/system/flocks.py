"""Ask who holds a `flock`, without taking it.

Taking it is the usual test, but a program that tries its lock only once would fail while we held it, however briefly.
"""

import contextlib
import os
import re
import struct
import sys
from collections.abc import Collection
from typing import NamedTuple

import psutil

from subwatch.system.files import stat_of
from subwatch.system.mounts import mount_of, silent_mount

_PLATFORM = sys.platform
_FIRST_PID_NAMESPACE = "pid:[4026531836]"
_LOOKS = 4
"""`/proc/locks` can skip a lock while others come and go, so it must be absent from this many readings."""
_NEWEST = 12
_DARWIN_FLOCK = struct.Struct("qqihh")
"""Start, length, pid, type and whence."""


class Holder(NamedTuple):
    pid: int | None = None
    """None if we cannot see who holds it, or cannot tell whether anybody does."""
    descriptor: str | None = None
    """On Linux, its entry in `/proc/<pid>/fd`, if we may read that."""


def holders_of(paths: Collection[str]) -> dict[str, Holder]:
    """Each of these files that is locked, or may be. One that is left out is certainly free."""
    files = {path: found for path in paths if (found := stat_of(path))}
    if not files:
        return {}
    if _PLATFORM == "linux":
        holders = _listed_by_linux(files)
    elif _PLATFORM == "darwin":
        holders = _openers([path for path in files if _is_locked_on_darwin(path)])
    else:
        return dict.fromkeys(files, Holder())
    unlisted = files.keys() - holders.keys()
    shared = set(filter(_may_be_held_unseen, set(map(os.path.dirname, unlisted))))
    return holders | {path: Holder() for path in unlisted if os.path.dirname(path) in shared}


def holder_among(path: str, suspects: Collection[int] = ()) -> Holder | None:
    """Try those processes, or else the newest few. None proves nothing.

    On Linux `holders_of` stalls for some 15 ms, and every `flock` on the machine with it. This does not.
    """
    if _PLATFORM != "linux" or (file := stat_of(path)) is None:
        return None
    for pid in suspects or sorted(psutil.pids(), reverse=True)[:_NEWEST]:
        if descriptor := _descriptor_of(pid, file):
            with contextlib.suppress(OSError), open(descriptor.replace("/fd/", "/fdinfo/")) as about:
                if re.search(rf"FLOCK +ADVISORY +WRITE +{pid} ", about.read()):
                    return Holder(pid, descriptor)
    return None


def still_holds(holder: Holder, path: str) -> bool:
    """A quick check of a holder that is alive. If it says no, ask `holders_of`."""
    if holder.pid is None or (file := stat_of(path)) is None:
        return False
    if _PLATFORM == "darwin":
        return _is_locked_on_darwin(path)
    return holder.descriptor is None or _is_same_file(holder.descriptor, file)


def _listed_by_linux(files: dict[str, os.stat_result]) -> dict[str, Holder]:
    holders: dict[str, Holder] = {}
    for _ in range(_LOOKS):
        missing = {file.st_ino: path for path, file in files.items() if path not in holders}
        for pid, device, inode in _flocks() if missing else ():
            if path := missing.get(inode):
                descriptor = _descriptor_of(pid, files[path])
                # On btrfs and overlayfs the device is not the one that `stat` gives.
                if descriptor or device == files[path].st_dev or not os.access(f"/proc/{pid}/fd", os.R_OK):
                    holders[path] = Holder(pid if pid > 0 else None, descriptor)
    return holders


def _flocks() -> list[tuple[int, int, int]]:
    """The pid, device and inode of each exclusive one, from lines like `1: FLOCK ADVISORY WRITE 42 fe:00:977 0 EOF`."""
    found = []
    with contextlib.suppress(FileNotFoundError, PermissionError), open("/proc/locks") as listing:
        for fields in map(str.split, listing):
            if fields[1:4] == ["FLOCK", "ADVISORY", "WRITE"] and fields[5].count(":") == 2:
                major, minor, inode = fields[5].split(":")
                found.append((int(fields[4]), os.makedev(int(major, 16), int(minor, 16)), int(inode)))
    return found


def _descriptor_of(pid: int, file: os.stat_result) -> str | None:
    try:
        descriptors = [f"/proc/{pid}/fd/{number}" for number in os.listdir(f"/proc/{pid}/fd")]
    except OSError:
        return None
    return next((descriptor for descriptor in reversed(descriptors) if _is_same_file(descriptor, file)), None)


def _is_same_file(path: str, file: os.stat_result) -> bool:
    return (found := stat_of(path)) is not None and os.path.samestat(found, file)


def _is_locked_on_darwin(path: str) -> bool:
    """`F_GETLK` takes nothing. Unlike Linux's, Darwin's sees a `flock`, though not whose it is."""
    import fcntl

    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            answer = fcntl.fcntl(file, fcntl.F_GETLK, _DARWIN_FLOCK.pack(0, 0, 0, fcntl.F_RDLCK, os.SEEK_SET))
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return bool(_DARWIN_FLOCK.unpack(answer)[3] != fcntl.F_UNLCK)


def _openers(paths: Collection[str]) -> dict[str, Holder]:
    """Take the process that has a locked file open for its holder. It is likely to be among the newest."""
    holders = dict.fromkeys(paths, Holder())
    missing = {os.path.realpath(path): path for path in paths}
    for pid in sorted(psutil.pids(), reverse=True):
        if not missing:
            break
        with contextlib.suppress(psutil.Error):
            for opened in psutil.Process(pid).open_files():
                if path := missing.pop(opened.path, None):
                    holders[path] = Holder(pid)
    return holders


def _may_be_held_unseen(folder: str) -> bool:
    """By another machine, or by a process outside our pid namespace, which `/proc/locks` leaves out."""
    if silent_mount(folder):
        return True
    if _PLATFORM != "linux":
        return False
    if not os.access("/proc/locks", os.R_OK):
        return True
    is_containers_own = mount_of(folder) == ("/", "overlay")
    return os.readlink("/proc/self/ns/pid") != _FIRST_PID_NAMESPACE and not is_containers_own
