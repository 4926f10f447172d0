import os
import sys

import pytest

from subwatch import Watcher
from subwatch.system.files import nearest_folder, read_start, real_path
from tests.systems import needs_posix


@needs_posix("symlinks")
def test_the_real_path_of_what_does_not_exist_yet(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    assert real_path(tmp_path / "link/not/yet") == f"{tmp_path}/real/not/yet"


@needs_posix("fcntl")
def test_the_system_is_asked_how_a_folder_is_spelt(tmp_path, monkeypatch):
    import fcntl

    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_GETPATH", 50, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, command, buffer: b"/Users/Dev".ljust(len(buffer), b"\0"))
    assert real_path(tmp_path / ".claude") == "/Users/Dev/.claude"


async def test_a_claude_folder_can_be_named_in_another_letter_case(tmp_path):
    (tmp_path / "Claude").mkdir()
    if not os.path.exists(tmp_path / "cLAUDE"):
        pytest.skip("this disk tells letter cases apart")
    async with Watcher(tmp_path / "cLAUDE") as watcher:
        ready = await anext(watcher.events())
    assert ready.claude_dirs == (f"{tmp_path.as_posix()}/Claude",)


def test_a_path_has_forward_slashes_and_always_a_nearest_folder(tmp_path):
    assert real_path(tmp_path / "not" / "yet") == f"{tmp_path.as_posix()}/not/yet"
    assert nearest_folder(real_path("Q:/no/such/drive"))


@pytest.mark.parametrize("change", [os.remove, lambda path: os.rename(path, f"{path}.moved")], ids=["delete", "rename"])
def test_a_read_never_keeps_the_writer_from_changing_a_file(tmp_path, monkeypatch, change):
    def change_and_read(descriptor, size, read=os.read):
        change(path)
        return read(descriptor, size)

    (path := tmp_path / "transcript").write_bytes(b"One\r\n\x1aTwo\n")
    with monkeypatch.context() as patch:
        patch.setattr(os, "read", change_and_read)
        assert read_start(str(path)) == b"One\r\n\x1aTwo\n"
    assert not path.exists()
