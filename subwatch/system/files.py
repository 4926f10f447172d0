"""Open files that another program controls, without ever blocking on one."""

import errno
import os
import stat
from typing import BinaryIO


def open_regular(path: str) -> BinaryIO:
    """Open `path` for reading, and refuse a FIFO or a device, whose reads may never return."""
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0))
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "Not a regular file", path)
    return open(descriptor, "rb", buffering=0)


def read_start(path: str, limit: int = 1 << 20) -> bytes:
    with open_regular(path) as file:
        return file.read(min(limit, os.fstat(file.fileno()).st_size))


def read_end(path: str, limit: int) -> bytes:
    with open_regular(path) as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - limit))
        return file.read(limit)


def names_in(folder: str) -> list[str]:
    """List a folder that may not exist yet."""
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def stat_of(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError:
        return None


def signature(stat: os.stat_result) -> tuple[int, int, int]:
    """Changes when the file does."""
    return stat.st_ino, stat.st_size, stat.st_mtime_ns


def modified_at(path: str) -> float:
    return found.st_mtime if (found := stat_of(path)) else 0.0


def nearest_folder(path: str) -> str:
    """`path` if it is a folder, else its closest ancestor that is."""
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    return path
