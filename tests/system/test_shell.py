"""`--exec` in the system's own shell, whichever that is."""

import asyncio
import json
import sys

import pytest

from subwatch.daemon.action import Action
from subwatch.daemon.delivery import DeliveryFailed
from subwatch.system.process import probe
from subwatch.system.shell import as_variable
from tests.cli.made import completed
from tests.rig import eventually, until
from tests.systems import WINDOWS

AWKWARD = [
    "a & echo x>made & echo b",
    'a" & echo x>made & echo "b',
    "a | echo x>made",
    "a >made",
    "a\r\necho x>made",
    "a) & echo x>made & (echo b",
    "%TRAP% !TRAP!",
    "$(echo x>made) `echo x>made`; echo x>made",
]


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRAP", "& echo x>made")


def python(tmp_path, code):
    (tmp_path / "action.py").write_text(code)
    return f'"{sys.executable}" action.py'


async def run(command, description="Review"):
    await Action(command, (), (), 60).send(completed(description=description))


@pytest.mark.parametrize("text", AWKWARD)
async def test_no_text_is_run_however_the_command_names_it(tmp_path, text):
    if WINDOWS:
        (tmp_path / "action.cmd").write_text("@(call echo %SUBWATCH_DESCRIPTION%)\n")
        commands = ["echo %SUBWATCH_DESCRIPTION%", 'echo "%SUBWATCH_DESCRIPTION%"', "action.cmd"]
    else:
        commands = ["echo $SUBWATCH_DESCRIPTION", 'echo "$SUBWATCH_DESCRIPTION"']
    for command in commands:
        await run(command, text)
    assert not (tmp_path / "made").exists()


async def test_stdin_has_the_exact_text_and_a_quoted_variable_is_one_argument(tmp_path):
    code = "import json, sys; json.dump([json.load(sys.stdin)['description'], *sys.argv[1:]], open('seen', 'w'))"
    variable = '"%SUBWATCH_DESCRIPTION%"' if WINDOWS else '"$SUBWATCH_DESCRIPTION"'
    await run(f"{python(tmp_path, code)} {variable} last", text := 'R&D "caf\xe9" \\')
    argument = "R_D _caf\xe9_ /" if WINDOWS else text
    assert json.loads((tmp_path / "seen").read_text()) == [text, argument, "last"]


def test_on_windows_a_variable_holds_nothing_that_cmd_would_act_on():
    assert as_variable('C:\\a b\\"%!^&|<>()\r\n\0\xe9\\', platform="win32") == "C:\\a b\\__________   \xe9/"


async def test_a_failure_is_told_with_its_status():
    with pytest.raises(DeliveryFailed, match="exited with status 3"):
        await run("exit 3")


async def test_a_command_that_is_given_up_is_killed_with_its_whole_tree_orphans_too(tmp_path):
    code = """
import os, subprocess, sys, time
if len(sys.argv) < 3:
    subprocess.Popen([sys.executable, *sys.argv, "deeper"])
if len(sys.argv) != 2:  # The middle one exits, and leaves an orphan.
    open(f"{os.getpid()}.pid", "w").close()
    time.sleep(120)
"""
    sending = asyncio.create_task(run(python(tmp_path, code)))
    await until(lambda: len(list(tmp_path.glob("*.pid"))) == 2)
    pids = [int(path.stem) for path in tmp_path.glob("*.pid")]
    assert all(map(probe, pids))
    sending.cancel()
    await asyncio.wait([sending])
    eventually(lambda: not any(map(probe, pids)), "the tree to end")
