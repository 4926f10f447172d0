"""Fixtures of the live canary. Only a test that asks for the CLI is skipped for want of one."""

from contextlib import ExitStack

import pytest

from canary.sandbox import VARIABLE, Sandbox, find_cli


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: sits out one of the CLI's or subwatch's long waits")


@pytest.fixture
def program():
    return find_cli() or pytest.skip(f"no `claude` on PATH, and {VARIABLE} is not set")


@pytest.fixture
def sandbox(program, tmp_path):
    """A function that makes the test's `Sandbox` from a script."""
    with ExitStack() as stack:
        yield lambda script, **options: stack.enter_context(Sandbox(program, tmp_path, script, **options))
