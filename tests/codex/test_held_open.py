"""On macOS a folder's events say nothing of appends to a file that is held open. Linux stands in for it here."""

import os
from types import SimpleNamespace

from subwatch.system import appends
from tests.rig import until
from tests.systems import needs_posix


class Kqueue:
    """As much of one as `Appends` uses. It is readable once the test has said that a file grew."""

    def __init__(self):
        self._reader, self._writer = os.pipe()
        self.watched = {}
        self.is_closed = False

    def grew(self, path):
        os.write(self._writer, b"%d " % self.watched[path.stat().st_ino])

    def fileno(self):
        return self._reader

    def control(self, changes, most, timeout=None):
        self.watched |= {os.fstat(change.ident).st_ino: change.ident for change in changes or ()}
        return [SimpleNamespace(ident=int(ident)) for ident in os.read(self._reader, 999).split()] if most else []

    def close(self):
        os.close(self._reader)
        os.close(self._writer)
        self.is_closed = True


@needs_posix("polling a pipe")
async def test_an_append_with_no_file_event_is_heard_and_nothing_stays_open(rig, monkeypatch):
    queue = Kqueue()
    flags = {"KQ_EV_ADD": 1, "KQ_EV_CLEAR": 32, "KQ_FILTER_VNODE": -4, "KQ_NOTE_WRITE": 2}
    select = SimpleNamespace(kqueue=lambda: queue, kevent=lambda ident, *_: SimpleNamespace(ident=ident), **flags)
    monkeypatch.setattr(appends, "_select", select)
    monkeypatch.setattr(appends, "IS_NEEDED", True)
    rig.clock._look = False
    session = await rig.working()
    await rig.step()

    monkeypatch.setattr(rig.clock, "file_changed", lambda path: None)
    session.answer()
    await rig.step(1)
    assert rig.settled == []
    queue.grew(session.transcript)
    assert await until(lambda: rig.settled) == [("success", "Done.")]
    await rig.close()
    assert queue.is_closed
