"""What the recipes' tests share, on the simulator and on the real CLI."""

import re
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"
PAGE = EXAMPLES.parent / "docs/recipes.md"


def command_with(word):
    """The one command on the page that has this word, as it is shown there."""
    [command] = re.findall(rf"^\$ (.*{re.escape(word)}.*)", PAGE.read_text("utf-8"), re.M)
    return command


def install_program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def install_notifier(folder):
    """Put a `notify-send` there that only takes notes. Returns a function that gives each call's arguments."""
    notes = folder / "notified"
    notes.touch()
    install_program(folder / "notify-send", f"printf '%s\\t%s\\n' \"$@\" >>'{notes}'")
    return lambda: [line.split("\t") for line in notes.read_text().splitlines()]
