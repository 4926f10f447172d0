"""`--publish`: append each event to a Redis or Valkey stream."""

import socket
from urllib.parse import parse_qs, unquote, urlsplit

import redis.asyncio
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from subwatch.daemon.delivery import DeliveryFailed
from subwatch.events import Event

_TIMEOUT = 10.0


class Stream:
    name = "publish"
    attempts = None

    def __init__(self, url: str, stream: str) -> None:
        """Raises `ValueError`, without quoting the URL: it may hold a password."""
        try:
            parts = urlsplit(url)
            if "@" in parts.path + parts.query + parts.fragment and parts.scheme != "unix":
                raise ValueError
            self._client = redis.asyncio.from_url(
                url, socket_timeout=_TIMEOUT, socket_connect_timeout=_TIMEOUT, retry=Retry(NoBackoff(), 0)
            )
            pool = self._client.connection_pool
            pool.connection_class(**pool.connection_kwargs)  # It refuses an unknown option.
        except (ValueError, TypeError):
            raise ValueError(
                "expected redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], rediss://… or unix://…, "
                "with any special character in the password percent-encoded"
            ) from None
        self._secrets = [unquote(parts.password or ""), *parse_qs(parts.query).get("password", [])]
        self._stream, self._machine = stream, socket.gethostname()

    def wants(self, event: Event) -> bool:
        return True

    async def send(self, event: Event) -> None:
        try:
            await self._client.xadd(
                self._stream, {"id": event.id, "type": event.type, "machine": self._machine, "event": event.to_json()}
            )
        except (redis.RedisError, OSError) as error:
            message = str(error).rstrip(".")
            for secret in filter(None, self._secrets):  # A server can echo the command that it refuses.
                message = message.replace(secret, "***")
            raise DeliveryFailed(message) from None

    async def close(self) -> None:
        await self._client.aclose()
