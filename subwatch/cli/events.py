"""`subwatch events`."""

import sys
import time
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

import click

from subwatch.cli.options import EventTypes, folders
from subwatch.cli.running import reporting_errors
from subwatch.daemon.store import FILE, Store
from subwatch.errors import JournalError

_POLL = 0.1


@click.command("events")
@folders
@click.option("--since", type=click.IntRange(0, 2**62), metavar="SEQ", help="Only the events after this one.")
@click.option(
    "--type", "types", type=EventTypes(), multiple=True, metavar="PATTERN", help="Only these, as in 'subagent.*'."
)
@click.option("--session", metavar="ID", help="Only this session's; a prefix of its id will do.")
@click.option("--follow", is_flag=True, help="Go on printing events as they come.")
def command(
    claude_dirs: tuple[Path, ...],
    state_dir: Path,
    since: int | None,
    types: tuple[str, ...],
    session: str | None,
    follow: bool,
) -> None:
    """Print the journal as JSON lines, whether or not the daemon is running."""
    with reporting_errors(), _open(state_dir, follow) as store:
        for kind, session_id, line in _rows(store, store.bounds()[0] if since is None else since, follow):
            if (session_id or "").startswith(session or "") and any(fnmatchcase(kind, p) for p in types or "*"):
                sys.stdout.write(line + "\n")


def _open(state_dir: Path, follow: bool) -> Store:
    while True:
        if (state_dir / FILE).exists():
            if not (store := Store(state_dir)).is_blank:
                return store
            store.close()
        if not follow:
            raise JournalError(f"there is no journal in {state_dir}; `subwatch run` makes one")
        time.sleep(_POLL)


def _rows(store: Store, since: int, follow: bool) -> Iterator[tuple[str, str | None, str]]:
    while True:
        page = store.page(since)
        for since, kind, session_id, line in page:  # noqa: B007
            yield kind, session_id, line
        sys.stdout.flush()
        if not page:
            if not follow:
                return
            time.sleep(_POLL)
