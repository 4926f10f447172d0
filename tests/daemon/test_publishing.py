import json
import shutil
import socket
import subprocess

import pytest
import redis

from subwatch.daemon.delivery import DeliveryFailed
from subwatch.daemon.stream import Stream
from subwatch.events import warning
from tests.rig import eventually

PASSWORD, ENCODED = "hunter/2 secret", "hunter%2F2%20secret"


class Server:
    """A real server on loopback, which keeps what it has acknowledged."""

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self._folder = folder
        self.url = f"redis://:{ENCODED}@127.0.0.1:{self.port}"
        self.client = redis.Redis("127.0.0.1", self.port, password=PASSWORD, decode_responses=True)

    def start(self):
        settings = ["--port", str(self.port), "--bind", "127.0.0.1", "--requirepass", PASSWORD]
        durable = ["--appendonly", "yes", "--appendfsync", "always"]
        self._process = subprocess.Popen(
            ["redis-server", *settings, *durable], cwd=self._folder, stdout=subprocess.DEVNULL
        )
        eventually(lambda: self.entries() is not None, "the server")

    def kill(self):
        self._process.kill()
        self._process.wait()

    def entries(self, stream="subwatch:events"):
        try:
            return [fields for _, fields in self.client.xrange(stream)]
        except redis.ConnectionError:
            return None

    def ids(self):
        return list(dict.fromkeys(entry["id"] for entry in self.entries()))


@pytest.fixture
def server(tmp_path):
    if not shutil.which("redis-server"):
        pytest.skip("needs redis-server")
    server = Server(tmp_path)
    server.start()
    with server.client:
        yield server
    server.kill()


def test_each_event_reaches_a_consumer_group_with_the_machines_name(program, server):
    server.client.xgroup_create("fleet", "orchestrator", mkstream=True)
    daemon = program.daemon("--publish", server.url, "--stream", "fleet")
    program.working().spawn().answer("Done.")
    daemon.expect("subagent.completed")
    eventually(lambda: len(server.entries("fleet")) == len(daemon.events))
    assert [json.loads(entry["event"]) for entry in server.entries("fleet")] == daemon.events
    assert {entry["machine"] for entry in server.entries("fleet")} == {socket.gethostname()}
    assert "subagent.completed" in str(server.client.xreadgroup("orchestrator", "one", {"fleet": ">"}))


def test_nothing_is_lost_when_the_server_and_then_the_daemon_are_killed(program, server):
    daemon = program.daemon("--publish", server.url)
    session = program.working()
    for number in range(40):
        session.spawn().answer(str(number))
        if number == 20:
            eventually(lambda: len(server.entries()) > 3)
            server.kill()
    assert daemon.expect("watcher.warning")[0]["kind"] == "publish_failed"
    daemon.close()
    program.daemon("--publish", server.url)
    server.start()
    stored = [event["id"] for event in program.journal()]
    eventually(lambda: server.ids() == stored)
    assert len(program.journal("--type", "*.completed")) == 40


def test_no_password_reaches_a_log_an_event_or_an_action(program, server, monkeypatch):
    monkeypatch.setenv("SUBWATCH_PUBLISH", server.url.replace("secret", "wrong"))
    daemon = program.daemon("--exec", "env >&2", "--on", "watcher.ready")
    daemon.expect("watcher.warning")
    daemon.close()
    said = daemon.process.stderr.read()
    assert "SUBWATCH_TYPE=watcher.ready" in said
    assert "hunter" not in said + json.dumps(program.journal())


async def test_a_password_that_the_server_echoes_is_hidden(monkeypatch):
    async def refuse(*_):
        raise redis.ResponseError(f"unknown command AUTH, with args: {PASSWORD}")

    monkeypatch.setattr("redis.asyncio.Redis.xadd", refuse)
    with pytest.raises(DeliveryFailed, match=r"args: \*\*\*$"):
        await Stream(f"redis://:{ENCODED}@127.0.0.1", "stream").send(warning("kind", "Message.", "", 0))


@pytest.mark.parametrize(
    "url",
    [
        "http://:hunter@127.0.0.1",
        "redis://:hunter/2@127.0.0.1",
        "redis://127.0.0.1:1/hunter@x",
        "redis://127.0.0.1?hunter=2",
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(program, url):
    done = program.call("run", "--publish", url)
    assert done.returncode == 2
    assert "hunter" not in done.stderr
