import pytest

from subwatch.testing import ManualClock, SimulatedClaude
from tests.rig import Rig


@pytest.fixture
def rig(tmp_path):
    """Its watcher reads only what its own triggers lead it to."""
    rig = Rig(tmp_path)
    rig.clock = ManualClock(look=False)
    rig.claude = SimulatedClaude(rig.folder, clock=rig.clock)
    with rig.claude:
        yield rig
