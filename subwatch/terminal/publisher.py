"""Decide when a wrapper's evidence is worth a write."""

import contextlib
import math
import os
from dataclasses import replace

from subwatch.signals import Terminal
from subwatch.system.process import probe
from subwatch.system.time import Clock
from subwatch.terminal.board import Board
from subwatch.terminal.scanner import Scanner

INTERVAL = 1.0
"""Seconds between writes that carry only the time of the last output, or a title's animation."""


class Publisher:
    def __init__(self, board: Board, scanner: Scanner, child_pid: int, clock: Clock) -> None:
        wrapper = probe(os.getpid())
        assert wrapper
        self._board, self._scanner, self._clock = board, scanner, clock
        self._first = Terminal(
            pid=wrapper.pid,
            start=wrapper.start,
            child_pid=child_pid,
            command=scanner.command,
            since=scanner.since,
            program=scanner.program,
        )
        self._posted, self._posted_at = self._first, -math.inf
        self._post(self._first)

    def update(self) -> float | None:
        """Post what is due. Returns the seconds until the next call is needed, if anything is held back."""
        latest = self._snapshot()
        if latest == self._posted:
            return None
        wait = self._posted_at + INTERVAL - self._clock.now()
        if wait > 0 and replace(latest, output_at=self._posted.output_at, title=self._posted.title) == self._posted:
            return wait
        self._post(latest)
        return None

    def finish(self, exit_status: int) -> None:
        self._post(replace(self._first, output_at=self._scanner.output_at, exit_status=exit_status))

    def _snapshot(self) -> Terminal:
        scanner = self._scanner
        return replace(
            self._first,
            command=scanner.command,
            since=scanner.since,
            program=scanner.program,
            signal=scanner.signal,
            title=scanner.title,
            output_at=scanner.output_at,
            attention_at=scanner.attention_at,
            fullscreen=scanner.fullscreen,
            last_exit=scanner.last_exit,
        )

    def _post(self, terminal: Terminal) -> None:
        self._posted, self._posted_at = terminal, self._clock.now()
        # The program matters more than the news of it. The next change tries again.
        with contextlib.suppress(OSError):
            self._board.post(terminal)
