"""A conversation and its clock, side by side: read, judge, and look once more before a verdict."""

from collections.abc import Callable, Iterator

from subwatch.clock.findings import Finding, Judgement
from subwatch.clock.rulings import AT_ONCE
from subwatch.clock.stability import StabilityClock
from subwatch.sources.seam import Conversation, Surroundings

SLICE = 0.008
"""Seconds of reading, after which other conversations and the host get their turn."""
_PART = 100
"""So many verdicts are given, or published, in about that time."""


class Reading:
    def __init__(self, session_id: str, conversation: Conversation, around: Surroundings) -> None:
        self.conversation = conversation
        self.stability = StabilityClock(around.windows)
        self.began = around.clock.now()
        self.has_read_through = False
        self._session_id = session_id
        self._around = around
        self._look_began: float | None = None
        """Set while a last look is under way."""
        self._gone_at_last_look = 0
        self._history: Iterator[Judgement | None] | None = None
        """Set while a long history is being judged and handed out."""
        self.look(everything=True)

    def look(self, *, everything: bool) -> None:
        self.conversation.look(everything=everything)
        if self._look_began is None:
            self._look_began = self._around.clock.now()
            self._gone_at_last_look = self._count_gone()

    def advance(self) -> Judgement | None:
        """Read for one slice. Returns None if there is more to read first."""
        clock = self._around.clock
        stop_at = clock.stopwatch() + SLICE
        while True:
            if self._history:
                for judgement in self._history:
                    if judgement or clock.stopwatch() > stop_at:
                        return judgement
                self._history = None
            if not self.conversation.read(stop_at):
                return None
            if self._count_gone() > self._gone_at_last_look:
                self._look_began = None  # A process has gone, and may have written more since the look began.
                self.look(everything=True)
                continue
            judging = self._begin_judging()
            if self._is_long_history(judging):
                self._history = self._in_parts(judging)
                continue
            self.has_read_through = True
            judgement = self._finish_judging()
            is_due_again = judgement.deadline <= clock.now()
            if is_due_again:
                self.look(everything=False)
            if judgement.findings or judgement.handed_on or not is_due_again:
                return judgement
            if clock.stopwatch() > stop_at:
                return None

    def backlog_findings(self, may_go_first: Callable[[Finding], bool]) -> list[Finding]:
        """While there is much to read, what is already proved need not wait for the rest."""
        if self._history:
            return []  # A judgement is under way.
        return self.stability.interim(self._around.clock.wall(), self.conversation.judge_backlog, may_go_first)

    def _is_long_history(self, judging: Iterator[None]) -> bool:
        """If it is not, this takes the judgement to its end."""
        return any(steps >= _PART and not self.has_read_through for steps, _ in enumerate(judging))

    def _in_parts(self, judging: Iterator[None]) -> Iterator[Judgement | None]:
        """The rest of a long first judgement, and then its findings. Much may happen meanwhile, so a look follows."""
        yield from judging
        findings, handed_on, *_ = self._finish_judging()
        for start in range(0, len(findings), _PART):
            yield Judgement(findings[start : start + _PART], [], AT_ONCE, is_partial=True)
        yield Judgement([], handed_on, AT_ONCE, is_partial=True)
        self.look(everything=True)

    def _begin_judging(self) -> Iterator[None]:
        clock = self._around.clock
        look_began = self._look_began
        self._look_began = None
        # A window counts only up to the start of the look: we may have been stopped for a minute since.
        now = clock.now() if look_began is None else look_began
        self.stability.begin(now, clock.wall(), has_looked=look_began is not None)
        return self.conversation.judge(self.stability)

    def _finish_judging(self) -> Judgement:
        witnesses = self._around.witnesses.of(self._session_id)
        is_blocked = any(each.is_in(self._session_id) and each.sighting.status == "blocked" for each in witnesses)
        return self.stability.finish(is_blocked=is_blocked)

    def _count_gone(self) -> int:
        """How many processes have left this conversation."""
        return sum(not witness.is_in(self._session_id) for witness in self._around.witnesses.of(self._session_id))
