"""The real client and the agent's side, with a command and a network that the test controls."""

import asyncio
import random
from contextlib import asynccontextmanager

import pytest

from covey.agent.drivers.base import Output, Size
from covey.agent.exec.registry import MOST_AT_ONCE, Executions
from covey.client import Conflict, Unavailable
from covey.client import exec as client_side
from covey.client.calls.tasks import TaskCalls
from covey.common.background import cancel
from covey.schemas import CoveyError
from covey.schemas.api.exec import (
    PAGE_BYTES,
    ExecCommand,
    ExecEnd,
    ExecInput,
    ExecQuery,
    ExecRead,
    ExecRefusal,
    TerminalSize,
)
from covey.schemas.base import adapter, from_json, to_json
from covey.schemas.protocol import Answer, LogPage, LogQuery, NodeRequest
from tests.support.waiting import until


class Cat:
    """Repeats its input, on each stream in turn, and exits with 7."""

    def __init__(self):
        self.pending = asyncio.Queue(1)
        self.produced, self.sizes, self.closed = 0, [], False

    async def read(self):
        data = await self.pending.get()
        if data is None:
            return 7
        self.produced += len(data)
        return Output("stdout" if self.produced % 2 else "stderr", data)

    async def write(self, data):
        await self.pending.put(data)

    async def end_input(self):
        await self.pending.put(None)

    async def resize(self, size):
        self.sizes.append(size)

    async def close(self):
        self.closed = True


class Node(TaskCalls):
    """A workload, and a client whose messages to it are lost, repeated and overtaken."""

    def __init__(self, faults=0.0, **options):
        self.executions = Executions(self, **options)
        self.commands, self.late = [], []
        self._transport, self._faults, self._random = self, faults, random.Random(1)

    async def attach(self, uid, sidecar, command, terminal):
        if command == ("absent",):
            raise CoveyError("there is no absent")
        self.commands.append(Cat())
        return self.commands[-1]

    async def ask(self, step, id="", task="task"):
        return await self.executions.answer(ExecQuery(task=task, id=id, step=step))

    async def request(self, shape, method, path, *, query=None, body=None, held=0):
        id = path.partition("/exec/")[2].partition("/")[0]
        if not id:
            return await self.ask(adapter(ExecCommand).validate_python(body))
        if method == "DELETE":
            return await self.ask(ExecEnd(), id)
        if method == "GET":
            step = ExecRead(**{"offset": 0, "wait": 5} | query)
        else:
            step = adapter(ExecInput).validate_python(body or {})
        self._perhaps_lose()
        self.late.append(asyncio.create_task(self._repeat(step, id)))
        answer = await self.ask(step, id)
        self._perhaps_lose()
        if isinstance(answer, ExecRefusal):
            raise Conflict(answer.refused, 409)
        return answer

    async def _repeat(self, step, id):
        if self._random.random() < self._faults:
            await asyncio.sleep(self._random.random() / 50)
            await self.ask(step, id)

    def _perhaps_lose(self):
        if self._random.random() < self._faults:
            raise Unavailable("lost")


@asynccontextmanager
async def running(**options):
    node = Node(**options)
    try:
        yield node
    finally:
        await node.executions.close()
        await cancel(*node.late)


async def send(execution, data, size):
    for start in range(0, len(data), size):
        assert await execution.write(data[start : start + size])
    await execution.end_input()


async def test_bytes_arrive_once_and_in_order_whatever_is_lost_or_repeated(monkeypatch):
    monkeypatch.setattr(client_side, "_RETRY_SECONDS", 0)
    data = random.Random(2).randbytes(4_000_000)
    async with running(faults=0.3) as node, node.exec("task", ["cat"]) as execution:
        sending = asyncio.create_task(send(execution, data, 300_001))
        received = b"".join([piece.data async for piece in execution.output()])
        await sending
    assert (received == data, execution.exit_code, len(node.commands)) == (True, 7, 1)


async def test_unread_output_holds_up_the_command_and_then_the_input():
    async with running() as node, node.exec("task", ["cat"]) as execution:
        sending = asyncio.create_task(send(execution, bytes(20 * PAGE_BYTES), PAGE_BYTES))
        [command] = node.commands
        await until(lambda: command.produced >= 2 * PAGE_BYTES and command.pending.full())
        assert command.produced <= 4 * PAGE_BYTES
        assert not sending.done()
        assert sum([len(piece.data) async for piece in execution.output()]) == 20 * PAGE_BYTES
        await sending


async def test_a_command_ends_with_the_block():
    async with running() as node:
        async with node.exec("task", ["cat"]):
            assert not node.commands[0].closed
        await until(lambda: node.commands[0].closed)


async def test_a_command_whose_client_has_gone_is_ended():
    async with running(abandoned_after=0.05) as node:
        id = (await node.ask(ExecCommand(command=("cat",)))).id
        await node.ask(ExecInput(), id)
        await until(lambda: node.commands and node.commands[0].closed)

        async def is_forgotten():
            return isinstance(await node.ask(ExecInput(), id), ExecRefusal)

        await until(is_forgotten)


async def test_only_its_id_and_its_task_start_a_command_and_only_once():
    async with running() as node:
        spare, id = [(await node.ask(ExecCommand(command=("cat",)))).id for _ in range(2)]
        read = ExecRead(offset=0, wait=30)
        assert (await node.ask(read, spare, task="another")).unknown
        assert (await node.ask(read, id)).started
        await node.ask(ExecEnd(), id)
        assert (await node.ask(read, id)).unknown
    assert [command.closed for command in node.commands] == [True]


async def test_a_late_resize_does_not_undo_a_newer_one():
    async with running() as node:
        id = (await node.ask(ExecCommand(command=("cat",)))).id
        for number in (2, 1):
            size = TerminalSize(rows=number, columns=80)
            await node.ask(ExecInput(terminal=size, resizes=number), id)
        assert await until(lambda: node.commands and node.commands[0].sizes) == [Size(2, 80)]


async def test_what_cannot_be_done_is_explained():
    async with running() as node:
        with pytest.raises(Conflict, match="there is no absent"):
            async with node.exec("task", ["absent"]):
                pass
        answers = [await node.ask(ExecCommand(command=("cat",))) for _ in range(MOST_AT_ONCE + 1)]
        assert "already runs" in answers[-1].refused
        id = answers[0].id
        assert "at offset 0" in (await node.ask(ExecInput(offset=5), id)).refused
        assert "not 5" in (await node.ask(ExecRead(offset=5, wait=0), id)).refused


def test_logs_and_commands_are_told_apart_on_the_wire():
    for query in (LogQuery(uid="u"), ExecQuery(task="u", step=ExecEnd())):
        request = NodeRequest(session="s", request="r", query=query)
        assert from_json(NodeRequest, to_json(request)) == request
    for page in (LogPage(), LogPage(error="no"), ExecRefusal(refused="no")):
        reply = Answer(session="s", request="r", page=page)
        assert from_json(Answer, to_json(reply)) == reply
