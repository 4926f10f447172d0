"""The shape canary: do the developer's own Claude files still hold to the pins? It only reads them."""

import os

import pytest

from subwatch.doctor.audit import audit
from subwatch.sources.claude.files.paths import ClaudeDir, default_claude_dir
from subwatch.sources.claude.lines.pins import Pin


@pytest.fixture(scope="module")
def found():
    folder = default_claude_dir()
    found = audit(ClaudeDir(os.path.realpath(folder)))
    if not (found.live or found.transcripts or found.warnings):
        pytest.skip(f"{folder} holds no session")
    return found


@pytest.mark.parametrize("pin", Pin, ids=lambda pin: pin.name.lower())
def test_pin_holds(found, pin):
    if message := found.broken(pin):
        pytest.fail(message, pytrace=False)
