"""Rescan one process: read its spans, put the evidence before its clock, and hand the findings to the publisher."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from subwatch.clock.windows import Windows
from subwatch.events import Ending, SessionEnded, SessionSettled, event_id
from subwatch.loop.reading import Reading
from subwatch.loop.status import StatusReporter
from subwatch.results.index import Activity, Run
from subwatch.results.publisher import Publisher
from subwatch.results.storage import SavedProcess
from subwatch.sessions.process import CliProcess, Phase, Role
from subwatch.sessions.registry import Registry
from subwatch.sources.claude.files.scan import Scan
from subwatch.sources.claude.lines.pins import NO_TRANSCRIPT, Broken, Pin
from subwatch.sources.claude.rules import Finding, Judgement, Presence, StabilityClock, Stamp, in_order
from subwatch.system.time import Clock
from subwatch.warnings import Warnings

SLICE = 0.008
"""Seconds of reading, after which other processes and the host get their turn."""
_SUCCESSOR_POLL = 0.25


@dataclass(frozen=True)
class Surroundings:
    """What the followers of one Claude folder share."""

    registry: Registry
    publisher: Publisher
    warnings: Warnings
    clock: Clock
    windows: Windows
    wanted_since: Callable[[CliProcess], float | None]
    """From when on somebody needs all of a process's lines; None if nobody needs it read."""
    down_until: Callable[[], float]
    """What happened before this time happened while no watcher ran."""


