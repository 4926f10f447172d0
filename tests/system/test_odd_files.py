"""Something that cannot be read, in place of a transcript, costs only its own session."""

import os

import pytest

from tests.systems import needs_posix

POSIX = needs_posix("symlinks and FIFOs")

ODD = {
    "dangling symlink": lambda path: path.symlink_to("nowhere"),
    "symlink to itself": lambda path: path.symlink_to(path),
    "fifo": lambda path: os.mkfifo(path),
    "folder": os.mkdir,
}


@pytest.mark.parametrize("whose", ["session", "subagent"])
@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("kind", [pytest.param(kind, marks=[] if kind == "folder" else POSIX) for kind in ODD])
async def test_the_watcher_comes_to_rest_and_the_others_get_their_verdicts(rig, kind, when, whose):
    if when == "after":
        await rig.open()
    spoilt, agent = await rig.delegating()
    path = (spoilt if whose == "session" else agent).transcript
    path.unlink()
    ODD[kind](path)
    if when == "before":
        await rig.open()
    await rig.step(10)
    await rig.turn(rig.claude.start(), "Fine.")
    assert (rig.settled, rig.warnings) == ([("success", "Fine.")], ["unreadable"])


@POSIX
def test_every_command_returns_beside_dangling_symlinks(program):
    spoilt, sound = program.working(), program.working()
    for path in (spoilt.spawn().transcript, spoilt.transcript):
        path.unlink()
        path.symlink_to("nowhere")
    sound.answer("Fine.")
    for arguments in (["list"], ["explain", spoilt.session_id], ["wait", sound.session_id]):
        assert (done := program.call(*arguments)).returncode == 0, done.stderr
    assert "Cannot read" in program.call("doctor").stdout
