"""The recipes of docs/recipes.md, on the real CLI: `make recipes`."""

import glob
import importlib.util
import json
import queue
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from canary.claude.calls import FORBIDDEN, agent, shell
from canary.replies import Fail, Say, cue
from canary.waiting import PATIENCE, comes_true, until
from tests.containers import container_under, install_docker
from tests.recipes import EXAMPLES, command_with, install_notifier
from tests.server import Server


class Recipe:
    """A running example, and what it prints."""

    def __init__(self, sandbox, name, *arguments):
        self.process = sandbox.start(sys.executable, EXAMPLES / name, *arguments)
        self._lines = queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        for line in self.process.stdout:
            self._lines.put(line.rstrip("\n"))
        self._lines.put(None)

    def line(self):
        return self._lines.get(timeout=PATIENCE)

    def finish(self):
        """The lines that are left, and its exit status."""
        return list(iter(self.line, None)), self.process.wait(PATIENCE)


def prompt_files(sandbox, *parts):
    for part in parts:
        (sandbox.project / part).write_text(cue(part))
    return parts


def test_a_fan_out_retries_when_the_limit_lifts(sandbox):
    script = {
        "plain": [agent("helper", background=False), Say("Reviewed.")],
        "limited": [Fail(429, resets_in=8), Say("Written.")],
    }
    box = sandbox(script, subscription=True)
    lines, status = Recipe(box, "orchestrator.py", *prompt_files(box, "plain", "limited")).finish()
    limited, written, reviewed = sorted(lines)
    assert limited.startswith("limited: rate limited until ")
    assert (written, reviewed) == ("limited: success (answered): 'Written.'", "plain: success (answered): 'Reviewed.'")
    assert status == 0
    refused, retried = (sent.time for sent in box.model.sent if sent.part == "limited")
    assert retried >= int(refused) + 8


@pytest.mark.parametrize(
    ("way", "if_killed"), [("folder", "lost (died, unconfirmed)"), ("stream", "unknown: the daemon of job-")]
)
def test_of_two_containers_one_finishes_and_one_is_killed(sandbox, tmp_path, way, if_killed):
    box = sandbox({"spared": [Say("Reviewed.", after="spared")], "killed": [Say("Never.", after="killed")]})
    install_docker(box.root / "bin", inherits=list(box.environment))
    shutil.copy(EXAMPLES / "with_daemon.sh", box.root / "bin")
    server = Server(tmp_path)
    server.start()
    try:
        box.environment["SUBWATCH_PUBLISH"] = server.url
        jobs = {}
        for part in ("spared", "killed"):
            jobs[part] = box.start(sys.executable, EXAMPLES / "container.py", way, "image", stderr=subprocess.PIPE)
            jobs[part].stdin.write(cue(part))
            jobs[part].stdin.close()
        until(lambda: all(map(box.gates.is_reached, jobs)), "both jobs to begin")
        written = f"{box.sockets}/*" if way == "folder" else f"{box.home}/*/.claude"

        def count_prompted():
            """The CLI makes the file a moment before it writes the prompt."""
            transcripts = map(Path, glob.glob(f"{written}/projects/*/*.jsonl"))
            return sum(b'"type":"user"' in transcript.read_bytes() for transcript in transcripts)

        until(lambda: count_prompted() == 2, "both prompts to be written")
        if way == "stream":
            until(lambda: [entry["type"] for entry in server.entries()].count("session.started") == 2, "both daemons")
        container_under(jobs["killed"].pid)[1].kill()
        box.gates.open("spared")
        assert jobs["spared"].stdout.read() == "Reviewed.\n"
        assert jobs["killed"].stderr.read().splitlines()[-1].startswith(if_killed)
    finally:
        server.client.close()
        server.kill()


