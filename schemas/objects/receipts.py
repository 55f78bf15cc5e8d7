"""How nodes remember the runs that they started, for a store that has forgotten them."""

from dataclasses import field
from datetime import datetime

from covey.schemas.base import model
from covey.schemas.manifest.models.job import JobDisconnectPolicy
from covey.schemas.objects.metadata import Metadata, Owner
from covey.schemas.objects.run import Interactive, Trigger
from covey.schemas.objects.task import Attempt, Placement
from covey.schemas.units import Duration

RECEIPT_CALL = "receipts"
"""The name of the one `ReceiptCall`."""


@model
class Ticket:
    """What a run's task is told of its run. It is enough to store both again."""

    run_uid: str
    owner: Owner | None = None
    """The run's."""
    trigger: Trigger
    due: datetime
    version: int | None = None
    total: int = 1
    retries: int = 0
    timeout: Duration | None = None
    disconnect: JobDisconnectPolicy = field(default_factory=JobDisconnectPolicy)
    interactive: Interactive | None = None
    attempt: Attempt
    placement: Placement


@model
class ReceiptCallSpec:
    era_began: datetime
    """The newest era that the dispatcher has checked."""
    rewound_at: datetime | None = None
    """The latest restore or failover."""
    listening: bool = False
    """That was so recent that nodes which the store has lost may yet report."""
    awaited: tuple[str, ...] = ()
    """The nodes that are up, and whose receipts are yet to be taken in, in this era."""
    unheard: dict[str, datetime] = field(default_factory=dict[str, datetime])
    """The nodes that have not reported since a rewind, each with the time of that."""
    forgotten_before: datetime | None = None
    """Some node has dropped the receipts of tasks that were made before this."""


@model
class ReceiptCall:
    """Who has yet to report receipts. Meanwhile, work that was due earlier may have run."""

    metadata: Metadata
    spec: ReceiptCallSpec
