"""Ask whether a process is the one we mean and still runs. Nothing here waits on or reaps a process."""

import calendar
import os
import re
import select
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_LSTART = re.compile(rf"\w{{3}} ({'|'.join(_MONTHS)}) +(\d\d?) (\d\d):(\d\d):(\d\d) ([12]\d{{3}})", re.ASCII)
_FILETIME_AT_1970 = 116_444_736_000_000_000


@dataclass(frozen=True, slots=True)
class Process:
    """A running process. `start` tells it from a later one with the same pid."""

    pid: int
    parent: int
    start: str


def stat_fields(pid: int) -> list[bytes]:
    """On Linux, the fields of `/proc/<pid>/stat` that follow the name, which may itself hold anything."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()


def probe(pid: int) -> Process | None:
    """The process that has this pid now. A zombie has finished, so it does not count."""
    if sys.platform == "linux":
        # psutil's create_time() moves with the wall clock here, so it is no identity.
        try:
            fields = stat_fields(pid)
        except (FileNotFoundError, ProcessLookupError):
            return None
        return None if fields[0] in (b"Z", b"X") else Process(pid, int(fields[1]), fields[19].decode())
    try:
        found = psutil.Process(pid)
        if found.status() == psutil.STATUS_ZOMBIE:
            return None
        return Process(pid, found.ppid(), str(found.create_time()))
    except (psutil.Error, OverflowError):
        return None


def is_running(pid: int, start: str) -> bool:
    return (found := probe(pid)) is not None and found.start == start


def ancestors(pid: int) -> list[Process]:
    """The process itself, then its parent, and so on upwards."""
    chain: list[Process] = []
    while pid > 0 and all(pid != known.pid for known in chain) and (found := probe(pid)):
        chain.append(found)
        pid = found.parent
    return chain


def running_pids() -> set[int]:
    return set(psutil.pids())


def created_at(pid: int) -> float | None:
    try:
        return psutil.Process(pid).create_time()
    except psutil.Error:
        return None


def same_start(token: str, start: str, platform: str = sys.platform) -> bool | None:
    """Does a start time in the platform's native spelling name `Process.start`? None: cannot tell."""
    digits = token.isascii() and token.isdigit() and len(token) <= 20
    if platform == "linux":
        return token == start if digits and len(token) < 17 else None
    if platform == "win32":
        if not digits or int(token) < _FILETIME_AT_1970:
            return None
        return abs((int(token) - _FILETIME_AT_1970) / 1e7 - float(start)) < 1
    if not (match := _LSTART.fullmatch(token.strip())):
        return None
    day, hour, minute, second, year = map(int, match.groups()[1:])
    # `ps -o lstart=` cuts the fraction off.
    moment = calendar.timegm((year, _MONTHS.index(match[1]) + 1, day, hour, minute, second))
    return abs(float(start) - moment) < 2


def pid_namespace() -> tuple[str, str] | None:
    """On Linux, this machine's id and our pid namespace, as in `pid:[4026531836]`."""
    if sys.platform != "linux":
        return None
    machine = Path("/etc/machine-id")
    return machine.read_text().strip() if machine.exists() else "", os.readlink("/proc/self/ns/pid")


def exit_descriptor(pid: int) -> int | None:
    """A descriptor that becomes readable when the process exits, if the system offers one."""
    try:
        if sys.platform == "darwin":
            queue = select.kqueue()
            queue.control([select.kevent(pid, select.KQ_FILTER_PROC, fflags=select.KQ_NOTE_EXIT)], 0)
            return os.dup(queue.fileno())
        return os.pidfd_open(pid)
    except (OSError, AttributeError):
        return None
