"""Ask whether a process is the one we mean and still runs. Nothing here waits on or reaps a process."""

import calendar
import contextlib
import functools
import os
import re
import select
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_LSTART = re.compile(rf"\w{{3}} ({'|'.join(_MONTHS)}) +(\d\d?) (\d\d):(\d\d):(\d\d) ([12]\d{{3}})", re.ASCII)
_FILETIME_AT_1970 = 116_444_736_000_000_000
_SLACK = 2.0


@dataclass(frozen=True, slots=True)
class Process:
    """A running process. `start` tells it from a later one with the same pid."""

    pid: int
    parent: int
    start: str


def stat_fields(pid: int) -> list[bytes]:
    """On Linux, the fields of `/proc/<pid>/stat` that follow the name, which may itself hold anything."""
    descriptor = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
    try:
        return os.read(descriptor, 4096).rpartition(b")")[2].split()
    finally:
        os.close(descriptor)


def probe(pid: int) -> Process | None:
    """The process that has this pid now. A zombie has finished, so it does not count.

    Raises `OSError` if we could not look, as when descriptors have run out. That says nothing about the process.
    """
    return _from_proc(pid) if sys.platform == "linux" else _from_psutil(pid)


def _from_proc(pid: int) -> Process | None:
    try:
        fields = stat_fields(pid)
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if fields[0] in (b"Z", b"X") else Process(pid, int(fields[1]), fields[19].decode())


def _from_psutil(pid: int, *, with_parent: bool = True) -> Process | None:
    try:
        found = psutil.Process(pid)
        if sys.platform != "win32" and found.status() == psutil.STATUS_ZOMBIE:
            return None
        # create_time() shifts when the clock is corrected. What psutil itself compares processes by is the
        # time that the kernel noted at the start, which is also what `ps` prints. It has no public name.
        _, start = found._ident  # type: ignore[attr-defined]
        return Process(pid, found.ppid() if with_parent else 0, str(start or found.create_time()))
    except (psutil.NoSuchProcess, OverflowError):
        return None
    except psutil.Error as error:
        raise PermissionError(f"cannot look at process {pid}") from error


def is_running(pid: int, start: str) -> bool:
    """False only if the process is known to have gone."""
    try:
        # Windows names a parent only in a list of all processes, and is asked this twice a second.
        found = _from_psutil(pid, with_parent=False) if sys.platform == "win32" else probe(pid)
    except OSError:
        return True
    return found is not None and found.start == start


def ancestors(pid: int) -> list[Process]:
    """The process itself, then its parent, and so on upwards, as far as we are allowed to look."""
    found = probe(pid) if pid > 0 else None
    return list(_chain_from(found)) if found else []


@functools.lru_cache(maxsize=256)
def _chain_from(first: Process) -> tuple[Process, ...]:
    """One host starts many CLIs, and who started the host does not change."""
    chain: list[Process] = []
    found: Process | None = first
    with contextlib.suppress(PermissionError):
        while found and found not in chain:
            chain.append(found)
            found = probe(found.parent) if found.parent > 0 else None
    return tuple(chain)


def running_pids() -> set[int]:
    return set(psutil.pids())


def created_at(pid: int) -> float | None:
    try:
        return psutil.Process(pid).create_time()
    except (psutil.Error, OSError):
        return None


def arguments_of(pid: int) -> list[str]:
    try:
        return psutil.Process(pid).cmdline()
    except psutil.Error:
        return []


def folder_of(pid: int) -> str | None:
    try:
        return psutil.Process(pid).cwd()
    except psutil.Error:
        return None


def started_at(process: Process) -> float | None:
    """On the wall clock. On Linux `created_at` can be a second early, since it counts from a rounded time of boot."""
    if sys.platform != "linux":
        return created_at(process.pid)
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - int(process.start) / os.sysconf("SC_CLK_TCK")
    return time.time() - age


def same_start(
    token: str | None, start: str, platform: str = sys.platform, *, alive_at: float | None = None
) -> bool | None:
    """Does a start time in the platform's native spelling name `Process.start`? None: cannot tell.

    With no token, `alive_at` decides on macOS: it is when the process that we mean is known to have run, and one
    that took over its pid began later. On Linux a start is no time of day, so the two cannot be compared.
    """
    if not token:
        return float(start) < alive_at + _SLACK if platform == "darwin" and alive_at else None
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
    return abs(float(start) - moment) < _SLACK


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
            with contextlib.closing(select.kqueue()) as queue:
                queue.control([select.kevent(pid, select.KQ_FILTER_PROC, fflags=select.KQ_NOTE_EXIT)], 0)
                return os.dup(queue.fileno())
        return os.pidfd_open(pid)
    except (OSError, AttributeError):
        return None
