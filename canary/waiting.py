"""How the canary waits: on a condition, with a limit that only a failing test reaches."""

import time
from collections.abc import Callable
from pathlib import Path

PATIENCE = 90


class OffScript(Exception):
    """The CLI did not do what the script has it do, so the run says nothing about subwatch."""


class NotInThisVersion(Exception):
    """The scenario needs something that this version of the CLI does not have."""


def comes_true(condition: Callable[[], object], within: float | None = None) -> bool:
    deadline = time.monotonic() + (within or PATIENCE)
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.03)
    return True


def until(condition: Callable[[], object], what: str, within: float | None = None) -> None:
    """Wait for something that the CLI is to do."""
    if not comes_true(condition, within):
        raise OffScript(f"waited {within or PATIENCE} s for {what}")


class Gates:
    """Named points at which a reply, shell, hook or MCP call stands until the test lets it go on.

    They are files, so that any process can use them.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir()

    def open(self, gate: str) -> None:
        (self.folder / f"{gate}.open").touch()

    def is_open(self, gate: str) -> bool:
        return (self.folder / f"{gate}.open").exists()

    def arrive(self, gate: str) -> None:
        (self.folder / f"{gate}.reached").touch()

    def is_reached(self, gate: str) -> bool:
        return (self.folder / f"{gate}.reached").exists()


HOLD = """#!/bin/sh
touch "{folder}/$1.reached"
until [ -e "{folder}/$1.open" ]; do sleep 0.1; done
"""
"""The program `hold GATE`, which is how a shell or a hook stands at a gate."""
