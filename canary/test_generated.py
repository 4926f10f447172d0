"""The conformance suite's comparison, on scenarios that are made up from `--seeds`."""

import pytest

from canary import replies, scenario
from canary.claude.generate import generate
from canary.source import as_row


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", metafunc.config.getoption("seeds"))


def test_generated(faults_in, seed):
    made = generate(seed)
    print(f"As a row for canary/claude/table.py:\n{as_row(f'seed-{seed}', made)}")  # pytest shows it on a failure.
    if faults := faults_in(made, *made.modes):
        pytest.fail(faults, pytrace=False)


def test_a_printed_row_is_the_scenario_of_its_seed():
    for seed in range(100):
        row = as_row("row", generate(seed))
        assert eval(f"{{{row}}}", vars(replies) | vars(scenario)) == {"row": generate(seed)}
