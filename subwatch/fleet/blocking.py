"""`BlockingFleet`: a `Fleet` on a thread of its own, for hosts with no event loop."""

from collections.abc import Callable

from subwatch.blocking import Blocking, awaited, iterated
from subwatch.events import WatcherWarning
from subwatch.fleet.fleet import Fleet, log_warning
from subwatch.fleet.layout import STREAM


class BlockingFleet(Blocking):
    """`Fleet`'s arguments and methods, used with plain `with` and `for`. Safe from any thread."""

    def __init__(
        self, url: str, *, stream: str = STREAM, on_warning: Callable[[WatcherWarning], None] = log_warning
    ) -> None:
        self._inner = Fleet(url, stream=stream, on_warning=on_warning)

    mark = awaited(Fleet.mark)
    wait = awaited(Fleet.wait)
    events = iterated(Fleet.events)
    snapshot = awaited(Fleet.snapshot)
    snapshots = iterated(Fleet.snapshots)
