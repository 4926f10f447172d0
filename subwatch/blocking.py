"""`BlockingWatcher`: a `Watcher` on a thread of its own, for hosts with no event loop."""

import asyncio
import functools
import inspect
import os
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from subwatch.errors import SubwatchError
from subwatch.results.subscription import Subscription
from subwatch.watcher import Watcher

_P = ParamSpec("_P")
_T = TypeVar("_T")


class _Runner:
    """An event loop on a thread."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._lock = threading.Lock()
        self._open = True
        self._started_by = os.getpid()
        self._thread = threading.Thread(target=self._loop.run_forever, name="subwatch", daemon=True)
        self._thread.start()

    @property
    def is_inherited(self) -> bool:
        """Are we a forked child? It gets this object, but not the thread that would answer."""
        return os.getpid() != self._started_by

    def call(self, function: Callable[[], Any]) -> Any:
        async def run() -> Any:
            result = function()
            return await result if inspect.isawaitable(result) else result

        if self.is_inherited:
            raise SubwatchError("this BlockingWatcher was opened before a fork; open a new one in the child")
        if threading.current_thread() is self._thread:
            raise SubwatchError("a `progress` callback runs on the watcher's own thread, and cannot call the watcher")
        with self._lock:  # Nothing may be handed to a loop that is about to stop: it would wait for ever.
            if not self._open:
                raise SubwatchError("the watcher is closed")
            future = asyncio.run_coroutine_threadsafe(run(), self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # After a KeyboardInterrupt.

    def close(self) -> None:
        with self._lock:
            self._open = False
        asyncio.run_coroutine_threadsafe(self._drain(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _drain(self) -> None:
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)
        await self._loop.shutdown_asyncgens()

    def iterate(self, events: AsyncIterator[_T]) -> Iterator[_T]:
        while self._open and (event := self.call(lambda: anext(events, None))):
            yield event
        if isinstance(events, Subscription):
            yield from events.drain()


def _init(constructor: Callable[_P, Watcher]) -> Callable[Concatenate["BlockingWatcher", _P], None]:
    def __init__(self: "BlockingWatcher", /, *args: _P.args, **kwargs: _P.kwargs) -> None:
        self._watcher, self._runner = constructor(*args, **kwargs), None

    return __init__


def _called(method: Callable[Concatenate[Watcher, _P], _T]) -> Callable[Concatenate["BlockingWatcher", _P], _T]:
    @functools.wraps(method)
    def blocking(self: "BlockingWatcher", /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        result: _T = self._open_runner().call(lambda: method(self._watcher, *args, **kwargs))
        return result

    return blocking


def _awaited(
    method: Callable[Concatenate[Watcher, _P], Coroutine[Any, Any, _T]],
) -> Callable[Concatenate["BlockingWatcher", _P], _T]:
    return _called(method)  # type: ignore[arg-type]


def _iterated(
    method: Callable[Concatenate[Watcher, _P], AsyncIterator[_T]],
) -> Callable[Concatenate["BlockingWatcher", _P], Iterator[_T]]:
    @functools.wraps(method)
    def blocking(self: "BlockingWatcher", /, *args: _P.args, **kwargs: _P.kwargs) -> Iterator[_T]:
        return self._open_runner().iterate(_called(method)(self, *args, **kwargs))

    return blocking


class BlockingWatcher:
    """`Watcher`'s arguments and methods, used with plain `with` and `for`. Safe from any thread."""

    _watcher: Watcher
    _runner: _Runner | None

    __init__ = _init(Watcher)

    events = _iterated(Watcher.events)
    follow = _iterated(Watcher.follow)
    warn = _awaited(Watcher.warn)
    mark = _called(Watcher.mark)
    wait = _awaited(Watcher.wait)
    track = _called(Watcher.track)
    untrack = _called(Watcher.untrack)
    report_gone = _awaited(Watcher.report_gone)
    attach_terminal = _awaited(Watcher.attach_terminal)
    catch_up = _awaited(Watcher.catch_up)
    snapshot = _awaited(Watcher.snapshot)
    snapshots = _iterated(Watcher.snapshots)
    explain = _awaited(Watcher.explain)
    history = _awaited(Watcher.history)

    def __enter__(self) -> Self:
        runner = _Runner()
        try:
            runner.call(self._watcher.__aenter__)
        except BaseException:
            runner.close()
            raise
        self._runner = runner
        return self

    def __exit__(self, *_: object) -> None:
        runner, self._runner = self._open_runner(), None
        if runner.is_inherited:  # The parent closes it.
            return
        try:
            runner.call(self._watcher.__aexit__)
        finally:
            runner.close()

    def _open_runner(self) -> _Runner:
        if self._runner is None:
            raise SubwatchError("this BlockingWatcher is not open; use it in `with`")
        return self._runner
