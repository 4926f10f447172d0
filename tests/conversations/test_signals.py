"""A host can test its deadlines: a simulated session takes signals as the real CLI does."""

import os
import signal

import psutil

from subwatch.testing import SimulatedClaude
from tests.rig import eventually, lines_of
from tests.systems import needs_posix


@needs_posix("signals")
async def test_sigterm_is_an_orderly_exit_at_the_next_advance(rig):
    session = await rig.working(entrypoint="sdk-cli")
    os.kill(session.pid, signal.SIGTERM)
    await rig.step(3)
    assert [(event.outcome, event.cause) for event in rig.of("session.settled")] == [("stopped", "exited")]
    assert not psutil.pid_exists(session.pid)


@needs_posix("signals")
def test_with_no_clock_sigterm_is_an_orderly_exit_at_once(tmp_path):
    with SimulatedClaude(tmp_path) as claude:
        session = claude.start()
        session.prompt()
        os.kill(session.pid, signal.SIGTERM)
        eventually(lambda: not psutil.pid_exists(session.pid))
        assert lines_of(session.transcript)[-1]["type"] == "cost-state"
        assert not session.record.exists()


@needs_posix("signals")
async def test_sigkill_leaves_no_time_to_write(rig):
    session = await rig.working()
    os.kill(session.pid, signal.SIGKILL)
    await rig.step(6)
    assert [(event.outcome, event.cause) for event in rig.of("session.settled")] == [("lost", "died")]
