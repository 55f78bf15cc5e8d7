"""Simulated agents: the real session, sealing and NATS subjects, with tasks that start at once."""

import asyncio
import os
import sys
from collections.abc import Sequence
from ipaddress import IPv4Network

from bench.fleet_network import Mesh, SimulatedNetwork
from covey.agent.drivers.base import Attached, Size
from covey.agent.node.identity import Identity
from covey.agent.session.connection import DispatcherClient
from covey.bus.crypto.sealing import new_private_key
from covey.bus.messaging.client import Messenger
from covey.common.background import first_to_end, run_until_signalled
from covey.common.telemetry import configure_logs
from covey.schemas import CoveyError, ServiceSpec, TaskState
from covey.schemas.manifest.capabilities import Feature
from covey.schemas.objects.node import Capacity
from covey.schemas.objects.secrets import SecretValues
from covey.schemas.protocol import Assignment, LogPage, LogQuery, NodeInfo, Report, RunReceipt

NODES_PER_CONNECTION = 100
RACKS = 10
_ADDRESSES = IPv4Network("198.18.0.0/15")
"""Reserved for benchmarks."""
_IMAGE_ID = f"sha256:{0:064}"


class SimulatedNode:
    def __init__(
        self, messenger: Messenger, number: int, join_token: str, mesh: Mesh | None = None
    ) -> None:
        name = f"sim-{number}"
        info = NodeInfo(
            address=str(_ADDRESSES[number + 1]),
            capacity=Capacity(cpu=64, memory=256 * 2**30, disk=2**40),
            arch="amd64",
            os="linux",
            drivers=("docker", "process"),
            allows=("process",),
            prepares=True,
            features=tuple(map(str, Feature)),
            labels={"rack": str(number % RACKS)},
        )
        identity = Identity(node=name, private_key=new_private_key().hex(), join_token=join_token)
        self._tasks: dict[str, Report] = {}
        self._network = network = SimulatedNetwork(name, mesh) if mesh else None
        self.link = DispatcherClient(messenger, "local", identity, info, self, network=network)

    def assign(
        self, assignment: Assignment, spec: ServiceSpec, contents: SecretValues | None = None
    ) -> None:
        idle = TaskState.STARTING if assignment.prepare else TaskState.STOPPED
        image = spec.task.image
        report = Report(
            uid=assignment.uid,
            state=TaskState.RUNNING if assignment.run else idle,
            ready=assignment.run,
            prepared=assignment.prepare,
            version=assignment.version,
            images={image: _IMAGE_ID} if image else None,
            network=self._network and self._network.join(assignment.uid, bool(image)),
        )
        if self._tasks.get(report.uid) != report:
            self._tasks[report.uid] = report
            self.link.report(report)

    def retain(self, uids: frozenset[str]) -> None:
        self._tasks = {uid: report for uid, report in self._tasks.items() if uid in uids}

    def renew(self, sent_at: float) -> None:
        """A simulated task has no process to fence."""

    def reports(self) -> list[Report]:
        return list(self._tasks.values())

    def receipts(self) -> list[RunReceipt]:
        return []

    @property
    def forgotten(self) -> int | None:
        return None

    async def read_logs(self, query: LogQuery) -> LogPage:
        return LogPage(error="a simulated task has no logs")

    async def attach(
        self, uid: str, sidecar: str | None, command: Sequence[str], terminal: Size | None
    ) -> Attached:
        raise CoveyError("a simulated task runs no commands")


async def run_fleet(
    size: int, nats_url: str, join_token: str, first: int = 0, mesh_tasks: int = 0
) -> None:
    """With `mesh_tasks`, the nodes are on the mesh, and expect that many tasks in its table."""
    mesh = Mesh(size - first, mesh_tasks) if mesh_tasks else None
    connections = -(-size // NODES_PER_CONNECTION)
    messengers = [Messenger(nats_url, f"fleet-{number}") for number in range(connections)]
    nodes = [
        SimulatedNode(messengers[n % connections], n, join_token, mesh) for n in range(first, size)
    ]
    await first_to_end(
        *(messenger.run() for messenger in messengers),
        *(node.link.run() for node in nodes),
        asyncio.sleep(3600),
    )


if __name__ == "__main__":
    configure_logs("fleet", "warning")
    size, *more = map(int, sys.argv[1:])
    url, token = os.environ["COVEY_NATS_URL"], os.environ["COVEY_JOIN_TOKEN"]
    run_until_signalled(run_fleet(size, url, token, *more))
