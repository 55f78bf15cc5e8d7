"""Connections to Redis, from COVEY_REDIS_URL."""

from pathlib import Path
from typing import Any

from redis.asyncio import BlockingConnectionPool

from ..schemas import CoveyError
from .tls import client_context


def open_pool(url: str, ca_file: Path | None, timeout: float) -> Any:
    """Its connections never retry by themselves, since a script might then run twice."""
    options: dict[str, Any] = {"socket_timeout": timeout, "socket_connect_timeout": timeout}
    if ca_file and url.lower().startswith("rediss"):
        client_context(ca_file)  # Explains a file that cannot be used.
        options["ssl_ca_certs"] = str(ca_file)
    pools: Any = BlockingConnectionPool
    try:
        return pools.from_url(url, max_connections=16, timeout=timeout, **options)
    except ValueError as error:
        raise CoveyError(f"the Redis URL is not valid: {error}") from error
