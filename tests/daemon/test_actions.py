import asyncio
import json
import os

import psutil
import pytest

from subwatch import Journal
from subwatch.daemon import delivery
from subwatch.daemon.action import Action
from subwatch.daemon.delivery import Delivery
from subwatch.events import warning
from subwatch.system.process import probe
from tests.rig import eventually, lines_of, until

AWKWARD = "$(touch x) `touch x`; touch x '\"\n\x1b[31m\x00 é"


def written(path, count):
    return eventually(lambda: path.exists() and len(found := path.read_text().splitlines()) >= count and found)


def test_an_events_text_reaches_the_action_unchanged_and_nothing_in_it_is_run(program):
    command = 'printf %s "$SUBWATCH_DESCRIPTION" >description; env >env; echo noise; cat >>events'
    daemon = program.daemon("--exec", command)
    agent = program.working(name=AWKWARD).spawn(AWKWARD)
    agent.answer(AWKWARD)
    [line] = written(program.scratch / "events", 1)
    assert json.loads(line) == daemon.expect("subagent.completed")[0]
    assert json.loads(line)["result"] == AWKWARD
    assert (program.scratch / "description").read_text() == AWKWARD.replace("\0", "")
    variables = {
        f"SUBWATCH_AGENT_ID={agent.agent_id}",
        "SUBWATCH_OUTCOME=success",
        "SUBWATCH_CONFIRMED=true",
        "SUBWATCH_KEY=",
    }
    assert variables <= set((program.scratch / "env").read_text().splitlines())
    assert not (program.scratch / "x").exists()
    daemon.close()
    assert "noise" in daemon.process.stderr.read()


def test_on_and_outcome_choose_the_events(program):
    choice = "--on", "subagent.*", "--on", "session.settled", "--outcome", "error", "--outcome", "lost"
    program.daemon("--exec", 'echo "$SUBWATCH_TYPE $SUBWATCH_OUTCOME$SUBWATCH_ERROR_KIND" >>seen', *choice)
    session = program.working()
    session.spawn().answer("Done.")
    session.spawn().fail()
    session.kill()
    assert written(program.scratch / "seen", 2) == ["subagent.completed errorrate_limit", "session.settled lost"]


@pytest.mark.parametrize("how", ["kill", "terminate"])
def test_a_slow_action_delays_no_detection_and_a_daemon_that_dies_in_it_loses_nothing(program, how):
    command = "echo $$ >>begun; if [ -e go ]; then cat >>events; else exec sleep 60; fi"
    daemon = program.daemon("--exec", command)
    session = program.working()
    session.spawn().answer("One.")
    [pid] = written(program.scratch / "begun", 1)
    session.spawn().answer("Two.")
    daemon.expect("subagent.completed", 2)
    getattr(daemon.process, how)()
    daemon.process.wait(30)
    if how == "kill":
        os.kill(int(pid), 9)
    else:
        assert not psutil.pid_exists(int(pid))
    (program.scratch / "go").touch()
    session.spawn().answer("Three.")
    program.daemon("--exec", command)
    written(program.scratch / "events", 3)
    assert [event["result"] for event in lines_of(program.scratch / "events")] == ["One.", "Two.", "Three."]


@pytest.fixture
def act(rig, tmp_path, monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_DELAY", 0.001)
    monkeypatch.chdir(tmp_path)

    async def act(command, results, *, types=("subagent.completed",), timeout=30):
        """Deliver a subagent's completion for each result, and return once all are dealt with."""
        await rig.open(journal=True)
        task = asyncio.create_task(Delivery(Action(command, types, (), timeout), rig.journal).run(rig.watcher))
        session = rig.claude.start()
        session.prompt()
        for result in results:
            session.spawn().answer(result)
        await rig.step()
        await until(lambda: rig.journal.cursor("exec") == rig.journal.last_seq)
        task.cancel()
        await asyncio.wait([task])

    return act


async def test_a_failure_is_retried_then_recorded_and_passed_over(rig, act, tmp_path):
    await act("tee -a events | grep -q Good", ["Bad.", "Good."])
    assert [event["result"] for event in lines_of(tmp_path / "events")] == ["Bad."] * 4 + ["Good."]
    assert rig.warnings == ["exec_failed"]
    assert "exited with status 1" in rig.of("watcher.warning")[0].message


async def test_an_action_that_hangs_is_killed_with_its_children(rig, act, tmp_path):
    await act("sleep 60 & echo $! >>pids; wait", ["Done."], timeout=0.2)
    assert "killed after 0.2 s" in rig.of("watcher.warning")[0].message
    pids = [int(pid) for pid in (tmp_path / "pids").read_text().split()]
    eventually(lambda: not any(map(probe, pids)))


async def test_a_failure_on_its_own_warning_makes_no_further_one(rig, act):
    await act("false", ["Done."], types=("subagent.completed", "watcher.warning"))
    assert rig.warnings == ["exec_failed"]


async def test_a_cursor_that_was_pruned_is_reported_and_the_rest_delivered(rig, act, tmp_path):
    with Journal(rig.state) as journal:
        await journal.append([warning("old", "Old.", "", 0), warning("new", "New.", "", rig.clock.wall())], {})
        await journal.advance("exec", 0)
    await act("cat >>events", ["Done."])
    assert (rig.warnings, len(lines_of(tmp_path / "events"))) == (["cursor_pruned"], 1)
