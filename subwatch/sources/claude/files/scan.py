"""The scan: find one conversation's files, and read what is new in them."""

import heapq
import os
from collections.abc import Collection, Iterator, Mapping

from subwatch.sources.claude.files.catalog import Catalog, agent_folders, exists
from subwatch.sources.claude.files.origins import Origins
from subwatch.sources.claude.files.paths import SessionFiles
from subwatch.sources.claude.files.session_transcript import SessionTranscript
from subwatch.sources.claude.files.subagents import KEPT_OPEN, Piece, Subagents
from subwatch.sources.claude.lines.evidence import Launch, Meta, Prompt, Receipt
from subwatch.system.files import folders_to_watch, stat_of
from subwatch.warnings import Warnings

_MANY_ENDINGS = 20
"""So many in one piece of a transcript are a flood."""
_LONG_HISTORY = 16 << 20


class Scan:
    def __init__(
        self,
        session_id: str,
        catalog: Catalog,
        main: SessionTranscript,
        subagents: Subagents,
        elsewhere: Mapping[str, Collection[str]],
        warnings: Warnings,
    ) -> None:
        """`elsewhere` has the other sessions in whose folders its subagents began, each with those subagents."""
        self.main = main
        self.subagents = subagents
        self.transcript: str | None = None
        self.read_through: list[str] = []
        """The subagents whose files this pass has read to their end, after the session's lines about them."""
        self._session_id = session_id
        self._catalog = catalog
        self._elsewhere = elsewhere
        self._warnings = warnings
        self._places: dict[SessionFiles, None] = {}
        """Where its files are or may come. Those of the other sessions stand first."""
        self._to_watch: list[str] = []
        self._folders: dict[str, int] | None = None
        self._survey_due = self._main_due = self._thorough = False
        self._tasks_read = 0
        """How often we have read that a subagent was given work, since the session's own transcript was read."""
        self._agent_of_call: dict[str, str] = {}
        """A tool's result may name a subagent only by the call that launched it."""
        self._search()

    @property
    def folders(self) -> dict[str, int]:
        """The folders whose events matter, with their inodes."""
        if self._folders is None:
            self._folders = folders_to_watch((*self._to_watch, *self.subagents.link_targets))
        return self._folders

    @property
    def has_files(self) -> bool:
        return bool(self.transcript or self.subagents.linked)

    def expect_in(self, cwd: str) -> None:
        """A process is at work in this folder, which decides where new files go."""
        if (files := self._catalog.guess(self._session_id, cwd)) not in self._places:
            self._places[files] = None
            self._survey_due = True

    def note(self, path: str) -> None:
        """A file event named this path."""
        if path == self.transcript:
            self._main_due = True
        elif not self.subagents.note(path):
            self._survey_due = True
            files = self._catalog.claude.session_of(path)
            if files and files.session_id == self._session_id and exists(files):
                self._places[files] = None

    def look(self, running: Collection[str], *, everything: bool, thorough: bool) -> None:
        """Queue the running subagents' files and all that is shared. A `thorough` look lists even huge folders."""
        self._survey_due = True
        self._thorough = thorough
        if everything and (self.transcript is None or self.main.is_missing):
            self._search()
        self.subagents.look(running, everything=everything)

    def find_panes(self, teammates: Collection[str], origins: Origins, since: float) -> None:
        """Look for the transcripts of these teammates, which run in panes of their own."""
        if self.transcript and (missing := self.subagents.without_pane(teammates)):
            for files in self._catalog.sessions_in(os.path.dirname(self.transcript)):
                opening = origins.opening(files) if self._catalog.written_at(files) >= since else None
                if opening and opening.teammate in missing:
                    self.subagents.add_pane(str(opening.teammate), files.transcript)

    def read(self) -> Iterator[Piece]:
        """What is new. It can be paused between any two pieces."""
        yield from self._read_what_is_due()
        # If we were held up, the prompt that led to a task is newer than what we have read. We look only once more,
        # and not in a flood, whose verdicts would wait for seconds.
        if 0 < self._tasks_read < _MANY_ENDINGS:
            self._main_due = True
            yield from self._read_what_is_due()

    def _read_what_is_due(self) -> Iterator[Piece]:
        while self._survey_due or self._main_due or self.subagents.is_due:
            if self._survey_due or self._main_due:
                self.read_through.clear()
            self._warnings.version = self.main.version
            if self._survey_due:
                self._survey()
                yield Piece(())
            elif self._main_due:
                yield from self._read_main()
            else:
                yield from self._read_subagent()

    def read_newest_subagents(self) -> Iterator[Piece]:
        """If the session's own transcript will take a while, first read the subagents that may be at work."""
        self._survey()
        stat = stat_of(self.transcript) if self.transcript else None
        if stat is None or stat.st_size < _LONG_HISTORY:
            return
        last_writes = []
        for last_write in self.subagents.last_writes():
            last_writes.append(last_write)
            yield Piece(())
        for _, agent_id in heapq.nlargest(KEPT_OPEN, last_writes):
            if self.subagents.bring_forward(agent_id):
                yield from self._read_subagent()

    def _read_main(self) -> Iterator[Piece]:
        self._main_due = False
        self._tasks_read = 0
        was_missing = self.main.is_missing
        names_work = False
        for evidence in self.main.read():
            names_work |= self._expect(piece := Piece(evidence))
            yield piece
            ended = [each.task for each in evidence if type(each) is Receipt and not each.delivery]
            if len(ended) >= _MANY_ENDINGS:
                yield from self._read_ahead(ended)
        if names_work:  # We may have been held up since the survey, and that work may be newer.
            self._list_subagents()
        if self.main.is_missing and not was_missing:
            self._search()

    def _read_ahead(self, agent_ids: list[str]) -> Iterator[Piece]:
        """In a flood the session's transcript can take seconds to read. These verdicts need not wait for the rest."""
        self._list_subagents()
        for agent_id in agent_ids:
            if self.subagents.bring_forward(agent_id):
                yield from self._read_subagent()

    def _read_subagent(self) -> Iterator[Piece]:
        link_targets = len(self.subagents.link_targets)
        agent_id = None
        for piece in self.subagents.read():
            self._expect(piece)
            self._tasks_read += any(type(each) is Prompt for each in piece.evidence)
            agent_id = piece.agent_id
            yield piece
        if agent_id:
            self.read_through.append(agent_id)
        self._survey_due |= link_targets != len(self.subagents.link_targets)
        if self.subagents.lost_a_file:
            self.subagents.lost_a_file = False
            self._search()

    def _expect(self, piece: Piece) -> bool:
        """Returns whether the piece names any background work."""
        names_work = False
        for each in piece.evidence:
            if type(each) is Launch or type(each) is Receipt:
                self.subagents.expect(self._agent_of_call.get(each.task, each.task))
                names_work = True
            elif type(each) is Meta and each.tool_use_id and piece.agent_id:
                self._agent_of_call[each.tool_use_id] = piece.agent_id
        return names_work

    def _search(self) -> None:
        for session_id in (*self._elsewhere, self._session_id):
            self._places.update(dict.fromkeys(self._catalog.find(session_id)))
        self._survey_due = True

    def _survey(self) -> None:
        self._survey_due = False
        self._main_due = True
        for files in self._places:
            if files.session_id == self._session_id and os.path.lexists(files.transcript):
                self.main.offer(files.transcript)
                self.transcript = files.transcript
        self._to_watch = self._list_subagents()
        self._folders = None

    def _list_subagents(self) -> list[str]:
        """Returns the folders in which something may be written."""
        wanted = []
        for files in self._places:
            folders = agent_folders(files)
            for folder in folders:
                self.subagents.list_folder(folder, self._elsewhere.get(files.session_id), thorough=self._thorough)
            wanted += [files.project, *folders, *([files.workflows] if os.path.isdir(files.workflows) else [])]
        return wanted
