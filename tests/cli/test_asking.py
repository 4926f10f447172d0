"""`wait`, `mark`, `list`, `explain` and `demo`."""

import asyncio
import json
import os
import re

import pytest
from click.testing import CliRunner
from rich.cells import cell_len

from subwatch import BlockingWatcher, Journal
from subwatch.cli import main
from subwatch.cli.listing import lines
from tests.rig import edit_json
from tests.systems import WINDOWS, needs_posix, spelt
from tests.terminal.driver import Home, Pty


def results(output):
    return [json.loads(line).get("result") for line in output.splitlines()]


class TestWait:
    @pytest.mark.parametrize(
        ("end", "status"),
        [
            (lambda session, agent: agent.answer("Done."), 0),
            (lambda session, agent: agent.fail(), 1),
            (lambda session, agent: session.kill(), 1),
            (lambda session, agent: (agent.answer("Done.", receipt=False), session.kill()), 3),
            (lambda session, agent: session.block(), 4),
        ],
        ids=["success", "error", "lost", "unconfirmed", "blocked"],
    )
    def test_the_exit_status_says_how_it_ended(self, program, end, status):
        session = program.working()
        agent = session.spawn()
        waiting = program.start("wait", agent.agent_id, "--blocked")
        end(session, agent)
        assert waiting.wait(30) == status
        assert json.loads(waiting.stdout.read())["session_id"] == session.session_id
        assert not program.state.exists()

    def test_each_event_is_printed_as_it_comes_and_any_returns_at_the_first(self, program):
        session = program.working()
        slow, quick = session.spawn(), session.spawn()
        quick.answer("Quick.")
        both = program.start("wait", slow.agent_id, quick.agent_id)
        assert results(both.stdout.readline()) == ["Quick."]
        assert results(program.call("wait", "--any", slow.agent_id, quick.agent_id).stdout) == ["Quick."]
        slow.answer("Slow.")
        assert (results(both.stdout.read()), both.wait(30)) == (["Slow."], 0)

    def test_a_timeout_says_how_each_target_stands(self, program):
        session = program.working()
        session.answer("Done.")
        done = program.call("wait", session.session_id, "nobody", "--timeout", 0)
        assert (done.returncode, results(done.stdout)) == (124, ["Done."])
        assert f"{session.session_id}: finished" in done.stderr
        assert "nobody: never seen" in done.stderr

    def test_a_mark_is_good_in_another_process(self, program):
        session = program.working()
        session.answer("First.")
        mark = program.call("mark").stdout.strip()
        assert program.call("wait", session.session_id, "--after", mark, "--timeout", 0).returncode == 124
        session.prompt()
        session.answer("Second.")
        assert results(program.call("wait", session.session_id, "--after", mark).stdout) == ["Second."]

    def test_a_hosts_key_is_read_from_its_journal(self, program):
        session = program.working()
        with Journal(program.state) as journal, BlockingWatcher(program.folder, journal=journal) as watcher:
            watcher.track("job", pid=session.pid)
            watcher.snapshot()
        session.answer("Done.")
        session.exit()
        event = json.loads(program.call("wait", "job").stdout)
        assert (event["key"], event["result"]) == ("job", "Done.")

    @pytest.mark.parametrize(
        "arguments", [[], [""], ["a", "--after", "now"], ["a", "--timeout", "-1"], ["a", "--timeout", "nan"], ["twin"]]
    )
    def test_wrong_usage_is_refused(self, program, arguments):
        for _ in range(2):
            program.working(name="twin")
        assert program.call("wait", *arguments).returncode == 2


