import os
import random
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from subwatch.signals import Signal
from subwatch.system.process import probe
from subwatch.terminal import describe
from tests.systems import skip_on_windows
from tests.terminal.driver import PATIENCE, PROMPT, Pty

skip_on_windows("`wrap`")

CLAUDE = r"printf '\033]0;◐ Fix it\007\033]777;notify;Claude;Allow?\007asking\n'; read answer; exit 3"
NOISE = random.Random(0).randbytes(1 << 20)
PLAIN_BASH = ["bash", "--norc"]


def run(home, command, stdin=b""):
    return subprocess.run(command, input=stdin, capture_output=True, env=home.env, cwd=home.path, timeout=PATIENCE)


def is_stopped(pid):
    return psutil.Process(pid).status() == psutil.STATUS_STOPPED


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_an_agent_in_a_shell_from_prompt_to_exit(home, shell):
    if not shutil.which(shell, path=home.env["PATH"]):
        pytest.skip(f"{shell} is not installed")
    home.install("claude", CLAUDE)
    with Pty(home, home.wrap(*home.shell(shell))) as pty:
        pty.expect(PROMPT)
        at_prompt = pty.published(command=None, last_exit=None)
        assert home.board.with_foreground(at_prompt) == at_prompt

        pty.type("KEY=secret claude --model '100%;secret'\r")
        pty.published(command="claude …", program="Claude Code", signal=Signal("working", "title"))
        asking = pty.until(lambda: [terminal for terminal in home.board.read() if terminal.attention_at])[0]
        assert asking.title == "◐ Fix it"
        assert "secret" not in repr(asking)

        pty.type("y")
        pty.published(command="claude …", attention_at=None)
        pty.type("\r")
        assert "last command failed (exit 3)" in describe(pty.published(last_exit=3), time.time())

        pty.type("exit 7\r")
        assert pty.exit_code() == 7
        assert describe(pty.published(), time.time()) == [f"{shell} … failed (exit 7)"]


def test_the_foreground_names_what_an_unmarked_shell_runs(home):
    home.install("claude", CLAUDE)
    with Pty(home, home.wrap(*PLAIN_BASH)) as pty:
        pty.expect(PROMPT)
        assert home.board.with_foreground(pty.published()).process is None
        pty.type("claude\r")
        listed = home.board.with_foreground(pty.published(title="◐ Fix it", program=None))
        assert (listed.program, listed.signal) == ("Claude Code", Signal("working", "title"))
        pty.type("\r")
        pty.expect(PROMPT)
        pty.type("cat\r")
        assert pty.until(lambda: home.board.with_foreground(pty.published()).process == "cat")


def test_a_focus_report_leaves_the_attention(home):
    with Pty(home, home.wrap("sh", "-c", r"printf '\aasking'; cat")) as pty:
        pty.expect("asking")
        pty.type("\x1b[I")
        pty.expect("^[[I")
        assert pty.published().attention_at


def test_a_large_paste_comes_back_unchanged(home):
    with Pty(home, home.wrap("sh", "-c", "stty raw -echo; printf go; exec cat")) as pty:
        pty.expect("go")
        pty.type(NOISE)
        pty.until(lambda: len(pty.output) >= len(NOISE) + 2)
        assert pty.output == b"go" + NOISE


def test_the_last_of_a_flood_is_not_lost(home):
    with Pty(home, home.wrap("seq", "100000")) as pty:
        assert pty.exit_code() == 0
        assert pty.output == "".join(f"{number}\r\n" for number in range(1, 100001)).encode()


def test_the_window_size_follows(home):
    with Pty(home, home.wrap("sh", "-c", "trap 'stty size' WINCH; stty size; while :; do sleep 0.05; done")) as pty:
        pty.expect("30 100")
        pty.resize(41, 132)
        pty.expect("41 132")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGUSR1])
def test_a_signal_reaches_the_program(home, number):
    script = f"trap 'exit 42' {number:d}; echo waiting; while :; do sleep 0.05; done"
    with Pty(home, home.wrap("sh", "-c", script)) as pty:
        pty.expect("waiting")
        pty.process.send_signal(number)
        assert pty.exit_code() == 42


@pytest.mark.parametrize(
    ("ending", "code", "recorded"),
    [("exit 0", 0, 0), ("exit 130", 130, 130), ("kill -TERM $$", -15, 143), ("kill -KILL $$", -9, 137)],
)
def test_the_wrapper_ends_as_the_program_did_and_restores_the_terminal(home, ending, code, recorded):
    with Pty(home, home.wrap("sh", "-c", f"echo waiting; read line; {ending}")) as pty:
        pty.expect("waiting")
        assert pty.modes() != pty.first_modes
        pty.type("\r")
        assert pty.exit_code() == code
        assert pty.modes() == pty.first_modes
        assert home.board.read()[0].exit_status == recorded


@pytest.mark.parametrize("around", ["{}", "{} | cat", "{} < /dev/null", 'sh -c "{}; true"'])
def test_ctrl_z_fg_and_ctrl_c(home, around):
    home.install("nap", "echo napping; exec sleep 100")
    with Pty(home, PLAIN_BASH) as pty:
        pty.expect(PROMPT)
        pty.type(around.format(home.wrap_line("nap")) + "\r")
        pty.expect("napping")
        terminal = pty.published()
        pty.type("\x1a")
        pty.expect("Stopped")
        pty.until(lambda: is_stopped(terminal.pid) and is_stopped(terminal.child_pid))
        pty.type("fg\r")
        pty.until(lambda: not is_stopped(terminal.child_pid))
        pty.type("\x03")
        pty.published(exit_status=130)


