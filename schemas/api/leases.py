"""Leader election for users' controllers, as the API offers it."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator, StringConstraints

from covey.schemas.base import model
from covey.schemas.units import Duration

LEASE_HEADER = "Covey-Lease"
"""`NAMESPACE/NAME HOLDER`. A write that carries it is refused unless that lease holds."""
HOLDER_PATTERN = "[A-Za-z0-9_-]{8,64}"

LeaseVerb = Literal["acquire", "renew", "release"]


def check_lease_duration(duration: timedelta) -> timedelta:
    if not timedelta(seconds=1) <= duration <= timedelta(minutes=10):
        raise ValueError("must be from 1s to 10m")
    return duration


LeaseDuration = Annotated[Duration, AfterValidator(check_lease_duration)]


@model
class LeaseRequest:
    holder: Annotated[str, StringConstraints(pattern=f"^{HOLDER_PATTERN}$")]
    """Random, and new for each term, so that nothing from an earlier term can land."""
    duration: LeaseDuration = timedelta(seconds=6)


@model
class LeaseAnswer:
    held: bool
    """Whether the holder has the lease now."""
