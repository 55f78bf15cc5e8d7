"""Prometheus metrics. The cluster's are built at each scrape, so a deleted object leaves none."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ..controllers.names import CONTROLLER_NAMES
from ..controllers.rules.rollouts import current_deployment
from ..schemas import DeploymentState, Health, Node, NodeState, Service
from ..schemas.region import Region as Peer
from .inputs import ThisRegion
from .objects import Reading

router = APIRouter(default_response_class=PlainTextResponse)

_COUNTS = {
    "desired": ("covey_service_replicas_desired", "Slots that should have a task."),
    "running": ("covey_service_replicas_running", "Slots with a running task that is not lost."),
    "ready": ("covey_service_replicas_ready", "Slots with a ready task."),
    "lost": ("covey_service_replicas_lost", "Slots with no running task because a node is down."),
    "contested": (
        "covey_service_contested_slots",
        "Slots where a lost task may be running beside its replacement.",
    ),
}


@router.get("/metrics")
async def metrics(region: ThisRegion) -> Response:
    """The cluster's state, and the API process's own metrics."""
    state = _ClusterState.of(region.name, await Reading.of(region, Service))
    text = await asyncio.to_thread(generate_latest, state)  # Many services take a while.
    return Response(
        text + generate_latest(), 200, {"Cache-Control": "no-store"}, CONTENT_TYPE_LATEST
    )


@dataclass(frozen=True)
class _ClusterState(Collector):
    region: str
    services: list[tuple[Service, DeploymentState]]
    nodes: list[Node]
    peers: list[Peer]
    leaders: frozenset[str]

    @classmethod
    def of(cls, region: str, reading: Reading) -> "_ClusterState":
        view = reading.view
        services = [
            (reading.served(service), current_deployment(view, service).status.state)
            for service in view.all(Service).values()
        ]
        nodes, peers = list(view.all(Node).values()), list(view.all(Peer).values())
        return cls(region, services, nodes, peers, reading.leaders)

    def collect(self) -> Iterator[Metric]:
        for count, (name, meaning) in _COUNTS.items():
            counts = ((_labels(s), getattr(s.status, count)) for s, _ in self.services)
            yield self._gauge(name, meaning, ["namespace", "service"], counts)
        yield self._gauge(
            "covey_service_health",
            "1 for the service's health, and 0 for each other value.",
            ["namespace", "service", "health"],
            (([*_labels(s), h], h is s.status.health) for s, _ in self.services for h in Health),
        )
        yield self._gauge(
            "covey_deployment_state",
            "1 for the state of the service's newest deployment, and 0 for each other value.",
            ["namespace", "service", "state"],
            (
                ([*_labels(service), state], state is current)
                for service, current in self.services
                for state in DeploymentState
            ),
        )
        yield self._gauge(
            "covey_node_up",
            "Whether the node is ready.",
            ["node"],
            (([node.metadata.name], node.status.state is NodeState.READY) for node in self.nodes),
        )
        yield self._gauge(
            "covey_region_up",
            "Whether the joined region answers this one.",
            ["peer"],
            (([peer.metadata.name], peer.status.reachable) for peer in self.peers),
        )
        yield self._gauge(
            "covey_controller_up",
            "Whether the controller has a leader.",
            ["controller"],
            (([name], name in self.leaders) for name in CONTROLLER_NAMES),
        )

    def _gauge(
        self, name: str, meaning: str, labels: list[str], samples: Iterable[tuple[list[str], int]]
    ) -> Metric:
        gauge = GaugeMetricFamily(name, meaning, labels=["region", *labels])
        for values, value in samples:
            gauge.add_metric([self.region, *values], value)
        return gauge


def _labels(service: Service) -> list[str]:
    return [service.metadata.namespace or "", service.metadata.name]
