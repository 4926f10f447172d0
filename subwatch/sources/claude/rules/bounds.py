"""Where one stretch of work ends and the next begins.

That is decided by the CLI's timestamps, so that a watcher that reads it all late finds the stretches that a live one
did. The status and the windows only say when the last stretch is over.
"""

from dataclasses import dataclass

from subwatch.clock.windows import Windows
from subwatch.sources.claude.lines.evidence import Launch
from subwatch.sources.claude.rules.presence import Presence
from subwatch.sources.claude.rules.session_log import Done, SessionTurn, Task
from subwatch.sources.claude.rules.work import Gathered, Standing, due_at, runs_past


@dataclass(frozen=True, slots=True)
class Bounds:
    """A stretch as far as it is known: its last turn, and the work that has been gathered into it."""

    turn: SessionTurn
    work: Gathered
    standing: Standing
    is_terminal: bool
    windows: Windows

    def takes_run(self, done: Done) -> bool:
        """A run that began when all was over is the next stretch's."""
        if done.started_at <= self.turn.last.at or self._is_busy(done.started_at):
            return True
        if done.serves_command:  # The model may have called that skill. If it did not, a person typed it.
            return not self.turn.finished and not self.turn.shortfall
        return not self.turn.finished or self._follows_closely(done.started_at)

    def takes_turn(self, following: SessionTurn) -> bool:
        turn, work, at, opener = self.turn, self.work, following.first.at, following.opener
        if following.has_overlap or (turn.ended_by and work.open_until <= turn.ended_by.until):
            return False
        if self._is_busy(at) or (turn.stands_in and opener == "skill"):
            return True
        if self.standing.caused(following.caused_by):
            return False
        if opener == "queued":
            return True
        if turn.calls and not turn.finished and self.is_terminal:
            return True  # The prompt is a second CLI's, since this one is still in its call.
        if opener in ("request", "skill", "alert"):
            return at == turn.last.at and turn.awaits_reply and not turn.finished  # One prompt in two lines.
        if self._follows_closely(at) or self._may_have_caused(following):
            return True
        # A stop hook can hold a notice up for minutes. But after an interrupt, one waits for the next prompt.
        stopped = any(end.spoilt and end.spoilt[0] == "interrupted" for end in work.ends_since(turn.last.at))
        return opener != "aside" and work.had_any and not stopped

    def open_tasks(self, at: float) -> list[Task]:
        return [task for task in self.work.tasks if runs_past(task, at) and self._is_awaited(task, at)]

    def _is_busy(self, at: float) -> bool:
        """Is finite work open? Standing work may never end, so it takes in no later prompt."""
        return self.work.open_until > at or any(not task.launch.is_standing for task in self.open_tasks(at))

    def _may_have_caused(self, following: SessionTurn) -> bool:
        """No prompt began this turn. Could the stretch's own standing work have?"""
        tasks = self.open_tasks(following.first.at)
        return any(following.opener != "aside" or task.launch.kind == "wakeup" for task in tasks)

    def _is_awaited(self, task: Task, at: float) -> bool:
        return at < due_at(task, self.turn.last.at) + self.windows.overdue

    def _follows_closely(self, at: float) -> bool:
        """Is this time within a wake-up of the last thing that happened in the stretch?"""
        ends = (task.end.at for task in self.work.tasks if task.end and self._is_awaited(task, task.end.at))
        return at <= max([self.turn.last.at, self.work.open_until, *ends]) + self.windows.wake


def is_ruled_out(launch: Launch, process: Presence) -> bool:
    """A shell may get no notice of its end. The terminal's `idle` says that none runs."""
    return process.at_rest and launch.runs_a_shell
