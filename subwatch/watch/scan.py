"""The scan: find one process's files, and read what is new in them."""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from subwatch.claude import paths
from subwatch.claude.paths import ClaudeDir, Home
from subwatch.evidence import Evidence
from subwatch.system.files import folders_to_watch, names_in
from subwatch.watch import homes
from subwatch.watch.conversation import Conversation, WorkflowJournal
from subwatch.watch.tenure import Tenure
from subwatch.watch.troubles import Troubles

_Source = Conversation | WorkflowJournal


class Piece(NamedTuple):
    agent_id: str | None
    """The subagent in whose files it stands."""
    since: float
    """When this process took up the session in which that subagent was first found."""
    evidence: list[Evidence]


class Scan:
    def __init__(self, claude: ClaudeDir, tenures: list[Tenure], cwd: str | None, troubles: Troubles) -> None:
        self._claude, self._troubles = claude, troubles
        self._tenures = {tenure.session_id: tenure for tenure in tenures}
        self._session_id = tenures[-1].session_id
        self._main = Conversation(None, 0, troubles)
        self._agents: dict[str, Conversation] = {}
        self._journals: dict[str, WorkflowJournal] = {}
        self._pending: dict[_Source, None] = {}
        self._listed: dict[str, set[str]] = {}
        self._homes = dict.fromkeys(home for known in self._tenures for home in homes.homes_of(claude, known))
        self._link_folders: set[str] = set()
        self.linked_agents: set[str] = set()
        self._stale = True
        self.transcript: str | None = None
        self.folders: dict[str, int] = {}
        """The folders whose events matter, with their inodes."""
        self.move_to(cwd)

    @property
    def linked(self) -> list[str]:
        """Other sessions into whose folders its symlinks point."""
        return [found for folder in self._link_folders if (found := self._claude.session_of(folder))]

    @property
    def version(self) -> str | None:
        return self._main.version

    @property
    def is_skimming(self) -> bool:
        """The subagents' files have been read, and a long history of the session's own is under way."""
        return self._main.skimming

    def may_be_in(self, project: str) -> bool:
        return self.transcript is None or any(home.project == project for home in self._homes)

    def follow(self, tenure: Tenure) -> None:
        """The process has a new session id."""
        self._tenures[tenure.session_id] = tenure
        self._session_id, self.transcript = tenure.session_id, None
        self._homes.update(dict.fromkeys(homes.homes_of(self._claude, tenure.session_id)))

    def move_to(self, cwd: str | None) -> None:
        if cwd:
            self._homes[homes.guess_home(self._claude, self._session_id, cwd)] = None
        self._stale = True

    def note(self, path: str) -> None:
        """A file event named this path."""
        folder, _, name = path.rpartition("/")
        agent_id = paths.agent_in(name)
        if path == self.transcript:
            self._pending[self._main] = None
        elif agent_id and (folder in self._listed or agent_id in self._agents):
            if name not in self._listed.get(folder, (name,)) and os.path.lexists(path):
                self._listed[folder].add(name)
                self._found(folder, name)
            self._queue(self._agents.get(agent_id))
        elif path in self._journals:
            self._queue(self._journals[path])
        elif folder not in self._listed or name in ("workflows", paths.WORKFLOW_JOURNAL):
            self._stale = True
            project = os.path.relpath(path, self._claude.projects).split(os.sep)[0]
            if project[0] != "." and homes.exists(home := self._claude.home(project, self._session_id)):
                self._homes[home] = None

    def look(self, agent_ids: Iterable[str] | None = None) -> None:
        """Queue the files of these subagents and all that is shared; with none named, every file."""
        self._stale = True
        if agent_ids is None and (self.transcript is None or self._main.missing):
            self._search()
        for agent_id in self._agents if agent_ids is None else agent_ids:
            self._queue(self._agents.get(agent_id))

    def read(self, history_until: float) -> Iterator[Piece]:
        """What is new. It can be paused between any two pieces."""
        while self._stale or self._pending:
            if self._stale:
                self._survey()
                yield Piece(None, 0, [])
                continue
            source = next(iter(self._pending))
            del self._pending[source]
            was_missing, self._troubles.version = source.missing, self.version
            for evidence in source.read(history_until):
                yield Piece(source.agent_id, source.since, evidence)
            if source.missing and not was_missing:
                self._search()

    def retire(self, open_agents: set[str]) -> None:
        """Let go of earlier session ids: another process may resume one."""
        busy = [path for agent_id in open_agents & self._agents.keys() for path in self._agents[agent_id].paths]
        for home in [home for home in self._homes if home.session_id != self._session_id]:
            if not any(path.startswith(home.subagents) for path in busy):
                del self._homes[home]
        self._main.keep_only(os.path.basename(Home("", self._session_id).transcript))

    def _search(self) -> None:
        self._homes.update(dict.fromkeys(homes.homes_of(self._claude, self._session_id)))
        self._stale = True

    def _queue(self, source: _Source | None) -> None:
        if source:
            self._pending[source] = None

    def _survey(self) -> None:
        self._stale = False
        self._pending = {self._main: None, **self._pending}
        wanted = []
        for home in self._homes:
            current = home.session_id == self._session_id
            if (current or not self.folders) and os.path.lexists(home.transcript):
                self._main.offer(self._followed(home.transcript), self._tenures[home.session_id])
                self.transcript = home.transcript if current else self.transcript
            folders = homes.agent_folders(home)
            wanted += [home.project, *folders, *([home.workflows] if os.path.isdir(home.workflows) else [])]
            for folder in folders:
                self._list(folder)
        if self._main.has_long_history:  # So that what runs is known without waiting for it.
            self._pending[self._main] = self._pending.pop(self._main)
        self.folders = folders_to_watch((*wanted, *self._link_folders))

    def _list(self, folder: str) -> None:
        try:
            names = set(names_in(folder))
        except OSError as error:
            self._troubles.unreadable(folder, error)
            return
        known, self._listed[folder] = self._listed.get(folder, set()), names
        for name in sorted(names - known):
            self._found(folder, name)
        self._queue(self._journals.get(f"{folder}/{paths.WORKFLOW_JOURNAL}"))

    def _found(self, folder: str, name: str) -> None:
        path = f"{folder}/{name}"
        if name == paths.WORKFLOW_JOURNAL and path not in self._journals:
            self._journals[path] = WorkflowJournal(path, self._troubles)
        elif agent_id := paths.agent_in(name):
            tenure = self._tenures[self._claude.session_of(path) or self._session_id]
            if agent_id not in self._agents:
                self._agents[agent_id] = Conversation(agent_id, tenure.since, self._troubles)
            agent = self._agents[agent_id]
            transcript, meta = paths.agent_files(folder, agent_id)
            agent.offer_meta(meta, tenure)
            if path == transcript:
                agent.offer(target := self._followed(transcript), tenure)
                if target != transcript:
                    self.linked_agents.add(agent_id)
            self._queue(agent)

    def _followed(self, path: str) -> str:
        """Writes through a symlink raise their events where it points."""
        if not os.path.islink(path):
            return path
        target = os.path.realpath(path)
        if (folder := os.path.dirname(target)) not in self._link_folders:
            self._link_folders.add(folder)
            self._stale = True
        return target
