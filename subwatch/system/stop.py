"""How a program is asked to stop."""

import asyncio
import contextlib
import signal
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def on_request_to_stop(callback: Callable[[], None]) -> Iterator[None]:
    """While this lasts, each such signal calls back on the event loop, in place of ending the process."""
    loop = asyncio.get_running_loop()
    if sys.platform == "win32":  # Its event loop takes no signal handlers, but any signal wakes it.
        numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK)
        earlier = {number: signal.signal(number, lambda *_: loop.call_soon_threadsafe(callback)) for number in numbers}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)
    else:
        under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        for number in (signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])):
            loop.add_signal_handler(number, callback)
        yield  # The loop removes its handlers as it closes.
