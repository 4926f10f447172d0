"""Real file events, watched both as on Linux and as on macOS."""

import contextlib
import errno
import os
import shutil
import sys

import pytest
import watchfiles

from subwatch.system import notify
from subwatch.system.notify import FileEvents
from tests.rig import until
from tests.systems import WINE, deletes_a_watched_folder, needs_posix, spelt


@pytest.fixture(autouse=True, params=[False, True], ids=["flat", "recursive"])
def recursive(request, monkeypatch):
    if request.param and WINE:
        pytest.skip("wine's recursive watch hears nothing from folders that are already there")
    monkeypatch.setattr(notify, "RECURSIVE", request.param)
    return request.param


@pytest.fixture
def started(monkeypatch):
    """The folders of each run of watchfiles."""
    runs, watch = [], watchfiles.watch
    monkeypatch.setattr(watchfiles, "watch", lambda *paths, **options: runs.append(paths) or watch(*paths, **options))
    return runs


class Listener(contextlib.AbstractContextManager):
    def __init__(self):
        self.changed, self.armed, self.failures, self._writes = set(), set(), [], 0
        self.events = FileEvents(self.changed.update, self.armed.update, self.failures.append)
        self.events.hurry(True)

    def __exit__(self, *_):
        self.events.close()

    async def watch(self, folders):
        self.events.watch({spelt(folder): 0 for folder in folders})
        await until(self.events.steady.is_set)

    async def hears(self, *folders):
        self._writes += 1
        for folder in folders:
            (file := folder / f"file-{self._writes}").touch()
            await until(lambda file=file: spelt(file) in self.changed)


def made(parent, *names):
    for name in names:
        (parent / name).mkdir(parents=True)
    return [parent / name for name in names]


async def test_only_what_lies_directly_in_a_wanted_folder_is_reported(tmp_path):
    unwanted, deep = made(tmp_path, "other", "one/two")
    with Listener() as listener:
        await listener.watch([tmp_path, deep])
        assert listener.armed == {spelt(tmp_path), spelt(deep)}
        (unwanted / "file").touch()
        await listener.hears(tmp_path, deep)
        assert spelt(unwanted / "file") not in listener.changed


@needs_posix("symlinks")
async def test_a_folder_is_reported_under_each_name_that_it_was_given(tmp_path):
    [real] = made(tmp_path, "réal")
    (link := tmp_path / "link").symlink_to(real)
    with Listener() as listener:
        await listener.watch([real, link])
        await listener.hears(real, link)
        await listener.watch([link])
        await listener.hears(link)


async def test_a_change_to_a_large_set_costs_only_the_change(tmp_path, monkeypatch, started, recursive):
    monkeypatch.setattr(notify, "FEW", 4)
    old, new = made(tmp_path, *(f"old-{n}" for n in range(20))), made(tmp_path, *"abcde")
    resolved, real_path = [], notify.real_path
    monkeypatch.setattr(notify, "real_path", lambda path: resolved.append(path) or real_path(path))
    with Listener() as listener:
        for count in range(len(new) + 1):
            listener.armed.clear()
            await listener.watch([tmp_path, *old[count:], *new[:count]])
            assert not count or listener.armed == {spelt(new[count - 1])}
            await listener.hears(old[-1], *new[:count])
        await listener.watch([tmp_path, *old[6:], *new])
    assert [len(paths) for paths in started] == ([1] if recursive else [21, 1, 2, 3, 4, 21])
    assert len(resolved) == len(set(resolved)) == 26


async def test_watches_are_given_back_when_most_folders_are_no_longer_wanted(tmp_path, monkeypatch, started):
    monkeypatch.setattr(notify, "FEW", 4)
    folders = made(tmp_path, *map(str, range(20)))
    with Listener() as listener:
        await listener.watch(folders)
        await listener.watch(folders[:6])
        await listener.hears(folders[0])
    assert [len(paths) for paths in started] == [20, 6]


async def test_an_unreadable_folder_costs_the_others_nothing_and_is_tried_again(tmp_path, monkeypatch):
    good, bad = made(tmp_path, "good", "bad")
    scandir = os.scandir

    def refuse(path):  # Permissions would not stop a test that runs as root.
        if path == spelt(bad):
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(path)

    with Listener() as listener:
        with monkeypatch.context() as patch:
            patch.setattr(os, "scandir", refuse)
            await listener.watch([good, bad])
        assert listener.events.unwatched == {spelt(bad): f"{spelt(bad)}: Permission denied"}
        assert listener.failures == [f"{spelt(bad)}: Permission denied"]
        await listener.hears(good)
        listener.events.retry()
        await until(lambda: spelt(bad) in listener.armed)
        await listener.hears(good, bad)
        assert not listener.events.unwatched


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
async def test_names_that_are_not_utf8(tmp_path):
    good, bad = made(tmp_path, "good", os.fsdecode(b"\xff"))
    with Listener() as listener:
        await listener.watch([good, bad])
        assert list(listener.events.unwatched) == [spelt(bad)]
        listener.armed.clear()
        os.mkfifo(good / bad.name)
        await until(lambda: spelt(good) in listener.armed)
        await listener.hears(good)


async def test_a_folder_that_goes_while_its_watch_is_being_armed(tmp_path, monkeypatch):
    good, doomed = made(tmp_path, "good", "doomed")
    watch = watchfiles.watch

    def watch_too_late(*paths, **options):
        shutil.rmtree(doomed, ignore_errors=True)
        return watch(*paths, **options)

    with Listener() as listener:
        with monkeypatch.context() as patch:
            patch.setattr(watchfiles, "watch", watch_too_late)
            await listener.watch([good, doomed])
        assert (listener.armed, listener.failures) == ({spelt(good), spelt(doomed)}, [])
        await listener.hears(good)
        doomed.mkdir()
        await listener.watch([good, doomed])
        await listener.hears(doomed)


@deletes_a_watched_folder
async def test_a_folder_that_is_made_again_is_watched_again(tmp_path):
    [folder] = made(tmp_path, "folder")
    with Listener() as listener:
        await listener.watch([folder])
        listener.armed.clear()
        folder.rmdir()
        folder.mkdir()
        await until(lambda: spelt(folder) in listener.armed)
        await listener.hears(folder)


async def test_when_no_new_watch_can_be_had_the_old_one_goes_on(tmp_path, monkeypatch):
    def refuse(*paths, **options):
        raise OSError("OS file watch limit reached.")

    old, new = made(tmp_path, "old", "new")
    with Listener() as listener:
        await listener.watch([old])
        with monkeypatch.context() as patch:
            patch.setattr(watchfiles, "watch", refuse)
            await listener.watch([old, new])
        assert listener.events.unwatched == {spelt(new): "OS file watch limit reached."}
        await listener.hears(old)
        listener.events.retry()
        await until(listener.events.steady.is_set)
        await listener.hears(old, new)
