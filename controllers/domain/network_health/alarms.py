"""The network's alarms, for `covey status` and `covey why`."""

import re
from collections.abc import Collection, Iterator

from covey.bus.cache.view import View
from covey.controllers.domain.indexes import TasksByService
from covey.controllers.domain.network_health.fleet import Fleet, Pair, blame, some_names
from covey.schemas import Service
from covey.schemas.api.findings import Alarm, AlarmType
from covey.schemas.api.network import Cause, NetworkFinding
from covey.schemas.objects.network import ServiceAddress

_MOST_OF_A_TYPE = 5
_PORT = re.compile(r"\b\d+/(?:tcp|udp)\b")


def network_alarms(view: View, service: Service | None = None) -> list[Alarm]:
    """With a service, only those that concern it."""
    fleet = Fleet.of(view)
    pairs, findings = fleet.unreachable(), list(fleet.findings(fleet.nodes))
    if service and (pairs or findings):
        tasks = view.index(TasksByService)[service.metadata.key].values()
        hosts = {task.node for task in tasks if task.node and not task.finished}
        pairs = {pair for pair in pairs if hosts.intersection(pair)}
        findings = [each for each in findings if _concerns(each, service, hosts, fleet, view)]
    return [*_unreachable(pairs), *_alarms(findings)]


def _concerns(
    finding: NetworkFinding, service: Service, hosts: set[str], fleet: Fleet, view: View
) -> bool:
    if finding.cause is Cause.RANGE:
        waiting = bool(hosts - fleet.mesh.keys())
        unaddressed = not view.get(ServiceAddress, service.metadata.key)
        return not finding.warning and (waiting or unaddressed)
    for port in _PORT.findall(finding.message):
        if any(port in each.spec.task.published for each in view.all(Service).values()):
            return port in service.spec.task.published
    # A published port leads to the service from every node, and not only from its own.
    on_every_node = bool(service.spec.task.published) and not finding.warning
    return on_every_node or not hosts.isdisjoint(finding.nodes)


def _unreachable(pairs: Collection[Pair]) -> Iterator[Alarm]:
    """One alarm at most, so that a node that is cut off does not raise one for each peer."""
    if not (blamed := blame(pairs)):
        return
    node = next(iter(blamed)) if len(blamed) == 1 else None
    if node:
        what = f"Node {node} is ready, but cannot reach {some_names(blamed[node])} over the mesh."
    else:
        what = (
            f"{len(pairs)} pairs of ready nodes cannot reach each other over the mesh. "
            f"Each includes one of {some_names(blamed)}."
        )
    message = f"{what} Run `covey network check` for the cause."
    yield Alarm(type=AlarmType.UNREACHABLE, node=node, message=message)


def _alarms(findings: list[NetworkFinding]) -> Iterator[Alarm]:
    by_type: dict[AlarmType, list[NetworkFinding]] = {}
    for finding in findings:
        by_type.setdefault(_type_of(finding), []).append(finding)
    for kind, found in by_type.items():
        for finding in found[:_MOST_OF_A_TYPE]:
            node = finding.nodes[0] if len(finding.nodes) == 1 else None
            yield Alarm(type=kind, node=node, message=finding.message)
        if (more := len(found) - _MOST_OF_A_TYPE) > 0:
            yield Alarm(type=kind, message=f"`covey network check` lists {more} more like these.")


def _type_of(finding: NetworkFinding) -> AlarmType:
    if finding.cause is Cause.OFF_MESH:
        return AlarmType.NO_MESH if finding.warning else AlarmType.OFF_MESH
    if finding.warning:
        return AlarmType.NETWORK_WARNING
    of_range = finding.cause is Cause.RANGE
    return AlarmType.ADDRESS_RANGE if of_range else AlarmType.NETWORK_FAULT
