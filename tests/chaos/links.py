"""Loopback proxies that can be cut, all on one thread."""

import asyncio
import threading
from contextlib import suppress

from covey.cli.dev.ports import LOOPBACK


class Links:
    def __init__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._links = []

    def open(self, port, to):
        self._links.append(link := Link(self._call, port, to))
        return link

    def close(self):
        self._call(self._end())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _end(self):
        for link in self._links:
            link.listener.close()
            await link.become("sever")
        if others := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(others, timeout=10)

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()


class Link:
    def __init__(self, call, port, to):
        self.port = port
        self._call, self._to = call, to
        self._state, self._flowing, self._writers = "open", asyncio.Event(), set()
        self._flowing.set()
        self.listener = call(asyncio.start_server(self._serve, LOOPBACK, port))

    def set(self, state):
        """`open`, `stall` or `sever`."""
        self._call(self.become(state))

    async def become(self, state):
        self._state = state
        (self._flowing.clear if state == "stall" else self._flowing.set)()
        if state == "sever":
            for writer in self._writers:
                writer.transport.abort()

    async def _serve(self, reader, writer):
        ends = {writer}
        try:
            with suppress(OSError):
                await self._flowing.wait()
                far_reader, far_writer = await asyncio.open_connection(LOOPBACK, self._to)
                ends.add(far_writer)
                if self._state != "sever":
                    self._writers |= ends
                    await asyncio.gather(
                        self._carry(reader, far_writer), self._carry(far_reader, writer)
                    )
        finally:
            self._writers -= ends
            for end in ends:
                end.close()

    async def _carry(self, reader, writer):
        """As over TCP, what was sent during a stall arrives late, even if its sender gave up."""
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                await self._flowing.wait()
                writer.write(data)
                await writer.drain()
        await self._flowing.wait()
        writer.close()
