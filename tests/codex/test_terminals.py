"""The files do not show a request for approval. A wrapped terminal does."""

import os

import pytest

from subwatch.signals import Signal, Terminal
from subwatch.system.process import probe
from tests.systems import needs_posix

ASKING = Signal("blocked", "title")


class Board:
    """One wrapped terminal, whose wrapper is this process and so an ancestor of every stand-in."""

    def __init__(self, folder):
        self.folder = str(folder)
        self.terminals = []

    def show(self, signal, title=None):
        me = probe(os.getpid())
        fields = {"command": "codex", "since": 0, "program": "Codex", "signal": signal, "title": title}
        self.terminals = [Terminal(pid=me.pid, start=me.start, child_pid=me.pid, **fields)]

    def read(self):
        return self.terminals

    def with_foreground(self, terminal):
        return terminal


@pytest.fixture
def board(tmp_path):
    return Board(tmp_path)


@pytest.fixture
def shared_server(monkeypatch):
    monkeypatch.setattr("subwatch.sources.codex.locks.arguments_of", lambda pid: ["codex", "app-server", "--listen"])


async def at_work(rig, **options):
    session = rig.codex.start(**options)
    session.prompt()
    session.call(cmd="make")
    session.call(cmd="make deploy", sandbox_permissions="require_escalated")
    await rig.step()
    return session


@needs_posix("asking who holds a lock")
async def test_a_terminal_that_asks_blocks_its_session_and_adds_nothing_else(rig, board):
    await rig.open(terminals=board)
    session = await at_work(rig)
    board.show(ASKING)
    await rig.step(1)
    [blocked] = rig.of("session.blocked")
    assert (blocked.session_id, blocked.calls[0].input["cmd"]) == (session.id, "make deploy")
    board.show(Signal("idle", "stated"))  # As it is while only a subagent works.
    await rig.step(1)
    assert (rig.statuses, rig.settled) == (["blocked", "working"], [])


@pytest.mark.parametrize(
    ("others_cwd", "title", "is_told"),
    [("/elsewhere", None, True), (".", "[ ! ] Action Required | Deploy | shop", True), (".", "Action Required", False)],
)
@needs_posix("asking who holds a lock")
async def test_under_a_shared_server_only_a_session_that_can_be_told_is_blocked(
    rig, board, shared_server, others_cwd, title, is_told
):
    await rig.open(terminals=board)
    other = await at_work(rig, name="Review", cwd=os.path.abspath(others_cwd))
    session = await at_work(rig, name="Deploy", cwd=os.getcwd(), beside=other)
    board.show(ASKING, title)
    await rig.step(1)
    assert [event.session_id for event in rig.of("session.blocked")] == [session.id] * is_told
