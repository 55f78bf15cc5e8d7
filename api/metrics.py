"""The cluster's state as metrics. Tasks are counted by indexes, so a scrape visits none."""

from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple, Self

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from covey.api.job_metrics import JobFacts, job_facts, job_families
from covey.api.network_metrics import Family, network_families
from covey.bus.cache.view import Index, View, count_in
from covey.controllers.domain.alarms import alarms
from covey.controllers.domain.indexes import DeploymentsByService
from covey.controllers.domain.regions.plans import deployment_key
from covey.controllers.domain.services.versions import current_deployment
from covey.controllers.registry import CONTROLLER_NAMES
from covey.controllers.scheduler.usage import ResourceIndex
from covey.schemas import (
    Availability,
    Deployment,
    DeploymentState,
    Desired,
    Health,
    Node,
    NodeState,
    Service,
    Task,
)
from covey.schemas.api.findings import AlarmType
from covey.schemas.api.served import with_served_status
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.node import Capacity, ConditionType
from covey.schemas.objects.region import Region


class RolloutFacts(NamedTuple):
    service_key: str
    state: DeploymentState
    waiting_for: str | None
    """None once it has finished."""
    moved_at: datetime
    failed_at: datetime | None


def rollout_facts(view: View) -> Iterator[RolloutFacts]:
    newest = {key: current_deployment(view, service) for key, service in view.all(Service).items()}
    for key, federation in view.all(Federation).items():
        # Until its turn comes the Service does not point at it, and may not even exist.
        waiting = view.get(Deployment, deployment_key(federation))
        if waiting and waiting.status.state is DeploymentState.PENDING:
            newest[key] = waiting
    for key, deployment in newest.items():
        status = deployment.status
        moved_at = max(status.progress_at, deployment.spec.resumed_at or status.progress_at)
        failed_at = _failed_at(view, deployment)
        yield RolloutFacts(key, status.state, _waiting_for(deployment), moved_at, failed_at)


def _waiting_for(deployment: Deployment) -> str | None:
    if deployment.status.state.finished:
        return None
    if deployment.spec.paused:
        return "resume"
    if deployment.status.state is not DeploymentState.RUNNING:
        return "regions"
    if deployment.held:
        return "prerequisites"
    return "promotion" if deployment.status.awaiting_promotion else "tasks"


def _failed_at(view: View, newest: Deployment) -> datetime | None:
    """A rollback begins in the commit that records the failure, so no scrape sees `failed`."""
    if newest.status.state is DeploymentState.FAILED:
        return newest.status.finished_at
    if newest.spec.rollback_to:
        for earlier in view.index(DeploymentsByService)[newest.service_key].values():
            status = earlier.status
            if status.rolled_back_by == newest.metadata.name:
                return status.finished_at if status.state is DeploymentState.FAILED else None
    return None


Samples = Iterable[tuple[list[str], float]]

_SERVICE = ["namespace", "service"]
_COUNTS = {
    "desired": ("covey_service_replicas_desired", "Slots that should have a task."),
    "running": ("covey_service_replicas_running", "Slots with a running task that is not lost."),
    "ready": ("covey_service_replicas_ready", "Slots with a ready task."),
    "up_to_date": ("covey_service_replicas_up_to_date", "Slots on the current version."),
    "lost": ("covey_service_replicas_lost", "Slots with no running task because a node is down."),
    "contested": (
        "covey_service_contested_slots",
        "Slots where a lost task may be running beside its replacement.",
    ),
    "crash_looping": (
        "covey_service_crash_looping_slots",
        "Slots that have failed twice in a row or more, with no stable run since.",
    ),
}
_REGION_CONDITIONS = (AlarmType.OTHER_STORE, AlarmType.ALL_SILENT)
_RESOURCES = {"cpu": "cpu_cores", "memory": "memory_bytes", "disk": "disk_bytes"}


class PendingTasks(Index):
    """How many wanted tasks have no node, by service key and cause."""

    kinds = (Task,)

    def __init__(self) -> None:
        self.counts: dict[str, dict[str, int]] = {}

    def update(self, old: Task | None, new: Task | None) -> None:
        for task, step in ((old, -1), (new, +1)):
            pending = task and not task.placement and task.wanted and not task.finished
            if task and pending and (key := task.service_key):
                count_in(self.counts, key, _waits_for(task), step)


def _waits_for(task: Task) -> str:
    if task.spec.desired is Desired.STANDBY and not task.staged:
        return "restart-delay" if task.spec.not_before else "predecessor"
    return task.status.cause or "queued"


class _NodeUse(NamedTuple):
    node: Node
    tasks: int
    reserved: Capacity


