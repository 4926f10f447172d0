"""The manual's examples run, on a folder in which `shop` is at work and `billing` has finished."""

import dataclasses
import json
import os
import re
import runpy
import select
import shlex
import subprocess
import sys
from pathlib import Path
from typing import get_args
from xml.etree import ElementTree

import platformdirs
import pytest

from subwatch import BlockingWatcher, Event, Journal, Windows, parse_event
from subwatch.cli import main
from subwatch.clock.rulings import MEANINGS
from subwatch.testing import SimulatedClaude
from tests.systems import needs_posix, skip_on_windows

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
WITH_SNIPPETS = [page for page in PAGES[1:] if page.stem != "recipes"]  # The recipes have tests of their own.
CLAUDE = """
import pathlib, sys
from subwatch.testing import SimulatedClaude

with SimulatedClaude(pathlib.Path.home() / ".claude") as claude:
    session = claude.start(session_id=sys.argv[3], entrypoint="sdk-cli")
    session.prompt()
    session.answer("Done.")
    session.exit()
"""


def examples(language, pages=PAGES):
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in pages
        for number, code in enumerate(re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M))
    ]


@pytest.fixture
def shop(tmp_path, monkeypatch):
    (tmp_path / "stand_in.py").write_text(CLAUDE)
    for name, arguments in {"claude": f"'{tmp_path}/stand_in.py'", "subwatch": "-m subwatch"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\nexec '{sys.executable}' {arguments} \"$@\"\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.defpath}")
    monkeypatch.chdir(tmp_path)
    with SimulatedClaude(Path.home() / ".claude") as claude:
        shop, billing = claude.start(name="shop"), claude.start(name="billing")
        shop.prompt()
        shop.spawn("Review").call()
        billing.prompt()
        billing.answer("Done.")
        yield shop


@pytest.mark.parametrize("code", examples("python", WITH_SNIPPETS))
def test_python_examples_run(shop, code):
    if '"claude"' in code:
        skip_on_windows("sh, for the stand-in that it launches")
    exec(code, {"__name__": "__main__"})


@pytest.mark.parametrize("code", examples("python", PAGES[:1]))
@needs_posix("polling a pipe")
def test_the_readmes_example_prints_a_completion(shop, code):
    with subprocess.Popen([sys.executable, "-u", "-c", code], stdout=subprocess.PIPE, text=True) as example:
        try:
            while not select.select([example.stdout], [], [], 0.2)[0]:  # It says nothing when it is ready.
                shop.spawn("Docs").answer("Written.")
            assert example.stdout.readline() == "Docs success Written.\n"
        finally:
            example.kill()


def test_the_readmes_picture_can_be_drawn_and_needs_no_other_site():
    picture = runpy.run_path(str(ROOT / "docs/picture.py"))["draw"]()
    words = " ".join(ElementTree.fromstring(picture).itertext()).split()
    assert {"blocked", "success", "error", "background"} <= set(words)
    assert re.findall(r"https?://[^\"]*", picture) == ["http://www.w3.org/2000/svg"]


@pytest.mark.parametrize("sample", examples("json", [ROOT / "docs/events.md"]))
def test_the_sample_event_has_just_the_real_fields(sample):
    assert json.loads(parse_event(sample).to_json()) == json.loads(sample)


@pytest.mark.parametrize("script", examples("sh", WITH_SNIPPETS))
@needs_posix("sh")
def test_shell_examples_run(shop, script):
    with Journal(platformdirs.user_state_path("subwatch")) as journal, BlockingWatcher(journal=journal):
        pass
    done = subprocess.run(["sh", "-e", "-c", script], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout


@pytest.mark.parametrize("transcript", examples("console"))
def test_commands_that_are_only_shown_parse(transcript):
    for line in re.findall(r"^\$ subwatch (.*)", transcript, re.M):
        name, *arguments = shlex.split(line, comments=True)
        assert main.get_command(None, name).make_context(name, arguments).info_name == name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if anchor else []
        assert target.exists()
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_every_event_field_rule_and_window_is_described():
    events, verdicts = ((ROOT / "docs" / name).read_text("utf-8") for name in ("events.md", "verdicts.md"))
    fields = {field.name for kind in get_args(Event) for field in dataclasses.fields(kind)}
    assert [name for name in fields if f"`{name}`" not in events] == []
    assert [kind.type for kind in get_args(Event) if kind.type not in events] == []
    assert [rule for rule in MEANINGS.keys() - {"unprompted"} if f"`{rule}`" not in verdicts] == []
    assert [w.name for w in dataclasses.fields(Windows) if f"`{w.name}` | {w.default:g} |" not in verdicts] == []
