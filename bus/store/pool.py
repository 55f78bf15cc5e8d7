"""Connections to Redis: opening them from a URL, waiting for replicas, and explaining failures."""

from collections.abc import Awaitable, Callable, Generator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.sentinel import MasterNotFoundError

from covey.bus.errors import StoreFull, Unavailable, Unsuitable
from covey.bus.store.requirements import REPLICATED, REPLICATING, STORING, TOO_OLD, require
from covey.bus.store.sentinel import SCHEMES, SentinelPool, SentinelUrl
from covey.common.tls import client_context, with_advice
from covey.schemas import CoveyError

_CONNECTIONS = 16
_FULL = (
    "Redis is out of memory, so nothing was stored; raise its maxmemory, or make room with "
    "`covey gc` or `covey delete`"
)
_NO_MASTER = (
    "a Sentinel that reports no error watches no master of that name, or has yet to replace one "
    "that is down"
)
_READ_ONLY = {
    "readonly": "it is a replica; point COVEY_REDIS_URL at the master or at its Sentinels",
    "read only": "it is a replica; point COVEY_REDIS_URL at the master or at its Sentinels",
    "noreplicas": "it has fewer replicas than its min-replicas-to-write; bring one back",
    "misconf": "it cannot write to its disk; see its log",
}
"""By words in Redis's refusal, which differ between its versions and for scripts."""


class RedisPool:
    """It never repeats a command by itself, since a script might then run twice."""

    def __init__(self, url: str, ca_file: Path | None, replicas: int, timeout: float) -> None:
        self._pool = _open_pool(url, ca_file, timeout)
        self._replicas = replicas
        self._wait_ms = int(timeout * 400)  # Well within the socket's timeout.
        self._needs = (*STORING, *(REPLICATING if replicas else ()))
        self._suitable = False
        self.redis: Any = Redis(connection_pool=self._pool)

    async def close(self) -> None:
        await self._pool.aclose()

    async def check(self, more_commands: Sequence[str] = ()) -> None:
        """Raise `Unsuitable` if the server lacks something that Covey needs."""
        with translated():
            await require(self.redis, (*self._needs, *more_commands))
        self._suitable = True

    async def ask(self, command: Callable[[Any], Awaitable[Any]]) -> Any:
        """The reply to the one command that `command` gives the client that it is passed.

        With replicas, a reply is given out only once they have all that it was based on. That
        goes for reads too, so nobody builds on a write that a failover can still take back.
        """
        try:
            if not self._suitable:
                await self.check()
            with translated():
                if self._replicas:
                    return await self._ask_replicated(command)
                return await command(self.redis)
        except Unavailable:
            # This server may be master no longer. A new connection looks it up again.
            self._suitable = False
            with suppress(exceptions.RedisError, OSError):
                await self._pool.disconnect(inuse_connections=False)
            raise

    async def _ask_replicated(self, command: Callable[[Any], Awaitable[Any]]) -> Any:
        async with self.redis.pipeline(transaction=False) as pipeline:
            await command(pipeline)
            # WAIT covers only its own connection's writes, so there must be one. PUBLISH goes
            # to the replicas behind all before it, costs no disk write, and works when full.
            pipeline.publish(REPLICATED, "")
            pipeline.wait(self._replicas, self._wait_ms)
            reply, _, copies = replies = await pipeline.execute(raise_on_error=False)
        for each in replies:
            if isinstance(each, Exception):
                raise each
        if copies < self._replicas:
            raise Unavailable(
                f"{copies} of Redis's replicas answered, and COVEY_REDIS_REPLICAS asks for "
                f"{self._replicas}; a change may or may not be kept, so repeat it when they "
                "return. To go on without them, and risk losing writes in a failover, lower that "
                "setting"
            )
        return reply


@contextmanager
def translated() -> Generator[None]:
    try:
        yield
    except exceptions.OutOfMemoryError as error:
        raise StoreFull(_FULL) from error
    except exceptions.ResponseError as error:
        refusal = f"{type(error).__name__} {error}".lower()
        if "unknown command" in refusal and "hello" in refusal:  # Before Redis 6.
            raise Unsuitable(f"{TOO_OLD}, and this server is older; upgrade it") from error
        why = next((why for words, why in _READ_ONLY.items() if words in refusal), None)
        problem = f"Redis is read-only: {why}" if why else f"cannot use Redis: {error}"
        raise Unavailable(problem) from error
    except MasterNotFoundError as error:
        raise Unavailable(f"cannot use Redis: {with_advice(str(error), _NO_MASTER)}") from error
    except (exceptions.RedisError, OSError) as error:
        problem = with_advice(str(error) or type(error).__name__)
        raise Unavailable(f"cannot use Redis: {problem}") from error


def _open_pool(url: str, ca_file: Path | None, timeout: float) -> Any:
    scheme = url.partition("://")[0].lower()
    limits = {"max_connections": _CONNECTIONS, "timeout": timeout}
    options: dict[str, Any] = {"socket_timeout": timeout, "socket_connect_timeout": timeout}
    if ca_file and scheme.startswith("rediss"):
        client_context(ca_file)  # Explains a file that cannot be used.
        options["ssl_ca_certs"] = str(ca_file)
    pools: Any = BlockingConnectionPool
    try:
        if scheme in SCHEMES:
            return SentinelPool(SentinelUrl.parse(url), limits, **options)
        return pools.from_url(url, **limits, **options)
    except ValueError as error:
        raise CoveyError(f"the Redis URL is not valid: {error}") from error
