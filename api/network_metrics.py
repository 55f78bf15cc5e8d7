"""The network's state as metrics. Tasks are counted by an index, so a scrape visits none."""

from collections import Counter
from collections.abc import Iterator

from covey.bus.cache.view import Index, View, count_in
from covey.controllers.allocator.pools import Pool
from covey.controllers.domain.network_health.alarms import network_alarms
from covey.controllers.domain.network_health.fleet import Fleet, failing_peers
from covey.schemas import NodeState, Task, TaskState
from covey.schemas.api.findings import AlarmType
from covey.schemas.objects.network import Backend, NodeSubnet, ServiceAddress

Family = tuple[str, str, list[str], list[tuple[list[str], float]]]
"""A metric's name, meaning, labels and samples."""

_CONDITIONS = (
    AlarmType.UNREACHABLE,
    AlarmType.OFF_MESH,
    AlarmType.NO_MESH,
    AlarmType.NETWORK_FAULT,
    AlarmType.NETWORK_WARNING,
    AlarmType.ADDRESS_RANGE,
)


class NetworkUse(Index):
    """By node, how many tasks hold an address, and how many run without having joined."""

    kinds = (Task,)

    def __init__(self) -> None:
        self.counts: dict[str, dict[str, int]] = {}

    def update(self, old: Task | None, new: Task | None) -> None:
        for task, step in ((old, -1), (new, +1)):
            if task and task.node and not task.finished:
                if task.status.network and task.status.network.address:
                    count_in(self.counts, "addressed", task.node, step)
                elif not task.status.network and task.status.state is TaskState.RUNNING:
                    count_in(self.counts, "unjoined", task.node, step)


def network_families(view: View) -> Iterator[Family]:
    fleet, use = Fleet.of(view), view.index(NetworkUse).counts
    backends = Counter(
        node.status.network.backend if node.status.network else "none"
        for node in fleet.nodes.values()
        if node.status.state is NodeState.READY
    )
    yield (
        "covey_network_nodes",
        "Ready nodes by their back end. It is none for an agent that awaits its upgrade.",
        ["backend"],
        [([each], backends[each]) for each in (*Backend, "none")],
    )
    raised = {alarm.type for alarm in network_alarms(view)}
    yield (
        "covey_network_condition",
        "1 while the network has the alarm, and 0 otherwise.",
        ["condition"],
        [([each], each in raised) for each in _CONDITIONS],
    )
    failing = failing_peers(fleet.unreachable())
    yield (
        "covey_node_unreachable_peers",
        "Ready nodes that the node cannot exchange full-size packets with.",
        ["node"],
        [([name], failing[name]) for name in fleet.nodes],
    )
    yield (
        "covey_network_unjoined_tasks",
        "Running tasks that an earlier release started, and that are not on the network.",
        [],
        [([], sum(use.get("unjoined", {}).values()))],
    )
    config, subnets = fleet.plan.config, view.all(NodeSubnet)
    pools = {
        "subnets": (len(subnets), len(Pool(config.task_range, fleet.plan.subnet_prefix))),
        "services": (len(view.all(ServiceAddress)), len(Pool(config.service_range))),
    }
    yield (
        "covey_network_allocations",
        "Nodes' subnets and services' addresses, used and free.",
        ["pool", "state"],
        _used_and_free(pools),
    )
    # A subnet's first two addresses and its last are not for tasks.
    size, held = 2 ** (32 - fleet.plan.subnet_prefix) - 3, use.get("addressed", {})
    yield (
        "covey_node_task_addresses",
        "Addresses of the node's subnet, used and free.",
        ["node", "state"],
        _used_and_free({n: (held.get(n, 0), size * (n in subnets)) for n in fleet.nodes}),
    )


def _used_and_free(pools: dict[str, tuple[int, int]]) -> list[tuple[list[str], float]]:
    return [
        ([name, state], count)
        for name, (used, size) in pools.items()
        for state, count in (("used", used), ("free", max(0, size - used)))
    ]
