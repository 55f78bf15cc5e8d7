"""What a node says of the volumes on its disk, so that a store that lost them finds them again."""

from datetime import datetime
from typing import Literal

from covey.schemas.base import model
from covey.schemas.objects.metadata import Metadata
from covey.schemas.objects.task import Sharing

ROLL_CALL = "volumes"
"""The name of the one `RollCall`."""


@model
class HeldVolume:
    uid: str
    namespace: str
    service: str
    slot: int | None = None
    name: str
    shared: Sharing | None = None
    """If set, `service` is empty."""
    epoch: int
    """The epoch of its latest task. Of two volumes for one slot, the later one counts."""


@model
class Inventory:
    held: tuple[HeldVolume, ...] = ()
    deleted: tuple[str, ...] = ()
    """The uids of those that were deleted on purpose. Their directories may still be there."""
    unlabelled: tuple[str, ...] = ()
    """Directories whose slot the node does not know, since an earlier release made them."""


@model
class VolumeOrders:
    """From the dispatcher, and repeated until a `VolumeReport` shows them carried out."""

    type: Literal["volume-orders"] = "volume-orders"
    session: str
    label: tuple[HeldVolume, ...] = ()
    mark_deleted: tuple[str, ...] = ()


@model
class VolumeReport:
    type: Literal["volume-report"] = "volume-report"
    session: str
    inventory: Inventory


@model
class RollCallSpec:
    era_began: datetime
    """The newest era that the dispatcher has checked. Any later one may have lost volumes."""
    rewound_at: int | None = None
    """The latest restore or failover that it has seen, in ms."""
    listening: bool = False
    """That was so recent that nodes which the store has lost may yet report."""
    awaited: tuple[str, ...] = ()
    """The nodes that have not said since then which volumes they hold."""


@model
class RollCall:
    """Who has yet to report volumes. Meanwhile none is made, since a node may have the data."""

    metadata: Metadata
    spec: RollCallSpec
