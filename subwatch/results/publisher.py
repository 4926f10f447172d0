"""Drop repeats, commit, index, and only then tell anyone."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from subwatch.clock.findings import HandedOn
from subwatch.clock.rulings import Work
from subwatch.events import AboutSession, Event, SessionEnded, SubagentCompleted, SubagentStarted, stamped
from subwatch.results.index import Activity, ResultIndex, RunEvent, SessionResult, SessionResults
from subwatch.results.storage import Changes, Storage
from subwatch.results.subscription import BACKLOG, Subscribers

_Event = TypeVar("_Event", bound=Event)

_READ_AT_ONCE = 500


class Entry(NamedTuple):
    """An event for the index. It is also sent if it `is_news`."""

    event: AboutSession
    is_news: bool
    process_id: str = ""
    work: Work | None = None


@dataclass(slots=True)
class Report:
    """What one rescan of a conversation has found."""

    session_id: str
    is_current: bool
    entries: list[Entry] = field(default_factory=list)
    handed_on: list[HandedOn] = field(default_factory=list)
    activities: dict[str, Activity] = field(default_factory=dict)
    """By process id."""


Published = dict[str, list[Entry]]
"""The ids of the conversations that have just been rescanned, with what was found in each."""


class Publisher:
    def __init__(
        self, storage: Storage, key_of: Callable[[str], str | None], *, machine: str, only_tracked: bool, results: bool
    ) -> None:
        self.storage = storage
        self.machine = machine
        self.keeps_conversation = results
        self.index = ResultIndex()
        self.subscribers = Subscribers()
        self.changes = Changes()
        """What the next commit stores beside the events."""
        self._key_of = key_of
        self._only_tracked = only_tracked
        self._events: list[Event] = []
        self._reports: list[Report] = []
        self._sent: dict[str, None] = {}
        """The names of the latest events. The journal has the others."""
        self._followed: set[str] = set()
        """The sessions that have had a key. Their events are sent from then on."""
        self._withheld: dict[str, list[AboutSession]] = {}
        """The news of other sessions, in case they are tracked yet."""
        self._last_stored: list[Event] = []
        """The events of the last commit that had any. A reader that keeps up need not parse them again."""
        self._listeners: dict[Callable[[Published], None], None] = {}
        self._is_closed = False
        self.failure: BaseException | None = None

    @contextlib.contextmanager
    def listening(self, listener: Callable[[Published], None]) -> Iterator[None]:
        self._listeners[listener] = None
        try:
            yield
        finally:
            del self._listeners[listener]

    def tell_listeners(self, published: Published) -> None:
        for listener in list(self._listeners):
            listener(published)

    def screen(self, event: _Event) -> _Event:
        return event if self.keeps_conversation else event.without_conversation()  # type: ignore[return-value]

    def sends(self, session_id: str) -> bool:
        """Are this session's events sent?"""
        return not self._only_tracked or session_id in self._followed or self._key_of(session_id) is not None

    def is_followed(self, session_id: str) -> bool:
        """Has a report on this session been taken since it got a key?"""
        return session_id in self._followed

    # What has been said already

    def was_sent(self, event: Event) -> bool:
        return event.id in self._sent or self.storage.event(event.id) is not None

    def was_sent_as_another_run(self, ending: SubagentCompleted) -> bool:
        """A guess that was never sent still splits a run in two. The next watcher may not make that guess."""
        names = {_name_by_time(ending), *_names_of(ending)}
        others = (event for event in self.storage.runs(ending.agent_id) if event.id != ending.id)
        return any(names.intersection(_names_of(event)) for event in others)

    def was_started(self, ending: SubagentCompleted) -> bool:
        stored = self.storage.runs(ending.agent_id)
        return any(isinstance(event, SubagentStarted) and event.run == ending.run for event in stored)

    def declared(self, agent_id: str) -> list[SubagentCompleted]:
        indexed = (event for event in self.index.runs(agent_id) if not self.index.is_guess(event))
        runs = {event.id: event for event in (*self.storage.runs(agent_id), *indexed)}
        return [event for event in runs.values() if isinstance(event, SubagentCompleted)]

    def load_stored(self, session_id: str) -> bool:
        """Index the journal's results for a session whose files are gone. Returns whether there were any."""
        stored = [event for event in self.storage.of_session(session_id) if isinstance(event, SessionResult)]
        for event in stored:
            self.index.add(self.index.open(session_id), self.screen(event))
        return bool(stored)

    # One turn's findings

    def add(self, event: Event) -> None:
        self._send(stamped(self.screen(event), machine=self.machine))

    def add_report(self, report: Report) -> None:
        session_id = report.session_id
        report.entries = [entry._replace(event=self._labelled(self.screen(entry.event))) for entry in report.entries]
        self._reports.append(report)
        news = [entry.event for entry in report.entries if entry.is_news]
        if self._key_of(session_id):
            self._followed.add(session_id)
        if self.sends(session_id):
            for event in (*map(self._labelled, self._withheld.pop(session_id, ())), *news):
                self._send(event)
        elif news:
            withheld = self._withheld.setdefault(session_id, [])
            withheld += news
            del withheld[1:-BACKLOG]

    def _labelled(self, event: AboutSession) -> AboutSession:
        return stamped(event, key=self._key_of(event.session_id), machine=self.machine)

    def _send(self, event: Event) -> None:
        """A fact is found again when its conversation is read again, and by both sides of a switch."""
        names = _names_of(event)
        if self._sent.keys().isdisjoint(names):
            self._sent.update(dict.fromkeys(names))
            self._events.append(event)
            if len(self._sent) > 2 * BACKLOG:
                self._sent = dict.fromkeys(list(self._sent)[BACKLOG:])

    @property
    def has_news(self) -> bool:
        return bool(self._events or self.changes.processes or self.changes.keys)

    async def publish(self) -> Published:
        """Commit, index, and give the subscribers their events. The listeners are to be told what it returns."""
        reports = self._reports
        self._reports = []
        sent = await self._commit()
        by_id = {event.id: event for event in sent if isinstance(event, AboutSession)}
        published: Published = {}
        for report in reports:
            published.setdefault(report.session_id, []).extend(self._index(report, by_id))
        if sent:
            self.subscribers.put(sent)
        return published

    async def _commit(self) -> list[Event]:
        if not self.has_news:
            return []
        events = self._events
        changes = self.changes
        self._events = []
        self.changes = Changes()
        sent = await self.storage.append(events, changes)
        self._last_stored = sent or self._last_stored
        return sent

    def _index(self, report: Report, sent: dict[str, AboutSession]) -> Iterator[Entry]:
        session = self.index.open(report.session_id)
        session.is_current = report.is_current
        for process_id, activity in report.activities.items():
            self.index.attend(session, process_id, activity)
        for entry in report.entries:
            if _outranks_a_guess(entry) and isinstance(entry.event, RunEvent):
                self.index.take_back_guess(entry.event)
            if self.index.was_given_by(session, entry.event):
                self.index.note_found_again(session, entry.event, entry.work)
            else:
                yield self._add_to_index(session, entry, sent)
        for stretch in report.handed_on:
            self.index.hand_on(session, stretch)

    def _add_to_index(self, session: SessionResults, entry: Entry, sent: dict[str, AboutSession]) -> Entry:
        """Returns the entry as the listeners are to hear it."""
        event = sent.get(entry.event.id) or self._as_first_given(session.session_id, entry.event)
        self.index.add(session, event, entry.process_id, entry.work)
        if entry.is_news:
            # A wait takes news for what has just happened, so it must not hear again of what was sent before.
            return entry._replace(event=event, is_news=event.id in sent or not self.was_sent(event))
        if isinstance(event, SubagentCompleted) and not event.confirmed and not self.was_sent(event):
            self.index.note_guess(event)
        return entry._replace(event=event)

    def _as_first_given(self, session_id: str, event: AboutSession) -> AboutSession:
        """A verdict that is found again stays as it was first given."""
        if not isinstance(event, SessionResult | SubagentCompleted | SessionEnded):
            return event
        first = self.index.first_version(session_id, event) or self.storage.event(event.id)
        return self.screen(first) if isinstance(first, type(event)) else event

    async def stored_events(self, since: int) -> AsyncIterator[Event]:
        """Events read from the journal, so that a reader can be as slow as it likes."""
        more = asyncio.Event()
        with self.listening(lambda _: more.set()):
            while True:
                more.clear()
                events = self._stored_after(since)
                for event in events:
                    since = event.seq or since
                    yield self.screen(event)
                if events:
                    await asyncio.sleep(0)
                elif self.failure:
                    raise self.failure
                elif self._is_closed:
                    return
                else:
                    await more.wait()

    def _stored_after(self, since: int) -> list[Event]:
        first_seq = self._last_stored[0].seq if self._last_stored else None
        if first_seq is not None and first_seq - 1 <= since < first_seq + len(self._last_stored):
            return self._last_stored[since - first_seq + 1 :][:_READ_AT_ONCE]
        return self.storage.read(since)

    def close(self, failure: BaseException | None) -> None:
        self._is_closed = True
        self.failure = failure
        self.subscribers.finish(failure)
        self.tell_listeners({})

    def forget(self, session_id: str) -> None:
        self._followed.discard(session_id)
        self._withheld.pop(session_id, None)
        self.index.forget(session_id)


def _outranks_a_guess(entry: Entry) -> bool:
    return entry.is_news or (isinstance(entry.event, SubagentCompleted) and entry.event.confirmed)


def _names_of(event: Event) -> tuple[str, ...]:
    """Two readings that differ on a guess can give one run different numbers, and so different ids."""
    if isinstance(event, SubagentCompleted) and event.confirmed:
        # A line's number alone would not do: a file that was cut short gives it out again.
        last_word = event.last_text or (repr(event.error) if event.error else None)
        cited = event.evidence[:1] if last_word else ()
        last_lines = (f"{each.file}:{each.line} {hash(last_word)}" for each in cited if each.line)
        return event.id, _name_by_time(event), *last_lines
    return (event.id,)


def _name_by_time(ending: SubagentCompleted) -> str:
    return f"{ending.agent_id} {ending.ended_at.timestamp()}"
