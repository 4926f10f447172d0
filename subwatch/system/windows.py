"""The few calls to Windows that neither Python nor psutil offers. Import this only there."""

import sys

assert sys.platform == "win32"

import ctypes  # noqa: E402
import msvcrt  # noqa: E402
import os  # noqa: E402
from ctypes import wintypes  # noqa: E402
from typing import Any  # noqa: E402

_GENERIC_READ = 0x80000000
_SHARE_READ_WRITE_DELETE = 0x1 | 0x2 | 0x4
_OPEN_EXISTING = 3
_INVALID_HANDLE = wintypes.HANDLE(-1).value
_SET_QUOTA_AND_TERMINATE = 0x100 | 0x1

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)

IS_WINE = hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")


def _function(name: str, result: Any, *arguments: Any) -> Any:
    """A function of the kernel's, which raises `OSError` when it fails."""

    def check(value: int | None, *_: object) -> int:
        if not value or value == _INVALID_HANDLE:
            raise ctypes.WinError(ctypes.get_last_error())
        return value

    function = _kernel[name]
    function.restype = result
    function.argtypes = arguments
    function.errcheck = check
    return function


_BOOL = wintypes.BOOL
_DWORD = wintypes.DWORD
_HANDLE = wintypes.HANDLE
_POINTER = wintypes.LPVOID
_create_file = _function("CreateFileW", _HANDLE, wintypes.LPCWSTR, _DWORD, _DWORD, _POINTER, _DWORD, _DWORD, _HANDLE)
_close = _function("CloseHandle", _BOOL, _HANDLE)
_open_process = _function("OpenProcess", _HANDLE, _DWORD, _BOOL, _DWORD)
_create_job = _function("CreateJobObjectW", _HANDLE, _POINTER, wintypes.LPCWSTR)
_assign_to_job = _function("AssignProcessToJobObject", _BOOL, _HANDLE, _HANDLE)
_terminate_job = _function("TerminateJobObject", _BOOL, _HANDLE, wintypes.UINT)
_unbiased_time = _function("QueryUnbiasedInterruptTime", _BOOL, _POINTER)


def open_shared(path: str) -> int:
    """A descriptor for reading that lets others rename or delete the file meanwhile. Python's own would stop them."""
    try:
        handle = _create_file(path, _GENERIC_READ, _SHARE_READ_WRITE_DELETE, None, _OPEN_EXISTING, 0, None)
    except OSError as error:
        error.filename = path
        raise
    try:
        return msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT)
    except OSError:
        _close(handle)
        raise


def awake_time() -> float:
    """Seconds that stand still while the machine sleeps, which here `time.monotonic` does not."""
    tenths_of_microseconds = ctypes.c_ulonglong()
    _unbiased_time(ctypes.byref(tenths_of_microseconds))
    return tenths_of_microseconds.value / 1e7


class Job:
    """A set of processes. All that a member starts joins it, and stays in it after its parent has gone."""

    def __init__(self) -> None:
        self._handle = _create_job(None, None)

    def add(self, pid: int) -> None:
        process = _open_process(_SET_QUOTA_AND_TERMINATE, False, pid)
        try:
            _assign_to_job(self._handle, process)
        finally:
            _close(process)

    def kill(self) -> None:
        _terminate_job(self._handle, 1)

    def close(self) -> None:
        """Any members that are left go on."""
        _close(self._handle)
