"""A task's entry in the network's table. What its node reports is checked, or not used."""

from ipaddress import IPv4Address
from typing import NamedTuple

from covey.bus.cache.view import View
from covey.controllers.domain.template_specs import template_spec
from covey.schemas import Service, Task, TaskState
from covey.schemas.manifest.templates import render_hostname, task_values
from covey.schemas.network import Member, number_of
from covey.schemas.objects.network import Backend


class Site(NamedTuple):
    """What members take from their node."""

    address: str
    addresses: range | None
    """Those of its containers. None off the mesh."""
    loopback_only: bool


def member_of(view: View, task: Task, site: Site, region: str) -> Member | None:
    status, placement, network = task.status, task.placement, task.status.network
    if not (network and placement and status.state is TaskState.RUNNING):
        return None
    service = view.get(Service, task.owner_key)
    if not (service and service.metadata.uid == task.metadata.owner_uid):
        return None
    on_mesh, on_host = network.backend is Backend.MESH, placement.network == "host"
    address = _mesh_address(site, network.address, on_host) if on_mesh else site.address
    if address is None:
        return None
    own, published = template_spec(view, task).task, dict[str, int]()
    if service.spec.task.published:
        numbers = own.listening_ports(placement.ports) if on_mesh else placement.ports
        for port, name in own.published_names(service.spec.task).items():
            published[port] = numbers[name]
            if not on_mesh:
                only = site.loopback_only
                address = own.ports[name].reachable_address(address, loopback_only=only)
    hostnames = [f"{task.spec.service}-{task.slot}"]
    if own.hostname:  # Not as reported, or a node could take any name in the namespace.
        values = task_values(
            service=task.spec.service,
            namespace=task.metadata.namespace or "",
            task=task.metadata.name,
            slot=task.spec.slot,
            epoch=task.spec.epoch,
            node=placement.node,
            address=site.address,
            region=region,
            ports=own.listening_ports(placement.ports),
        )
        hostnames.append(render_hostname(own.hostname, values))
    return Member(
        service=service.metadata.key,
        node=placement.node,
        backend=network.backend,
        address=address,
        hostnames=tuple(dict.fromkeys(name.lower() for name in hostnames)),
        ready=task.serving or (status.presumed_ready and task.wanted),
        ports=tuple(f"{n}/{p}" for n, p in placement.host_ports()) if on_host else None,
        published=published,
    )


def _mesh_address(site: Site, reported: str | None, on_host: bool) -> str | None:
    """A container's address counts only in its node's subnet. Any other may be another task's."""
    if not site.addresses:
        return None
    if on_host:
        return str(IPv4Address(site.addresses[0] - 1))
    number = number_of(reported or "")
    return reported if number is not None and number in site.addresses else None


def is_routed(member: Member) -> bool:
    """Whether nodes send it connections while it is ready."""
    balanced = member.ports is None or (member.backend is Backend.MESH and member.ports)
    return bool(balanced or member.published)
