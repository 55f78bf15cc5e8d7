"""A named volume: a directory on one node, which pins its slot, or all its users, there."""

from covey.schemas.base import model
from covey.schemas.objects.metadata import Metadata, object_key
from covey.schemas.objects.task import Sharing


@model
class VolumeSpec:
    service: str = ""
    """Empty for a shared volume, which belongs to the namespace."""
    slot: int | None = None
    """None for a global service, whose slot is the node."""
    name: str
    node: str
    shared: Sharing | None = None
    """None for a slot's own. It changes only from `node` to `home`."""
    recovered: bool = False
    """The store had lost it, and its node reported it."""


@model
class Volume:
    """It outlives its service, and a new service of the same name finds it again."""

    metadata: Metadata
    spec: VolumeSpec

    @property
    def service_key(self) -> str:
        return object_key(self.metadata.namespace, self.spec.service)

    @property
    def slot(self) -> int | str:
        return self.spec.slot or self.spec.node


@model
class RemovedVolumeSpec:
    node: str


@model
class RemovedVolume:
    """A deleted volume's tombstone, named by its uid, until its node confirms the deletion."""

    metadata: Metadata
    spec: RemovedVolumeSpec


def volume_name(spec: VolumeSpec) -> str:
    """Such as `db.data.1`. Dots, which the first two parts cannot hold, keep names distinct.

    A shared volume is `data` if it is made as the home, and otherwise `data..NODE`.
    """
    if spec.shared:
        return spec.name if spec.shared is Sharing.HOME else f"{spec.name}..{spec.node}"
    node = f".{spec.node}" if spec.node.isdigit() else spec.node  # Or it would read as a slot.
    return f"{spec.service}.{spec.name}.{spec.slot or node}"
