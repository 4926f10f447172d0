"""Decide which findings are sent, commit them, and only then tell anyone."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

from subwatch.clock.findings import Finding
from subwatch.events import AboutSession, Ending, Event, SessionSettled
from subwatch.watch.context import Context
from subwatch.watch.folder import Folder
from subwatch.watch.session import Session
from subwatch.watch.subscription import BACKLOG, Subscribers

_Event = TypeVar("_Event", bound=Event)

Listener = Callable[[dict[Session, list[Finding]]], None]
"""Gets the sessions that have just changed, with their new events, sent or not."""


class Outbox:
    def __init__(self, context: Context, *, only_tracked: bool, results: bool) -> None:
        self._context, self._only_tracked, self._results = context, only_tracked, results
        self._began = context.clock.now()
        self.subscribers = Subscribers()
        self._listeners: list[Listener] = []
        self.last_seq: int | None = None
        self._events: list[Event] = []
        self._notes: dict[str, object] = {}
        self._found: dict[Session, list[Finding]] = {}
        self._recent: dict[str, None] = {}

    @contextlib.contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def tell_listeners(self, found: dict[Session, list[Finding]]) -> None:
        for listener in list(self._listeners):
            listener(found)

    def screen(self, event: _Event) -> _Event:
        return event if self._results else event.without_conversation()  # type: ignore[return-value]

    def add(self, event: Event) -> None:
        self._events.append(self.screen(event))

    def add_findings(self, folder: Folder, session: Session, findings: list[Finding], changed: bool) -> None:
        if not (findings or changed or session.withheld or session.has_outgrown_note):
            return
        history = session.role == "recalled"
        findings = [
            replace(found, event=self.screen(found.event), publish=found.publish and not history) for found in findings
        ]
        if findings or changed:
            self._found.setdefault(session, []).extend(findings)
        session.withheld += (finding for finding in findings if finding.publish)
        if session.withheld and self._may_send(session):
            clock = self._context.clock
            began = clock.wall() - (clock.now() - self._began)
            for finding in session.withheld:
                caught_up = session.role == "missed" or (folder.resumed and finding.at < began)
                self._events.append(replace(finding.event, key=session.key, caught_up=caught_up))
            session.withheld, session.published = [], True
        del session.withheld[1:-BACKLOG]
        if self._context.memory and session.published:
            self._keep_note(folder, session, findings)

    def _may_send(self, session: Session) -> bool:
        if self._only_tracked and session.key is None and not session.published:
            return False
        if session.role == "missed":  # A fork's copy of what we have reported is no session to speak of.
            return session.over and any(isinstance(f.event, Ending) and self._is_new(f.event) for f in session.withheld)
        return True

    def _is_new(self, event: Event) -> bool:
        memory = self._context.memory
        unsent = all(event.id != other.id for other in self._events)
        return unsent and event.id not in self._recent and not (memory and memory.has(event.id))

    def _keep_note(self, folder: Folder, session: Session, findings: list[Finding]) -> None:
        settled = session.note and session.note.settled
        settled = next(
            (f.event for f in reversed(findings) if isinstance(f.event, SessionSettled)),
            settled or session.story.settled,
        )
        note = None if session.over else session.to_note(settled)
        session.note = self._notes[folder.process_note_name(session.id)] = note

    async def flush(self, folders: list[Folder]) -> None:
        events, notes, found = self._events, self._notes, self._found
        self._events, self._notes, self._found = [], {}, {}
        events = [event for event in events if self._first_time(event)]
        notes.update(self._context.keys.take_notes())
        if (memory := self._context.memory) and (events or notes):
            notes.update({folder.note_name: folder.missed.note() for folder in folders})
            events = await memory.append(events, notes)
            self.last_seq = events[-1].seq if events else self.last_seq
        sent = {event.id: event for event in events if isinstance(event, AboutSession)}
        for session, findings in found.items():
            findings[:] = [replace(finding, event=sent.get(finding.event.id, finding.event)) for finding in findings]
            for finding in findings:
                session.story.add(finding.event)
        if events:
            self.subscribers.put(events)
        self.tell_listeners(found)

    def _first_time(self, event: Event) -> bool:
        """Two processes on one session find the same facts."""
        if event.id in self._recent:
            return False
        self._recent[event.id] = None
        if len(self._recent) > 2 * BACKLOG:
            self._recent = dict.fromkeys(list(self._recent)[BACKLOG:])
        return True
