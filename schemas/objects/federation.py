"""A multi-region service's newest plan, and what is known of its progress everywhere.

Every region stores one and passes it to the others. Two copies merge to the same result in any
order, so no region coordinates and any message may be lost, late or repeated.
"""

from dataclasses import field
from datetime import datetime

from covey.schemas.base import model
from covey.schemas.manifest.models.service import Manifest
from covey.schemas.objects.deployment import DeploymentState, RolloutId
from covey.schemas.objects.metadata import Metadata
from covey.schemas.objects.token import EVERY_REGION, reaches


@model
class AwaitedRollout:
    """Of a multi-region dependency in the same apply."""

    service: str
    id: RolloutId
    regions: tuple[str, ...]


@model
class RolloutPlan:
    id: RolloutId
    manifest: Manifest | None = None
    """None deletes the service."""
    previous: Manifest | None = None
    """The last that succeeded everywhere, and so what every region rolls back to."""
    earlier: Manifest | None = None
    """Where `manifest` repeats `previous`, as for a restart, the success before that."""
    behind: dict[str, int] = field(default_factory=dict[str, int])
    """The skipped regions that may still lack `previous`, each with the counter of its plan."""
    undo: bool = False
    restart: bool = False
    keeps_replicas: frozenset[str] = frozenset()
    """The regions whose count an undo or restart leaves as it is."""
    adopt: bool = False
    """It may take over another region's own service of this name."""
    unasked: frozenset[str] = frozenset()
    """Regions that have been skipped since they were added, and may have a service of their own."""
    reach: tuple[str, ...] = (EVERY_REGION,)
    """The regions of the token that asked for it. No other acts on it, apart from its origin."""
    proposed_at: datetime | None = None
    awaits: tuple[str, ...] = ()
    """The service's dependencies in the same apply, as the origin has them."""
    awaited_rollouts: tuple[AwaitedRollout, ...] = ()
    hook_region: str | None = None
    """The one region that runs a hook with `regions: first`. The others wait for it."""

    def reaches(self, region: str) -> bool:
        return region == self.id.origin or reaches(self.reach, region)

    def awaited_in(self, region: str) -> tuple[str, ...]:
        """Of an apply, other regions get only the multi-region services that list them."""
        if region == self.id.origin:
            return self.awaits
        return tuple(each.service for each in self.awaited_rollouts if region in each.regions)

    @property
    def regions(self) -> list[str]:
        rules = self.manifest and self.manifest.spec.multiregion
        return [region.name for region in rules.regions] if rules else []


@model
class Requests:
    """What operators have asked for. Each is a set of regions that only grows."""

    skipped: frozenset[str] = frozenset()
    promoted: frozenset[str] = frozenset()
    aborted: frozenset[str] = frozenset()
    unblocked: frozenset[str] = frozenset()
    pauses: dict[str, int] = field(default_factory=dict[str, int])
    """Pauses and resumes so far. An odd number means paused."""

    def paused(self, region: str) -> bool:
        return self.pauses.get(region, 0) % 2 == 1


@model
class RegionReport:
    """A region's report on its own deployment. It is stored there before it is sent."""

    state: DeploymentState
    at: datetime
    skipped: frozenset[str] = frozenset()
    """The regions that it counted as skipped."""
    holding: bool = False
    """It is blocked and was told to abort."""
    unblocked: bool = False
    """It succeeded only because an operator said so."""
    untried: bool = False
    cleared: bool = False
    """It has started, and its hook has succeeded or was not needed."""
    # The rest is for people.
    version: int | None = None
    progress: int = 0
    paused: bool = False
    awaiting_promotion: bool = False
    reason: str = ""
    failed_task: str | None = None
    stderr: str | None = None
    """Never written, since output may hold secrets. Stores of format 1 can have it."""
    rollback: DeploymentState | None = None


@model
class Ledger:
    audience: frozenset[str] = frozenset()
    """Every region that this or an earlier plan named, since one that is dropped must hear so."""
    gone: dict[str, int] = field(default_factory=dict[str, int])
    """Per region, the counter of the last plan that took the service from it."""
    cleared: dict[str, int] = field(default_factory=dict[str, int])
    """Per region, the last of those counters that it has acted on."""
    requests: Requests = field(default_factory=Requests)
    reports: dict[str, RegionReport] = field(default_factory=dict[str, RegionReport])


@model
class Federation:
    """It has the service's namespace and name, and outlives it as a tombstone."""

    metadata: Metadata
    plan: RolloutPlan
    ledger: Ledger


@model
class News:
    """What one region sends to another: its copies, until a `Receipt` names them."""

    items: tuple[Federation, ...] = ()


@model
class Receipt:
    term: str
    """Changes with the leader that answers, whose store may have been rewound."""
    stored: tuple[str, ...] = ()
    """The keys of the items that held nothing new. The others are to be sent again."""
