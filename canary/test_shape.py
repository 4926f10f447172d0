"""The shape canary: do the developer's own Claude and Codex files still hold to the pins? It only reads them."""

import os

import pytest

from subwatch.doctor.audit import audit
from subwatch.doctor.codex import examine_codex
from subwatch.sources.all import default_folder
from subwatch.sources.claude.files.paths import ClaudeDir
from subwatch.sources.claude.lines.pins import Pin
from subwatch.sources.codex.pins import Pin as CodexPin


@pytest.fixture(scope="module")
def claude_audit():
    folder = default_folder("claude")
    found = audit(ClaudeDir(os.path.realpath(folder)))
    if not (found.live or found.transcripts or found.warnings):
        pytest.skip(f"{folder} holds no session")
    return found


@pytest.fixture(scope="module")
def codex_findings():
    folder = default_folder("codex")
    if not os.path.isdir(os.path.join(folder, "sessions")):
        pytest.skip(f"{folder} holds no session")
    return list(examine_codex(os.path.realpath(folder)))


@pytest.mark.parametrize("pin", Pin, ids=lambda pin: pin.name.lower())
def test_claude_pin_holds(claude_audit, pin):
    if message := claude_audit.broken(pin):
        pytest.fail(message, pytrace=False)


@pytest.mark.parametrize("pin", CodexPin, ids=lambda pin: pin.name.lower())
def test_codex_pin_holds(codex_findings, pin):
    for finding in codex_findings:
        if finding.check == pin.kind:
            pytest.fail(finding.message, pytrace=False)
