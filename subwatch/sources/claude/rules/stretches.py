"""Gather one entrypoint's turns, runs and tasks into stretches of work, and put the ruling on each before the clock."""

import math
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from subwatch.clock.findings import HandedOn
from subwatch.clock.rulings import AT_ONCE, NEVER, Ruling, Stretch
from subwatch.clock.stability import StabilityClock
from subwatch.clock.windows import Windows
from subwatch.events import Citation, Pending, Tally, moment
from subwatch.sources.claude.lines.evidence import Launch, Prompt
from subwatch.sources.claude.rules.bounds import Bounds, is_ruled_out
from subwatch.sources.claude.rules.breaks import Onward, Span
from subwatch.sources.claude.rules.common import as_open_call
from subwatch.sources.claude.rules.departures import Handover
from subwatch.sources.claude.rules.doubt import doubts_handover, doubts_stretch
from subwatch.sources.claude.rules.implied_turns import ImpliedTurns
from subwatch.sources.claude.rules.ledger import Agent, Ledger
from subwatch.sources.claude.rules.presence import Presence, Presences
from subwatch.sources.claude.rules.runs import Runs
from subwatch.sources.claude.rules.session_log import SessionLog, SessionTurn
from subwatch.sources.claude.rules.session_rules import StretchFacts, ending_of, rule_on_session
from subwatch.sources.claude.rules.sharing import Sharing
from subwatch.sources.claude.rules.work import Gathered, Standing, due_at


class _WakeUp(NamedTuple):
    due_at: float
    """On the wall clock."""
    give_up: float
    """In awake time."""


