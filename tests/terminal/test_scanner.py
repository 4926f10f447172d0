import tracemalloc

import pytest

from subwatch.signals import Signal
from subwatch.terminal import Scanner
from subwatch.terminal.payloads import MAX_REPORTS
from subwatch.terminal.scanner import STEADY_AFTER


def osc(*payloads):
    return "".join(f"\x1b]{payload}\a" for payload in payloads)


def through_tmux(sequence):
    return "\x1bPtmux;" + sequence.replace("\x1b", "\x1b\x1b") + "\x1b\\"


@pytest.fixture(params=["whole", "byte by byte"])
def scan(request, clock):
    """Feed text to the given scanner, or to a new one for the given program."""

    def scan(text, scanner="bash"):
        scanner = Scanner([scanner], clock=clock) if isinstance(scanner, str) else scanner
        data = text.encode()
        for chunk in [data] if request.param == "whole" else [bytes([byte]) for byte in data]:
            scanner.feed(chunk)
        return scanner

    return scan


@pytest.mark.parametrize(
    ("output", "title"),
    [
        ("\x1b]0;one\a", "one"),
        ("\x1b]2;a;b\x1b\\", "a;b"),
        (osc("0;✳ holds 0x9C"), "✳ holds 0x9C"),
        (osc("1;icon name"), None),
        (osc("0;one", "0;"), None),
        (osc("0;one", "0"), "one"),
        (osc("0;a\x01\x9b\u202eb\nc"), "ab c"),
        (osc("0;" + "é" * 5000), "é" * 80),
        ("\x1b]0;cut short\x1b[0m", None),
        ("\x1b]0;cancelled\x18\x1b\\", None),
        ("\x1b]0;cut short" + osc("0;next"), "next"),
        (through_tmux("\x1b]0;wrapped\a"), "wrapped"),
        (through_tmux("\x1b]0;wrapped\x1b\\"), "wrapped"),
        (through_tmux(through_tmux("\x1b]0;twice\x1b\\")), "twice"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_title(scan, output, title):
    scanner = scan(output)
    assert (scanner.title, scanner.attention_at) == (title, None)


@pytest.mark.parametrize(
    ("program", "title", "status"),
    [
        ("claude", "⠂ Task", "working"),
        ("claude", "◓ Task", "working"),
        ("claude", "✳ Task", "idle"),
        ("claude", "Task about ◐", None),
        ("codex", "⠹ shop", "working"),
        ("codex", "[ ! ] Action Required", "blocked"),
        ("codex", "shop", "idle"),
        ("codex", "", None),
        ("gemini", "✦ Working", "working"),
        ("gemini", "⏲ Working", "working"),
        ("gemini", "✋ Action Required", "blocked"),
        ("gemini", "◇ Ready", "idle"),
        ("qwen", "◐ Task", "working"),
        ("qwen", "✳ Task", "blocked"),
        ("qwen", "◐\ufe0e Qwen - shop", "working"),
        ("qwen", "Qwen - shop", "idle"),
        ("vim", "✳ Task", None),
    ],
)
def test_a_title_is_read_by_its_programs_rules(scan, program, title, status):
    assert scan(osc(f"0;{title}"), program).signal == (status and Signal(status, "title"))


@pytest.mark.parametrize(
    ("report", "status"),
    [("4;3;", "working"), ("4;1;50", "working"), ("4;0;", "idle"), ("4", "idle"), ("4;2;50", None)],
)
def test_progress(scan, report, status):
    scanner = scan(osc("9;4;3", f"9;{report}"))
    assert (scanner.signal, scanner.attention_at) == (status and Signal(status, "progress"), None)


@pytest.mark.parametrize(
    ("report", "signal"),
    [
        ("state=working:app=x", Signal("working", "stated")),
        ("state=working:kind=auth", Signal("working", "stated")),
        ("kind=permission:msg=c2VjcmV0:state=blocked", Signal("blocked", "stated", "permission")),
        ("state=blocked:kind=any text at all", Signal("blocked", "stated")),
        ("state=done", Signal("idle", "stated")),
        ("state=error", Signal("idle", "stated", "error")),
        ("state=error:id=a", Signal("idle", "stated")),
        ("state=dreaming", None),
        ("?", None),
    ],
)
def test_program_status(scan, report, signal):
    assert scan(osc(f"7501;{report}")).signal == signal


def test_a_stated_error_shows_beside_idle_subagents_until_the_next_turn(scan):
    scanner = scan(osc("7501;state=done:id=a", "7501;state=error"))
    assert scanner.signal == Signal("idle", "stated", "error")
    assert scan(osc("7501;state=working", "7501;state=done"), scanner).signal == Signal("idle", "stated")


def test_subagents_have_entries_that_are_cleared_as_a_tree(scan):
    scanner = scan(osc("7501;state=idle", *(f"7501;state=working:id={name}" for name in ("a", "a/b", "ab"))))
    assert scanner.signal.status == "working"
    assert set(scan(osc("7501;state=clear:id=a"), scanner).reports) == {"", "ab"}
    assert scan(osc("7501;state=clear"), scanner).signal is None


def test_too_many_entries_push_out_the_oldest_but_never_the_programs_own(scan):
    scanner = scan(osc("7501;state=blocked", *(f"7501;state=done:id={n}" for n in range(MAX_REPORTS))))
    assert list(scanner.reports) == ["", *map(str, range(1, MAX_REPORTS))]


def test_each_source_outranks_the_last(scan, clock):
    scanner = scan("", "claude")
    scanner.guess("blocked")
    clock.time += STEADY_AFTER
    assert scanner.signal == Signal("blocked", "guess")
    assert scan(osc("9;4;3"), scanner).signal == Signal("working", "progress")
    assert scan(osc("0;✳ Task"), scanner).signal == Signal("idle", "title")
    assert scan(osc("7501;state=blocked", "0;✳ Task", "9;4;0"), scanner).signal == Signal("blocked", "stated")


def test_a_guess_counts_only_once_it_has_held(clock):
    scanner = Scanner(clock=clock)
    scanner.guess("working")
    clock.time += STEADY_AFTER / 2
    scanner.guess("working")
    assert (scanner.signal, scanner.steady_in) == (None, STEADY_AFTER / 2)
    clock.time += STEADY_AFTER / 2
    assert (scanner.signal.status, scanner.steady_in) == ("working", None)

    for flicker in ("idle", "blocked", "unknown"):
        scanner.guess(flicker)
        clock.time += STEADY_AFTER / 2
        assert scanner.signal.status == "working"
    clock.time += STEADY_AFTER / 2
    assert scanner.signal is None


def test_listeners_hear_each_change_of_status_and_nothing_else(scan, clock):
    scanner, heard = scan("", "claude"), []
    stop = scanner.listen(lambda: heard.append((scanner.signal.status, scanner.steady_in)))
    scan(osc("0;◐ Task", "0;◑ Task", "0;✳ Task", "0;◐ Task"), scanner)
    clock.time += 5
    scan("text\a", scanner)
    scanner.guess("idle")
    stop()
    stop()
    scan(osc("0;✳ Task"), scanner)
    assert heard == [("working", None), ("idle", None), ("working", None), ("working", STEADY_AFTER)]
    assert scanner.output_at == clock.wall()


@pytest.mark.parametrize(
    "output",
    [
        "\a",
        "\a" + osc("0;title"),
        osc("0;title") + "\a",
        osc("9;Done"),
        osc("9;42 tests passed"),
        osc("777;notify;Title;Body"),
        "\x1b]99;i=1:p=body;Done\x1b\\",
        through_tmux(osc("9;Done")),
        through_tmux("\a"),
    ],
)
def test_attention_lasts_until_someone_types(scan, clock, output):
    scanner = scan(output)
    clock.time += 5
    assert scan(output, scanner).attention_at == 1000
    scanner.typed()
    assert scanner.attention_at is None


@pytest.mark.parametrize(
    "output",
    [
        osc("4;1;rgb:ff/00/00"),
        osc("9;9;/home/me"),
        osc("99;i=1:p=?;"),
        osc("99;i=1:p=close;"),
        osc("777;precmd"),
        osc("52;c;" + "A" * 6000),
        "\x1b_private\a",
        osc("133;A") + "\a",
        "\a" + osc("133;D;0"),
    ],
    ids=lambda output: ascii(output)[:30],
)
def test_what_is_no_call_for_attention(scan, output):
    assert scan(output).attention_at is None


@pytest.mark.parametrize("keys", [b"y", b"\x1b", b"\x1b[A", b"\x1b[13u", b"\x1b[<0;5;5M", b"\x1b[Iy"])
def test_keys_and_clicks_are_typing(scan, keys):
    scanner = scan("\a")
    scanner.typed(keys)
    assert scanner.attention_at is None


@pytest.mark.parametrize(
    "reply",
    [
        b"\x1b[I\x1b[O",
        b"\x1b[12;40R",
        b"\x1b[?62;22c",
        b"\x1b[?2026;2$y",
        b"\x1b[<35;10;5M",
        b"\x1b[<64;10;5M",
        b"\x1b[MC!!",
        b"\x1b]11;rgb:0000/0000/0000\x1b\\",
        b"\x1bP>|tmux 3.3a\x1b\\",
    ],
)
def test_a_terminals_own_replies_are_not_typing(scan, reply):
    scanner = scan("\a")
    scanner.typed(reply)
    assert scanner.attention_at is not None


@pytest.mark.parametrize(
    ("output", "fullscreen"),
    [
        ("\x1b[?1049h", True),
        ("\x1b[?25;47;1h", True),
        ("\x1b[?1049h\x1b[?1049l", False),
        ("\x1b[?1047h\x1bc", False),
        ("\x1b[?147h\x1b[?25h", False),
    ],
)
def test_alternate_screen(scan, output, fullscreen):
    assert scan(output).fullscreen is fullscreen


def test_marks_follow_a_shell_through_a_command(scan, clock):
    scanner = scan(osc("133;D;0", "133;A"))
    assert (scanner.command, scanner.last_exit, scanner.signal.status) == (None, None, "idle")

    scan(osc("133;C;cmdline_url=codex%20resume", "0;⠹ shop"), scanner)
    assert (scanner.command, scanner.program, scanner.signal.status) == ("codex resume", "Codex", "working")

    clock.time += 5
    scan(osc("133;D;2;aid=1", "133;A"), scanner)
    clock.time += 5
    scan(osc("133;D;0", "133;A"), scanner)  # An empty line.
    assert (scanner.command, scanner.program, scanner.last_exit, scanner.since) == (None, None, 2, 1005)

    scan(osc("133;C"), scanner)
    assert (scanner.command, scanner.last_exit, scanner.signal) == ("", None, None)


@pytest.mark.parametrize("status", ["", ";", ";x", ";²", ";" + "9" * 30])
def test_a_mark_without_a_good_status_still_ends_the_command(scan, status):
    scanner = scan(osc("133;C", f"133;D{status}"))
    assert (scanner.command, scanner.last_exit) == (None, None)


@pytest.mark.parametrize("before", ["133;C", "133;A"])
@pytest.mark.parametrize("mark", ["133;C", "133;A"])
def test_a_new_command_or_prompt_resets_the_rest(scan, before, mark):
    scanner = scan(osc(before, "0;title", "9;4;3", "7501;state=blocked") + "\a\x1b[?1049h")
    scanner.guess("working")
    scan(osc(mark), scanner)
    assert (scanner.title, scanner.progress, scanner.attention_at, scanner.steady_in) == (None,) * 4
    assert (scanner.reports, scanner.fullscreen) == ({}, False)


def test_an_agents_own_marks_do_not_put_it_at_a_prompt(scan):
    assert scan(osc("0;◐ Task", "133;A"), "claude").signal.status == "working"


@pytest.mark.parametrize(
    ("line", "command", "program"),
    [
        ("npm test", "npm test", None),
        ("TOKEN=abc npm run deploy --key=xyz", "npm run deploy …", None),
        ("mysql -psecret", "mysql …", None),
        ("curl me:secret@host", "curl …", None),
        ("login 0123456789abcdef0123456789abcdef", "login …", None),
        ("/opt/bin/claude 'my private plan'", "claude …", "Claude Code"),
        ("claude 'cut short", "claude", "Claude Code"),
        ("cd 'my shop' && codex%3Bls", "codex …", "Codex"),
        ("npx -y @google/gemini-cli@latest", "npx …", "Gemini CLI"),
        ("env KEY=a/b python3.12 -m aider", "env …", "Aider"),
        ("man claude", "man claude", None),
        ("TOKEN=abc", "", None),
        ("ls%1b[2J", "ls[2J", None),
        ("x" * 100, "x" * 40, None),
    ],
)
def test_a_command_is_named_without_its_secrets(scan, line, command, program):
    scanner = scan(osc(f"133;C;cmdline_url={line}"))
    assert (scanner.command, scanner.program) == (command, program)


def test_a_command_given_as_one_string_is_refused():
    with pytest.raises(TypeError, match=r"\['claude'\]"):
        Scanner("claude")


@pytest.mark.parametrize("opening", [b"\x1b]0;", b"\x1bP", b"\x1b[?"])
def test_an_endless_sequence_costs_bounded_memory(opening):
    scanner = Scanner()
    tracemalloc.start()
    for chunk in [opening, *[b"1" * 10_000] * 200]:
        scanner.feed(chunk)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000
