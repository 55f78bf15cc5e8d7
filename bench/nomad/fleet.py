"""Simulated Nomad clients: the real RPC calls, with tasks that start at once."""

import asyncio
import resource
import sys
import uuid
from typing import Any

import msgpack

from bench.fleet import RACKS
from bench.isolation import require_loopback_only
from bench.nomad.agents import LOOPBACK, RPC_PORT, Json

_NOMAD_RPC = b"\x01"
_JOINS_AT_ONCE = 32


class Connection:
    """It carries one call at a time."""

    def __init__(self) -> None:
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._answers = msgpack.Unpacker(raw=True, strict_map_key=False, read_size=16 * 1024)

    async def call(self, method: str, token: str, **body: Any) -> dict[bytes, Any]:
        if self._streams is None:
            self._streams = await asyncio.open_connection(LOOPBACK, RPC_PORT)
            self._streams[1].write(_NOMAD_RPC)
        head = msgpack.packb({"ServiceMethod": method, "Seq": 0})
        self._streams[1].write(
            head + msgpack.packb(body | {"Region": "global", "AuthToken": token})
        )
        error, answer = (await self._next())[b"Error"], await self._next()
        if error:
            raise RuntimeError(f"{method}: {error.decode()}")
        return answer

    async def _next(self) -> Any:
        while True:
            for value in self._answers:
                return value
            if not (data := await self._streams[0].read(2**18)):
                raise ConnectionError("Nomad closed the connection")
            self._answers.feed(data)


class SimulatedClient:
    def __init__(self, number: int) -> None:
        self._number, self._id, self._secret = number, str(uuid.uuid4()), str(uuid.uuid4())
        self._beats, self._work = Connection(), Connection()

    async def run(self, turns: asyncio.Semaphore) -> None:
        async with turns:
            await self._beats.call("Node.Register", "", Node=self._node())
        await asyncio.gather(self._beat(), self._run_tasks())

    async def _beat(self) -> None:
        while True:
            answer = await self._beats.call(
                "Node.UpdateStatus", self._secret, NodeID=self._id, Status="ready"
            )
            await asyncio.sleep(answer[b"HeartbeatTTL"] / 1e9)

    async def _run_tasks(self) -> None:
        call, secret = self._work.call, self._secret
        known: set[bytes] = set()
        index = 0
        while True:
            answer = await call(
                "Node.GetClientAllocs",
                secret,
                NodeID=self._id,
                SecretID=secret,
                MinQueryIndex=index,
            )
            index = max(answer[b"Index"], 1)
            if new := [each.decode() for each in answer[b"Allocs"] or () if each not in known]:
                known.update(answer[b"Allocs"])
                await call("Alloc.GetAllocs", secret, AllocIDs=new)
                await call("Node.UpdateAlloc", secret, Alloc=list(map(self._running, new)))

    def _running(self, allocation: str) -> Json:
        return {
            "ID": allocation,
            "NodeID": self._id,
            "ClientStatus": "running",
            "TaskStates": {"main": {"State": "running"}},
        }

    def _node(self) -> Json:
        # The capacity of Covey's simulated nodes, in few cores, since each costs Nomad's scheduler.
        cores = [{"ID": n, "Grade": True, "BaseSpeed": 16_000} for n in range(4)]
        address = {"Family": "ipv4", "Alias": "default", "Address": LOOPBACK}
        network = {"Mode": "host", "Device": "lo"}
        return {
            "ID": self._id,
            "SecretID": self._secret,
            "Name": f"sim-{self._number}",
            "Datacenter": "dc1",
            "NodePool": "default",
            "Status": "initializing",
            "Attributes": {"kernel.name": "linux", "driver.raw_exec": "1"},
            "Meta": {"rack": str(self._number % RACKS)},
            "Drivers": {"raw_exec": {"Detected": True, "Healthy": True}},
            "ReservedResources": {},
            "NodeResources": {
                "Processors": {"Topology": {"Nodes": [0], "Distances": [[10]], "Cores": cores}},
                "Memory": {"MemoryMB": 256 * 1024},
                "Disk": {"DiskMB": 1024 * 1024},
                "Networks": [network | {"CIDR": f"{LOOPBACK}/32", "IP": LOOPBACK, "MBits": 1000}],
                "NodeNetworks": [network | {"Speed": 1000, "Addresses": [address]}],
            },
        }


async def run_fleet(size: int) -> None:
    turns = asyncio.Semaphore(_JOINS_AT_ONCE)
    await asyncio.gather(*(SimulatedClient(number).run(turns) for number in range(size)))


if __name__ == "__main__":
    require_loopback_only()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    asyncio.run(run_fleet(int(sys.argv[1])))
