"""One rescan of one session: read its files, and put the evidence before its clock."""

import math
from collections.abc import Sequence

from subwatch.claude.pins import NO_TRANSCRIPT, Broken, Pin
from subwatch.clock import Finding, Judgement, StabilityClock, in_order
from subwatch.events import SessionSettled, SubagentCompleted, SubagentStarted
from subwatch.watch import homes, succession
from subwatch.watch.context import Context
from subwatch.watch.folder import Folder
from subwatch.watch.scan import Scan
from subwatch.watch.session import Session
from subwatch.watch.work import Work

_HEIR_POLL = 0.25


class Rescan:
    def __init__(self, context: Context, folder: Folder, session: Session) -> None:
        self._context, self._folder, self._session = context, folder, session
        self.findings: list[Finding] = []

    @property
    def has_settled(self) -> bool:
        return any(isinstance(finding.event, SessionSettled) for finding in self.findings)

    def run(self, everything: bool) -> None:
        session = self._session
        if session.presence.gone and not session.gone_at and self._folder.behind:
            self._context.queue.request(session)  # It went unseen, and so may others on its session have.
            return
        if not session.traced:
            self._folder.trace(session)
        expiry = session.expire_status()
        self.findings, deadline = session.status_findings()
        work = self._current_work()
        judgement = self._judge(work, everything) if work else Judgement([], math.inf, bool(session.presence.gone))
        if judgement is None:
            self._context.queue.request(session)
        elif judgement.over:
            self.findings.append(session.end())
            self._folder.remove(session)
        else:
            self._context.queue.schedule(session, min(expiry, deadline, judgement.deadline))
            if work and everything and not session.presence.gone:
                work.scan.retire(set(work.clock.open_agents))
                self._check_paths(work)

    def _judge(self, work: Work, everything: bool) -> Judgement | None:
        """None if there is more to read first."""
        session, told = self._session, len(self.findings)
        if everything:
            work.scan.look()
        if session.presence.gone:
            self._leave_to_others(work)
            work.look_again(everything=True)
        while self._read(work):
            if session.presence.gone and (moving := self._hand_over(work)):
                return moving
            judgement = work.judge(session.presence_for_clock(), session.stamp)
            if judgement.findings:
                self.findings[told:] = in_order(self.findings[told:] + judgement.findings)
            if judgement.deadline > self._context.clock.now():
                return judgement
            work.look_again(everything=False)
            if session.record.pid and not session.presence.gone:
                self._folder.read_record(session.record.pid)
        if work.scan.is_skimming:
            self.findings += work.clock.announce_early(session.presence, session.stamp())
        return None

    def _read(self, work: Work) -> bool:
        session, folders = self._session, work.scan.folders
        done = work.read()
        if work.scan.folders != folders:
            self._folder.files_moved()
            if not set(work.scan.linked) <= set(session.session_ids):
                self._folder.trace(session)  # It is an heir, and must read what it has taken on.
        self._learn_origin(work.scan.transcript)
        return done and session.work is work

    # Which sessions are read

    def _current_work(self) -> Work | None:
        session = self._session
        if session.work is None and self._should_read():
            session.work = self._new_work()
            self._folder.files_moved()
        if session.work:
            # While it is idle beside a twin, what is written is the twin's.
            beside_twin = session.presence.status == "idle" and self._twins()
            idle_at = session.record.status_at if beside_twin else None
            session.work.until = idle_at + self._context.windows.flush if idle_at else math.inf
            if beside_twin and session.work.is_read and not session.is_busy:
                session.work, session.resting = None, True
        return session.work

    def _should_read(self) -> bool:
        session = self._session
        if session.resting and (session.presence.status == "idle" or session.presence.gone):
            return False
        if session.origin is None and (home := homes.home_of(session.claude, session.record.session_id)):
            self._learn_origin(home.transcript)
        # Until we know how its transcript begins, it may be a fork of a tracked session.
        return session.origin is None or any(wants(session) for wants in self._context.readers)

    def _learn_origin(self, transcript: str | None) -> None:
        session = self._session
        if session.origin is None and transcript and (opening := homes.opening_of(transcript)):
            session.origin = opening.uid
            self._context.keys.assign(session)

    def _new_work(self) -> Work:
        context, session = self._context, self._session
        if session.resting:
            session.wake_from_rest()
        session.horizon = min(session.horizon, self._folder.missed.since)
        standing = session.standing
        clock = StabilityClock(
            began=session.tenures[0].since,
            report_from=session.horizon,
            windows=context.windows,
            reported=self._told,
            handovers=[tenure.handed_over_at for tenure in session.tenures if tenure.handed_over_at],
            settled_until=min(standing.settled_until, context.clock.wall()) if standing else -math.inf,
            settle_pending=bool(standing and standing.owed),
        )
        scan = Scan(session.claude, session.tenures, session.record.cwd, context.troubles)
        shared_since = min((twin.tenures[-1].since for twin in self._twins() if twin.is_busy), default=math.inf)
        return Work(scan, clock, context.clock, shared_since, max(session.horizon, session.tenures[0].since))

    def _told(self, agent_id: str) -> Sequence[SubagentStarted | SubagentCompleted]:
        memory = self._context.memory
        events = memory.runs(agent_id) if memory and self._session.role != "recalled" else ()
        for event in events:
            self._session.story.note_run(event)
        return events

    # When its process is gone

    def _twins(self) -> list[Session]:
        return succession.twins_of(self._session, self._folder.sharing(self._session.record.session_id))

    def _leave_to_others(self, work: Work) -> None:
        """What another process wrote, or still runs, is not lost with this one."""
        if self._session.gone_at:
            self._folder.bound(self._session)
        for twin in self._twins():
            if twin.presence.status == "working" and twin.work:
                for agent_id in work.clock.open_agents & twin.work.clock.open_agents:
                    work.clock.disown(agent_id)

    def _hand_over(self, work: Work) -> Judgement | None:
        """If the session went to the background, its work is its heir's to judge. None if it did not."""
        session, now = self._session, self._context.clock.now()
        if session.role == "recalled":
            return None
        if heir := succession.heir_of(session, self._folder.sessions, work.clock.moved_to):
            heir.succeed(session)
            self._folder.ids_changed(heir)
            return Judgement([], math.inf, over=True)
        if session.role != "seen" or (due := work.clock.successor_due(session.presence)) is None or now >= due:
            return None
        work.abandon_look()
        return Judgement([], min(due, now + _HEIR_POLL), over=False)

    def _check_paths(self, work: Work) -> None:
        """Files that never appear are the one change in the CLI that no reader can notice."""
        context, session = self._context, self._session
        overdue = context.clock.now() - context.windows.no_receipt
        if session.presence.status == "working" and session.presence.since < overdue and not work.has_files:
            file = session.claude.record(session.record.pid or 0)
            context.troubles.broken(Broken(Pin.TRANSCRIPT_PATH, NO_TRANSCRIPT, file), session.record.version)
        for place in work.clock.missing_agents(overdue):
            context.troubles.broken(Broken(Pin.SUBAGENT_PATH, "none", place.file), session.record.version)