class TestList:
    def test_it_says_when_nothing_is_running(self, program):
        assert program.call("list").stdout == "Nothing is running.\n"

    def test_it_shows_each_session_and_its_tree(self, program):
        session = program.working(name="shop", cwd=os.environ["HOME"] + "/shop")
        session.spawn("Review").spawn("Search").call("Grep")
        session.spawn("Docs").fail()
        session.block()
        rows = [line.split() for line in program.call("list").stdout.splitlines()]
        assert rows[0][:3] + rows[0][4:8] == [
            "shop",
            "claude",
            "blocked",
            "(permission",
            "prompt)",
            "~/shop",
            session.session_id[:8],
        ]
        assert [rows[2][:3], rows[3][:5]] == [
            ["├─", "Review", "running"],
            ["│", "└─", "Search", "running", "Grep"],
        ]
        assert "Grep" in rows[1]
        assert rows[4][:3] == ["└─", "Docs", "error"]
        assert json.loads(program.call("list", "--json").stdout)["sessions"][0]["subagents"][1]["state"] == "error"

    def test_it_has_the_question_that_was_asked_just_before_it_looked(self, program):
        session = program.working()
        session.call("Grep")
        session.block()
        with BlockingWatcher(program.folder) as watcher:
            assert [call.tool for call in watcher.snapshot().sessions[0].calls] == ["Grep"]

    def test_it_says_how_sessions_stand_that_came_to_rest_before_it_looked(self, program):
        program.working(name="fine").answer()
        program.working(name="halted").halt()
        held = program.working(name="held", entrypoint="sdk-py")
        held.start_shell("make")
        held.answer()
        shown = program.call("list").stdout
        assert re.search(r"^halted .* last turn: stopped \(by a hook\) ", shown, re.M)
        assert re.search(r'^held  claude  background .*\n  waiting for shell "make"', shown, re.M)
        assert re.search(r"^fine .* last turn: success ", shown, re.M)
        assert "verdict     stopped (by a hook)" in program.call("explain", "halted").stdout

    @pytest.mark.parametrize("width", [40, 60, 80, 200])
    async def test_it_fits_and_prints_text_as_text(self, rig, width):
        odd = "[bold]日本語\x1b[2J\n\u202e" + "long" * 40
        session = await rig.working(name=odd, cwd="/" + (odd[:60] if WINDOWS else odd))  # Its paths are short.
        session.spawn(odd).spawn(odd).call(odd)
        shown = [line.plain for line in lines(await rig.watcher.snapshot(), width)]
        assert all(line.isprintable() and "[bold]" in line and cell_len(line) <= width for line in shown)

    @pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
    @needs_posix("colours in a pipe")
    def test_it_honours_no_color(self, program, variables, coloured):
        program.working()
        inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
        shown = program.call("list", env=inherited | {"FORCE_COLOR": "1", "TERM": "xterm"} | variables).stdout
        assert ("\x1b[36m" in shown) == coloured

    def test_watch_fits_a_terminal_and_keeps_a_warning_in_sight(self, program, tmp_path):
        session = program.working(name="shop")
        for _ in range(4):
            session.spawn().answer("Done.")
        with Pty(Home(tmp_path / "home"), program.argv("list", "--watch")) as pty:
            pty.resize(4, 100)
            pty.expect("2 rows hidden: 2 finished subagents")
            edit_json(session.record, status="pondering")
            pty.expect("warning: ")
            pty.expect("3 rows hidden: 3 finished subagents")
            pty.type("\x03")
            assert pty.exit_code() == 130
            assert b"pondering" in pty.output.rpartition(b"\x1b[?1049l")[2]  # After the screen is given back.

    def test_watch_prints_again_when_something_changes(self, program):
        watching = program.start("list", "--watch", "--json")
        assert json.loads(watching.stdout.readline())["sessions"] == []
        session = program.working()
        assert next(s for line in watching.stdout for s in json.loads(line)["sessions"])["pid"] == session.pid

    def test_watch_prints_as_a_subagent_works_though_no_event_is_sent(self, program):
        agent = program.working().spawn("Tests")
        watching = program.start("list", "--watch", env=os.environ | {"COLUMNS": "120"})
        assert any("Tests" in line for line in watching.stdout)
        for command in ("make lint", "make test"):
            agent.call("Bash", command=command)
            assert any(f"Bash {command}" in line for line in watching.stdout)
            agent.tool_result()


def test_explain_names_the_rule_the_file_and_the_line(program):
    agent = program.working().spawn()
    agent.answer("Done.", receipt=False)
    shown = program.call("explain", agent.agent_id).stdout
    assert all(words in shown for words in ("none yet", "answer-alone", "stop hook", f"{spelt(agent.transcript)}:2"))
    agent.finish()
    assert json.loads(program.call("explain", agent.agent_id, "--json").stdout)["outcome"] == "success"
    unknown = program.call("explain", "nobody")
    assert (unknown.returncode, "never seen" in unknown.stderr) == (1, True)


def test_the_demo_shows_each_kind_of_ending(monkeypatch):
    sleep = asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: sleep(seconds / 20))
    shown = CliRunner().invoke(main, ["demo"]).output
    for words in (
        "Review: success",
        "Write docs: error (rate_limit)",
        "Run tests: success",
        "Migrate: lost",
        "/root/audit: stopped",
        "settled: lost (CLI died)",
        "settled: stopped (by a hook)",
        'waiting for shell "npm run build"',
        "Bash ./manage.py migrate",
        "4 endings in 4 sessions: 1 success, 2 stopped, 1 lost",
    ):
        assert words in shown