class Stretches:
    def __init__(self, ledger: Ledger, log: SessionLog, runs: Runs, windows: Windows) -> None:
        self._ledger = ledger
        self._log = log
        self._runs = runs
        self._windows = windows
        self._work = Gathered()
        """That of the first stretch that has not settled."""
        self._standing = Standing(self._ledger.launched)
        self._implied_turns = ImpliedTurns(ledger, log, self._standing)
        self._held_by_status: str | None = None
        """The last line of a turn that only the status has held, since it told of a shell."""
        self._wake_ups: dict[str, _WakeUp] = {}
        self._handovers: list[Handover] = []

    def judge(self, presences: Presences, clock: StabilityClock) -> Generator[None, None, list[Handover]]:
        """Returns what its stretches have left to other conversations."""
        self._handovers = []
        self._log.runs.sort(key=lambda done: -done.started_at)
        yield from self._settle_earlier(presences, clock)
        if self._log.turns:
            self._put_current(presences, clock)
        return self._handovers

    def _put_current(self, presences: Presences, clock: StabilityClock) -> None:
        log = self._log
        process = presences.of(log.turns[-1], log)
        self._standing.unseen_shell &= not process.at_rest
        self._time_wake_ups(clock)
        facts = self._weigh_current(process, presences, clock.now)
        ruling = rule_on_session(facts)
        is_only_one = len(log.turns) == 1 and not self._ledger.open_in(log)
        if not (is_only_one or ruling.in_progress):
            ruling = replace(ruling, due=NEVER)  # What came before it has yet to be decided.
        if ruling.in_progress and not facts.pending and ruling.due <= clock.now:
            self._held_by_status = facts.turn.last.uid
        if facts.pending and clock.now < (due := self._outlives_totals_at(process)):
            clock.look_again(due)
        self._put(facts, ruling, clock, NEVER)

    def _outlives_totals_at(self, process: Presence) -> float:
        """A CLI exits soon after its totals. If this one is still here by then, they were another's."""
        log = self._log
        return log.totals_seen + self._windows.no_receipt if log.totals and not process.gone else NEVER

    def _put(self, facts: StretchFacts, ruling: Ruling, clock: StabilityClock, followed_at: float) -> bool:
        """Returns whether the stretch has settled."""
        stretch = self._describe(facts, ruling, followed_at)
        span = Span(stretch.started_at, followed_at if ruling.rule == "next-request" else stretch.ended_at)
        if ruling.cause and doubts_stretch(self._sharing(span, facts.process), facts, ruling):
            ruling = replace(ruling, confirmed=False)
        if not clock.rule_on_stretch(stretch, ruling):
            return False
        self._close(facts, followed_at)
        return True

    def _sharing(self, span: Span, process: Presence) -> Sharing:
        return Sharing(span, process, self._log, self._ledger)

    # Stretches that something has followed

    def _settle_earlier(self, presences: Presences, clock: StabilityClock) -> Iterator[None]:
        """Settle each stretch that something has followed: a prompt, a later process, or work of no turn's."""
        log = self._log
        turns = log.turns
        oldest_open = min((agent.turns[0].first.at for agent in self._ledger.open_in(log)), default=math.inf)
        while True:
            self._implied_turns.add_next(presences)
            if not turns:
                return
            turn = turns[0]
            following = turns[1] if len(turns) > 1 else None
            until = turn.left_at or (following.first.at if following else math.inf)
            bounds = Bounds(turn, self._work, self._standing, log.entrypoint == "cli", self._windows)
            if oldest_open < until:  # Only its verdict says whether it ran until then.
                # The newest runs may be those of a prompt that has yet to be flushed.
                self._gather(bounds, min(until, max(turn.last.at, self._ledger.latest - self._windows.flush)))
                return
            if not clock.has_looked and (until < math.inf or log.runs):
                clock.look_again(AT_ONCE)
                return
            split_at = self._gather(bounds, until)
            is_split = split_at is not None  # A run began when all was over, and so begins the next stretch.
            if not is_split and until == math.inf:
                return
            if is_split and (gap := turn.ended_by) and gap.onward:  # This stretch was over before the switch.
                self._handovers.append(Handover.with_no_stretch(gap.onward, gap))
            ended_by = None if is_split else turn.ended_by
            onward = ended_by.onward if ended_by else None
            if not is_split and following and not onward and bounds.takes_turn(following):
                set_backs = self._ledger.set_backs
                is_out_of_order = set_backs.has_repeated(turn.last.at, following.first.at)
                if following.overtakes or (following.is_prompted and is_out_of_order):
                    log.note_mixed(following.first.at, max(set_backs.latest_by(following.first.at), turn.last.at))
                following.take_in(turns.popleft())
                yield
                continue
            process = presences.of(turn, log) if ended_by else presences.witnessed(turn, log)
            facts = self._weigh_earlier(bounds, split_at or until, replace(process, exit=None) if onward else process)
            if onward and self._hand_over(facts, onward, clock):
                continue
            ruling = rule_on_session(facts) if facts.exit else ending_of(facts, "next-request")
            # Standing work might have changed the ending. And while the model owes a reply, only a prompt ends it.
            owes_reply = facts.notice_given or self._work.ended_at > turn.last.at
            if not facts.exit and (facts.pending or (owes_reply and (onward or is_split))):
                ruling = replace(ruling, confirmed=False)
            self._put(facts, ruling, clock, split_at or until)
            yield

    def _hand_over(self, facts: StretchFacts, onward: Onward, clock: StabilityClock) -> bool:
        """Its process has switched. Returns whether the stretch goes on there, since a turn or finite work is open."""
        turn = facts.turn
        assert turn.ended_by and turn.ended_by.last_line
        sharing = self._sharing(Span(turn.first.at, onward.at), facts.process)
        has_plain_past = not doubts_handover(sharing, onward)
        left = Handover(onward, turn.ended_by.since, facts.standing, has_plain_past=has_plain_past)
        goes_on = bool(onward.is_mid_turn or onward.agent_ids or any(not task.is_standing for task in facts.pending))
        if not goes_on:
            self._handovers.append(left._replace(standing=(*facts.standing, *facts.pending)))
            return False
        has_stray = any(
            self._ledger.stayed_behind(each, self._ledger.agents[each].left_from) for each in onward.agent_ids
        )
        had_company = sharing.had_two_writers() or sharing.is_known_to_overlap()
        self._handovers.append(
            left._replace(
                since=turn.first.at,
                agent_ids=frozenset((*self._work.agent_ids, *onward.agent_ids)),
                lines=(turn.first, turn.ended_by.last_line),
                is_mixed=had_company or has_stray,
            )
        )
        runs = tuple((agent_id, self._ledger.agents[agent_id].run) for agent_id in onward.agent_ids)
        clock.hand_on(HandedOn(turn.first.uid, turn.position, turn.first.at, onward.session_id, onward.at, runs))
        self._close(facts, onward.at)
        return True

    def _gather(self, bounds: Bounds, until: float) -> float | None:
        """Take in the work that began before `until`. If a run began when all was over, stop at its start."""
        tasks = self._log.tasks
        runs = self._log.runs
        while tasks and tasks[0].came_by(bounds.turn, until):
            task = tasks.popleft()
            if task in self._standing:
                self._standing.add(task)
            else:
                self._work.add_task(task)
        self._work.drop_heard(bounds.turn.last.at)
        while runs and runs[-1].started_at < until:
            self._count_runs_that_go_on(bounds.turn, runs[-1].started_at)
            if not bounds.takes_run(runs[-1]):
                return runs[-1].started_at
            self._work.add_run(runs.pop())
        self._count_runs_that_go_on(bounds.turn, until)
        return None

    def _count_runs_that_go_on(self, turn: SessionTurn, began_before: float) -> None:
        """They have their verdicts in another conversation, and were open here until the switch."""
        gap = self._log.break_after(turn.last.at)
        if gap and gap.onward and gap.onward.agents_since < began_before:
            self._work.open_until = max(self._work.open_until, gap.until)

    def _close(self, facts: StretchFacts, followed_at: float) -> None:
        """Let go of a stretch, and keep the standing work that outlives it."""
        log = self._log
        tasks = self._work.tasks
        turn = log.last_settled = log.turns.popleft()
        self._work = Gathered()
        self._ledger.inbox.forget(max(turn.last.at, facts.process.gone_at))
        if facts.exit or (turn.ended_by and turn.ended_by.onward):
            log.forget([*tasks, *self._standing.tasks])
            self._standing.leave_behind(tasks)
            # No line shows an exit, so its shell may belong to a process that is still here.
            if facts.exit == "unknown" and facts.process.others and not turn.ended_by:
                self._standing.unseen_shell = any(launch.runs_a_shell for launch in facts.pending)
            if facts.notice_given and followed_at == NEVER:
                log.notice = None  # This ending covers it.
            return
        if facts.ignores_task:
            self._standing.remember(tasks)
        outliving = [launch for launch in facts.pending if launch.is_standing]
        log.forget([task for task in tasks if task.launch not in outliving])
        for task in tasks:
            if task.launch in outliving:
                self._standing.add(task)
        if followed_at == NEVER and not any(launch.runs_a_shell for launch in facts.standing):
            log.forget(self._standing.drop_shells())
        self._standing.drop_ended(turn.last.at)
        self._standing.unseen_shell |= self._held_by_status == turn.last.uid and followed_at < NEVER

    # What the rules are given

    def _weigh_earlier(self, bounds: Bounds, until: float, process: Presence) -> StretchFacts:
        turn = bounds.turn
        tasks = [task for task in self._work.tasks if task.end is None or task.end.at > until]
        pending = bounds.open_tasks(until)
        return replace(
            self._weigh_ends(turn, until, replace(process, status=None)),
            exit=process.exit,
            wrote_totals=bool(turn.ended_by and turn.ended_by.how == "orderly"),
            pending=tuple(task.launch for task in pending),
            standing=() if process.exit else tuple(self._standing.running_at(turn.last.at)),
            gave_up=any(task.launch.kind == "wakeup" and task not in pending for task in tasks),
            notice_given=turn.ended_by is not None and self._is_owed_reply(turn.ended_by.unanswered),
        )

    def _weigh_ends(self, turn: SessionTurn, until: float, process: Presence) -> StretchFacts:
        work = self._work
        ends = sorted((end for end in work.ends_since(turn.last.at) if end.at <= until), key=lambda end: end.at)
        return StretchFacts(
            turn=turn,
            process=process,
            windows=self._windows,
            first_run_at=work.began_at,
            has_open_task=any(task.end is None for task in work.tasks),
            owed_since=max((end.seen for end in ends), default=None),
            spoilt=next((end.spoilt for end in reversed(ends) if end.spoilt), None),
            are_ends_confirmed=all(end.confirmed for end in ends),
            cut_short=work.cut_short,
            is_cut_presumed=work.is_cut_presumed,
            skill=work.skill,
        )

    def _weigh_current(self, process: Presence, presences: Presences, now: float) -> StretchFacts:
        ledger = self._ledger
        log = self._log
        turn = log.turns[-1]
        agents = ledger.open_in(log)
        is_plainly_busy = process.status == "working" and process.is_terminal and not ledger.pane_teammates
        if not process.exit and (is_plainly_busy or (agents and not turn.finished)):  # A short cut for the usual case.
            return StretchFacts(turn=turn, process=process, windows=self._windows, open_runs=len(agents))
        own_tasks = (task for task in (*self._work.tasks, *log.tasks) if task not in self._standing)
        launches = [task.launch for task in own_tasks if task.end is None]
        awaited = [launch for launch in launches if now < self._give_up_on(launch)]
        pending = [launch for launch in awaited if not is_ruled_out(launch, process)]
        sharing = self._sharing(Span(turn.first.at, math.inf), process)
        # Another process's standing work might hold it for ever.
        another_has_left = now >= self._outlives_totals_at(process)
        holding = (each for each in pending if each.is_standing)
        doubted = [each for each in holding if another_has_left or sharing.had_two_writers_since(each.place.at)]
        pending = [each for each in pending if each not in doubted]
        at_work, through_runs = self._open_runs(agents, process, presences, pending)
        standing = tuple(each for each in self._standing.running_at(math.inf) if not is_ruled_out(each, process))
        has_old_shell = self._standing.unseen_shell or any(launch.runs_a_shell for launch in standing)
        has_own_shell = any(launch.runs_a_shell for launch in (*pending, *through_runs))
        if process.status == "background" and not has_own_shell:
            had_company = (
                process.has_met_another or log.had_second_process or sharing.had_two_writers_since(turn.first.at)
            )
            has_old_shell |= process.may_have_brought_work or had_company
        ignores_shell = process.status == "background" and has_old_shell
        if ignores_shell:
            process = replace(process, status="idle")  # As it would be if that shell were not there.
        facts = self._weigh_ends(turn, math.inf, process)
        notice_given = log.unanswered and self._is_owed_reply(log.notice)
        return replace(
            facts,
            exit=process.exit,
            wrote_totals=log.totals is not None,
            open_runs=at_work,
            pending=(*pending, *through_runs),
            standing=standing,
            ignores_shell=ignores_shell,
            ignores_task=bool(doubted),
            gave_up=len(awaited) < len(launches),
            owed_since=max(log.notice_seen, facts.owed_since or 0) if notice_given else facts.owed_since,
            notice_given=notice_given,
            has_teammates=bool(ledger.teammates),
            stays_busy=bool(ledger.pane_teammates),
            is_inbox_empty=ledger.inbox.is_empty,
            had_shell=len(pending) < len(awaited),
        )

    def _is_owed_reply(self, notice: Prompt | None) -> bool:
        """News of an earlier stretch's standing work is not this one's to answer."""
        return notice is not None and not self._standing.caused(notice.tasks)

    def _open_runs(
        self, agents: Iterable[Agent], process: Presence, presences: Presences, pending: list[Launch]
    ) -> tuple[int, list[Launch]]:
        """How many subagents are plainly at work, and the pending work that the others stand for."""
        at_work = 0
        found: list[Launch] = []
        in_workflow = any(launch.kind == "workflow" for launch in pending)
        for agent in agents:
            meta = agent.meta
            if launch := self._ledger.teammates.get((meta and meta.name) or ""):
                found.append(launch)
            elif in_workflow and meta and meta.agent_type == "workflow-subagent":
                continue
            elif not agent.turns[-1].finished:
                at_work += 1
            else:
                run, ruling = self._runs.assess(agent, presences)
                tasks = [task for task in run.running if task.kind != "agent"]
                found += tasks
                at_work += not (ruling.rule == "held" and tasks and not process.at_rest)
        return at_work, found

    def _time_wake_ups(self, clock: StabilityClock) -> None:
        """Each deadline is set once, in awake time, so that a machine that has slept gives the CLI its chance."""
        spoke_at = self._log.turns[-1].last.at
        known = self._wake_ups
        self._wake_ups = {}
        for task in self._work.tasks:
            if task.end is None and (due := due_at(task, spoke_at)) < math.inf:
                wake_up = known.get(task.launch.task)
                if wake_up is None or wake_up.due_at != due:
                    wake_up = _WakeUp(due, give_up=clock.now + due + self._windows.overdue - clock.wall)
                self._wake_ups[task.launch.task] = wake_up
                if wake_up.give_up > clock.now:
                    clock.look_again(wake_up.give_up)

    def _give_up_on(self, launch: Launch) -> float:
        return self._wake_ups[launch.task].give_up if launch.task in self._wake_ups else NEVER

    # What the clock is given

    def _describe(self, facts: StretchFacts, ruling: Ruling, followed_at: float) -> Stretch:
        work = self._work
        turn = facts.turn
        spending = work.spending
        if followed_at == NEVER:  # A run that is still open may have kept its turns from being joined.
            for earlier in reversed(list(self._log.turns)[:-1]):
                turn = turn.joined_to(earlier)
            for done in self._log.runs:
                spending = spending.plus(done.spending)
        spoilers = (end.at for end in work.ends_since(turn.last.at) if end.spoilt and end.at < followed_at)
        arrivals = self._ledger.arrivals if self._log.may_be_by("cli") else ()
        switches = (each.place.at for each in arrivals if turn.first.at < each.place.at < followed_at)
        gone_at = max([facts.process.gone_at, *switches]) if ruling.cause in ("died", "exited") else 0
        return Stretch(
            who=facts.process.who,
            # The oldest versions write a skill's command only once the skill is over.
            started_at=min(turn.first.at, work.skill.started_at.timestamp()) if work.skill else turn.first.at,
            ended_at=max([turn.last.at, work.ended_at, min(gone_at, followed_at), *spoilers]),
            goes_on=followed_at == NEVER and self._goes_on(facts, ruling),
            evidence=_cite(facts, ruling),
            prompt=turn.prompt,
            calls=tuple(map(as_open_call, turn.calls.values())),
            last_text=turn.last_said or (work.skill.last_text if work.skill else None),
            structured=turn.structured and turn.structured.value,
            model=turn.model or (work.skill.model if work.skill else None),
            spending=turn.spending.plus(spending),
            context_tokens=turn.context_tokens,
            branch=turn.branch,
            denials=turn.denials + work.denials,
            first_line=turn.first.uid,
            last_line=(work.last_id or "") if turn.stands_in else turn.last.uid,
            position=turn.position,
            began_in=self._ledger.inheritance.began_in(turn.first, turn.last),
            followed_at=followed_at,
            subagents=Tally(**work.outcomes),
            pending=_pending(facts, ruling),
            cost_usd=facts.turn.cost_usd,
        )

    def _goes_on(self, facts: StretchFacts, ruling: Ruling) -> bool:
        process = facts.process
        turn = facts.turn
        if process.exit or process.who.witness_id is None or len(self._log.turns) > 1:
            return False
        if ruling.in_progress:
            return not self._ledger.open_in(self._log)
        if (process.status_at or 0) > turn.last.at and (turn.finished or process.status == "working"):
            return False  # The record turns busy a moment before a new prompt is written.
        shows_work = process.status == "working" and not self._ledger.pane_teammates
        return shows_work or (process.status != "idle" and not turn.finished)


def _cite(facts: StretchFacts, ruling: Ruling) -> tuple[Citation, ...]:
    process = facts.process
    if ruling.cause and not ruling.in_progress:
        return (facts.turn.cite(), *process.cite(ruling.rule))
    tasks = [task.place.cite(f"launch of {task.kind} {task.task}") for task in facts.pending]
    status = [Citation(f"the status is {process.status or 'not stated'}", process.record)] if process.record else []
    return (facts.turn.cite(), *tasks, *status)


def _pending(facts: StretchFacts, ruling: Ruling) -> tuple[Pending, ...]:
    if ruling.in_progress:  # If only the status says that a shell runs, we know nothing of it.
        return _as_pending(facts.pending) or (Pending(kind="shell"),)
    if facts.exit:
        return ()
    return _as_pending([*facts.standing, *(launch for launch in facts.pending if launch.is_standing)])


def _as_pending(launches: Iterable[Launch]) -> tuple[Pending, ...]:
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
