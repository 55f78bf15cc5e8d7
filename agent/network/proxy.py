"""A TCP and UDP forwarder, for ports that the kernel cannot be told to forward."""

import asyncio
import itertools
import socket
import struct
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from covey.common.background import cancel

Target = tuple[str, int]
"""A host and a port."""

_CHUNK = 64 * 1024
_CONNECT_SECONDS = 2.0
_ACCEPT_RETRY = 0.1
_FLOW_IDLE_SECONDS = 180.0
_MAX_FLOWS = 1024


class Listener(NamedTuple):
    address: str
    """An IP address."""
    port: int
    protocol: str


class Forwarder:
    """Spreads each listener's connections over its targets, in turn."""

    def __init__(self) -> None:
        self._ports: dict[Listener, _Port] = {}
        self._connections: set[asyncio.Task[None]] = set()

    async def update(self, routes: Mapping[Listener, Sequence[Target]]) -> dict[Listener, OSError]:
        """Listen on exactly these, and return those that cannot be bound. Call again to retry.

        Open TCP connections are left alone. A listener with no target resets new ones.
        """
        await cancel(*(self._ports.pop(gone).serving for gone in self._ports.keys() - routes))
        failed: dict[Listener, OSError] = {}
        for listener, targets in routes.items():
            try:
                if listener not in self._ports:
                    self._ports[listener] = _Port(listener, self._connections)
                self._ports[listener].targets = targets
            except OSError as error:
                failed[listener] = error
        await asyncio.sleep(0)  # A task that is cancelled before it starts closes nothing.
        return failed

    async def close(self) -> None:
        await self.update({})
        await cancel(*self._connections)


@dataclass(slots=True)
class _Flow:
    """One UDP client's socket to its target."""

    target: Target
    upstream: socket.socket
    used: float = 0.0


class _Port:
    def __init__(self, listener: Listener, connections: set[asyncio.Task[None]]) -> None:
        self.targets: Sequence[Target] = ()
        self._socket, self._connections = _listen(listener), connections
        self._loop, self._turns = asyncio.get_running_loop(), itertools.count()
        self._flows: dict[Any, _Flow] = {}
        """By client, least recently heard first."""
        self.serving = asyncio.create_task(self._serve(listener.protocol))

    async def _serve(self, protocol: str) -> None:
        with self._socket:
            try:
                await (self._accept() if protocol == "tcp" else self._receive())
            finally:
                for client in list(self._flows):
                    self._end_flow(client)

    def _in_turn(self) -> list[Target]:
        first = next(self._turns) % (len(self.targets) or 1)
        return [*self.targets[first:], *self.targets[:first]]

    async def _accept(self) -> None:
        while True:
            try:
                client, _ = await self._loop.sock_accept(self._socket)
            except OSError:  # Such as too many open files.
                await asyncio.sleep(_ACCEPT_RETRY)
                continue
            connection = asyncio.create_task(_forward(client, self._in_turn()))
            self._connections.add(connection)
            connection.add_done_callback(self._connections.discard)
            await asyncio.sleep(0)

    async def _receive(self) -> None:
        while True:
            await asyncio.sleep(0)  # A flood must not keep the event loop to itself.
            with suppress(OSError):
                data, client = await self._loop.sock_recvfrom(self._socket, _CHUNK)
                if client in self._flows and self._flows[client].target not in self.targets:
                    self._end_flow(client)
                if self.targets:
                    flow = self._flows.pop(client, None) or await self._start_flow(client)
                    self._flows[client], flow.used = flow, time.monotonic()
                    flow.upstream.send(data)

    async def _start_flow(self, client: Any) -> _Flow:
        for other, flow in list(self._flows.items()):
            if len(self._flows) < _MAX_FLOWS and time.monotonic() - flow.used < _FLOW_IDLE_SECONDS:
                break
            self._end_flow(other)
        target = self._in_turn()[0]
        flow = _Flow(target, await _connect(target, socket.SOCK_DGRAM))
        self._loop.add_reader(flow.upstream, self._reply, flow, client)
        return flow

    def _reply(self, flow: _Flow, client: Any) -> None:
        with suppress(OSError):
            self._socket.sendto(flow.upstream.recv(_CHUNK), client)
            flow.used = time.monotonic()

    def _end_flow(self, client: Any) -> None:
        with self._flows.pop(client).upstream as upstream:
            self._loop.remove_reader(upstream)


def _socket(host: str, kind: socket.SocketKind) -> socket.socket:
    made = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, kind)
    made.setblocking(False)
    return made


def _listen(listener: Listener) -> socket.socket:
    tcp = listener.protocol == "tcp"
    bound = _socket(listener.address, socket.SOCK_STREAM if tcp else socket.SOCK_DGRAM)
    try:
        if bound.family == socket.AF_INET6:
            bound.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, tcp)
        bound.bind((listener.address, listener.port))
        if tcp:
            bound.listen(socket.SOMAXCONN)
    except OSError:
        bound.close()
        raise
    return bound


async def _connect(target: Target, kind: socket.SocketKind) -> socket.socket:
    upstream = _socket(target[0], kind)
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            await asyncio.get_running_loop().sock_connect(upstream, target)
    except BaseException:
        upstream.close()
        raise
    return upstream


async def _forward(client: socket.socket, targets: Sequence[Target]) -> None:
    """Join the client to the first target that accepts."""
    with client:
        for target in targets:
            try:
                upstream = await _connect(target, socket.SOCK_STREAM)
            except OSError:
                continue
            with upstream:
                await _relay(client, upstream)
            return
        _reset_on_close(client)


async def _relay(client: socket.socket, upstream: socket.socket) -> None:
    """A failure of one side resets the other, so that a cut stream never looks complete."""
    sending = asyncio.create_task(_copy(client, upstream))
    answering = asyncio.create_task(_copy(upstream, client))
    try:
        for copied in asyncio.as_completed([sending, answering]):
            await copied
    except OSError:
        _reset_on_close(client, upstream)
    finally:
        await cancel(sending, answering)


async def _copy(source: socket.socket, sink: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sink.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    while data := await loop.sock_recv(source, _CHUNK):
        try:
            await loop.sock_sendall(sink, data)
        except OSError:
            # The sink may have answered before it hung up. The other direction delivers that.
            return
        await asyncio.sleep(0)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _reset_on_close(*sockets: socket.socket) -> None:
    for each in sockets:
        with suppress(OSError):
            each.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
