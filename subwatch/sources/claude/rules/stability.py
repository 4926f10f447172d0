"""The stability clock of one process: the only judge of whether work has finished."""

import math
from collections.abc import Iterable, Sequence, Set
from dataclasses import replace

from subwatch.clock.windows import Windows
from subwatch.events import Citation, OpenCall, Pending
from subwatch.sources.claude.lines.evidence import Evidence, Place
from subwatch.sources.claude.rules.common import NEVER, Ruling
from subwatch.sources.claude.rules.findings import Assessment, Finding, Judgement, Presence, Stamp
from subwatch.sources.claude.rules.ledger import Ledger, Reported
from subwatch.sources.claude.rules.runs import Runs, cite
from subwatch.sources.claude.rules.session_log import Exit, SessionLog
from subwatch.sources.claude.rules.session_rules import rule_on_session
from subwatch.sources.claude.rules.stretches import Stretches, as_pending, pending_of
from subwatch.sources.values import pruned


class StabilityClock:
    def __init__(
        self,
        *,
        began: float,
        report_from: float,
        windows: Windows,
        reported: Reported,
        handovers: Sequence[float] = (),
        settled_until: float = -math.inf,
        settle_pending: bool = False,
    ) -> None:
        """Times are the CLI's.

        What was written before `began` is an earlier process's work, and what ended before `report_from` is history.
        `handovers` are the times at which the session came to the background. After a restart, `settled_until` and
        `settle_pending` say where the earlier watcher left off, and `reported` what it said of each subagent.
        """
        self._log = SessionLog(began, report_from, settled_until, windows.wake)
        self._ledger = Ledger(self._log, reported, handovers)
        self._runs = Runs(self._ledger, windows)
        self._stretches = Stretches(self._ledger, self._runs, windows, settle_pending)
        self._windows = windows
        self._judged_at = 0.0
        self._held_back: list[Finding] = []

    # What it is told

    def add(self, evidence: Evidence, agent_id: str | None, since: float, now: float) -> None:
        """Take evidence from the session's files, or from a subagent's, whose work before `since` was another's."""
        self._ledger.add(evidence, agent_id, since, now)

    def link(self, agent_ids: Iterable[str]) -> None:
        """These subagents came along when the session went to the background."""
        self._ledger.linked.update(agent_ids)

    def disown(self, agent_id: str, since: float = -math.inf) -> None:
        """Leave its work from that time on to another process's clock."""
        self._ledger.disown(agent_id, since)

    def set_back(self, seconds: float) -> None:
        """The wall clock was set back."""
        self._ledger.set_back(seconds)

    # What it decides

    def judge(self, process: Presence, stamp: Stamp, *, looked: bool) -> Judgement:
        """`looked` says that every file that could overturn a verdict has just been read."""
        self._judged_at = stamp.now
        if not process.gone:
            self._log.lived_since(stamp.started_at)
        elif own_end := self._log.first_break_since(stamp.started_at):
            # The process that we know of went back then. What followed is a later one's, which left no record.
            if process.gone == "killed" and own_end.how != "killed":  # Totals before the break were another's.
                own_end.how = "died"
            process = replace(process, status=None, gone="vanished")
        process, flushed_by = self._believed(process), process.since + self._windows.flush
        flushing = process.gone == "vanished" and stamp.now < flushed_by and self._may_be_flushing(stamp)
        if flushing:
            process = replace(process, gone=None, status="working")
        self._runs.exit = self._exit(process, stamp)
        if self._runs.exit == "orderly":
            stamp = replace(stamp, gone_at=max(stamp.gone_at, self._log.exited_at))
        found = list(self._runs.judge(process, stamp, looked))
        found += [flushed_by] if flushing else self._stretches.judge(process, stamp, looked)
        findings = [each for each in found if isinstance(each, Finding)]
        deadline = min((each for each in found if not isinstance(each, Finding)), default=NEVER)
        findings, self._held_back = self._held_back + findings, []
        if deadline <= stamp.now and not looked:  # Or else a start could be told before an ending that preceded it.
            findings, self._held_back = [], findings
        return Judgement(findings, deadline, over=bool(process.gone and looked))

    def announce_early(self, process: Presence, stamp: Stamp) -> list[Finding]:
        """The runs that are plainly going on, for while the session's own long transcript is still being read."""
        return list(self._runs.announce_early(process, stamp))

    def successor_due(self, process: Presence) -> float | None:
        """The process is gone. If it may have gone to the background with work open, by when must the next show?"""
        turns = [agent.turns[-1] for agent in self._ledger.open.values()]
        cut_off = any(turn.interrupted or turn.picked_up for turn in turns)
        if (cut_off and process.status == "blocked") or (self._ledger.has_moved and self.unsettled):
            return process.since + self._windows.handover
        # We missed the dialog, so we were away: a successor would be there by now.
        return process.since + self._windows.flush if cut_off and process.gone != "killed" else None

    def _believed(self, process: Presence) -> Presence:
        """A dead process is believed to have been at rest only if no prompt, and no much later line, has followed."""
        said_at = process.status_at or math.inf
        outdated = self._ledger.latest > said_at + self._windows.flush or self._log.prompted_at > said_at
        if process.gone and outdated and process.status in ("idle", "background"):
            return replace(process, status=None)
        return process

    def _may_be_flushing(self, stamp: Stamp) -> bool:
        """A record can be removed before the last lines are flushed."""
        turn = self._log.turns[-1] if self._log.turns else None
        mid_work = bool(self._ledger.open) or (turn is not None and not turn.finished)
        return mid_work and (stamp.gone_at > 0 or self._ledger.latest > stamp.wall - self._windows.no_receipt)

    def _exit(self, process: Presence, stamp: Stamp) -> Exit | None:
        if process.gone in (None, "killed"):
            return process.gone and "killed"
        if totals := self._log.totals:
            return "died" if totals.by_later_process else "orderly"
        # Older versions write no totals. A record that went while we were away may have been swept by another CLI.
        return "orderly" if process.gone == "exited" and stamp.gone_at else "unknown"

    # What it knows

    @property
    def latest(self) -> float:
        """The time of the newest line."""
        return self._ledger.latest

    @property
    def unsettled(self) -> bool:
        return self._stretches.unsettled

    @property
    def settle_pending(self) -> bool:
        """The next settling is to be published, however old its lines are."""
        return self._stretches.settle_pending

    @property
    def is_answered(self) -> bool:
        """Is `session.answered` the last word, with no work since?"""
        return self._stretches.is_answered()

    def shows_work(self, process: Presence) -> bool:
        """Does the status say that work goes on?"""
        return self._stretches.shows_work(process)

    @property
    def cost_usd(self) -> float | None:
        return self._log.cost_usd

    @property
    def title(self) -> str | None:
        """The name that the transcript gives the session."""
        return self._ledger.title

    @property
    def tool(self) -> str | None:
        """The tool that the session itself is calling."""
        return turn.tool if (turn := self._log.current) else None

    @property
    def open_agents(self) -> Set[str]:
        """The subagents that have a run with no verdict."""
        return self._ledger.open.keys()

    @property
    def pane_teammates(self) -> Set[str]:
        """The teammates whose transcripts lie outside the session's folder."""
        return self._ledger.pane_teammates

    def is_routine(self, agent_id: str, path: str) -> bool:
        """Is it the transcript of a run with no receipt? Then no line in it can bring a verdict at once."""
        agent = self._ledger.open.get(agent_id)
        return agent is not None and agent.transcript == path and not self._ledger.has_receipts(agent)

    def missing_agents(self, seen_before: float) -> list[Place]:
        """The launches, seen before that awake time, of subagents of which no file has been seen since."""
        return [place for place, seen in self._ledger.missing.values() if seen < seen_before]

    def pending(self, process: Presence) -> tuple[Pending, ...]:
        """What keeps the session from settling while `session.answered` is the last word, or else standing work."""
        if not self.is_answered or process.gone:
            return as_pending(self._stretches.standing(process))
        stretch = self._stretches.weigh(process, self._judged_at)
        return pending_of(stretch) if stretch.pending or process.status == "background" else ()

    def open_calls(self, asked_at: float | None = None) -> tuple[OpenCall, ...]:
        """The likeliest question first. A call that is only waiting for its subagent is left out.

        Questions are put in the order of their calls. A call from well before the asking began is more likely a tool
        at work, though a slow hook can hold a question up.
        """
        too_early = asked_at - self._windows.last_lines if asked_at else -math.inf
        agents = self._ledger.open.values()
        delegated = {agent.meta.tool_use_id for agent in agents if agent.meta}
        calls = [(call, None, None) for call in self._log.current.calls.values()] if self._log.current else []
        of_agents = [
            (call, agent.id, agent.meta.description if agent.meta else None)
            for agent in agents
            for call in agent.turns[-1].calls.values()
        ]
        ordered = sorted([*calls, *of_agents], key=lambda found: (found[0].at < too_early, found[0].at))
        return tuple(
            OpenCall(id=call.id, agent_id=agent_id, description=description, tool=call.tool, input=pruned(call.input))
            for call, agent_id, description in ordered
            if call.id not in delegated
        )

    def assess_run(self, agent_id: str, process: Presence, now: float) -> Assessment | None:
        """None if the subagent has no open run."""
        if (agent := self._ledger.open.get(agent_id)) is None:
            return None
        run, ruling = self._runs.assess(agent, self._believed(process))
        found = _assessment(ruling, cite(run), now)
        found = replace(found, run=agent.run, tool=run.turn.tool, tokens=run.turn.usage.total)
        if ruling.rule == "held" or run.turn.final:
            return replace(found, state="waiting" if ruling.rule == "held" else "answered")
        return (
            replace(found, state="stalled") if agent.stalled and run.turn.seen + self._windows.stall <= now else found
        )

    def assess_session(self, process: Presence, now: float) -> Assessment | None:
        """None if the session has no work that has yet to settle."""
        runs = [
            agent.turns[-1].last.cite(f"subagent {agent.id} has no verdict") for agent in self._ledger.open.values()
        ]
        if not self._log.turns:
            return _assessment(Ruling("subagents-running", "its subagents"), tuple(runs), now) if runs else None
        stretch = self._stretches.weigh(self._believed(process), now)
        ruling = rule_on_session(stretch)
        tasks = [task.place.cite(f"launch of {task.kind} {task.task}") for task in stretch.pending]
        ruling = replace(ruling, due=NEVER) if ruling.in_progress else ruling
        return replace(_assessment(ruling, (stretch.turn.cite(), *runs, *tasks), now), tool=stretch.turn.tool)


def _assessment(ruling: Ruling, evidence: tuple[Citation, ...], now: float) -> Assessment:
    in_view = ruling.due < NEVER
    return Assessment(
        rule=ruling.rule,
        waiting_for=ruling.waiting_for,
        expected=ruling.outcome if in_view else None,
        due_in=round(max(0.0, ruling.due - now), 1) if in_view else None,
        evidence=evidence,
    )
