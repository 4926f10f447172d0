"""How fast the scanner reads a terminal's output."""

import random
import time

from benchmarks.harness import Row
from subwatch.terminal import Scanner

_READ = 4096
"""The most that one read of a PTY returns on Linux."""
_WORDS = ("the", "session", "returns", "tests/test_orders.py", "PASSED", "│", "✓", "def", "value", "0.42s")


def _frame(chance: random.Random) -> str:
    """An agent CLI redraws its screen, with a colour change every few words, and animates its title."""
    rows = (
        f"\x1b[{row};1H\x1b[2K"
        + "".join(f"\x1b[38;5;{chance.randrange(256)}m{_text(chance, 4)}\x1b[39m " for _ in range(3))
        for row in range(1, 25)
    )
    title = f"\x1b]0;{chance.choice('◐◑')} Fix the checkout\a"
    return f"\x1b[?2026h\x1b[?25l{''.join(rows)}\x1b[?25h\x1b[?2026l{title}"


def _log(chance: random.Random) -> str:
    """A build prints plain lines, a link and its progress."""
    lines = "".join(f"{_text(chance, 10)}\r\n" for _ in range(30))
    return f"{lines}\x1b]8;;file:///src/orders.py\x1b\\orders.py\x1b]8;;\x1b\\\x1b]9;4;1;50\a"


def _text(chance: random.Random, words: int) -> str:
    return " ".join(chance.choices(_WORDS, k=words))


def measure(size: float) -> list[Row]:
    """The best of five passes over about 10 MB."""
    chance = random.Random(0)
    output = "".join(chance.choice([_frame, _log])(chance) for _ in range(round(400 * size))).encode() * 8
    chunks = [output[start : start + _READ] for start in range(0, len(output), _READ)]
    speed = len(output) / 1e6 / min(_seconds_to_scan(chunks) for _ in range(5))
    return [Row("Escape scanner", f"{speed:.0f} MB/s", "50 MB/s", speed >= 50)]


def _seconds_to_scan(chunks: list[bytes]) -> float:
    scanner = Scanner(["claude"])
    began = time.perf_counter()
    for chunk in chunks:
        scanner.feed(chunk)
    return time.perf_counter() - began
