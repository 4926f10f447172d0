"""What tests need in order to run on every system, or to say why they cannot."""

import ctypes
import sys

import pytest

WINDOWS = sys.platform == "win32"
WINE = WINDOWS and hasattr(ctypes.windll.ntdll, "wine_get_version")

OTHER_START = {"linux": "1", "win32": "132000000000000000"}.get(sys.platform, "Thu Jul  2 04:26:55 2020")
"""A `procStart`, in this system's form, that no running process has."""
WAITS_FOR_INPUT = "cmd /d /c set /p line=" if WINDOWS else ["cat"]
FAILS_AT_ONCE = "cmd /d /c exit 1" if WINDOWS else ["false"]


def needs_posix(what):
    """Skip on Windows. `what` is the thing that it lacks."""
    return pytest.mark.skipif(WINDOWS, reason=f"needs POSIX: {what}")


def skip_on_windows(what):
    """The same, from inside a test or a fixture, or for a whole module."""
    if WINDOWS:
        pytest.skip(f"needs POSIX: {what}", allow_module_level=True)


def spelt(path):
    """A path as subwatch gives it: with forward slashes."""
    return path.as_posix()


deletes_a_watched_folder = pytest.mark.skipif(WINE, reason="wine keeps a deleted folder for as long as it is watched")
