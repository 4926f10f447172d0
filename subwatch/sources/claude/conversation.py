"""One Claude conversation: its files are scanned into a ledger, and the rules are applied to that."""

import math
from collections.abc import Iterator

from subwatch.clock.rulings import Who
from subwatch.clock.stability import StabilityClock
from subwatch.events import OpenCall
from subwatch.sources.claude.files.origins import Steps
from subwatch.sources.claude.files.paths import SessionFiles, agent_in
from subwatch.sources.claude.files.scan import Scan
from subwatch.sources.claude.files.session_transcript import SessionTranscript
from subwatch.sources.claude.files.subagents import Piece, Subagents
from subwatch.sources.claude.files.switches import Switch
from subwatch.sources.claude.lines.pins import NO_TRANSCRIPT, Broken, Pin
from subwatch.sources.claude.plan import Home, Plan, PlannedInheritance, Planner, Relay
from subwatch.sources.claude.processes.company import Company
from subwatch.sources.claude.rules.departures import Handover
from subwatch.sources.claude.rules.judge import Judge
from subwatch.sources.claude.rules.ledger import Ledger, unconfirmed
from subwatch.sources.witness import Witness
from subwatch.system.files import modified_at

_BACKLOG = 100
"""Once a pass has read so many subagents, their verdicts do not wait for its end."""


