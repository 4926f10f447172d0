"""The container recipe, both ways, in real pid namespaces and with a real Redis."""

import contextlib
import os
import subprocess
import sys

import pytest

from tests.containers import container_under, install_docker, why_not
from tests.recipes import EXAMPLES, install_program
from tests.rig import eventually

pytestmark = pytest.mark.skipif(bool(why_not()), reason=why_not() or "")

CLAUDE = """
import os, pathlib, signal, sys, time
from subwatch.system.process import pid_namespace
from subwatch.testing import SimulatedClaude

prompt = sys.stdin.read()
assert "SUBWATCH_PUBLISH" not in os.environ
if prompt == "crash":
    sys.exit(1)
with SimulatedClaude(os.environ.get("CLAUDE_CONFIG_DIR") or pathlib.Path.home() / ".claude") as claude:
    fields = {"entrypoint": "sdk-cli", "pidDomain": "linux:{}:{}".format(*pid_namespace())}
    session = claude._start(sys.argv[3], "/work", fields)
    # The session's pid is a child's, which must not outlive this program.
    signal.signal(signal.SIGTERM, lambda *_: (session.kill(), os._exit(143)))
    session.prompt(prompt)
    if prompt.startswith("slow"):
        session.call("Bash")
        pathlib.Path(f"{prompt}.began").touch()
        while not os.path.exists(f"{prompt}.go"):
            time.sleep(0.02)
        session.tool_result()
    if prompt != "give up":
        session.answer(f"Did {prompt}.")
    session.exit()
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    install_docker(tmp_path)
    (tmp_path / "stand_in.py").write_text(CLAUDE)
    install_program(tmp_path / "claude", f"exec '{sys.executable}' '{tmp_path}/stand_in.py' \"$@\"")
    install_program(tmp_path / "subwatch", f"exec '{sys.executable}' -m subwatch \"$@\"")
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path), str(EXAMPLES), os.defpath]))
    monkeypatch.chdir(tmp_path)
    with contextlib.ExitStack() as stack:

        def start(way, prompt):
            (tmp_path / prompt).write_text(prompt)
            argv = [sys.executable, EXAMPLES / "container.py", way, "image"]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            job = stack.enter_context(subprocess.Popen(argv, stdin=stack.enter_context(open(prompt)), **pipes))
            stack.callback(job.kill)
            if prompt.startswith("slow"):
                stack.callback((tmp_path / f"{prompt}.go").touch)
                eventually((tmp_path / f"{prompt}.began").exists, "the job to begin")
            return job

        yield start


def outcome(job):
    """Its exit status, and its last line."""
    printed, logged = job.communicate(timeout=60)
    return job.returncode, (printed or logged).splitlines()[-1]


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [("this", (0, "Did this.")), ("give up", (1, "stopped (exited), 0 refused")), ("crash", (1, "no work was done"))],
)
def test_a_shared_folder_gives_the_ending(start, prompt, expected):
    assert outcome(start("folder", prompt)) == expected


def test_a_killed_container_is_lost_once_its_launcher_exits(start):
    job = start("folder", "slow")
    _, container = container_under(job.pid)
    container.kill()
    assert outcome(job) == (1, "lost (died, unconfirmed), 0 refused")


def test_of_two_containers_that_publish_one_is_killed_with_its_daemon(start, server, tmp_path, monkeypatch):
    monkeypatch.setenv("SUBWATCH_PUBLISH", server.url)
    killed = start("stream", "slow-1")
    spared = start("stream", "slow-2")
    eventually(lambda: [entry["type"] for entry in server.entries()].count("session.started") == 2)
    _, container = container_under(killed.pid)
    container.kill()
    status, said = outcome(killed)
    assert (status, said[:27], " is silent." in said) == (1, "unknown: the daemon of job-", True)
    assert "session.settled" not in [entry["type"] for entry in server.entries()]
    (tmp_path / "slow-2.go").touch()
    assert outcome(spared) == (0, "Did slow-2.")


def test_a_container_that_is_asked_to_stop_delivers_its_ending_first(start, server, monkeypatch):
    monkeypatch.setenv("SUBWATCH_PUBLISH", server.url)
    assert outcome(start("stream", "this")) == (0, "Did this.")
    job = start("stream", "slow")
    eventually(lambda: [entry["type"] for entry in server.entries()].count("session.started") == 2)
    _, container = container_under(job.pid)
    container.terminate()
    assert outcome(job) == (1, "lost (died), 0 refused")
