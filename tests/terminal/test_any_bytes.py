"""Whatever the bytes, and wherever they are cut, the scanner survives and reads the same."""

import itertools
import random

import pytest

from subwatch.terminal import Scanner
from subwatch.terminal.escapes import LIMIT

# Noise alone would almost never spell a sequence.
PIECES = [
    *[b"\x1b", b"\x1b]", b"\a", b"\x1b\\"] * 3,
    *b"\x18 \x9c \\ ; : = % ' P _ c h l tmux; \x1bPtmux; \x1b[? \x1b[?1049 47 1; 0".split(),
    *(b"\x1b]" + code for code in b"0; 9; 9;4; 9;4;3 99; 777;notify 7501;state= 133;A 133;D; 133;C".split()),
    *b"working blocked clear :id=a /b \x1b]133;C;cmdline_url= \x1b]133;C;cmdline_url=claude\a".split(),
    *(f"\x1b]0;{glyph}".encode() for glyph in "◐✳"),
]


def arbitrary_bytes(chance):
    pieces = [chance.choice(PIECES) if chance.random() < 0.9 else chance.randbytes(2) for _ in range(80)]
    if chance.random() < 0.05:
        pieces.insert(chance.randrange(80), b"7" * (LIMIT + chance.randrange(-20, 5)))
    return b"".join(pieces)


def reading(chunks, clock):
    scanner, signals = Scanner(["bash"], clock=clock), []
    scanner.listen(lambda: signals.append(scanner.signal))
    for chunk in chunks:
        scanner.feed(chunk)
    return signals, {name: value for name, value in vars(scanner).items() if not name.startswith("_")}


@pytest.mark.parametrize("seed", range(4))
def test_cuts_change_nothing(seed, clock):
    chance = random.Random(seed)
    for _ in range(100):
        data = arbitrary_bytes(chance)
        whole = reading([data], clock)
        for cuts in (range(len(data)), sorted(chance.sample(range(len(data)), 10))):
            chunks = [data[start:end] for start, end in itertools.pairwise([0, *cuts, len(data)])]
            assert reading(chunks, clock) == whole, data
