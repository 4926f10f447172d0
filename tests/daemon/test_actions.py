import asyncio
import json
import os
import signal

import psutil
import pytest

from subwatch import Journal
from subwatch.daemon import delivery
from subwatch.daemon.action import Action
from subwatch.daemon.delivery import Delivery
from subwatch.events import Error, SessionBlocked, SessionSettled, Tally, moment, warning
from subwatch.system.process import probe
from tests.rig import A_DAY, eventually, lines_of, until
from tests.systems import WINDOWS, needs_posix, skip_on_windows

AWKWARD = "$(touch x) `touch x`; touch x '\"\n\x1b[31m\x00 é"


def written(path, count):
    return eventually(lambda: path.exists() and len(found := path.read_text().splitlines()) >= count and found)


@needs_posix("sh")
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


@needs_posix("sh")
def test_on_and_outcome_choose_the_events(program):
    choice = (
        "--on",
        "*.completed",
        "--on",
        "session.settled",
        "--on",
        "*.ended",
        "--outcome",
        "error",
        "--outcome",
        "lost",
    )
    program.daemon("--exec", 'echo "$SUBWATCH_TYPE $SUBWATCH_OUTCOME$SUBWATCH_ERROR_KIND" >>seen', *choice)
    session = program.working()
    session.spawn().answer("Done.")
    session.spawn().fail()
    session.kill()
    assert written(program.scratch / "seen", 3) == [
        "subagent.completed errorrate_limit",
        "session.settled lost",
        "session.ended ",
    ]


@pytest.mark.parametrize("how", ["kill", "terminate"])
@needs_posix("sh")
def test_a_slow_action_delays_no_detection_and_a_daemon_that_dies_in_it_loses_nothing(program, how):
    command = "echo $$ >>begun; if [ -e go ]; then cat >>events; else exec sleep 60; fi"
    daemon = program.daemon("--exec", command)
    session = program.working()
    session.spawn().answer("One.")
    [pid] = written(program.scratch / "begun", 1)
    session.spawn().answer("Two.")
    daemon.expect("subagent.completed", 2)
    getattr(daemon.process, how)()
    if how == "terminate":
        daemon.process.send_signal(signal.SIGINT)  # A second signal, so that it does not wait for the command.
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
    skip_on_windows("sh")
    monkeypatch.setattr(delivery, "delay_after", lambda failures, longest: 0 if failures < 4 else longest)
    monkeypatch.chdir(tmp_path)

    async def act(command, answers=(), *, types=("subagent.completed",), timeout=30, done=lambda: True, **options):
        """Deliver a subagent's completion for each answer, and return once all are dealt with or set aside."""
        await rig.close()
        await rig.open(journal=True, **options)
        task = asyncio.create_task(Delivery(Action(command, types, (), timeout), rig.journal).run(rig.watcher))
        session = rig.claude.start()
        session.prompt()
        for answer in answers:
            session.spawn().answer(answer)
        await rig.step()
        await until(lambda: task.done() or (rig.journal.cursor("exec") == rig.journal.last_seq and done()))
        assert task.cancel(), task.exception()
        await asyncio.wait([task])

    return act


def results_in(path):
    return [event["result"] for event in lines_of(path)]


def test_the_intervals_double_up_to_a_limit():
    assert [delivery.delay_after(failures, 3600) for failures in (1, 2, 3, 4, 5, 12, 13, 5000)] == [
        *(1, 2, 4, 8, 16),
        *(2048, 3600, 3600),
    ]


async def test_a_failure_is_set_aside_and_tried_again_after_each_restart_until_it_works(rig, act, tmp_path):
    command = "tee -a events | grep -q Good || test -e mended"
    await act(command, ["Bad.", "Good."])
    assert results_in(tmp_path / "events") == ["Bad."] * 4 + ["Good."]
    assert "exited with status 1" in rig.of("watcher.warning")[0].message
    assert list(rig.journal.set_aside("exec").values()) == [4]
    await act(command, done=lambda: list(rig.journal.set_aside("exec").values()) == [5])
    (tmp_path / "mended").touch()
    await act(command, done=lambda: not rig.journal.set_aside("exec"))
    assert results_in(tmp_path / "events")[5:] == ["Bad."] * 2
    assert rig.warnings == ["exec_failed"]


