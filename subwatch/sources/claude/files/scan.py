"""The scan: find the files of one process's spans, and read what is new in them."""

import os
from collections.abc import Collection, Iterator, Sequence

from subwatch.sessions.ownership import Span
from subwatch.sources.claude.files.catalog import Catalog, agent_folders, exists
from subwatch.sources.claude.files.conversation import Conversation, SpanFilter
from subwatch.sources.claude.files.glance import opening_of
from subwatch.sources.claude.files.paths import SessionFiles
from subwatch.sources.claude.files.subagents import Piece, Subagents
from subwatch.sources.claude.lines.evidence import Launch, Receipt
from subwatch.system.files import folders_to_watch
from subwatch.warnings import Warnings

LARGE_BACKLOG = 1 << 20
_CLEAR_LEAD = 1.0
"""The line of a /clear stands in the new session's transcript, but is stamped before that session began."""


class Scan:
    def __init__(self, catalog: Catalog, spans: Sequence[Span], cwd: str | None, warnings: Warnings) -> None:
        self._catalog, self._warnings = catalog, warnings
        self._filters: dict[str, SpanFilter] = {}
        self._places: dict[SessionFiles, None] = {}
        self._main = Conversation(None, warnings)
        self.subagents = Subagents(warnings)
        self._session_id, self._cwd = "", cwd
        self._survey_due = self._main_due = self._thorough = self.is_behind = False
        self.transcript: str | None = None
        """The current session's."""
        self.folders: dict[str, int] = {}
        """The folders whose events matter, with their inodes."""
        self.follow(spans, cwd)

    @property
    def version(self) -> str | None:
        return self._main.version

    @property
    def has_files(self) -> bool:
        return bool(self.transcript or self.subagents.linked)

    @property
    def is_skimming(self) -> bool:
        """The subagents' files have been read, and a long history of the session's own is under way."""
        return self._main.is_skimming

    def can_follow(self, spans: Sequence[Span]) -> bool:
        """Is all that has been read so far just what these spans would have given?"""
        new = {span.session_id: span for span in spans}
        starts_alike = spans[0].since >= min(span_filter.span.since for span_filter in self._filters.values())
        return starts_alike and all(_fits(span_filter, new.get(known)) for known, span_filter in self._filters.items())

    def follow(self, spans: Sequence[Span], cwd: str | None) -> None:
        for index, span in enumerate(spans):
            if span_filter := self._filters.get(span.session_id):
                span_filter.span = span
            else:
                lead = _CLEAR_LEAD if index and not spans[index - 1].handed_over else 0
                self._filters[span.session_id] = SpanFilter(span, span.since - lead)
                self._search(span.session_id)
        if (spans[-1].session_id, cwd) != (self._session_id, self._cwd):
            self._session_id, self._cwd, self._survey_due = spans[-1].session_id, cwd, True
            self.transcript = None
            if cwd:
                self._places[self._catalog.guess(self._session_id, cwd)] = None

    def set_back(self, spans: Sequence[Span], seconds: float) -> None:
        """The wall clock was set back, and these spans with it."""
        for span in spans:
            if span_filter := self._filters.get(span.session_id):
                span_filter.span, span_filter.own_from = span, span_filter.own_from - seconds
                span_filter.last_taken -= seconds

    def note(self, path: str) -> None:
        """A file event named this path."""
        files = self._catalog.claude.session_of(path)
        if path == self.transcript:
            self._main_due = True
        elif not self.subagents.note(path):
            self._survey_due = True
            if files and files.session_id in self._filters and exists(files):
                self._places[files] = None

    def look(self, running: Collection[str], *, everything: bool, last: bool = False) -> None:
        """Queue the files of the running subagents and all that is shared. The `last` look spares nothing."""
        self._survey_due, self._thorough = True, last
        if everything and (self.transcript is None or self._main.is_missing):
            self._search(self._session_id)
        self.subagents.look(running, everything=everything)

    def find_panes(self, teammates: Collection[str]) -> None:
        """Look for the transcripts of these teammates, which run in panes of their own."""
        if self.transcript and (missing := self.subagents.without_pane(teammates)):
            span_filter = self._filters[self._session_id]
            for files in self._catalog.sessions_in(
                os.path.dirname(self.transcript), created_since=span_filter.span.since
            ):
                if (opening := opening_of(files.transcript)) and opening.teammate in missing:
                    self.subagents.add_pane(str(opening.teammate), files.transcript, span_filter)

    def read(self, parse_from: float, *, whole: bool = True) -> Iterator[Piece]:
        """What is new. It can be paused between any two pieces.

        Unless it is to be `whole`, it takes only one piece of a large backlog in the session's transcript, and the
        subagents that are running or that the piece names. It then `is_behind`.
        """
        self._main_due, self.is_behind = self._main_due or self.is_behind, False
        while (
            self._survey_due or (self._main_due and not self.is_behind) or self.subagents.is_due(urgent=self.is_behind)
        ):
            self._warnings.version = self.version
            if self._survey_due:
                self._survey()
                yield Piece([])
            elif self._main_due and not self.is_behind and not self._subagents_go_first():
                yield from self._read_main(parse_from, whole)
            else:
                yield from self._read_subagent()

    def _subagents_go_first(self) -> bool:
        """What runs is known from the subagents' files alone, so they do not wait for a long history."""
        return self.subagents.is_due(urgent=False) and self._main.has_long_history

    def _read_main(self, parse_from: float, whole: bool) -> Iterator[Piece]:
        self._main_due, was_missing = False, self._main.is_missing
        for evidence in self._main.read(parse_from):
            if any(isinstance(each, Launch | Receipt) for each in evidence):
                self._list_subagents()  # We may have been held up since the survey, and these may be newer.
            yield self._expecting(Piece(evidence))
            if not whole and evidence and self._main.unread > LARGE_BACKLOG:
                self.is_behind = True
                break
        if self._main.is_missing and not was_missing:
            self._search(self._session_id)

    def _read_subagent(self) -> Iterator[Piece]:
        link_targets = len(self.subagents.link_targets)
        yield from map(self._expecting, self.subagents.read())
        self._survey_due |= link_targets != len(self.subagents.link_targets)
        if self.subagents.lost_a_file:
            self.subagents.lost_a_file = False
            self._search(self._session_id)

    def _expecting(self, piece: Piece) -> Piece:
        for evidence in piece.evidence:
            if isinstance(evidence, Launch | Receipt):
                self.subagents.expect(evidence.task)
        return piece

    def _search(self, session_id: str) -> None:
        self._places.update(dict.fromkeys(self._catalog.find(session_id)))
        self._survey_due = True

    def _survey(self) -> None:
        self._survey_due, self._main_due = False, True
        wanted: list[str] = []
        for files in self._places:
            span_filter, is_current = self._filters[files.session_id], files.session_id == self._session_id
            if os.path.lexists(files.transcript):
                self._main.offer(files.transcript, span_filter)
                self.transcript = files.transcript if is_current else self.transcript
            folders = self._list_subagents_of(files)
            if is_current:
                wanted += [files.project, *folders, *([files.workflows] if os.path.isdir(files.workflows) else [])]
        if (folders_now := folders_to_watch((*wanted, *self.subagents.link_targets))) != self.folders:
            self.folders = folders_now

    def _list_subagents(self) -> None:
        for files in self._places:
            self._list_subagents_of(files)

    def _list_subagents_of(self, files: SessionFiles) -> list[str]:
        folders = agent_folders(files)
        for folder in folders:
            self.subagents.list_folder(folder, self._filters[files.session_id], thorough=self._thorough)
        return folders


def _fits(span_filter: SpanFilter, span: Span | None) -> bool:
    if span is None or span.since != span_filter.span.since or span.until <= span_filter.last_taken:
        return False
    if span.handed_over != span_filter.span.handed_over:
        return False  # What was read as an interrupt may have been the move.
    return not (span_filter.has_dropped and span.until > span_filter.span.until)