@dataclass(frozen=True)
class ClusterState(Collector):
    """A copy that shares nothing mutable with the view, so another thread may render it."""

    region: str
    services: list[Service]
    pending: list[tuple[str, str, int]]
    rollouts: list[RolloutFacts]
    nodes: list[_NodeUse]
    peers: list[Region]
    leaders: Set[str]
    alarms: Set[AlarmType]
    network: list[Family]
    jobs: list[JobFacts]

    @classmethod
    def of(cls, region: str, view: View, leaders: Set[str]) -> Self:
        resources, pending = view.index(ResourceIndex), view.index(PendingTasks).counts
        return cls(
            region,
            [with_served_status(service, leaders) for service in view.all(Service).values()],
            [(key, *count) for key in view.all(Service) for count in pending.get(key, {}).items()],
            list(rollout_facts(view)),
            [_NodeUse(node, *resources.reserved(name)) for name, node in view.all(Node).items()],
            list(view.all(Region).values()),
            leaders,
            {alarm.type for alarm in alarms(view)},
            list(network_families(view)),
            job_facts(view),
        )

    def collect(self) -> Iterator[Metric]:
        yield from self._of_services()
        yield from self._of_rollouts()
        yield from self._of_nodes()
        yield from (self._family(*each) for each in (*self.network, *job_families(self.jobs)))
        yield self._family(
            "covey_region_condition",
            "1 while the region has the condition, and 0 otherwise.",
            ["condition"],
            (([each], each in self.alarms) for each in _REGION_CONDITIONS),
        )
        yield self._family(
            "covey_region_up",
            "Whether the joined region answers this one.",
            ["peer"],
            (([peer.metadata.name], peer.status.reachable) for peer in self.peers),
        )
        yield self._family(
            "covey_controller_up",
            "Whether the controller has a leader.",
            ["controller"],
            (([name], name in self.leaders) for name in CONTROLLER_NAMES),
        )

    def _of_services(self) -> Iterator[Metric]:
        statuses = [(_labels(service.metadata.key), service.status) for service in self.services]
        for count, (name, meaning) in _COUNTS.items():
            counts = ((labels, getattr(status, count)) for labels, status in statuses)
            yield self._family(name, meaning, _SERVICE, counts)
        yield self._family(
            "covey_service_health",
            "1 for the service's health, and 0 for each other value.",
            [*_SERVICE, "health"],
            (([*labels, h], h is status.health) for labels, status in statuses for h in Health),
        )
        yield self._family(
            "covey_service_restarts_total",
            "Tasks that ended by themselves and were replaced, since the service was created.",
            _SERVICE,
            ((labels, status.restarts) for labels, status in statuses),
        )
        yield self._family(
            "covey_service_pending_tasks",
            "Wanted tasks that have no node, by what they wait for.",
            [*_SERVICE, "cause"],
            (([*_labels(key), cause], count) for key, cause, count in self.pending),
        )

    def _of_rollouts(self) -> Iterator[Metric]:
        rollouts = [(_labels(facts.service_key), facts) for facts in self.rollouts]
        yield self._family(
            "covey_deployment_state",
            "1 for the state of the service's newest deployment, and 0 for each other value.",
            [*_SERVICE, "state"],
            (([*labels, s], s is r.state) for labels, r in rollouts for s in DeploymentState),
        )
        yield self._family(
            "covey_deployment_progress_timestamp_seconds",
            "When the unfinished deployment last moved.",
            [*_SERVICE, "waiting_for"],
            (
                ([*labels, r.waiting_for], r.moved_at.timestamp())
                for labels, r in rollouts
                if r.waiting_for
            ),
        )
        yield self._family(
            "covey_deployment_failure_timestamp_seconds",
            "When the newest deployment failed, or the one that it rolls back.",
            _SERVICE,
            ((labels, r.failed_at.timestamp()) for labels, r in rollouts if r.failed_at),
        )

    def _of_nodes(self) -> Iterator[Metric]:
        def gauge(name: str, meaning: str, measure: Callable[[_NodeUse], float]) -> Metric:
            samples = (([use.node.metadata.name], measure(use)) for use in self.nodes)
            return self._family(name, meaning, ["node"], samples)

        yield gauge(
            "covey_node_up",
            "Whether the node is ready.",
            lambda use: use.node.status.state is NodeState.READY,
        )
        yield gauge(
            "covey_node_cordoned",
            "Whether the node is cordoned or draining.",
            lambda use: use.node.spec.availability is not Availability.ACTIVE,
        )
        yield self._family(
            "covey_node_condition",
            "1 while the node has the condition, and 0 otherwise.",
            ["node", "condition"],
            (
                ([node.metadata.name, kind], any(c.type is kind for c in node.status.conditions))
                for node, _, _ in self.nodes
                for kind in ConditionType
            ),
        )
        yield gauge("covey_node_tasks", "Unfinished tasks on the node.", attrgetter("tasks"))
        for resource, unit in _RESOURCES.items():
            yield gauge(
                f"covey_node_capacity_{unit}",
                f"The {resource} that tasks may reserve.",
                attrgetter(f"node.status.capacity.{resource}"),
            )
            yield gauge(
                f"covey_node_reserved_{unit}",
                f"The {resource} that unfinished tasks reserve. Real usage is not measured.",
                attrgetter(f"reserved.{resource}"),
            )

    def _family(self, name: str, meaning: str, labels: list[str], samples: Samples) -> Metric:
        shape = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        family = shape(name, meaning, labels=["region", *labels])
        for values, value in samples:
            family.add_metric([self.region, *values], value)
        return family


def _labels(service_key: str) -> list[str]:
    return service_key.split("/", 1)
