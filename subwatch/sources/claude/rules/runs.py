"""Apply the rules to each subagent's open run, and put the ruling before the clock."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from subwatch.clock.rulings import AT_ONCE, NEVER, Ruling, Run
from subwatch.clock.stability import StabilityClock
from subwatch.clock.windows import Windows
from subwatch.events import Citation, SubagentCompleted
from subwatch.sources.claude.lines.evidence import Launch
from subwatch.sources.claude.rules.breaks import Span
from subwatch.sources.claude.rules.common import Ended, as_open_call
from subwatch.sources.claude.rules.doubt import doubts_run
from subwatch.sources.claude.rules.ledger import Agent, LastRun, Ledger
from subwatch.sources.claude.rules.presence import Presence, Presences
from subwatch.sources.claude.rules.receipts import FLAG, STAMP_SKEW
from subwatch.sources.claude.rules.run_rules import RunFacts, is_same, rule_on_run, rule_on_superseded
from subwatch.sources.claude.rules.session_log import Done, Heard
from subwatch.sources.claude.rules.sharing import Sharing
from subwatch.sources.claude.rules.turn import Turn

_DECISIVE = ("stopped", "exited", "failed", "errored", "limit")


class Runs:
    def __init__(self, ledger: Ledger, windows: Windows) -> None:
        self._ledger = ledger
        self._windows = windows
        self._inheritance = ledger.inheritance
        self._children: dict[str, list[Agent]] = {}
        self._plainly_working: set[str] = set()
        """Those that the table's last row fitted, with no receipt. Only news can change that."""

    def judge(self, presences: Presences, clock: StabilityClock, *, processes_changed: bool) -> Iterator[None]:
        ledger = self._ledger
        self._plainly_working = set() if processes_changed else self._plainly_working - ledger.changed
        ledger.changed.clear()
        self._children = {}
        due: list[Agent] = []
        for agent in ledger.open.values():
            if agent.meta and agent.meta.parent_agent_id:
                self._children.setdefault(agent.meta.parent_agent_id, []).append(agent)
            if agent.id not in self._plainly_working or ledger.receipts_about(agent):
                due.append(agent)
        has_breaks = any(log.breaks for log in ledger.logs)
        # Newest first, so that a child is judged before the parent that waits for it.
        for agent in sorted(due, key=lambda agent: -agent.turns[0].first.at):
            self._plainly_working.discard(agent.id)
            if has_breaks:
                self._drop_later_runs(agent, presences)
            while agent.turns and self._put(agent, *self.assess(agent, presences), presences, clock):
                yield

    def _drop_later_runs(self, agent: Agent, presences: Presences) -> None:
        """Two conversations can read one file. What it gains while the process is in the other is not this one's."""
        for index, turn in enumerate(agent.turns):
            log = self._ledger.log_of(turn.first)
            if log.was_left_between(agent.first_at, turn.first.at) and presences.witnessed(turn, log).gone:
                self._ledger.let_go(agent, index)
                return

    def judge_proved(self, agent_ids: Iterable[str], presences: Presences, clock: StabilityClock) -> None:
        """Only those of these that launched nothing, and whose answer the CLI's notice has confirmed."""
        for agent in filter(None, map(self._ledger.open.get, agent_ids)):
            facts, ruling = self.assess(agent, presences)
            is_proved = ruling.rule == "answer-and-receipt" and ruling.due == AT_ONCE and facts.has_notice
            if is_proved and not facts.turn.launches:
                self._put(agent, facts, ruling, presences, clock)

    def announce(self, agent_ids: Iterable[str], presences: Presences, clock: StabilityClock) -> None:
        """Only those of these that are plainly in their first run, in a process that we can see at work."""
        for agent in filter(None, map(self._ledger.open.get, agent_ids)):
            facts, ruling = self.assess(agent, presences)
            is_at_work = ruling.rule == "working" and not facts.turn.finished and facts.process.status == "working"
            if is_at_work and facts.process.is_visible and len(agent.turns) == agent.run == 1:
                clock.rule_on_run(self._describe(agent, facts, ruling, clock), ruling)

    def _put(self, agent: Agent, facts: RunFacts, ruling: Ruling, presences: Presences, clock: StabilityClock) -> bool:
        """Put its first open run before the clock. Returns whether that has ended."""
        run = self._describe(agent, facts, ruling, clock)
        if ruling.cause and doubts_run(self._sharing(agent, facts.turn, run.ended_at, facts.process), facts, ruling):
            ruling = replace(ruling, confirmed=False)
        if ending := clock.rule_on_run(run, ruling):
            self._close(agent, facts, ending, clock.now)
        elif ruling.rule == "working" and len(agent.turns) == 1 and not facts.turn.finished:
            is_taken_to_be_there = presences.look_again < NEVER  # Time alone will change that.
            if not is_taken_to_be_there:
                self._plainly_working.add(agent.id)
        return ending is not None

    def _sharing(self, agent: Agent, turn: Turn, until: float, process: Presence) -> Sharing:
        """A child runs in its parent's process, so doubt about the parent's is doubt about its own."""
        parent = self._ledger.open.get((agent.meta and agent.meta.parent_agent_id) or "")
        since = min(turn.first.at, parent.turns[0].first.at) if parent else turn.first.at
        return Sharing(Span(since, until), process, self._ledger.log_of(turn.first), self._ledger)

    def _may_be_anothers(self, agent: Agent, turn: Turn, process: Presence) -> bool:
        return (
            self._inheritance.is_borrowed(agent.id)
            or self._ledger.was_brought(turn)
            or bool(process.others or self._ledger.loose_ends)
            or not self._sharing(agent, turn, math.inf, process).has_plain_past()
        )

    # The bounds of a run

    def assess(self, agent: Agent, presences: Presences) -> tuple[RunFacts, Ruling]:
        """The agent's first open run, and the ruling on it."""
        turn = agent.turns[0]
        for index, following in enumerate(agent.turns[1:]):
            facts = self._weigh(agent, turn, index, presences)
            if told := agent.told_verdict_on(turn):
                if following.first.at > told.ended_at.timestamp():
                    return facts, _as_told(told)
            elif self._is_later_processes(facts, following, presences):
                return facts, rule_on_run(facts)
            elif ruling := rule_on_superseded(facts):
                return facts, ruling
            elif self._ledger.log_of(following.first) is not self._ledger.log_of(turn.first):
                facts = replace(
                    facts, exit="unknown"
                )  # Another entrypoint goes on, so we took the wrong process for its.
                return facts, rule_on_run(facts)
            turn = following.joined_to(turn)
        facts = self._weigh(agent, turn, len(agent.turns) - 1, presences)
        ruling = rule_on_run(facts)
        told = agent.told_verdict_on(turn)
        return facts, _as_told(told) if told and ruling.due > AT_ONCE else ruling

    def _is_later_processes(self, facts: RunFacts, following: Turn, presences: Presences) -> bool:
        """Had the process of this turn gone when the next one was written?"""
        log = self._ledger.log_of(facts.turn.first)
        its_log = self._ledger.log_of(following.first)
        if facts.exit is None:  # It may have gone all the same, and only be awaited for its last lines.
            return its_log is not log and facts.process.held_until > -math.inf
        if its_log is log and (gap := log.break_after(facts.turn.last.at)):
            return gap.until <= following.first.at
        return its_log is not log or presences.witnessed(following, log).who.witness_id != facts.process.who.witness_id

    # What the rules are given

    def _weigh(self, agent: Agent, turn: Turn, index: int, presences: Presences) -> RunFacts:
        ledger = self._ledger
        at_handover = turn.interrupted and self._was_at_handover(agent, turn, index)
        if at_handover and self._inheritance.is_linked(agent.id):
            turn = replace(turn, interrupted=False)  # It came along, and goes on.
        process = presences.of(turn, ledger.log_of(turn.first))
        receipts = [heard for heard in ledger.receipts_for(agent, index) if _counts(heard, turn, process.is_visible)]
        heard = _as_its_own(max(receipts, key=_weight), turn) if receipts else None
        ends = [(launch, self._end_of(launch.task)) for launch in self._own_work(agent, turn, index, receipts)]
        is_noted_lost = heard is not None and heard.receipt.status == "lost"
        may_be_elsewhere = self._inheritance.is_borrowed(agent.id) and not self._surely_came_along(agent, turn)
        followed_since = math.inf if may_be_elsewhere else self._followed_since(agent)
        return RunFacts(
            turn=turn,
            turns=index + 1,
            number=agent.run,
            may_be_elsewhere=may_be_elsewhere,
            may_be_miscounted=turn.first.at < turn.asked_at < followed_since,
            heard=heard,
            running=[launch for launch, end in ends if end is None],
            untold=[end for _, end in ends if end],
            flushed=heard is not None and heard.at + 2 * self._windows.flush < ledger.latest,
            at_handover=at_handover,
            has_idle_bystander=process.is_between_turns and self._may_be_anothers(agent, turn, process),
            exit="died" if is_noted_lost and process.exit in (None, "unknown") else process.exit,
            process=process,
            windows=self._windows,
        )

    def _followed_since(self, agent: Agent) -> float:
        """Since when we have had the session's lines about it. Work with no plain past may have come without them."""
        doubtful = (each for each in self._ledger.arrivals if each.is_mixed or not each.has_plain_past)
        return max([agent.own_since, *(each.place.at for each in doubtful)])

    def _surely_came_along(self, agent: Agent, turn: Turn) -> bool:
        return self._ledger.was_brought(turn) and not self._ledger.stayed_behind(agent.id, turn.first.at)

    def _was_at_handover(self, agent: Agent, turn: Turn, index: int) -> bool:
        until = min(turn.last.at + self._windows.handover, agent.next_turn_at(index))
        moves = (*self._ledger.moves, *(arrival.place.at for arrival in self._ledger.arrivals))
        is_only_shown_by_link = self._inheritance.is_linked(agent.id) and not moves
        return is_only_shown_by_link or any(turn.last.at - STAMP_SKEW <= at < until for at in moves)

    def _own_work(self, agent: Agent, turn: Turn, index: int, receipts: list[Heard]) -> list[Launch]:
        launches = list(turn.launches.values())
        if launches and any(heard.receipt.kind in ("tool result", "command output") for heard in receipts):
            # A foreground subagent's shells are killed, with no notice, when it returns.
            launches = [launch for launch in launches if launch.kind not in ("shell", "monitor")]
        for child in self._children.get(agent.id, ()):
            if child.id in turn.launches:
                continue
            if child.turns and child.meta:
                first = child.turns[0].first
                has_returned = child.meta.foreground and child.turns[-1].finished
                # If its last run was only presumed lost, the children of that run are still its own.
                own_since = -math.inf if agent.last_run and agent.last_run.cut_off else turn.first.at
                own_until = min(turn.last.at + STAMP_SKEW, agent.next_turn_at(index))
                if own_since <= first.at <= own_until and not has_returned:
                    launches.append(Launch(first, child.id, "agent"))
            elif child.last_run and child.last_run.was_cut_off_during(turn):
                launches.append(Launch(turn.last, child.id, "agent"))  # It was resumed, and has just been judged.
        return launches

    def _end_of(self, task: str) -> Ended | None:
        if child := self._ledger.agents.get(task):
            last_run = child.last_run
            if child.turns or last_run is None or last_run.cut_off:
                return None
            return Ended(last_run.covers_until, last_run.seen, last_run.spoilt, last_run.confirmed)
        heard = self._ledger.receipts.end_of(task)
        return Ended.by_receipt(heard) if heard else None

    # What the clock is given

    def _describe(self, agent: Agent, facts: RunFacts, ruling: Ruling, clock: StabilityClock) -> Run:
        meta = agent.meta
        turn = facts.turn
        launch = self._ledger.teammates.get(meta.name or "") if meta else None
        description = meta.description if meta else None
        return Run(
            who=facts.process.who,
            started_at=turn.first.at,
            ended_at=_ended_at(facts, ruling),
            goes_on=_goes_on(facts, ruling, clock),
            evidence=_cite(facts) + facts.process.cite(ruling.rule),
            prompt=turn.prompt,
            calls=tuple(as_open_call(call, agent.id, description) for call in turn.calls.values()),
            last_text=turn.last_said,
            structured=turn.structured and turn.structured.value,
            model=turn.model,
            spending=turn.spending,
            context_tokens=turn.context_tokens,
            branch=turn.branch,
            denials=turn.denials,
            agent_id=agent.id,
            number=agent.run,
            # A first run can be known before its first line. Later ones are named by theirs, not by a count.
            name_in_ids=turn.first.uid if agent.run > 1 else "",
            seen=turn.seen,
            is_answered=turn.final,
            is_told_elsewhere=agent.is_back_home and self._ledger.was_brought(Turn.of_one_line(turn.last)),
            agent_type=meta.agent_type if meta else None,
            description=description,
            parent_agent_id=meta.parent_agent_id if meta else None,
            tool_use_id=(meta.tool_use_id if meta else None) or (launch.call_id if launch else None),
            transcript=agent.transcript or (meta.transcript if meta else None),
        )

    def _close(self, agent: Agent, facts: RunFacts, ending: SubagentCompleted, now: float) -> None:
        turn = facts.turn
        log = self._ledger.log_of(turn.first)
        ended_at = _ended_at(facts, Ruling(ending.rule, cause=ending.cause))
        covers_until = max(ended_at, facts.heard.at if facts.heard and agent.transcript is None else turn.last.at)
        last_run = LastRun.of(ending, covers_until, now)
        open_until = max([ended_at, *(ended.at for ended in facts.untold)])
        gap = log.break_after(turn.last.at)
        if last_run.cut_off:
            open_until = gap.until if gap else max(ended_at, log.latest + STAMP_SKEW)
        started_at = min(turn.first.at, ended_at)  # The wall clock may have been set back.
        log.runs.append(Done(ending, started_at, ended_at, open_until, last_run.cut_off, agent.serves_command, now))
        if facts.may_be_elsewhere and any(turn.first.at < at < turn.last.at for at in self._ledger.moves):
            log.note_mixed(turn.first.at, turn.first.at)  # It worked on where it was, so another process moved.
        if turn.first.at < agent.own_since and not self._ledger.was_brought(turn):
            log.note_mixed(turn.first.at, ended_at)  # It came by a switch that we have not found, and so may more.
        if not facts.has_notice:
            self._ledger.inbox.expect_notice(agent.names, ended_at)
        # The next process notes it as lost. If only a later one did, it was still at work in between.
        noted_by = gap.until + STAMP_SKEW if gap else math.inf
        is_noted = facts.heard is not None and facts.says == "lost" and facts.heard.at <= noted_by
        is_presumed = not ending.confirmed and not is_noted and ending.outcome in ("stopped", "lost", "incomplete")
        self._ledger.close_run(agent, facts.turns, last_run, is_presumed=is_presumed)


