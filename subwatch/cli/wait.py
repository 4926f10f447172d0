"""`subwatch wait`."""

import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from subwatch import events
from subwatch.cli import running
from subwatch.cli.options import Dirs, Seconds, folders, json_output, note_missing
from subwatch.cli.remote import Remote, from_stream
from subwatch.errors import StreamError, WaitTimeout
from subwatch.marks import read_mark
from subwatch.queries.conditions import Until
from subwatch.spending import load_prices
from subwatch.text import plain

if TYPE_CHECKING:
    from subwatch.fleet.fleet import Fleet
    from subwatch.watcher import Watcher

FAILED = 1
UNCONFIRMED = 3
BLOCKED = 4
NO_TURN = 5
UNHEARD = 6
TIMEOUT = 124

_Show = Callable[[list[events.Event], dict[str | int, str]], None]
"""Takes the events that have just come, and how each target that is still pending stands."""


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
@from_stream
def command(
    dirs: Dirs, state_dir: Path, remote: Remote | None, targets: tuple[str, ...], as_json: bool, **options: Any
) -> None:
    """Wait until subagents or sessions have finished, and print how.

    A TARGET is an agent id or the tool-use id that launched it, or a session's id, id prefix, name, pid or key.

    \b
    Exit status:
      0    all succeeded             4    blocked on a person
      1    any other outcome         5    no turn ran, as for /compact
      2    wrong usage               6    --from cannot tell; it may go on
      3    a success is unconfirmed  124  timed out
    """
    opening = remote.fleet() if remote else _watcher(targets, dirs, state_dir)
    _check_mark(options["after"], remote)
    if not all(targets):
        raise click.UsageError("a TARGET is empty")
    with _screen(as_json) as show:
        outcome = running.run(_wait(opening, targets, show, options))
    if isinstance(outcome, StreamError):
        click.echo(f"Error: {plain(str(outcome))}", err=True)
        sys.exit(UNHEARD)
    if isinstance(outcome, WaitTimeout):
        click.echo("\n".join(map(plain, str(outcome).split("\n"))), err=True)
        if not remote:
            note_missing(dirs)
        sys.exit(TIMEOUT)
    if any(isinstance(event, events.ProcessEnded) for event in outcome):
        click.echo(
            "The process is gone, and no session of it was seen. Name a short run by its --session-id.", err=True
        )
    sys.exit(exit_status(outcome))


def _watcher(targets: tuple[str, ...], dirs: Dirs, state_dir: Path) -> AbstractAsyncContextManager["Watcher"]:
    from subwatch.cli import asking  # A stream needs none of the sources.

    return asking.watcher_for(targets, dirs, state_dir)


def _check_mark(mark: str | None, remote: Remote | None) -> None:
    try:
        if remote and mark is not None:
            from subwatch.fleet.reader import Mark

            Mark.read(mark)
        else:
            read_mark(mark)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--after") from None


async def _wait(
    opening: AbstractAsyncContextManager["Watcher | Fleet"],
    targets: tuple[str, ...],
    show: _Show,
    options: dict[str, Any],
) -> list[events.Event] | WaitTimeout | StreamError:
    shown: set[str | int] = set()

    def progress(finished: dict[str | int, events.Event], pending: dict[str | int, str]) -> None:
        show([event for target, event in finished.items() if target not in shown], pending)
        shown.update(finished)
        if pending:
            load_prices()

    try:
        async with opening as watcher:
            return await watcher.wait(*targets, progress=progress, **options)
    except (WaitTimeout, StreamError) as unfinished:
        return unfinished


def exit_status(endings: list[events.Event]) -> int:
    """That of the target which most needs attention."""
    statuses = set(map(_status, endings))
    return next((status for status in (BLOCKED, UNHEARD, FAILED, NO_TURN, UNCONFIRMED) if status in statuses), 0)


def _status(event: events.Event) -> int:
    if isinstance(event, events.SessionUnheard):
        return UNHEARD
    if isinstance(event, events.SessionCommand):
        return NO_TURN
    if isinstance(event, events.Ending) and event.outcome == "success":
        return 0 if event.confirmed else UNCONFIRMED
    return BLOCKED if isinstance(event, events.SessionStarted | events.SessionStatus) else FAILED


def _screen(as_json: bool) -> AbstractContextManager[_Show]:
    if as_json or not sys.stdout.isatty():
        return nullcontext(_print_json)
    from subwatch.cli.standings import Standings  # It needs rich, which a script should not wait for.

    return Standings()


def _print_json(arrived: list[events.Event], pending: dict[str | int, str]) -> None:
    for event in arrived:
        print(event.to_json(), flush=True)
