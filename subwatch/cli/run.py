"""`subwatch run`."""

import asyncio
import gc
import sys
from pathlib import Path
from typing import get_args

import click

from subwatch.cli import running
from subwatch.cli.options import Dirs, EventTypes, Seconds, folders, json_output, note_missing
from subwatch.cli.output import never_wait_for_stderr
from subwatch.cli.serving import serve
from subwatch.daemon.action import Action
from subwatch.daemon.delivery import Sink
from subwatch.daemon.journal import Journal
from subwatch.events import Outcome
from subwatch.signals import Terminal
from subwatch.spending import load_prices
from subwatch.terminal import Board


@click.command("run")
@folders
@json_output
@click.option("--machine", metavar="NAME", help="The name of this machine in each event.  [default: its host name]")
@click.option("--no-results", is_flag=True, help="Keep conversation text out of every event, stored or sent.")
@click.option(
    "--exec", "action", metavar="COMMAND", help="Run this shell command for each event, given as JSON on stdin."
)
@click.option(
    "--on", "types", type=EventTypes(), multiple=True, help="The events for --exec.  [default: subagent.completed]"
)
@click.option(
    "--outcome",
    "outcomes",
    type=click.Choice(get_args(Outcome)),
    multiple=True,
    help="Only endings with these, for --exec.",
)
@click.option(
    "--exec-timeout",
    type=Seconds(min_open=True),
    default=300,
    metavar="SECONDS",
    show_default=True,
    help="Kill the command after this.",
)
@click.option(
    "--publish",
    metavar="URL",
    envvar="SUBWATCH_PUBLISH",
    show_envvar=True,
    help="Append each event to a stream on this Redis or Valkey server.",
)
@click.option(
    "--stream", default="subwatch:events", metavar="NAME", show_default=True, help="The stream for --publish."
)
@click.option(
    "--forget",
    "forgotten",
    type=click.Choice(["exec", "publish"]),
    multiple=True,
    help="Drop the events that wait for this delivery, which would be kept until it has had them.",
)
def command(
    dirs: Dirs,
    state_dir: Path,
    as_json: bool,
    machine: str | None,
    no_results: bool,
    action: str | None,
    types: tuple[str, ...],
    outcomes: tuple[str, ...],
    exec_timeout: float,
    publish: str | None,
    stream: str,
    forgotten: tuple[str, ...],
) -> None:
    """Watch, journal and print events until stopped."""
    if action is not None and not action.strip():
        raise click.BadParameter("the command is empty", param_hint="--exec")
    if machine is not None and not (machine.strip() and machine.isprintable()):
        raise click.BadParameter("give one line of text", param_hint="--machine")
    if (types or outcomes) and not action:
        raise click.UsageError("--on and --outcome choose the events for --exec, which is missing")
    sinks: list[Sink] = [Action(action, types or ("subagent.completed",), outcomes, exec_timeout)] if action else []
    sinks += [_stream(publish, stream)] if publish else []
    never_wait_for_stderr()
    running.log_to_stderr()
    note_missing(dirs)
    load_prices()
    with running.reporting_errors(), Journal(state_dir) as journal:
        for name in forgotten:
            journal.forget(name)
        watcher = dirs.watcher(
            journal=journal,
            machine=machine,
            results=not no_results,
            terminals=_Board(journal),
        )
        gc.freeze()  # Modules and prices stay for good, and would be searched for garbage again and again.
        asyncio.run(serve(journal, watcher, sinks, as_json or not sys.stdout.isatty()))


def _stream(url: str, name: str) -> Sink:
    try:
        from subwatch.daemon.stream import Stream

        return Stream(url, name)
    except ImportError:
        raise click.UsageError("--publish needs the `redis` extra: in a clone, pip install '.[redis]'") from None
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--publish") from None


class _Board(Board):
    """The watcher reads the board again when the state folder goes, so that is noticed at once, with no timer."""

    def __init__(self, journal: Journal) -> None:
        super().__init__(journal.path.parent)
        self._journal = journal

    def read(self) -> list[Terminal]:
        self._journal.check_in_place()  # Or a second daemon could run beside this one.
        return super().read()
