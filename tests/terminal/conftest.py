import pytest

from subwatch.system.time import Clock
from tests.terminal.driver import Home


class StillClock(Clock):
    time = 0.0

    def now(self):
        return self.time

    def wall(self):
        return 1000 + self.time


@pytest.fixture
def clock():
    return StillClock()


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)
