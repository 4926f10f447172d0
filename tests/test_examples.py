"""The recipes, on the simulator. canary/test_recipes.py runs them on the real CLI."""

import contextlib
import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from subwatch import BlockingWatcher
from subwatch.testing import SimulatedClaude
from tests.recipes import EXAMPLES, PAGE, command_with, install_notifier, install_program
from tests.rig import eventually
from tests.systems import needs_posix
from tests.terminal.driver import Home, Pty

CLAUDE = """
import os, pathlib, sys, time
from subwatch.testing import SimulatedClaude

prompt, started = sys.stdin.read(), pathlib.Path("started")
if prompt == "crash":
    sys.exit(1)
with SimulatedClaude(pathlib.Path.home() / ".claude") as claude:
    session = claude.start(session_id=sys.argv[3], entrypoint="sdk-cli")
    session.prompt(prompt)
    with started.open("a") as file:
        print(prompt, time.time(), file=file)
    if prompt == "limited" and started.read_text().count(prompt) == 1:
        session.hit_usage_limit(resets_in=2, continues=False)
    else:
        while prompt == "slow" and started.exists() and not os.path.exists("go"):
            time.sleep(0.02)
        if prompt == "refused":
            session.call("Write")
            session.deny()
        session.answer(f"Did {prompt}.")
    session.exit()
"""


@pytest.fixture
def claude(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.defpath}")
    monkeypatch.chdir(tmp_path)
    with SimulatedClaude(Path.home() / ".claude") as claude:
        yield claude


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        watchdog = threading.Timer(180, process.kill)  # So that a line that never comes is a failure, not a hang.
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


def example(name, *arguments):
    return running(sys.executable, EXAMPLES / name, *arguments, stderr=subprocess.STDOUT)


def finish(name, *arguments):
    with example(name, *arguments) as process:
        return process.communicate(timeout=60)[0].splitlines(), process.returncode


def answer_after_a_refusal(session):
    session.call("Write")
    session.deny()
    session.answer("I may not.")


def test_the_page_leads_to_each_recipe_and_quotes_none_wrongly():
    page = PAGE.read_text("utf-8")
    shown = dict(re.findall(r"^\[examples/(\S+)\]\(\S+\):\n\n```\w+\n(.*?)^```", page, re.S | re.M))
    recipes = [path for path in EXAMPLES.iterdir() if path.suffix in (".py", ".sh") and path.stem != "test_merger"]
    assert [path.name for path in recipes if f"](../examples/{path.name})" not in page] == []
    assert len(shown) == page.count("```python")
    assert shown == {name: (EXAMPLES / name).read_text("utf-8") for name in shown}


@needs_posix("sh")
class TestFanOut:
    @pytest.fixture(autouse=True)
    def _stand_in(self, claude, tmp_path):
        (tmp_path / "stand_in.py").write_text(CLAUDE)
        install_program(tmp_path / "claude", f"exec '{sys.executable}' '{tmp_path}/stand_in.py' \"$@\"")
        for prompt in ("plain", "limited", "crash", "slow", "refused"):
            Path(prompt).write_text(prompt)
        Path("started").touch()
        yield
        Path("started").unlink()  # This ends a slow job that a failing test left behind.

    def starts(self, prompt):
        return [float(line.split()[1]) for line in Path("started").read_text().splitlines() if line.startswith(prompt)]

    def test_it_collects_results_and_retries_when_a_limit_lifts(self):
        lines, status = finish("orchestrator.py", "plain", "limited", "crash")
        crashed, limited, *done = sorted(lines)
        assert (crashed, status) == ("crash: the CLI gave no ending", 1)
        assert done == ["limited: success (answered): 'Did limited.'", "plain: success (answered): 'Did plain.'"]
        lifts = time.mktime(time.strptime(limited.removeprefix("limited: rate limited until ")))
        first, second = self.starts("limited")
        assert first < lifts <= second

    def test_a_job_whose_call_was_refused_does_not_count_as_done(self):
        assert finish("orchestrator.py", "refused") == (["refused: success (answered, 1 refused): 'Did refused.'"], 1)

    def test_a_restart_runs_nothing_twice(self):
        with example("orchestrator.py", "plain", "slow") as first:
            assert first.stdout.readline() == "plain: success (answered): 'Did plain.'\n"
            eventually(lambda: self.starts("slow"), "the slow job")
        with example("orchestrator.py", "plain", "slow") as second:
            assert second.stdout.readline() == "plain: success (answered): 'Did plain.'\n"
            Path("go").touch()
            assert second.communicate(timeout=60)[0] == "slow: success (answered): 'Did slow.'\n"
        assert (second.returncode, len(self.starts("plain")), len(self.starts("slow"))) == (0, 1, 1)

    @pytest.mark.parametrize("saved", ["5e551011-9c1d-4f6a-8b1e-3d2a7c40f9b2", ""])
    def test_a_job_whose_note_was_saved_just_before_a_crash_is_run(self, saved):
        Path("plain.try1").write_text(saved)
        os.utime("plain.try1", (0, time.time() - 3600))
        assert finish("orchestrator.py", "plain") == (["plain: success (answered): 'Did plain.'"], 0)

    def test_a_job_that_is_only_just_starting_is_not_run_again(self, claude):
        Path("slow.try1").write_text(session_id := "5e551011-9c1d-4f6a-8b1e-3d2a7c40f9b2")
        with example("orchestrator.py", "slow", "plain") as restarted:
            assert restarted.stdout.readline() == "plain: success (answered): 'Did plain.'\n"
            session = claude.start(session_id=session_id, entrypoint="sdk-cli")
            session.prompt()
            session.answer("The first.")
            session.exit()
            assert restarted.communicate(timeout=60)[0] == "slow: success (answered): 'The first.'\n"
        assert not self.starts("slow")

    def test_a_deadline_counts_from_before_a_restart_and_stops_the_job(self, claude):
        session = claude.start(entrypoint="sdk-cli")
        session.prompt()
        Path("slow.try1").write_text(session.session_id)
        os.utime("slow.try1", (0, time.time() - 3600))
        lines, status = finish("orchestrator.py", "slow")
        assert (lines, status) == (["slow: out of time", "slow: stopped (exited): None"], 1)


