"""The subagents' files of one process. What it costs does not grow with the number that have finished."""

import itertools
import math
import os
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from subwatch.sources.claude.files import paths
from subwatch.sources.claude.files.conversation import Conversation, SpanFilter, WorkflowJournal
from subwatch.sources.claude.lines.evidence import Evidence
from subwatch.sources.values import is_id
from subwatch.system.files import listing_stamp, names_in, real_path
from subwatch.warnings import Warnings

KEPT_OPEN = 32
"""How many finished subagents keep their place in their files. An earlier one is read again if it comes back."""
LARGE_FOLDER = 2000
_LARGE_FOLDER_INTERVAL = 60.0
"""A large folder is listed no more often than this. File events, launches and receipts name its new files."""


class Piece(NamedTuple):
    evidence: list[Evidence]
    agent_id: str | None = None
    """The subagent in whose files it stands."""
    since: float = 0.0
    """When this process took up the session in which that subagent was first found."""
    anothers_since: float = math.inf
    """From when on another process on the same session has run that subagent."""


@dataclass(slots=True)
class _Folder:
    span_filter: SpanFilter
    names: set[str] = field(default_factory=set)
    stamp: object = None
    listed_at: float = -math.inf
    journal: WorkflowJournal | None = None


class Subagents:
    def __init__(self, warnings: Warnings) -> None:
        self._warnings = warnings
        self._folders: dict[str, _Folder] = {}
        self._open: dict[str, Conversation] = {}
        self._read_until: dict[str, float] = {}
        self._running: Collection[str] = ()
        self._due: dict[str, bool] = {}
        """Subagents to read, and whether each has a file that is new to us."""
        self._urgent: dict[str, None] = {}
        """Those of them that are running, or that a launch or a receipt has named."""
        self._journals_due: dict[WorkflowJournal, None] = {}
        self._in_panes: dict[str, tuple[str, SpanFilter]] = {}
        self.linked: set[str] = set()
        """Those that came by a symlink."""
        self.link_targets: set[str] = set()
        """The folders where those symlinks point, and where writes through them raise their events."""
        self.lost_a_file = False

    def is_due(self, *, urgent: bool) -> bool:
        return bool(self._urgent if urgent else self._due or self._journals_due)

    def list_folder(self, path: str, span_filter: SpanFilter, *, thorough: bool) -> None:
        """Look for new files in a folder."""
        folder = self._folders.setdefault(path, _Folder(span_filter))
        is_large = len(folder.names) > LARGE_FOLDER and time.monotonic() < folder.listed_at + _LARGE_FOLDER_INTERVAL
        if (thorough or not is_large) and (stamp := listing_stamp(path)) != folder.stamp:
            try:
                names = set(names_in(path))
            except OSError as error:
                self._warnings.unreadable(path, error)
                return
            folder.names &= names
            folder.stamp, folder.listed_at = stamp, time.monotonic()
            for name in sorted(names - folder.names):
                self._found(path, name)
        if folder.journal:
            self._journals_due[folder.journal] = None

    def note(self, path: str) -> bool:
        """A file event named this path. Returns whether it is in a folder that we know, and leads to no other."""
        parent, _, name = path.rpartition("/")
        folder, agent_id = self._folders.get(parent), paths.agent_in(name)
        if folder and name not in folder.names and os.path.lexists(path):
            self._found(parent, name)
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
        self._urgent.update(dict.fromkeys(running))

    def expect(self, task: str) -> None:
        """A launch or a receipt names this task. If it is a subagent, read it, though no event may have named it."""
        if task in self._read_until:
            self._due.setdefault(task, False)
        elif task not in self._open and task not in self._due and is_id(task):
            for path in [path for path, folder in self._folders.items() if len(folder.names) > LARGE_FOLDER]:
                for file in filter(os.path.lexists, paths.agent_files(path, task)):
                    self._found(path, os.path.basename(file))
        if task in self._due:
            self._urgent[task] = None

    def add_pane(self, agent_id: str, transcript: str, span_filter: SpanFilter) -> None:
        """A teammate in a pane of its own has a transcript beside the sessions'."""
        self._in_panes[agent_id], self._due[agent_id] = (transcript, span_filter), True

    def without_pane(self, agent_ids: Iterable[str]) -> set[str]:
        return set(agent_ids) - self._in_panes.keys()

    def read(self) -> Iterator[Piece]:
        """What is new in one subagent's files, or else in one workflow's journal."""
        if not self._due:
            yield from map(Piece, self._journals_due.popitem()[0].read())
            return
        agent_id = next(iter(self._urgent or self._due))
        has_new_file = self._due.pop(agent_id)
        self._urgent.pop(agent_id, None)
        conversation = self._open.get(agent_id)
        if conversation is None:
            has_new_file = True
            conversation = Conversation(agent_id, self._warnings, self._read_until.pop(agent_id, -math.inf))
            self._open[agent_id] = conversation
        if has_new_file:
            self._offer_files(conversation, agent_id)
        was_missing = conversation.is_missing
        for evidence in conversation.read(0):
            yield Piece(evidence, agent_id, conversation.since, conversation.anothers_since)
        self.lost_a_file |= conversation.is_missing and not was_missing
        if has_new_file:
            self._close_oldest()

    def _found(self, path: str, name: str) -> None:
        folder = self._folders[path]
        folder.names.add(name)
        if name == paths.WORKFLOW_JOURNAL:
            folder.journal = folder.journal or WorkflowJournal(f"{path}/{name}", self._warnings)
        elif agent_id := paths.agent_in(name):
            self._due[agent_id] = True

    def _offer_files(self, conversation: Conversation, agent_id: str) -> None:
        if agent_id in self._in_panes:
            conversation.offer(*self._in_panes[agent_id])
        for path, folder in self._folders.items():
            transcript, meta = paths.agent_files(path, agent_id)
            has_transcript = os.path.basename(transcript) in folder.names
            if has_transcript:
                conversation.offer(self._followed(transcript, agent_id), folder.span_filter)
            if has_transcript or os.path.basename(meta) in folder.names:
                conversation.offer_meta(meta, folder.span_filter)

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
