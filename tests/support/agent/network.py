"""A real network manager on back ends that only record, so that the machine is never changed."""

import asyncio
import itertools
from dataclasses import dataclass, field

from covey.agent.drivers.docker.engine.finder import EngineFinder
from covey.agent.network.backends import Backends
from covey.agent.network.base import NetworkSetup
from covey.agent.network.manager import NetworkManager
from covey.schemas.network import Peer, ServiceRecord, TableChange
from covey.schemas.objects.network import Backend, NetworkConfig, NodeNetwork

SUBNET = "10.200.1.0/24"
WEB = ServiceRecord(address="10.204.0.1", allow_from=("default/*",))


def table(subnet=SUBNET, **entries):
    peers = {"node-1": Peer(address="192.0.2.1", subnet=subnet, public_key="k")} if subnet else {}
    usual = {"config": NetworkConfig(), "peers": peers, "services": {"default/web": WEB}}
    return TableChange(**usual | entries, whole=True)


class RecordingBackend:
    """A call raises what `errors` has under its name, and waits while `held` has that name."""

    def __init__(self, kind, directory):
        self.kind, self.directory = kind, directory
        self.calls, self.errors, self.held = [], {}, set()
        self.services, self.attachments, self.changes = {}, {}, []

    async def _call(self, name):
        self.calls.append(name)
        while name in self.held:
            await asyncio.sleep(0.005)
        if name in self.errors:
            raise self.errors[name]

    async def open(self, changed):
        await self._call("open")

    async def run(self):
        await asyncio.Future()

    def status(self):
        return NodeNetwork(backend=self.kind)

    async def apply(self, table, attachments, changed):
        services = dict(table.services)
        await self._call("apply")
        self.services, self.attachments = services, dict(attachments)
        self.changes.append(changed)

    async def prepare(self, attachment):
        await self._call("prepare")
        file = self.directory / f"resolv-{attachment.uid}"
        file.write_text(f"search {attachment.namespace}.covey\n")
        file.chmod(0o644)
        network = "bridge" if self.kind is Backend.ENGINE else None
        return NetworkSetup(files={"/etc/resolv.conf": file}, engine_network=network)

    async def connect(self, attachment, container, pid):
        await self._call("connect")

    async def leave(self):
        await self._call("leave")


@dataclass(frozen=True, kw_only=True)
class _RecordingBackends(Backends):
    made: dict = field(default_factory=dict)

    def make(self, backend):
        return self.made[backend]


class Network:
    """Its back ends outlive a manager, as the kernel's state outlives an agent."""

    def __init__(self, directory):
        self.directory = directory
        (directory / "network").mkdir(parents=True, exist_ok=True)
        self.mesh, self.engine = (RecordingBackend(kind, directory / "network") for kind in Backend)

    def new_manager(self, mode="auto"):
        backends = _RecordingBackends(
            directory=self.directory,
            node="node-1",
            address="127.0.0.1",
            cluster=lambda: "cluster",
            engine=EngineFinder(self.directory, "off"),
            made={Backend.MESH: self.mesh, Backend.ENGINE: self.engine},
        )
        self.manager, self._numbers = NetworkManager(backends, mode), itertools.count(1)
        return self.manager

    def send(self, change):
        self.manager.take(change, number := next(self._numbers))
        return number
