"""`subwatch history`."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

import click

from subwatch.cli import running
from subwatch.cli.options import Dirs, folders, json_output, note_missing
from subwatch.cli.times import Since
from subwatch.events import Outcome, SessionSettled

PROGRESS_AFTER = 0.5


@click.command("history")
@click.option("--since", type=Since(), default="1d", show_default=True, help="30m, 12h, 7d, a date or a time.")
@click.option("--outcome", "outcomes", type=click.Choice(get_args(Outcome)), multiple=True, help="Only these endings.")
@click.option("--folder", type=click.Path(readable=False, path_type=Path), help="Only work in this folder or under it.")
@json_output
@folders
def command(
    dirs: Dirs,
    state_dir: Path,
    since: datetime,
    outcomes: tuple[str, ...],
    folder: Path | None,
    as_json: bool,
) -> None:
    """Show the work that has ended lately, from the CLI's own files.

    On a terminal it is a table with totals. Piped, it is the `session.settled` events, oldest first.
    """
    note_missing(dirs)
    running.collect_garbage_seldom()
    endings = [
        ending
        for ending in running.run(_read(dirs, since))
        if (not outcomes or ending.outcome in outcomes) and (folder is None or _is_within(ending.cwd, folder))
    ]
    with running.reporting_errors():
        if as_json or not sys.stdout.isatty():
            sys.stdout.writelines(ending.to_json() + "\n" for ending in endings)
            sys.stdout.flush()
        else:
            _print_table(endings, since, is_filtered=bool(outcomes or folder))


def _print_table(endings: list[SessionSettled], since: datetime, *, is_filtered: bool) -> None:
    from subwatch.cli import render, report  # They need rich, which a script should not wait for.

    console = render.console()
    if endings:
        render.print_lines(console, report.lines(endings, console.width))
    else:
        nothing = "Nothing that fits" if is_filtered else "Nothing"
        console.print(f"{nothing} has ended since {render.clock_time(since, datetime.now(UTC))}.")


async def _read(dirs: Dirs, since: datetime) -> list[SessionSettled]:
    with progress_bar() as progress:
        async with dirs.watcher(only_tracked=True) as watcher:
            return await watcher.history(since, progress=progress)


def _is_within(cwd: str | None, folder: Path) -> bool:
    """The folder may be gone by now, as a worktree often is. The CLI writes its path with links resolved."""
    return cwd is not None and Path(cwd).is_relative_to(os.path.realpath(os.path.expanduser(folder)))


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    """On standard error, if that is a terminal and the read proves long."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    from subwatch.cli import render

    began = time.monotonic()
    columns = "Reading sessions", BarColumn(), MofNCompleteColumn()
    bar = Progress(*columns, console=render.console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task("")

    def progress(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        if time.monotonic() - began >= PROGRESS_AFTER:
            bar.start()

    try:
        yield progress
    finally:
        bar.live.stop()
