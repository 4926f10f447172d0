import asyncio
import contextlib
import inspect
import shutil
import signal

import pytest
from hypothesis import settings

from tests.cli.program import Program
from tests.rig import Rig
from tests.systems import WINDOWS, skip_on_windows

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# `&` and `nohup` leave these ignored, and the programs that the tests signal would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
if not WINDOWS:
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_addoption(parser):
    parser.addoption("--recursive-watch", action="store_true", help="get file events as on macOS")


@pytest.fixture(autouse=True)
def _watch_mode(request, monkeypatch):
    if request.config.getoption("--recursive-watch"):
        monkeypatch.setattr("subwatch.system.notify.RECURSIVE", True)


@pytest.fixture(autouse=True)
def _nobodys_home(tmp_path_factory, monkeypatch):
    """No test may reach the developer's own Claude folder or journal."""
    home = tmp_path_factory.mktemp("home")
    for name in ("HOME", "USERPROFILE", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):  # The last is platformdirs' own.
        monkeypatch.setenv(name, str(home))
    for name in (
        "CLAUDE_CONFIG_DIR",
        "CODEX_HOME",
        "XDG_STATE_HOME",
        "CLAUDE_CODE_CHILD_SESSION",
        "SUBWATCH_PUBLISH",
        "SUBWATCH_FROM",
        "FORCE_COLOR",
    ):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def _symlinks(monkeypatch):
    """The simulator makes them when a session goes to the background with subagents at work."""
    if WINDOWS:
        monkeypatch.setattr("subwatch.testing.disk.Disk.link", lambda *_: skip_on_windows("symlinks"))


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    with rig.claude:
        yield rig


@pytest.fixture
def program(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Program(tmp_path, stack)


@pytest.fixture
def server(tmp_path):
    from tests.server import Server

    if not shutil.which("redis-server"):
        pytest.skip("needs redis-server")
    server = Server(tmp_path)
    server.start()
    with server.client:
        yield server
    server.kill()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run `async def` tests, and close the rig's watcher while their event loop still runs."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    fixtures = pyfuncitem.funcargs

    async def run():
        try:
            async with asyncio.timeout(60):
                await pyfuncitem.obj(**{name: fixtures[name] for name in inspect.signature(pyfuncitem.obj).parameters})
        finally:
            if "rig" in fixtures:
                await fixtures["rig"].close()

    asyncio.run(run())
    return True
