"""Decide which findings are sent, commit them, index them, and only then tell anyone."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from subwatch.events import (
    AboutSession,
    Ending,
    Event,
    SessionCommand,
    SessionEnded,
    SubagentCompleted,
    SubagentStarted,
)
from subwatch.results.index import Activity, ResultIndex, Run, SessionResult
from subwatch.results.storage import Changes, Storage
from subwatch.results.subscription import BACKLOG, Subscribers
from subwatch.sessions.process import CliProcess, Role
from subwatch.sources.claude.rules import Finding

_Event = TypeVar("_Event", bound=Event)
_Result = TypeVar("_Result", bound=AboutSession)

Published = dict[CliProcess, list[Finding]]
"""The processes that have just changed, with their new findings, sent or not."""


@dataclass
class _Batch:
    events: list[Event] = field(default_factory=list)
    findings: Published = field(default_factory=dict)
    activities: dict[CliProcess, Activity] = field(default_factory=dict)
    changes: Changes = field(default_factory=Changes)


class Publisher:
    def __init__(self, storage: Storage, *, only_tracked: bool, results: bool) -> None:
        self.storage, self._only_tracked, self.keeps_conversation = storage, only_tracked, results
        self.index = ResultIndex()
        self.subscribers = Subscribers()
        self._last_seq: int | None = None
        self._listeners: dict[Callable[[Published], None], None] = {}
        self._is_closed = False
        self._failure: BaseException | None = None
        self._batch = _Batch()
        self._recent: dict[str, None] = {}
        self._announced: set[CliProcess] = set()
        self._withheld: dict[CliProcess, list[AboutSession]] = {}

    @property
    def changes(self) -> Changes:
        """What the next commit stores beside the events."""
        return self._batch.changes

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

    def is_announced(self, process: CliProcess) -> bool:
        return process in self._announced

    def activity(self, process: CliProcess) -> Activity:
        """The latest, whether it has been published or not."""
        return self._batch.activities.get(process, self.index.of(process).activity)

    def was_sent(self, event: Event) -> bool:
        return event.id in self._recent or self.storage.event(event.id) is not None

    # What an earlier watcher, or an earlier reading, has said

    def restore(self, process: CliProcess, events: Sequence[AboutSession]) -> None:
        self._announced.add(process)
        for event in events:
            self.index.add(self.screen(event), process)

    def load_stored(self, session_id: str) -> None:
        for event in self.storage.of_session(session_id):
            if isinstance(event, SessionResult):
                self.index.add(self.screen(event))

    def reported_runs(self, agent_id: str) -> list[Run]:
        """The runs that have a verdict, and the start of the next if that has been sent."""
        for run in self.storage.runs(agent_id):
            self.index.add(self.screen(run))
        return [run for run in self.index.runs(agent_id) if isinstance(run, SubagentCompleted) or self.was_sent(run)]

    # One turn's findings

    def add(self, event: Event) -> None:
        self._send(self.screen(event))

    def add_findings(self, process: CliProcess, findings: Sequence[Finding], activity: Activity) -> None:
        batch = self._batch
        if findings or activity != self.activity(process):
            batch.activities[process] = activity
            batch.findings.setdefault(process, []).extend(replace(f, event=self.screen(f.event)) for f in findings)
        due = [*self._withheld.pop(process, ()), *(self.screen(found.event) for found in findings if found.publish)]
        if due and self._may_send(process, due):
            self._announced.add(process)
            for event in due:
                self._send(event if event.key == process.key else replace(event, key=process.key))
        elif due and not isinstance(due[-1], SessionEnded):
            del due[1:-BACKLOG]
            self._withheld[process] = due

    def _may_send(self, process: CliProcess, due: list[AboutSession]) -> bool:
        if self._only_tracked and process.key is None and process not in self._announced:
            return False
        if process.role is Role.MISSED:  # With nothing new, it was only a second look at lines that we had read.
            is_new = any(isinstance(event, Ending | SessionCommand) and not self.was_sent(event) for event in due)
            return is_new and isinstance(due[-1], SessionEnded)
        return True

    def _send(self, event: Event) -> None:
        """Two processes on one session can find the same fact, and so can two readings of one."""
        if event.id not in self._recent:
            self._recent[event.id] = None
            self._batch.events.append(event)
            if len(self._recent) > 2 * BACKLOG:
                self._recent = dict.fromkeys(list(self._recent)[BACKLOG:])

    @property
    def has_news(self) -> bool:
        batch = self._batch
        return bool(batch.events or batch.changes.processes or batch.changes.keys)

    async def publish(self) -> Published:
        """Commit, index, and give the subscribers their events. The listeners are to be told what it returns."""
        has_news, batch, self._batch = self.has_news, self._batch, _Batch()
        sent = await self.storage.append(batch.events, batch.changes) if has_news else []
        self._last_seq = sent[-1].seq if sent else self._last_seq
        by_id = {event.id: event for event in sent if isinstance(event, AboutSession)}
        for process, findings in batch.findings.items():
            for position, found in enumerate(findings):
                findings[position] = replace(found, event=by_id.get(found.event.id) or self.as_first_given(found.event))
                self.index.add(findings[position].event, process)
            self.index.of(process).activity = batch.activities[process]
        if sent:
            self.subscribers.put(sent)
        return batch.findings

    def as_first_given(self, event: _Result) -> _Result:
        """A verdict that is found again stays as it was first given."""
        if not isinstance(event, SessionResult | SubagentCompleted | SessionEnded):
            return event
        first = self.index.known(event) or self.storage.event(event.id)
        return self.screen(first if isinstance(first, type(event)) else event)

    async def stored_events(self, since: int) -> AsyncIterator[Event]:
        """Events read from the journal, so that a reader can be as slow as it likes."""
        more = asyncio.Event()
        with self.listening(lambda _: more.set()):
            while True:
                more.clear()
                events = self.storage.read(since) if since != self._last_seq else []
                for event in events:
                    since = event.seq or since
                    yield self.screen(event)
                if events:
                    await asyncio.sleep(0)
                elif self._failure:
                    raise self._failure
                elif self._is_closed:
                    return
                else:
                    await more.wait()

    def close(self, failure: BaseException | None) -> None:
        self._is_closed, self._failure = True, failure
        self.subscribers.finish(failure)
        self.tell_listeners({})

    def forget(self, process: CliProcess, session_ids: Sequence[str]) -> None:
        self._announced.discard(process)
        self._withheld.pop(process, None)
        self.index.forget(process, session_ids)

    def opening(self, process: CliProcess) -> list[AboutSession]:
        """What a watcher that attached now would send about this process."""
        results = self.index.of(process)
        if not (results.started and results.status and self.is_announced(process)):
            return []
        status = results.status
        started = replace(results.started, **process.fields(), status=status.status, reason=status.reason)
        running: list[SubagentStarted] = [run for run in results.running.values() if self.was_sent(run)]
        return [started, *running, *filter(None, [results.blocked])]
