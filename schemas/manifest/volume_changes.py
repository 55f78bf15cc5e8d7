"""Which of a service's volumes a change creates, reuses or leaves behind."""

from collections.abc import Collection, Iterable

from covey.schemas.base import model
from covey.schemas.manifest.models.service import Mode, ServiceSpec
from covey.schemas.objects.volume import Volume, VolumeSpec, volume_name


@model
class VolumeChanges:
    """Volumes that the service uses both before and after are in none of these."""

    new: tuple[str, ...] = ()
    reused: dict[str, str]
    """Volumes that already hold data and will be used again, each with its node."""
    kept: dict[str, str]
    """Volumes that stay, though no task will use them."""
    awaiting_nodes: bool = False
    """After a restore or failover, a node may yet report that it has some of the new ones."""


def volume_changes(
    service: str,
    before: ServiceSpec | None,
    after: ServiceSpec | None,
    volumes: Iterable[Volume],
    nodes: tuple[Collection[str], Collection[str]] = ((), ()),
) -> VolumeChanges | None:
    """None if there is nothing to say. `nodes` are a global service's, before and after."""
    ordered = sorted(
        volumes, key=lambda each: (each.spec.name, each.spec.slot or 0, each.spec.node)
    )
    stored = {volume.metadata.name: volume.spec.node for volume in ordered}
    used, wanted = _names(service, before, nodes[0]), _names(service, after, nodes[1])
    idle = {name: node for name, node in stored.items() if name not in wanted}
    new = tuple(name for name in wanted if name not in stored and name not in used)
    reused = {name: node for name, node in stored.items() if name in wanted and name not in used}
    if new or reused or (idle and (before is None or after is None or idle.keys() & used)):
        return VolumeChanges(new=new, reused=reused, kept=idle)
    return None


def _names(service: str, spec: ServiceSpec | None, nodes: Collection[str]) -> dict[str, None]:
    if spec is None or not spec.task.volume_names:
        return {}
    if spec.mode is Mode.GLOBAL:
        slots = [(None, node) for node in sorted(nodes)]
    else:
        slots = [(slot, "") for slot in range(1, (spec.replicas or 0) + 1)]
    return dict.fromkeys(
        volume_name(VolumeSpec(service=service, slot=slot, name=name, node=node))
        for name in sorted(spec.task.volume_names)
        for slot, node in slots
    )
