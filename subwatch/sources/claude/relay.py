"""Pass switches from the conversation that was left to the one that was entered.

A watcher that was there has the first one open, and that hands its work on. One that comes later may open only the
second. Then the earlier conversations are read and judged on the side, only to learn what they handed on.

Work can go from A to B and back to A, so each can depend on the other. But a switch depends only on those before it.
So of all that the conversations propose, we accept the earliest, read its receiver again, and repeat.
"""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from subwatch.clock.stability import StabilityClock
from subwatch.sources.claude.conversation import ClaudeConversation
from subwatch.sources.claude.files.origins import Steps
from subwatch.sources.claude.files.switches import Switch
from subwatch.sources.claude.plan import Home
from subwatch.sources.values import is_id

_SLICE = 0.004


@dataclass
class _Proposal:
    """The relay of a conversation that is read on the side. It only takes notes."""

    arrivals: tuple[Switch, ...]
    """The switches into it that were known when it was read."""
    earlier: set[str] = field(default_factory=set)
    switches: list[Switch] = field(default_factory=list)

    @property
    def later(self) -> set[str]:
        """Where its work went on. From there it may have come to the conversation that is asking."""
        return {switch.after for switch in self.switches if switch.since < math.inf}

    def collect(self, session_id: str, earlier: Sequence[str]) -> Steps[None]:
        self.earlier.update(earlier)
        yield

    def hand_on(self, switch: Switch) -> None:
        self.switches.append(switch)

    def note_all_handed_on(self, before: str, after: str) -> None:
        pass


class FolderRelay:
    def __init__(self, home: Home, open_ids: Container[str]) -> None:
        self._home = home
        self._open_ids = open_ids

    def hand_on(self, switch: Switch) -> None:
        if self._home.switches.add(switch):
            self._home.around.rescan(switch.after)

    def note_all_handed_on(self, before: str, after: str) -> None:
        self._home.switches.note_examined(before, after)

    def collect(self, session_id: str, earlier: Sequence[str]) -> Steps[None]:
        proposals: dict[str, _Proposal] = {}
        to_read = set(earlier)
        while True:
            while to_read:
                next_id = min(to_read)
                proposal = proposals[next_id] = yield from self._read_on_the_side(next_id)
                to_read.discard(next_id)
                to_read |= (proposal.earlier | (proposal.later - {session_id})) - proposals.keys()
            to_read = {name for name, each in proposals.items() if each.arrivals != self._home.switches.into(name)}
            if to_read:
                continue
            if (earliest := self._earliest_new(proposals)) is None:
                break
            # Open no conversation for this. It could only guess at an ending that a later line may yet show.
            if self._home.switches.add(earliest) and earliest.after in self._open_ids:
                self._home.around.rescan(earliest.after)
        complete = {name: proposals[name].earlier for name in self._complete(proposals, session_id)}
        for after, befores in ((session_id, earlier), *complete.items()):
            for before in befores:
                self.note_all_handed_on(before, after)

    def _complete(self, proposals: dict[str, _Proposal], asker: str) -> set[str]:
        """Those whose arrivals are all known. We have not followed work beyond the conversation that asked."""
        if not any(asker in each.later for each in proposals.values()):
            return set(proposals)
        upstream = [asker]
        for name in upstream:
            upstream += {switch.before for switch in self._home.switches.into(name)}.difference(upstream)
        return proposals.keys() & upstream

    def _earliest_new(self, proposals: dict[str, _Proposal]) -> Switch | None:
        proposed = (switch for proposal in proposals.values() for switch in proposal.switches)
        new = (switch for switch in proposed if not self._home.switches.has(switch))
        return min(new, key=lambda switch: switch.at, default=None)

    def _read_on_the_side(self, session_id: str) -> Steps[_Proposal]:
        """Its rulings go to a clock of our own, and no further."""
        proposal = _Proposal(self._home.switches.into(session_id))
        if not is_id(session_id):
            return proposal
        around = self._home.around
        conversation = ClaudeConversation(session_id, self._home, proposal)
        conversation.look(everything=True)
        while not conversation.read(around.clock.stopwatch() + _SLICE):
            yield
        clock = StabilityClock(around.windows)
        # A stretch is handed on only when its earlier runs have their verdicts, and we cannot wait for their windows.
        clock.begin(around.clock.now() + around.windows.handover, around.clock.wall(), has_looked=True)
        yield from conversation.judge(clock)
        return proposal