async def test_a_command_that_was_down_gets_every_event_once_it_is_back(rig, act, tmp_path, monkeypatch):
    asked = set()
    monkeypatch.setattr(delivery, "delay_after", lambda failures, longest: asked.add(failures) or 0.001)

    def done():
        if 6 in asked and len(rig.journal.set_aside("exec")) == 3:
            (tmp_path / "back").touch()
        return (tmp_path / "back").exists() and not rig.journal.set_aside("exec")

    await act("test -e back && cat >>events", ["One.", "Two.", "Three."], done=done)
    assert sorted(results_in(tmp_path / "events")) == ["One.", "Three.", "Two."]


async def test_what_was_set_aside_is_sent_without_its_text_if_that_is_now_asked(rig, act, tmp_path):
    await act("false", ["Secret."])
    await act("cat >>events", results=False, done=lambda: not rig.journal.set_aside("exec"))
    assert results_in(tmp_path / "events") == [None]


async def test_what_was_set_aside_is_given_up_with_a_warning_when_it_is_pruned(rig, act, tmp_path):
    await act("false", ["Done."])
    rig.clock.jump(31 * A_DAY)
    await act("cat >>events", done=lambda: not rig.journal.set_aside("exec"))
    assert (rig.warnings, (tmp_path / "events").exists()) == (["exec_failed", "delivery_expired"], False)


async def variables_for(event, path):
    await Action(f'{"set" if WINDOWS else "env"} >"{path}"', (), (), 30).send(event)
    return set(path.read_text("utf-8", "replace").splitlines())


WHO = {"id": "1", "time": moment(0), "session_id": "s", "claude_dir": "/", "tmux": "main:@1.%2"} | dict.fromkeys(
    ("key", "name", "cwd", "entrypoint", "pid")
)


async def test_why_it_stopped_and_what_it_cost_are_variables(tmp_path):
    error = Error("rate_limit", resets_at=moment(3600))
    verdict = {"outcome": "error", "result": None, "confirmed": True, "rule": "", "evidence": (), "subagents": Tally()}
    details = {"cause": "api_error", "denials": 2, "model": "opus", "duration": 1.5, "cost_usd": 0.25, "prompt": "Go."}
    event = SessionSettled(**WHO, **verdict, **details, error=error, ended_at=moment(0))
    expected = details | {"resets_at": "1970-01-01T01:00:00Z", "tmux": "main:@1.%2"}
    if WINDOWS:
        expected["tmux"] = "main:@1._2"
    variables = await variables_for(event, tmp_path / "env")
    assert {f"SUBWATCH_{name.upper()}={value}" for name, value in expected.items()} <= variables


async def test_why_a_session_is_blocked_is_a_variable(tmp_path):
    variables = await variables_for(SessionBlocked(**WHO, reason="dialog open"), tmp_path / "env")
    assert "SUBWATCH_REASON=dialog open" in variables


async def test_an_action_that_hangs_is_killed_with_its_children(rig, act, tmp_path, monkeypatch):
    monkeypatch.setattr(delivery, "delay_after", lambda failures, longest: 0)  # Until one try has got far enough.
    (tmp_path / "pids").touch()
    await act("sleep 600 & echo $! >>pids; wait", ["Done."], timeout=0.2, done=(tmp_path / "pids").read_text)
    assert "killed after 0.2 s" in rig.of("watcher.warning")[0].message
    pids = [int(pid) for pid in (tmp_path / "pids").read_text().split()]
    eventually(lambda: not any(map(probe, pids)))


async def test_a_failure_on_its_own_warning_makes_no_further_one(rig, act):
    await act("false", ["Done."], types=("subagent.completed", "watcher.warning"))
    assert rig.warnings == ["exec_failed"]


async def test_a_cursor_that_was_pruned_is_reported_and_the_rest_delivered(rig, act, tmp_path):
    with Journal(rig.state) as journal:
        await journal.append([warning("old", "Old.", "", 0), warning("new", "New.", "", rig.clock.wall())])
        await journal.advance("exec", 0)
    await act("cat >>events", ["Done."])
    assert (rig.warnings, len(lines_of(tmp_path / "events"))) == (["cursor_pruned"], 1)
