import json
import shutil
import socket
import subprocess

import pytest
import redis

from subwatch.daemon.delivery import DeliveryFailed
from subwatch.daemon.stream import Stream
from subwatch.events import warning
from subwatch.fleet.server import Server as FleetServer
from tests.rig import eventually
from tests.server import ENCODED, PASSWORD, free_port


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
    async def refuse(*_, **__):
        raise redis.ResponseError(f"unknown command AUTH, with args: {PASSWORD}")

    monkeypatch.setattr("redis.asyncio.Redis.execute_command", refuse)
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


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis://127.0.0.1:99999", "port"),
        ("redis://127.0.0.1:0", "port"),
        ("redis://127.0.0.1:1,127.0.0.1:2", "only one server"),
        ("redis://127.0.0.1/events", "number of a database"),
        ("redis://127.0.0.1?ssl=true", "needs rediss://"),
        ("redis://127.0.0.1?socket_timeout=soon", "value that does not fit"),
        ("redis://[::1", "expected redis://"),
        ("unix://run/redis.sock", "whole path"),
        ("rediss://127.0.0.1?ssl_cert_reqs=none", "always checked"),
        ("rediss://127.0.0.1?ssl_check_hostname=false", "always checked"),
        ("rediss://127.0.0.1?ssl_ca_certs=/no/such.pem", "names no file"),
    ],
)
def test_a_url_that_cannot_work_is_refused_with_the_cause(url, cause):
    with pytest.raises(ValueError, match=cause):
        Stream(url, "stream")


async def send_one(url):
    stream = Stream(url, "stream")
    try:
        await stream.send(warning("kind", "Message.", "", 0))
    finally:
        await stream.close()


async def test_a_cluster_node_is_named_as_one(server):
    server.kill()
    server.start("--cluster-enabled", "yes", "--cluster-port", free_port())
    with pytest.raises(DeliveryFailed, match="node of a cluster"):
        await send_one(server.url)


@pytest.mark.parametrize("answer", ["MOVED 3999 127.0.0.1:6381", "3999 127.0.0.1:6381"])
def test_so_is_one_that_points_to_another(answer):
    assert "node of a cluster" in FleetServer("redis://127.0.0.1", "stream").cause_of(redis.ResponseError(answer))


async def test_a_key_that_is_no_stream_is_named(server):
    server.client.set("stream", "text")
    with pytest.raises(DeliveryFailed, match="'stream' is not a stream"):
        await send_one(server.url)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
async def test_a_certificate_that_is_made_out_to_another_name_is_refused(server, tmp_path):
    pem, key, port = tmp_path / "server.pem", tmp_path / "server.key", free_port()
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-out", pem, "-keyout", key, *subject]
    subprocess.run(make, check=True, capture_output=True)
    server.kill()
    server.start("--tls-port", port, "--tls-cert-file", pem, "--tls-key-file", key, "--tls-auth-clients", "no")
    with pytest.raises(DeliveryFailed, match="mismatch"):
        await send_one(f"rediss://:{ENCODED}@127.0.0.1:{port}?ssl_ca_certs={pem}")
    with pytest.raises(DeliveryFailed, match="use rediss://"):
        await send_one(f"redis://:{ENCODED}@127.0.0.1:{port}")
    await send_one(f"rediss://:{ENCODED}@localhost:{port}?ssl_ca_certs={pem}")
    assert len(server.entries("stream")) == 1
