"""One Claude folder, behind the seam."""

import heapq
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from subwatch.events import Cli
from subwatch.signals import Terminal
from subwatch.sources.claude.conversation import ClaudeConversation
from subwatch.sources.claude.files import paths
from subwatch.sources.claude.files.catalog import (
    Catalog,
    agent_files_of,
    exists,
    held_agents,
    linked_transcripts,
    mentions,
)
from subwatch.sources.claude.files.itinerary import Itineraries
from subwatch.sources.claude.files.origins import Origins, Steps
from subwatch.sources.claude.files.paths import ClaudeDir, SessionFiles
from subwatch.sources.claude.files.switches import Switches
from subwatch.sources.claude.lines.transcript import title_in
from subwatch.sources.claude.plan import Home
from subwatch.sources.claude.processes.tracker import Tracker
from subwatch.sources.claude.relay import FolderRelay
from subwatch.sources.claude.successors import Successors
from subwatch.sources.seam import Surroundings
from subwatch.sources.values import is_id
from subwatch.sources.witness import Sighting, Witness
from subwatch.system.files import folders_to_watch, ignoring_unreadable, modified_at, read_at

_PROGRAM = "Claude Code"
_MOST_NAMED = 200
_TITLE_REACH = 64 << 10
"""The CLI restates a session's name often enough that it stands this near the end."""


