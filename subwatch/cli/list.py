"""`subwatch list`."""

import asyncio
import contextlib
import functools
import sys
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from subwatch.cli import running
from subwatch.cli.options import Dirs, folders, json_output, note_missing
from subwatch.cli.remote import Remote, from_stream
from subwatch.errors import StreamError
from subwatch.events import WatcherWarning, to_json
from subwatch.text import plain
from subwatch.views import Snapshot

if TYPE_CHECKING:
    from subwatch.fleet.fleet import Fleet
    from subwatch.watcher import Watcher

_REDRAW = 1.0

_Open = Callable[[Callable[[str], None]], contextlib.AbstractAsyncContextManager["Watcher | Fleet"]]
"""Takes the function that is to get the warnings."""


@click.command("list")
@json_output
@click.option("--watch", is_flag=True, help="Keep the list up to date until Ctrl-C.")
@folders
@from_stream
def command(dirs: Dirs, state_dir: Path, remote: Remote | None, as_json: bool, watch: bool) -> None:
    """Show the live sessions, their subagents and wrapped terminals."""
    opening: _Open = remote.fleet if remote else functools.partial(_watching, _watcher(dirs, state_dir))
    full_screen = watch and not as_json and sys.stdout.isatty()
    if not watch:
        running.collect_garbage_seldom()
    running.run(_fill_screen(opening) if full_screen else _print(opening, as_json, watch))


def _watcher(dirs: Dirs, state_dir: Path) -> "Watcher":
    from subwatch.terminal import Board  # A stream needs neither.

    note_missing(dirs)
    return dirs.watcher(terminals=Board(state_dir))


async def _print(opening: _Open, as_json: bool, watch: bool) -> None:
    show = _print_json if as_json else _print_in_words
    async with opening(_to_stderr) as watcher:
        if not watch:
            show(await watcher.snapshot())
            return
        async for snapshot in watcher.snapshots():
            show(snapshot)
            if not as_json:
                print(flush=True)


def _print_json(snapshot: Snapshot) -> None:
    print(to_json(snapshot), flush=True)


def _print_in_words(snapshot: Snapshot) -> None:
    from subwatch.cli import listing, render  # They need rich, which a script should not wait for.

    console = render.console()
    render.print_lines(console, listing.lines(snapshot, console.width))


async def _fill_screen(opening: _Open) -> None:
    """The latest warning keeps the top line. All are printed once the screen is given back."""
    from rich.console import Group
    from rich.live import Live

    from subwatch.cli import listing, render

    console = render.console()
    live = Live(console=console, auto_refresh=False, screen=True)
    warnings: list[str] = []

    def draw(snapshot: Snapshot) -> None:
        top = [render.one_line((warning, "yellow")) for warning in warnings[-1:]]
        rows = listing.lines(snapshot, console.width, console.height - len(top))
        live.update(Group(*top, *rows), refresh=True)

    async def keep_time(watcher: "Watcher | Fleet") -> None:
        """Ages grow, and a window may be resized, while no session changes."""
        while True:
            await asyncio.sleep(_REDRAW)
            with contextlib.suppress(StreamError):  # `snapshots` warns of an outage, and outlasts it.
                draw(await watcher.snapshot())

    try:
        async with opening(warnings.append) as watcher:
            with live:
                ticking = asyncio.create_task(keep_time(watcher))
                try:
                    async for snapshot in watcher.snapshots():
                        draw(snapshot)
                finally:
                    ticking.cancel()
    finally:
        for warning in warnings:
            _to_stderr(warning)


@contextlib.asynccontextmanager
async def _watching(watcher: "Watcher", warn: Callable[[str], None]) -> AsyncIterator["Watcher"]:
    """Open the watcher, and pass on its warnings."""

    async def listen() -> None:
        async for event in watcher.events():
            if isinstance(event, WatcherWarning):
                warn(plain(f"warning: {event.message} {event.remedy}"))

    async with watcher:
        listening = asyncio.create_task(listen())
        yield watcher
    await listening


def _to_stderr(warning: str) -> None:
    click.echo(warning, err=True)