def _as_told(told: SubagentCompleted) -> Ruling:
    return Ruling(told.rule, cause=told.cause, due=AT_ONCE, confirmed=False, result=told.result, error=told.error)


def _goes_on(facts: RunFacts, ruling: Ruling, clock: StabilityClock) -> bool:
    if facts.process.exit or facts.process.who.witness_id is None or (ruling.outcome and not ruling.in_progress):
        return False
    # Its children may have ended too, so that only their verdicts are still due.
    children = [clock.runs.get(task.task) for task in facts.running]
    return not (ruling.rule == "held" and children and all(child and not child.work.goes_on for child in children))


def _ended_at(facts: RunFacts, ruling: Ruling) -> float:
    turn = facts.turn
    if ruling.rule in ("process-gone", "lost-notice"):
        return max(turn.last.at, facts.process.gone_at)
    is_spoilt = ruling.outcome != "success" and turn.answer is not None
    spoilers = [ended.at for ended in facts.untold] if is_spoilt else []
    noticed_at = _stamped_at(facts.heard) if facts.heard else 0
    last_at = turn.last.at
    if noticed_at and turn.interrupted:  # The marker can be written after the session has replied.
        last_at = max(turn.prompted_at, turn.replied_at or 0)
    return max([last_at, noticed_at, *spoilers])


