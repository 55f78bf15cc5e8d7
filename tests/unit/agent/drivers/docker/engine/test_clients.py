"""Both clients of the Engine, against a socket that gives scripted answers."""

import asyncio
import json
import socket as sockets
from contextlib import asynccontextmanager, suppress

import pytest

from covey.agent.drivers.docker.engine.api import Refused, Unreachable
from covey.agent.drivers.docker.engine.client import Engine
from covey.agent.drivers.docker.engine.minimal_client import MinimalEngine

both_clients = pytest.mark.parametrize("client", [Engine, MinimalEngine])

OK = b"HTTP/1.1 200 OK\r\n\r\n"
UPGRADED = b"HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n"
MIB = 1024 * 1024


@asynccontextmanager
async def serving(directory, answer):
    """Yield the socket and the targets asked for. `answer` is bytes, or takes the connection."""
    targets = []

    async def serve(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        targets.append(head.split()[1].decode())
        with suppress(OSError):
            if targets[-1].startswith("/version"):
                writer.write(OK + b'{"ApiVersion": "1.41"}')
            elif isinstance(answer, bytes):
                writer.write(answer)
            else:
                await answer(reader, writer)
        writer.close()

    async with await asyncio.start_unix_server(serve, directory / "socket"):
        yield directory / "socket", targets


@both_clients
async def test_a_missing_socket_is_unreachable_and_says_why(client, short_path):
    with pytest.raises(Unreachable, match="does not answer: No such file or directory"):
        await client(short_path / "socket").call("GET", "/info")


@both_clients
@pytest.mark.parametrize("answer", [b"", b"SSH-2.0-OpenSSH\r\n\r\n", OK, OK + b'{"Id": "cut sho'])
async def test_no_whole_answer_is_unreachable(client, answer, short_path):
    async with serving(short_path, answer) as (socket, _):
        with pytest.raises(Unreachable):
            await client(socket).find("/containers/a/json")


@both_clients
@pytest.mark.parametrize(
    ("body", "message"),
    [(b'{"message": "in use\\n"}', "in use"), (b"plain", "plain"), (b"", "with status 409")],
)
async def test_an_error_status_is_a_refusal(client, body, message, short_path):
    async with serving(short_path, b"HTTP/1.1 409 Conflict\r\n\r\n" + body) as (socket, _):
        with pytest.raises(Refused, match=f"{message}$") as refusal:
            await client(socket).find("/containers/a/json")
    assert refusal.value.status == 409


@both_clients
async def test_a_name_reaches_the_engine_as_it_was_given(client, short_path):
    async with serving(short_path, b"HTTP/1.1 404 Not Found\r\n\r\n") as (socket, targets):
        assert await client(socket).find("/images/../a b?c/json") is None
    assert targets[-1] == "/v1.41/images/../a%20b%3Fc/json?"


@both_clients
async def test_the_callers_own_error_is_not_taken_for_the_engines(client, short_path):
    async with serving(short_path, OK) as (socket, _):
        with pytest.raises(PermissionError):
            async with client(socket).stream("GET", "/events"):
                raise PermissionError


async def test_a_stream_that_is_cut_is_unreachable_after_its_whole_messages(short_path):
    line = json.dumps({"Action": "die"}).encode() + b"\n"
    answer = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n" % (
        len(line),
        line,
    )
    async with (
        serving(short_path, answer) as (socket, _),
        Engine(socket).stream("GET", "/events") as events,
    ):
        assert await events.message() == {"Action": "die"}
        with pytest.raises(Unreachable):
            await events.message()


@pytest.mark.parametrize("head", [OK, UPGRADED], ids=["logs", "exec"])
async def test_unread_output_holds_the_engine_back(head, short_path):
    unsent = asyncio.Future()

    async def flood(_, writer):
        writer.write(head + bytes(16 * MIB))
        for _ in range(5000):  # Many more turns of the loop than reading it all would take.
            await asyncio.sleep(0)
        unsent.set_result(writer.transport.get_write_buffer_size())

    async with serving(short_path, flood) as (socket, _):
        headers = {"Connection": "Upgrade", "Upgrade": "tcp"}
        async with Engine(socket).stream("POST", "/exec/a/start", None, headers) as output:
            assert await unsent > 15 * MIB
            assert len(await output.read_all()) == 16 * MIB


async def test_the_end_of_a_command_releases_its_input_and_loses_no_output(short_path):
    finished = asyncio.Event()

    async def end_without_reading(_, writer):
        writer.write(UPGRADED + b"done")
        writer.write_eof()
        await finished.wait()

    async with (
        serving(short_path, end_without_reading) as (socket, _),
        Engine(socket).upgrade("/exec/a/start", {}) as connection,
    ):
        await connection.write(bytes(16 * MIB))
        assert await connection.read_all() == b"done"
        finished.set()


@both_clients
async def test_an_engine_that_accepts_no_more_connections_is_unreachable(client, short_path):
    with sockets.socket(sockets.AF_UNIX) as frozen, sockets.socket(sockets.AF_UNIX) as queued:
        frozen.bind(str(short_path / "socket"))
        frozen.listen(0)
        queued.connect(str(short_path / "socket"))
        with pytest.raises(Unreachable):
            await asyncio.wait_for(client(short_path / "socket").call("GET", "/version"), 10)


@both_clients
async def test_a_request_that_is_cancelled_as_its_answer_comes_hangs_up_quietly(client, short_path):
    loop, errors, hung_up = asyncio.get_running_loop(), [], asyncio.Event()
    loop.set_exception_handler(lambda _, context: errors.append(context))

    async def answer_late(reader, writer):
        for _ in range(100):  # Enough turns of the loop for the client to wait.
            await asyncio.sleep(0)
        writer.write(OK)
        loop.call_soon(request.cancel)
        with suppress(ConnectionError):
            await reader.read()
        hung_up.set()

    async with serving(short_path, answer_late) as (socket, _):
        request = asyncio.create_task(client(socket).call("POST", "/containers/a/wait"))
        await hung_up.wait()
        await asyncio.wait([request])
    assert request.cancelled()
    assert not errors


@both_clients
async def test_proxy_variables_redirect_nothing(client, short_path, monkeypatch):
    async def proxy(_, writer):
        writer.close()

    async with (
        await asyncio.start_server(proxy, "127.0.0.1") as server,
        serving(short_path, OK + b'{"Id": "a"}') as (socket, _),
    ):
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        assert await client(socket).find("/containers/a/json") == {"Id": "a"}


async def test_an_upload_that_is_refused_before_its_end_gives_the_reason(short_path):
    async def endless():
        while True:
            yield bytes(MIB)

    async with serving(
        short_path, b"HTTP/1.1 403 Forbidden\r\nContent-Length: 9\r\n\r\nread-only"
    ) as (socket, _):
        with pytest.raises(Refused, match="read-only"):
            await Engine(socket).upload("a", endless(), "/")
