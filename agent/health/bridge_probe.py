"""A TCP check of a published port. The Engine's proxy accepts whether or not anything listens."""

import asyncio
from contextlib import suppress
from pathlib import Path

from covey.agent.drivers.base import CONTAINER_TASK_DIR

_LISTENING = "0A"
_LOOPBACK_6 = "00000000000000000000000001000000"
_MAPPED_4 = "0000000000000000FFFF0000"


async def probe_behind_proxy(
    reader: asyncio.StreamReader, pid: int | None, port: int, patience: float
) -> str | None:
    """Why a connection that was accepted did not reach `port` in the container, if it did not."""
    addresses = _listeners(pid, port)
    if addresses is None:
        # The proxy hangs up when it is refused, and few servers do so without a word.
        with suppress(TimeoutError):
            if not await asyncio.wait_for(reader.read(1), patience):
                return "connection closed at once"
        return None
    if not addresses:
        return f"nothing listens on port {port} in the container"
    if all(map(_is_loopback, addresses)):
        return f"the container listens on port {port} only on loopback; listen on 0.0.0.0"
    return None


def _listeners(pid: int | None, port: int) -> list[str] | None:
    """Their addresses, in the kernel's hex. None if the container cannot be seen from here."""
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
