"""HTTP and TCP checks. Each returns why it failed, or None for a pass.

An HTTP check judges only the status line. An HTTP library would fail a server that answers with
little more than that, as a shell script does.
"""

import asyncio
import os
import re
import ssl
import string
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from covey.agent.drivers.base import CONTAINER_TASK_DIR
from covey.schemas.manifest.models.check import Check

_STATUS_LINE = re.compile(rb"HTTP/\d(?:\.\d)? +(\d{3})\b")
_LARGEST_BODY = 64 * 1024
_BODY_WAIT = 0.1
_REFUSED = "connection refused"
_CLOSED = "connection closed at once"
_LISTENING = "0A"
_LOOPBACK_6 = "00000000000000000000000001000000"
_MAPPED_4 = "0000000000000000FFFF0000"


class Bridge(NamedTuple):
    """The container behind published ports: its pid, and the ports that it listens on."""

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
            reader, writer = await _connect(check, address, port)
            try:
                if check.http is None:
                    if bridge is None:
                        return None
                    limit.reschedule(None)
                    miss = await probe_behind_proxy(reader, bridge.pid, bridge.ports[name], seconds)
                    return miss and f"{what}: {miss}"
                writer.write(_request(check.http, check.headers, address, port))
                status = await _status(reader)
                limit.reschedule(None)
                await _skip_body(reader)
            finally:
                if check.tls:  # A close would hold the socket until the server agreed to it.
                    writer.transport.abort()
                else:
                    writer.close()
    except TimeoutError:
        return f"{what}: timed out after {seconds:g}s"
    except ssl.SSLError as error:
        why = (error.reason or "no answer").lower().replace("_", " ")
        return f"{what}: TLS failed ({why}); does the port speak HTTPS?"
    except OSError as error:
        known = error.errno is not None and error.errno > 0
        return (
            f"{what}: {os.strerror(error.errno or 0).lower() if known else str(error) or _CLOSED}"
        )
    except (EOFError, ValueError, asyncio.LimitOverrunError):
        return f"{what}: no HTTP answer"
    return None if 200 <= status < 400 else f"{what}: status {status}"


async def probe_container(check: Check, address: str, container: Bridge) -> str | None:
    """Probe a container at its own address, and say why if it refuses."""
    miss = await probe_port(check, address, container.ports)
    if miss and miss.endswith(_REFUSED):
        port = container.ports[check.port or next(iter(container.ports))]
        if (found := _listeners(container.pid, port)) and (why := _why_unreachable(found, port)):
            return miss.removesuffix(_REFUSED) + why
    return miss


async def _connect(
    check: Check, address: str, port: int
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    if not check.tls:
        return await asyncio.open_connection(address, port)
    name = check.server_name or address
    return await asyncio.open_connection(address, port, ssl=_unverified(), server_hostname=name)


@cache
def _unverified() -> ssl.SSLContext:
    """A check connects to the task's own address, which no certificate names."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _request(path: str, given: Mapping[str, str], address: str, port: int) -> bytes:
    host = f"[{address}]" if ":" in address else address
    defaults = {"Host": f"{host}:{port}", "User-Agent": "covey-check", "Accept": "*/*"}
    headers = (*defaults.items(), *given.items(), ("Connection", "close"))
    lines = {name.lower(): f"{name}: {value}\r\n" for name, value in headers}
    target = quote(path, safe=string.punctuation)
    return f"GET {target} HTTP/1.1\r\n{''.join(lines.values())}\r\n".encode()


async def _status(reader: asyncio.StreamReader) -> int:
    while line := _STATUS_LINE.match(await reader.readuntil()):
        if int(line[1]) >= 200:
            return int(line[1])
        while (await reader.readuntil()).strip():  # The headers of an interim answer.
            pass
    raise ValueError


async def _skip_body(reader: asyncio.StreamReader) -> None:
    """Read some of the body: closing on a server that is writing fills its log with resets."""
    try:
        await asyncio.wait_for(reader.readexactly(_LARGEST_BODY), _BODY_WAIT)
    except (EOFError, OSError):
        return


async def probe_behind_proxy(
    reader: asyncio.StreamReader, pid: int | None, port: int, timeout: float
) -> str | None:
    """Return why an accepted connection did not reach `port` in the container, if it did not.

    The Engine's proxy accepts on a published port whether or not anything listens behind it.
    """
    addresses = _listeners(pid, port)
    if addresses is None:
        # The proxy closes when it is refused, and few servers close without sending anything.
        with suppress(TimeoutError):
            if not await asyncio.wait_for(reader.read(1), timeout):
                return _CLOSED
        return None
    return _why_unreachable(addresses, port)


def _why_unreachable(addresses: list[str], port: int) -> str | None:
    if not addresses:
        return f"nothing listens on port {port} in the container"
    if all(map(_is_loopback, addresses)):
        return f"the container listens on port {port} only on loopback; listen on 0.0.0.0"
    return None


def _listeners(pid: int | None, port: int) -> list[str] | None:
    """Return the listeners' addresses in the kernel's hex. None if the container is unseen."""
    process = Path(f"/proc/{pid}")
    try:
        # The pid is the Engine's, and means another process where that has its own namespace.
        if f" {CONTAINER_TASK_DIR} ".encode() not in (process / "mountinfo").read_bytes():
            return None
        tables = (process / "net/tcp").read_text()
    except OSError:
        return None
    with suppress(OSError):
        tables += (process / "net/tcp6").read_text()
    suffix = f":{port:04X}"
    rows = (row.split() for row in tables.splitlines() if suffix in row)
    listening = (row[1] for row in rows if row[3] == _LISTENING)
    return [local.removesuffix(suffix) for local in listening if local.endswith(suffix)]


def _is_loopback(address: str) -> bool:
    four = address.removeprefix(_MAPPED_4)
    return four.endswith("7F") if len(four) == 8 else address == _LOOPBACK_6
