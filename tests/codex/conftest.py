"""Here `rig` is a real watcher on a simulated Codex folder, beside an empty Claude one."""

from datetime import UTC, datetime

import pytest

from subwatch import Watcher
from subwatch.testing import SimulatedCodex
from tests.rig import Rig
from tests.systems import skip_on_windows

LONG_AGO = datetime(2001, 1, 1, tzinfo=UTC)


class CodexRig(Rig):
    def __init__(self, tmp_path):
        super().__init__(tmp_path)
        self.codex = SimulatedCodex(tmp_path / "codex", clock=self.clock)

    async def open(self, **options):
        return await super().open(codex_dirs=[self.codex.folder], **options)

    async def working(self, **options):
        await self.open()
        session = self.codex.start(**options)
        session.prompt()
        await self.step()
        return session

    async def late(self):
        """What a new watcher finds in the files."""
        async with Watcher(codex_dirs=[self.codex.folder], clock=self.clock) as watcher:
            return await self.soon(watcher.history(LONG_AGO), 3)

    async def agrees(self):
        """Check that a new watcher finds the endings that were given live, and return those."""
        live = self.of("session.settled")
        late = [event for event in await self.late() if event.type == "session.settled"]
        assert list(map(_facts, late)) == list(map(_facts, live))
        assert self.warnings == []
        return [(event.outcome, event.result) for event in live]


def _facts(ending):
    return ending.id, ending.outcome, ending.result, ending.prompt, ending.usage, ending.subagents


@pytest.fixture
def rig(tmp_path):
    skip_on_windows("a lock whose holder can be asked for")
    rig = CodexRig(tmp_path)
    with rig.claude, rig.codex:
        yield rig


@pytest.fixture(autouse=True)
def _sees_every_holder(monkeypatch):
    """The tests may run in a pid namespace, but so do their stand-ins."""
    monkeypatch.setattr("subwatch.system.flocks._may_be_held_unseen", lambda folder: False)
