from collections.abc import Callable
from dataclasses import dataclass, field

from subwatch.clock.windows import Windows
from subwatch.signals import Signal
from subwatch.system.exits import Exits
from subwatch.system.time import Clock
from subwatch.watch.keys import Keys
from subwatch.watch.memory import Memory
from subwatch.watch.queue import RescanQueue
from subwatch.watch.session import Session
from subwatch.watch.troubles import Troubles


@dataclass
class Context:
    """What the parts of one watcher share."""

    clock: Clock
    windows: Windows
    memory: Memory | None
    troubles: Troubles
    queue: RescanQueue[Session]
    exits: Exits
    keys: Keys
    readers: list[Callable[[Session], bool]] = field(default_factory=list)
    """A session's files are read once any of these wants them."""

    def signalled(self, session: Session, signal: Signal | None) -> None:
        """The session's terminal says something new."""
        self.queue.request(session)
        if signal and signal.status == "idle":
            self.queue.went_idle(session, self.clock.now())
