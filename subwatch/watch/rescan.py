"""One rescan of one session: read its files, and put the evidence before its clock."""

import math
from collections.abc import Sequence

from subwatch.claude.pins import NO_TRANSCRIPT, Broken, Pin
from subwatch.clock.findings import Finding, in_order
from subwatch.clock.ledger import Told
from subwatch.clock.stability import Judgement, StabilityClock
from subwatch.events import SubagentCompleted, SubagentStarted
from subwatch.watch import homes
from subwatch.watch.context import Context
from subwatch.watch.folder import Folder
from subwatch.watch.missed import JUST_AFTER
from subwatch.watch.scan import Scan
from subwatch.watch.session import Session
from subwatch.watch.work import Work

_HEIR_POLL = 0.25


class Rescan:
    def __init__(self, context: Context, folder: Folder, session: Session) -> None:
        self._context, self._folder, self._session = context, folder, session
        self.findings: list[Finding] = []

    def run(self, everything: bool) -> None:
        session = self._session
        expiry = session.expire_status()
        self.findings, deadline = session.status_findings()
        deadline = min(deadline, expiry)
        work = self._current_work()
        if work is None:
            over = bool(session.presence.gone)
        else:
            folders = work.scan.folders
            judgement = self._judge(work, everything)
            if work.scan.folders != folders:
                self._folder.files_moved()
            if judgement is None:
                self._context.queue.request(session)
                return
            over, deadline = judgement.over, min(deadline, judgement.deadline)
            if everything and not session.presence.gone:
                work.scan.retire(list(work.clock.ledger.open))
                self._check_paths(work)
        if over:
            self._end()
        else:
            self._context.queue.schedule(session, deadline)

    def _judge(self, work: Work, everything: bool) -> Judgement | None:
        """None if there is more to read first."""
        session, told = self._session, len(self.findings)
        if everything:
            work.scan.look()
        if session.presence.gone:
            self._leave_to_others(work)
            work.look_again(everything=True)
        while work.read():
            self._learn_origin(work.scan.transcript)
            self._inherit(work.scan.linked)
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
            self.findings += work.clock.runs.announce_early(session.presence, session.stamp())
        return None

    def _end(self) -> None:
        session, covered = self._session, self._folder.missed.covered
        if session.work and session.role != "recalled":
            for session_id in session.session_ids:
                covered[session_id] = max(covered.get(session_id, 0), session.work.clock.ledger.latest + JUST_AFTER)
        self.findings.append(session.end())
        self._folder.remove(session)

    # Whose files they are

    def _twins(self) -> list[Session]:
        """Other live processes on the same session, as after `claude --resume` in a second terminal."""
        mine = self._session
        return [
            other
            for other in self._folder.sharing(mine.record.session_id)
            if other is not mine and other.record.session_id == mine.record.session_id and other.is_there
        ]

    def _current_work(self) -> Work | None:
        session = self._session
        if session.presence.status == "idle" and not session.is_busy and session.work and self._twins():
            session.work, session.resting = None, True  # What is written now is the twin's.
        elif session.work is None and self._should_read():
            session.work = self._new_work()
            self._folder.files_moved()
        return session.work

    def _should_read(self) -> bool:
        session = self._session
        if session.resting and (session.presence.status == "idle" or session.presence.gone):
            return False
        if session.origin is None:
            self._meet()
        # Until we know how its transcript begins, it may be a fork of a tracked session.
        return session.origin is None or any(wants(session) for wants in self._context.readers)

    def _meet(self) -> None:
        session = self._session
        for home in homes.homes_of(session.claude, session.record.session_id)[:1]:
            # One that exited while we were down may have had further ids, which no record shows any more.
            exited_unseen = session.note is not None and session.presence.gone in ("exited", "vanished")
            if session.role != "recalled" and session.record.pid:
                session.join_family(homes.family(home, later=exited_unseen))
                self._context.keys.assign(session)
            self._learn_origin(home.transcript)

    def _new_work(self) -> Work:
        context, session = self._context, self._session
        began = (
            (session.record.status_at or context.clock.wall()) - context.windows.flush
            if session.resting
            else session.began
        )
        session.resting = False
        session.horizon = min(session.horizon, self._folder.missed.since)
        clock = StabilityClock(began, session.horizon, context.windows, self._told())
        clock.ledger.agents_began = min([began, *(twin.began for twin in self._twins() if twin.is_busy)])
        if note := session.note:
            settled_at = note.settled.ended_at.timestamp() if note.settled else -math.inf
            clock.stretches.resume(min(settled_at, context.clock.wall()), note.owed)
        scan = Scan(session.claude, session.session_ids, session.record.cwd, context.troubles)
        return Work(scan, clock, context.clock)

    def _told(self) -> Told:
        memory, story = self._context.memory, self._session.story
        if memory is None or self._session.role == "recalled":
            return lambda agent_id: ()

        def told(agent_id: str) -> Sequence[SubagentStarted | SubagentCompleted]:
            events = memory.runs(agent_id)
            for event in events:
                story.note_run(event)
            return events

        return told

    def _leave_to_others(self, work: Work) -> None:
        """The process is gone. What another one wrote, or still runs, is not lost with it."""
        session, ledger = self._session, work.clock.ledger
        if session.role != "recalled":
            starts = (r.started_at or 0 for r in self._folder.records.all() if r.session_id in session.session_ids)
            work.until = min([work.until, *(start for start in starts if start > ledger.latest)])
        for twin in self._twins():
            if twin.presence.status == "working" and twin.work:
                for agent_id in ledger.open.keys() & twin.work.clock.ledger.open.keys():
                    ledger.disown(agent_id)

    def _hand_over(self, work: Work) -> Judgement | None:
        """If the session went to the background, its open work is its heir's to judge. None if it did not."""
        session, now = self._session, self._context.clock.now()
        if session.role != "seen" or (due := work.clock.heir_due(session.presence)) is None:
            return None
        own, successor = session.record.session_id, work.clock.ledger.moved_to
        for heir in self._folder.sessions:
            if heir.record.session_id == successor or (heir.work and own in heir.work.scan.linked):
                heir.inherit([own])
                self._context.keys.assign(heir)
                self._context.queue.request(heir)
                return Judgement([], math.inf, over=True)
        if now >= due:
            return None
        work.abandon_look()
        return Judgement([], min(due, now + _HEIR_POLL), over=False)

    def _inherit(self, session_ids: list[str]) -> None:
        if self._session.inherit(session_ids):
            self._context.keys.assign(self._session)

    def _learn_origin(self, transcript: str | None) -> None:
        session = self._session
        if session.origin is None and transcript and (opening := homes.opening_of(transcript)):
            session.origin = opening.uid
            self._context.keys.assign(session)

    def _check_paths(self, work: Work) -> None:
        """Files that never appear are the one change in the CLI that no reader can notice."""
        context, session = self._context, self._session
        overdue = context.clock.now() - context.windows.no_receipt
        if session.presence.status == "working" and session.presence.since < overdue and not work.has_files:
            file = session.claude.record(session.record.pid or 0)
            context.troubles.broken(Broken(Pin.TRANSCRIPT_PATH, NO_TRANSCRIPT, file), session.record.version)
        for place, seen in work.clock.ledger.unmet.values():
            if seen < overdue:
                context.troubles.broken(Broken(Pin.SUBAGENT_PATH, "none", place.file), session.record.version)
