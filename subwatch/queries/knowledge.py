"""What a watcher knows of its own folders, in the form in which targets ask for it."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime

from subwatch.loop.loop import Loop
from subwatch.queries.matching import Leaver
from subwatch.queries.naming import spellings
from subwatch.results.index import ProcessResults, Results
from subwatch.sources.witness import Witness


class LocalKnowledge:
    """The `Knowledge` that comes from the loop's index and witnesses. It reads no file."""

    def __init__(self, loop: Loop, after: datetime | None) -> None:
        self.loop = loop
        self.index = loop.publisher.index
        self.mark = after.timestamp() if after else math.inf
        """With no mark, nothing counts as having come after it."""

    def results_of(self, session_id: str) -> Results:
        return self.index.results(session_id)

    def processes_in(self, session_ids: Collection[str]) -> list[ProcessResults]:
        return [
            process
            for session in filter(None, map(self.index.session, session_ids))
            for process in session.processes.values()
            if process.activity.session_id == session.session_id
        ]

    def leavers_of(self, session_id: str) -> Iterator[Leaver]:
        for witness in self.witnesses_of([session_id]):
            for left, entered in itertools.pairwise(witness.visits):
                if left.session_id == session_id and left.until > self.mark:
                    yield Leaver(entered.session_id, witness.session_id, self.index.process(witness.id))

    def sessions_with_id(self, given_id: str) -> list[str]:
        """The ids of the known sessions that have this one, in either case."""
        return [each for each in spellings(given_id) if self.index.session(each) or self.loop.followers_of(each)]

    def witnesses_of(self, session_ids: Iterable[str]) -> list[Witness]:
        """Those that are in these conversations, or have been."""
        folders = self.loop.folders
        return [witness for each in session_ids for folder in folders for witness in folder.witnesses.of(each)]

    def processes_of(self, witnesses: Iterable[Witness]) -> list[ProcessResults]:
        return [process for witness in witnesses if (process := self.index.process(witness.id))]

    def is_current(self, session_id: str) -> bool:
        """Does the index have every ending that has already happened there?"""
        followers = self.loop.followers_of(session_id)
        if not followers:
            return True  # It is known only from the journal, so nothing more is to come.
        session = self.index.session(session_id)
        are_judged = all(follower.reading and not follower.was_just_left for follower in followers)
        return session is not None and session.is_current and are_judged
