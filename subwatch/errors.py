"""The exceptions that a host may want to catch."""

from subwatch.events import Event


class SubwatchError(Exception):
    """The base of them all."""


class FellBehind(SubwatchError):
    """A subscriber was too slow. It has had every event up to this point."""


class AmbiguousTarget(SubwatchError):
    """A name or a prefix fits more than one session."""


class UnknownTarget(SubwatchError):
    """No session or subagent fits the target."""


class JournalError(SubwatchError):
    """The journal cannot be opened, read or written."""


class CursorPruned(JournalError):
    """Events after the cursor have been pruned. `oldest` is the earliest cursor that still works."""

    def __init__(self, since: int, oldest: int) -> None:
        super().__init__(f"events {since + 1} to {oldest} have been pruned; go on from {oldest} for the rest")
        self.oldest = oldest


class StreamError(SubwatchError):
    """The stream cannot be read. That says nothing of the work."""


class EntriesMissing(StreamError):
    """Entries that a reader had yet to get were trimmed, or the server has lost them."""


class WaitTimeout(SubwatchError, TimeoutError):
    """`finished` has the events of the targets that finished, and `pending` says how each other one stands.

    `never_seen` has those of the pending targets that fit no session or subagent at all.
    """

    def __init__(
        self,
        finished: "dict[str | int, Event]",
        pending: dict[str | int, str],
        never_seen: frozenset[str | int] = frozenset(),
    ) -> None:
        lines = [f"{target}: finished" for target in finished] + [f"{t}: {why}" for t, why in pending.items()]
        super().__init__("\n  ".join(["timed out", *lines]))
        self.finished = finished
        self.pending = pending
        self.never_seen = never_seen
