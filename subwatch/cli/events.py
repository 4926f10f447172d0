"""`subwatch events`."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import get_args

import click

from subwatch.cli.options import Dirs, EventTypes, folders, json_output
from subwatch.cli.remote import Remote, from_stream
from subwatch.cli.running import reporting_errors, run
from subwatch.cli.selection import Selection, TargetFilter
from subwatch.cli.times import Since
from subwatch.daemon.search import Search
from subwatch.daemon.store import FILE, Store
from subwatch.errors import JournalError
from subwatch.events import Outcome, moment, parse_event
from subwatch.text import plain

_POLL = 0.1


@click.command("events")
@click.argument("targets", nargs=-1, metavar="[TARGET]...")
@click.option(
    "--since", type=Since(or_seq=True), metavar="SEQ|TIME", help="After this event, or since 30m, 7d, a date or a time."
)
@click.option(
    "--type", "types", type=EventTypes(), multiple=True, metavar="PATTERN", help="Only these, as in 'subagent.*'."
)
@click.option("--outcome", "outcomes", type=click.Choice(get_args(Outcome)), multiple=True, help="Only these endings.")
@click.option("--session", metavar="ID", help="A TARGET whose id may be cut to any length.")
@click.option("--follow", is_flag=True, help="Go on printing events as they come.")
@json_output
@folders
@from_stream
def command(
    dirs: Dirs,
    state_dir: Path,
    remote: Remote | None,
    targets: tuple[str, ...],
    since: int | datetime | None,
    types: tuple[str, ...],
    outcomes: tuple[str, ...],
    session: str | None,
    follow: bool,
    as_json: bool,
) -> None:
    """Print the journal, whether or not the daemon is running.

    A TARGET is an agent id or the tool-use id that launched it, or a session's id, id prefix, name, pid or key.
    """
    if not all(targets):
        raise click.UsageError("a TARGET is empty")
    named = [*map(TargetFilter, targets), *([TargetFilter(session, shortest_prefix=1)] if session else [])]
    for_a_person = sys.stdout.isatty() and not as_json
    show = _in_words() if for_a_person else print
    selection = Selection(named, types, outcomes)
    if remote:
        run(_show_stream(remote, since, selection, follow, show))
    else:
        with reporting_errors():
            for line in _lines(state_dir, since, selection, follow):
                show(line)
    for target in named:
        if for_a_person and not target.seen:
            click.echo(f"The {'stream' if remote else 'journal'} has no event about {plain(target.text)}.")


async def _show_stream(
    remote: Remote, since: int | datetime | None, selection: Selection, follow: bool, show: Callable[[str], None]
) -> None:
    if since and isinstance(since, int):
        raise click.BadParameter("each machine has a `seq` of its own, so give a time", param_hint="--since")
    async with remote.fleet() as fleet:
        async for event in fleet.events(since=since if isinstance(since, datetime) else moment(0), follow=follow):
            if selection.admits(json.loads(line := event.to_json())):
                show(line)
                sys.stdout.flush()


def _lines(state_dir: Path, since: int | datetime | None, selection: Selection, follow: bool) -> Iterator[str]:
    while True:
        with _open(state_dir, follow) as store:
            yield from _chosen(store, _cursor(store, since), selection, follow)
        if not follow:
            return
        click.echo(f"note: {store.path} was replaced or deleted. Following the new one, from its start", err=True)
        since = since if isinstance(since, datetime) else None


def _open(state_dir: Path, follow: bool) -> Store:
    while True:
        if (state_dir / FILE).exists():
            if not (store := Store(state_dir)).is_blank:
                return store
            store.close()
        if not follow:
            raise JournalError(
                f"there is no journal in {state_dir}. `subwatch run` keeps one, and `subwatch history` needs none"
            )
        time.sleep(_POLL)


def _cursor(store: Store, since: int | datetime | None) -> int:
    """The `seq` after which printing begins."""
    if isinstance(since, datetime):
        return store.seq_before(since)
    return store.bounds()[0] if since is None else since


def _chosen(store: Store, cursor: int, selection: Selection, follow: bool) -> Iterator[str]:
    """With `follow`, it ends only when the journal has gone from its place, and all that it held is read."""
    shortlist, seq = _shortlist(store, cursor, selection)
    store.page(cursor)  # It refuses a cursor that is pruned or past the end.

    def admitted(events: Iterable[tuple[int, str]]) -> Iterator[str]:
        return (line for seq, line in events if selection.admits(json.loads(line)) and seq > cursor)

    yield from admitted(store.pick(shortlist))
    while True:
        more_may_come = follow and store.is_in_place()
        if not (page := store.page(seq)) and not more_may_come:
            return
        yield from admitted(page)
        sys.stdout.flush()
        if page:
            seq = page[-1][0]
        else:
            time.sleep(_POLL)


def _shortlist(store: Store, cursor: int, selection: Selection) -> tuple[list[int], int]:
    """The events that are worth judging, as far as a `seq` that is also returned. After it, all are."""
    search = Search(store.rows, cursor)
    pruned, last = store.bounds()
    if not (selection.targets or selection.types or selection.outcomes) or not search.is_possible():
        # Earlier events tell a target whose events the later ones are.
        return [], pruned if selection.targets else cursor
    if selection.targets:
        found = set().union(*(search.about(target.text) for target in selection.targets))
    else:
        found = search.of_kinds(selection.admits_kind)
    return sorted(seq for seq in found if seq <= last), last


def _in_words() -> Callable[[str], None]:
    from subwatch.cli import render

    console, days = render.console(), render.Days()

    def show(line: str) -> None:
        try:
            event = parse_event(line)
        except ValueError:  # A later release wrote it.
            print(plain(line))
            return
        for words in (*days.heading(event.time), render.event_line(event)):
            console.print(words, soft_wrap=True)

    return show
