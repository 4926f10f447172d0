import contextlib

import pytest

from tests.fleet.machines import Machine


@pytest.fixture
def machine(tmp_path, server):
    """Makes a machine whose daemon publishes to the server."""
    with contextlib.ExitStack() as stack:
        yield lambda name="web-1": Machine(tmp_path / name, stack, server.url)