class Follower:
    def __init__(self, process: CliProcess, around: Surroundings, saved: SavedProcess | None = None) -> None:
        self.process, self._around, self._saved = process, around, saved
        self.status = StatusReporter(process, around.windows, self.stamp)
        self.reading: Reading | None = None
        self.read_from = -math.inf
        """When that reading began, in awake time."""
        self.is_over = False
        self._report_from = math.inf
        """What was written before this is history."""
        self._settled = saved.settled if saved else None
        self._settle_pending = bool(saved and saved.settle_pending)
        self._was_judged = self._was_unsettled = saved is not None
        self._was_gone = False
        self._known_link_targets = 0
        self._findings: list[Finding] = []
        if saved:
            self.status.reported = saved.status, saved.reason
            around.publisher.restore(process, [self.status.started(), *filter(None, [saved.settled])])

    @property
    def judge(self) -> StabilityClock | None:
        """Its clock, once that has been given all that was written before we came."""
        return self.reading.judge if self.reading and self.reading.has_read_through else None

    @property
    def presence(self) -> Presence:
        return self.process.presence(self._around.windows.flush)

    @property
    def may_write(self) -> bool:
        """Is it at work, and not merely waiting for a person or keeping a shell open?"""
        return self.presence.status not in ("blocked", "background") or bool(self.judge and self.judge.open_agents)

    @property
    def folders(self) -> dict[str, int]:
        """Those whose events matter. A process that was gone when we found it needs none."""
        is_watched = self.process.role is Role.WATCHED and not self.is_over
        return self.reading.scan.folders if self.reading and is_watched else {}

    def stamp(self) -> Stamp:
        process, clock = self.process, self._around.clock
        who = process.fields()
        who["name"] = who["name"] or (self.reading and self.reading.judge.title)
        return Stamp(
            now=clock.now(),
            wall=clock.wall(),
            who=who,
            record=process.record_path,
            gone_at=process.gone_at,
            started_at=process.record.started_at or 0,
        )

    def rescan(self, *, everything: bool) -> float | None:
        """Returns when to rescan next, or None if there is more to read at once."""
        if self._awaits_others():
            return None
        judgement = self._read_and_judge(everything)
        status_due, now = self._report_status(), self._around.clock.now()
        turn_shown_by, exit_shown_by = self._turn_shown_by(), self._exit_shown_by()
        timers = (self.process.status_expires_at(self._around.windows.flush), turn_shown_by, exit_shown_by)
        if judgement and judgement.over and now >= exit_shown_by:
            self._end()
        has_more = judgement is None or bool(self.reading and self.reading.has_more and not self.is_over)
        was_busy = self._around.publisher.activity(self.process).busy
        self._publish(self._activity(may_have_worked=now < turn_shown_by or (has_more and was_busy)))
        if judgement is None or has_more:
            return None
        return min(judgement.deadline, status_due, *(at for at in timers if at > now))

    def _awaits_others(self) -> bool:
        """It exited while we were down. Others with its session id may have too, so those are found first."""
        process, registry = self.process, self._around.registry
        were_away = not process.seen_gone_at or not registry.has_caught_up
        return process.is_gone and were_away and process.role is not Role.RECALLED and registry.is_behind

    def _report_status(self) -> float:
        """Returns when the next report may be due."""
        if self.process.is_gone and self.reading and not self.judge:
            return math.inf
        found, due = self.status.findings(self.presence, self.judge, self._around.clock.now())
        self._findings[:0] = found
        return due

    def _turn_shown_by(self) -> float:
        """A whole turn can pass before its lines are flushed, or read."""
        return self.process.status_changed_at + self._around.windows.idle

    def _exit_shown_by(self) -> float:
        """A question can come between the removal of a record and the last lines."""
        is_unseen = self.process.role is Role.RECALLED and self.process.phase is Phase.VANISHED
        return self.presence.since + self._around.windows.flush if is_unseen else -math.inf

    def recover(self) -> None:
        """A rescan failed. What it was reading is lost, so the next begins again; the publisher drops repeats."""
        self.reading = None
        self._publish(Activity(busy=True))

    def set_back(self, seconds: float) -> None:
        self.process.set_back(seconds)
        self._report_from -= seconds
        if self.reading:
            self.reading.scan.set_back(self.process.spans, seconds)
            self.reading.judge.set_back(seconds)

    # Reading and judging

    def _read_and_judge(self, everything: bool) -> Judgement | None:
        """None if there is more to read first."""
        process, around = self.process, self._around
        stop_at = around.clock.stopwatch() + SLICE
        while reading := self._current_reading():
            if everything:
                reading.look()
            if process.is_gone:
                self._look_for_last_lines(reading)
            if not reading.read(stop_at, whole=process.is_gone):
                if reading.scan.is_skimming:
                    self._findings += reading.judge.announce_early(self.presence, self.stamp())
                return None
            if everything and not process.is_gone:
                self._check_paths(reading)
            everything, spans = False, process.spans
            self._learn_from_files(reading)
            waiting = self._wait_for_successor(reading) if process.is_gone else None
            if process.spans != spans:
                continue
            judgement = waiting or self._take_verdicts(reading)
            if judgement.deadline > around.clock.now():
                return judgement
            around.registry.look_again(process)
            reading.look_before_verdict(last=process.is_gone)
        return Judgement([], math.inf, over=process.is_gone)

    def _look_for_last_lines(self, reading: Reading) -> None:
        if not self._was_gone:
            self._was_gone = True
            reading.abandon_look()
        reading.look_before_verdict(last=True)

    def _learn_from_files(self, reading: Reading) -> None:
        registry, scan = self._around.registry, reading.scan
        registry.learn_origin(self.process, scan.transcript)
        if len(scan.subagents.link_targets) > self._known_link_targets:  # It has taken over from another process.
            self._known_link_targets = len(scan.subagents.link_targets)
            registry.find_links(self.process)
        if self.process.is_gone:
            registry.look_again(self.process)

    def _wait_for_successor(self, reading: Reading) -> Judgement | None:
        """If the session went to the background, its work is the successor's to judge. That takes a moment to start."""
        now, due = self._around.clock.now(), reading.judge.successor_due(self.presence)
        if due is None:
            return None
        self._around.registry.find_links(self.process)
        if now >= due or self.process.role is not Role.WATCHED:
            return None
        reading.abandon_look()
        return Judgement([], min(due, now + _SUCCESSOR_POLL), over=False)

    def _take_verdicts(self, reading: Reading) -> Judgement:
        judgement = reading.verdicts(self.presence, self.stamp)
        own = [found for found in judgement.findings if not found.inherited]
        if own:
            self._findings = in_order(self._findings + list(map(self._dated, own)))
        judge = reading.judge
        self._was_judged, self._was_unsettled, self._settle_pending = True, judge.unsettled, judge.settle_pending
        self.process.note_reading(judge.latest, is_unsettled=judge.unsettled)
        return judgement

    def _dated(self, found: Finding) -> Finding:
        """An event names the session as it was then, however late it is found."""
        event, process = found.event, self.process
        if (session_id := process.session_id_at(found.at)) != event.session_id:
            event = replace(event, session_id=session_id)
        if isinstance(event, SessionSettled):
            self._settled = event
        is_history = process.role is Role.MISSED and isinstance(event, Ending) and found.at < self._report_from
        return replace(found, event=event, publish=found.publish and not is_history)

    def _check_paths(self, reading: Reading) -> None:
        """Files that never appear are the one change in the CLI that no reader can notice."""
        around, process, presence = self._around, self.process, self.presence
        overdue, version = around.clock.now() - around.windows.no_receipt, process.record.version
        if presence.status == "working" and presence.since < overdue and not reading.scan.has_files:
            around.warnings.broken(Broken(Pin.TRANSCRIPT_PATH, NO_TRANSCRIPT, process.record_path or ""), version)
        for place in reading.judge.missing_agents(overdue):
            around.warnings.broken(Broken(Pin.SUBAGENT_PATH, "none", place.file), version)

    # Which lines are read

    def _current_reading(self) -> Reading | None:
        """It begins again if the process has gained or lost lines that lie behind what has been read."""
        process = self.process
        if self.reading and process.spans and self.reading.scan.can_follow(process.spans):
            self.reading.scan.follow(process.spans, process.record.cwd)
        elif not process.spans:
            self.reading = None
        elif (since := self._wanted_since()) is not None:
            self.reading = self._new_reading(since)
        return self.reading

    def _wanted_since(self) -> float | None:
        process, around = self.process, self._around
        if (since := around.wanted_since(process)) is None:
            files = None if process.origin else around.registry.catalog.first(process.session_ids[-1])
            around.registry.learn_origin(process, files.transcript if files else None)
            since = around.wanted_since(process)
        # Until we know how its transcript begins, it may be a fork of a tracked session.
        return math.inf if since is None and (self._was_judged or self.reading or not process.origin) else since

    def _new_reading(self, wanted_since: float) -> Reading:
        process, around = self.process, self._around
        publisher, spans, is_history = around.publisher, process.spans, process.role is Role.RECALLED
        self._report_from = min(self._report_from, around.registry.sweep.seen_until)
        for span in spans if not is_history else ():
            if span.since < process.began:
                publisher.load_stored(span.session_id)
        # Another process may have settled some of these lines, though not the work that this one has open.
        last = publisher.index.last_settled(process, before=process.began if self._was_unsettled else math.inf)
        if last and not is_history and self._is_reported(last):
            self._settled = max(last, self._settled or last, key=lambda settled: settled.ended_at)
        settled_until = min(self._settled.ended_at.timestamp(), around.clock.wall()) if self._settled else 0.0
        judge = StabilityClock(
            began=spans[0].since,
            report_from=self._report_from,
            windows=around.windows,
            reported=self._reported_runs,
            handovers=[span.until for span in spans if span.handed_over],
            settled_until=settled_until if self._settled or self._was_judged else -math.inf,
            settle_pending=self._settle_pending,
        )
        scan = Scan(around.registry.catalog, spans, process.record.cwd, around.warnings)
        parse_from = 0.0 if is_history else max(min(wanted_since, self._report_from), spans[0].since)
        self._was_gone, self.read_from = False, around.clock.now()
        return Reading(scan, judge, around.clock, parse_from)

    def _reported_runs(self, agent_id: str) -> list[Run]:
        """What has been said of a subagent, less the runs that a later process, or one beside this, has given it."""
        process = self.process
        runs = [] if process.role is Role.RECALLED else self._around.publisher.reported_runs(agent_id)
        first, last = process.spans[0], process.spans[-1]
        return [
            run
            for run in runs
            if run.started_at.timestamp() < (last.until if run.entrypoint == last.entrypoint else first.since)
            if self._is_reported(run)
        ]

    def _is_reported(self, result: Run | SessionSettled) -> bool:
        """A question may have read a missed process before we found it. What it learnt has yet to be sent."""
        return self.process.role is not Role.MISSED or self._around.publisher.was_sent(result)

    # Publishing

    def _end(self) -> None:
        self.is_over = True
        fields = self.stamp().fields(event_id("ended", self.process.id))
        ended = SessionEnded(**fields, cost_usd=self.judge.cost_usd if self.judge else None)
        self._findings.append(Finding(ended, self.process.seen_gone_at or 0.0))

    def _activity(self, *, may_have_worked: bool) -> Activity:
        judge = self.judge
        shows_work = judge.shows_work(self.presence) if judge else self.presence.status == "working"
        is_working = may_have_worked or (shows_work and not self.process.is_gone)
        if self.is_over:
            return Activity(busy=False)
        if self.reading and not judge:
            return Activity(busy=True)
        is_answered = judge is not None and judge.is_answered and bool(judge.pending(self.presence))
        return Activity(busy=is_working or bool(judge and judge.unsettled), answered=is_answered)

    def _publish(self, activity: Activity) -> None:
        process, publisher = self.process, self._around.publisher
        findings, self._findings = list(map(self._marked, self._findings)), []
        publisher.add_findings(process, findings, activity)
        if (
            publisher.storage.keeps_events
            and publisher.is_announced(process)
            and (saved := self._to_save()) != self._saved
        ):
            self._saved = publisher.changes.processes[process.claude.path, process.id] = saved

    def _marked(self, found: Finding) -> Finding:
        role = self.process.role
        if role is Role.RECALLED:
            return replace(found, publish=False)
        is_late = found.publish and (role is Role.MISSED or found.at < self._around.down_until())
        return replace(found, event=replace(found.event, caught_up=True)) if is_late else found

    def _to_save(self) -> SavedProcess | None:
        process, reported = self.process, self.status.reported
        if self.is_over or reported is None:
            return None
        return SavedProcess(
            id=process.id,
            record=process.record,
            claims=process.claims,
            began=process.began,
            key=process.key,
            status=reported[0],
            reason=reported[1],
            settled=self._settled and self._around.publisher.screen(self._settled),
            settle_pending=self._settle_pending,
        )
