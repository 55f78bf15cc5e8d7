"""HTTP and TCP checks. Each returns why it missed, or None for a pass."""

import asyncio
import os
import re
import string
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote

from covey.agent.health.bridge_probe import probe_behind_proxy
from covey.schemas.manifest.models import Check

_STATUS_LINE = re.compile(rb"HTTP/\d(?:\.\d)? +(\d{3})\b")
_LARGEST_BODY = 64 * 1024
_BODY_WAIT = 0.1


class Bridge(NamedTuple):
    """The far side of published ports."""

    pid: int | None
    ports: Mapping[str, int]


async def probe_port(
    check: Check, address: str, ports: Mapping[str, int], bridge: Bridge | None = None
) -> str | None:
    name = check.port or next(iter(ports), "")
    port = ports.get(name)
    if port is None:
        return "the task does not hold the port that its check names"
    what = f"port {port}" if check.http is None else f"GET {check.http}"
    seconds = check.timeout.total_seconds()
    try:
        async with asyncio.timeout(seconds) as limit:
            reader, writer = await asyncio.open_connection(address, port)
            try:
                if check.http is None:
                    if bridge is None:
                        return None
                    limit.reschedule(None)
                    miss = await probe_behind_proxy(reader, bridge.pid, bridge.ports[name], seconds)
                    return miss and f"{what}: {miss}"
                writer.write(_request(check.http, address, port))
                status = await _status(reader)
                limit.reschedule(None)
                await _skip_body(reader)
            finally:
                writer.close()
    except TimeoutError:
        return f"{what}: timed out after {seconds:g}s"
    except OSError as error:
        known = error.errno is not None and error.errno > 0
        return f"{what}: {os.strerror(error.errno or 0).lower() if known else error}"
    except (EOFError, ValueError, asyncio.LimitOverrunError):
        return f"{what}: no HTTP answer"
    return None if 200 <= status < 400 else f"{what}: status {status}"


def _request(path: str, address: str, port: int) -> bytes:
    host = f"[{address}]" if ":" in address else address
    return (
        f"GET {quote(path, safe=string.punctuation)} HTTP/1.1\r\nHost: {host}:{port}\r\n"
        "User-Agent: covey-check\r\nAccept: */*\r\nConnection: close\r\n\r\n"
    ).encode()


async def _status(reader: asyncio.StreamReader) -> int:
    while line := _STATUS_LINE.match(await reader.readuntil()):
        if int(line[1]) >= 200:
            return int(line[1])
        while (await reader.readuntil()).strip():  # The headers of an interim answer.
            pass
    raise ValueError


async def _skip_body(reader: asyncio.StreamReader) -> None:
    """Hanging up on a server that is still writing would fill its log with resets."""
    try:
        await asyncio.wait_for(reader.readexactly(_LARGEST_BODY), _BODY_WAIT)
    except (EOFError, OSError):
        return
