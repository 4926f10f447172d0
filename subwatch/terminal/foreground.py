"""Find the process that has a terminal's keyboard."""

import subprocess
import sys
from dataclasses import replace

import psutil

from subwatch.signals import Terminal, strongest
from subwatch.system.process import stat_fields
from subwatch.terminal.programs import program_of, title_signal
from subwatch.text import plain


def with_foreground(terminal: Terminal) -> Terminal:
    if sys.platform == "win32":  # No wrapper runs there.
        return terminal
    try:
        leader = psutil.Process(_foreground_group(terminal.child_pid))
        name, words = leader.name(), leader.cmdline()
    except (OSError, ValueError, IndexError, psutil.Error):
        return terminal
    if terminal.command is None and leader.pid == terminal.child_pid:
        return terminal
    program = terminal.program or program_of(words) or program_of([name])
    # A process may rename itself to its whole command line.
    name = plain(name).partition(" ")[0]
    return replace(
        terminal,
        program=program,
        process=None if name == (terminal.command or "").partition(" ")[0] else name,
        signal=strongest(terminal.signal, title_signal(program, terminal.title)),
    )


def _foreground_group(pid: int) -> int:
    """Only a terminal's own session may ask it, so ask about a process in that session."""
    if sys.platform == "linux":
        return int(stat_fields(pid)[5])
    return int(subprocess.run(["/bin/ps", "-o", "tpgid=", "-p", str(pid)], capture_output=True).stdout)
