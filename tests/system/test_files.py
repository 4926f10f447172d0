import fcntl
import os

import pytest

from subwatch import Watcher
from subwatch.system.files import real_path


def test_the_real_path_of_what_does_not_exist_yet(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    assert real_path(tmp_path / "link/not/yet") == f"{tmp_path}/real/not/yet"


def test_the_system_is_asked_how_a_folder_is_spelt(tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "F_GETPATH", 50, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, command, buffer: b"/Users/Dev".ljust(len(buffer), b"\0"))
    assert real_path(tmp_path / ".claude") == "/Users/Dev/.claude"


async def test_a_claude_folder_can_be_named_in_another_letter_case(tmp_path):
    (tmp_path / "Claude").mkdir()
    if not os.path.exists(tmp_path / "cLAUDE"):
        pytest.skip("this disk tells letter cases apart")
    async with Watcher(tmp_path / "cLAUDE") as watcher:
        ready = await anext(watcher.events())
    assert ready.claude_dirs == (f"{tmp_path}/Claude",)
