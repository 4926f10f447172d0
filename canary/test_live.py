"""The conformance suite: subwatch's verdicts on the real CLI, whose model is scripted so that the truth is known."""

import pytest

from canary.claude.table import TABLE
from canary.codex.table import TABLE as CODEX_TABLE
from canary.replies import Say
from canary.scenario import Ask, Scenario, Settles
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
