"""Finding the master through Redis Sentinel."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import Sentinel, SentinelConnectionPool
from redis.backoff import NoBackoff

SCHEMES = ("redis+sentinel", "rediss+sentinel")

_FORM = "redis+sentinel://[:PASSWORD@]HOST:PORT,HOST:PORT/MASTER"
_DEFAULT_PORT = 26379
_ASK_SECONDS = 2
"""Short, so that a Sentinel whose machine is gone leaves time to ask the next."""

Address = tuple[str, int]


class SentinelUrl(NamedTuple):
    sentinels: list[Address]
    master: str
    tls: bool
    login: dict[str, str]
    sentinel_login: dict[str, str]

    @classmethod
    def parse(cls, url: str) -> Self:
        """Raises a `ValueError` that repeats no part of the URL, which may hold a password."""
        scheme, _, rest = url.partition("://")
        rest, _, query = rest.partition("?")
        place, _, master = rest.partition("/")
        credentials, _, hosts = place.rpartition("@")
        if not master or "/" in master or "@" in master:
            raise ValueError(f"it must end with the master's name, as in {_FORM}")
        options = dict(parse_qsl(query, keep_blank_values=True))
        if options.keys() - {"sentinel_password"}:
            raise ValueError("with Sentinel, its only option is sentinel_password")
        user, _, password = map(unquote, credentials.partition(":"))
        if user and not password:
            raise ValueError(f"a password needs a colon before it, as in {_FORM}")
        login = _login(user, password)
        own_password = options.get("sentinel_password")
        return cls(
            sentinels=[_address(host) for host in hosts.split(",")],
            master=unquote(master),
            tls=scheme.lower().startswith("rediss"),
            login=login,
            sentinel_login=login if own_password is None else _login("", own_password),
        )


def _login(user: str, password: str) -> dict[str, str]:
    # With the user named, a server that has no password accepts any.
    return {"username": user or "default", "password": password} if password else {}


def _address(text: str) -> Address:
    try:
        parts = urlsplit(f"//{text.strip()}")
        if parts.hostname:
            return parts.hostname, parts.port or _DEFAULT_PORT
    except ValueError:
        pass
    raise ValueError(f"each Sentinel must be HOST:PORT, as in {_FORM}")


class _SentinelClient(Redis):
    def __str__(self) -> str:
        """redis-py's errors name a Sentinel by this, which by default lists every option."""
        return "{host}:{port}".format_map(self.connection_pool.connection_kwargs)


class SentinelPool(SentinelConnectionPool, BlockingConnectionPool):  # pyright: ignore[reportIncompatibleMethodOverride]
    """Each new connection asks where the master is."""

    def __init__(self, url: SentinelUrl, limits: Mapping[str, Any], **options: Any) -> None:
        given: dict[str, Any] = {**options, **url.sentinel_login, "retry": Retry(NoBackoff(), 0)}
        given |= {"socket_timeout": _ASK_SECONDS, "socket_connect_timeout": _ASK_SECONDS}
        self._sentinels = Sentinel([])
        self._sentinels.sentinels.extend(
            _SentinelClient(host=host, port=port, ssl=url.tls, **given)
            for host, port in url.sentinels
        )
        setup: Any = SentinelConnectionPool
        setup.__init__(
            self, url.master, self._sentinels, ssl=url.tls, **limits, **url.login, **options
        )

    async def aclose(self) -> None:
        await super().aclose()
        await self._sentinels.aclose()
