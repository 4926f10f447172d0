"""Most turns begin with a line that the model replies to. Some work has no such line, and still needs an ending.

| The work                                               | Its turn                                    |
| News of an earlier stretch's shell or monitor          | Begins at that notice, without the reply    |
| A subagent that ran with no turn of the session's      | Is a stand-in, which no line has begun      |
"""

import math

from subwatch.sources.claude.lines.evidence import Place
from subwatch.sources.claude.rules.ledger import Ledger
from subwatch.sources.claude.rules.presence import Presences
from subwatch.sources.claude.rules.receipts import STAMP_SKEW
from subwatch.sources.claude.rules.session_log import Done, SessionLog, SessionTurn
from subwatch.sources.claude.rules.turn import Turn
from subwatch.sources.claude.rules.work import Standing

_JUST_AFTER = 1e-3
"""A stand-in has no line, so its position lies between those of two lines."""


class ImpliedTurns:
    def __init__(self, ledger: Ledger, log: SessionLog, standing: Standing) -> None:
        self._ledger = ledger
        self._log = log
        self._standing = standing

    def add_next(self, presences: Presences) -> None:
        """Add any that comes just before or after the log's first open turn. Earlier stretches have settled."""
        self._drop_runs_of_work_that_left()
        if (done := self._orphan_run(presences)) is not None:
            self._log.turns.appendleft(self._stand_in_for(done))
        self._add_for_old_news(presences)

    # News of an earlier stretch's standing work

    def _add_for_old_news(self, presences: Presences) -> None:
        log = self._log
        gap = log.next_break
        if gap and gap.unanswered and not gap.onward and self._standing.caused(gap.unanswered.tasks):
            log.begin_turn_for_notice_before(gap)
        notice = log.notice if log.unanswered and len(log.turns) <= 1 else None
        if notice and self._standing.caused(notice.tasks) and self._cannot_await_reply(notice.place, presences):
            log.begin_turn_for_notice()

    def _cannot_await_reply(self, notice: Place, presences: Presences) -> bool:
        """The reply would show that a stretch has begun, but it may come too late or never."""
        as_turn = Turn.of_one_line(notice)
        must_settle_earlier_stretch = bool(self._log.turns)
        has_gone = presences.witnessed(as_turn, self._log).gone is not None
        is_followed_from_old_session = self._ledger.was_brought(as_turn)
        return must_settle_earlier_stretch or has_gone or is_followed_from_old_session

    # Subagents that ran with no turn: a skill that was cut off, or one that a person resumed

    def _drop_runs_of_work_that_left(self) -> None:
        """A subagent that has gone on elsewhere can launch others in this folder. They begin no stretch here."""
        log = self._log
        gap = log.last_settled.ended_by if log.last_settled else None
        if gap and gap.onward and gap.onward.agent_ids:
            next_turn_at = log.turns[0].first.at if log.turns else math.inf
            while log.runs and log.runs[-1].started_at < next_turn_at and log.runs[-1].event.parent_agent_id:
                log.runs.pop()

    def _orphan_run(self, presences: Presences) -> Done | None:
        """The oldest run that no stretch has taken, if no turn can take it."""
        log = self._log
        done = log.runs[-1] if log.runs else None
        if done is None or not (log.last_settled or done.serves_command or self._was_left_unanswered(presences)):
            return None
        if not log.turns:
            return done
        first = log.turns[0]
        is_its_skill = first.opener == "skill" and not done.cut_off
        came_before = done.started_at + STAMP_SKEW < first.first.at <= first.last.at
        return done if came_before and not (is_its_skill or first.stands_in) else None

    def _was_left_unanswered(self, presences: Presences) -> bool:
        """A switch that we have not traced brought a run here, and the process left before it replied to its notice."""
        log = self._log
        if log.turns:
            return False
        has_gone = log.notice and log.unanswered and presences.witnessed(Turn.of_one_line(log.notice.place), log).gone
        return bool(has_gone) or any(gap.unanswered for gap in log.breaks)

    def _stand_in_for(self, done: Done) -> SessionTurn:
        log = self._log
        place = Place(done.event.transcript or "", None, done.started_at, done.event.id, log.entrypoint)
        position = log.last_settled.position + _JUST_AFTER if log.last_settled else 0
        turn = SessionTurn(first=place, last=place, seen=done.seen, opener="aside", stands_in=True, position=position)
        if (before := log.last_settled) and not done.serves_command:
            turn.answer = before.answer
            turn.error = before.error
            turn.interrupted = before.interrupted
        else:
            turn.answer = done.event.result or ""
        submitted = self._ledger.submitted
        if done.serves_command and submitted and submitted.place.at <= done.started_at:
            turn.prompt = submitted.text
        turn.final = turn.answer is not None
        turn.awaits_reply = False
        gap = log.break_after(done.started_at)
        turn.ended_by = gap if done.cut_off or (gap and gap.unanswered) else None
        return turn