EITHER_CLI = """
import pathlib, sys, time
from subwatch.testing import SimulatedClaude, SimulatedCodex

cli, prompt = sys.argv[1], sys.stdin.read()
kind, entrypoint = {"claude": (SimulatedClaude, "sdk-cli"), "codex": (SimulatedCodex, "codex_exec")}[cli]
with kind(pathlib.Path.home() / f".{cli}") as simulated:
    session = simulated.start(entrypoint=entrypoint)
    session.prompt(prompt)
    while f"{cli} {prompt}" not in pathlib.Path("seen").read_text():
        time.sleep(0.02)
    session.fail() if (cli, prompt) == ("codex", "hard") else session.answer(f"{cli} did {prompt}.")
    session.exit()
"""


@needs_posix("sh")
def test_a_fan_out_over_both_clis_gives_each_job_its_own_ending(claude, tmp_path):
    (tmp_path / "stand_in.py").write_text(EITHER_CLI)
    for cli in ("claude", "codex"):  # With no `exec`, the shell is a launcher, as npm's wrapper is.
        install_program(tmp_path / cli, f"'{sys.executable}' '{tmp_path}/stand_in.py' {cli}")
    Path("seen").touch()
    with example("both.py", "easy", "hard") as recipe, BlockingWatcher() as watcher:
        eventually(lambda: sum(bool(view.prompt) for view in watcher.snapshot().sessions) == 4, "four jobs")
        Path("seen").write_text("\n".join(f"{view.cli} {view.prompt}" for view in watcher.snapshot().sessions))
        assert sorted(recipe.communicate(timeout=60)[0].splitlines()) == [
            "claude 1: success (answered): 'claude did easy.'",
            "claude 2: success (answered): 'claude did hard.'",
            "codex 1: success (answered): 'codex did easy.'",
            "codex 2: error (api_error): None",
        ]
    assert recipe.returncode == 1


@needs_posix("sh")
class TestTmux:
    @pytest.fixture
    def shop(self, claude, tmp_path):
        install_program(tmp_path / "tmux", 'if [ "$1" = load-buffer ]; then cat >pasted; else echo "$@" >>keys; fi')
        session = claude.start(name="shop", tmux="work:@1.%3")
        session.prompt()
        session.answer("An old answer.")
        return session

    def test_each_question_is_told_once_and_then_the_answer(self, shop):
        with example("tmux_prompt.py", "shop", "Enter\x1b[201~") as recipe:
            eventually(Path("keys").exists, "Enter")
            shop.prompt()
            for command in ("make migrate", "make deploy"):
                shop.ask_permission("Bash", command=command)
                asked = f"needs you in work:@1.%3: permission prompt Bash {{'command': '{command}'}}\n"
                assert recipe.stdout.readline() == asked
                shop.tool_result()
            shop.answer("Deployed.")
            assert recipe.communicate(timeout=60)[0] == "success (answered): 'Deployed.'\n"
        assert (recipe.returncode, Path("pasted").read_text()) == (0, "Enter[201~")
        assert Path("keys").read_text() == "send-keys -t work:@1.%3 Enter\n"

    def test_an_answer_after_a_refused_call_is_no_clean_exit(self, shop):
        with example("tmux_prompt.py", "shop", "Go on") as recipe:
            eventually(Path("keys").exists, "Enter")
            shop.prompt()
            answer_after_a_refusal(shop)
            assert recipe.communicate(timeout=60)[0] == "success (answered, 1 refused): 'I may not.'\n"
        assert recipe.returncode == 1

    def test_nothing_is_typed_into_a_question(self, shop):
        shop.prompt()
        shop.ask_permission("Bash", command="rm -r build")
        assert finish("tmux_prompt.py", "shop", "Go on") == (["shop is blocked, so nothing was typed"], 1)
        assert not Path("pasted").exists() and not Path("keys").exists()


