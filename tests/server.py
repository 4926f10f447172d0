"""A real Redis, on loopback."""

import contextlib
import socket
import subprocess

import redis

from tests.rig import eventually

PASSWORD, ENCODED = "hunter/2 secret", "hunter%2F2%20secret"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Server:
    """A real server on loopback, which keeps what it has acknowledged."""

    def __init__(self, folder):
        self.port = free_port()
        self._folder = folder
        self.url = f"redis://:{ENCODED}@127.0.0.1:{self.port}"
        self.client = redis.Redis("127.0.0.1", self.port, password=PASSWORD, decode_responses=True)

    def start(self, *more):
        settings = ["--port", str(self.port), "--bind", "127.0.0.1", "--requirepass", PASSWORD, *map(str, more)]
        durable = ["--appendonly", "yes", "--appendfsync", "always"]
        self._process = subprocess.Popen(
            ["redis-server", *settings, *durable], cwd=self._folder, stdout=subprocess.DEVNULL
        )
        eventually(self._answers, "the server")

    def _answers(self):
        with contextlib.suppress(redis.ConnectionError):
            return self.client.ping()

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
