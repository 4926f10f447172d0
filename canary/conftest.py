"""Fixtures of the live canary. Only a test that asks for the CLI is skipped for want of one."""

import os
import shutil
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

import pytest

from canary.cli import Cli
from canary.model import Model
from canary.watcher import Watcher

VARIABLE = "SUBWATCH_CANARY_CLAUDE"


@pytest.fixture
def program() -> Path:
    named = os.environ.get(VARIABLE)
    if found := shutil.which(os.path.expanduser(named or "claude")):
        # The CLI starts in another folder, where a relative path would mean something else.
        return Path(found).absolute()
    if named:
        pytest.fail(f"{VARIABLE} names {named}, which is missing or not executable", pytrace=False)
    pytest.skip(f"no `claude` on PATH, and {VARIABLE} is not set")


@pytest.fixture
def model() -> Iterator[Model]:
    with closing(Model()) as model:
        yield model


@pytest.fixture
def cli(program: Path, model: Model, tmp_path: Path) -> Iterator[Cli]:
    with closing(Cli(program, tmp_path, model.url)) as cli:
        yield cli


@pytest.fixture
def watcher(cli: Cli, tmp_path: Path) -> Iterator[Watcher]:
    with closing(Watcher(cli.claude_dir, tmp_path / "state")) as watcher:
        watcher.expect("watcher.ready")
        yield watcher


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Function) -> Generator[None, None, None]:
    """Add to a live failure what tells a change in the CLI from a fault in subwatch."""
    try:
        return (yield)
    except Exception as failure:
        cli, watcher = item.funcargs.get("cli"), item.funcargs.get("watcher")
        if isinstance(cli, Cli) and isinstance(watcher, Watcher):
            failure.add_note(_circumstances(cli, watcher))
        raise


def _circumstances(cli: Cli, watcher: Watcher) -> str:
    printed = " ".join(session.output for session in cli.sessions)
    return (
        f"\nCLI: {cli.version()} at {cli.program}\n"
        f"Its files: {cli.claude_dir}\n"
        f"Its last output: {printed[-1000:]}\n"
        f"Events seen:\n{''.join(watcher.lines)}"
    )
