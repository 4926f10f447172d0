"""The life of `subwatch run`: print, log and deliver the journal's events, then stop without losing any."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from typing import Any, Self

from subwatch.cli.output import Output
from subwatch.daemon.delivery import Delivery, Sink
from subwatch.daemon.journal import Journal
from subwatch.errors import SubwatchError
from subwatch.events import Event, WatcherWarning
from subwatch.logs import log
from subwatch.system.stop import on_request_to_stop
from subwatch.text import plain
from subwatch.watcher import Watcher

STOP_WITHIN = 8.0
"""Seconds from a signal to the exit. Docker kills a container 10 s after it asks it to stop."""
_LAST_LOOK = 4.0
"""How much of that time the last look may take."""


async def serve(journal: Journal, watcher: Watcher, sinks: Sequence[Sink], as_json: bool) -> None:
    output = Output()
    requests: asyncio.Queue[None] = asyncio.Queue()
    deliveries = [Delivery(sink, journal) for sink in sinks]
    since = journal.last_seq
    with on_request_to_stop(lambda: requests.put_nowait(None)):
        async with _Tasks() as tasks:
            async with watcher:
                log.info("started", journal=str(journal.path), deliveries=",".join(sink.name for sink in sinks))
                # All read from the journal, so that none can fall behind, whether events flood in or a reader stalls.
                printing = tasks.start(_print(watcher.events(since=since), output, as_json))
                logging = tasks.start(_log_warnings(watcher.events(since=since), as_json))
                delivering = [tasks.start(delivery.run(watcher)) for delivery in deliveries]
                unread = tasks.start(_until_unread(output))
                asked = tasks.start(requests.get())
                await _first_of(asked, unread, printing, logging, *delivering)

                stop_by = time.monotonic() + STOP_WITHIN
                asked_again = tasks.start(requests.get())
                last_look = tasks.start(watcher.catch_up())
                await _first_of(last_look, asked_again, timeout=_LAST_LOOK)
                last_look.cancel()
                for delivery in deliveries:
                    delivery.hurry()
            finishing = tasks.start(asyncio.wait([tasks.start(_until_printed(printing, output)), logging, *delivering]))
            await _first_of(finishing, asked_again, timeout=stop_by - time.monotonic())
    for left_over in filter(None, (delivery.left_over() for delivery in deliveries)):
        log.warning(left_over, kind="undelivered", remedy="The next `subwatch run` on this state folder delivers them.")
    log.info("stopped")


class _Tasks:
    """Like a `TaskGroup`, but a failure cancels nothing: it is raised at the end, after the others had their time."""

    def __init__(self) -> None:
        self._tasks: list[asyncio.Task[Any]] = []

    def start(self, work: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any]":
        self._tasks.append(task := asyncio.create_task(work))
        return task

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        for result in await asyncio.gather(*self._tasks, return_exceptions=True):
            if isinstance(result, Exception):
                raise result


async def _first_of(*tasks: "asyncio.Task[Any]", timeout: float | None = None) -> None:
    await asyncio.wait(tasks, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)


async def _until_printed(printing: "asyncio.Task[None]", output: Output) -> None:
    """Wait for what is left to be printed, for as long as it is being read."""
    while not printing.done() and not output.is_stalled:
        await asyncio.wait([printing], timeout=0.1)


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
