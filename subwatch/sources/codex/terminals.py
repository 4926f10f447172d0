"""Which wrapped terminal shows which session. Only the terminal knows that an approval is being asked for.

A terminal that holds its own thread is an ancestor of the holder. But recent versions leave all threads to one
app-server, which is a child of whichever terminal came first. Those are matched by their folder.
"""

from collections.abc import Collection, Mapping

from subwatch.signals import Terminal
from subwatch.sources.codex.locks import program_of
from subwatch.sources.witness import Witness
from subwatch.system.process import folder_of


def terminal_of(witness: Witness, present: Collection[Witness], terminals: Mapping[int, Terminal]) -> Terminal | None:
    """Only a pair in which neither has another match is joined, since a wrong one would block the wrong session."""
    candidates = _named_if_any(witness, [each for each in terminals.values() if _may_show(each, witness)])
    if len(candidates) != 1:
        return None
    [terminal] = candidates
    sessions = [other for other in present if _may_show(terminal, other)]
    named = [other for other in sessions if _names(terminal, other)]
    return terminal if (named or sessions) == [witness] else None


def _named_if_any(witness: Witness, terminals: list[Terminal]) -> list[Terminal]:
    return [terminal for terminal in terminals if _names(terminal, witness)] or terminals


def _may_show(terminal: Terminal, witness: Witness) -> bool:
    pid = witness.sighting.pid
    if terminal.program != "Codex" or pid is None:
        return False
    if program_of(pid) == "shared-server":
        return witness.sighting.cwd is not None and witness.sighting.cwd == folder_of(terminal.child_pid)
    return any(process.pid == terminal.pid for process in witness.lineage)


def _names(terminal: Terminal, witness: Witness) -> bool:
    """A title reads `[ ! ] Action Required | the thread's name | the project`, or has a spinner before the name."""
    name = witness.sighting.name
    return bool(name and f"{name} | " in (terminal.title or ""))
