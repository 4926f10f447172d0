"""Pick the few escape sequences that matter out of a terminal's two byte streams."""

import re
from collections.abc import Iterator
from typing import Literal

LIMIT = 4096
"""Bytes kept of one sequence. The rest of a longer one is skipped."""

Kind = Literal["osc", "bell", "fullscreen", "normal screen"]

# Every branch starts with one literal ESC, which lets `re` race over text; a branch for BEL would halve
# the speed. 0x9C is no terminator, because it occurs inside UTF-8.
#
# tmux's passthrough is `ESC P tmux;`, a sequence with each ESC doubled, then ST. Stepping over that
# opening and allowing for repeated ESCs reads it, two layers deep, with no state.
_SEQUENCE = re.compile(
    rb"""\x1b (?:
        \[\? (?:\d{1,4};){0,8} (?:1049|1047|47) (?:;\d{1,4}){0,8} (?P<screen>[hl])
      | (?P<string> (?:[]_^X]|P(?!tmux;)) [^\a\x18\x1a\x1b]*+ )
        (?: (?P<end> \a | \x1b{1,4}\\ ) | (?P<unfinished> \x1b{0,4}\Z ) )?
      | (?P<reset>c)
    )""",
    re.VERBOSE,
)
_OPENING = re.compile(rb"\x1b(?:\[(?:\?[\d;]{0,84})?)?\Z")

_NOT_TYPING = re.compile(
    rb"""\x1b (?:
        \[ [IO]                                     # focus
      | \[ [?>=] [\d;]* \$? [a-zA-Z]                # what the terminal is and can do
      | \[ [\d;]+ (?:[Rnt]|\$y)                     # cursor position, health, size, modes
      | \[< (?:3[2-9]|[4-9]\d|\d{3}) ;\d+;\d+ [Mm]  # mouse motion and the wheel
      | \[M [@-\xff] [ -\xff]{2}                    # the same, in the old encoding
      | []P_] [^\a\x1b]*+ (?:\a|\x1b\\)             # colours, the clipboard, the version
    )""",
    re.VERBOSE,
)


class Splitter:
    """Finds the same sequences in a program's output wherever it is cut into chunks."""

    def __init__(self) -> None:
        self._carried = b""

    def split(self, chunk: bytes) -> Iterator[tuple[Kind, bytes]]:
        """Each sequence's kind, with the payload of an OSC. Bells with no sequence between them are one."""
        data, self._carried = self._carried + chunk, b""
        position = 0
        for match in _SEQUENCE.finditer(data):
            if data.find(b"\a", position, match.start()) >= 0:
                yield "bell", b""
            position = match.end()
            if match.lastgroup == "unfinished":
                self._carried = b"\x1b" + match["string"][: LIMIT + 1] + match["unfinished"]
            elif match.lastgroup == "end" and match["string"].startswith(b"]"):
                yield "osc", match["string"][1 : LIMIT + 1]
            elif match.lastgroup in ("screen", "reset"):
                yield "fullscreen" if match["screen"] == b"h" else "normal screen", b""
        if data.find(b"\a", position) >= 0:
            yield "bell", b""
        if opening := _OPENING.match(data, max(position, data.rfind(b"\x1b"))):
            self._carried = opening[0]


def is_typing(keys: bytes) -> bool:
    """Did a person do this? A terminal also sends reports and replies of its own accord."""
    return bool(_NOT_TYPING.sub(b"", keys))
