"""The events that frame a process's work: `session.started`, its changes of status, and `session.ended`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

from subwatch.clock.rulings import Who
from subwatch.clock.stability import StabilityClock
from subwatch.clock.windows import Windows
from subwatch.events import (
    AboutSession,
    OpenCall,
    SessionBlocked,
    SessionEnded,
    SessionStarted,
    SessionStatus,
    event_id,
    moment,
)
from subwatch.loop.status import Reported, StatusReporter
from subwatch.results.news import News
from subwatch.results.publisher import Entry
from subwatch.results.storage import SavedProcess
from subwatch.sources.seam import Conversation
from subwatch.sources.witness import Witness
from subwatch.system.time import Clock


class Attendance(ABC):
    """What has been told of one process: one that is `Witnessed`, or one that is `Unseen`.

    The events of a process that we saw alive are always sent. Those of any other are sent if its work is news.
    """

    def __init__(self, process_id: str, clock: Clock, *, was_missed: bool) -> None:
        self.id = process_id
        self.was_missed = was_missed
        """We never saw it alive."""
        self.is_announced = not was_missed
        """Its events are sent, and not merely indexed."""
        self.has_ended = False
        self._clock = clock
        self._started_as_news: bool | None = None
        """None until `session.started` has been made."""

    @property
    @abstractmethod
    def reported(self) -> Reported:
        """The status that its events give."""

    @abstractmethod
    def who(self, conversation: Conversation) -> Who:
        """The fields that its events share."""

    @property
    @abstractmethod
    def has_gone(self) -> bool: ...

    @property
    @abstractmethod
    def _went_unseen(self) -> bool:
        """It had gone before we looked, so its events are `caught_up`."""

    def start(self, who: Who) -> Iterator[Entry]:
        """Its `session.started`. That is made once, and again if the process has been announced since."""
        if self._started_as_news != self.is_announced:
            self._started_as_news = self.is_announced
            yield self._entry(SessionStarted(**self._stamp(who, "started"), **self.reported._asdict()))

    def end(self, who: Who, cost_usd: float | None, left_at: float, goes_on_in: str | None) -> Entry:
        self.has_ended = True
        stamp = self._stamp(who, "ended")
        return self._entry(SessionEnded(**stamp, cost_usd=cost_usd, left_at=moment(left_at), goes_on_in=goes_on_in))

    def _stamp(self, who: Who, what: str, *details: object) -> dict[str, Any]:
        fact = event_id(what, self.id, *details)
        return who.fields() | {"id": fact, "time": moment(self._clock.wall()), "caught_up": self._went_unseen}

    def _entry(self, event: AboutSession) -> Entry:
        return Entry(event, self.is_announced, self.id)


class Unseen(Attendance):
    """A process that is known only by its lines. We take it to have gone."""

    def __init__(self, process_id: str, clock: Clock, who: Who) -> None:
        super().__init__(process_id, clock, was_missed=True)
        self.entrypoint = who.entrypoint
        self._who = who

    @property
    def reported(self) -> Reported:
        return Reported("unknown")

    def who(self, conversation: Conversation) -> Who:
        return self._who

    @property
    def has_gone(self) -> bool:
        return True

    @property
    def _went_unseen(self) -> bool:
        return True


class Witnessed(Attendance):
    """What has been told of a witness. It goes with the witness from one conversation to the next."""

    def __init__(self, witness: Witness, clock: Clock, windows: Windows, saved: SavedProcess | None = None) -> None:
        self.witness = witness
        super().__init__(witness.id, clock, was_missed=self._went_unseen and saved is None)
        self.saved = saved
        """What the journal has."""
        self.status = StatusReporter(witness, clock, windows)
        self._is_restored = saved is not None
        if saved:
            self.status.reported = Reported(saved.status, saved.reason)

    @property
    def reported(self) -> Reported:
        return self.status.reported or Reported(self.witness.sighting.status or "unknown", self.witness.sighting.reason)

    def who(self, conversation: Conversation) -> Who:
        return conversation.who(self.witness)

    @property
    def has_gone(self) -> bool:
        return self.witness.gone is not None

    @property
    def _went_unseen(self) -> bool:
        return self.has_gone and self.witness.gone_at is None

    def start(self, who: Who) -> Iterator[Entry]:
        """If it was restored from the journal, an earlier watcher has sent this."""
        for entry in super().start(who):
            yield entry._replace(is_news=False) if self._is_restored else entry

    def update(
        self, who: Who, stability: StabilityClock | None, questions: Callable[[], tuple[OpenCall, ...]]
    ) -> Iterator[Entry]:
        """Its start and its changes of status, as far as they are due."""
        if self.witness.gone:
            yield from self.start(who)
            return
        has_changed = self.status.update(stability)
        yield from self.start(who)
        status, reason = self.reported
        since = self.status.since
        if has_changed:
            # A stated time gives the same id after a restart. Our own wall time can repeat, so add the awake time.
            is_stated = since == self.witness.sighting.status_at
            stamp = self._stamp(who, "status", status, reason, since if is_stated else (since, self._clock.now()))
            yield self._entry(SessionStatus(**stamp, status=status, reason=reason))
        if stability and (calls := self.status.new_question(questions)) is not None:
            stamp = self._stamp(who, "blocked", reason, since, calls[0].id if calls else None)
            yield self._entry(SessionBlocked(**stamp, reason=reason, calls=calls))

    def to_save(self, news: News) -> SavedProcess | None:
        if self.has_ended or not self.is_announced:
            return None
        return SavedProcess(
            id=self.id,
            sighting=self.witness.sighting,
            visits=tuple(self.witness.visits),
            began=self.witness.began,
            status=self.reported.status,
            reason=self.reported.reason,
            owes_settling=news.owes_settling,
            owed_from=news.owed_from,
        )


class Attendances(dict[str, Witnessed]):
    """Those of one folder's witnesses, by the witness's id. They are made here alone."""

    def __init__(self, clock: Clock, windows: Windows) -> None:
        super().__init__()
        self._clock = clock
        self._windows = windows

    def of(self, witness: Witness) -> Witnessed:
        """It is made when it is first asked for, since a rescan can meet a witness before its folder does."""
        if witness.id not in self:
            self[witness.id] = Witnessed(witness, self._clock, self._windows)
        return self[witness.id]

    def restore(self, witness: Witness, saved: SavedProcess) -> None:
        self[witness.id] = Witnessed(witness, self._clock, self._windows, saved)
