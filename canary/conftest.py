"""Fixtures of the live canary. Only a test that asks for the CLI is skipped for want of one."""

import warnings
from contextlib import ExitStack

import pytest

from canary.check import check, sandbox_for
from canary.claude.sandbox import ClaudeSandbox
from canary.waiting import NotInThisVersion, OffScript
from subwatch import Windows

# Each window that bets on how soon the CLI writes its next line.
PATIENT = Windows(idle=2, last_lines=3, flush=4, wake=6, api_error=15, handover=30)


def seed_range(text):
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def pytest_addoption(parser):
    parser.addoption("--seeds", type=seed_range, default="1-10", help="the generated scenarios to run: 7, or 1-300")
    parser.addoption("--patient", action="store_true", help="lengthen subwatch's short windows, for a crowded machine")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: sits out a long wait, or depends on the CLI's own timing")


def program_for(kind):
    return kind.find_program() or pytest.skip(f"there is no `{kind.command}` to run")


@pytest.fixture
def sandbox(tmp_path):
    """A function that makes the test's `ClaudeSandbox` from a script."""
    program = program_for(ClaudeSandbox)
    with ExitStack() as stack:
        yield lambda script, **options: stack.enter_context(ClaudeSandbox(program, tmp_path, script, **options))


@pytest.fixture
def faults_in(tmp_path, pytestconfig):
    """A function that plays a scenario, and returns a report if subwatch gets anything wrong."""
    windows = PATIENT if pytestconfig.getoption("patient") else Windows()

    def play(scenario, mode):
        program = program_for(sandbox_for(mode))
        try:
            faults = check(program, tmp_path / "1", scenario, mode, windows)
        except NotInThisVersion as lack:
            pytest.skip(str(lack))
        except OffScript as error:
            # That says nothing about subwatch, so it gets a second try. A CLI that has changed fails again.
            with warnings.catch_warnings(action="always"):
                warnings.warn(f"played again, because {error}", stacklevel=1)
            faults = check(program, tmp_path / "2", scenario, mode, windows)
        return "\n".join([*faults, f"The CLI's files and screen are in {tmp_path}"]) if faults else None

    return play
