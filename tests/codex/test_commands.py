"""The commands on a Codex folder, in real time."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from subwatch.testing import SimulatedCodex


@pytest.fixture
def codex():
    with SimulatedCodex(Path.home() / ".codex") as codex:
        yield codex


def subwatch(*arguments):
    return subprocess.run([sys.executable, "-m", "subwatch", *arguments], capture_output=True, text=True, timeout=60)


def troubles():
    findings = json.loads(subwatch("doctor", "--json").stdout)["findings"]
    return [(each["level"], each["check"]) for each in findings if each["level"] != "ok"]


def finished(codex, **meta):
    session = codex.start(name="docs")
    session._meta |= meta
    session.prompt()
    session.answer("Written.")
    session.exit()
    return session


def test_someone_with_only_codex_names_no_folder_and_hears_nothing_of_claude(codex):
    session = finished(codex)
    for arguments in (("wait", session.id), ("history",)):
        done = subwatch(*arguments)
        assert (done.returncode, done.stderr) == (0, "")
        assert [json.loads(done.stdout)[field] for field in ("cli", "name", "result")] == ["codex", "docs", "Written."]
    assert troubles() == []


def test_naming_a_claude_folder_leaves_codex_out(codex, tmp_path):
    finished(codex)
    assert subwatch("history", f"--claude-dir={tmp_path}").stdout == ""
    assert "the Codex folder" in subwatch("history", f"--codex-dir={tmp_path}/typo").stderr


def test_the_doctor_names_a_codex_that_is_too_old_or_has_changed(codex):
    finished(codex, cli_version="0.144.0").lock.parent.rmdir()
    assert troubles() == [("warning", "version")]
    finished(codex, cli_version="0.200.0").lock.parent.rmdir()
    assert troubles() == [("broken", "pin.codex_lock")]
    finished(codex, id="another")
    assert troubles() == [("broken", "pin.codex_meta")]
