"""Which processes hold which session ids. It gathers what `ownership` needs, and gives each process its share."""

import itertools
from collections import defaultdict
from collections.abc import Iterable

from subwatch.sessions.bounds import find_end, find_start
from subwatch.sessions.ownership import Share, Span, share_out, unowned
from subwatch.sessions.process import CliProcess, Phase, Role
from subwatch.sessions.sweep import Sweep
from subwatch.sources.claude.files.catalog import Catalog, exists
from subwatch.sources.claude.files.links import Link, Links
from subwatch.system.time import Clock


class Holders:
    def __init__(self, catalog: Catalog, sweep: Sweep, clock: Clock) -> None:
        self._catalog, self._sweep, self._clock = catalog, sweep, clock
        self._by_id: dict[str, dict[CliProcess, None]] = defaultdict(dict)
        self._ids: dict[CliProcess, set[str]] = defaultdict(set)
        self._unshared: dict[CliProcess, bool] = {}
        """Those whose share may have changed, and whether their links are to be looked for first."""
        self._links: dict[str, Link] = {}
        """Those that have yet to be followed, by the id that they lead to."""

    def of(self, session_id: str) -> list[CliProcess]:
        """The processes that have or had this id, ended ones too."""
        return list(self._by_id.get(session_id, ()))

    def owned(self, session_id: str, *, but: CliProcess | None = None) -> list[Span]:
        """What has been read of a session, or will be. A process that ended unread leaves its lines to others."""
        readers = (each for each in self.of(session_id) if each.was_read or each.phase is not Phase.ENDED)
        return [
            span for process in readers if process is not but for span in process.spans if span.session_id == session_id
        ]

    def announced(self, session_id: str) -> list[Span]:
        """What is owned, less what was read only for a question: its events have yet to be sent."""
        recalled = {span for each in self.of(session_id) if each.role is Role.RECALLED for span in each.spans}
        return [span for span in self.owned(session_id) if span not in recalled]

    def sharing(self, *processes: CliProcess) -> list[CliProcess]:
        """These and all that share an id with them, less those that are history."""
        group: dict[CliProcess, None] = {}
        left = list(processes)
        for process in left:
            if process not in group and process.role is not Role.RECALLED and process.phase is not Phase.ENDED:
                group[process] = None
                left += (other for session_id in process.session_ids for other in self.of(session_id))
        return list(group)

    def changed(self, process: CliProcess, *, needs_links: bool) -> None:
        """With `needs_links`, it may have had ids that we do not know of."""
        self._unshared[process] = needs_links or self._unshared.get(process, False)
        for session_id in process.session_ids:
            self._by_id[session_id][process] = None
            self._ids[process].add(session_id)

    def learn(self, links: list[Link]) -> None:
        """A question has turned these up. A running process may have taken over the session that it asks about."""
        if successors := self.sharing(*(process for link in links for process in self.of(link.after))):
            self._links |= {link.after: link for link in links}
        for process in successors:
            self.changed(process, needs_links=False)

    def remove(self, process: CliProcess) -> list[str]:
        """Returns the ids that nobody holds any more."""
        ids = self._ids.pop(process)
        for session_id in ids:
            del self._by_id[session_id][process]
        free = [session_id for session_id in ids if not self._by_id[session_id]]
        for session_id in free:
            del self._by_id[session_id]
        self._links = {after: link for after, link in self._links.items() if link.before not in free}
        return free

    def find_links(self) -> bool:
        """Find the links of those that may have had other ids. Does one lead to an id that nobody holds?"""
        if not any(self._unshared.values()):
            return False
        search = Links(self._catalog)
        needing_links = [process for process, needs_links in self._unshared.items() if needs_links]
        for process in self.sharing(*needing_links):
            # Where another has come, the lines that follow one that is gone may have changed too.
            if self._unshared.get(process) or not process.spans or process.is_gone:
                self._links |= {link.after: link for link in self._links_of(process, search)}
        self._unshared = dict.fromkeys(self._unshared, False)
        return any(session_id not in self._by_id for session_id in self._links)

    def share(self) -> list[CliProcess]:
        """Bring every share up to date. Returns the processes whose share has changed."""
        if not (unshared := self._unshared):
            return []
        links = [self._links.pop(link.after) for link in self.with_successor(list(self._links.values()))]
        links = [link for link in links if not self._sweep.has_read_past(link.after, link.at)]
        linked = (self.of(session_id) for link in links for session_id in (link.before, link.after))
        group = self.sharing(*unshared, *itertools.chain.from_iterable(linked))
        shares = share_out([process.holder() for process in group], links)
        changed = [process for process, share in zip(group, shares, strict=True) if process.take(share)]
        for process in changed:
            self.changed(process, needs_links=False)
        self._unshared = {}
        recalled = (each for process in changed for span in process.spans for each in self.of(span.session_id))
        for process in [each for each in recalled if each.role is Role.RECALLED and each.phase is not Phase.ENDED]:
            process.take(Share(process.claims, self.free_parts(process.spans, but=process)))
        return changed

    def free_parts(self, spans: Iterable[Span], *, but: CliProcess | None = None) -> tuple[Span, ...]:
        """Each span as far as nobody else owns it. History takes no lines from a process that is still being read."""
        free = (unowned(span, self.owned(span.session_id, but=but)) for span in spans)
        return tuple(gaps[0] for gaps in free if gaps)

    def with_successor(self, links: Iterable[Link]) -> list[Link]:
        """A move to the background is noted before its successor is there, and that may never come."""
        return [link for link in links if link.after in self._by_id or any(map(exists, self._catalog.find(link.after)))]

    def _links_of(self, process: CliProcess, search: Links) -> list[Link]:
        links: list[Link] = []
        since = max(self._sweep.seen_until, process.last_line_at)
        for claim in process.claims[-2:]:
            is_current = claim is process.claims[-1]
            if files := self._catalog.first(claim.session_id):
                links += search.family(
                    files, since=since, onwards=(process.is_gone and not process.was_killed) or not is_current
                )
                if is_current and not process.spans:
                    find_start(process, files, search, self._clock.wall())
                if is_current and process.is_gone:
                    find_end(process, files, since)
        return links
