"""Recognise file systems on which another machine's writes raise no file events."""

import os
import sys

import psutil

_SILENT = ("nfs", "cifs", "smb", "9p", "v9fs", "drvfs", "afp", "webdav", "vboxsf", "virtiofs", "ceph", "lustre")
_SILENT_FUSE = ("sshfs", "grpcfuse", "rclone", "glusterfs")


def mount_of(path: str) -> tuple[str, str]:
    """The mount point above `path`, and the type of its file system."""
    real = os.path.realpath(path) + os.sep
    above = [m for m in psutil.disk_partitions(all=True) if real.startswith(m.mountpoint.rstrip(os.sep) + os.sep)]
    # Of two mounts on one point the later is on top.
    top = max(reversed(above), key=lambda mount: len(mount.mountpoint), default=None)
    return (top.mountpoint, top.fstype) if top else ("", "")


def silent_mount(path: str) -> str | None:
    """The type of the file system that holds `path`, if it is such a one."""
    if sys.platform == "win32":  # Its network drives do raise events.
        return None
    _, kind = mount_of(path)
    return kind if kind.startswith(_SILENT) or kind.endswith(_SILENT_FUSE) else None
