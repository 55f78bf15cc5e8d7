"""The unique claims that an object holds. The commit script gives each to one object at most."""

from collections.abc import Iterable

from covey.schemas.objects.job import Job
from covey.schemas.objects.kinds import Stored
from covey.schemas.objects.network import NodeSubnet, ServiceAddress
from covey.schemas.objects.service import Service
from covey.schemas.objects.task import Sharing, Task
from covey.schemas.objects.volume import Volume


def claims_of(obj: Stored | None) -> set[str]:
    """What no other object may hold at once: a slot's place, ports, addresses and names."""
    if isinstance(obj, NodeSubnet):
        return {f"subnet {obj.spec.subnet}"}
    if isinstance(obj, ServiceAddress):
        return {f"address {obj.spec.address}"}
    if isinstance(obj, Volume) and obj.spec.shared:
        volume = f"volume {obj.metadata.namespace}/{obj.spec.name}"
        home = [volume] if obj.spec.shared is Sharing.HOME else []
        return {f"{volume} {obj.spec.node}", *home}
    if isinstance(obj, Job):
        return {f"name {obj.metadata.key}"}
    if isinstance(obj, Service):
        task, namespace = obj.spec.task, obj.metadata.namespace
        aliases = (f"alias {namespace}/{alias}" for alias in task.network.aliases)
        return {
            f"name {obj.metadata.key}",
            *aliases,
            *(f"published {port}" for port in task.published),
        }
    # A recovered task is a fact, whatever its slot and ports have been given to since.
    if not isinstance(obj, Task) or (obj.spec.attempt and obj.spec.attempt.recovered):
        return set()
    claims: set[str] = set()
    if obj.wanted:
        claims.add(f"slot {obj.owner_key} {obj.slot} {'surge' if obj.spec.surge else 'main'}")
    # A staged task may be given its predecessor's ports, and claims them when it is released.
    if obj.placement and obj.placement.ports and not obj.finished and obj.spec.replaces is None:
        claims.update(_port_claims(obj))
    return claims


def claims_moved(old: Stored | None, new: Stored | None) -> tuple[set[str], set[str]]:
    """The claims that a write takes, and those that it frees if the object holds them."""
    before, after = claims_of(old), claims_of(new)
    if isinstance(new, Task) and new.spec.replaces and new.finished:
        before.update(_port_claims(new))  # The writer may not have seen its release yet.
    return after - before, before - after


def _port_claims(task: Task) -> Iterable[str]:
    ports = task.placement.host_ports() if task.placement else ()
    return (f"port {task.node} {number}/{protocol}" for number, protocol in ports)
