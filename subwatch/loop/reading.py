"""One process's scan and clock, side by side: read, then judge, and look once more before a verdict."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from subwatch.sources.claude.files.paths import agent_in
from subwatch.sources.claude.files.scan import Scan
from subwatch.sources.claude.files.subagents import Piece
from subwatch.sources.claude.rules import Judgement, Presence, StabilityClock, Stamp
from subwatch.system.time import Clock


class Reading:
    def __init__(self, scan: Scan, judge: StabilityClock, clock: Clock, parse_from: float) -> None:
        self.scan, self.judge, self._clock, self._parse_from = scan, judge, clock, parse_from
        self.has_read_through = False
        self._pass: Iterator[Piece] | None = None
        self._changed: dict[str, None] = {}
        self._look_began: float | None = None
        self._behind_since = math.inf

    @property
    def has_more(self) -> bool:
        return bool(self._changed) or self.scan.is_behind

    def note(self, path: str) -> None:
        """A file event named this path. It waits for the next pass, so that a flood cannot keep one from ending."""
        self._changed[path] = None

    def is_routine(self, path: str) -> bool:
        """Is it the transcript of a run that is not about to end? When a receipt comes, that has it read."""
        agent_id = agent_in(path.rpartition("/")[2])
        return agent_id is not None and self.judge.is_routine(agent_id, path)

    def look(self) -> None:
        self.scan.look(self.judge.open_agents, everything=True)

    def look_before_verdict(self, *, last: bool = False) -> None:
        """Begin the look that must come before a verdict, unless one is under way."""
        if self._look_began is None:
            self._look_began, running = self._clock.now(), self.judge.open_agents
            self.scan.look(running, everything=last or not running, last=last)

    def abandon_look(self) -> None:
        """The process has gone, and may have written more since this look began."""
        self._look_began = None

    def read(self, stop_at: float, *, whole: bool) -> bool:
        """Read until that moment of the stopwatch. True once the pass is complete."""
        if self._pass is None:
            for path in self._changed:
                self.scan.note(path)
            self._changed.clear()
            self._pass = self._pieces(whole or not self.has_read_through)
        for piece in self._pass:
            now = self._clock.now()
            for evidence in piece.evidence:
                self.judge.add(evidence, piece.agent_id, piece.since, now)
            if piece.anothers_since < math.inf and piece.agent_id:
                self.judge.disown(piece.agent_id, piece.anothers_since)
            if self._clock.stopwatch() > stop_at:
                return False
        self._pass, self.has_read_through = None, True
        self.judge.link(self.scan.subagents.linked)
        return True

    def _pieces(self, whole: bool) -> Iterator[Piece]:
        yield from self.scan.read(self._parse_from, whole=whole)
        if self.judge.pane_teammates and not self.scan.is_behind:
            self.scan.find_panes(self.judge.pane_teammates)
            yield from self.scan.read(self._parse_from)

    def verdicts(self, presence: Presence, stamp: Callable[[], Stamp]) -> Judgement:
        looked, self._look_began = self._look_began, None
        # A window counts only up to the start of the look: we may have been stopped for a minute since.
        now = stamp() if looked is None else replace(stamp(), now=looked)
        self._behind_since = min(self._behind_since, now.now) if self.scan.is_behind else math.inf
        if self.scan.is_behind:  # Runs that plainly ended get their verdicts, but no window passes and nothing settles.
            presence, now = replace(presence, status="working", gone=None), replace(now, now=self._behind_since)
        return self.judge.judge(presence, now, looked=looked is not None)
