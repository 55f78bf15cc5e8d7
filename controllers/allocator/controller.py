"""Stores the network's settings, and gives out subnets and addresses that fit them.

All is reconciled under one key, so services that are applied together get addresses together.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from covey.bus.cache.view import Change, View
from covey.controllers.allocator.pools import Pool
from covey.controllers.runtime.controller import Controller
from covey.controllers.runtime.decision import BATCH_OBJECTS, Decision, Moment
from covey.controllers.runtime.wiring import Wiring
from covey.schemas import Availability, Node, Service
from covey.schemas.errors import some_of
from covey.schemas.objects.network import (
    NETWORK,
    NetworkPlan,
    NetworkPlanSpec,
    NodeSubnet,
    NodeSubnetSpec,
    ServiceAddress,
    ServiceAddressSpec,
)


class Allocator(Controller[str]):
    """Every allocation fits the stored plan: those that would not are deleted before it changes."""

    name = "allocator"
    watches = (NetworkPlan, Node, NodeSubnet, Service, ServiceAddress)

    def __init__(self, wanted: NetworkPlanSpec) -> None:
        self._wanted = wanted

    def keys(self, view: View) -> Iterable[str]:
        return (NETWORK,)

    def wiring(self) -> Wiring[str]:
        return Wiring[str]().watches(Node, Service, keys=_network_key)

    def reconcile(self, view: View, key: str, moment: Moment) -> Decision:
        decision, plan, spec = Decision(), view.get(NetworkPlan, NETWORK), self._wanted
        if plan and _ranges(plan.spec) != _ranges(spec) and any(_misfits(view, spec)):
            if in_service := _nodes_in_service(view):
                why = _change_waits(plan.spec, spec, in_service)
                spec = replace(_with_ranges_of(plan.spec, spec), held_back=why)
            else:
                for misfit in islice(_misfits(view, spec), BATCH_OBJECTS):
                    decision.delete(misfit)
                return decision
        _free_unused(view, decision)
        if decision.changes:
            return decision
        problems = list(_give_subnets(view, spec, decision, moment))
        if view.all(NodeSubnet) or decision.changes:  # Only the mesh uses services' addresses.
            problems += _give_addresses(view, spec, decision, moment)
        if plan and decision.full:  # Those that are left have not been tried.
            problems = list(plan.spec.problems)
        spec = replace(spec, problems=tuple(problems))
        if plan:
            decision.update(plan, spec=spec)
        else:
            decision.create(NetworkPlan(metadata=moment.new_metadata(NETWORK), spec=spec))
        return decision


def _network_key(_: View, change: Change) -> Iterable[str]:
    match change:
        case (Service(), Service()):
            return ()
        case (Node() as old, Node() as new) if _relevant(old) == _relevant(new):
            return ()
        case _:
            return (NETWORK,)


def _relevant(node: Node) -> object:
    return node.on_mesh, _reported_subnet(node), _in_service(node)


def _reported_subnet(node: Node) -> str | None:
    return node.status.network.subnet if node.status.network else None


def _in_service(node: Node) -> bool:
    active = node.live and node.spec.availability is Availability.ACTIVE
    return active and node.on_mesh and _reported_subnet(node) is not None


def _nodes_in_service(view: View) -> list[str]:
    return sorted(name for name, node in view.all(Node).items() if _in_service(node))


def _ranges(spec: NetworkPlanSpec) -> dict[str, object]:
    return {
        "COVEY_TASK_RANGE": spec.config.task_range,
        "COVEY_SUBNET_PREFIX": spec.subnet_prefix,
        "COVEY_SERVICE_RANGE": spec.config.service_range,
    }


def _with_ranges_of(stored: NetworkPlanSpec, wanted: NetworkPlanSpec) -> NetworkPlanSpec:
    tasks, services = stored.config.task_range, stored.config.service_range
    return replace(stored, config=replace(wanted.config, task_range=tasks, service_range=services))


def _misfits(view: View, spec: NetworkPlanSpec) -> Iterator[NodeSubnet | ServiceAddress]:
    subnets = Pool(spec.config.task_range, spec.subnet_prefix)
    yield from (each for each in view.all(NodeSubnet).values() if each.spec.subnet not in subnets)
    addresses = Pool(spec.config.service_range)
    yield from (a for a in view.all(ServiceAddress).values() if a.spec.address not in addresses)


def _free_unused(view: View, decision: Decision) -> None:
    """A node keeps its subnet while it is down or off the mesh, since its tasks may run on."""
    for kind, holder in ((NodeSubnet, Node), (ServiceAddress, Service)):
        for key in sorted(view.all(kind).keys() - view.all(holder).keys())[:BATCH_OBJECTS]:
            decision.delete(view.all(kind)[key])


def _give_subnets(
    view: View, spec: NetworkPlanSpec, decision: Decision, moment: Moment
) -> Iterator[str]:
    """Yields the problem, if there is one."""
    nodes, given = view.all(Node), view.all(NodeSubnet)
    waiting = sorted(name for name in nodes.keys() - given.keys() if nodes[name].on_mesh)
    if not waiting:
        return
    pool = Pool(spec.config.task_range, spec.subnet_prefix)
    taken = {each.spec.subnet for each in given.values()}

    def in_use(name: str) -> str | None:
        subnet = _reported_subnet(nodes[name])
        return subnet if subnet and subnet in pool and subnet not in taken else None

    # Nodes that use a subnet which the store has lost come first, so that no other is given it.
    waiting.sort(key=lambda name: in_use(name) is None)
    for done, name in enumerate(waiting[:BATCH_OBJECTS]):
        subnet = in_use(name) or pool.choose(name, taken)
        if subnet is None:
            yield (
                f"No subnet is left for {some_of(waiting[done:], 3)}: all {len(pool):,} in "
                f"{spec.config.task_range} are taken. Widen COVEY_TASK_RANGE on the allocator, or "
                "delete nodes that are gone for good."
            )
            return
        taken.add(subnet)
        metadata = moment.new_metadata(name)
        decision.create(NodeSubnet(metadata=metadata, spec=NodeSubnetSpec(subnet=subnet)))


def _give_addresses(
    view: View, spec: NetworkPlanSpec, decision: Decision, moment: Moment
) -> Iterator[str]:
    """Yields the problem, if there is one."""
    services, given = view.all(Service), view.all(ServiceAddress)
    waiting = sorted(services.keys() - given.keys())
    if not waiting:
        return
    pool = Pool(spec.config.service_range)
    taken = {each.spec.address for each in given.values()}
    for done, key in enumerate(waiting[:BATCH_OBJECTS]):
        address = pool.choose(key, taken) if len(taken) < len(pool) else None
        if address is None:
            yield (
                f"No address is left for {len(waiting) - done:,} of the services: all "
                f"{len(pool):,} in {spec.config.service_range} are taken. Widen "
                "COVEY_SERVICE_RANGE on the allocator."
            )
            return
        taken.add(address)
        owner = services[key].metadata
        metadata = moment.new_metadata(owner.name, owner.namespace)
        decision.create(ServiceAddress(metadata=metadata, spec=ServiceAddressSpec(address=address)))


def _change_waits(stored: NetworkPlanSpec, wanted: NetworkPlanSpec, nodes: Sequence[str]) -> str:
    before, after = _ranges(stored), _ranges(wanted)
    changed = [name for name in after if after[name] != before[name]]
    return (
        f"The allocator has not applied {' and '.join(f'{n}={after[n]}' for n in changed)}, which "
        f"would change addresses that are in use. To go ahead, cordon {some_of(nodes, 3)}. "
        f"Otherwise set {' and '.join(f'{n}={before[n]}' for n in changed)} again."
    )
