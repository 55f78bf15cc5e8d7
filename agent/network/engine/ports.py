"""Serves published ports, and ports that have become public while their container runs."""

import asyncio
import errno
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

from covey.agent.drivers.shared.files import try_lock
from covey.agent.network.base import Attachment
from covey.agent.network.proxy import Forwarder, Listener, Target
from covey.agent.network.table import Table
from covey.agent.node.ports import is_own_address, source_address
from covey.common.background import cancel
from covey.schemas.objects.network import Backend

_RETRY = 0.25


class NodePorts:
    def __init__(self, address: str, lock: Path, on_faults: Callable[[list[str]], None]) -> None:
        self._address, self._lock_path, self._on_faults = address, lock, on_faults
        self._forwarder = Forwarder()
        self._lock: IO[str] | None = None
        self._published: dict[Listener, list[Target]] = {}
        self._exposed: dict[Listener, list[Target]] = {}
        self._binding = asyncio.Lock()
        self._retrying: asyncio.Task[None] | None = None

    async def apply(self, table: Table, attachments: Mapping[str, Attachment]) -> None:
        if not is_own_address(self._address):
            # A host name, or an address behind NAT: connections come in where the route leads out.
            with suppress(OSError):
                self._address = await asyncio.to_thread(source_address, self._address)
        self._published, self._exposed = {}, {}
        for key, record in table.services.items():
            for port in record.published:
                number, _, protocol = port.partition("/")
                listener = Listener(self._address, int(number), protocol)
                self._published[listener] = [
                    (member.address, member.published[port])
                    for member in table.members_of(key).values()
                    if member.ready
                    and member.backend == Backend.ENGINE
                    and port in member.published
                ]
        for task in attachments.values():
            for port in task.ports:
                if port.via:
                    listener = Listener(port.address, port.host, port.protocol)
                    self._exposed[listener] = [(port.via, port.host)]
        if not await self._bind() and (self._retrying is None or self._retrying.done()):
            self._retrying = asyncio.create_task(self._retry())

    async def close(self) -> None:
        if self._retrying:
            await cancel(self._retrying)
        await self._forwarder.close()
        if self._lock:
            self._lock.close()
            self._lock = None

    async def _retry(self) -> None:
        while not await self._bind():  # noqa: ASYNC110
            await asyncio.sleep(_RETRY)

    async def _bind(self) -> bool:
        """Return whether this agent now serves every port."""
        async with self._binding:
            serves = not self._published or self._take_turn()
            routes = self._exposed | (self._published if serves else {})
            # A task that has the published number as its own port must not be forwarded to itself.
            routes = {at: to for at, to in routes.items() if (at.address, at.port) not in to}
            failed = await self._forwarder.update(routes)
            self._on_faults([_fault(at, error) for at, error in failed.items()])
            return serves and not failed

    def _take_turn(self) -> bool:
        """Of the agents that share an address, the one with the lock serves until it ends."""
        try:
            self._lock = self._lock or self._lock_path.open("a")
        except OSError:
            return True
        return try_lock(self._lock)


def _fault(listener: Listener, error: OSError) -> str:
    """It names no service, since a token of any namespace may read it."""
    if error.errno == errno.EADDRINUSE:
        why = "another program holds it. Stop that program, or publish another port."
    elif error.errno == errno.EACCES:
        why = (
            "only root may listen on so low a port. Publish one from 1024 up, or run "
            f"`sudo sysctl net.ipv4.ip_unprivileged_port_start={listener.port}`."
        )
    else:
        why = f"{error.strerror}. Give the agent an --address that this machine has."
    port = f"{listener.port}/{listener.protocol}"
    return f"Port {port} is not open on {listener.address}: {why}"
