"""Work out the processes of which only files are left. Catching up and a late question both come here."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from subwatch.events import event_id
from subwatch.sessions.bounds import find_end, find_start
from subwatch.sessions.holders import Holders
from subwatch.sessions.ownership import Share, Span, share_out, unowned
from subwatch.sessions.process import CliProcess, Phase, Role
from subwatch.sessions.sweep import Sweep
from subwatch.sources.claude.files.catalog import Catalog
from subwatch.sources.claude.files.glance import JUST_AFTER, Closing
from subwatch.sources.claude.files.links import Link, Links
from subwatch.sources.claude.files.paths import SessionFiles
from subwatch.sources.claude.lines.evidence import Record
from subwatch.system.files import modified_at
from subwatch.system.time import Clock


class Unseen:
    def __init__(self, catalog: Catalog, holders: Holders, sweep: Sweep, clock: Clock) -> None:
        self._catalog, self._holders, self._sweep, self._clock = catalog, holders, sweep, clock

    def writers(
        self, files: SessionFiles, search: Links, role: Role, beside: Iterable[CliProcess] = ()
    ) -> Iterator[CliProcess]:
        """A process for each part of a transcript which neither a known one nor one `beside` has.

        Give each its share before asking for the next: it may turn out to have held only some of that part.
        """
        opening = search.opening(files)
        if opening is None or opening.teammate:
            return
        closing = Closing(files.transcript, self._sweep.seen_until if role is Role.MISSED else 0.0)
        for entrypoint, first_wrote in (*closing.entrypoints(but=opening.entrypoint), (opening.entrypoint, 0.0)):
            unread_since = self._sweep.unread_since(files.session_id, entrypoint) if role is Role.MISSED else 0.0
            left = Span(
                files.session_id, max(unread_since, first_wrote), closing.left_to_another(entrypoint), entrypoint
            )
            while claim := self._first_unowned(files, left, closing, search, self._taken(files, role, beside)):
                record = Record(session_id=files.session_id, cwd=opening.cwd, name=closing.title, entrypoint=entrypoint)
                process = CliProcess(self._catalog.claude, record, role, self._clock)
                process.restore(event_id([files.session_id], claim.since), claim.since, (claim,))
                process.go(Phase.VANISHED, last_written=closing.written_at)
                yield process
                held = (each.until for each in process.claims if each.session_id == files.session_id)
                left = replace(left, since=max(claim.since + JUST_AFTER, next(held, claim.until)))

    def _taken(self, files: SessionFiles, role: Role, beside: Iterable[CliProcess]) -> list[Span]:
        owned = self._holders.announced if role is Role.MISSED else self._holders.owned
        return [*owned(files.session_id), *(span for each in beside for span in each.spans)]

    def _first_unowned(
        self, files: SessionFiles, within: Span, closing: Closing, search: Links, owned: list[Span]
    ) -> Span | None:
        opening = search.opening(files)
        for gap in unowned(within, owned):
            if gap.since <= closing.written_at and opening and gap.until > opening.at:
                claim = replace(gap, since=max(gap.since, search.copied_until(files)))
                # The last to hold a session may have written only its totals, and its exit still ends a wait.
                if claim.until == math.inf or closing.has_line(claim.entrypoint, claim.since, claim.until):
                    return claim
        return None

    def history(self, files: SessionFiles, search: Links, recorded: list[CliProcess]) -> list[CliProcess]:
        """Those that held this session or one linked to it, and whose lines nobody owns. Some are `recorded`."""
        held = {process.record.session_id for process in recorded}
        links = [link for link in search.family(files) if link.after in held or self._holders.with_successor([link])]
        found = recorded.copy()
        for process in recorded:
            if process.claims and (its := self._catalog.first(process.session_ids[-1])):
                find_start(process, its, search, self._clock.wall())
                find_end(process, its, 0.0)
        self._share(found, links)
        for member in oldest_first(filter(None, map(self._catalog.first, ids_of(files, links))), search):
            for process in self.writers(member, search, Role.RECALLED, found):
                found.append(process)
                self._share(found, links)
        return [process for process in found if process.spans or process in recorded]

    def date_exit(self, process: CliProcess) -> None:
        """Links may have given it a later id."""
        if process.is_gone and not process.seen_gone_at:
            process.date_exit(self.last_written(process))

    def last_written(self, process: CliProcess) -> float:
        files = self._catalog.first(process.session_ids[-1])
        return max(modified_at(files.transcript) if files else 0.0, process.record.status_at or 0.0, process.began)

    def _share(self, recalled: list[CliProcess], links: list[Link]) -> None:
        for process, share in zip(recalled, share_out([each.holder() for each in recalled], links), strict=True):
            process.take(Share(share.claims, self._holders.free_parts(share.spans)))
            self.date_exit(process)


def ids_of(files: SessionFiles, links: Iterable[Link]) -> list[str]:
    return sorted({files.session_id, *(session_id for link in links for session_id in (link.before, link.after))})


def oldest_first(sessions: Iterable[SessionFiles], search: Links) -> list[SessionFiles]:
    """In this order a process is found under its first id, and the links lead from there to its others."""

    def began(files: SessionFiles) -> float:
        link, opening = search.into(files), search.opening(files)
        return link.at if link else opening.at if opening else 0.0

    return sorted(sessions, key=began)
