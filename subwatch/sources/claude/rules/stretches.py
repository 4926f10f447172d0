"""Gather the session's turns, runs and tasks into stretches of work, apply the rules, and settle each once."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from subwatch.clock.windows import Windows
from subwatch.events import Pending, SessionAnswered, SessionCommand, SessionSettled, Tally, event_id, moment
from subwatch.sources.claude.lines.evidence import Launch, Place, Prompt
from subwatch.sources.claude.rules.bounds import Bounds, is_ruled_out
from subwatch.sources.claude.rules.common import AT_ONCE, NEVER, Ruling
from subwatch.sources.claude.rules.findings import Finding, Presence, Stamp
from subwatch.sources.claude.rules.ledger import STAMP_SKEW, Ledger
from subwatch.sources.claude.rules.runs import Runs
from subwatch.sources.claude.rules.session_log import Exit, SessionTurn
from subwatch.sources.claude.rules.session_rules import Stretch, ending_of, rule_on_session
from subwatch.sources.claude.rules.work import Standing, Work, due_at


class Stretches:
    def __init__(self, ledger: Ledger, runs: Runs, windows: Windows, settle_pending: bool) -> None:
        self._ledger, self._log, self._runs, self._windows = ledger, ledger.session, runs, windows
        self._work = Work()
        """That of the first stretch that has not settled."""
        self._standing = Standing()
        self._answered: str | None = None
        self._give_up_at: dict[str, tuple[float, float]] = {}
        """For each wake-up: when it is due, and the awake time at which it will be too late."""
        self.settle_pending = settle_pending
        """The stretch was going on while we watched, so its settling is published however old its lines are."""

    @property
    def unsettled(self) -> bool:
        return bool(self._ledger.open or self._log.turns or (self._runs.done and self._log.last_settled))

    def is_answered(self) -> bool:
        """Is `session.answered` the last word, with no work since?"""
        turns = self._log.turns
        return bool(turns) and turns[-1].last.uid == self._answered and not self._log.unanswered

    def standing(self, process: Presence) -> tuple[Launch, ...]:
        """The work of earlier stretches that runs now."""
        running = () if process.gone else self._standing.running_at(math.inf)
        return tuple(launch for launch in running if not is_ruled_out(launch, process))

    def judge(self, process: Presence, stamp: Stamp, looked: bool) -> Iterator[Finding | float]:
        self._standing.unseen_shell &= not process.at_rest
        self._runs.done.sort(key=lambda done: -done.started_at)
        yield from self._settle_earlier(process, stamp, looked)
        yield from self._commands(stamp)
        is_first = len(self._log.turns) <= 1  # Otherwise an earlier stretch, which may be history, settles next.
        self.settle_pending |= is_first and self._has_run_found_at_work()
        if not self._log.turns or (self._ledger.open and not self._may_be_answered(process)):
            return
        yield from self._time_wake_ups(stamp)
        stretch = self.weigh(process, stamp.now)
        ruling, turn = rule_on_session(stretch), stretch.turn
        is_held = ruling.in_progress and not self._ledger.open  # A run that was never announced is history.
        goes_on = (self._is_mid_turn(turn, process) or is_held) and not process.gone
        self.settle_pending |= is_first and (turn.is_recent or goes_on)
        if ruling.in_progress and self._answered == turn.last.uid:
            return
        if ruling.due > stamp.now or not looked:
            yield ruling.due
        elif ruling.in_progress:
            self._answered = turn.last.uid
            fields, at = self._ending("answered", stretch, ruling, stamp)
            event = SessionAnswered(**fields, pending=pending_of(stretch))
            yield Finding(event, at, at >= self._log.report_from)
        elif not self._ledger.open and len(self._log.turns) == 1:
            yield self._settle(stretch, ruling, stamp, math.inf)

    def _has_run_found_at_work(self) -> bool:
        """A run that began since we came may be that of a prompt which has yet to be flushed, so it does not count."""
        agents = self._ledger.open.values()
        return any(agent.announced and agent.turns[0].first.at < self._log.report_from for agent in agents)

    def _is_mid_turn(self, turn: SessionTurn, process: Presence) -> bool:
        """The record turns busy a moment before a new prompt is written. That says nothing of the turn before."""
        status_at = process.status_at or 0
        if status_at > turn.last.at and (turn.finished or status_at >= self._log.report_from):
            return False
        return self.shows_work(process) or (process.status != "idle" and not turn.finished)

    def shows_work(self, process: Presence) -> bool:
        """Does the status say that work goes on? The lead of a teammate in tmux stays busy whatever happens."""
        return process.status == "working" and not self._ledger.pane_teammates

    def _commands(self, stamp: Stamp) -> Iterator[Finding]:
        commands, self._log.commands = self._log.commands, []
        for command in commands:
            fields, at = stamp.fields(event_id("command", command.place.uid)), command.place.at
            event = SessionCommand(**fields, command=command.name, ended_at=moment(at))
            yield Finding(event, at, at >= self._log.report_from)

    # Stretches that something has followed

    def _settle_earlier(self, process: Presence, stamp: Stamp, looked: bool) -> Iterator[Finding | float]:
        """Settle each stretch that something has followed: a prompt, a later process, or work of no turn's."""
        turns = self._log.turns
        oldest_open = min((agent.turns[0].first.at for agent in self._ledger.open.values()), default=math.inf)
        while self._stand_in() or turns:
            turn, following = turns[0], turns[1] if len(turns) > 1 else None
            until = turn.ended_by.until if turn.ended_by else following.first.at if following else math.inf
            bounds = Bounds(turn, self._work, self._standing, process, self._windows)
            if oldest_open < until:  # Only its verdict says whether it ran until then.
                # The newest runs may be those of a prompt that has yet to be flushed.
                self._gather(bounds, min(until, max(turn.last.at, self._ledger.latest - self._windows.flush)))
                return
            if not looked and (until < math.inf or self._runs.done):
                yield AT_ONCE
                return
            apart = self._gather(bounds, until)
            if apart is None and until == math.inf:
                return
            if apart is None and following and bounds.takes_turn(following):
                following.take_in(turns.popleft())
                continue
            how = turn.ended_by.how if turn.ended_by and apart is None else None
            stretch = self._weigh_earlier(bounds, apart or until, how)
            ruling = rule_on_session(stretch) if how else ending_of(stretch, "next-request")
            gone_at = turn.ended_by.exited_at if turn.ended_by and how else 0.0
            yield self._settle(stretch, ruling, replace(stamp, gone_at=gone_at), apart or until)

    def _stand_in(self) -> bool:
        """Subagents can work with no turn of the session's: a skill that was cut off, or one that a person resumed."""
        log, done = self._log, self._runs.done[-1] if self._runs.done else None
        if done is None or not (log.last_settled or done.serves_command):
            return False
        if log.turns:
            first = log.turns[0]
            is_its_skill = first.opener == "skill" and not done.cut_off
            came_before = done.started_at + STAMP_SKEW < first.first.at <= first.last.at
            if is_its_skill or first.stands_in or not came_before:
                return False
        place = Place(done.event.transcript or "", None, done.started_at, done.event.id)
        turn = SessionTurn(first=place, last=place, seen=done.seen, opener="aside", stands_in=True)
        if (before := log.last_settled) and not done.serves_command:
            turn.answer, turn.error, turn.interrupted = before.answer, before.error, before.interrupted
        else:
            turn.answer = done.event.result or ""
        if done.serves_command and log.submitted and log.submitted.place.at <= done.started_at:
            turn.prompt = log.submitted.text
        turn.final, turn.awaits_reply = turn.answer is not None, False
        turn.ended_by = log.break_after(done.ended_at) if done.cut_off else None
        log.turns.appendleft(turn)
        return True

    def _gather(self, bounds: Bounds, until: float) -> float | None:
        """Take in the work that began before `until`. If a run began when all was over, stop at its start."""
        work, tasks, runs = self._work, self._log.tasks, self._runs.done
        while tasks and tasks[0].launch.place.at <= until:
            task = tasks.popleft()
            self._standing.add(task) if task in self._standing else work.add_task(task)
        work.drop_heard(bounds.turn.last.at)
        while runs and runs[-1].started_at < until:
            if not bounds.takes_run(runs[-1]):
                return runs[-1].started_at
            work.add_run(runs.pop())
        return None

    # What the rules are given

    def _weigh_earlier(self, bounds: Bounds, until: float, how: Exit | None) -> Stretch:
        turn = bounds.turn
        tasks = [task for task in self._work.tasks if task.end is None or task.end.at > until]
        pending = bounds.open_tasks(until)
        stretch = self._weigh_ends(turn, until, Presence(entrypoint=bounds.process.entrypoint))
        return replace(
            stretch,
            exit=how,
            wrote_totals=how == "orderly",
            pending=tuple(task.launch for task in pending),
            standing=() if how else tuple(self._standing.running_at(turn.last.at)),
            gave_up=any(task.launch.kind == "wakeup" and task not in pending for task in tasks),
            notice_given=turn.ended_by is not None and self._is_owed_reply(turn.ended_by.unanswered),
        )

    def _weigh_ends(self, turn: SessionTurn, until: float, process: Presence) -> Stretch:
        work = self._work
        ends = sorted((end for end in work.ends_since(turn.last.at) if end.at <= until), key=lambda end: end.at)
        return Stretch(
            turn=turn,
            process=process,
            windows=self._windows,
            owed_since=max((end.seen for end in ends), default=None),
            spoilt=next((end.spoilt for end in reversed(ends) if end.spoilt), None),
            cut_short=work.cut_short,
            skill=work.skill,
        )

    def weigh(self, process: Presence, now: float) -> Stretch:
        """The stretch that is going on. There must be a turn."""
        ledger, log = self._ledger, self._log
        own_tasks = (task for task in (*self._work.tasks, *log.tasks) if task not in self._standing)
        launches = [task.launch for task in own_tasks if task.end is None]
        awaited = [launch for launch in launches if now < self._give_up_at.get(launch.task, (0, NEVER))[1]]
        pending = [launch for launch in awaited if not is_ruled_out(launch, process)]
        at_work, through_runs = self._open_runs(process, pending)
        standing = self.standing(replace(process, gone=None))
        has_old_shell = self._standing.unseen_shell or any(launch.runs_a_shell for launch in standing)
        if process.status == "background" and has_old_shell:
            process = replace(process, status="idle")  # As it would be if that shell were not there.
        stretch = self._weigh_ends(log.turns[-1], math.inf, process)
        notice_given = log.unanswered and self._is_owed_reply(log.notice)
        return replace(
            stretch,
            exit=self._runs.exit,
            wrote_totals=log.totals is not None,
            open_runs=at_work,
            pending=(*pending, *through_runs),
            standing=standing,
            gave_up=len(awaited) < len(launches),
            owed_since=max(log.notice_seen, stretch.owed_since or 0) if notice_given else stretch.owed_since,
            notice_given=notice_given,
            has_teammates=bool(ledger.teammates),
            stays_busy=bool(ledger.pane_teammates),
            had_shell=len(pending) < len(awaited),
        )

    def _is_owed_reply(self, notice: Prompt | None) -> bool:
        """News of an earlier stretch's standing work is not this one's to answer."""
        return notice is not None and not self._standing.caused(notice.tasks)

    def _may_be_answered(self, process: Presence) -> bool:
        """A short cut for the usual case: the terminal is busy with its subagents."""
        return not (self.shows_work(process) and process.is_terminal) and self._log.turns[-1].finished

    def _open_runs(self, process: Presence, pending: list[Launch]) -> tuple[int, list[Launch]]:
        """How many subagents are plainly at work, and the pending work that the others stand for."""
        at_work, found = 0, list[Launch]()
        in_workflow = any(launch.kind == "workflow" for launch in pending)
        for agent in self._ledger.open.values():
            meta = agent.meta
            if launch := self._ledger.teammates.get((meta and meta.name) or ""):
                found.append(launch)
            elif not (in_workflow and meta and meta.agent_type == "workflow-subagent"):
                run, ruling = self._runs.assess(agent, process) if agent.turns[-1].finished else (None, None)
                tasks = [task for task in run.running if task.kind != "agent"] if run else []
                found += tasks
                at_work += not (ruling and ruling.rule == "held" and tasks and not process.at_rest)
        return at_work, found

    def _time_wake_ups(self, stamp: Stamp) -> Iterator[float]:
        """Each deadline is set once, in awake time, so that a machine that has slept gives the CLI its chance."""
        spoke_at, known, self._give_up_at = self._log.turns[-1].last.at, self._give_up_at, {}
        for task in self._work.tasks:
            if task.end is None and (due := due_at(task, spoke_at)) < math.inf:
                timed = known.get(task.launch.task)
                if timed is None or timed[0] != due:
                    timed = due, stamp.now + due + self._windows.overdue - stamp.wall
                self._give_up_at[task.launch.task] = timed
                if timed[1] > stamp.now:
                    yield timed[1]

    # The events

    def _settle(self, stretch: Stretch, ruling: Ruling, stamp: Stamp, until: float) -> Finding:
        log, work = self._log, self._work
        if (own_end := log.first_break_since(stamp.started_at)) and own_end.until <= stretch.turn.first.at:
            stamp = replace(stamp, who=stamp.who | {"pid": None})
        fields, at = self._ending("settled", stretch, ruling, stamp, until)
        turn = log.turns.popleft()
        # A stretch that was followed by another before we began to report is not the one that we saw going on.
        was_watched = self.settle_pending and until >= log.report_from
        self.settle_pending &= not was_watched
        pending = self._hand_on_standing_work(stretch, until)
        log.last_settled, self._work = turn, Work()
        publish = was_watched or work.published or turn.is_recent or at >= log.report_from
        return Finding(SessionSettled(**fields, cost_usd=turn.cost_usd, pending=pending), at, publish)

    def _hand_on_standing_work(self, stretch: Stretch, until: float) -> tuple[Pending, ...]:
        """Keep what outlives a stretch that is settling, forget its other tasks, and say what still runs."""
        tasks = self._work.tasks
        if stretch.exit:
            self._log.forget(tasks)
            self._standing = Standing()
            return ()
        outliving = [launch for launch in stretch.pending if launch.is_standing]
        self._log.forget([task for task in tasks if task.launch not in outliving])
        for task in tasks:
            if task.launch in outliving:
                self._standing.add(task)
        if until == math.inf and not any(launch.runs_a_shell for launch in stretch.standing):
            self._standing.drop_shells()
        self._standing.drop_ended(stretch.turn.last.at)
        was_held_by_status = self._answered == stretch.turn.last.uid and not stretch.pending
        self._standing.unseen_shell |= was_held_by_status and until < math.inf
        return as_pending([*stretch.standing, *outliving])

    def _ending(
        self, what: str, stretch: Stretch, ruling: Ruling, stamp: Stamp, until: float = math.inf
    ) -> tuple[dict[str, Any], float]:
        turn, work = stretch.turn, self._work
        if what == "answered":  # A run that is still open may have kept its turns from being joined.
            for earlier in reversed(list(self._log.turns)[:-1]):
                turn = replace(turn)
                turn.take_in(earlier)
        spoilers = (end.at for end in work.ends_since(turn.last.at) if end.spoilt and end.at < until)
        gone_at = stamp.gone_at if ruling.cause in ("died", "exited") else 0
        ended_at = max([turn.last.at, work.ended_at, gone_at, *spoilers])
        # The oldest versions write a skill's command only once the skill is over.
        started_at = min(turn.first.at, work.skill.started_at.timestamp()) if work.skill else turn.first.at
        last_fact = work.last_id if turn.stands_in else turn.last.uid
        return stamp.fields(event_id(what, last_fact)) | {
            "outcome": ruling.outcome,
            "cause": ruling.cause,
            "result": ruling.result,
            "structured": turn.structured and turn.structured.value,
            "error": ruling.error,
            "confirmed": ruling.confirmed,
            "rule": ruling.rule,
            "evidence": (turn.cite(), *stamp.cite_process(ruling.rule)),
            "prompt": turn.prompt,
            "started_at": moment(started_at),
            "ended_at": moment(ended_at),
            "duration": round(max(0.0, ended_at - started_at), 3),
            "model": turn.model or (work.skill and work.skill.model),
            "usage": turn.usage + work.usage,
            "denials": turn.denials + work.denials,
            "subagents": Tally(**work.outcomes),
        }, ended_at


def pending_of(stretch: Stretch) -> tuple[Pending, ...]:
    """If only the status says that a shell runs, we know nothing of it."""
    return as_pending(stretch.pending) or (Pending(kind="shell"),)


def as_pending(launches: Iterable[Launch]) -> tuple[Pending, ...]:
    return tuple(
        Pending(
            kind=launch.kind,
            id=launch.task,
            description=launch.description,
            due_at=moment(launch.due_at) if launch.due_at else None,
        )
        for launch in launches
        if launch.kind != "agent"
    )
