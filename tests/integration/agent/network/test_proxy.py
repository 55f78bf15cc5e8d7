"""The forwarder, on real sockets."""

import asyncio
import errno
import os
import socket
import struct
from contextlib import AsyncExitStack, closing

import pytest

from covey.agent.network.proxy import Forwarder, Listener

HERE = "127.0.0.1"


@pytest.fixture
async def forwarder():
    forwarder = Forwarder()
    yield forwarder
    await forwarder.close()


@pytest.fixture
async def serve():
    """Starts a TCP server that answers with its name and all that it was sent."""
    async with AsyncExitStack() as servers:

        async def start(name=b"", handle=None):
            async def echo(reader, writer):
                with closing(writer):
                    writer.write(name + await reader.read())
                    await writer.drain()

            server = await asyncio.start_server(handle or echo, HERE, 0)
            servers.callback(server.close)
            return server.sockets[0].getsockname()

        yield start


def free_udp_port():
    """`free_port` keeps its numbers by holding their UDP ports."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind((HERE, 0))
        return probe.getsockname()[1]


async def ask(port, data=b""):
    reader, writer = await asyncio.open_connection(HERE, port)
    with closing(writer):
        writer.write(data)
        writer.write_eof()
        return await reader.read()


async def test_connections_are_spread_and_pass_over_a_target_that_refuses(
    forwarder, serve, free_port
):
    port, targets = free_port(), [await serve(b"a"), (HERE, free_port()), await serve(b"b")]
    assert await forwarder.update({Listener(HERE, port, "tcp"): targets}) == {}
    assert {await ask(port) for _ in range(6)} == {b"a", b"b"}
    data = os.urandom(3_000_000)
    assert (await ask(port, data))[1:] == data


async def test_an_open_connection_outlives_its_route(forwarder, serve, free_port):
    at = Listener(HERE, free_port(), "tcp")
    await forwarder.update({at: [await serve()]})
    reader, writer = await asyncio.open_connection(HERE, at.port)
    await ask(at.port)  # The first has been accepted by now.
    await forwarder.update({at: []})
    with pytest.raises(OSError):
        await ask(at.port)
    await forwarder.update({})
    with pytest.raises(ConnectionRefusedError):
        await ask(at.port)
    with closing(writer):
        writer.write(b"still here")
        writer.write_eof()
        assert await reader.read() == b"still here"


async def test_a_reset_is_passed_on(forwarder, serve, free_port):
    async def crash(reader, writer):
        await reader.read(1)
        linger = struct.pack("ii", 1, 0)
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        writer.transport.abort()

    at = Listener(HERE, free_port(), "tcp")
    await forwarder.update({at: [await serve(handle=crash)]})
    with pytest.raises(ConnectionResetError):
        await ask(at.port, b"x")


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
async def test_a_port_that_is_held_is_bound_once_it_is_free(forwarder, free_port, protocol):
    port = free_port() if protocol == "tcp" else free_udp_port()
    routes, holder = {Listener(HERE, port, protocol): []}, Forwarder()
    await holder.update(routes)
    assert [error.errno for error in (await forwarder.update(routes)).values()] == [
        errno.EADDRINUSE
    ]
    await holder.close()
    assert await forwarder.update(routes) == {}


async def test_a_udp_flow_keeps_its_target_until_that_goes(forwarder):
    loop, at = asyncio.get_running_loop(), Listener(HERE, free_udp_port(), "udp")

    class Answer(asyncio.DatagramProtocol):
        def connection_made(self, transport):
            self.transport = transport

        def datagram_received(self, data, client):
            self.transport.sendto(b"%d" % self.transport.get_extra_info("sockname")[1], client)

    async def answering_port():
        await loop.sock_sendto(client, b"?", (HERE, at.port))
        return int(await asyncio.wait_for(loop.sock_recv(client, 100), 10))

    servers = [(await loop.create_datagram_endpoint(Answer, (HERE, 0)))[0] for _ in range(2)]
    targets = [each.get_extra_info("sockname") for each in servers]
    with socket.socket(type=socket.SOCK_DGRAM) as client, closing(servers[0]), closing(servers[1]):
        client.setblocking(False)
        await forwarder.update({at: targets})
        [first] = {await answering_port() for _ in range(4)}
        targets.remove((HERE, first))
        await forwarder.update({at: targets})
        assert await answering_port() == targets[0][1]
