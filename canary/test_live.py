"""The conformance suite: subwatch's verdicts on the real CLI, whose model is scripted so that the truth is known."""

import uuid
from datetime import UTC, datetime

import pytest

from canary.claude.calls import shell
from canary.claude.table import TABLE, UNSOLVED
from canary.codex.table import TABLE as CODEX_TABLE
from canary.replies import Say, cue
from canary.scenario import Ask, Scenario, Settles
from canary.waiting import PATIENCE, until
from subwatch.sources.claude.lines import tools


@pytest.mark.parametrize(
    ("scenario", "mode"),
    [
        pytest.param(scenario, mode, id=f"{cli}-{name}-{mode}", marks=[pytest.mark.slow] * scenario.slow)
        for cli, table in {"claude": TABLE, "codex": CODEX_TABLE}.items()
        for name, scenario in table.items()
        for mode in scenario.modes
    ],
)
def test_table(faults_in, scenario, mode):
    if faults := faults_in(scenario, mode):
        pytest.fail(faults, pytrace=False)


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="A late watcher does not know that work passed through")
@pytest.mark.parametrize("name", UNSOLVED)
def test_unsolved(faults_in, name):
    assert not faults_in(UNSOLVED[name], "terminal")


def test_the_lines_alone_show_two_processes_of_one_kind_on_one_session(sandbox):
    """The first answers after the second's prompt. Read as one process's, that would be the second's answer."""
    box = sandbox({"first": [shell("hold a"), Say("The first is done.")], "second": [shell("hold b")]})

    def has_called(command):
        """The CLI names a call in a note first, and writes the reply that makes it a moment later."""
        return any('"type":"assistant"' in line and command in line for line in box.written().splitlines())

    began = datetime.now(UTC)
    session_id = str(uuid.uuid4())
    first = box.print(cue("first"), "--session-id", session_id)
    until(lambda: has_called("hold a"), "the first's call")
    second = box.print(cue("second"), "--resume", session_id)
    until(lambda: has_called("hold b"), "the second's call")
    box.gates.open("a")
    first.process.wait(PATIENCE)
    second.process.kill()
    second.process.wait(PATIENCE)
    (box.claude_dir / f"sessions/{second.process.pid}.json").unlink()  # As the next CLI to start does.

    with box.watcher() as watcher:
        endings = watcher.history(began)
    assert "The first is done." in [ending.result for ending in endings]
    assert not any(ending.confirmed for ending in endings)


def test_a_wrong_verdict_is_caught_by_every_watcher(faults_in):
    faults = faults_in(Scenario({"main": [Say("Done.")]}, [Ask("main"), Settles("answered", "Other.")]), "print")
    caught = {fault.partition(":")[0] for fault in faults.splitlines() if "has result 'Done.', not 'Other.'" in fault}
    assert caught == {
        "live",
        "restarted",
        "down",
        "live wait",
        "late `subwatch wait`",
        "late wait with a mark",
        "history",
    }


def test_a_tool_that_has_not_been_classed_is_caught(faults_in, monkeypatch):
    monkeypatch.setattr(tools, "LEAVE_WORK", tools.LEAVE_WORK - {"Bash", "Monitor"})  # One is loaded, one deferred.
    assert "the CLI offers Bash, Monitor, which" in faults_in(TABLE["answer"], "print")
