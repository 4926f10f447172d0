"""`subwatch history`."""

import json
import os
import sys
import time

import pytest

from subwatch.cli import history
from subwatch.testing import ManualClock, SimulatedClaude
from tests.systems import WINDOWS


def ran(claude, prompt, *, fails=False, **options):
    session = claude.start(**options)
    session.prompt(prompt)
    session.fail() if fails else session.answer()
    session.exit()


def prompts(program, *arguments):
    done = program.call("history", *arguments)
    assert (done.returncode, done.stderr) == (0, "")
    return [json.loads(line)["prompt"] for line in done.stdout.splitlines()]


def test_piped_it_prints_what_a_live_watcher_sent(program):
    daemon = program.daemon()
    session = program.working()
    session.fail()
    daemon.expect("session.settled")
    session.prompt("Again.")
    session.answer("Done.")
    live = daemon.expect("session.settled", 2)
    session.exit()
    late = map(json.loads, program.call("history").stdout.splitlines())
    fields = "type", "id", "outcome", "cause", "prompt", "result", "usage", "ended_at"
    assert [[event[name] for name in fields] for event in late] == [[event[name] for name in fields] for event in live]


def test_it_goes_back_a_day_unless_told_otherwise(program):
    for hours in (30, 20):
        clock = ManualClock()
        clock.jump(time.time() - hours * 3600 - clock.wall())
        with SimulatedClaude(program.folder, clock=clock) as claude:
            ran(claude, f"{hours} hours ago")
    assert prompts(program) == ["20 hours ago"]
    assert prompts(program, "--since", "7d") == ["30 hours ago", "20 hours ago"]
    assert program.on_terminal("history", "--since", "1h")[0].startswith("Nothing has ended since ")


def test_it_filters_by_outcome_and_by_folder(program):
    shop = program.scratch.resolve() / "shop"
    if not WINDOWS:
        (program.scratch / "link").symlink_to(shop)
    ran(program.claude, "In it.", cwd=str(shop))
    ran(program.claude, "Under it.", cwd=f"{shop}/api", fails=True)
    ran(program.claude, "Beside it.", cwd=f"{shop}ping", fails=True)
    assert sorted(prompts(program, "--folder", "shop" if WINDOWS else "link")) == ["In it.", "Under it."]
    assert prompts(program, "--folder", "shop/", "--outcome", "error", "--outcome", "lost") == ["Under it."]


def test_a_terminal_gets_the_table(program):
    ran(program.claude, "Ship it.", name="shop", cwd=os.environ["HOME"] + "/shop", fails=True)
    _, _, row, asked, message, _, totals, _ = program.on_terminal("history", columns=140)
    assert row.split()[1:5] == ["shop", "claude", "error", "(rate_limit)"]
    assert row.split()[-2] == "~/shop"
    assert (asked, message) == ("  Ship it.", "  API Error: 429 rate_limit")
    assert totals == "1 ending in 1 session: 1 error"


def test_a_bare_number_is_no_time(program):
    done = program.call("history", "--since", 12)
    assert (done.returncode, "such as 30m" in done.stderr) == (2, True)


@pytest.mark.parametrize(("after", "terminal", "drawn"), [(0, True, True), (0, False, False), (3600, True, False)])
def test_only_a_long_read_shows_progress_and_only_to_a_terminal(monkeypatch, capsys, after, terminal, drawn):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(history, "PROGRESS_AFTER", after)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    with history.progress_bar() as progress:
        progress(3, 10)
    out, err = capsys.readouterr()
    assert (out, "3/10" in err, bool(err)) == ("", drawn, drawn)
