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


class Blocking:
    """The base of a class that runs an asynchronous one, `_inner`, on a thread of its own."""

    _inner: Any
    _runner: _Runner | None = None

    def __enter__(self) -> Self:
        runner = _Runner()
        try:
            runner.call(self._inner.__aenter__)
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
            runner.call(self._inner.__aexit__)
        finally:
            runner.close()

    def _open_runner(self) -> _Runner:
        if self._runner is None:
            raise SubwatchError(f"this {type(self).__name__} is not open; use it in `with`")
        return self._runner


def _init(constructor: Callable[_P, Watcher]) -> Callable[Concatenate[Blocking, _P], None]:
    def __init__(self: Blocking, /, *args: _P.args, **kwargs: _P.kwargs) -> None:
        self._inner = constructor(*args, **kwargs)

    return __init__


def called(method: Callable[Concatenate[Any, _P], _T]) -> Callable[Concatenate[Blocking, _P], _T]:
    @functools.wraps(method)
    def blocking(self: Blocking, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        result: _T = self._open_runner().call(lambda: method(self._inner, *args, **kwargs))
        return result

    return blocking


def awaited(method: Callable[Concatenate[Any, _P], Coroutine[Any, Any, _T]]) -> Callable[Concatenate[Blocking, _P], _T]:
    return called(method)  # type: ignore[arg-type]


def iterated(
    method: Callable[Concatenate[Any, _P], AsyncIterator[_T]],
) -> Callable[Concatenate[Blocking, _P], Iterator[_T]]:
    @functools.wraps(method)
    def blocking(self: Blocking, /, *args: _P.args, **kwargs: _P.kwargs) -> Iterator[_T]:
        return self._open_runner().iterate(called(method)(self, *args, **kwargs))

    return blocking


class BlockingWatcher(Blocking):
    """`Watcher`'s arguments and methods, used with plain `with` and `for`. Safe from any thread."""

    __init__ = _init(Watcher)

    events = iterated(Watcher.events)
    follow = iterated(Watcher.follow)
    warn = awaited(Watcher.warn)
    mark = called(Watcher.mark)
    wait = awaited(Watcher.wait)
    track = called(Watcher.track)
    untrack = called(Watcher.untrack)
    report_gone = awaited(Watcher.report_gone)
    attach_terminal = awaited(Watcher.attach_terminal)
    catch_up = awaited(Watcher.catch_up)
    snapshot = awaited(Watcher.snapshot)
    snapshots = iterated(Watcher.snapshots)
    explain = awaited(Watcher.explain)
    history = awaited(Watcher.history)