def _counts(heard: Heard, turn: Turn, is_process_visible: bool) -> bool:
    if heard.receipt.status == "lost":  # A second CLI on the session says so of work that is going on.
        return not is_process_visible
    return heard.receipt.status != "returned" or is_same(heard.receipt.text, turn.answer)


def _as_its_own(heard: Heard, turn: Turn) -> Heard:
    """A stop that follows the totals is the exit's doing, unless those are another entrypoint's."""
    receipt = heard.receipt
    if receipt.status == "exited" and turn.last.entrypoint not in (None, receipt.place.entrypoint):
        return replace(heard, receipt=replace(receipt, status="stopped"))
    return heard


def _weight(heard: Heard) -> tuple[bool, bool, float]:
    """A receipt that names a cause beats one that does not, and any beats a bare flag."""
    return heard.receipt.status in _DECISIVE, heard.receipt.kind != FLAG, heard.at


def _stamped_at(heard: Heard) -> float:
    """The receipt's own timestamp, if it has one. A flag has only its file's mtime, which a copy changes.

    A notice can be delivered long after it was queued.
    """
    receipt = heard.receipt
    return 0.0 if receipt.kind == FLAG or receipt.delivery or heard.at == math.inf else receipt.place.at


def _cite(facts: RunFacts) -> tuple[Citation, ...]:
    receipts = [facts.heard.receipt] if facts.heard else []
    return (
        facts.turn.cite(),
        *(receipt.place.cite(f"the CLI's {receipt.kind}: {receipt.status}") for receipt in receipts),
        *(task.place.cite(f"launch of {task.kind} {task.task}") for task in facts.running),
    )
