"""`subwatch wait`."""

import sys
import time
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, Self, get_args

import click
from rich.console import Group
from rich.live import Live
from rich.text import Text

from subwatch import events
from subwatch.cli import asking, render, running
from subwatch.cli.options import Seconds, folders, json_output, note_missing
from subwatch.errors import WaitTimeout
from subwatch.marks import read_mark
from subwatch.queries.conditions import Until
from subwatch.text import age, plain
from subwatch.watcher import Watcher

FAILED, UNCONFIRMED, BLOCKED, NO_TURN, TIMEOUT = 1, 3, 4, 5, 124


@click.command("wait")
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
@click.option("--any", "first", is_flag=True, help="Return as soon as one target has finished.")
@click.option("--timeout", type=Seconds(), metavar="SECONDS", help="Give up after this long.")
@click.option(
    "--until",
    type=click.Choice(get_args(Until)),
    default="settled",
    show_default=True,
    help="When a session counts as done.",
)
@click.option("--after", metavar="MARK", help="Wait for an ending later than this output of `subwatch mark`.")
@click.option("--blocked", is_flag=True, help="Also return when the session is asking a person.")
@json_output
@folders
def command(
    claude_dirs: tuple[Path, ...], state_dir: Path, targets: tuple[str, ...], as_json: bool, **options: Any
) -> None:
    """Wait until subagents or sessions have finished, and print how.

    A TARGET is an agent id or the tool-use id that launched it, or a session's id, id prefix, name, pid or key.

    \b
    Exit status:
      0    all succeeded             4    blocked on a person
      1    any other outcome         5    no turn ran, as for /compact
      2    wrong usage               124  timed out
      3    a success is unconfirmed
    """
    try:
        read_mark(options["after"])
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--after") from None
    if not all(targets):
        raise click.UsageError("a TARGET is empty")
    with _JsonLines() if as_json or not sys.stdout.isatty() else _LiveLines() as screen:
        outcome = running.run(_wait(asking.watcher_for(targets, claude_dirs, state_dir), targets, screen, options))
    if isinstance(outcome, WaitTimeout):
        click.echo("\n".join(map(plain, str(outcome).split("\n"))), err=True)
        note_missing(claude_dirs)
        sys.exit(TIMEOUT)
    if any(isinstance(event, events.ProcessEnded) for event in outcome):
        click.echo(
            "The process is gone, and no session of it was seen. Name a short run by its --session-id.", err=True
        )
    sys.exit(exit_status(outcome))


async def _wait(
    opening: AbstractAsyncContextManager[Watcher],
    targets: tuple[str, ...],
    screen: "_JsonLines",
    options: dict[str, Any],
) -> list[events.Event] | WaitTimeout:
    async with opening as watcher:
        try:
            return await watcher.wait(*targets, progress=screen.update, **options)
        except WaitTimeout as timeout:
            return timeout


def exit_status(endings: list[events.Event]) -> int:
    """That of the target which most needs attention."""
    statuses = set(map(_status, endings))
    return next((status for status in (BLOCKED, FAILED, NO_TURN, UNCONFIRMED) if status in statuses), 0)


def _status(event: events.Event) -> int:
    if isinstance(event, events.SessionCommand):
        return NO_TURN
    if isinstance(event, events.Ending) and event.outcome == "success":
        return 0 if event.confirmed else UNCONFIRMED
    return BLOCKED if isinstance(event, events.SessionStarted | events.SessionStatus) else FAILED


def _brief(standing: str) -> str:
    return standing.removeprefix("pending, ").partition(". ")[0]


class _JsonLines:
    """Prints each target's event as soon as it has one."""

    def __init__(self) -> None:
        self._shown: set[str | int] = set()
        self._pending: dict[str | int, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def update(self, finished: dict[str | int, events.Event], pending: dict[str | int, str]) -> None:
        self._pending = pending
        for target, event in finished.items():
            if target not in self._shown:
                self._shown.add(target)
                self._show(event)

    def _show(self, event: events.Event) -> None:
        print(event.to_json(), flush=True)


class _LiveLines(_JsonLines):
    """The same in words, above a line for each target that is pending."""

    def __enter__(self) -> Self:
        self._began = time.monotonic()
        self._live = Live(console=render.console(), get_renderable=self._standings, transient=True)
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def _standings(self) -> Group:
        waited = (f"{age(time.monotonic() - self._began):>8} ", "dim")
        return Group(
            *(
                render.one_line(waited, (f"{render.short(str(target), 20)} ", "bold"), plain(_brief(why)))
                for target, why in self._pending.items()
            )
        )

    def _show(self, event: events.Event) -> None:
        self._live.console.print(render.event_line(event, quote=False), soft_wrap=True)
        if isinstance(event, events.Ending) and (text := render.last_words(event)):
            for line in text.split("\n"):
                self._live.console.print(Text("  " + plain(line.expandtabs())), soft_wrap=True)