class ClaudeSource:
    cli: Cli = "claude"

    def __init__(self, folder: str, around: Surroundings) -> None:
        self.folder = folder
        self._claude = ClaudeDir(folder)
        self._around = around
        self._catalog = Catalog(self._claude, around.clock.wall)
        self._origins = Origins(self._catalog, around.witnesses)
        self._tracker = Tracker(self._claude, around)
        self._home = Home(
            around=around,
            catalog=self._catalog,
            origins=self._origins,
            switches=Switches(self._catalog, self._origins),
            successors=Successors(self._catalog, self._origins, self._tracker.records, around.witnesses),
            tracker=self._tracker,
        )
        self._open: dict[str, ClaudeConversation] = {}
        self._relay = FolderRelay(self._home, self._open)
        self.folders = self._own_folders()

    # Who is there

    def restore(self, witness: Witness) -> None:
        self._tracker.restore(witness)

    def look(self) -> None:
        self._catalog.expire()
        self.folders = self._own_folders()
        self._tracker.look()

    def changed(self, paths: Sequence[str]) -> bool:
        if self.is_behind:
            self._tracker.step()
        if any(path.startswith(self._claude.path) for path in paths):
            self._catalog.expire()
        projects = {path for path in paths if path.rpartition("/")[0] == self._claude.projects}
        were_ours = [self._file_changed(path) for path in paths if path not in projects]
        if projects:
            were_ours.append(self._projects_changed(projects))
        return any(were_ours)

    @property
    def is_behind(self) -> bool:
        return bool(self._tracker.records.backlog)

    def has_seen_all(self) -> bool:
        return self._tracker.has_seen_all()

    def left_behind(self) -> Iterable[Sighting]:
        return self._tracker.records.all()

    def stop(self) -> None:
        """It holds nothing open."""

    def terminal_of(self, witness: Witness, terminals: Mapping[int, Terminal]) -> Terminal | None:
        """A script in a terminal can start many CLIs that are not that terminal's program."""
        terminal = next((terminals[process.pid] for process in witness.lineage if process.pid in terminals), None)
        if terminal is None or terminal.command is None:
            return None
        is_interactive = witness.sighting.entrypoint == "cli" and witness.began >= terminal.since - 1
        is_its_program = terminal.program == _PROGRAM or terminal.child_pid == witness.sighting.pid
        return terminal if is_interactive or is_its_program else None

    def _own_folders(self) -> dict[str, int]:
        return folders_to_watch((self._claude.path, self._claude.sessions, self._claude.projects))

    def _file_changed(self, path: str) -> bool:
        claude = self._claude
        folder, _, name = path.rpartition("/")
        if folder == claude.sessions:
            return self._tracker.record_changed(name)
        if files := claude.session_of(path):
            concerned = self._readers_of(files, path)
        elif any(f"{own}/".startswith(path.rstrip("/") + "/") for own in (claude.sessions, claude.projects)):
            self.look()
            concerned = self._attended()
            for conversation in concerned:
                conversation.note(path)
            return True
        else:
            return False
        for conversation in concerned:
            conversation.note(path)
        return bool(concerned)

    def _projects_changed(self, projects: set[str]) -> bool:
        """They are taken together, since hundreds of their watches can begin at once."""
        is_ours = False
        for conversation in self._attended():
            folders = conversation.folders
            # One whose project is yet to be made is watching the folder above it.
            for path in projects if self._claude.projects in folders else projects.intersection(folders):
                conversation.note(path)
                is_ours = True
        return is_ours

    def _readers_of(self, files: SessionFiles, path: str) -> list[ClaudeConversation]:
        """Its own conversation, or those that have taken its subagents on. A teammate's transcript is its lead's."""
        session_id = files.session_id
        own = [self._open[session_id]] if session_id in self._open else []
        if self._around.witnesses.is_anyone_in(session_id):
            return own
        return own + [each for each in self._open.values() if each.reads(files, path)]

    def _attended(self) -> list[ClaudeConversation]:
        live = {witness.session_id for witness in self._around.witnesses if not witness.gone}
        return [conversation for session_id, conversation in self._open.items() if session_id in live]

    # Which conversations there are

    def has(self, session_id: str) -> bool:
        if not is_id(session_id):
            return False
        has_files = any(map(exists, self._catalog.find(session_id)))
        return has_files or bool(self._tracker.records.of_session(session_id))

    def written_since(self, at: float) -> Iterator[str | None]:
        self._catalog.expire()
        # Subagents can write after their session has, and then be killed with it. That leaves a record.
        killed = {record.session_id for record in self._tracker.records.all()}
        for files in self._catalog.sessions():
            written_at = modified_at(files.transcript)
            if written_at < at and files.session_id in killed:
                written_at = max([written_at, *map(modified_at, agent_files_of(files))])
            elif not written_at and at:  # A skill that was cut off, or a move to the background, leaves only these.
                written_at = modified_at(files.subagents)
            yield files.session_id if written_at >= at and written_at else None

    def past_names(self) -> Iterator[tuple[str, str] | None]:
        for files in (yield from self._newest_first())[:_MOST_NAMED]:
            with ignoring_unreadable():
                title = title_in(read_at(files.transcript, -_TITLE_REACH, _TITLE_REACH))
                yield (title, files.session_id) if title else None

    def could_be_agent(self, text: str) -> bool:
        return is_id(text) and not paths.is_session_id(text) and not text.isdigit()

    def find_agents(self, targets: Collection[str]) -> Iterator[tuple[str, str] | None]:
        self._catalog.expire()
        # A teammate in a pane has no files in its lead's folder. Its id names its team, and so its lead.
        teammates = [target for target in targets if "@" in target]
        for files in (yield from self._newest_first()):
            for target in sorted(held_agents(files, targets)):
                yield target, files.session_id
                # Reading that session may have shown that it went on in one which has no file of it.
                yield from ((target, receiver) for receiver in self._home.switches.receivers_of(target))
            for target in teammates:
                may_be_lead = files.session_id[:8] in target or "@session-" not in target
                yield (target, files.session_id) if may_be_lead and mentions(files.transcript, target) else None
            yield None

    def _newest_first(self) -> Steps[list[SessionFiles]]:
        dated = []
        for files in self._catalog.sessions():
            dated.append((self._catalog.written_at(files), files))
            yield
        return [files for _, files in heapq.nlargest(len(dated), dated)]

    def kinship(self, session_id: str) -> Collection[str]:
        if (files := self._catalog.first(session_id)) is None:
            return ()
        links = (paths.session_holding(os.path.realpath(link)) for link in linked_transcripts(files))
        names = [holder.session_id for holder in links if holder]
        if opening := self._origins.opening(files):
            names += filter(None, (opening.uid, opening.came_from, opening.started_as, session_id))
        return names

    def itinerary(self, session_id: str, since: float | None) -> Iterator[str | None]:
        if files := self._catalog.first(session_id):
            yield from (yield from Itineraries(self._catalog, self._origins).through(files, since))

    def open(self, session_id: str) -> ClaudeConversation:
        self._tracker.recall(session_id)
        self._open[session_id] = ClaudeConversation(session_id, self._home, self._relay)
        return self._open[session_id]

    def close(self, session_id: str) -> None:
        self._open.pop(session_id, None)
