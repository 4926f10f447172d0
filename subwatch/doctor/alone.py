"""Surroundings for a source that is only read, with no loop around it."""

from collections.abc import Callable

from subwatch.clock.windows import Windows
from subwatch.sources.seam import Surroundings
from subwatch.sources.witness import Witnesses
from subwatch.system.exits import Exits
from subwatch.system.time import Clock
from subwatch.warnings import Warnings


class _NoExits(Exits):
    """It follows no process, and so needs no event loop."""

    def __init__(self) -> None:
        self._followed = {}
        self._descriptors = {}
        self._selector = None

    def follow(self, key: object, pid: int, start: str, gone: Callable[[], None]) -> None:
        pass


def standing_alone() -> Surroundings:
    clock = Clock()
    return Surroundings(
        clock=clock,
        windows=Windows(),
        warnings=Warnings(clock),
        exits=_NoExits(),
        witnesses=Witnesses(clock),
        rescan=lambda session_id, *, is_routine=False: None,
        wake=lambda: None,
        sweep=lambda: None,
        declared=lambda agent_id: (),
    )
