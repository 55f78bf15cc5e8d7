"""The network of simulated agents: each takes the table and acknowledges it, and applies nothing.

Real nodes have their own processors. So these share one decoding of each difference, though each
receives and decrypts its own copy.
"""

import base64
import os
import time
from functools import cache
from ipaddress import IPv4Network

from covey.agent.session import network
from covey.schemas import CoveyError
from covey.schemas.api.network import NetworkQuery, NodeCheck
from covey.schemas.network import TableChange, unpack
from covey.schemas.objects.network import Backend, NodeNetwork, TaskNetwork

_PROCESS = TaskNetwork(backend=Backend.MESH)


class Mesh:
    """It prints the time at which every node has that many ready tasks in its table."""

    def __init__(self, nodes: int, tasks: int) -> None:
        network.unpack = cache(unpack)
        self._nodes, self._tasks = nodes, tasks
        self._complete: set[str] = set()
        self._outcomes: dict[tuple[frozenset[str], int], frozenset[str]] = {}

    def ready_after(self, node: str, ready: frozenset[str], change: TableChange) -> frozenset[str]:
        key = ready, id(change)  # The cache keeps each change alive.
        if key not in self._outcomes:
            kept = frozenset[str]() if change.whole else ready.difference(change.members)
            added = (name for name, member in change.members.items() if member and member.ready)
            self._outcomes[key] = kept.union(added)
        if len(ready) < self._tasks <= len(self._outcomes[key]):
            self._complete.add(node)
            if len(self._complete) == self._nodes:
                print(time.monotonic(), flush=True)
        return self._outcomes[key]


class SimulatedNetwork:
    def __init__(self, node: str, mesh: Mesh) -> None:
        self._node, self._mesh = node, mesh
        self._key = base64.b64encode(os.urandom(32)).decode()
        self._ready = frozenset[str]()
        self._containers: dict[str, TaskNetwork] = {}
        self.applied = 0
        self._use(None)

    def status(self) -> NodeNetwork:
        return self._status

    def join(self, uid: str, container: bool) -> TaskNetwork:
        if container and uid not in self._containers:
            address = IPv4Network(self._status.subnet)[len(self._containers) + 2]
            self._containers[uid] = TaskNetwork(backend=Backend.MESH, address=str(address))
        return self._containers.get(uid, _PROCESS)

    def take(self, change: TableChange, number: int) -> None:
        if own := change.peers.get(self._node):
            self._use(own.subnet)
        self._ready = self._mesh.ready_after(self._node, self._ready, change)
        self.applied = number

    def settle(self, number: int) -> None:
        """No address is ever reused."""

    def renew_key(self) -> None:
        pass

    async def check(self, query: NetworkQuery) -> NodeCheck:
        raise CoveyError("a simulated node carries no traffic")

    def _use(self, subnet: str | None) -> None:
        self._status = NodeNetwork(
            backend=Backend.MESH, public_key=self._key, subnet=subnet, mtu=1370, wireguard="kernel"
        )
