"""A stop loses nothing, though the daemon may never be started again."""

import asyncio
import json
import signal
import subprocess
import sys

import pytest

from subwatch.daemon import delivery
from subwatch.daemon.delivery import Delivery, DeliveryFailed
from tests.rig import eventually, lines_of, until
from tests.systems import needs_posix


def run_unseen_and_stop(program, daemon):
    """The session comes and goes while the daemon is held still, so that only a last look can find it."""
    daemon.process.send_signal(signal.SIGSTOP)
    session = program.working(entrypoint="sdk-cli")
    session.answer("Done.")
    session.exit()
    daemon.process.terminate()
    daemon.process.send_signal(signal.SIGCONT)
    assert daemon.process.wait(30) == 0
    assert "undelivered" not in daemon.process.stderr.read()


@needs_posix("signals")
def test_an_ending_just_before_the_stop_is_published(program, server):
    run_unseen_and_stop(program, program.daemon("--publish", server.url))
    published = [json.loads(entry["event"]) for entry in server.entries()]
    assert [event["result"] for event in published if event["type"] == "session.settled"] == ["Done."]
    assert published == program.journal()


@needs_posix("signals")
def test_an_ending_just_before_the_stop_gets_its_command_to_the_end(program):
    run_unseen_and_stop(program, program.daemon("--on", "session.settled", "--exec", "sleep 1; cat >>events"))
    assert [event["result"] for event in lines_of(program.scratch / "events")] == ["Done."]


@pytest.mark.parametrize("signals", [[signal.SIGTERM], [signal.SIGTERM, signal.SIGINT]])
@needs_posix("signals")
def test_it_gives_up_on_a_command_that_hangs_and_says_what_is_left(program, signals):
    daemon = program.daemon("--exec", "touch begun; exec sleep 600")
    program.working().spawn().answer("Done.")
    [completed] = daemon.expect("subagent.completed")
    eventually((program.scratch / "begun").exists)
    for number in signals:
        daemon.process.send_signal(number)
    assert daemon.process.wait(30) == 0
    [said] = [line for line in daemon.process.stderr if "kind=undelivered" in line]
    first = int(said.partition("--exec has not dealt with event")[2].strip("s ").replace(".", " ").split()[0])
    assert first <= completed["seq"]
    program.daemon("--exec", "cat >>events")
    eventually(lambda: (program.scratch / "events").exists() and lines_of(program.scratch / "events") == [completed])


class Flaky:
    name = "publish"
    quick_tries = None

    def __init__(self):
        self.is_up = False
        self.tries = 0
        self.sent = []

    async def open(self, watcher, journal):
        pass

    def wants(self, event):
        return True

    async def send(self, event):
        self.tries += 1
        if not self.is_up:
            raise DeliveryFailed("it is down")
        self.sent.append(event.type)

    async def close(self):
        pass


async def test_a_server_that_has_come_back_is_tried_at_once(rig, monkeypatch):
    monkeypatch.setattr(delivery, "delay_after", lambda failures, longest: 3600)
    await rig.open(journal=True)
    sending = Delivery(sink := Flaky(), rig.journal)
    task = asyncio.create_task(sending.run(rig.watcher))
    rig.claude.start()
    await rig.step()
    await until(lambda: sink.tries)
    assert sending.left_over() == "--publish has not dealt with event 2. Its last failure: it is down."
    sink.is_up = True
    sending.hurry()
    await rig.watcher.__aexit__()
    await task
    assert (sink.sent, sending.left_over()) == (["session.started"], None)


def test_ctrl_c_is_a_stop_on_every_system(program):
    # Windows can send it only to a whole console, so the daemon raises it itself when its input closes.
    press = "threading.Thread(target=lambda: os.read(0, 1) or signal.raise_signal(signal.SIGINT)).start()"
    code = f"import os, signal, threading, subwatch.cli; {press}; subwatch.cli.main()"
    argv = program.argv
    program.argv = lambda *arguments: [sys.executable, "-c", code, *argv(*arguments)[3:]]
    daemon = program.daemon("--on", "session.settled", "--exec", "echo ran>ran", stdin=subprocess.PIPE)
    session = program.working(entrypoint="sdk-cli")
    session.answer("Done.")
    session.exit()
    daemon.process.stdin.close()
    assert daemon.process.wait(30) == 0
    assert (program.scratch / "ran").exists()
