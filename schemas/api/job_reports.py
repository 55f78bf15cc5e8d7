"""How jobs and runs are doing, as `covey status` and `covey why` are told."""

from datetime import datetime
from enum import StrEnum

from covey.schemas.base import model
from covey.schemas.objects.job import RunSummary


class JobHealth(StrEnum):
    HEALTHY = "healthy"
    FAILING = "failing"
    """Its last run is failed, unknown or missed."""
    STUCK = "stuck"
    """A run has waited for a long time with nothing running."""
    OVERDUE = "overdue"
    """A firing's time has passed, and it has no run."""
    UNKNOWN = "unknown"
    """A controller that it needs has no leader, so the rest may be out of date."""


@model
class JobReport:
    name: str
    namespace: str
    health: JobHealth
    reason: str = ""
    """What is wrong, or else what its oldest active run is doing."""
    active: int = 0
    paused: bool = False
    last_run: RunSummary | None = None
    next_firing: datetime | None = None
