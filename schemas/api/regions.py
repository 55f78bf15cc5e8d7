"""What the API says of multi-region rollouts, and what one region asks of another before one."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from covey.schemas.api.plan import Plan
from covey.schemas.base import model
from covey.schemas.manifest.models.service import Manifest
from covey.schemas.objects.deployment import DeploymentState, RolloutId
from covey.schemas.objects.federation import Federation, RegionReport
from covey.schemas.objects.token import Grant

RolloutAction = Literal["pause", "resume", "promote", "abort", "unblock", "skip", "undo", "restart"]


class Verdict(StrEnum):
    OPEN = "open"
    SUCCESSFUL = "successful"
    UNSUCCESSFUL = "unsuccessful"
    """It cannot succeed unless an operator steps in. Some regions may still be at work."""


@model
class RegionRow:
    name: str
    state: DeploymentState
    """As last heard. A region that has not reported is pending."""
    skipped: bool = False
    dropped: bool = False
    """It is not in the plan, and is to lose the service."""
    promoted: bool = False
    aborted: bool = False
    """Like `promoted`, what an operator has asked for."""
    reachable: bool = True
    problem: str | None = None
    """Why it cannot be reached."""
    last_heard: datetime | None = None
    """For a region that cannot be reached: when it last answered."""
    report: RegionReport | None = None


@model
class RegionalRollout:
    """A service's newest multi-region rollout, as one region knows it."""

    name: str
    namespace: str
    id: RolloutId
    revision: int = 0
    """Changes with the plan, a request or a report; not with `watched` or who can be reached."""
    deleting: bool = False
    verdict: Verdict
    under_way: bool
    """Some region that counts is not known to have ended."""
    region: str
    """The one that answers."""
    watched: bool
    """Its deployment watcher has a leader. Without one, none of this moves or is current."""
    regions: tuple[RegionRow, ...]


@model
class PrecheckItem:
    key: str
    manifest: Manifest | None = None
    """Without one, it asks only what the region knows of the service."""
    skipped: bool = False
    """The region need not be able to run it. It says only whether the manifest is allowed."""
    adopt: bool = False
    needs: tuple[str, ...] = ()
    """Those of its dependencies that the region must have already."""


@model
class Precheck:
    items: tuple[PrecheckItem, ...]
    forecast: bool = False
    grant: Grant | None = None
    """That of the token behind the request."""


@model
class PrecheckResult:
    """One region's answer for one manifest."""

    problem: str | None = None
    forbidden: bool = False
    """The problem is one of permission, which skipping the region does not get round."""
    known: Federation | None = None
    adopted: bool = False
    """It would replace a service that the asking region has no part in."""
    would_change: bool = False
    other_spec: bool = False
    """It has another spec than the manifest's, or lacks the service."""
    forecast: Plan | None = None


@model
class PrecheckAnswer:
    items: tuple[PrecheckResult, ...]
    """For as many of the first items as fit in a message. The others are to be sent again."""
    store_format: int = 1
    """Of the build that answers. An older one would misread the asker's manifests."""
