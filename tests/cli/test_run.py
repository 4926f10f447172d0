import contextlib
import json
import os
import shutil
import signal
import sys

import pytest

from tests.rig import eventually
from tests.systems import WINDOWS, needs_posix


@needs_posix("signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_it_prints_json_lines_logs_to_stderr_and_stops_cleanly(program, name):
    daemon = program.daemon()
    program.working().spawn().answer("Done \u2028 é.")
    assert daemon.expect("subagent.completed")[0]["result"] == "Done \u2028 é."
    daemon.process.send_signal(getattr(signal, name))
    assert daemon.process.wait(30) == 0
    log = daemon.process.stderr.read()
    assert "level=info event=stopped" in log
    assert "Traceback" not in log
    assert program.journal() == daemon.events


@needs_posix("polling a pipe")
def test_it_stops_cleanly_when_its_reader_leaves_even_at_rest(program):
    process = program.start("run")
    process.stdout.readline()
    process.stdout.close()
    assert process.wait(30) == 0
    assert "Error" not in process.stderr.read()


def test_a_reader_that_stalls_holds_nothing_up_and_loses_nothing(program):
    process = program.start("run")
    process.stdout.readline()
    session = program.working()
    for number in range(8):
        session.spawn().answer(str(number) * 100_000)
    eventually(lambda: len(program.journal("--type", "*.completed")) == 8)
    stored = program.journal("--since", 1)
    assert [json.loads(process.stdout.readline()) for _ in stored] == stored


@needs_posix("signals")
def test_it_stops_though_its_reader_is_stalled(program):
    process = program.start("run")
    process.stdout.readline()
    program.working().spawn().answer("x" * 1_000_000)
    eventually(lambda: program.journal("--type", "*.completed"))
    process.terminate()
    assert process.wait(30) == 0


@needs_posix("a pseudo-terminal")
def test_on_a_terminal_it_prints_words_and_no_escape_of_a_results(program):
    ours, theirs = os.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        program.start("run", stdout=terminal, env=os.environ | {"NO_COLOR": "1", "TERM": "dumb"})
        assert b"watching" in screen.readline()
        program.working(name="shop").spawn("Review").answer("[red]Fine\x1b]0;owned\x07")
        line = next(line for line in screen if b"success" in line).decode()
    assert "shop" in line
    assert "Review: success after" in line
    assert "[red]Fine" in line
    assert "\x1b" not in line


@needs_posix("signals")
def test_stopped_for_a_while_it_makes_up_for_it(program):
    daemon = program.daemon()
    session = program.working()
    agent = session.spawn()
    agent.answer("Draft.", receipt=False)
    daemon.expect("subagent.started")
    daemon.process.send_signal(signal.SIGSTOP)
    agent.send_back()
    agent.answer("Done.")
    session.answer("Noted.")
    session.exit()
    short = program.working()
    short.answer("Short.")
    short.exit()
    daemon.process.send_signal(signal.SIGCONT)
    daemon.expect("session.ended", 2)
    assert sorted(event["result"] for event in daemon.events if "result" in event) == ["Done.", "Noted.", "Short."]


def test_after_sigkill_it_catches_up(program):
    daemon = program.daemon()
    agent = program.working().spawn()
    daemon.expect("subagent.started")
    daemon.close()
    agent.answer("Done.")
    assert program.daemon().expect("subagent.completed")[0]["caught_up"]
    assert [event["type"] for event in program.journal("--type", "subagent.*")] == [
        "subagent.started",
        "subagent.completed",
    ]


def test_a_second_daemon_is_refused_with_the_firsts_pid(program):
    first, second = program.daemon(), program.call("run")
    assert second.returncode == 1
    assert f"pid {first.process.pid}" in second.stderr


@pytest.mark.parametrize("with_terminals", [False, True])
@needs_posix("deleting an open database")
def test_it_stops_when_its_state_folder_is_deleted_so_that_no_two_run(program, with_terminals):
    if with_terminals:
        (program.state / "terminals").mkdir(parents=True)
    first = program.daemon()
    shutil.rmtree(program.state, ignore_errors=True)  # The daemon removes some files itself as it stops.
    assert first.process.wait(30) == 1
    assert "deleted or replaced" in first.process.stderr.read()


@needs_posix("moving an open database")
def test_it_stops_when_its_state_folder_is_moved(program):
    first = program.daemon()
    assert not (program.state / "terminals").exists()  # That would be watched instead, and hears of no move.
    program.state.rename(program.state.with_name("moved"))
    assert first.process.wait(30) == 1


def test_a_flood_of_events_does_not_end_it_and_all_are_printed(program):
    program.daemon().close()
    session = program.working()
    for number in range(30):
        session.spawn().answer(str(number))
    # Any subscriber that does not read from the journal now falls behind at once.
    code = "import subwatch.watcher, subwatch.cli; subwatch.results.subscription.BACKLOG *= 0; subwatch.cli.main()"
    argv = program.argv
    program.argv = lambda *arguments: [sys.executable, "-c", code, *argv(*arguments)[3:]]
    daemon = program.daemon()
    assert {event["result"] for event in daemon.expect("subagent.completed", 30)} == set(map(str, range(30)))
    for count in (31, 32):
        session.spawn().answer("It goes on.")
        daemon.expect("subagent.completed", count)


def full_pipe():
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writer, b"\n")
    os.set_blocking(writer, True)
    return open(reader, "rb"), open(writer, "wb")