def test_a_background_job_leaves_the_terminal_alone_until_fg(home):
    home.install("ask", 'echo asking; read answer; echo "got $answer"')
    with Pty(home, PLAIN_BASH) as pty:
        pty.expect(PROMPT)
        pty.type(home.wrap_line("ask") + " &\r")
        pty.expect("asking")
        pty.type("echo $((6 * 7))\r")
        pty.expect("42")
        assert not is_stopped(pty.published().pid)
        pty.type("fg\r")
        pty.expect("-- ask")
        pty.type("yes\r")
        pty.expect("got yes")


def test_a_program_at_the_end_of_a_pipe_gets_both_the_pipe_and_the_keys(home):
    home.install("pager", 'cat; read key < /dev/tty; echo "got $key"')
    with Pty(home, ["sh", "-c", "echo piped | " + home.wrap_line("pager")]) as pty:
        pty.expect("piped")
        pty.type("q\r")
        pty.expect("got q")


def test_a_job_with_no_input_leaves_the_terminals_modes_alone(home):
    with Pty(home, ["sh", "-c", home.wrap_line("sh", "-c", "echo up; sleep 100") + " & wait"]) as pty:
        pty.expect("up")
        assert pty.modes() == pty.first_modes


def test_closing_the_terminal_hangs_up_on_the_program(home):
    with Pty(home, home.wrap("sleep", "100")) as pty:
        pty.published()
        pty.hang_up()
        assert pty.exit_code() == -signal.SIGHUP


def test_a_killed_wrapper_leaves_nothing_behind(home):
    with Pty(home, home.wrap("sleep", "100")) as pty:
        child_pid = pty.published().child_pid
        pty.process.kill()
        pty.exit_code()
        pty.until(lambda: probe(child_pid) is None)
        assert (home.board.read(), os.listdir(home.board.folder)) == ([], [])


def test_what_the_program_leaves_running_is_neither_awaited_nor_killed(home):
    home.install("later", "while [ ! -e go ]; do sleep 0.05; done; : > survived")
    with Pty(home, ["sh", "-c", home.wrap_line("sh", "-c", "later &") + "; echo back; sleep 100"]) as pty:
        try:
            pty.expect("back")
        finally:
            (home.path / "go").touch()
        pty.until((home.path / "survived").exists)


def test_pipes_carry_exact_bytes_and_errors_stay_apart(home):
    done = run(home, home.wrap("sh", "-c", "test -t 1 && cat; echo oops >&2"), stdin=NOISE)
    assert (done.returncode, done.stderr) == (0, b"oops\n")
    assert done.stdout == NOISE


def test_a_reader_that_leaves_ends_the_program(home):
    done = run(home, ["sh", "-c", home.wrap_line("yes") + " | head -n 1"])
    assert (done.stdout, done.stderr) == (b"y\n", b"")
    assert home.board.read()[0].exit_status == 128 + signal.SIGPIPE


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_output_that_cannot_be_written_is_a_failure(home):
    done = run(home, ["sh", "-c", home.wrap_line("echo", "lost") + " > /dev/full"])
    assert done.returncode != 0
    assert b"cannot write output: No space left" in done.stderr


def test_a_closed_input_is_an_empty_one(home):
    with Pty(home, ["sh", "-c", home.wrap_line("cat") + " <&-"]) as pty:
        assert (pty.exit_code(), pty.output) == (0, b"")


def test_the_exit_status_survives_a_parent_that_ignores_its_children(home):
    parent = "import os, signal, sys; signal.signal(signal.SIGCHLD, signal.SIG_IGN); "
    parent += "os.execv(sys.argv[1], sys.argv[1:])"
    assert run(home, [sys.executable, "-c", parent, *home.wrap("sh", "-c", "exit 5")]).returncode == 5


def test_other_descriptors_are_inherited(home):
    run(home, ["sh", "-c", home.wrap_line("sh", "-c", "echo kept >&3") + " 3> three"])
    assert (home.path / "three").read_text() == "kept\n"


def test_a_state_folder_that_cannot_be_written_breaks_nothing(home):
    home.state_dir.mkdir()
    (home.state_dir / "terminals").touch()
    done = run(home, home.wrap("echo", "fine"))
    assert (done.returncode, done.stdout, done.stderr) == (0, b"fine\n", b"")


@pytest.mark.parametrize(("program", "code"), [("./missing\x1b[2J", 127), ("./bin", 126)])
def test_a_program_that_cannot_start(home, program, code):
    done = run(home, home.wrap(program))
    assert (done.returncode, home.board.read()) == (code, [])
    assert done.stderr.startswith(b"subwatch: cannot run ./")
    assert b"\x1b" not in done.stderr


CROWDED = """
import os, resource, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
for number in range(3, 1103):
    os.dup2(2, number)
os.execv(sys.argv[1], sys.argv[1:])
"""


def test_more_inherited_descriptors_than_select_takes_all_reach_the_program(home):
    count = "import os; print(sum(map(os.get_inheritable, range(3, 1103))))"
    done = run(home, [sys.executable, "-c", CROWDED, *home.wrap(sys.executable, "-c", count)])
    assert (done.returncode, done.stdout, done.stderr) == (0, b"1100\n", b"")