def test_a_fan_out_stops_a_job_at_its_deadline(sandbox):
    box = sandbox({"slow": [shell("hold never")]})
    recipe = Recipe(box, "orchestrator.py", "--deadline=20", *prompt_files(box, "slow"))
    until(lambda: box.gates.is_reached("never"), "the job to begin")
    assert recipe.finish() == (["slow: out of time", "slow: stopped (exited): None"], 1)
    assert box.records() == []


def test_a_restarted_fan_out_runs_nothing_twice(sandbox):
    box = sandbox({part: [Say(f"Did {part}.", after=part)] for part in ("early", "late")})
    jobs = prompt_files(box, "early", "late")
    first = Recipe(box, "orchestrator.py", *jobs)
    until(lambda: all(map(box.gates.is_reached, jobs)), "both jobs to begin")
    first.process.kill()
    box.gates.open("early")
    until(lambda: len(box.records()) == 1, "one job to exit")

    second = Recipe(box, "orchestrator.py", *jobs)
    assert second.line() == "early: success (answered): 'Did early.'"
    box.gates.open("late")
    assert second.finish() == (["late: success (answered): 'Did late.'"], 0)
    assert box.model.asked == {"early": 1, "late": 1}


@pytest.mark.skipif(not importlib.util.find_spec("claude_agent_sdk"), reason="claude-agent-sdk is not installed")
def test_the_agent_sdk_goes_on_only_after_background_work_and_stops_at_a_failure(sandbox):
    script = {
        "first": [agent("helper"), Say("I started it."), Say("It is migrated.")],
        "helper": [Say("Migrated.", after="helper")],
        "second": [Fail(500)],
    }
    box = sandbox(script)
    recipe = Recipe(box, "agent_sdk.py", cue("first"), cue("second"), cue("third"))
    until(lambda: "I started it." in box.written(), "the first turn to end")
    box.gates.open("helper")
    assert recipe.finish() == (
        [
            "  subagent 'helper': success",
            f"success (answered), {4 * sum(Say('').usage.values())} tokens: 'It is migrated.'",
            "error (api_error), 0 tokens: None",
        ],
        1,
    )
    assert "third" not in box.model.asked


class Pane:
    """The CLI's terminal UI in the sandbox's own tmux, under the name `shop`."""

    def __init__(self, sandbox):
        if not shutil.which("tmux"):
            pytest.skip("tmux is not installed")
        self._sandbox = sandbox
        self._tmux("new-session", "-d", "-x", "100", "-y", "40", "claude --name shop")
        until(lambda: [record.get("status") for record in sandbox.records()] == ["idle"], "the CLI to start")
        until(lambda: "for shortcuts" in self.screen, "the input box")

    def _tmux(self, *arguments):
        return self._sandbox.run("tmux", *arguments, check=True).stdout

    @property
    def screen(self):
        return self._tmux("capture-pane", "-p")

    def allow(self, made):
        """Say yes to the call that makes this file. The CLI drops keys that come just after a dialog opens."""
        until(lambda: made in self.screen and "Do you want to proceed?" in self.screen, "the question")
        for _ in range(10):
            self._tmux("send-keys", "Enter")
            if comes_true((self._sandbox.project / made).exists, 5):
                return


def test_tmux_tells_each_question_once_and_then_the_answer(sandbox):
    calls = [shell(f"touch {name} && chmod 600 {name}") for name in ("one", "two")]
    box = sandbox({"old": [Say("An old answer.")], "main": [*calls, Say("Both are made.")]})
    pane = Pane(box)
    assert Recipe(box, "tmux_prompt.py", "shop", cue("old")).finish() == (["success (answered): 'An old answer.'"], 0)

    recipe = Recipe(box, "tmux_prompt.py", "shop", f"Enter; C-c\n{cue('main')}")
    for call, made in zip(calls, ("one", "two"), strict=True):
        assert recipe.line() == f"needs you in {box.records()[0]['tmux']}: permission prompt Bash {call.input!r}"
        refused = box.run(sys.executable, EXAMPLES / "tmux_prompt.py", "shop", "Another prompt")
        assert (refused.returncode, refused.stderr) == (1, "shop is blocked, so nothing was typed\n")
        pane.allow(made)
    assert recipe.finish() == (["success (answered): 'Both are made.'"], 0)
    assert json.dumps(f"Enter; C-c\n{cue('main')}") in box.written()


