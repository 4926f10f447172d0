"""A Redis or Valkey server: check its URL, connect, and say in plain words why a command failed."""

import os
import re
import ssl
from urllib.parse import SplitResult, parse_qs, unquote, urlsplit

_TIMEOUT = 10.0
_MOST_CONNECTIONS = 10_000
"""Each wait holds one."""
_FORMS = (
    "expected redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], rediss://… or unix://…, "
    "with any special character in the password percent-encoded"
)
_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
# Some versions of redis-py take the first word of the answer for the name of an exception, and leave it out.
_CLUSTER = re.compile(r"^(MOVED |ASK )?\d+ \S*:\d+$|cluster is down|slot not served|in cluster mode", re.IGNORECASE)
_HUNG_UP = re.compile("closed by server|reset by peer|broken pipe|connection lost|timeout reading", re.IGNORECASE)


class Server:
    """The connection to one server, and the name of the stream there. Daemons and fleets both use it."""

    def __init__(self, url: str, stream: str) -> None:
        """Raises `ValueError`, without quoting the URL: it may hold a password."""
        try:  # Here, so that `from subwatch import *` needs no extra.
            import redis.asyncio
            from redis.asyncio.retry import Retry
            from redis.backoff import NoBackoff
        except ImportError:
            raise ImportError("a stream needs the `redis` extra: in a clone, pip install '.[redis]'") from None
        try:
            parts = urlsplit(url)
        except ValueError:
            raise ValueError(_FORMS) from None
        if fault := _fault_in(parts):
            raise ValueError(fault)
        self._tls = parts.scheme == "rediss"
        try:
            self.client = redis.asyncio.from_url(
                url,
                socket_timeout=_TIMEOUT,
                socket_connect_timeout=_TIMEOUT,
                max_connections=_MOST_CONNECTIONS,
                retry=Retry(NoBackoff(), 0),
                **({"ssl_check_hostname": True} if self._tls else {}),  # Before version 6, redis-py would not.
            )
            pool = self.client.connection_pool
            pool.connection_class(**pool.connection_kwargs)
        except Exception:  # The options are passed on as they are, so anything can be raised.
            raise ValueError("an option after the `?` is unknown, or has a value that does not fit it") from None
        self._secrets = [unquote(parts.password or ""), *parse_qs(parts.query).get("password", [])]
        self.stream = stream

    async def time(self) -> float:
        """The one clock that every machine can read."""
        seconds, microseconds = await self.client.time()
        return float(seconds + microseconds / 1e6)

    @staticmethod
    def is_outage(error: Exception) -> bool:
        """Is it worth trying again?"""
        import redis

        is_unreachable = isinstance(error, redis.ConnectionError | redis.TimeoutError | OSError)
        return is_unreachable and not isinstance(error, redis.AuthenticationError)

    def cause_of(self, error: Exception) -> str:
        """It holds no password."""
        beneath = error.__context__  # Early versions of redis-py leave out why a TLS handshake failed.
        message = str(beneath if isinstance(beneath, ssl.SSLError) else error).rstrip(".") or type(error).__name__
        for secret in filter(None, self._secrets):  # A server can echo the command that it refuses.
            message = message.replace(secret, "***")
        if _CLUSTER.search(message):
            return f"the server is a node of a cluster, and subwatch needs a single server ({message})"
        if message.startswith("WRONGTYPE"):
            return f"the server's key {self.stream!r} is not a stream; name another with --stream"
        if _HUNG_UP.search(message) and not self._tls:
            return f"{message}; if the server expects TLS, use rediss://"
        if re.search("wrong.version.number|timeout connecting", message, re.IGNORECASE) and self._tls:
            return f"{message}; if the server has no TLS, use redis://"
        return message


def _fault_in(url: SplitResult) -> str | None:
    """Why this URL cannot work. redis-py would pass over some of these, and send events to the wrong place."""
    options = {name: values[0] for name, values in parse_qs(url.query).items()}
    if url.scheme == "unix":
        return None if url.path and not url.hostname else "expected the socket's whole path, as in unix:///run/redis"
    if url.scheme not in ("redis", "rediss") or "@" in url.path + url.query + url.fragment:
        return _FORMS
    try:
        if url.port == 0:
            raise ValueError
    except ValueError:
        return "the port must be a number from 1 to 65535, and only one server can be named"
    if not re.fullmatch("/?[0-9]*/?", url.path):
        return "what follows the host must be the number of a database, as in /0; --stream names the stream"
    if url.scheme == "redis" and any(name.startswith("ssl") for name in options):
        return "an `ssl` option needs rediss://"
    if options.get("ssl_cert_reqs", "required") != "required" or not _is_true(options.get("ssl_check_hostname", "1")):
        return "the server's certificate is always checked; to trust your own, add ?ssl_ca_certs=FILE"
    if missing := next((name for name in _FILES if name in options and not os.path.isfile(options[name])), None):
        return f"`{missing}` names no file"
    return None


def _is_true(word: str) -> bool:
    return word.lower() in ("1", "true", "yes")