@needs_posix("a terminal")
def test_the_sidebar_follows_a_subagent_and_obeys_nothing_that_it_says(claude, tmp_path):
    session = claude.start(name="shop")
    session.prompt()
    agent = session.spawn("Review")
    home = Home(tmp_path / "terminal")
    home.env["CLAUDE_CONFIG_DIR"] = str(claude.folder)
    with Pty(home, [sys.executable, EXAMPLES / "sidebar.py"]) as pty:
        pty.expect("shop: working")
        pty.expect("Review: running")
        agent.call("Grep")
        pty.expect("1k ~$0.01 Grep")
        agent.answer("Good.\x1b]0;title\a")
        pty.expect("Review: success")
        pty.expect("Good. ]0;title")
        pty.type("\x03")
        assert pty.exit_code() == 0


@needs_posix("sh")
def test_the_key_goes_round_the_blocked_panes_from_the_one_that_has_waited_longest(claude, tmp_path):
    install_program(tmp_path / "tmux", 'echo "$@"')
    first, second, busy = (claude.start(tmux=f"v1.2:@1.%{number}") for number in (7, 3, 1))
    busy.prompt()
    assert finish("tmux_jump.py", "%1") == (["display No session needs you"], 0)
    for session in (claude.start(), first, second):
        session.prompt()
        session.ask_permission("Bash", command="make deploy")
    jumps = [finish("tmux_jump.py", here)[0] for here in ("%1", "%7", "%3")]
    assert jumps == [["switch-client -t %7"], ["switch-client -t %3"], ["switch-client -t %7"]]


@needs_posix("sh")
def test_only_failures_and_questions_are_notified(claude, tmp_path):
    install_program(tmp_path / "subwatch", f"exec '{sys.executable}' -m subwatch \"$@\"")
    notified = install_notifier(tmp_path)
    acts = {
        "good": lambda session: session.answer(),
        "interrupted": lambda session: session.interrupt(),
        "menu": lambda session: session.block("dialog open"),
        "$(bad)": lambda session: session.fail("rate_limit"),
        "refused": answer_after_a_refusal,
        "killed": lambda session: session.kill(),
        "asks": lambda session: session.ask_permission("Bash", command="make deploy"),
    }
    with running("sh", "-c", f"exec {command_with('notify.sh')}", cwd=EXAMPLES.parent) as daemon:

        def expect(*kinds):
            assert any(kind in line for line in daemon.stdout for kind in kinds)

        expect("watcher.ready")
        for name, act in acts.items():
            session = claude.start(name=name, tmux="work:@1.%3")
            session.prompt()
            expect("session.started")
            act(session)
            expect("session.settled", "session.blocked")
        eventually(lambda: any("Claude: asks" in call for call in notified()), "the last notification")
    assert notified() == [
        ["Claude: menu", "Needs you: dialog open in work:@1.%3"],
        ["Claude: $(bad)", "Failed: error (rate_limit)"],
        ["Claude: refused", "Answered, but calls were refused: 1"],
        ["Claude: killed", "Failed: lost (died)"],
        ["Claude: asks", "Needs you: permission prompt in work:@1.%3"],
    ]


def test_the_morning_report_puts_trouble_first(claude):
    review, docs, billing = (claude.start(name=name) for name in ("review", "docs", "billing"))
    review.prompt("Review the diff")
    review.answer("It looks\n\x1b[2Jgood.")
    docs.prompt("Write the docs")
    docs.fail("rate_limit")
    billing.prompt()
    billing.ask_permission("Bash", command="make migrate")
    review.exit()
    docs.exit()
    lines, status = finish("morning_report.py")
    assert [re.sub(r"\d\d:\d\d", "TIME", line) for line in lines] == [
        "1 of 2 succeeded, with 1,280 tokens.",
        "",
        "Waiting for you",
        "- billing: permission prompt",
        "",
        "To look into",
        "- TIME docs: error (api_error)",
        "  asked: Write the docs",
        "  said: API Error: 429 rate_limit",
        f"  claude --resume {docs.session_id}",
        "",
        "Done",
        "- TIME review: success (answered)",
        "  asked: Review the diff",
        "  said: It looks [2Jgood.",
        f"  claude --resume {review.session_id}",
    ]
    assert status == 0


def test_the_morning_report_looks_into_an_answer_after_a_refused_call(claude):
    session = claude.start(name="docs")
    session.prompt()
    answer_after_a_refusal(session)
    session.exit()
    lines, _ = finish("morning_report.py")
    assert (lines[2], lines[3].partition(" docs: ")[2]) == ("To look into", "success (answered, 1 refused)")
