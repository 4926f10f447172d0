"""The subagents' files of one conversation. What it costs does not grow with the number that have finished."""

import itertools
import math
import os
import time
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from subwatch.sources.claude.files import paths
from subwatch.sources.claude.files.transcript import Transcript, WorkflowJournal
from subwatch.sources.claude.lines.evidence import Evidence
from subwatch.sources.values import is_id
from subwatch.system.files import is_shortage, listing_stamp, modified_at, names_in, real_path
from subwatch.warnings import Warnings

KEPT_OPEN = 32
"""How many finished subagents keep their place in their files. An earlier one is read again if it comes back."""
LARGE_FOLDER = 2000
_LARGE_FOLDER_INTERVAL = 60.0
"""A large folder is listed no more often than this. File events, launches and receipts name its new files."""


class Piece(NamedTuple):
    evidence: Sequence[Evidence]
    agent_id: str | None = None
    """The subagent in whose files it stands."""


@dataclass(slots=True)
class _Folder:
    only: Collection[str] | None
    """In another session's folder, the subagents that are ours."""
    names: set[str] = field(default_factory=set)
    stamp: object = None
    listed_at: float = -math.inf
    journal: WorkflowJournal | None = None


class Subagents:
    def __init__(self, warnings: Warnings, has_doubtful_verdict: Callable[[str], bool]) -> None:
        """Such a verdict may have been told in the midst of a subagent's work, and it still ends that run."""
        self._warnings = warnings
        self._has_doubtful_verdict = has_doubtful_verdict
        self._folders: dict[str, _Folder] = {}
        self._open: dict[str, Transcript] = {}
        self._read_until: dict[str, float] = {}
        self._running: Collection[str] = ()
        self._due: OrderedDict[str, bool] = OrderedDict()
        """Subagents to read, and whether each has a file that is new to us."""
        self._journals_due: dict[WorkflowJournal, None] = {}
        self._in_panes: dict[str, str] = {}
        self.linked: set[str] = set()
        """Those that came by a symlink."""
        self.link_targets: set[str] = set()
        """The folders where those symlinks point, and where writes through them raise their events."""
        self.lost_a_file = False

    @property
    def is_due(self) -> bool:
        return bool(self._due or self._journals_due)

    def list_folder(self, path: str, only: Collection[str] | None, *, thorough: bool) -> None:
        """Look for new files in a folder."""
        folder = self._folders.setdefault(path, _Folder(only))
        is_large = len(folder.names) > LARGE_FOLDER and time.monotonic() < folder.listed_at + _LARGE_FOLDER_INTERVAL
        if (thorough or not is_large) and (stamp := listing_stamp(path)) != folder.stamp:
            try:
                names = set(names_in(path))
            except OSError as error:
                if is_shortage(error):
                    raise
                self._warnings.unreadable(path, error)
                return
            folder.names &= names
            folder.stamp = stamp
            folder.listed_at = time.monotonic()
            for name in sorted(names - folder.names):
                self._found(path, name)
        if folder.journal:
            self._journals_due[folder.journal] = None

    def note(self, path: str) -> bool:
        """A file event named this path. Returns whether it is in a folder that we know, and leads to no other."""
        parent, _, name = path.rpartition("/")
        folder = self._folders.get(parent)
        agent_id = paths.agent_in(name)
        if folder and name not in folder.names and os.path.lexists(path):
            self._found(parent, name)
        if pane := next((name for name, its in self._in_panes.items() if its == path), None):
            self._due.setdefault(pane, False)
            return True
        if agent_id and (agent_id in self._open or agent_id in self._read_until):
            self._due.setdefault(agent_id, False)
        elif folder and folder.journal:
            self._journals_due[folder.journal] = None
        return (folder is not None or parent in self.link_targets) and not paths.is_workflows(name)

    def look(self, running: Collection[str], *, everything: bool) -> None:
        """Queue those that are running; with `everything`, those that finished last as well."""
        self._running = running
        self._close_oldest()
        for agent_id in (*running, *(self._open if everything else ())):
            self._due.setdefault(agent_id, False)

    def expect(self, task: str) -> None:
        """A launch or a receipt names this task. If it is a subagent, read it, though no event may have named it."""
        if task in self._open or task in self._read_until or task in self._due:
            self._due[task] = self._due.pop(task, False)  # A backlog is read in the order in which it ended.
        elif is_id(task):
            for path in [path for path, folder in self._folders.items() if len(folder.names) > LARGE_FOLDER]:
                for file in filter(os.path.lexists, paths.agent_files(path, task)):
                    self._found(path, os.path.basename(file))

    def bring_forward(self, agent_id: str) -> bool:
        """Have this one read next, if it is to be read at all. Returns whether it is."""
        if agent_id in self._due:
            self._due.move_to_end(agent_id, last=False)
        return agent_id in self._due

    def last_writes(self) -> Iterator[tuple[float, str]]:
        """When each transcript was written, with its subagent's id."""
        for path, folder in list(self._folders.items()):
            for name in list(folder.names):
                if (agent_id := paths.agent_in(name)) and not paths.is_meta(name):
                    yield modified_at(f"{path}/{name}"), agent_id

    def add_pane(self, agent_id: str, transcript: str) -> None:
        """A teammate in a pane of its own has a transcript beside the sessions'."""
        self._in_panes[agent_id] = transcript
        self._due[agent_id] = True

    def without_pane(self, agent_ids: Iterable[str]) -> set[str]:
        return set(agent_ids) - self._in_panes.keys()

    def read(self) -> Iterator[Piece]:
        """What is new in one subagent's files, or else in one workflow's journal."""
        if not self._due:
            yield from map(Piece, self._journals_due.popitem()[0].read())
            return
        agent_id = next(iter(self._due))
        has_new_file = self._due.pop(agent_id)
        reader = self._open.get(agent_id)
        if reader is None:
            has_new_file = True
            reader = Transcript(self._warnings, subagent=True, read_before=self._read_until.pop(agent_id, -math.inf))
            reader.is_in_full = self._has_doubtful_verdict(agent_id)
            self._open[agent_id] = reader
        if has_new_file:
            self._offer_files(reader, agent_id)
        was_missing = reader.is_missing
        for evidence in reader.read():
            yield Piece(evidence, agent_id)
        self.lost_a_file |= reader.is_missing and not was_missing
        if has_new_file:
            self._close_oldest()

    def _found(self, path: str, name: str) -> None:
        folder = self._folders[path]
        folder.names.add(name)
        if name == paths.WORKFLOW_JOURNAL:
            folder.journal = folder.journal or WorkflowJournal(f"{path}/{name}", self._warnings)
        elif (agent_id := paths.agent_in(name)) and (folder.only is None or agent_id in folder.only):
            self._due[agent_id] = True

    def _offer_files(self, reader: Transcript, agent_id: str) -> None:
        if agent_id in self._in_panes:
            reader.offer(self._in_panes[agent_id])
        for path, folder in self._folders.items():
            if folder.only is not None and agent_id not in folder.only:
                continue
            transcript, meta = paths.agent_files(path, agent_id)
            has_transcript = os.path.basename(transcript) in folder.names
            if has_transcript:
                reader.offer(self._followed(transcript, agent_id))
            if has_transcript or os.path.basename(meta) in folder.names:
                reader.offer_meta(meta)

    def _followed(self, path: str, agent_id: str) -> str:
        if not (os.path.islink(path) and os.path.exists(path)):
            return path
        target = real_path(path)
        self.linked.add(agent_id)
        self.link_targets.add(os.path.dirname(target))
        return target

    def _close_oldest(self) -> None:
        if (too_many := len(self._open) - len(self._running) - KEPT_OPEN) > 0:
            idle = (agent_id for agent_id in self._open if agent_id not in self._running and agent_id not in self._due)
            for agent_id in list(itertools.islice(idle, too_many)):
                self._read_until[agent_id] = self._open.pop(agent_id).latest
