"""Open files that another program controls, without ever blocking on one."""

import contextlib
import errno
import os
import stat
import sys
import time
from collections.abc import Iterable, Iterator

if sys.platform == "win32":
    from subwatch.system.windows import open_shared
else:
    import fcntl

    def open_shared(path: str) -> int:
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK)


def read_at(path: str, offset: int, limit: int) -> bytes:
    """A negative `offset` counts from the end. It refuses a FIFO or a device, whose reads may never return.

    All reading of a CLI's files goes through here: on Windows, `open` would keep the CLI from moving them.
    """
    descriptor = open_shared(path)
    try:
        if not stat.S_ISREG((found := os.fstat(descriptor)).st_mode):
            raise OSError(errno.EINVAL, "Not a regular file", path)
        start = offset if offset >= 0 else max(0, found.st_size + offset)
        if start:
            os.lseek(descriptor, start, os.SEEK_SET)
        return os.read(descriptor, min(limit, max(0, found.st_size - start)))
    finally:
        os.close(descriptor)


def read_start(path: str, limit: int = 1 << 20) -> bytes:
    return read_at(path, 0, limit)


def names_in(folder: str) -> list[str]:
    """List a folder that may not exist yet. One that could not be listed is not empty, so that raises `OSError`."""
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def is_shortage(error: OSError) -> bool:
    """Did we run out of descriptors or memory? That says nothing about the file, and a later try may work."""
    return error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


@contextlib.contextmanager
def ignoring_unreadable() -> Iterator[None]:
    """For a file that we can do without. A shortage is still raised, since the file may well say something."""
    try:
        yield
    except OSError as error:
        if is_shortage(error):
            raise


def stat_of(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError:
        return None


def signature(stat: os.stat_result) -> tuple[int, int, int]:
    """Changes when the file does."""
    return stat.st_ino, stat.st_size, stat.st_mtime_ns


def listing_stamp(folder: str) -> object:
    """Equal to an earlier one only if the folder has the same names."""
    if not (found := stat_of(folder)):
        return object()
    changed_ns = found.st_mtime_ns if sys.platform == "win32" else found.st_ctime_ns  # There, ctime is the creation.
    # The file system's clock is coarse, so a change that is about to come could get the same time.
    is_recent = abs(time.time() - changed_ns / 1e9) <= 0.05
    return object() if is_recent else (found.st_ino, changed_ns)


def modified_at(path: str) -> float:
    return found.st_mtime if (found := stat_of(path)) else 0.0


def nearest_folder(path: str) -> str:
    """`path` if it is a folder, else its closest ancestor that is. On a drive that is not there, its root."""
    while not os.path.isdir(path) and path != os.path.dirname(path):
        path = os.path.dirname(path)
    return path


def with_slashes(path: str) -> str:
    """Paths are joined and compared as text, so they have forward slashes everywhere. Windows takes those too."""
    return path.replace(os.sep, "/")


def real_path(path: str | os.PathLike[str]) -> str:
    """The one spelling of a path, whether it exists or not: no symlinks, slashes, and its folders' letter case."""
    real = with_slashes(os.path.realpath(path))
    if sys.platform == "darwin":  # Its disks take a name in any case, and `realpath` does not correct it.
        with contextlib.suppress(OSError):
            descriptor = os.open(folder := nearest_folder(real), os.O_RDONLY)
            try:
                on_disk = fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).partition(b"\0")[0]
            finally:
                os.close(descriptor)
            return os.fsdecode(on_disk) + real[len(folder) :]
    return real


def folders_to_watch(paths: Iterable[str]) -> dict[str, int]:
    """The nearest folder to each path, with its inode."""
    return {folder: found.st_ino for folder in set(map(nearest_folder, paths)) if (found := stat_of(folder))}
