"""Pick out, from all that a stream holds, the entries and reports that may bear on one target."""

import json
from collections.abc import Iterable, Sequence

from subwatch.events import SWITCHING, AboutSession, SessionEnded, SubagentEvent
from subwatch.fleet.daemons import Daemons
from subwatch.fleet.layout import StreamEntry
from subwatch.fleet.reader import StreamReader
from subwatch.fleet.replay import EventOrView, ReportedSession, label_of, sessions_of
from subwatch.queries.naming import Label, Name


class Trail:
    """What may bear on a target. It errs towards keeping too much, and `StreamTarget` chooses.

    Each find is a lead to more. An event named `shop` leads to its session's id and its pid, and that pid leads to
    the session that the process went to with `/clear`.
    """

    def __init__(self, name: Name, reader: StreamReader) -> None:
        self._name = name
        self._reader = reader
        self.entries: dict[str, StreamEntry] = {}
        """By the event's id, so a repeat is dropped."""
        self._session_ids: set[str] = set()
        self._pids: set[tuple[str, int]] = set()
        """Each with its daemon."""
        self._words = {_as_in_json(name.text or str(name.pid))}
        """An entry that has none of these in its JSON is not worth parsing."""

    @property
    def leads(self) -> int:
        """How many sessions and processes it follows."""
        return len(self._session_ids) + len(self._pids)

    def take(self, entries: Sequence[StreamEntry]) -> bool:
        """They may come in any order. Returns whether any was new, and of interest."""
        kept_before = len(self.entries)
        leads_before = None
        while leads_before != self.leads:  # A new lead may point to an entry that we have just passed over.
            leads_before = self.leads
            for entry in entries:
                if any(word in entry.lower_case for word in self._words):
                    self._consider(entry)
        return len(self.entries) > kept_before

    def take_reports(self, daemons: Daemons) -> list[ReportedSession]:
        """The sessions of interest in the daemons' latest reports. They become leads too."""
        found = []
        for reported in _every_session(daemons):
            session = reported.session
            last = session.view.last
            linked_ids = (*session.owes, *(sessions_of(last) if last else ()))
            is_meant = self._is_meant(session.view, reported.daemon, linked_ids)
            if is_meant or any(map(self._is_its_run, session.running)):
                self._follow(session.view, reported.daemon)
                found.append(reported)
        return found

    def _consider(self, entry: StreamEntry) -> None:
        event = self._reader.event_of(entry)
        if not isinstance(event, AboutSession):
            return
        if self._is_meant(event, entry.daemon, sessions_of(event)) or self._is_its_run(event):
            self._follow(event, entry.daemon)
            if isinstance(event, SessionEnded) and event.goes_on_in:
                self._follow_session(event.goes_on_in)
            kept = self.entries.get(event.id)
            if kept is None or entry.position < kept.position:
                self.entries[event.id] = entry

    def _is_meant(self, who: EventOrView, daemon: str, linked_ids: Sequence[str]) -> bool:
        is_of_followed_process = (daemon, who.pid) in self._pids
        is_of_followed_session = not self._session_ids.isdisjoint((who.session_id, *linked_ids))
        labels = (label_of(who), *map(Label, linked_ids))
        return is_of_followed_process or is_of_followed_session or any(map(self._name.fit, labels))

    def _is_its_run(self, event: AboutSession) -> bool:
        return isinstance(event, SubagentEvent) and self._name.text in (event.agent_id, event.tool_use_id)

    def _follow(self, who: EventOrView, daemon: str) -> None:
        self._follow_session(who.session_id)
        if who.pid and who.cli in SWITCHING:
            self._pids.add((daemon, who.pid))
            self._words.add(b'"pid":%d,' % who.pid)

    def _follow_session(self, session_id: str) -> None:
        self._session_ids.add(session_id)
        self._words.add(_as_in_json(session_id))


def _every_session(daemons: Daemons) -> Iterable[ReportedSession]:
    for daemon_id, daemon in daemons.by_id.items():
        if report := daemon.report:
            yield from (ReportedSession(daemon_id, report, session) for session in report.sessions)


def _as_in_json(text: str) -> bytes:
    return json.dumps(text)[1:-1].lower().encode()