@needs_posix("signals")
def test_a_log_that_nobody_reads_holds_up_neither_events_nor_a_stop(program):
    reader, writer = full_pipe()
    with reader, writer:
        daemon = program.daemon(stderr=writer)
        program.working().spawn().answer("Done.")
        daemon.expect("subagent.completed")
        daemon.process.terminate()
        assert daemon.process.wait(30) == 0


@needs_posix("non-blocking pipes")
def test_a_standard_output_that_was_left_non_blocking_loses_nothing(program):
    reader, writer = full_pipe()
    os.set_blocking(writer.fileno(), False)
    with reader:
        with writer:
            program.start("run", stdout=writer)
        eventually(program.journal)
        assert json.loads(next(line for line in reader if line.strip()))["type"] == "watcher.ready"


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_standard_output_that_cannot_be_written_is_said(program):
    with open("/dev/full", "w") as full:
        process = program.start("run", stdout=full)
    assert process.wait(30) == 1
    assert "cannot write to standard output: No space" in process.stderr.read()


@needs_posix("locales")
def test_a_locale_that_cannot_spell_a_description_stops_nothing(program, monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    program.daemon("--exec", 'printf %s "$SUBWATCH_DESCRIPTION" >part; mv part description')
    session = program.working(name="caf\xe9 \u2014 shop")
    agent = session.spawn("Read \u2014 then fix")
    listed = program.call("list")
    assert (listed.returncode, "Read ? then fix" in listed.stdout) == (0, True), listed.stderr
    agent.answer("Done \u2014 all.")
    for command in ("wait", "explain"):
        assert (done := program.call(command, agent.agent_id)).returncode == 0, done.stderr
    eventually((program.scratch / "description").exists)
    assert (program.scratch / "description").read_text("utf-8") == "Read \u2014 then fix"


def test_every_command_expands_a_tilde(program, monkeypatch):
    monkeypatch.setenv("USERPROFILE" if WINDOWS else "HOME", str(program.scratch))
    program.working()
    program.folder, program.state = "~/claude", "~/state"
    daemon = program.daemon()
    daemon.expect("session.started")
    assert program.journal("--type", "session.started") == daemon.of("session.started")
    assert f"pid {daemon.process.pid}" in (done := program.call("doctor")).stdout
    assert (done.returncode, (program.scratch / "~").exists()) == (0, False)


@needs_posix("resource limits")
def test_when_the_journal_cannot_grow_it_says_so_and_a_later_start_catches_up(program):
    import resource

    daemon = program.daemon(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000)))
    program.working().spawn().answer("x" * 1_000_000)
    assert daemon.process.wait(30) == 1
    assert "cannot write the journal" in daemon.process.stderr.read()
    assert not daemon.of("subagent.completed")
    assert len(program.daemon().expect("subagent.completed")[0]["result"]) == 1_000_000


def test_a_state_folder_that_cannot_be_made_is_named(program):
    (program.scratch / "file").touch()
    done = program.call("run", "--state-dir", program.scratch / "file/state")
    assert (done.returncode, done.stdout) == (1, "")
    assert os.path.join("file", "state") in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "arguments",
    [["--on", "session.*"], ["--exec", "true", "--on", "subagent.done"], ["--outcome", "fine"], ["--exec", " "]],
)
def test_wrong_usage_is_refused(program, arguments):
    assert program.call("run", *arguments).returncode == 2


def test_it_stops_cleanly_at_the_next_event_after_its_reader_has_left(program):
    process = program.start("run")
    process.stdout.readline()
    process.stdout.close()
    program.working()
    assert process.wait(30) == 0
    assert "Error" not in process.stderr.read()


@pytest.mark.skipif(not WINDOWS, reason="elsewhere it works")
def test_on_windows_wrap_says_what_it_needs(program):
    done = program.call("wrap", "--", "cmd")
    assert (done.returncode, "needs a POSIX terminal" in done.stderr) == (1, True)
