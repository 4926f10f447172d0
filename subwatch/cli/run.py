"""`subwatch run`."""

import asyncio
import contextlib
import signal
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from typing import get_args

import click

from subwatch.cli import running
from subwatch.cli.options import EventTypes, Seconds, folders, json_output, note_missing
from subwatch.cli.output import Output, never_wait_for_stderr
from subwatch.daemon.action import Action
from subwatch.daemon.delivery import Delivery, Sink
from subwatch.daemon.journal import Journal
from subwatch.errors import SubwatchError
from subwatch.events import Event, Outcome, WatcherWarning
from subwatch.logs import log
from subwatch.signals import Terminal
from subwatch.terminal import Board
from subwatch.text import plain
from subwatch.watcher import Watcher

_LAST_WORDS = 10.0


@click.command("run")
@folders
@json_output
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
    claude_dirs: tuple[Path, ...],
    state_dir: Path,
    as_json: bool,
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
    if (types or outcomes) and not action:
        raise click.UsageError("--on and --outcome choose the events for --exec, which is missing")
    sinks: list[Sink] = [Action(action, types or ("subagent.completed",), outcomes, exec_timeout)] if action else []
    sinks += [_stream(publish, stream)] if publish else []
    never_wait_for_stderr()
    running.log_to_stderr()
    note_missing(claude_dirs)
    with running.reporting_errors(), Journal(state_dir) as journal:
        for name in forgotten:
            journal.forget(name)
        watcher = Watcher(*claude_dirs, journal=journal, results=not no_results, terminals=_Board(journal))
        asyncio.run(_serve(journal, watcher, sinks, as_json or not sys.stdout.isatty()))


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


async def _serve(journal: Journal, watcher: Watcher, sinks: Sequence[Sink], as_json: bool) -> None:
    output, stop = Output(), asyncio.Event()
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]  # Not under nohup.
    for number in (signal.SIGINT, signal.SIGTERM, *hang_up):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    deliveries, since = [Delivery(sink, journal) for sink in sinks], journal.last_seq
    async with watcher:
        log.info("started", journal=str(journal.path), deliveries=",".join(sink.name for sink in sinks))
        # All read from the journal, so that none can fall behind, whether events flood in or a reader stalls.
        printing = asyncio.create_task(_print(watcher.events(since=since), output, as_json))
        others = [
            stop.wait(),
            _until_unread(output),
            _log_warnings(watcher.events(since=since), as_json),
            *(delivery.run(watcher) for delivery in deliveries),
        ]
        tasks = [asyncio.create_task(coroutine) for coroutine in others]
        done, _ = await asyncio.wait([printing, *tasks], return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    await _let_finish(printing, output)
    for finished in done:
        finished.result()
    log.info("stopped")


async def _let_finish(printing: "asyncio.Task[None]", output: Output) -> None:
    """Print what is left, for as long as it is being read."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_LAST_WORDS):
            while not printing.done() and not output.is_stalled:
                await asyncio.wait([printing], timeout=0.1)
    printing.cancel()
    await asyncio.gather(printing, return_exceptions=True)


async def _until_unread(output: Output) -> None:
    try:
        await output.ended()
    except OSError as error:
        raise SubwatchError(f"cannot write to standard output: {error.strerror}") from None


async def _log_warnings(events: AsyncIterator[Event], as_json: bool) -> None:
    """It also ends, with the cause, if the watcher fails while standard output is stalled."""
    async for event in events:
        if isinstance(event, WatcherWarning) and as_json:
            log.warning(plain(event.message), kind=event.kind, remedy=event.remedy)


async def _print(events: AsyncIterator[Event], output: Output, as_json: bool) -> None:
    show = _as_json if as_json else _readable()
    try:
        async for event in events:
            await output.write(show(event))
    except SubwatchError:
        await output.flush()
        raise
    await output.flush()


def _as_json(event: Event) -> str:
    return event.to_json() + "\n"


def _readable() -> Callable[[Event], str]:
    from subwatch.cli import render

    console = render.console()

    def show(event: Event) -> str:
        with console.capture() as capture:
            console.print(render.event_line(event), soft_wrap=True)
        return capture.get()

    return show