class ClaudeConversation:
    def __init__(self, session_id: str, home: Home, relay: Relay) -> None:
        self._session_id = session_id
        self._home = home
        self._relay = relay
        self._around = home.around
        self._planner = Planner(session_id, home, relay)
        self._changed: dict[str, None] = {}
        """The paths that file events have named. They wait for the next pass, so that a flood cannot prolong one."""
        self._pass: Iterator[None] | None = None
        self._is_looking = self._looks_at_everything = False
        self._last_written = (0.0, -math.inf)
        """When the transcript was, on the wall clock and in awake time."""
        self._begin(Plan())

    def _begin(self, plan: Plan) -> None:
        around = self._around
        catalog = self._home.catalog
        self._plan = plan
        main = SessionTranscript(self._session_id, catalog, plan.copy.uids, plan.arrivals, around.warnings)
        subagents = Subagents(around.warnings, lambda agent_id: bool(unconfirmed(around.declared(agent_id))))
        inheritance = PlannedInheritance(self._session_id, plan, subagents.linked)
        self._elsewhere = inheritance.elsewhere
        self._scan = Scan(self._session_id, catalog, main, subagents, self._elsewhere, around.warnings)
        self._ledger = Ledger(around.windows.wake, inheritance, around.declared)
        self._judge = Judge(self._ledger, around.windows)
        self._has_read = self._has_judged = False
        self._may_be_at_work: list[str] = []
        """Subagents that were read ahead of a long history. Their starts need not wait for it."""

    # What it knows

    @property
    def folders(self) -> dict[str, int]:
        return self._scan.folders

    @property
    def written_at(self) -> float:
        return modified_at(self._scan.transcript) if self._scan.transcript else 0.0

    @property
    def cost_usd(self) -> float | None:
        return self._ledger.cost_usd

    @property
    def version(self) -> str | None:
        return self._scan.main.version

    def reads(self, files: SessionFiles, path: str) -> bool:
        """May it read this path, which is that other session's?"""
        if path == files.transcript:
            return bool(self._ledger.pane_teammates) and files.project in self._scan.folders
        return files.session_id in self._elsewhere or path.rpartition("/")[0] in self._scan.subagents.link_targets

    def who(self, witness: Witness | None) -> Who:
        folder = self._home.catalog.claude.path
        title = self._ledger.title
        if witness:
            its = witness.sighting
            return Who(
                self._session_id,
                "claude",
                folder,
                its.name or title,
                its.cwd,
                its.entrypoint,
                its.pid,
                its.tmux,
                witness.id,
            )
        opening = self._planner.opening
        entrypoint = self._ledger.logs[-1].entrypoint if self._ledger.logs else None
        return Who(self._session_id, "claude", folder, title, opening.cwd if opening else None, entrypoint)

    def questions(self, witness: Witness) -> tuple[OpenCall, ...]:
        return self._judge.questions(witness.sighting.entrypoint, witness.sighting.status_at)

    # Reading

    def note(self, path: str) -> None:
        """A file event named this path."""
        if path in self._changed:
            return  # The rescan that will read it has been asked for.
        self._changed[path] = None
        agent_id = agent_in(path.rpartition("/")[2])
        self._around.rescan(
            self._session_id, is_routine=agent_id is not None and self._judge.is_routine(agent_id, path)
        )

    def look(self, *, everything: bool) -> None:
        self._is_looking = True
        self._looks_at_everything |= everything

    def read(self, stop_at: float) -> bool:
        stopwatch = self._around.clock.stopwatch
        while True:
            self._pass = self._pass or self._steps()
            for _ in self._pass:
                if stopwatch() > stop_at:
                    return False
            self._pass = None
            if not self._is_looking:  # A look that was asked for during a pass needs one of its own.
                if self._changed:
                    self._around.rescan(self._session_id)
                return True

    def _steps(self) -> Steps[None]:
        """One pass: read what is new, and follow up what that shows. A look also seeks exits and switches."""
        is_looking = self._is_looking
        everything = self._looks_at_everything
        self._is_looking = self._looks_at_everything = False
        witnesses = self._around.witnesses.of(self._session_id)
        times_left = self._times_left()
        if is_looking:
            if self._scan.transcript is None:  # An exit can be noticed before the event for a file that it has left.
                self._home.catalog.expire_if_before(max((each.gone_by for each in witnesses if each.gone), default=0))
            running = self._ledger.open.keys()
            self._scan.look(running, everything=everything or not running, thorough=times_left > 0)
        for path in self._changed:
            self._scan.note(path)
        self._changed.clear()
        if not self._has_read:
            yield from self._follow_plan()
        yield from self._read_files(witnesses)
        while (yield from self._follow_plan()):
            yield from self._read_files(witnesses)
        if is_looking:
            self._home.tracker.look_again(self._session_id)
            self._date_last_write()
            has_just_gone = self._times_left() > times_left  # It may have left more than we have read.
            if not has_just_gone:
                yield from self._follow_departures()
            if has_just_gone or (yield from self._follow_plan()):
                self.look(everything=True)
        if everything and self._has_read:
            self.check_for_missing_files(self._around.clock.now() - self._around.windows.no_receipt)

    def _times_left(self) -> int:
        """How often a witness has left it. One may have come back since."""
        witnesses = self._around.witnesses.of(self._session_id)
        visits = sum(visit.session_id == self._session_id for each in witnesses for visit in each.visits)
        return visits - sum(each.is_in(self._session_id) for each in witnesses)

    def _read_files(self, witnesses: list[Witness]) -> Steps[None]:
        scan = self._scan
        for witness in witnesses:
            if witness.is_in(self._session_id) and witness.sighting.cwd:
                scan.expect_in(witness.sighting.cwd)
        if not self._has_read:
            yield from self._take_in(scan.read_newest_subagents())
            self._may_be_at_work = list(self._ledger.open)
        yield from self._take_in(scan.read())
        if self._ledger.pane_teammates:
            since = min(launch.place.at for launch in self._ledger.teammates.values())
            scan.find_panes(self._ledger.pane_teammates, self._home.origins, since - 1)
            yield from self._take_in(scan.read())
        if not self._has_read:
            self._has_read = True
            self._ledger.note_silent_strangers()

    def _take_in(self, pieces: Iterator[Piece]) -> Steps[None]:
        ledger = self._ledger
        if self._planner.is_teammate:
            return  # Its lead reads it.
        for evidence, agent_id in pieces:
            now = self._around.clock.now()
            if agent_id is None:
                for each in evidence:
                    ledger.add(each, now)
            else:
                for each in evidence:
                    ledger.add_to_agent(agent_id, each, now)
            yield

    def _follow_plan(self) -> Steps[bool]:
        """Returns whether the plan has changed, so that reading must begin again."""
        strangers = self._ledger.take_strangers() | self._scan.subagents.linked
        files = self._files() if strangers or self._planner.has_leads else None
        was_teammate = self._planner.is_teammate
        plan = yield from self._planner.plan(files, strangers)
        turns_out_to_be_teammate = self._planner.is_teammate and not was_teammate
        if plan == self._plan and not turns_out_to_be_teammate:
            return False
        self._begin(plan)
        return True

    def _files(self) -> SessionFiles | None:
        catalog = self._home.catalog
        if transcript := self._scan.transcript:
            return catalog.claude.session_of(transcript)
        return catalog.first(self._session_id)

    # Switches away from it

    def _follow_departures(self) -> Steps[None]:
        for departure in self._judge.find_departures(self._company().speaker):
            arrivals = (each.at for each in self._plan.arrivals if each.is_before(departure))
            came_at = max(arrivals, default=-math.inf)
            successor = yield from self._home.successors.find(self._files(), departure, came_at)
            if successor and self._plan.brings_back(departure, successor.at):
                departure.call_off()
                continue
            has_missed_one = yield from self._home.successors.has_missed_one(self._files(), departure, successor)
            if successor:
                if has_missed_one:
                    departure.log.note_mixed(departure.last_line_at, successor.at)
                self._judge.record_switch(departure, successor.session_id, successor.at)
            elif has_missed_one:
                departure.log.note_unsure_exit(departure.gap)
        for onward in self._ledger.switches_away():
            if self._is_attended or self._ledger.has_work_after(onward.at):
                self._planner.note_round_trip(onward)

    @property
    def _is_attended(self) -> bool:
        return self._around.witnesses.is_anyone_in(self._session_id)

    def _hand_over(self, handover: Handover) -> None:
        onward = handover.onward
        switch = Switch(
            before=self._session_id,
            after=onward.session_id,
            at=onward.at,
            last_line_at=handover.last_line_at,
            standing=tuple(launch for launch in handover.standing if launch.place.at <= onward.at),
            moves=tuple(at for at in self._ledger.moves if at <= onward.at),
            is_mixed=handover.is_mixed,
            has_plain_past=handover.has_plain_past,
            since=handover.since,
            parts=self._scan.main.parts_between(*handover.lines) if handover.lines else (),
            visited=(*self._plan.visited_by(handover.since), self._session_id) if handover.lines else (),
            agents=handover.agent_ids,
            agents_since=min(handover.since, onward.agents_since),
            holders=(*self._elsewhere, self._session_id),
        )
        is_empty = not (switch.standing or switch.parts or switch.agents)
        # Runs that began later were brought by another switch, which we have yet to find.
        has_only_later_runs = not switch.parts and onward.at < switch.since < math.inf
        if not (is_empty or has_only_later_runs):
            self._relay.hand_on(switch)

    # Judging

    def judge(self, clock: StabilityClock) -> Steps[None]:
        witnesses = self._around.witnesses.of(self._session_id)
        for witness in witnesses:
            if witness.is_in(self._session_id):
                self._check_unlisted(witness, clock)
        company = self._company()
        had_work = self._ledger.has_open_work
        for handover in (yield from self._judge.judge(company.speaker, company.state, clock)):
            self._hand_over(handover)
        self._has_judged = True
        for command in self._ledger.take_commands():
            who = company.speaker_at(command.place, self._ledger.log_of(command.place)).who
            clock.note_command(who, command.place.uid, command.name, command.place.at)
        if company.has_two_of_a_kind and had_work:
            message = f"Two processes of one kind are on session {self._session_id}, so its endings are unconfirmed."
            remedy = "Give each its own session, with --fork-session."
            self._around.warnings.say("shared_session", message, remedy, about=self._session_id)
        if clock.has_looked and not self._ledger.has_open_work:
            for entered in company.entered:
                self._relay.note_all_handed_on(self._session_id, entered)

    def judge_backlog(self, clock: StabilityClock) -> None:
        if self._may_be_at_work and not self._has_read:
            self._judge.announce(self._may_be_at_work, self._company().speaker, clock)
            self._may_be_at_work = []
        if len(self._scan.read_through) >= _BACKLOG and self._is_attended and self._has_judged:
            self._judge.judge_backlog(self._scan.read_through, self._company().speaker, clock)
            self._scan.read_through.clear()

    def _company(self) -> Company:
        clock = self._around.clock
        return Company(
            self._session_id,
            self._home.catalog.claude,
            self._around.witnesses.of(self._session_id),
            self.who,
            arrivals=self._ledger.arrivals,
            counted=self._ledger.counted,
            set_backs=self._ledger.set_backs,
            is_continuation=self._planner.is_continuation,
            wall=clock.wall(),
            last_written=self._last_written[1],
        )

    def _date_last_write(self) -> None:
        clock = self._around.clock
        if (written_at := self.written_at) != self._last_written[0]:
            self._last_written = written_at, clock.now() - max(0.0, clock.wall() - written_at)

    def _check_unlisted(self, witness: Witness, clock: StabilityClock) -> None:
        tracker = self._home.tracker
        clock.look_again(tracker.expire_status(witness))
        if clock.has_looked and tracker.is_out_of_sight(witness):
            has_totals = self._ledger.ends_in_totals(witness.sighting.entrypoint) and self.written_at > witness.began
            if has_totals or (not self._scan.has_files and witness.sighting.status is None):
                tracker.lose(witness, "exited")
        elif tracker.is_out_of_sight(witness):
            clock.look_again(-math.inf)

    # Files that never appear are the one change in the CLI that no reader can notice.

    def check_for_missing_files(self, overdue: float) -> None:
        for broken, version in self.missing_files(overdue):
            self._around.warnings.broken(broken, version)

    def missing_files(self, overdue: float) -> Iterator[tuple[Broken, str | None]]:
        """What a live process should have written, if that was due before this awake time. Each with its version."""
        for witness in self._around.witnesses.of(self._session_id):
            sighting = witness.sighting
            if not witness.is_in(self._session_id):
                continue
            has_worked = sighting.status == "working" or (sighting.prompted and not sighting.session_since)
            if has_worked and witness.since < overdue and not self._scan.has_files:
                record = self._home.catalog.claude.record(sighting.pid or 0)
                yield Broken(Pin.TRANSCRIPT_PATH, NO_TRANSCRIPT, record), sighting.version
            for place, seen in self._ledger.missing.values():
                if seen < overdue and place.at >= witness.began:
                    yield Broken(Pin.SUBAGENT_PATH, "none", place.file), sighting.version

    @property
    def missing_agents(self) -> list[str]:
        return list(self._ledger.missing)