def test_the_sidebar_shows_a_subagents_question_and_the_key_jumps_to_it(sandbox):
    box = sandbox({"main": [agent("helper", background=False)], "helper": [FORBIDDEN]})
    pane = Pane(box)

    def tmux(*arguments):
        return box.run("tmux", *arguments, check=True).stdout

    def as_on_the_page(word):
        box.run("sh", "-c", command_with(word), cwd=EXAMPLES.parent, check=True)

    as_on_the_page("sidebar.py")
    as_on_the_page("tmux_jump.py")
    Recipe(box, "tmux_prompt.py", "shop", cue("main"))
    until(lambda: "Do you want to proceed?" in pane.screen, "the question")
    # The CLI writes its status at once, and the subagent's call a moment later.
    both = re.compile(r"shop: blocked\n.*\n  helper: running\n +\d+k .*Bash")
    until(lambda: both.search(tmux("capture-pane", "-p", "-t", "%1")), "the sidebar to show it")

    # A second server stands in for the person's terminal, so that keys reach a client of the first.
    tmux("new-session", "-d", "-s", "elsewhere")
    tmux("-L", "person", "new-session", "-d", "env -u TMUX tmux attach -t elsewhere")
    until(lambda: tmux("list-clients", "-F", "#{session_name}") == "elsewhere\n", "a client")
    tmux("-L", "person", "send-keys", "C-b", "a")
    until(lambda: tmux("list-clients", "-F", "#{pane_id}") == "%0\n", "the jump")


def test_a_failure_and_a_question_are_notified(sandbox):
    box = sandbox({"good": [Say("Done.")], "bad": [Fail(429)], "asks": [FORBIDDEN]})
    notified = install_notifier(box.root / "bin")
    daemon = box.start("sh", "-c", command_with("notify.sh"), cwd=EXAMPLES.parent)
    assert "watcher.ready" in daemon.stdout.readline()
    for part in ("good", "bad"):
        box.print(cue(part), "--name", part).exit()
    box.terminal("--name", "asks").prompt(cue("asks"))
    assert comes_true(lambda: len(notified()) == 2)
    assert notified() == [
        ["Claude: bad", "Failed: error (rate_limit)"],
        ["Claude: asks", "Needs you: permission prompt"],
    ]


def test_the_morning_report_needs_no_daemon(sandbox):
    box = sandbox({"good": [Say("Merged.")], "bad": [Fail(429)]})
    for part in ("good", "bad"):
        box.print(cue(part), "--name", part).exit()
    lines, status = Recipe(box, "morning_report.py").finish()
    summary, failed, done = "\n".join(lines).split("\n\n")
    assert (summary, status) == (f"1 of 2 succeeded, with {sum(Say('').usage.values())} tokens.", 0)
    assert f"bad: error (api_error)\n  asked: {cue('bad')}\n  said: API Error: " in failed
    assert f"good: success (answered)\n  asked: {cue('good')}\n  said: Merged." in done


def test_a_daemon_that_is_stopped_as_soon_as_the_cli_exits_has_delivered_its_ending(sandbox):
    box = sandbox({"good": [Say("Merged.")]})
    daemon = box.start("sh", "-c", "exec subwatch run --on session.settled --exec 'cat >>endings'", cwd=box.project)
    assert "watcher.ready" in daemon.stdout.readline()
    box.run("claude", "-p", cue("good"), check=True)
    daemon.terminate()
    assert daemon.wait(PATIENCE) == 0
    ending = json.loads((box.project / "endings").read_text())
    assert (ending["outcome"], ending["confirmed"], ending["result"]) == ("success", True, "Merged.")
