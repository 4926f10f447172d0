"""A look that fails says nothing: not that a folder is empty, nor that a process has gone."""

import contextlib
import errno
import os
import sys

import pytest

from subwatch.system import process
from subwatch.testing import ManualClock, SimulatedClaude
from tests.rig import Rig
from tests.systems import skip_on_windows


@contextlib.contextmanager
def out_of_descriptors():
    skip_on_windows("resource limits")
    import resource

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@contextlib.contextmanager
def processes_denied():
    def deny(pid, **options):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(process, "stat_fields", deny)
        patch.setattr(process, "_from_psutil", deny)
        yield


every_failure = pytest.mark.parametrize("failure", [out_of_descriptors, processes_denied])


@pytest.fixture(params=[True, False], ids=["looking", "triggers"])
def rig(request, tmp_path):
    """With only its triggers, a watcher at rest must itself come back to what it could not read."""
    rig = Rig(tmp_path)
    rig.clock = ManualClock(look=request.param)
    rig.claude = SimulatedClaude(rig.folder, clock=rig.clock)
    with rig.claude:
        yield rig


@every_failure
@pytest.mark.parametrize("journal", [False, True])
@pytest.mark.parametrize("is_first", [False, True])
async def test_a_short_session_that_comes_and_goes_meanwhile_is_reported(rig, failure, journal, is_first):
    if not is_first:
        rig.claude.start().prompt()
    await rig.open(journal=journal)
    session = rig.claude.start(entrypoint="sdk-cli")
    session.prompt()
    with failure():
        await rig.step(1)
    session.answer("Done.")
    session.exit()
    with failure():
        await rig.step(1)
    await rig.step(15)
    assert rig.settled == [("success", "Done.")]


@every_failure
@pytest.mark.parametrize("is_known", [False, True])
async def test_a_session_at_work_is_neither_lost_nor_left_unwatched(rig, failure, is_known):
    await rig.open()
    session = rig.claude.start()
    session.prompt()
    agent = session.spawn()
    if is_known:
        await rig.step()
    agent.call()
    session.set_status("busy")
    with failure():
        await rig.step(12)
    await rig.step(6)
    assert (len(rig.of("session.started")), rig.verdicts, rig.settled) == (1, [], [])
    agent.tool_result()
    agent.answer("Reviewed.")
    session.answer("Done.")
    await rig.step(6)
    assert (rig.verdicts, rig.settled) == ([("success", "Reviewed.")], [("success", "Done.")])


@every_failure
async def test_a_pid_that_cannot_be_looked_at_is_refused_and_the_key_stays_as_it_was(rig, failure):
    watcher = await rig.open()
    session = rig.claude.start()
    session.prompt()
    watcher.track("job", pid=session.pid)
    with failure():
        with pytest.raises(OSError):
            watcher.track("job", pid=session.pid)
        await rig.step(6)
    session.answer("Done.")
    await rig.step(6)
    assert not rig.of("process.ended")
    assert [(event.key, event.outcome) for event in rig.of("session.settled")] == [("job", "success")]


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_daemon_that_had_no_descriptors_for_the_whole_of_a_session_reports_it(program):
    import resource

    daemon = program.daemon()
    limits = resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (0, limits[1]))
    session = program.working(entrypoint="sdk-cli")
    session.answer("Done.")
    session.exit()
    daemon.expect("watcher.warning")
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, limits)
    assert [event["result"] for event in daemon.expect("session.settled")] == ["Done."]


async def test_a_session_that_appears_while_its_process_cannot_be_looked_at_gets_its_launchers_key(rig):
    watcher = await rig.open()
    watcher.track("job", pid=os.getpid())
    await rig.step()
    session = rig.claude.start()
    session.prompt()
    with processes_denied():
        await rig.step(1)
    session.answer("Done.")
    await rig.step(1)
    assert [event.key for event in rig.of("session.settled")] == ["job"]
